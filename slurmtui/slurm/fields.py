"""Slurm's printed tables and values, parsed once at the edge."""

import codecs
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import TypeVar

from slurmtui.model.job import Exit, Tres
from slurmtui.model.units import parse_duration, parse_size
from slurmtui.system.errors import BadInput, SlurmUnavailable
from slurmtui.system.workers import let_keys_through

Record = TypeVar("Record")

# Names and paths come out raw, newlines and all, so fields end with a token that no job can foresee.
TOKEN = f"~{os.urandom(4).hex()}~"
_NOTHING = frozenset({"", "N/A", "n/a", "(null)", "None", "none", "Unknown", "None assigned"})
_ROWS_BETWEEN_PAUSES = 100
# A counter that was never set, or has gone below zero, prints as 2**64 or near it: in bytes, or as millions of days.
_UNSET = re.compile(r"[0-9]{16}|[0-9]{6,}-")


def in_batches(words: Sequence[str], most: int) -> Iterator[Sequence[str]]:
    return (words[start : start + most] for start in range(0, len(words), most))


def output_format(fields: Iterable[str]) -> str:
    """The -O list of squeue and sinfo, in the form that neither pads nor truncates."""
    return ",".join(f"{field}:{TOKEN}" for field in fields)


def table(chunks: Iterable[bytes], width: int, parse: Callable[[Sequence[str]], Record], program: str) -> list[Record]:
    """Parse every row, or raise: a partial table would read as jobs that have gone."""
    records = []
    for count, row in enumerate(_rows(chunks, width, program), start=1):
        try:
            records.append(parse(row))
        except (ValueError, BadInput) as error:
            raise SlurmUnavailable(f"{program} printed a row that cannot be read ({error})") from error
        if count % _ROWS_BETWEEN_PAUSES == 0:
            let_keys_through()
    return records


def _rows(chunks: Iterable[bytes], width: int, program: str) -> Iterator[list[str]]:
    unfinished = ""
    values: list[str] = []
    for text in codecs.iterdecode(chunks, "utf-8", "surrogateescape"):
        values += (unfinished + text).split(TOKEN)
        unfinished = values.pop()
        whole = len(values) - len(values) % width
        for start in range(0, whole, width):
            row = values[start : start + width]
            # The first field is never free text, so this drops the row's newline and any notice from a site's wrapper.
            row[0] = row[0].rpartition("\n")[2]
            yield row
        del values[:whole]
    if values or unfinished.rpartition("\n")[2]:
        raise SlurmUnavailable(f"the output of {program} was cut short")


@lru_cache(maxsize=1024)
def same(field: str) -> str:
    """One string for all the jobs that have it. Not sys.intern, whose table Python 3.12 never frees."""
    return field


@lru_cache(maxsize=4096)
def word(field: str) -> str:
    """As `same`, but never for names, since a job may be called None."""
    return "" if field in _NOTHING else field


def number(field: str) -> int | None:
    return int(field) if field.isdecimal() else None


def moment(field: str) -> int | None:
    return int(field) or None if field.isdecimal() else None


@lru_cache(maxsize=1024)
def log_pattern(field: str, work_dir: str, in_array: bool) -> str:
    """Empty for Slurm's default, which each release spells in its own way."""
    default = "slurm-%A_%a.out" if in_array else "slurm-%j.out"
    return "" if field in (default, f"{work_dir}/{default}") else word(field)


def _is_figure(field: str) -> bool:
    return field[:1].isdecimal() and not _UNSET.match(field)


def seconds(field: str) -> float | None:
    return parse_duration(field) if _is_figure(field) else None


@lru_cache(maxsize=1024)
def duration(field: str) -> int | None:
    """None for UNLIMITED, Partition_Limit and the like."""
    return int(parse_duration(field)) if _is_figure(field) else None


@lru_cache(maxsize=1024)
def size(field: str) -> int | None:
    return parse_size(field, bare=1) or None if _is_figure(field) else None


@lru_cache(maxsize=4096)
def tres(field: str) -> Tres:
    pairs = (pair.partition("=") for pair in field.split(","))
    amounts = {name: amount for name, _, amount in pairs if _is_figure(amount)}

    def count(name: str) -> int:
        return parse_size(amounts.get(name) or "0", bare=1)  # Large counts come as 1.50K.

    # Typed GPUs repeat the untyped count, but a site may track only the types.
    gpus = count("gres/gpu") or sum(count(name) for name in amounts if name.startswith("gres/gpu:"))
    return Tres(count("cpu"), parse_size(amounts.get("mem") or "0"), gpus, count("node"))


@lru_cache(maxsize=1024)
def exit_of(field: str, state: str = "FAILED") -> Exit:
    """Read status:signal, or the raw wait status that squeue prints on 22.05."""
    status, colon, signal = field.partition(":")
    code, killed = (int(status), int(signal)) if colon else divmod((number(field) or 0) & 0xFF7F, 256)
    if state not in ("COMPLETED", "FAILED"):
        # The sources disagree here (0:0, 0:15, 1:0, 0:125), and the job did not exit by itself.
        return Exit()
    if killed:
        return Exit(signal=killed)
    return Exit(code=code) if code or state == "COMPLETED" else Exit()
