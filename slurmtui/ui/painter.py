"""Turning rows into the terminal's bytes. Only the cells that changed are sent, and only the colours that change.

Textual sends whole rows, with some 40 bytes of colour codes round each span, which a slow link feels on every key.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from rich.cells import cell_len
from rich.color import ColorSystem
from rich.style import Style
from textual.strip import Strip

# The codes that turn each on, and off.
_EFFECTS = {"bold": ("1", "22"), "dim": ("2", "22"), "italic": ("3", "23"), "underline": ("4", "24")}
_EFFECTS |= {"reverse": ("7", "27"), "strike": ("9", "29")}
_SHOW_ON_A_SPACE = {"underline", "reverse", "strike"}
_SHORTEST_JUMP = 4  # Over fewer cells, writing them again is shorter than moving the cursor.


class Pen(NamedTuple):
    """A style as the terminal's codes."""

    effects: tuple[str, ...] = ()
    ink: str = "39"
    paper: str = "49"
    space: str = "49"  # The same for pens whose spaces look the same.


class Cells(NamedTuple):
    """A stretch of a row, with a pen for each character."""

    text: str = ""
    pens: tuple[Pen, ...] = ()


class Painter:
    """Keeps a copy of what the terminal shows."""

    def __init__(self) -> None:
        self._rows: dict[int, Cells] = defaultdict(Cells)
        self._pen = Pen()

    def forget(self) -> None:
        self._rows.clear()

    def paint(self, strips: Iterable[tuple[int, int, Strip]], colours: ColorSystem) -> str:
        """Each strip comes with its x and y."""
        output = "".join(self._strip(x, y, strip, colours) for x, y, strip in strips)
        if self._pen != Pen():
            self._pen = Pen()
            output += "\x1b[0m"
        return output

    def _strip(self, left: int, y: int, strip: Strip, colours: ColorSystem) -> str:
        pens: list[Pen] = []
        for text, style, _ in strip:
            pens += [_pen(style, colours)] * len(text)
        cells = Cells(strip.text, tuple(pens))
        if not all(map(_takes_one_cell, set(cells.text))):
            # Terminals disagree on where wide characters and accents end, so no part of these is skipped.
            self._replace(left, y, _unknown(strip.cell_length))
            return f"\x1b[{y + 1};{left + 1}H{self._write(*cells)}"
        output, at = "", None
        for start, end in _changes(self._replace(left, y, cells), cells):
            output += f"\x1b[{y + 1};{left + start + 1}H" if at is None else f"\x1b[{start - at}C"
            output += self._write(cells.text[start:end], cells.pens[start:end])
            at = end
        return output

    def _replace(self, left: int, y: int, cells: Cells) -> Cells:
        """Return what was there."""
        row, right = self._rows[y], left + len(cells.text)
        missing = _unknown(right - len(row.text))
        text, pens = row.text + missing.text, row.pens + missing.pens
        self._rows[y] = Cells(text[:left] + cells.text + text[right:], pens[:left] + cells.pens + pens[right:])
        return Cells(text[left:right], pens[left:right])

    def _write(self, text: str, pens: tuple[Pen, ...]) -> str:
        output = []
        for character, pen in zip(text, pens, strict=True):
            if pen is not self._pen and not (character == " " and pen.space == self._pen.space):
                output.append(_switch(self._pen, pen))
                self._pen = pen
            output.append(character)
        return "".join(output)


def _unknown(count: int) -> Cells:
    return Cells("\0" * count, (Pen(),) * count)


def _changes(old: Cells, new: Cells) -> Iterator[tuple[int, int]]:
    """The start and end of each stretch that looks different."""
    start = end = 0
    for x, (was, old_pen, now, new_pen) in enumerate(zip(*old, *new, strict=True)):
        if was == now and (old_pen == new_pen or (now == " " and old_pen.space == new_pen.space)):
            continue
        if not end:
            start = x
        elif x - end >= _SHORTEST_JUMP:
            yield start, end
            start = x
        end = x + 1
    if end:
        yield start, end


@lru_cache(maxsize=1024)
def _takes_one_cell(character: str) -> bool:
    return cell_len(character) == 1


@lru_cache(maxsize=1024)
def _pen(style: Style | None, colours: ColorSystem) -> Pen:
    if style is None:
        return Pen()
    effects = tuple(name for name in _EFFECTS if getattr(style, name))
    ink = ";".join(style.color.downgrade(colours).get_ansi_codes()) if style.color else "39"
    paper = ";".join(style.bgcolor.downgrade(colours).get_ansi_codes(foreground=False)) if style.bgcolor else "49"
    return Pen(effects, ink, paper, f"{effects} {ink} {paper}" if _SHOW_ON_A_SPACE.intersection(effects) else paper)


@lru_cache(maxsize=1024)
def _switch(old: Pen, new: Pen) -> str:
    codes = []
    if old.effects != new.effects:
        codes += [_EFFECTS[name][1] for name in old.effects]
        codes += [_EFFECTS[name][0] for name in new.effects]
    if old.ink != new.ink:
        codes.append(new.ink)
    if old.paper != new.paper:
        codes.append(new.paper)
    return f"\x1b[{';'.join(codes)}m" if codes else ""
