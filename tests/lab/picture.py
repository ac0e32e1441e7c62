"""A picture of a tmux pane, cell by cell.

python -m tests.lab.picture TMUX_SOCKET OUT.png

TMUX_SOCKET is the path given to `tmux -S`, or the name given to `tmux -L`.
"""

import functools
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont
from rich.ansi import AnsiDecoder
from rich.cells import cell_len
from rich.color import blend_rgb
from rich.color_triplet import ColorTriplet
from rich.console import Console
from rich.style import Style
from rich.terminal_theme import MONOKAI as THEME

from . import host

# At this size the font's box-drawing characters fill a cell exactly, so that lines join.
FONT_SIZE, WIDTH, HEIGHT, BASELINE = 20, 12, 23, 19


def capture(socket: str | Path) -> Image.Image:
    def tmux(*args: str) -> str:
        argv = ["tmux", "-u", "-S" if "/" in str(socket) else "-L", str(socket), *args]
        return subprocess.check_output(argv, executable=host.which("tmux"), encoding="utf-8", errors="replace")

    columns, rows = map(int, tmux("display", "-p", "#{pane_width} #{pane_height}").split())
    return draw(tmux("capture-pane", "-p", "-e", "-N"), columns, rows)


def draw(ansi: str, columns: int, rows: int) -> Image.Image:
    image = Image.new("RGB", (columns * WIDTH, rows * HEIGHT), THEME.background_color)
    pen = ImageDraw.Draw(image)
    cells = list(_cells(ansi))
    # Backgrounds first, so that none covers a glyph that reaches over from the next cell.
    for x, y, character, style in cells:
        pen.rectangle((x, y, x + WIDTH * max(cell_len(character), 1) - 1, y + HEIGHT - 1), _colours(style)[1])
    for x, y, character, style in cells:
        colour = _colours(style)[0]
        pen.text((x, y + BASELINE), character, colour, _font(character, bool(style.bold)), anchor="ls")
        for lined, height in ((style.underline, BASELINE + 2), (style.strike, HEIGHT // 2)):
            if lined:
                pen.line((x, y + height, x + WIDTH, y + height), colour)
    return image


def _cells(ansi: str) -> Iterator[tuple[int, int, str, Style]]:
    console = Console()
    for row, line in enumerate(AnsiDecoder().decode(ansi)):
        column = 0
        for segment in line.render(console):
            for character in segment.text:
                yield column * WIDTH, row * HEIGHT, character, segment.style or Style()
                column += cell_len(character)


def _colours(style: Style) -> tuple[ColorTriplet, ColorTriplet]:
    ink = style.color.get_truecolor(THEME) if style.color else THEME.foreground_color
    paper = style.bgcolor.get_truecolor(THEME, foreground=False) if style.bgcolor else THEME.background_color
    if style.reverse:
        ink, paper = paper, ink
    return (blend_rgb(ink, paper, 0.4) if style.dim else ink), paper


@functools.cache
def _font(character: str, bold: bool) -> ImageFont.FreeTypeFont:
    if "\u2800" <= character <= "\u28ff":  # The curves' dots, which the monospaced face lacks.
        return ImageFont.truetype("DejaVuSans.ttf", FONT_SIZE - 3)
    return ImageFont.truetype("DejaVuSansMono-Bold.ttf" if bold else "DejaVuSansMono.ttf", FONT_SIZE)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    capture(sys.argv[1]).save(sys.argv[2])
