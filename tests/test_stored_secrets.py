"""No secret reaches the saved state, and those that version 0.1 left there are taken out."""

import os
import random

from slurmtui.model.job import Job
from slurmtui.recording.launch_log import LaunchLog
from slurmtui.sbatch.script import wrap_script
from slurmtui.store.files import Folder
from slurmtui.store.records import Launch, Submission
from slurmtui.store.store import Store
from slurmtui.system.privacy import Hider
from slurmtui.work.migration import scrub
from slurmtui.work.script_secrets import is_saved_copy_of
from tests.lab import until
from tests.reruns import record, refusal, rerun, seen

TOKEN = "hf_" + "aB3dE5fG7hJ9kL1mN2pQ4rS6tU8vW0xYzC"


def stored(folder):
    return os.fsdecode(b"\n".join(path.read_bytes() for path in folder.rglob("*") if path.is_file()))


def test_slurms_copy_of_a_wrapped_command_is_saved_without_its_token(lab, user):
    screen = user.tmux("slurmtui")
    screen.wait_for("Jobs · last day")
    job = user.sbatch("--wrap", f"echo --token {TOKEN} --max-tokens 512 >>seen.wrap; false")
    until(lambda: "--max-tokens 512" in stored(user.state_dir))
    user.wait_ended(job)
    lab.forget_ended()
    assert TOKEN not in user.slurmtui("resubmit", job, "--dry-run").stdout
    rerun(user, job, "--yes")
    assert seen(user, "wrap", 2) == [f"--token {TOKEN} --max-tokens 512"] * 2
    assert TOKEN not in stored(user.state_dir)


def test_a_rerun_asks_for_a_secret_that_the_environment_does_not_have(user):
    user.write("job.sh", '#!/bin/bash\necho "$@" >>seen.job; exit 1\n')
    variables = {name: f"{name[::-1]}-Zx81Qw" for name in ("SSHPASS", "DBPASS", "API_TOKENS", "OPENAI_KEY_2")}
    words = ["--api-key", "k9Xw-27Lq", "--password=Tr0ub4dor", TOKEN, "--key", "id"]
    user.wait_ended(job := record(user, "--no-requeue", "job.sh", *words, env=variables))
    text = stored(user.state_dir)
    assert [each for each in ("Zx81Qw", "k9Xw", "Tr0ub4dor", TOKEN) if each in text] == [] and '"--key","id"' in text

    said = refusal(user, job, "--yes", env=variables)
    assert "API_KEY, PASSWORD, HF_TOKEN" in said
    rerun(user, job, "--env", "API_KEY=k9Xw-27Lq", env=variables | {"PASSWORD": "Tr0ub4dor", "HF_TOKEN": TOKEN})
    assert seen(user, "job", 2) == [" ".join(words)] * 2
    assert [each for each in ("Zx81Qw", "k9Xw", "Tr0ub4dor", TOKEN) if each in stored(user.state_dir)] == []


def test_old_records_lose_what_is_certainly_a_secret_and_nothing_else(tmp_path):
    store, job = Store(Folder(str(tmp_path))), Job(7, 7, 1000, "fit", "FAILED")
    script = store.save_blob(f"#!/bin/sh\n./fit {TOKEN[:9]}\n".encode())
    environment = store.save_environment({"SSHPASS": "Zx81Qw-long", "OLD_TOKEN": None, "LR": "0.1"})
    arguments = [TOKEN, "--key", "id", "--max-tokens", "512"]
    store.save_submission(7, 1000, Submission("/w", ["--time=5"], "job.sh", arguments, script, environment, 0o22))
    ordinary = Submission("/w", ["--mem=1G"], "job.sh", ["a b"], script, store.save_environment({"LR": "1"}))
    store.save_submission(8, 1000, ordinary)
    store.save_scripts({job._replace(base=9): wrap_script(f"fit --token {TOKEN} --lr 1")})
    store.shard(7).put("sightings", {"7@1000": {"command": f"/w/job.sh {TOKEN}", "stdout": "o"}})
    store.save("launches", {"1": Launch(["go", TOKEN], "/w", 1, "o", "e")})

    scrub(Store(Folder(str(tmp_path))))
    assert TOKEN not in stored(tmp_path) and "Zx81Qw" not in stored(tmp_path)
    after = Store(Folder(str(tmp_path)))
    kept = after.submission([job])
    assert kept._replace(environment=None) == Submission(
        "/w", ["--time=5"], "job.sh", ["{secret:HF_TOKEN}", *arguments[1:]], script, None, 0o22
    )
    assert after.environment(kept.environment) == {"SSHPASS": None, "OLD_TOKEN": None, "LR": "0.1"}
    assert after.submission([job._replace(base=8)]) == ordinary and after.blob(script)
    assert after.environment(ordinary.environment) == {"LR": "1"}
    assert after.blob(after.saved_script_name([job._replace(base=9)])).endswith(b"} --lr 1\n")
    assert after.saved_sighting(job).stdout == "o"


def test_old_scripts_and_launchers_logs_lose_their_secrets(tmp_path):
    store, job = Store(Folder(str(tmp_path))), Job(7, 7, 1000, "fit", "FAILED")
    script = f"#!/bin/sh\nexport T={TOKEN}\npython - <<E\npassword = 'Zx81Qw'\nkey = 'loss'\nE\n".encode()
    store.save_submission(7, 1000, Submission("/w", [], "job.sh", [], store.save_blob(script), None, 0o22))
    store.save_scripts({job._replace(base=9): script + b"# unrecorded\n"})
    logs = store.folder / "launches" / "1"
    logs.write_bytes("wrapper.stdout", f"\xff token: {TOKEN}\nJob id: 7\n".encode("latin-1"))
    store.save("launches", {"1": Launch(["go"], "/w", 1, logs.file("wrapper.stdout"), os.devnull, ended=2)})

    scrub(Store(Folder(str(tmp_path))))
    assert TOKEN not in stored(tmp_path) and "Zx81Qw" not in stored(tmp_path)
    after = Store(Folder(str(tmp_path)))
    assert is_saved_copy_of(after.blob(after.submission([job]).script), script)
    assert is_saved_copy_of(after.blob(after.saved_script_name([job._replace(base=9)])), script + b"# unrecorded\n")
    assert logs.read_bytes("wrapper.stdout") == b"\xff token: {secret:HF_TOKEN}\nJob id: 7\n"


def test_a_launchers_log_has_no_secret_however_its_output_is_cut_up(tmp_path):
    plain = b"\x1b[32mstep 1\x1b[0m \xff\0 10%\r20%\n"
    secrets = [
        f"\x1b[1m{TOKEN}\x1b[0m\n",
        "\x1b[33mpassword\x1b[0m=\x1b[32m'Zx81Qw'\x1b[0m\n",
        "-----BEGIN RSA PRIVATE KEY-----\nZx81Qw1\nZx81Qw2\n-----END RSA PRIVATE KEY-----\n",
        "from the environment: Zx81Qw-long\n",
        f"no newline {TOKEN}",
    ]
    for seed in range(100):
        rng, path = random.Random(seed), tmp_path / str(seed)
        with path.open("wb") as file:
            log = LaunchLog(file.fileno(), Hider({"MY_TOKEN": "Zx81Qw-long"}))
            log.add(plain)
            rest = "".join(secrets).encode()
            while rest:
                length = rng.randint(1, 60)
                log.add(rest[:length])
                rest = rest[length:]
            log.flush()
        assert path.read_bytes().startswith(plain) and path.read_bytes().endswith(b"no newline {secret:HF_TOKEN}")
    assert TOKEN[3:] not in stored(tmp_path) and "Zx81Qw" not in stored(tmp_path)


def test_a_launcher_and_what_it_leaves_running_show_their_secrets_and_store_none(user):
    body = """echo "$2 $MY_TOKEN"; echo "api_key: Zx81Qw3" >&2; sbatch -p parked --wrap true
        (until [ -e go ]; do sleep 0.1; done; echo "$2 $MY_TOKEN late") &"""
    script = user.write("launcher.sh", f"#!/bin/sh\n{body}\n")
    done = user.slurmtui("launch", "--", script, "--password", "Zx81Qw-1", env={"MY_TOKEN": "Zx81Qw-2"})
    assert "Zx81Qw-1 Zx81Qw-2" in done.stderr
    user.write("go", "")
    until(lambda: " late" in stored(user.state_dir))
    assert "Zx81Qw" not in stored(user.state_dir) and "{secret:PASSWORD} {secret:MY_TOKEN}\n" in stored(user.state_dir)
