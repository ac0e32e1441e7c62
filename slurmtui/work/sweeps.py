"""The values that an array's task picks from its script's lists, as in `--bs ${SIZES[$((i % 2))]}`."""

import ast
import operator
import re
from collections import Counter
from functools import lru_cache

from slurmtui.work.branches import one_always_runs
from slurmtui.work.named_values import Written, list_items, times_set, written_values

_TASK = "SLURM_ARRAY_TASK_ID"
_PICK = re.compile(r"\$\{(\w+)\[((?:[^\[\]]|\[[@*]\]){1,200})\]\}")
_LENGTH = re.compile(r"\$\{#(\w+)\[[@*]\]\}")
_ARITHMETIC = re.compile(r"[0-9]+|\$\(\(.*\)\)|\$\w+|\$\{\w+\}|\$\{#\w+\[[@*]\]\}")
_CHANGED_IN_A_SUM = r"\(\([^;\n]{{0,200}}(?:(?:\+\+|--) *{name}\b|\b{name} *(?:\+\+|--|[-+*/%]?=(?!=)))"
_PLAIN_ITEM = re.compile(r"[\w@%+=:,./ -]+")  # The shell makes one item of it.
_LONGEST_CHAIN = 5  # Of variables that are worked out from one another.
_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.Mod: operator.mod,
}


def picked_by_task(script: bytes, task_id: int) -> dict[str, str]:
    """By name. What only the shell could work out is left out."""
    picked = {}
    for name, (items, index) in _picks(script).items():
        at = _evaluate(index, task_id)
        if at is not None and at < len(items):
            picked[name] = items[at]
    return picked


def picked_lists(script: bytes) -> dict[str, list[Written]]:
    """The items of each list that a value is picked from."""
    picks = (_PICK.fullmatch(place.value) for place in written_values(script))
    return {found[1]: list_items(script, found[1]) for found in picks if found}


@lru_cache(maxsize=64)
def _picks(script: bytes) -> dict[str, tuple[list[str], ast.expr]]:
    """For each name that is given once: its list, and its index in terms of the task."""
    if b"bash" not in script.partition(b"\n")[0] or times_set(script)[_TASK]:  # zsh counts from 1.
        return {}
    written = [each for each in written_values(script) if each.variable != each.name]
    uses, picks = Counter(each.name for each in written), {}
    for place in written:
        found = _PICK.fullmatch(place.value)
        if found and uses[place.name] == 1 and one_always_runs([place.branch]):
            try:
                index = ast.parse(_written_out(found[2], script, place.start).strip(), mode="eval").body
                picks[place.name] = _plain_items(script, found[1]), index
            except (SyntaxError, ValueError):
                continue
    return picks


def _plain_items(script: bytes, name: str) -> list[str]:
    items = [item.value for item in list_items(script, name)]
    if not (items and all(map(_PLAIN_ITEM.fullmatch, items))):
        raise ValueError(name)
    return items


def _written_out(text: str, script: bytes, before: int, depth: int = 0) -> str:
    """Shell arithmetic with no variable left but the task's id. Raises ValueError for one that is not known."""

    def value_of(found: re.Match[str]) -> str:
        name = found[0]
        if name == _TASK:
            return name
        places = [each for each in written_values(script) if each.assigns and each.name == name]
        if len(places) != 1 or times_set(script)[name] != 1 or depth == _LONGEST_CHAIN:
            raise ValueError(name)
        if re.search(_CHANGED_IN_A_SUM.format(name=name).encode(), script):
            raise ValueError(name)
        [place] = places
        if place.start > before or not (one_always_runs([place.branch]) and _ARITHMETIC.fullmatch(place.value)):
            raise ValueError(name)
        return f"({_written_out(place.value, script, place.start, depth + 1)})"

    text = _LENGTH.sub(lambda found: str(len(_plain_items(script, found[1]))), text)
    text = re.sub(r"\$\{([A-Za-z_]\w*)\}|\$([A-Za-z_]\w*)", r" \1\2 ", text).replace("$((", "((")
    text = re.sub(r"\b[A-Za-z_]\w*", value_of, text)
    if len(text) > 1000:
        raise ValueError(text)
    return text


def _evaluate(node: ast.expr, task_id: int) -> int | None:
    """None for anything but plain sums, and below zero, where the shell divides otherwise."""
    if isinstance(node, ast.Name):
        return task_id
    if isinstance(node, ast.Constant) and isinstance(node.value, int):
        return node.value
    if not isinstance(node, ast.BinOp) or type(node.op) not in _OPERATORS:
        return None
    left, right = _evaluate(node.left, task_id), _evaluate(node.right, task_id)
    if left is None or right is None or (right == 0 and isinstance(node.op, ast.Div | ast.Mod)):
        return None
    result: int = _OPERATORS[type(node.op)](left, right)
    return result if result >= 0 else None
