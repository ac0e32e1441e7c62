"""`slurmtui pins`: the named pins, their nodes and their runs."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any

from slurmtui.cli.arguments import Parser
from slurmtui.system.errors import BadInput, CannotSave, SlurmUnavailable
from slurmtui.system.notices import say
from slurmtui.system.text import clean, listed, plural

if TYPE_CHECKING:
    from slurmtui.model.job import Job
    from slurmtui.model.site import Node
    from slurmtui.session.session import Session
    from slurmtui.store.records import PinRun
    from slurmtui.store.store import Store


def parser() -> Parser:
    options = Parser("pins", demo=True, clusters=True, epilog="A pin is made by the first slurmtui sbatch --pin NAME.")
    options.add_argument("--forget", metavar="NAME", help="drop a pin, so that its next run chooses nodes anew")
    options.add_argument("--json", action="store_true", help="print JSON")
    return options


def main(words: list[str], stack: ExitStack) -> int:
    args = parser().parse_args(words)
    from slurmtui.cli.clusters import on_each, open_shares

    shares = open_shares(stack, args)
    if args.forget is not None:
        (session, name), *others = find_pin([share.session for share in shares], args.forget).items()
        if others:
            raise BadInput(f"{name} may be {name}{session.id_suffix} or {name}{others[0][0].id_suffix}: say which")
        _forget(session.store, name)
    pins, status = [], 0
    if args.json or args.forget is None:
        found, status = on_each(shares, lambda session, _: [(session.id_suffix, pin) for pin in _read(session)])
        pins = [each for of_one in found for each in of_one]
    if args.json:
        from slurmtui.cli.reading import print_json

        print_json([pin for _, pin in pins])
    elif not pins and args.forget is None:
        say("there are no pins; slurmtui sbatch --pin NAME makes one")
    else:
        print("".join(f"{clean(line).rstrip()}\n" for suffix, pin in pins for line in _lines(pin, suffix)), end="")
    return status


def find_pin(sessions: "Sequence[Session]", written: str) -> "dict[Session, str]":
    """The clusters that have a pin, each with its bare name. It may be written NAME@CLUSTER."""
    found, known = {}, []
    named = [session for session in sessions if session.id_suffix and written.endswith(session.id_suffix)]
    for session in named or sessions:
        session.store.actions.refresh()
        names = session.store.actions.items("pins")
        known += [name + session.id_suffix for name in names]
        if (name := written.removesuffix(session.id_suffix)) in names:
            found[session] = name
    if not found:
        raise BadInput(f"there is no pin {written!r}" + (f"; there is {listed(sorted(known))}" if known else ""))
    return found


def _forget(store: "Store", name: str) -> None:
    from slurmtui.store.pins import runs_of

    names = store.actions.items("pins")
    # With those that `launch` made beside it, for jobs of other sizes.
    for each in filter(re.compile(rf"{re.escape(name)}(\.N[0-9_-]+)?").fullmatch, names):
        store.save("pin_runs", dict.fromkeys(runs_of(store, each)))
        store.save("pins", {each: None})


def _read(session: "Session") -> list[dict[str, Any]]:
    session.store.actions.refresh()
    pins = _pins(session)
    for problem in session.store.problems:
        say(problem)
    return pins


def _pins(session: "Session") -> list[dict[str, Any]]:
    from slurmtui.recording.pinning import read_jobs
    from slurmtui.store.pins import runs_of, save_nodes
    from slurmtui.store.records import NamedPin, base_of

    store = session.store
    if not store.actions.items("pins"):
        return []
    jobs: dict[int, list[Job]] = {base_of(key): [] for key in store.actions.items("pin_runs")}
    nodes = None
    try:
        for job in read_jobs(session, jobs.keys()):
            jobs.setdefault(job.base, []).append(job)
        nodes = session.cluster.nodes()
    except SlurmUnavailable as error:
        say(f"states are not known ({error})")
    with suppress(CannotSave):  # It is among the store's problems.
        save_nodes(store, lambda base: jobs.get(base, ()))
    return [
        {
            "name": name,
            "cluster": session.label,
            "nodes": list(pin.nodes),
            "node_states": {node: _node(node, nodes) for node in pin.nodes},
            "runs": [_run(key, run, jobs[base_of(key)]) for key, run in runs_of(store, name).items()],
        }
        for name, pin in sorted(store.records("pins", NamedPin).items())
    ]


def _node(name: str, nodes: "Mapping[str, Node] | None") -> dict[str, str]:
    if nodes is None or name not in nodes:
        return {"state": "unknown" if nodes is None else "missing", "reason": ""}
    return {"state": nodes[name].state, "reason": nodes[name].reason}


def _run(key: str, run: "PinRun", jobs: "Sequence[Job]") -> dict[str, Any]:
    from slurmtui.model.job import UNKNOWN
    from slurmtui.rows.row import rows_of, summed_up
    from slurmtui.store.pins import attempts_of
    from slurmtui.store.records import base_of, submit_of

    attempts = attempts_of(key, jobs)
    state = summed_up(rows_of(attempts)[0]).state if attempts else UNKNOWN
    return {"id": str(base_of(key)), "submit": submit_of(key), "state": state, "nodes": run.nodes}


def _lines(pin: Mapping[str, Any], suffix: str) -> Iterator[str]:
    from slurmtui.model.hostlist import compress

    yield f"{pin['name']}{suffix}  {compress(pin['nodes']) or 'not set'}  {plural(len(pin['runs']), 'run')}"
    alike: dict[str, list[str]] = {}
    for name, node in pin["node_states"].items():
        alike.setdefault(node["state"] + (f'  "{node["reason"]}"' if node["reason"] else ""), []).append(name)
    for state, names in alike.items():
        yield f"  {compress(names)}  {state}"
    for run in pin["runs"]:
        where = "" if run["nodes"] is None else compress(run["nodes"]) or "no allocation"
        if pin["nodes"] and not set(run["nodes"] or ()) <= set(pin["nodes"]):
            where += "  (not only the pin's nodes)"
        yield f"  job {run['id']}{suffix}  {run['state']:9}  {where}"
