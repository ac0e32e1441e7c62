"""`slurmtui launch`, with launchers of our own on real Slurm."""

import re
import signal
import stat
from pathlib import Path

from slurmtui.store.records import Launch
from tests.lab import host, until
from tests.test_sbatch import queued, records, store_of

# By its full path, so that only the launcher's words tell of the job.
UNSEEN = f"$({host.which('sbatch')} --parsable -p parked --wrap true)"


def launcher(user, body):
    return user.write("launcher.sh", f"#!/bin/bash\n{body}\n")


def lines_for(jobs):
    return "".join(f"Submitted batch job {job}\n" for job in jobs)


def launches(user):
    store = store_of(user)
    store.actions.refresh()
    return store.records("launches", Launch)


def wrapper_logs(user, job):
    paths = user.slurmtui("logs", job, "--paths", check=False).stdout.splitlines()
    return {Path(path).suffix: Path(path) for path in paths if "/wrapper." in path}


def test_every_spelling_is_found_and_only_own_jobs_count(user, lab):
    theirs = lab.new_user().sbatch("-p", "parked", "--wrap", "true")
    spellings = [
        r"Job id: %s\n",
        r"  - job  ID:   %s\n",
        r"- \033[1mJob id\033[0m: \033[32m%s\033[0m\n",
        r"Launched app: slurm_tunnel://nemo_run/%s\n",
        r"submitted with Job ID %s\n",
        r"50%%\rSubmitted slurm job: %s\n",
        r"Job 12 has been submitted with SLURM jobid %s (log: x).\n",
        r"[SLURM] submitted process a > jobId: %s; workDir: x\n",
        r"%s\n",
        r"Submitted batch job %s\n",
    ]
    body = [f"printf -- '{text}' {UNSEEN} >&{1 + at % 2}" for at, text in enumerate(spellings)]
    noise = [
        f"echo Job id: {theirs}",
        "echo Job id: 987654",
        "echo Submitted batch job 77 on cluster far",
        "seq 9000 9500",
    ]
    done = user.slurmtui("launch", "--", launcher(user, "\n".join([*noise, *body, f"printf 'Job ID: %s' {UNSEEN}"])))
    assert len(queued(user)) == len(spellings) + 1
    assert done.stdout == lines_for(queued(user))
    assert "Job id: 987654" in done.stderr and "77 on far" in done.stderr
    assert not any(row["flagged"] for row in user.json("list"))


def test_a_sweep_through_the_stand_in_is_recorded_pinned_and_bears_no_trace(user):
    user.write("job.sh", "#!/bin/sh\nenv\n")
    user.write("poison/json.py", "raise SystemExit('this is for the jobs')\n")
    body = """sbatch -Q -w cpu03 job.sh
        HOME=/nowhere PYTHONPATH=$PWD/poison OLD_PATH=$PATH sbatch job.sh >/dev/null
        sbatch --comment=$PATH -a 0-1 job.sh >/dev/null
        slurmtui sbatch job.sh >/dev/null
        PATH=/usr/bin:/bin $(which sbatch) job.sh >/dev/null"""
    done = user.slurmtui("launch", "--pin", "bench", "--", launcher(user, body), umask=0, env={"MY_TOKEN": "hush-hush"})
    jobs = sorted(records(user))
    assert len(jobs) == 5 and done.stdout == lines_for(jobs) and "warning" not in done.stderr
    user.wait_ended(*jobs)

    assert [run["nodes"] for run in user.json("pins")[0]["runs"]] == [["cpu03"]] * 5
    logs = [log.read_text() for log in user.work.glob("slurm-*.out")]
    assert len(logs) == 6 and not any("launches" in log or "XDG_" in log for log in logs)
    assert sum(f"\nPATH={user.env['PATH']}\n" in f"\n{log}" for log in logs) == 5
    assert all(len(wrapper_logs(user, job)) == 2 for job in jobs[:2])
    for path in user.state_dir.rglob("*"):
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600)
        assert path.is_dir() or not re.search(b"hush|stand-in", path.read_bytes())

    done = user.slurmtui("launch", "--pin", "bench", "--", launcher(user, f"echo Job id: {UNSEEN}"))
    assert f"not held to --pin bench, as the launcher did not use the sbatch on PATH: {queued(user)[0]}" in done.stderr


def test_real_submitit_prints_no_id_and_its_jobs_are_found(user):
    user.write(
        "sweep.py",
        """import submitit
executor = submitit.SlurmExecutor("logs")
executor.update_parameters(partition="parked")
executor.submit(abs, -1)
executor.map_array(abs, [-2, -3])
""",
    )
    done = user.slurmtui("launch", "--", "python", "sweep.py")
    assert len(records(user)) == 2 and done.stdout == lines_for(sorted(set(queued(user))))


def test_failures_are_reported_and_flagged(user):
    body = "seq -f 'line %g' 100; sleep 0.2; printf 'KeyError: \\033]0;x\\007lr\\n' >&2; exit 4"
    done = user.slurmtui("launch", "--", launcher(user, body), "API_KEY=hush", check=False)
    assert (done.returncode, done.stdout) == (1, "")
    report = done.stderr.partition("slurmtui: error: no job was found; the launcher exited with status 4\n")[2]
    assert "line 100" in report and "line 50" not in report and "KeyError: lr" in report and "\033" not in report
    (row,) = user.json("list")
    assert (row["flagged"], row["exit_code"]) == (True, 4) and row["id"] in report
    printed = user.slurmtui("logs", row["id"]).stdout
    assert "line 50" in printed and "KeyError" in printed
    assert "hush" not in str(launches(user))

    done = user.slurmtui("launch", "--", launcher(user, "sbatch -p parked --wrap true; echo oh no; kill -SEGV $$"))
    assert done.stdout == lines_for(queued(user))
    assert re.search(r"warning: the launcher was ended by signal 11.*\n.*\n.*\n  oh no\n", done.stderr)

    for command, status in (("true", 0), ("no-such-launcher", 127), ("/etc/passwd", 126)):
        done = user.slurmtui("launch", command, check=False)
        assert done.returncode == 1 and f"exited with status {status}\n" in done.stderr
    assert sum(row["flagged"] for row in user.json("list")) == 5
    for words in ([], ["--"], ["--pin", "a/b", "--", "true"]):
        assert user.slurmtui("launch", *words, check=False).returncode == 2


def test_on_a_terminal_the_logs_are_live_and_ctrl_c_arrives_once(user):
    user.write(
        "launcher.py",
        f"""import signal, subprocess, sys, time
count = []
signal.signal(signal.SIGINT, lambda *_: count.append(1))
print("name?", sys.stdout.isatty())
print("hello", input())
subprocess.run("echo Job id: {UNSEEN}", shell=True)
while not count:
    time.sleep(0.01)
time.sleep(0.5)
sys.exit(f"interrupted {{len(count)}} time")
""",
    )
    terminal = user.pty("slurmtui", "launch", "--", "python", "launcher.py")
    terminal.wait_for("name? True")
    terminal.send("ada\n")
    terminal.wait_for("Job id:")
    (job,) = queued(user)
    until(lambda: wrapper_logs(user, job))
    assert wrapper_logs(user, job)[".stdout"].read_bytes() == f"name? True\nhello ada\nJob id: {job}\n".encode()

    terminal.send("\x03")
    assert terminal.exit_status() == 0
    assert terminal.text().rstrip().endswith(f"Submitted batch job {job}")
    (record,) = launches(user).values()
    assert (Path(record.stderr).read_text(), record.status) == ("interrupted 1 time\n", 1)


def test_a_signal_or_a_hang_up_reaches_the_launcher_and_the_logs_stay(user):
    script = launcher(user, "echo ready; exec sleep 600")
    process = user.popen("slurmtui", "launch", "--", script)
    assert process.stderr.readline() == "ready\n"
    process.send_signal(signal.SIGTERM)
    assert process.wait(30) == 1
    terminal = user.pty("slurmtui", "launch", "--", script)
    terminal.wait_for("ready")
    terminal.hang_up()
    terminal.exit_status()
    ended = [(each.status, Path(each.stdout).read_text()) for each in launches(user).values()]
    assert ended == [(-signal.SIGTERM, "ready\n"), (-signal.SIGHUP, "ready\n")]


def test_a_file_gets_all_of_stdout_and_a_pipe_feeds_wait(user):
    user.write("launcher.sh", "printf 'a\\377\\0'; sbatch --wrap \"$1\" >/dev/null; printf 'no newline'")
    user.run("bash", "-c", "slurmtui launch -- ./launcher.sh true >out 2>err")
    (job,) = records(user)
    assert (user.work / "out").read_bytes() == b"a\xff\0no newline\n" + lines_for([job]).encode()
    for command, status in (("true", 0), ("false", 1)):
        done = user.run(
            "bash", "-c", f"slurmtui launch -- ./launcher.sh {command} 2>err | slurmtui wait -", check=False
        )
        assert done.returncode == status, done.stderr


def test_what_the_launcher_leaves_behind_goes_on_working(user):
    body = """printf '#!/bin/sh\\n%s -p parked --wrap true\\n' $(which sbatch) >chain.sh
        sbatch -p parked chain.sh"""
    user.slurmtui("launch", "--", launcher(user, body))
    user.run("sh", "chain.sh")
    assert len(queued(user)) == 2

    body = "sbatch -p parked --wrap true; (until [ -e go ]; do sleep 0.1; done; echo late; touch survived) &"
    user.slurmtui("launch", "--", launcher(user, body))
    user.write("go", "")
    until((user.work / "survived").exists)
    until(lambda: Path([*launches(user).values()][-1].stdout).read_text().endswith("late\n"))


def test_a_launch_outlasts_trouble_with_slurm_or_the_state_folder(user):
    script = launcher(user, f"echo 987654; echo Job id: {UNSEEN}")
    done = user.slurmtui("launch", "--", script, env={"XDG_STATE_HOME": "/etc/passwd"})
    assert done.stdout == lines_for(queued(user)) and "cannot save" in done.stderr

    shim = user.shim("squeue", "echo 'Unable to contact slurm controller' >&2; exit 1")
    done = user.slurmtui("launch", "--", script)
    shim.unlink()
    assert done.stdout == lines_for(queued(user)[1:]) and "could not confirm" in done.stderr
