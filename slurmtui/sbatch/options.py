"""Splitting sbatch's command line into options and what follows them."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

_LETTERS = """a=array A=account b=begin B=extra-node-info c=cpus-per-task C=constraint d=dependency D=chdir e=error
    F=nodefile G=gpus h=help H=hold i=input J=job-name k=no-kill L=licenses m=distribution M=clusters n=ntasks N=nodes
    o=output O=overcommit p=partition q=qos Q=quiet s=oversubscribe S=core-spec t=time v=verbose V=version w=nodelist
    W=wait x=exclude"""
_SHORT = {pair[0]: pair[2:] for pair in _LETTERS.split()}
_FLAGS = """consolidate-segments contiguous help hold ignore-pbs no-requeue overcommit oversubscribe parsable quiet
    reboot spread-job spread-segments stepmgr test-only usage use-min-nodes verbose version wait"""
_VALUE_ONLY_IF_ATTACHED = "exclusive get-user-env nice no-kill oom-kill-step propagate requeue resv-ports"
_WITH_VALUE = """account acctg-freq array batch bb bbf begin chdir cluster cluster-constraint clusters comment
    constraint container container-id container-type core-spec cores-per-socket cpu-freq cpus-per-gpu cpus-per-task
    deadline delay-boot dependency distribution error exclude export export-file extra extra-node-info gid gpu-bind
    gpu-freq gpus gpus-per-node gpus-per-socket gpus-per-task gres gres-flags hint input job-name kill-on-invalid-dep
    licenses mail-type mail-user mcs-label mem mem-bind mem-per-cpu mem-per-gpu mincpus network nodefile nodelist nodes
    ntasks ntasks-per-core ntasks-per-gpu ntasks-per-node ntasks-per-socket open-mode output partition power prefer
    priority profile qos reservation resources segment signal sockets-per-node switches tasks-per-node thread-spec
    threads-per-core time time-min tmp tres-bind tres-per-task uid wait-all-nodes wckey wrap"""
_TAKES_VALUE = frozenset(_WITH_VALUE.split())
_MAY_TAKE_VALUE = frozenset(_VALUE_ONLY_IF_ATTACHED.split())
_NAMES = _TAKES_VALUE | _MAY_TAKE_VALUE | frozenset(_FLAGS.split())


class Option(NamedTuple):
    name: str  # In full: -J and --job-n are both job-name.
    value: str | None = None

    @property
    def known(self) -> bool:
        """False for an option that a site's plugin adds."""
        return self.name in _NAMES

    def __str__(self) -> str:
        dashes = "-" if len(self.name) == 1 else "--"
        return dashes + self.name + ("" if self.value is None else f"={self.value}")


def is_option(word: str) -> bool:
    return word.startswith("-") and word != "-"


def split_options(
    words: Sequence[str],
    is_script: Callable[[str], bool] = lambda _: False,
    takes_value: Callable[[str], bool | None] = lambda _: None,
) -> tuple[list[Option], list[str]]:
    """Return the leading options, and the script with its arguments.

    `takes_value` is asked about a plugin's option. If it does not know, the next word decides.
    """
    options: list[Option] = []
    at = 0
    while at < len(words) and is_option(words[at]):
        word, at = words[at], at + 1
        if word == "--":
            break
        options += _long(word) if word.startswith("--") else _short(word)
        last = options[-1]
        if last.value is not None or at == len(words):
            continue
        has_value = last.name in _TAKES_VALUE
        if not last.known and not is_option(words[at]):
            listed = takes_value(last.name)
            has_value = not is_script(words[at]) if listed is None else listed
        if has_value:
            options[-1], at = last._replace(value=words[at]), at + 1
    return options, list(words[at:])


def _long(word: str) -> list[Option]:
    name, equals, value = word[2:].partition("=")
    if name not in _NAMES and len(completions := [full for full in _NAMES if full.startswith(name)]) == 1:
        name = completions[0]
    return [Option(name, value if equals else None)]


def _short(word: str) -> list[Option]:
    options: list[Option] = []
    for at, letter in enumerate(word[1:], start=2):
        name = _SHORT.get(letter, letter)
        if name in _TAKES_VALUE or name in _MAY_TAKE_VALUE:
            return [*options, Option(name, word[at:] or None)]
        options.append(Option(name))
    return options


def value_of(options: Iterable[Option], name: str) -> str | None:
    """The last one wins, as in sbatch. A flag that is present gives an empty string."""
    values = [option.value or "" for option in options if option.name == name]
    return values[-1] if values else None


def without(options: Iterable[Option], *names: str) -> list[Option]:
    return [option for option in options if option.name not in names]


def export_items(exported: str) -> list[str]:
    """Part an --export as sbatch does: a comma in quotes parts nothing, and ALL, NONE and NIL may be in any case."""
    items = re.findall(r"""(?:'[^']*'|"[^"]*"|[^,])+""", exported)
    return [item.upper() if item.upper() in ("ALL", "NONE", "NIL") else item for item in items]
