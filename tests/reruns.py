"""What the tests of reruns share."""

from tests.lab import until

ROUTES = {"submit": ["--no-requeue"], "requeue": []}  # The options of a job whose rerun takes each.
# Each run adds a line to seen.NAME, and fails until the file ok.NAME exists. NAME is the job's name or its task.
JOB = """#!/bin/bash
{head}
me=${{SLURM_ARRAY_TASK_ID:+$SLURM_JOB_NAME.}}${{SLURM_ARRAY_TASK_ID:-$SLURM_JOB_NAME}}
echo "{seen}" >> seen.$me
{body}
test -e ok.$me
"""


def script(user, name, seen="$SLURM_JOB_NODELIST", head="", body=""):
    return user.write(name, JOB.format(head=head, seen=seen, body=body)).name


def record(user, *args, **options):
    return int(user.slurmtui("sbatch", "--parsable", *args, **options).stdout)


def let_succeed(user, *names):
    for name in names:
        user.write(f"ok.{name}", "")


def seen(user, name, runs=0):
    """What each run wrote, once there have been so many."""
    file = user.work / f"seen.{name}"

    def lines():
        return file.read_text().splitlines() if file.exists() else []

    until(lambda: len(lines()) >= runs, message=lambda: f"{name} ran {lines()}\n{user.run('squeue', '--me').stdout}")
    return lines()


def rerun(user, *args, **options):
    """Return the id of the job or array that now does the work."""
    return int(user.json("resubmit", *args, **options)[0]["id"].partition("_")[0])


def refusal(user, *args, status=1, **options):
    done = user.slurmtui("resubmit", *args, check=False, **options)
    assert (done.returncode, done.stdout) == (status, ""), done.stderr
    return done.stderr


def queued(user, fields="%i", job=None):
    return user.run("squeue", "--me", "-hr", "-o", fields, *(["-j", job] if job else [])).stdout.splitlines()


def drain_queue(user):
    # On a busy machine srun may try again for a minute to start a step.
    until(lambda: not queued(user), timeout=180, message=lambda: str(queued(user, "%i %T %r %n %E %Z")))


def flagged(user, *jobs):
    return {each["id"] for each in user.json("list", "--tasks", *jobs) if each["flagged"]}
