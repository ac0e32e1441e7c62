"""What the screen tells about one job, and going to its node, on real Slurm."""

import re

import pytest

from slurmtui.cli.use import _greatest, use_of
from slurmtui.control.memory import memory_warning, peak_memory
from slurmtui.control.usage import gauges, gpu_gauge, spread
from slurmtui.model.job import Job, Step, Tres
from slurmtui.model.units import MEGABYTE, parse_duration
from slurmtui.slurm.job_details import parse_gpu_use
from slurmtui.system.text import size
from tests.lab import until
from tests.test_control import SLEEP, show_only, submit

HUNGRY = """#!/bin/bash
# API_TOKEN=hunter2hunter2
srun python -c '
import os, time
held = b"x" * (200 << 20)
while time.process_time() < 3: pass
open("fed", "w").close()
while not os.path.exists("enough"): time.sleep(0.2)'
"""


def test_the_figures_are_those_of_sstat_and_sacct(user, lab):
    job = user.sbatch("-J", "hungry", "-t", "20", "-c2", "--mem=235M", user.write("hungry.sh", HUNGRY))
    until((user.work / "fed").exists)

    def sampled():
        line = lab.admin("sstat", "-nP", "--noconvert", "-j", f"{job}.0", "-o", "MaxRSS,AveCPU").strip()
        return re.fullmatch(r"([0-9]{9})\|[0:]+:0[2-9]\S*", line)

    until(sampled)
    peak = sum(map(int, lab.admin("sstat", "-anP", "--noconvert", "-j", job, "-o", "MaxRSS").split()))
    screen = user.tmux("slurmtui")
    screen.wait_for("hungry")
    screen.keys("v")
    assert f"{peak / (235 * MEGABYTE):.0%}  {size(peak)} of 235M at the peak" in screen.wait_for("at the peak")
    screen.keys("Escape")
    screen.wait_for(re.compile(rf"! {job} +hungry .* memory (up to )?9\d%"))

    user.write("enough", "")
    user.wait_ended(job)
    screen.keys("C-r")
    screen.wait_for("COMPLETED")
    records = lab.admin("sacct", "-nP", "--noconvert", "-j", job, "-o", "ElapsedRaw,TotalCPU,MaxRSS").splitlines()
    elapsed, cpu, _ = records[0].split("|")
    peak = int(records[-1].split("|")[2])
    screen.keys("i")
    text = screen.wait_for("at the peak")
    with_script = peak + int(records[1].split("|")[2])
    assert f"{size(with_script)} of 235M at the peak" in text
    efficiency = int(re.search(r"CPU .* (\d+)%", text)[1])
    assert efficiency == pytest.approx(100 * parse_duration(cpu) / int(elapsed) / 2, abs=1)
    assert re.search(rf"0 +python +COMPLETED +<1m +peak {size(peak)}", text)
    assert "sbatch -J hungry -t 20 -c2 --mem=235M" in text
    screen.keys("PageDown")
    assert "hunter2" not in screen.wait_for("API_TOKEN=")
    screen.keys("G")
    screen.wait_for("WorkDir=")


def test_an_arrays_spread_and_a_jobs_earlier_attempts(user, lab):
    task = """#!/bin/sh
    exec python -c 'import time; held = b"x" * ('$SLURM_ARRAY_TASK_ID' << 20); time.sleep(4)'
    """
    array = user.sbatch("-J", "sweep", "-a", "20,60,120", "--acctg-freq=task=1", user.write("task.sh", task))
    again = submit(user, "again", "-w", "cpu02")
    user.wait_state(again, "RUNNING")
    user.wait_ended(array)
    user.run("scontrol", "requeuehold", again)
    until(lambda: "REQUEUED" in lab.admin("sacct", "-nDX", "-j", again, "-o", "state"))
    peaks = sorted(map(int, lab.admin("sacct", "-nP", "--noconvert", "-j", array, "-o", "MaxRSS").split()))
    low, middle, high = map(size, peaks)
    screen = user.tmux("slurmtui")
    screen.wait_for(re.compile("Jobs · last day.*sweep", re.S))
    show_only(screen, "sweep")
    screen.keys("i")
    assert f"{low} to {high}, median {middle}, of 500M" in screen.wait_for("--time=0:01:00 --mem=200M")
    screen.keys("Escape")
    show_only(screen, "again")
    screen.keys("i")
    screen.wait_for(re.compile(r"Attempts .*\n.* REQUEUED +cpu02"))


def test_memory_is_held_against_one_nodes_limit():
    gb = 1024 * MEGABYTE
    job = Job(1, 1, 0, "wide", "RUNNING", start=1, tres=Tres(8, 40 * gb, 0, 4), in_queue=True)
    steps = [Step("0", "1", max_rss=int(9.5 * gb), total_rss=12 * gb)]
    assert memory_warning(job, steps) == "memory 95%"
    assert gauges(job, steps, 60)[2].text == "9.5G of 10G at the peak on one node"
    done = job._replace(state="COMPLETED", elapsed=2400, time_limit=7200)
    assert spread([done], steps)[1] == "--time=0:50:00 --mem=12G"
    failed = [done._replace(state=state) for state in ("TIMEOUT", "OUT_OF_MEMORY")]
    assert spread([done, *failed], steps)[1] == "--time=4:00:00 --mem=20G"


def test_steps_add_up_only_while_they_share_a_node():
    job = Job(1, 1, 0, "steps", "RUNNING", start=1, tres=Tres(8, 2000, 0, 2), node_list="n[1-2]", in_queue=True)

    def peak(*steps):
        made = [Step("0", "1", max_rss=450, node_list=nodes, start=start, end=end) for nodes, start, end in steps]
        return peak_memory(job, made).amount, memory_warning(job, made)

    assert peak(("n1", 1, 10), ("n1", 9, 20)) == (900, "memory up to 90%")
    assert peak(("n1", 1, 10), ("n1", 10, 10), ("n1", 10, 20)) == (450, "")
    assert peak(("n1", 1, 10), ("n2", 1, 10)) == (450, "")
    assert peak(("n[1-2]", 1, None), ("n2", 5, 5))[0] == 900
    assert peak(("n1", 1, 10), ("n1", None, None), ("n1", None, None))[0] == 900  # Only sstat knows the last two.


def test_a_listed_peak_says_when_it_is_a_sum():
    job = Job(1, 1, 0, "steps", "COMPLETED", start=1, tres=Tres(8, 2000, 0, 1))
    step = Step("0", "1", max_rss=450, start=1, end=9)
    uses = [use_of(job, steps, 60) for steps in ([step], [step, step])]
    assert [(use["peak_memory"], use["peak_is_sum"]) for use in uses] == [(450, False), (900, True)]
    one_large_step = use_of(job, [step._replace(max_rss=1500)], 60)
    assert _greatest([*uses, one_large_step])["peak_is_sum"] is False


def test_gpu_use_says_that_it_is_no_average():
    job = Job(1, 1, 0, "train", "COMPLETED", start=1, tres=Tres(8, 2000, 8, 1))
    ended = Step("0", "1", state="COMPLETED", gpu_percent=90, start=1, end=9)
    assert gauges(job, [ended], 60)[3].text == "0.9 of 8 busy at the peak"
    assert gauges(job, [ended, ended], 60)[3].text == "1.8 of 8 busy at the peak"
    running = Step("1", "1", gpu_percent=20, start=9)
    assert gauges(job, [ended, running], 60)[3].text == "0.2 of 8 busy at the last sample"


def test_a_gpu_without_figures_is_shown_as_it_came():
    assert gpu_gauge(parse_gpu_use("0, A100, [N/A], [N/A], [N/A]")) == ("GPU", None, "0, A100, [N/A], [N/A], [N/A]")


def test_a_shell_and_the_gpus_on_the_chosen_node(user):
    user.shim("nvidia-smi", '#!/bin/sh\necho "0, A100 in $SLURMD_NODENAME, 88 %, 2048 MiB, 81920 MiB"')
    job = submit(user, "wide", "-p", "gpu", "-N2", "--gres=gpu:1")
    user.wait_state(job, "RUNNING")
    screen = user.tmux("slurmtui")
    screen.wait_for("gpu02")
    screen.keys("3", "Down", "v")
    screen.wait_for(re.compile(r"GPU 0 .* 88%  2G of 80G, A100 in gpu02"))
    screen.keys("Escape")
    screen.wait_gone("GPU 0")
    screen.keys("s")
    screen.wait_for(re.compile(r"Exit it to go back.*\$ ?$", re.S | re.M))
    screen.type("echo in-$SLURM_JOB_ID-$SLURMD_NODENAME; sleep 100\n")
    screen.wait_for(f"in-{job}-gpu02")
    screen.keys("C-c", "exit 3", "Enter")
    text = screen.wait_for("? help")
    assert all(title in text for title in ("1 Jobs", "2 Job", "3 Nodes", "4 Log"))
    assert "Exit it" not in text
    assert user.states(job) == {str(job): "RUNNING"}
    user.shim("nvidia-smi", "#!/bin/sh\necho 'Failed to initialize NVML'; exit 9")
    screen.keys("v")
    screen.wait_for("Failed to initialize NVML")
    screen.keys("Escape")
    user.shim("nvidia-smi", "#!/bin/sh\necho 'libnvidia-ml.so: cannot open' >&2; exit 127")
    screen.wait_for("details")
    screen.keys("v")
    screen.wait_for("libnvidia-ml.so: cannot open")
    assert "DerivedExitCode=0:0" in user.run("scontrol", "-d", "show", "job", job).stdout
    screen.keys("Escape")
    screen.wait_gone("NVML")
    screen.keys("q")
    assert screen.exit_status() == 0


def test_ssh_by_setting_and_a_ray_jobs_own_attach_script(user):
    user.write(user.config_dir / "settings.toml", 'shell = "ssh"\n')
    user.shim("ssh", '#!/bin/sh\necho "$@" >ssh-got; exit 255')
    plain, ray = submit(user, "plain", "-w", "cpu03"), user.sbatch("-N2", user.write("ray.sub", SLEEP))
    user.write(f"{ray}-attach.sh", 'echo "worker $1" >attached')
    for job in (plain, ray):
        user.wait_state(job, "RUNNING")
    screen = user.tmux("slurmtui")
    screen.wait_for("plain")
    show_only(screen, "plain")
    screen.keys("s")
    screen.wait_for("ssh ended with status 255.")
    assert (user.work / "ssh-got").read_text() == "-- cpu03\n"
    show_only(screen, "ray")
    screen.keys("3", "Down", "s")
    until(lambda: (path := user.work / "attached").exists() and path.read_text() == "worker 1\n")
    screen.wait_for("1 Jobs")
