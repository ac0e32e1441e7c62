"""`slurmtui why --report`, judged by a Markdown parser."""

from markdown_it import MarkdownIt

HOSTILE = "<img src=x> [a](http://b) | `` ` # \\| **c**"
SCRIPT = r"""#!/bin/bash
seq -f 'step %g' 50
echo "logging in with $2 and $MY_TOKEN"
printf -- '-----BEGIN RSA PRIVATE KEY-----\n'; yes MIIEowIBAAKCAQEAsecretsecretsecret | head -20
printf -- '-----END RSA PRIVATE KEY-----\n```\n<script>\033]0;title\007\n'
python -c 'import sys; raise ValueError(sys.argv[1])' "$SLURM_JOB_NAME"
"""


def test_a_report_has_the_facts_as_text_and_no_secret(user):
    token = {"MY_TOKEN": "kept-in-a-variable-81"}
    script = user.write("runs/job.sh", SCRIPT)
    options = ("-J", HOSTILE, "-w", "cpu02", script, "--password", "given-as-argument-7")
    failed = [user.sbatch(*options, cwd="runs", env=token) for _ in range(2)]
    other = user.sbatch(
        "-w", "cpu03", "--wrap", f"echo ValueError: {'x ' * 35}$MY_TOKEN; exit 9", cwd="runs", env=token
    )
    passed = user.sbatch("-w", "cpu02", "--wrap", "true", cwd="runs")
    user.wait_ended(*failed, other, passed)

    text = user.slurmtui("why", "runs", "--report", env=token).stdout
    by_id = user.slurmtui("why", *failed, "--report", other, passed, env=token).stdout
    assert by_id.splitlines()[3:] == text.splitlines()[3:]
    assert text.startswith("# Slurm report: 3 of 4 jobs failed\n")
    assert (
        f"- `cpu02`: 2 of the 3 failures (`{failed[0]}, {failed[1]}`), and 1 of the jobs here that completed." in text
    )
    assert "| `FAILED` | exit 9 | `batch` | `cpu03` | 20" in text
    for secret in ("kept-in-a", "given-as-argument", "secretsecret", "\033"):
        assert secret not in text

    blocks = MarkdownIt("commonmark").enable("table").parse(text)
    inline = [part for block in blocks for part in block.children or ()]
    assert {part.type for part in inline} == {"text", "code_inline"}
    assert sum(block.type == "td_open" for block in blocks) == 4 * 9
    assert HOSTILE.replace("\\|", "\\ |") in [part.content for part in inline]
    excerpt, _ = (block.content for block in blocks if block.type == "fence")
    assert "logging in with {secret:" in excerpt and "<script>\nTraceback" in excerpt
    assert excerpt.endswith(f"ValueError: {HOSTILE}\n")


def test_wrong_uses_are_refused(me):
    me.mkdir("empty")
    for words in (["--report"], ["--report", "--log", "x"], ["4812", "--report", "--json"], ["1", "--log=x"]):
        assert me.slurmtui("why", "--demo", *words, check=False).returncode == 2
    assert "no job was found" in me.slurmtui("why", "--demo", "--report", "empty", check=False).stderr
    assert "takes one job" in me.slurmtui("why", "--demo", "--json", "4812", "4790", check=False).stderr
