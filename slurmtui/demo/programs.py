"""What the demo's jobs print, and how they end."""

import re
import time
from collections.abc import Callable
from math import exp, log10
from typing import NamedTuple

from slurmtui.model.job import Exit, Job


def _training(n: int) -> str:
    loss = 0.9 + 36 / (n + 12) + n * 37 % 11 / 300
    return f"step {n * 50:>6} | loss {loss:.4f} | grad norm {0.6 + n * 13 % 7 / 20:.2f} | {41200 + n * 71 % 900} tok/s"


def _experiment(rate: float, batch: int) -> "Program":
    """Small batches take longer, and too high a rate diverges."""
    lines = 21_760 // batch

    def line(n: int) -> str:
        floor = 0.25 + abs(log10(rate) + 1) / 4
        loss = floor + 2.2 * exp(-n * (6 + 2 * log10(rate)) / lines) + n * 37 % 11 / 400
        if rate > 1 and n >= 60:
            return f"step {n * 20}/{lines * 20} | loss nan | acc 0.100"
        return f"step {n * 20}/{lines * 20} | loss {loss:.4f} | acc {1 - loss / 3.5:.3f}"

    return Program(lines * 30, line, stamps_lines=True)


def _megatron(n: int) -> str:
    return f"iteration {n:>5}/6000 | step time (ms): {2960 + n * 71 % 90} | lm loss: {1.1 + 300 / (n + 200):.4f}"


def _shards(n: int) -> str:
    return f"shard {n:04}: {18000 + n * 7919 % 4000:,} documents written"


class Program(NamedTuple):
    seconds: int
    line: Callable[[int], str] = _training
    every: int = 30  # Seconds between lines.
    ending: str = "Done.\n"
    exit: Exit = Exit(0)
    step_exit: Exit = Exit(0)
    silent_after: int | None = None
    settings: str = ""  # What it says of itself as it starts.
    stamps_lines: bool = False  # With the time, from which one look can tell its pace.

    def written(self, number: int, start: int) -> str:
        if not self.stamps_lines:
            return f"{self.line(number)}\n"
        at = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(start + number * self.every))
        return f"{at} {self.line(number)}\n"


def _crash(seconds: int, line: int, function: str, code: str, error: str) -> Program:
    ending = (
        'Traceback (most recent call last):\n  File "train.py", line 141, in <module>\n    main(parse_args())\n'
        f'  File "train.py", line {line}, in {function}\n    {code}\n{error}\n'
        "srun: error: {node}: task 0: Exited with exit code 1\n"
    )
    return Program(seconds, ending=ending, exit=Exit(1), step_exit=Exit(1))


_GPU_OOM = (
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has 1.12 GiB of 79.15 GiB free."
)
_ECC = "RuntimeError: CUDA error: uncorrectable ECC error encountered"
_NO_RATE = _crash(8, 52, "main", 'optimizer = AdamW(model.parameters(), lr=config["lr"])', "KeyError: 'lr'")
_TOO_LARGE = (4, 12, 27)
_FAILING_TASKS = {
    **dict.fromkeys(_TOO_LARGE, _crash(610, 88, "step", "loss.backward()", _GPU_OOM)),
    **dict.fromkeys((17, 18, 19), _crash(140, 86, "step", "logits = model(batch)", _ECC)),
    **dict.fromkeys((30, 31), _NO_RATE),
}
_UPLOAD_FAILS = (
    "upload.sh: line 9: rclone: command not found\nsrun: error: {node}: task 0: Exited with exit code 127\n"
    "Falling back to a local copy.\nWrote 12 reports to out/\nDone.\n"
)
_BY_NAME = {
    "sweep": Program(900),
    "pretrain": Program(30 * 3600, every=600),
    "finetune": Program(5 * 3600, _megatron, every=3),
    "embed": Program(9 * 3600, _shards, every=60, silent_after=33 * 60),
    "baseline": Program(3 * 3600, every=300),
    "ablation": Program(2 * 3600),
    "fetch": Program(12 * 60, _shards),
    "tokenize": Program(26 * 60, _shards, every=60),
    "dedup": Program(41 * 60, _shards, every=60),
    "report": Program(4 * 60, _shards, ending=_UPLOAD_FAILS, step_exit=Exit(127)),
}
SHORT = Program(20, every=1)


def first_run(job: Job) -> Program:
    if job.name == "sweep":
        task = job.task_id or 0
        batch = 512 if task in _TOO_LARGE else (32, 64, 128)[task % 3]
        rate = "" if _FAILING_TASKS.get(task) is _NO_RATE else f" lr={(0.001, 0.003, 0.01, 0.03)[task // 10 % 4]}"
        return _FAILING_TASKS.get(task, _BY_NAME["sweep"])._replace(settings=f"{rate} bs={batch}")
    if asked := re.search(r"train\.sh --lr (\d[\d.]*) --bs (\d+)$", job.submit_line):
        return _experiment(float(asked[1]), int(asked[2]))
    return _BY_NAME.get(job.name, SHORT)


def rerun(job: Job) -> Program:
    """A rerun cures bad luck, but not a bug."""
    return _NO_RATE if job.name == "sweep" and _FAILING_TASKS.get(job.task_id or 0) is _NO_RATE else SHORT
