"""Turning the line that shows a cause into a finding that people can read."""

from slurmtui.causes.finding import Finding
from slurmtui.causes.rule import CUSTOM, compiled
from slurmtui.causes.scan import Mark
from slurmtui.causes.statements import classify, readable
from slurmtui.text import clean

SUMMARY = 100
EVIDENCE = 500

# What comes before the message itself, and differs from one task to the next.
_LEAD_INS = (
    r"(?:\S+: line \d+: |(?:slurmstepd\S*|srun:|sbatch:)? ?error: |Exception in thread \S+ |Caused by: |what\(\): +"
    r"|ERROR: (?:LoadError: )?|(?:[a-z_]\w*\.)+(?=_?[A-Z]\w+(?::|$))|\[[^\]]*\d[^\]]*\][: ]*"
    r"|\*\*\* |.*NCCL WARN |[{!] ?"
    r"|[\d:.,/T -]{8,}(?:\| )?|Lmod has detected the following error: +(?=\S))*"
)
# The node in "JOB 7 ON cn1 CANCELLED" is only where the script ran, so it is not among these.
_NODE = r"Node failure on ([\w.-]+)|^([\w.-]+):\d+:\d+ \["


def shorten(text: str, most: int) -> str:
    return clean(text if len(text) <= most else text[: most - 1] + "…")


def describe(mark: Mark, path: str, line: int | None) -> Finding:
    whole = readable(mark.raw)
    evidence, said = whole.strip(), classify(whole).text
    summary = mark.rule.summary
    if not summary:
        # The mark's own text may be that of an earlier line with other numbers.
        text = evidence if mark.rule.rank == CUSTOM else said or evidence
        lead_in = compiled(_LEAD_INS).match(text)
        summary = text[lead_in.end() if lead_in else 0 :] or text
        if mark.rule.cause != "exception":  # The type is a mere wrapper, and would use up the row.
            summary = summary.removeprefix("RuntimeError: ")
    if len(evidence) > EVIDENCE:
        evidence = f"{evidence[: EVIDENCE - 153]} … {evidence[-150:]}"
    summary = shorten(" ".join(summary.split()), SUMMARY)
    found = Finding(mark.rule.cause, summary, clean(evidence), path, mark.offset, line)
    if found.hardware and (named := compiled(_NODE).search(said)):
        return found._replace(node=shorten(named[1] or named[2], SUMMARY))
    return found
