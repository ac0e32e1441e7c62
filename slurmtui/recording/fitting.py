"""Holding a call of sbatch to given nodes, or saying why it does not fit them."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from math import ceil

from slurmtui.model import hostlist
from slurmtui.model.site import Node, out_of_service
from slurmtui.recording.call import SbatchCall
from slurmtui.sbatch.options import Option, value_of
from slurmtui.session.session import Session
from slurmtui.system.errors import Refused, SlurmUnavailable
from slurmtui.system.notices import say
from slurmtui.system.text import plural

_COUNTS = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9})(?::([1-9][0-9]{0,8}))?)?")


class OtherNodeCount(Refused):
    """The job asks for more or fewer nodes than the pin has."""

    def __init__(self, message: str, asked: str) -> None:
        super().__init__(message)
        self.asked = asked


def check_pinnable(call: SbatchCall, session: Session) -> None:
    if not call.heterogeneous:
        with suppress(OSError):
            call.read_piped_script()
    if call.heterogeneous:
        raise Refused("a heterogeneous job cannot be pinned")
    if call.script is None:
        raise Refused(f"cannot read a batch script from {(call.rest or ['standard input'])[0]}")
    clusters = _asked(call, "clusters") or _asked(call, "cluster")
    if clusters and clusters != session.cluster_name:
        raise Refused(f"a pin holds nodes of {session.cluster_name}, and this job is for {clusters}")


def hold_to(call: SbatchCall, nodes: Sequence[str], owner: str, session: Session) -> None:
    """`owner` is what the nodes belong to, such as `pin bench`."""
    names = hostlist.compress(nodes)
    has_file = _asked(call, "nodefile") or call.environment.get("SLURM_HOSTFILE")
    if has_file or _named(call, "nodelist") not in (set(), set(nodes)):
        raise Refused(f"{owner} has {names}, and this job asks for nodes of its own")
    if excluded := _named(call, "exclude") & set(nodes):
        raise Refused(f"{owner} has {names}, and this job excludes {hostlist.compress(excluded)}")
    counts = _node_counts(call)
    if not any(len(nodes) in each for each in counts):
        asked = ",".join(f"{each[0]}" if len(each) == 1 else f"{each[0]}-{each[-1]}" for each in counts if each)
        has = f"{owner} has {plural(len(nodes), 'node')} ({names})"
        raise OtherNodeCount(f"{has}, and this job asks for {asked or 0}", asked)
    known = _known_nodes(nodes, owner, session)
    _narrow_partitions(call, known, owner)
    for node in out_of_service(known, known):
        reason = f' ("{node.reason}")' if node.reason else ""
        say(f"{node.name} of {owner} is {node.state}{reason}: the job waits until it is back")
    call.add(Option("nodelist", names), Option("nodes", f"{len(nodes)}-{len(nodes)}"))


def _asked(call: SbatchCall, option: str) -> str:
    return value_of(call.all_options, option) or ""


def _named(call: SbatchCall, option: str) -> set[str]:
    return set(hostlist.expand(_asked(call, option)))


def _number(call: SbatchCall, option: str) -> int:
    """The total of a value such as `8` or `a100:4,h100:4`; 0 when there is none."""
    return sum(map(int, re.findall(r"(?:^|[:,])([0-9]{1,9})(?=,|$)", _asked(call, option))))


def _node_counts(call: SbatchCall) -> list[range]:
    """The numbers of nodes that the job could get if it were not pinned."""
    tasks = _number(call, "ntasks")
    if asked := _asked(call, "nodes"):
        terms = [_COUNTS.fullmatch(term) for term in asked.split(",")]
        if not all(terms):
            raise Refused(f"cannot tell how many nodes --nodes={asked} asks for")
        spans = [(int(term[1]), int(term[2] or term[1]), int(term[3] or 1)) for term in terms if term]
        # Slurm gives no more nodes than there are tasks.
        return [range(min(low, tasks or low), min(high, tasks or high) + 1, step) for low, high, step in spans]
    if tasks and (each := _number(call, "ntasks-per-node") or _number(call, "tasks-per-node")):
        return [range(ceil(tasks / each), ceil(tasks / each) + 1)]
    most = tasks or len(_named(call, "nodelist")) or _number(call, "gpus") or 1
    return [range(1, most + 1)]


def _known_nodes(names: Sequence[str], owner: str, session: Session) -> dict[str, Node]:
    try:
        nodes = session.cluster.nodes()
    except SlurmUnavailable as error:
        say(f"the state of the nodes of {owner} is not known ({error})")
        return {}
    if missing := set(names) - nodes.keys():
        # Before 23.02 sinfo hides a node that is powered down. sbatch refuses one that is really gone.
        say(f"sinfo does not list {hostlist.compress(missing)} of {owner}: powered down, or no longer in the cluster")
    return {name: nodes[name] for name in names if name in nodes}


def _narrow_partitions(call: SbatchCall, nodes: Mapping[str, Node], owner: str) -> None:
    """With EnforcePartLimits=ALL, sbatch refuses a node that is missing from any partition of a list."""
    asked = _asked(call, "partition")
    if not asked:
        return
    if outside := [name for name, node in nodes.items() if not node.is_in(asked)]:
        raise Refused(f"{owner} has {hostlist.compress(outside)}, which partition {asked} does not have")
    holding = ",".join(name for name in asked.split(",") if all(node.is_in(name) for node in nodes.values()))
    if not holding:
        raise Refused(f"{owner} has {hostlist.compress(nodes)}, and no one partition of {asked} has them all")
    if holding != asked:
        call.add(Option("partition", holding))
