"""The demo's cluster, and what Ada has been running on it."""

import os
from typing import NamedTuple

from slurmtui.model.hostlist import expand
from slurmtui.model.job import Tres
from slurmtui.model.site import Neighbour, Node, Partition, Site

MINUTE, HOUR, DAY = 60, 3600, 86400
GB = 1024**3

USER, UID, ACCOUNT = "ada", 1815, "nlp"
SITE = Site("tycho", "24.11.5", stores_scripts=True, stores_environments=True, min_job_age=4 * HOUR)
ENVIRONMENT = {"USER": USER, "PATH": "/usr/local/bin:/usr/bin:/bin", "CONDA_DEFAULT_ENV": "lm", "WANDB_MODE": "offline"}
PARTITIONS = {
    "cpu": Partition("cpu", "up", default=True, time_limit=DAY),
    "gpu": Partition("gpu", "up", time_limit=DAY),
    "train": Partition("train", "up", time_limit=2 * DAY),
}
NODES = {
    name: Node(name, "idle", partitions=(partition,), total=Tres(64, 512 * GB, 0 if partition == "cpu" else 4, 1))
    for partition, names in {"cpu": "cpu[01-02]", "gpu": "gpu[01-02,07-08]", "train": "gpu[03-06,09-10]"}.items()
    for name in expand(names)
}
NODES["gpu02"] = NODES["gpu02"]._replace(state="draining", in_service=False, reason="ECC errors on GPU 1")
NEIGHBOURS = {
    "gpu02": [Neighbour("4655", "grace", Tres(16, 128 * GB, 2, 1))],
    "cpu01": [Neighbour("4801", "edsger", Tres(24, 96 * GB, 0, 1))],
}
FIRST_FREE_ID = 4830


class PastSubmission(NamedTuple):
    """A submission from before the demo began."""

    id: int
    name: str
    age: int
    options: str
    command: str
    starts: tuple[tuple[int, str], ...] = ()  # Seconds after submission and nodes, for the job or its first tasks.
    cancelled_after: int | None = None
    arguments: str = ""


_RUN = "results/llama3-8b/finetune/0"  # CloudAI's folder for one run.
_CPU = "--partition=cpu --cpus-per-task=8 --mem=32G --time=2:00:00"
_ONE_GPU = "--partition=gpu --gres=gpu:1 --cpus-per-task=8 --mem=64G"
_WHOLE_NODES = "--partition=train --gres=gpu:4 --cpus-per-task=64 --mem=480G"
_FINETUNE_LOG = f"--output={_RUN}/experiments/sft/sft_1/finetune/log-%x_%j_0.out"
_SWEEP_STARTS = tuple(
    (task * 230, "gpu02" if 17 <= task <= 19 else ("gpu01", "gpu07", "gpu08")[(task + task // 27 * 2) % 3])
    for task in range(36)
)


def _on(nodes: str) -> tuple[tuple[int, str], ...]:
    return ((20, nodes),)


def _train(id_: int, age: int, arguments: str, node: str) -> PastSubmission:
    return PastSubmission(
        id_, "train", age, f"{_ONE_GPU} -t 4:00:00", 'python train.py "$@"', _on(node), arguments=arguments
    )


ENTRIES = (
    PastSubmission(4702, "dedup", 3 * DAY + HOUR, _CPU, "python dedup.py data/raw", _on("cpu02")),
    PastSubmission(4790, "pretrain", 29 * HOUR, f"{_WHOLE_NODES} -N2 -t 1-0", "python pretrain.py", _on("gpu[09-10]")),
    PastSubmission(
        4791, "export", 29 * HOUR - 40, f"{_CPU} --dependency=afterok:4790", "python export.py checkpoints/last"
    ),
    PastSubmission(4795, "fetch", 9 * HOUR, _CPU, "python fetch.py --split train", _on("cpu01")),
    PastSubmission(4797, "tokenize", 8 * HOUR, _CPU, "python tokenize_shards.py data/raw", _on("cpu02")),
    PastSubmission(4803, "baseline", 6 * HOUR, f"{_ONE_GPU} -t 4:00:00", "python train.py", _on("gpu07"), 18 * MINUTE),
    _train(4804, 6 * HOUR - 60, "--lr 0.01 --bs 128", "gpu01"),
    _train(4805, 6 * HOUR - 61, "--lr 0.03 --bs 128", "gpu01"),
    _train(4806, 6 * HOUR - 62, "--lr 0.1 --bs 128", "gpu08"),
    _train(4807, 6 * HOUR - 63, "--lr 0.3 --bs 128", "gpu08"),
    PastSubmission(4808, "report", 3 * HOUR, _CPU, "bash upload.sh\necho Done.", _on("cpu01")),
    _train(4809, 3 * HOUR - 60, "--lr 1 --bs 128", "gpu07"),
    PastSubmission(
        4812,
        "sweep",
        8230,
        f"{_ONE_GPU} --time=30 --array=0-39%4",
        "python train.py --config configs/$SLURM_ARRAY_TASK_ID.yaml",
        _SWEEP_STARTS,
    ),
    _train(4813, 2 * HOUR, "--lr 0.1 --bs 64", "gpu01"),
    _train(4814, 2 * HOUR - 1, "--lr 0.1 --bs 32", "gpu07"),
    _train(4815, 2 * HOUR - 2, "--lr 3 --bs 64", "gpu08"),
    PastSubmission(
        4816, "embed", 80 * MINUTE + 40, f"{_ONE_GPU} -t 12:00:00", "python embed.py data/shards", _on("gpu08")
    ),
    PastSubmission(
        4820, "finetune", 63 * MINUTE, f"{_WHOLE_NODES} -N4 -t 360 {_FINETUNE_LOG}", "./sft.py", _on("gpu[03-06]")
    ),
    PastSubmission(4821, "eval", 62 * MINUTE, f"{_ONE_GPU} -t 60 --dependency=afterok:4820", "python evaluate.py"),
    PastSubmission(4826, "ablation", 25 * MINUTE, f"{_WHOLE_NODES} -N6 -t 3:00:00", "python pretrain.py --no-rope"),
)

_WRAPPER_LOGS = {
    "wrapper.stdout": "Installing runtime dependencies\nStarting the launcher\nSubmitted batch job 4820\n",
    "wrapper.stderr": "WARNING: HF_HOME is not set, so models are cached in the run's folder\n",
    "launcher.log": "Experiment Status for sft_1\n\nTask 0: finetune\n- Status: SUBMITTED\n- Job id: 4820\n",
}


def script_of(entry: PastSubmission) -> str:
    options = f"--job-name={entry.name} {entry.options}".replace(" -", "\n#SBATCH -")
    return f"#!/bin/bash\n#SBATCH {options}\n\nsrun {entry.command}\n"


def write_files(folder: str, now: int) -> None:
    """The scripts and the launcher's logs. The jobs write their own."""
    for entry in reversed(ENTRIES):  # A script is older than the first job that ran it.
        write(f"{folder}/{entry.name}.sh", script_of(entry), now - entry.age - 5 * MINUTE)
    for name, text in _WRAPPER_LOGS.items():
        write(f"{folder}/{_RUN}/cloudai_megatron_bridge_{name}", text, now - 63 * MINUTE + 1)


def write(path: str, text: str, at: int, mode: str = "w") -> None:
    if not os.path.isdir(os.path.dirname(path)):
        os.makedirs(os.path.dirname(path))
    with open(path, mode, encoding="utf-8", errors="surrogateescape") as file:
        file.write(text)
    os.utime(path, (at, at))
