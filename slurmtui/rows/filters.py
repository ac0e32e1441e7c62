"""The filter language: plain words, and terms such as `state:failed`, `-name:test` or `bs=512`. All must hold."""

import operator
import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from functools import cache

from slurmtui.model import hostlist
from slurmtui.model.ids import parse_refs
from slurmtui.model.job import FINAL, UNKNOWN, WAITING, Job
from slurmtui.model.units import parse_duration
from slurmtui.rows.picture import Picture
from slurmtui.rows.row import Row
from slurmtui.rows.run import WARNINGS
from slurmtui.rows.saved_actions import launch_title
from slurmtui.rows.siblings import Siblings, as_number
from slurmtui.system.errors import BadInput

MAX_FILTER = 1000
FIELDS = ("state", "name", "id", "partition", "account", "node", "cause", "warning", "cluster", "gpus", "age")
_WORD = re.compile(r'(?:[^\s"]|"[^"]*"?)+')
_TERM = re.compile(r"(-{0,2}[a-zA-Z_][\w./-]*)(:[<>]=?|[<>]=?|!=|[:=])(.*)", re.DOTALL)
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "=": operator.eq}
_STATES = ("FLAGGED", "LIVE", "ENDED", "RUNNING", "PENDING", *sorted(FINAL))
_RARE_STATES = (*WAITING, UNKNOWN, "COMPLETING", "CONFIGURING", "RESIZING", "REVOKED", "STOPPED", "SUSPENDED")
_SHORT_STATES = {"R": "RUNNING", "PD": "PENDING", "CD": "COMPLETED", "CG": "COMPLETING", "TO": "TIMEOUT"}
_SHORT_STATES |= {"NF": "NODE_FAIL", "OOM": "OUT_OF_MEMORY", "CANCELED": "CANCELLED"}

Test = Callable[[Row], object]


def filtered(rows: Sequence[Row], text: str, picture: Picture, now: float) -> Sequence[Row]:
    if len(text) > MAX_FILTER:
        raise BadInput(f"a filter may have {MAX_FILTER:,} characters at most")
    for word in _WORD.findall(text):
        negated = word[0] in "-!" and not word.startswith("--")
        if test := _test(word[1:] if negated else word, picture, now):
            rows = [row for row in rows if not test(row)] if negated else list(filter(test, rows))
    return rows


def reads_runs(text: str) -> bool:
    """Whether what a filter finds depends on the jobs' parameters."""
    terms = (_TERM.fullmatch(word.lstrip("-!")) for word in _WORD.findall(text))
    return any(term and term[1].lower() not in FIELDS for term in terms)


def parameter_term(text: str, picture: Picture) -> str:
    """The term that was probably meant by a plain word which is in a parameter's value."""
    word = text.strip().lower()
    if not re.fullmatch(r"\w[\w./+-]*", word):
        return ""
    pairs = (pair for run in picture.runs.values() for pair in (*run.given.items(), *run.logged.items()))
    found = [(name, value.lower()) for name, value in pairs if word in value.lower()]
    if not found:
        return ""
    name, value = min(found, key=lambda pair: len(pair[1]))
    dashes = "--" if name.lower() in FIELDS else ""
    return f"{dashes}{name}={word}" if value == word else f"{dashes}{name}=*{word}*"


def _test(word: str, picture: Picture, now: float) -> Test | None:
    """None for a term that has no value yet, as it is being typed."""
    term = _TERM.fullmatch(word)
    if not term or (term[2].startswith(":") and not term[1].isalpha()):
        return _plain(word.replace('"', "").lower(), picture) if word else None
    field, relation, value = term[1].lower(), term[2].lstrip(":"), term[3].replace('"', "")
    if field not in FIELDS and term[2].startswith(":"):
        raise BadInput(f'{field!r} is not one of {", ".join(FIELDS)}; put "quotes" round plain text')
    if not value:
        return None
    if relation == "!=":
        raise BadInput(f"for the opposite, write !{term[1]}={value}")
    if field not in FIELDS:
        return _parameter(term[1].lstrip("-"), relation, value, picture)
    if field in ("age", "gpus"):
        return _amount(field, relation, value, now)
    if relation not in ("", "="):
        raise BadInput(f"only gpus, age and parameters take {relation}")
    return _by_name(field, value, picture)


def _amount(field: str, relation: str, value: str, now: float) -> Test:
    if field == "age":
        age, compare = parse_duration(value), _COMPARISONS[relation.strip("=") or "<"]
        return lambda row: compare(now - (row.earlier or row.jobs)[0].submit, age)
    if not value.isdecimal():
        raise BadInput(f"{value!r} is not a number of GPUs")
    count, compare = int(value), _COMPARISONS[relation or "="]
    return lambda row: compare(row.jobs[0].tres.gpus, count)


def _by_name(field: str, value: str, picture: Picture) -> Test:
    if field == "id":
        refs = parse_refs(value)
        return lambda row: any(
            ref.pick(row.jobs) for ref in refs if row.counts or ref.number in (row.jobs[0].base, row.jobs[0].raw_id)
        )
    if field == "node":
        fits = _matcher(hostlist.expand(value), exact=True)
        on = cache(lambda node_list: any(map(fits, hostlist.expand(node_list))))
        return lambda row: any(on(job.node_list) for job in row.jobs) if row.counts else on(row.jobs[0].node_list)
    if field == "state":
        return _state(value.upper().replace("-", "_").split(","))
    if field == "warning":
        return _warning(value.lower().split(","), picture)
    if field == "cluster":
        is_here = _matcher(value.split(","), exact=True)(picture.cluster)
        return lambda _: is_here
    fits = _matcher(value.split(","), exact=field in ("partition", "account"))
    if field == "cause":
        findings = picture.finding
        return lambda row: any(fits(findings(job).cause) or fits(findings(job).summary) for job in row.troubled)
    if field == "partition":
        return lambda row: any(map(fits, row.jobs[0].partition.split(",")))
    if field == "account":
        return lambda row: fits(row.jobs[0].account)
    launched = picture.saved.launched_ids
    return lambda row: (
        fits(row.name) or fits(row.shown_name) or (row.key in launched and fits(_launch_name(row, picture)))
    )


def _warning(values: list[str], picture: Picture) -> Test:
    starts = tuple("" if value in ("any", "*") else value for value in values if value)
    for start in starts:
        if not any(name.startswith(start) for name in WARNINGS):
            raise BadInput(f"{start!r} is not a warning: {', '.join(WARNINGS)} or any")
    return lambda row: any(name.startswith(starts) for job in row.warned for name in picture.run(job).warning_names)


def _parameter(name: str, relation: str, value: str, picture: Picture) -> Test:
    """Numbers are compared as numbers, so that lr=1e-3 finds 0.001."""
    siblings, compare = Siblings(picture), _COMPARISONS[relation]
    wanted = [as_number(each) for each in value.split(",")]
    if relation != "=" and isinstance(wanted[0], str):
        raise BadInput(f"{value!r} is not a number")
    fits_as_text = _matcher([value, *value.split(",")], exact=True)

    in_a_line = re.compile("[-_]".join(map(re.escape, re.split("[-_]", name))) + r"[= ]([^ ]+)", re.IGNORECASE)

    @cache
    def fits(own: str | None) -> bool:
        if own is None:
            return False
        number = as_number(own)
        if isinstance(number, str):
            return relation == "=" and fits_as_text(own)
        return any(compare(number, each) for each in wanted if isinstance(each, float))

    def has_it(job: Job) -> bool:
        if job.attempt not in picture.runs:
            # There may be 70,000, so a submit line is parsed only if it seems to have the value.
            words = in_a_line.findall(f"{job.submit_line} {job.name}")
            if not any(fits(word) or fits(word.partition(",")[0]) for word in words):
                return False
        return fits(siblings.value(job, name))

    return lambda row: any(map(has_it, row.jobs))


def _matcher(values: Sequence[str], exact: bool) -> Callable[[str], bool]:
    """A value with `*` must match whole. Any other is a part of the text, or with `exact` all of it."""
    plain = {value.lower() for value in values if value and "*" not in value}
    globs = [value.lower().replace("[", "[[]") for value in values if "*" in value]

    def fits(text: str) -> bool:
        text = text.lower()
        if text in plain or (not exact and any(value in text for value in plain)):
            return True
        return any(fnmatchcase(text, glob) for glob in globs) if globs else False

    return cache(fits) if exact else fits


def _state(values: list[str]) -> Test:
    names = tuple(_SHORT_STATES.get(value, value) for value in values if value)
    for name in names:
        if not any(state.startswith(name) for state in (*_STATES, *_RARE_STATES)):
            raise BadInput(f"{name.lower()!r} is not a state, such as {', '.join(_STATES).lower()}")
    groups = {"LIVE": False, "ENDED": True}
    fits = cache(lambda state: state.startswith(names) or any(groups.get(name) == (state in FINAL) for name in names))
    flagged = "FLAGGED" in names
    return lambda row: (flagged and row.flagged) or (any(map(fits, row.counts)) if row.counts else fits(row.state))


def _launch_name(row: Row, picture: Picture) -> str:
    """The name on the row that a launch's jobs fold into."""
    saved = picture.saved
    launch = saved.launches.get(str(saved.launch_of(row.jobs[0]))) if row.key in saved.launched_ids else None
    return launch_title(launch) if launch else ""


def _plain(word: str, picture: Picture) -> Test:
    launched = bool(picture.saved.launched_ids)

    def test(row: Row) -> bool:
        job = row.jobs[0]
        if word in f"{row.key}\n{job.name}\n{row.shown_name}\n{row.state}\n{job.partition}\n{job.node_list}".lower():
            return True
        if launched and word in _launch_name(row, picture).lower():
            return True
        if any(word in " ".join(warning).lower() for each in row.warned for warning in picture.run(each).warnings):
            return True
        return bool(row.troubled) and any(word in picture.finding(each).summary.lower() for each in row.troubled)

    return test
