"""Many ways to submit a job that writes down what it saw, and what its rerun sees by each route."""

import json
import re
import shlex
import sys
from typing import NamedTuple

import pytest

from tests.lab import until
from tests.reruns import drain_queue

pytestmark = pytest.mark.releases

SEE = """
import glob, json, os, sys
folder, script, *arguments = sys.argv[1:]
variables = dict(os.fsdecode(pair).split("=", 1) for pair in open("/proc/self/environ", "rb").read().split(b"\\0")[:-1])
seen = {"arguments": arguments, "folder": os.getcwd(), "umask": os.umask(0o22), "script": open(script).read()}
stem = f"{folder}/seen.{variables.get('SLURM_ARRAY_TASK_ID', 'job')}"
with open(f"{folder}/.{os.getpid()}", "w") as file:
    json.dump(seen | variables | {"stdin": sys.stdin.read()}, file)
os.rename(file.name, f"{stem}.{len(glob.glob(stem + '.*')) + 1}")
sys.exit(variables.get("SLURM_ARRAY_TASK_ID") not in ("0", "2", "9"))
"""
# The id, the process, the times, and which of a node's GPUs. Nodes are compared, since the pin makes them the same.
NEVER_THE_SAME = re.compile(
    r"SLURM_(JOB_?ID|JOB_SLUID|ARRAY_JOB_ID|RESTART_COUNT|TASK_PID|JOB_(START|END)_TIME|JOB_GPUS)"
    r"|(CUDA|ROCR)_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|ZE_AFFINITY_MASK"
)
SHAPE = re.compile(r"export (SLURM_ARRAY_TASK_\w+=\d+ ?){4}; ")
FIRST_SHELL = {"env": {"RATE": "0.3 'x'", "EMPTY": "", "SLURM_MPI_TYPE": "none"}, "umask": 0o027}
OTHER_SHELL = {"env": {"RATE": "9", "STRAY": "1"}, "umask": 0o002, "cwd": "/tmp"}


class Way(NamedTuple):
    line: str  # RUN is the probe's command, HERE the way's folder, and DONE a job that has completed.
    head: str = ""
    env: dict[str, str] = {}
    guess: str = ""  # What the user has to confirm when only Slurm's submit line is known.


WAYS = {
    "plain": Way("job.sh"),
    "one_argument": Way("./job.sh --fast"),
    "empty_argument": Way("job.sh ''"),
    "quoting": Way("job.sh 'x y' '' \"it's\"", guess="--arguments=\"'x y' '' \\\"it's\\\"\""),
    "shell_text": Way("job.sh '$(touch${IFS}pwned);*|`id`'"),
    "newline": Way("job.sh 'a\nb'"),
    "options_as_arguments": Way("job.sh -t 5 --wrap"),
    "name_with_spaces": Way("-J 'two words' job.sh"),
    "comment_with_spaces": Way("--comment 'a b' job.sh", guess="--options=\"--comment 'a b'\""),
    "short_forms": Way("-Ovc2 --part=batch --job-n fit -t5 job.sh"),
    "path_with_spaces": Way("'HERE/my job.sh' x"),
    "dash_script": Way("-- -job.sh"),
    "on_path": Way("tool.sh", env={"PATH": "HERE/bin:PATH"}),
    "wrap": Way("-t 5 --wrap 'RUN \"a  b\" $#'"),
    "wrap_then_options": Way("--wrap 'RUN' -c 2", guess="--options=\"-c 2 --wrap 'RUN'\""),
    "stdin": Way("-J piped <"),
    "stdin_with_arguments": Way("/dev/stdin x <"),
    "input": Way("-i job.sh job.sh"),
    "chdir": Way("--chdir sub job.sh"),
    "chdir_absolute": Way("-D /tmp -o HERE/%j.out HERE/job.sh"),
    "chdir_directive": Way("HERE/job.sh", "#SBATCH --chdir=sub"),
    "export_some": Way("--export=RATE,N=1,SLURM_CONF job.sh"),
    "export_all_and_more": Way("--export=ALL,N=1 job.sh"),
    "export_none": Way("--export=NONE job.sh"),
    "export_nil": Way("--export=NIL job.sh"),
    "line_beats_directive": Way("-c 2 --mem=200 -J line job.sh", "#SBATCH -c 3 --mem=100 -J script -t 7"),
    "variable_beats_directive": Way("job.sh", "#SBATCH -t 7", {"SBATCH_TIMELIMIT": "9"}),
    "multi_line_variable": Way("job.sh", env={"NOTE": "a\nb"}),
    "node_range": Way("-N 1-3 job.sh"),
    "two_nodes": Way("-N 2 --ntasks-per-node=2 --mem-per-cpu=50 job.sh"),
    "tasks_only": Way("-n 3 job.sh"),
    "own_nodes": Way("-w cpu[02-03] job.sh"),
    "own_exclusion": Way("job.sh", "#SBATCH -x cpu01"),
    "gres": Way("-p gpu --gres=gpu:a100:2 job.sh"),
    "gpus_per_task": Way("-p gpu -n 2 --gpus-per-task=1 job.sh"),
    "array": Way("-a 0-3%2 job.sh x"),
    "array_with_step": Way("job.sh", "#SBATCH --array=0-9:3"),
    "dependency": Way("-d afterok:DONE job.sh"),
    "dependency_directive": Way("job.sh", "#SBATCH -d afterany:DONE --begin=now+1"),
    "fixed_log": Way("-o run.log --open-mode=append --signal=B:USR1@30 job.sh"),
}
NEED_A_LOGIN = {"export_some", "export_all_and_more", "export_none"}


class Run:
    """One way, submitted from a folder of its own."""

    def __init__(self, user, route, name, done, recorded=False):
        self.name, self.way, self.folder = name, WAYS[name], user.mkdir(f"{route}/{name}")
        command = f'{sys.executable} -IS {user.work}/see.py {self.folder} "$0" "$@"'

        def filled(text):
            text = text.replace(":PATH", f":{user.env['PATH']}").replace("DONE", str(done))
            return text.replace("HERE", str(self.folder)).replace("RUN", command)

        script = f"#!/bin/bash\n{filled(self.way.head)}\n{command}\n"
        for file in ("job.sh", "my job.sh", "-job.sh", "bin/tool.sh"):
            user.write(self.folder / file, script)
        user.mkdir(self.folder / "sub")
        words = [filled(word) for word in shlex.split(self.way.line.removesuffix("<"))]
        env = FIRST_SHELL["env"] | {name: filled(value) for name, value in self.way.env.items()}
        with open(self.folder / "job.sh") as file:
            how = FIRST_SHELL | {"env": env, "cwd": self.folder} | ({"stdin": file} if "<" in self.way.line else {})
            self.job = int(user.run(*["slurmtui"] * recorded, "sbatch", *words, **how).stdout.split()[-1])
        self.said, self.confirmed = "", [filled(word) for word in shlex.split(self.way.guess)]

    def differences(self):
        """What the second run of each failed task saw that the first did not."""
        failed = {"array": ["1", "3"], "array_with_step": ["3", "6"]}.get(self.name, ["job"])
        until(lambda: all((self.folder / f"seen.{task}.2").exists() for task in failed), message=self.name)
        assert sorted(path.name.split(".")[1] for path in self.folder.glob("seen.*.2")) == failed
        found = {}
        for task in failed:
            first, second = (json.loads((self.folder / f"seen.{task}.{run}").read_text()) for run in (1, 2))
            second["script"] = SHAPE.sub("", second["script"])
            names = (name for name in first | second if not NEVER_THE_SAME.fullmatch(name))
            found |= {
                name: (first.get(name), second.get(name)) for name in names if first.get(name) != second.get(name)
            }
        return found

    def unannounced(self):
        return {name: values for name, values in self.differences().items() if announcement(name) not in self.said}


def announcement(name):
    """The words that must have been said before this may differ."""
    if name in ("umask", "SLURM_UMASK"):
        return "your usual permissions"
    if name == "SLURM_JOB_DEPENDENCY":
        return "Dropped: --dependency"
    if name == "SLURM_SUBMIT_DIR":
        return "folder that sbatch ran in is not known"
    if name in ("arguments", "folder", "script", "stdin") or (name.startswith("SLURM") and name != "SLURM_MPI_TYPE"):
        return "nothing may excuse this"
    return "environment is unknown"


def submit_all(user, route):
    user.write("see.py", SEE)
    done = user.sbatch("--wrap", "true")
    # For these, newer releases run `su` to read the user's login environment, and hold the job if that fails.
    logs_in = user.lab.release < (23, 0) or user.lab.admin("su", "-", user.name, "-c", "echo yes", check=False)
    runs = [Run(user, route, name, done, route == "recorded") for name in WAYS if logs_in or name not in NEED_A_LOGIN]
    drain_queue(user)
    user.wait_ended(*(run.job for run in runs))
    return runs


def rerun_together(user, runs):
    """Without --yes, so none of them may need a question."""
    done = user.slurmtui("resubmit", *(run.job for run in runs), timeout=180, **OTHER_SHELL)  # rl_enable is slow.
    assert "requeued" not in done.stdout
    assert "unknown" not in done.stderr
    for run in runs:
        run.said = done.stderr


def rerun_one_by_one(user, runs):
    """Return the names of the ways that were called a guess, and the runs that were refused for good."""
    guessed, refused = set(), {}
    for run in runs:
        done = user.slurmtui("resubmit", run.job, "--yes", check=False, **OTHER_SHELL)
        if "a guess: Slurm" in done.stderr:
            guessed.add(run.name)
            assert done.returncode == 1
            done = user.slurmtui("resubmit", run.job, "--yes", *run.confirmed, check=False, **OTHER_SHELL)
        run.said = done.stderr
        if done.returncode:
            refused[run.name] = done.stderr
    return guessed, refused


def surprises(runs):
    return "\n".join(f"{run.name}: {found}" for run in runs if (found := run.unannounced()))


def test_a_requeued_job_sees_what_it_first_saw(user):
    runs = submit_all(user, "requeued")
    sent = user.json("resubmit", *(run.job for run in runs), **OTHER_SHELL)
    assert all(each["id"] == each["of"] for each in sent)
    assert not (found := surprises(runs)), found


def test_a_recorded_job_sees_what_it_first_saw_from_another_shell(lab, user):
    runs = submit_all(user, "recorded")
    lab.forget_ended()
    rerun_together(user, runs)
    assert not (found := surprises(runs)), found
    assert not list(user.home.rglob("pwned"))


def test_each_difference_of_a_forgotten_job_is_announced(lab, user):
    runs = submit_all(user, "plain")
    lab.forget_ended()
    guessed, refused = rerun_one_by_one(user, runs)
    assert guessed == {name for name, way in WAYS.items() if way.guess}
    assert refused.keys() == {"stdin", "stdin_with_arguments", "on_path"}, refused
    assert all("no copy" in said for said in refused.values())
    assert not (found := surprises(run for run in runs if run.name not in refused)), found
    assert runs[0].differences()["RATE"] == ("0.3 'x'", "9")


def test_a_site_that_stores_scripts_and_environments_leaves_only_the_quoting_unknown(make_lab):
    lab = make_lab("AccountingStoreFlags=job_script,job_env")
    user = lab.new_user()
    runs = submit_all(user, "stored")
    lab.forget_ended()
    doubtful = [run for run in runs if run.way.guess or run.name == "multi_line_variable"]
    rerun_together(user, [run for run in runs if run not in doubtful])
    guessed, refused = rerun_one_by_one(user, doubtful)
    assert guessed == {name for name, way in WAYS.items() if way.guess} - {"wrap_then_options"}
    assert refused == {}
    assert [run.name for run in runs if "unknown" in run.said] == []
    assert not (found := surprises(runs)), found
