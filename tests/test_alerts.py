"""Being told: the bell, the window's title and `on_end`, on real Slurm."""

import re

from tests.lab import until

TASK = """#!/bin/bash
until [[ -e go.$SLURM_ARRAY_TASK_ID ]]; do sleep 0.2; done
((SLURM_ARRAY_TASK_ID < 2)) && echo "CUDA out of memory. Tried to allocate $SLURM_ARRAY_TASK_ID MiB" && exit 1
echo "cp: error writing 'x': No space left on device"; exit 1
"""
HOOK = """on_end = 'echo "$SLURMTUI_JOB_ID $SLURMTUI_JOB_STATE $SLURMTUI_JOB_CAUSE $SLURMTUI_JOB_NAME" >>~/ended'"""


def bells(terminal):
    """The same byte also ends a title."""
    return re.sub(rb"\x1b\][^\x07]*\x07", b"", terminal.output).count(b"\x07")


def test_the_bell_can_be_off_and_a_missing_command_is_reported(user):
    user.write(user.config_dir / "settings.toml", 'bell = false\non_end = "no-such-program"')
    job = user.sbatch("-H", "--wrap", "exit 1")
    terminal = user.pty("slurmtui")
    terminal.wait_for("held")
    user.run("scontrol", "release", job)
    user.wait_ended(job)
    terminal.send("\x12")
    terminal.wait_for("on_end: cannot run no-such-program")
    terminal.send("q")
    assert terminal.exit_status() == 0
    assert bells(terminal) == 0


def test_news_rings_once_for_each_cause_and_old_failures_never(user):
    user.write(user.config_dir / "settings.toml", HOOK)
    old = user.sbatch("--wrap", "exit 1")
    user.sbatch("-d", f"afterok:{old}", "--wrap", "true")
    name = "$(touch ran);x"
    array = user.sbatch("-J", name, "-a", "0-2", user.write("task.sh", TASK))
    user.wait_ended(old)
    until(lambda: "never starts" in user.slurmtui("list").stdout)
    terminal = user.pty("slurmtui")

    def fail(task):
        user.write(f"go.{task}", "")
        user.wait_ended(f"{array}_{task}")
        terminal.send("\x12")
        terminal.wait_for(f"{task + 1} FAILED")

    until(lambda: b"\x1b]2;(2) slurmtui\x07" in terminal.output)
    terminal.wait_gone("reading last")
    assert bells(terminal) == 0
    fail(0)
    until(lambda: bells(terminal) == 1)
    until(lambda: b"\x1b]2;(3) slurmtui\x07" in terminal.output)
    fail(1)
    fail(2)
    ended = user.home / "ended"
    assert until(lambda: ended.exists() and ended.read_text()) == f"{array} FAILED gpu-oom {name}\n"
    until(lambda: bells(terminal) >= 2)
    terminal.send("q")
    assert terminal.exit_status() == 0
    assert bells(terminal) == 2
    assert not (user.work / "ran").exists()
