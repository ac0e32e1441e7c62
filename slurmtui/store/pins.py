"""Named pins: which nodes each of their runs got, and which nodes that gives the pin."""

from collections.abc import Callable, Iterable, Sequence

from slurmtui.model import hostlist
from slurmtui.model.job import Job
from slurmtui.store.records import NamedPin, PinRun, base_of, submit_of
from slurmtui.store.store import Store

_CLOCK_SLACK = 600  # A run's key holds our own clock when the controller could not be asked.


def runs_of(store: Store, name: str) -> dict[str, PinRun]:
    """A pin's runs, in the order of their submission."""
    runs = {key: run for key, run in store.records("pin_runs", PinRun).items() if run.pin == name}
    return {key: runs[key] for key in sorted(runs, key=lambda key: (submit_of(key), base_of(key)))}


def attempts_of(key: str, jobs: Iterable[Job]) -> list[Job]:
    """The records of a run, without those of another job that had its id before or after it."""
    base, submit = base_of(key), submit_of(key)
    jobs = [job for job in jobs if job.base == base and job.submit > submit - _CLOCK_SLACK]
    return [job for job in jobs if job.submit < submit + _CLOCK_SLACK or job.restarts]


def first_nodes(jobs: Iterable[Job]) -> tuple[str, ...]:
    """The nodes of the attempt or task that started first."""
    started = [job for job in jobs if job.node_list]
    return min(started, key=lambda job: (job.start or 0, job.task_id or 0)).nodes if started else ()


def off_their_pin(store: Store, jobs: Sequence[Job]) -> dict[str, list[Job]]:
    """By pin, the runs that got other nodes. Slurm holds only a pin's later runs to it, and may requeue the first."""
    pins, bases = store.records("pins", NamedPin), {job.base for job in jobs}
    found: dict[str, list[Job]] = {}
    for key, run in store.records("pin_runs", PinRun).items():
        nodes = set(pins[run.pin].nodes) if run.pin in pins and base_of(key) in bases else None
        if nodes and (moved := [job for job in attempts_of(key, jobs) if not nodes.issuperset(job.nodes)]):
            found.setdefault(run.pin, []).extend(moved)
    return found


def off_pin_words(pin: str, jobs: Sequence[Job]) -> str:
    """They follow the jobs' ids."""
    nodes = hostlist.compress({node for job in jobs for node in job.nodes})
    return f"ran on {nodes}, not on the nodes of pin {pin}"


def save_nodes(store: Store, records: Callable[[int], Sequence[Job]]) -> None:
    """Save what the records of each id add to the runs, and set each pin whose first run has started."""
    if any(_news(store, records)):
        store.actions.refresh()  # The pin may have been forgotten since it was read.
        pins, runs = _news(store, records)
        # The pin goes first: a run with nodes and a pin without would let the next run choose anew.
        store.save("pins", pins)
        store.save("pin_runs", runs)


def _news(store: Store, records: Callable[[int], Sequence[Job]]) -> tuple[dict[str, NamedPin], dict[str, PinRun]]:
    pins = store.records("pins", NamedPin)
    new_pins, new_runs = {}, {}
    for key, run in store.records("pin_runs", PinRun).items():
        if not (jobs := attempts_of(key, records(base_of(key)))):
            continue
        nodes = sorted({*(run.nodes or ()), *(node for job in jobs for node in job.nodes)})
        if (nodes or all(job.ended for job in jobs)) and (run.nodes is None or nodes != list(run.nodes)):
            new_runs[key] = run._replace(nodes=nodes)
        if run.pin in pins and not pins[run.pin].nodes and (first := first_nodes(jobs)):
            pins[run.pin] = new_pins[run.pin] = NamedPin(first)
    return new_pins, new_runs
