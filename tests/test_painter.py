"""What the painter sends leaves a terminal as if every row had been sent whole, in far fewer bytes."""

import random

import pyte
from rich.color import ColorSystem
from rich.console import Console
from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

from slurmtui.ui.painter import Painter

LOOKS = ("#ff0000 on #000011", "#00ff00 on #000011", "bold #00ff00 on #222222", "reverse red", "underline", "italic")
STYLES = [None, *map(Style.parse, LOOKS)]
WORDS = ("loss", " ", "   ", "0.25", "0.35", "──", "漢字", "e\u0301")


def looks(screen):
    """The ink of a plain space cannot be seen."""
    cells = (screen.buffer[y][x] for y in range(screen.lines) for x in range(screen.columns))
    return [cell.bg if cell.data == " " and not (cell.reverse or cell.underscore) else cell for cell in cells]


def test_any_updates_leave_the_same_screen_as_whole_rows():
    console = Console(color_system="truecolor")
    for seed in range(40):
        rng, painter = random.Random(seed), Painter()
        ours, whole = pyte.Screen(41, 2), pyte.Screen(41, 2)
        for _ in range(30):
            words = WORDS if rng.random() < 0.2 else WORDS[:-2]
            segments = [Segment(rng.choice(words), rng.choice(STYLES)) for _ in range(8)]
            x, y, strip = rng.choice((0, 20)), rng.randrange(2), Strip(segments).adjust_cell_length(20)
            pyte.Stream(ours).feed(painter.paint([(x, y, strip)], ColorSystem.TRUECOLOR))
            pyte.Stream(whole).feed(f"\x1b[{y + 1};{x + 1}H{strip.render(console)}")
            assert looks(ours) == looks(whole), seed


def test_only_what_changed_is_sent_until_the_screen_is_forgotten():
    painter = Painter()

    def paint(text):
        return painter.paint([(2, 0, Strip([Segment(text, Style.parse("red"))]))], ColorSystem.TRUECOLOR)

    paint("step 100 of 900, loss 0.25")
    assert paint("step 200 of 900, loss 0.24") == "\x1b[1;8H\x1b[31m2\x1b[19C4\x1b[0m"
    assert paint("step 200 of 900, loss 0.24") == ""
    painter.forget()
    assert "step 200 of 900, loss 0.24" in paint("step 200 of 900, loss 0.24")
