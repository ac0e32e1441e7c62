"""Durations and sizes as Slurm and people write them."""

import re

from slurmtui.system.errors import BadInput

MEGABYTE = 1024**2
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_NUMBER = r"[0-9]{1,15}(?:\.[0-9]+)?"
_WORDED = rf"({_NUMBER})\s*(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?)\s*"
_CLOCK = rf"(?:([0-9]{{1,5}})-)?((?:[0-9]{{1,9}}:){{0,2}}{_NUMBER})"


def parse_duration(text: str, bare: int = 60) -> float:
    """Return the seconds in `90`, `1:30:00`, `2-0`, `36h` or `1h30m`. A bare number counts `bare` seconds each."""
    written = text.strip().lower()
    if clock := re.fullmatch(_CLOCK, written):
        parts = [float(part) for part in clock[2].split(":")]
        # As in sbatch: after days come hours, and two parts alone are minutes and seconds.
        scales_by_count = {1: [bare], 2: [60, 1], 3: [3600, 60, 1]}
        scales = scales_by_count[3 if clock[1] else len(parts)]
        return int(clock[1] or 0) * 86400 + sum(part * scale for part, scale in zip(parts, scales, strict=False))
    if re.fullmatch(r"[0-9]{1,5}h[0-9]{2}", written):  # As the dashboard writes it.
        written += "m"
    if len(written) > 60 or not re.fullmatch(f"(?:{_WORDED})+", written):
        raise BadInput(f"{text[:60]!r} is not a duration, such as 90m, 36h, 1:30:00 or 2-0")
    return sum(float(number) * _SECONDS[unit[0]] for number, unit in re.findall(_WORDED, written))


def parse_size(text: str, bare: int = MEGABYTE) -> int:
    """Return the bytes in `16G`, `16gb` or `1.5 TiB`. A bare number counts `bare` bytes each."""
    found = re.fullmatch(rf"({_NUMBER})\s*(?:([kmgtp])(?:i?b)?)?", text.strip().lower())
    if not found:
        raise BadInput(f"{text[:60]!r} is not a size, such as 500M or 16G")
    return round(float(found[1]) * (1024 ** ("kmgtp".index(found[2]) + 1) if found[2] else bare))


def rounded_limit(seconds: float) -> int:
    """Slurm rounds a time limit up to whole minutes."""
    return -int(-seconds // 60) * 60


def slurm_time(seconds: float) -> str:
    """Write a time limit for Slurm, rounded up to its whole minutes."""
    hours, minutes = divmod(rounded_limit(seconds) // 60, 60)
    days, hours = divmod(hours, 24)
    return f"{days}-{hours:02}:{minutes:02}:00" if days else f"{hours}:{minutes:02}:00"


def megabytes(count: int) -> int:
    return -(-count // MEGABYTE)


def slurm_size(count: int) -> str:
    gigabytes, rest = divmod(megabytes(count), 1024)
    return f"{megabytes(count)}M" if rest or not gigabytes else f"{gigabytes}G"
