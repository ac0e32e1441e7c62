"""The changes to jobs whose commands differ between Slurm's releases."""

import re

import pytest

from slurmtui.control import changes
from slurmtui.control.edits import Edit, edit
from slurmtui.model.ids import parse_refs
from slurmtui.model.units import parse_size
from slurmtui.session.session import Session
from slurmtui.settings.values import Settings
from slurmtui.system.errors import BadInput, Refused
from tests.lab import until
from tests.real_cluster import connect
from tests.test_control import TRAP, live, parked, queue, submit

pytestmark = pytest.mark.releases


@pytest.fixture
def session(user, monkeypatch):
    return Session(connect(user, monkeypatch), Settings())


def named(session, text):
    session.read_queue()
    return [job for ref in parse_refs(str(text)) for job in ref.pick(session.queued)]


def test_changes_to_some_tasks_leave_the_others_alone(user, session):
    array = parked(user, "sweep", "-a", "0-7%3", "-x", "cpu03")
    running = user.sbatch("-a", "0-1", user.write("trap.sh", TRAP.replace("JOB_NAME", "ARRAY_TASK_ID")))

    def tasks(field, value):
        return sorted(int(job[-1]) for job, shown in queue(user, field).items() if shown == value)

    changes.hold(session, named(session, f"{array}_[1-2,7]"))
    assert tasks("%Q", "0") == [1, 2, 7]
    changes.release(session, named(session, f"{array}_[2,7]"))
    assert tasks("%Q", "0") == [1]
    edit(session, named(session, f"{array}_[3-4]"), Edit(time=5400, pin="cpu02"))
    assert tasks("%l %n %x", "1:30:00 cpu02 cpu03") == [3, 4]
    changes.unpin(session, named(session, f"{array}_3"))
    assert tasks("%n", "cpu02") == [4]
    assert tasks("%x", "cpu03") == list(range(8))

    until(lambda: len(list(user.work.glob("ready.*"))) == 2)
    changes.signal(session, named(session, f"{running}_1"), "USR1")
    assert until(lambda: [path.name for path in user.work.glob("got.*")]) == ["got.1"]
    changes.cancel(session, named(session, f"{running}_1 {array}_[0,4-5,7]"))
    assert live(user) == {f"{running}_0", *(f"{array}_{task}" for task in (1, 2, 3, 6))}


def test_an_edited_job_runs_with_what_was_typed(user, session):
    awaited = parked(user, "awaited")
    job, twin = (submit(user, name, "-d", f"afterok:{awaited}", "--mem-per-cpu=100") for name in ("job", "twin"))
    fields = "%T %l %m %c %b %P %E"
    before = queue(user, fields)[str(twin)]
    with pytest.raises(Refused, match=r"Slurm refused: .*dependency"):
        edit(session, named(session, job), Edit(dependency="soon:1"))
    edit(session, named(session, job), Edit(pin="cpu02"))
    with pytest.raises(BadInput, match="cpu02 is not in partition gpu"):
        edit(session, named(session, job), Edit(partition="gpu"))
    edit(session, named(session, job), Edit(3600, parse_size("2G"), 3, 2, "gpu", dependency="", pin="gpu02"))
    user.wait_state(job, "RUNNING")
    (ran,) = named(session, job)
    assert (ran.time_limit, ran.node_list, ran.tres) == (3600, "gpu02", (3, parse_size("2G"), 2, 1))
    assert queue(user, fields)[str(twin)] == before


def test_an_edit_that_slurm_takes_in_part_names_what_it_ignored(user, session):
    job = submit(user, "job", "-H")
    with pytest.raises(Refused, match=f"^Slurm took the edit, but {job} kept the old QOS.$"):
        edit(session, named(session, job), Edit(time=60, qos="nosuch"))
    assert queue(user, "%l %q") == {str(job): "1:00 normal"}


def test_gpus_for_each_task_are_refused_since_slurm_would_ignore_the_change(user, session):
    job = submit(user, "job", "-H", "-p", "gpu", "-n1", "--gpus-per-task=1")
    with pytest.raises(BadInput, match="--gpus-per-task"):
        edit(session, named(session, job), Edit(time=60, gpus=2))
    assert queue(user, "%l") == {str(job): "30:00"}


@pytest.mark.parametrize("asked", ["--gres=gpu:a100:1", "--gres=gpu", "--gpus=a100:1"])
def test_cpus_and_gpus_change_however_they_were_asked_for(user, session, asked):
    job = submit(user, "job", "-H", "-p", "gpu", "-n2", "-c2", asked)
    edit(session, named(session, job), Edit(cpus=3, gpus=2))
    changes.release(session, named(session, job))
    user.wait_state(job, "RUNNING")
    assert named(session, job)[0].tres[::2] == (6, 2)
    assert ("a100" in asked) == bool(re.search("TresPer.*a100:2", user.lab.admin("scontrol", "show", "job", job)))
