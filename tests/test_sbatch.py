"""`slurmtui sbatch` beside the real sbatch, and what it records."""

import re
import signal
import stat

import pytest

from slurmtui.sbatch.script import wrap_script
from slurmtui.store.files import Folder
from slurmtui.store.records import Submission, base_of, load
from slurmtui.store.store import Store
from tests.lab import until

SCRIPT = "#!/bin/sh\ntrue\n"
PARKED = ("-p", "parked")


def store_of(user):
    return Store(Folder(str(next(user.state_dir.glob("[!.]*"), user.state_dir / "none"))))


def records(user):
    stored = store_of(user).shard(0).items("submissions")
    return {base_of(key): load(Submission, record) for key, record in stored.items()}


def submit(user, *words, **options):
    return int(re.search(r"\d+", user.slurmtui("sbatch", *words, **options).stdout)[0])


def queued(user):
    return sorted(map(int, user.run("squeue", "--me", "-h", "-o", "%F").stdout.split()))


def outcome(done):
    return done.returncode, *(re.sub(r"[0-9]+", "N", text) for text in (done.stdout, done.stderr))


@pytest.mark.releases
def test_output_and_status_are_those_of_sbatch(user):
    user.write("job.sh", SCRIPT)
    user.write("quiet.sh", "#!/bin/sh\n#SBATCH --quiet\n#SBATCH --parsable\ntrue\n")
    user.write("text", "no first line\n")
    submitting = [
        "job.sh",
        "--parsable job.sh --pin x",
        "-Q job.sh",
        "-HQJ Q job.sh -Q",
        "--qui --parsable -N2 -n1 job.sh",
        "-N2 -n1 job.sh",
        "quiet.sh",
        "--wrap 'exit 1'",
        "<job.sh",
        "-a 0-3 -- job.sh",
        "job.sh >&-",
        "job.sh 2>&- <&-",
    ]
    other = ["--help", "--usage", "-V", "--test-only -p batch job.sh", "-Q --test-only -p batch job.sh", "-Q -v job.sh"]
    other += ["--nonsense", "-Q --nonsense", "-Q -p nowhere job.sh", "missing.sh", "text", "</dev/null", "-Q -J"]
    other += ["-Q --time=x job.sh", "-M nowhere job.sh", "--pin x job.sh", "-n1 : -n1 -p parked job.sh"]
    for line in submitting + other:
        before = len(records(user))
        real, ours = (
            user.run("bash", "-c", f"{sbatch} -p parked {line}", check=False)
            for sbatch in ("sbatch", "slurmtui sbatch")
        )
        assert outcome(ours) == outcome(real), line
        assert len(records(user)) - before == (line in submitting), line


def test_the_job_sees_what_it_would_have_seen(user):
    user.write("job.sh", '#!/usr/bin/awk BEGIN { for (name in ENVIRON) print name "=" ENVIRON[name] }\n')
    user.write("variables", b"FROM_FILE=yes\0")
    seen = []
    for sbatch in ("sbatch", "slurmtui sbatch"):
        start = f"{sbatch} --parsable -w cpu01"
        line = f"{start} job.sh; {start} --export=ALL --export-file=7 job.sh 7<variables"
        done = user.run("bash", "-c", line + "; true", umask=0o027, env={"LANG": None, "ODD": "a\udcff b"})
        seen.append(done.stdout.split())
    user.wait_ended(*seen[0], *seen[1])
    varies = re.compile(rb"SLURM_(JOB_?ID|JOB_SLUID|TASK_PID|JOB_(START|END)_TIME|CPU_BIND.*)=")
    for real, ours in zip(*seen, strict=True):
        logs = [user.work / f"slurm-{job}.out" for job in (real, ours)]
        first, second = ({line for line in log.read_bytes().split(b"\n") if not varies.match(line)} for log in logs)
        assert first == second and (b"ODD=a\xff b" in second or b"FROM_FILE=yes" in second)
        assert stat.S_IMODE(logs[1].stat().st_mode) == 0o640


@pytest.mark.releases
def test_the_record_has_the_script_that_slurm_has(user):
    user.write("job.sh", SCRIPT + "# here\n")
    user.write("only.sh", SCRIPT + "# only here\n")
    user.write("sub/job.sh", SCRIPT + "# below\n")
    user.write("bin/job.sh", SCRIPT + "# on PATH\n")
    user.write("bin/found.sh", SCRIPT + "# only on PATH\n")
    lines = {
        "-J 'two words' job.sh 'x y' '' '$HOME;*'": ("job.sh", ["x y", "", "$HOME;*"]),
        "--chdir sub job.sh": (str(user.work / "sub/job.sh"), []),
        "--chdir sub only.sh": ("only.sh", []),
        "--chdir sub ./job.sh": ("./job.sh", []),
        "found.sh": (str(user.work / "bin/found.sh"), []),
        "--wrap 'echo \"a  b\"' -t 5": (None, []),
        "<job.sh": (None, []),
        "/dev/stdin a <job.sh": (None, ["a"]),
        "<(cat sub/job.sh) b": (None, ["b"]),
    }
    for line, (path, arguments) in lines.items():
        shell = f"PATH=$PWD/bin:$PATH; slurmtui sbatch --parsable -p parked {line}"
        job = int(user.run("bash", "-c", shell, umask=0o027).stdout)
        record = records(user)[job]
        slurms = user.run("scontrol", "write", "batch_script", job, "-").stdout.encode()
        assert store_of(user).blob(record.script) == slurms, line
        assert (record.script_path, record.arguments) == (path, arguments), line
        assert (record.folder, record.umask, record.time_is_exact) == (
            str(user.work),
            0o027,
            path is None and "--wrap" not in line,
        )


def test_it_costs_no_call_and_keeps_no_secret(user):
    calls = user.count_calls()
    secrets = {"HF_TOKEN": "first-hush-hush", "DB": "postgres://ada:second-hush@db/x"}
    words = (*PARKED, "--export=ALL,API_KEY=third-hush", "--wrap", "true")
    done = user.slurmtui("sbatch", *words, env={**secrets, "RATE": "0.3", "PYTHONPROFILEIMPORTTIME": "1"}, umask=0)
    assert [call[0] for call in calls.all()] == ["sbatch"]
    assert calls.of("sbatch") == [["sbatch", *words]]
    assert not re.search(r"\| +(textual|rich|pydantic_core|argparse|slurmtui\.(rows|logs|causes))\b", done.stderr)

    record = records(user)[int(done.stdout.split()[-1])]
    variables = store_of(user).environment(record.environment)
    assert (variables["RATE"], variables["HF_TOKEN"], variables["DB"]) == ("0.3", None, None)
    assert store_of(user).blob(record.script) == wrap_script("true")
    for path in user.state_dir.rglob("*"):
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600)
        assert path.is_dir() or b"hush" not in path.read_bytes()


def test_wait_is_recorded_while_it_waits_and_ends_as_sbatch_does(user):
    failing = user.popen("slurmtui", "sbatch", "--wait", "--wrap", "exit 7")
    job = int(failing.stdout.readline().split()[-1])
    until(lambda: job in records(user))

    for number in (signal.SIGTERM, signal.SIGINT):
        before = len(records(user))
        waiting = user.popen("slurmtui", "sbatch", "--wait", "--quiet", *PARKED, "--wrap", "true")
        until(lambda before=before: len(records(user)) > before)
        assert waiting.poll() is None
        waiting.send_signal(number)
        assert (waiting.communicate(timeout=30), waiting.returncode) == (("", ""), -number)
    assert user.run("pgrep", "-u", user.name, "-f", "sbatch.*parked", check=False).stdout == ""
    assert failing.wait(60) == 7

    user.shim("sbatch", "kill -KILL $$")
    assert user.slurmtui("sbatch", "--wrap", "true", check=False).returncode == -signal.SIGKILL


def test_trouble_of_our_own_never_fails_a_submission(user):
    user.write(user.config_dir / "settings.toml", "poll = [")
    assert submit(user, *PARKED, "--wrap", "true") in records(user)

    shim = user.shim("squeue", "echo 'Unable to contact slurm controller' >&2; exit 1")
    job = submit(user, *PARKED, "--wrap", "true")
    assert not records(user)[job].time_is_exact
    shim.unlink()

    done = user.slurmtui("sbatch", "--parsable", *PARKED, "--wrap", "true", env={"XDG_STATE_HOME": "/etc/passwd"})
    assert int(done.stdout) in queued(user)
    assert "not recorded" in done.stderr and done.stderr.count("\n") == 1


def test_wrappers_named_sbatch(user):
    user.write("bin/sbatch", '#!/bin/sh\nexec slurmtui sbatch "$@"\n')
    first = int(user.run("sh", "-c", "PATH=$PWD/bin:$PATH; sbatch --parsable -p parked --wrap true").stdout)
    assert list(records(user)) == [first]

    # A site's notice may look like an id, and a script may be saved again while sbatch runs.
    script = user.write("job.sh", SCRIPT)
    user.shim("sbatch", f'echo {first}; echo "# edited" >>job.sh; exec $REAL "$@"')
    second = int(user.slurmtui("sbatch", *PARKED, "job.sh").stdout.split()[-1])
    assert [store_of(user).blob(records(user)[job].script) for job in (first, second)] == [
        wrap_script("true"),
        script.read_bytes(),
    ]

    user.shim("sbatch", "echo Submitted batch job 9999 on cluster far")
    assert user.slurmtui("sbatch", "-M", "far", "job.sh").stdout == "Submitted batch job 9999 on cluster far\n"
    assert len(records(user)) == 2


def test_a_deleted_working_folder_gives_the_error_of_sbatch(user):
    line = "mkdir gone; cd gone; rmdir ../gone; {} -p parked job.sh"
    real, ours = (user.run("sh", "-c", line.format(each), check=False) for each in ("sbatch", "slurmtui sbatch"))
    assert (ours.returncode, ours.stdout) == (real.returncode, real.stdout)
    assert ours.stderr.endswith(real.stderr)  # The launcher's shell may complain of the folder first.


def test_without_slurm(me):
    done = me.slurmtui("sbatch", "--wrap", "true", check=False)
    assert (done.returncode, done.stdout) == (3, "") and "sbatch is not on PATH" in done.stderr
    done = me.slurmtui("sbatch", "--pin", check=False)
    assert done.returncode == 2 and "--pin needs a name" in done.stderr
