"""--host beside lazyslurm's remote mode, through a real sshd behind a 100 ms round trip. Needs root; under 3 minutes.

python -m benchmarks.remote PATH/TO/slurmtui
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks.screen import DOWN, JOB_NAME_PREFIX, UP, Terminal, key_latencies
from tests.lab import Lab, host
from tests.lab.ssh import Laptop

ROUND_TRIP = 0.1
STARTS, IDLE, KEYS, FAILURES = 5, 30, 20, 1000
PEER = "lazyslurm-py==0.3.0"


def install_peer():
    """Where benchmarks/dashboards keeps it."""
    version = "".join(map(str, sys.version_info[:3]))
    venv = Path(tempfile.gettempdir(), f"slurmtui-peers-{version}", PEER.partition("==")[0])
    if not (venv / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", venv], check=True)
        subprocess.run([venv / "bin/pip", "-q", "install", PEER], check=True)
        (venv / "ready").touch()
    return venv / "bin/lazyslurm"


def start(account, command, **more):
    become = f"setpriv --reuid={account.uid} --regid={account.uid} --clear-groups"
    variables = {"TERM": "xterm-256color", "COLORTERM": "truecolor", "USER": account.name, **more}
    terminal = Terminal(f"{become} {command}", account.env | variables)
    if not terminal.read_for(60, until=JOB_NAME_PREFIX):
        terminal.close()
        raise TimeoutError(f"{command} shows no job")
    return terminal


def first_job(account, command, wire):
    times = []
    for _ in range(STARTS):
        terminal = start(account, command)
        times.append(terminal.chunks[-1][0] - terminal.started)
        terminal.close()
        wire.cut()
    return [1000 * each for each in times]


def key_wait(terminal, pane, there, back):
    os.write(terminal.fd, pane)
    terminal.read_for(1)
    presses = []
    for index in range(KEYS):
        presses.append(time.monotonic())
        os.write(terminal.fd, back if index // 5 % 2 else there)
        terminal.read_for(0.2)
    return 1000 * statistics.median(key_latencies(terminal.chunks, presses))


def rest(terminals, seconds):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        for terminal in terminals:
            terminal.read_for(0.05)


def dashboards(lab, laptop, ours):
    user = lab.new_user()
    user.mkdir(lab.dir / "work")
    load = [Path(__file__).with_name("slurm-load"), lab.dir, "small"]
    subprocess.run(load, env={"PATH": user.shim_path()}, check=True)
    wires = {name: laptop.add_host(name, user, ROUND_TRIP) for name in ("ours", "lazyslurm", "plain")}
    user.write(user.home / ".bashrc", ". ~/.bash_profile\n")  # lazyslurm starts no login shell.
    commands = {
        "ours": f"{ours} --host ours",
        "lazyslurm": f"{install_peer()} --no-live --no-gpu --user {user.name} --remote lazyslurm",
    }
    floor = {"ssh alone": f"ssh plain echo {JOB_NAME_PREFIX.decode()}"}
    wires["ssh alone"] = wires["plain"]
    for name, command in (floor | commands).items():
        times = first_job(laptop, command, wires[name])
        print(f"{name:<12}first job {statistics.median(times):.0f} ms; at the first start {times[0]:.0f}", flush=True)

    # Bytes do not depend on the machine's load, so both rest at once.
    debug = laptop.home / "debug.log"
    terminals = {name: start(laptop, command, SLURMTUI_DEBUG=str(debug)) for name, command in commands.items()}
    rest(terminals.values(), 8)
    before, logged = {name: wire.bytes for name, wire in wires.items()}, len(debug.read_text())
    rest(terminals.values(), IDLE)
    for name in terminals:
        print(f"{name:<12}idle on the link {(wires[name].bytes - before[name]) / 1000 * 60 / IDLE:.1f} KB/min")
    polls = [float(each) for each in re.findall(r"([0-9.]+) s squeue", debug.read_text()[logged:])]
    print(f"{'ours':<12}a poll {1000 * statistics.median(polls):.0f} ms")
    terminals.pop("lazyslurm").close()

    for name, account, command in (
        ("ours", None, ""),
        ("local", user, ours),
        ("ssh -t", laptop, f"ssh -t plain {ours}"),
    ):
        terminal = start(account, command) if account else terminals["ours"]
        in_list = key_wait(terminal, b"1", DOWN, UP)
        os.write(terminal.fd, b"/state:running\r")
        in_log = key_wait(terminal, b"4", UP, DOWN)
        print(f"{name:<12}key p50: list {in_list:.1f} ms, log {in_log:.1f} ms", flush=True)
        terminal.close()


def many_failures(lab):
    """Copies of one real job's accounting row, each a submission of its own with a log of 100 KB."""
    user = lab.new_user()
    script = "#!/bin/sh\nseq -f 'step %g loss 0.25' 5000\necho 'RuntimeError: CUDA out of memory.' >&2\nexit 1\n"
    model = user.sbatch(user.write("train.sh", script))
    user.wait_ended(model)
    columns = lab.sql("select column_name from information_schema.columns where table_name='lab_job_table'").split()
    changed = {"job_db_inx": "2000000000 + seq", "id_job": "10000 + seq", "job_name": "concat('trn-', seq)"}
    names = ",".join(f"`{name}`" for name in columns)
    values = ",".join(changed.get(name, f"t.`{name}`") for name in columns)
    copies = f"select {values} from lab_job_table t, seq_1_to_{FAILURES - 1} where id_job={model}"
    lab.sql(f"insert into lab_job_table ({names}) {copies}")
    log = user.work / f"slurm-{model}.out"
    for number in range(10001, 10000 + FAILURES):
        os.utime(user.write(f"slurm-{number}.out", log.read_bytes()), (log.stat().st_mtime,) * 2)
    return user


def causes(lab, laptop, ours):
    wire = laptop.add_host("failures", many_failures(lab), ROUND_TRIP)
    started = time.monotonic()
    listed = laptop.run(ours, "list", "--host", "failures").stdout
    seconds = time.monotonic() - started
    found, cost = listed.count("GPU out of memory"), f"{wire.bytes / 1e6:.1f} MB"
    print(f"{'ours':<12}{found:,} causes in {seconds:.1f} s, login included; {cost}", flush=True)


def main():
    ours = os.path.abspath(sys.argv[1])
    Path(ours).parents[1].chmod(0o755)  # The lab's users run it.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        host.link_all_but_slurm(Path(folder, "commands"))
        no_slurm = {"PATH": f"{folder}/commands", "SLURM_CONF": os.devnull}
        with (
            closing(Lab(os.path.dirname(ours), "FirstJobId=1000000")) as lab,
            closing(Laptop(lab, no_slurm, sessions=10)) as laptop,
        ):
            os.chdir(folder)
            causes(lab, laptop, ours)
            dashboards(lab, laptop, ours)


if __name__ == "__main__":
    main()
