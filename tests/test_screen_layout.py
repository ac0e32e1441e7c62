"""A small screen, and the mouse."""

import re
from itertools import pairwise

from slurmtui.ui.line_edit import LineEdit
from tests.lab import until

PRESS, DRAG, RELEASE, WHEEL = "\x1b[<0;{}M", "\x1b[<32;{}M", "\x1b[<0;{}m", "\x1b[<65;{}M"


def at(screen, text, right=0):
    y, x = next((y, line.index(text)) for y, line in enumerate(screen.text().split("\n")) if text in line)
    return f"{x + right + 1};{y + 1}"


def click(screen, text):
    screen.wait_for(text)
    place = at(screen, text)
    screen.keys(PRESS.format(place) + RELEASE.format(place))


def pane_heights(screen):
    borders = [y for y, line in enumerate(screen.text().split("\n")) if line[:1] in ("╭", "├", "╰")]
    return [below - above - 1 for above, below in pairwise(borders)]


def test_the_focused_pane_gets_the_spare_lines_and_the_cursor_moves_no_border(me):
    screen = me.tmux("slurmtui --demo")
    screen.wait_for_demo()
    screen.wait_until(pane_heights, [10, 3, 5])
    screen.keys("j", "j")
    screen.wait_for("3 of 13")
    screen.wait_until(pane_heights, [10, 3, 5])
    screen.keys("4")
    until(lambda: pane_heights(screen) == [5, 3, 10], message=screen.text)


def test_flags_leave_running_jobs_in_view(me):
    screen = me.tmux("slurmtui --demo", size=(80, 8))
    screen.wait_for_demo()
    screen.wait_for(re.compile(r"▸✗ 4812.*\n.*! 4816.*\n.*! 4815"))
    screen.wait_for("1 more flagged")
    screen.keys("j")
    assert re.search(r"▸✗ ×2.*\n.*! 4816.*\n.*! 4815", screen.wait_for("2 of 13"))


def test_the_help_fits_one_screen_and_leads_to_all_keys(me):
    screen = me.tmux("slurmtui --demo")
    screen.wait_for_demo()
    screen.wait_for("3 causes")
    screen.keys("?")
    text = screen.wait_for("all keys")
    assert "guard it" in text and "marked" in text and not re.search(r"↓ \d+ more", text)
    screen.keys("a")
    screen.wait_for("Dismiss all flags")


def test_the_mouse_works_in_the_footer_and_in_dialogs(me):
    screen = me.tmux("slurmtui --demo")
    screen.wait_for_demo()
    screen.wait_for("3 causes")
    click(screen, "help")
    click(screen, "all keys")
    screen.wait_for("Rerun (resubmit)")
    screen.keys(WHEEL.format(at(screen, "Rerun (resubmit)")))
    screen.wait_gone("Rerun (resubmit)")
    click(screen, "Esc back")
    screen.wait_gone("All keys")
    screen.keys(":")
    click(screen, "Rerun with changes")
    screen.wait_for("[other]")
    click(screen, " any ")
    screen.wait_for("[any]")
    click(screen, "^O commands")
    screen.wait_for("^O notes")


def test_dragging_over_a_log_copies_its_text(me):
    screen = me.tmux("slurmtui --demo")
    screen.wait_for_demo()

    def drag_and_copy():
        screen.wait_for("loss.backward()")
        start, end = at(screen, "loss.backward()"), at(screen, "loss.backward()", 12)
        screen.keys(PRESS.format(start) + DRAG.format(end) + RELEASE.format(end))
        return re.search(r"Copied loss\.backward *$", screen.wait_for("Copied"), re.M)

    # The log may move as its cause comes in, and a drag at that moment takes another line.
    until(drag_and_copy, message=screen.text)


def test_the_terminals_cursor_is_at_the_caret(me):
    screen = me.tmux("slurmtui --demo")
    screen.wait_for_demo()
    screen.wait_for("3 causes")

    def before_cursor():
        shown, x, y = map(int, screen.command("display", "-p", "#{cursor_flag} #{cursor_x} #{cursor_y}").split())
        return screen.text().splitlines()[y].ljust(x)[:x] if shown else None

    assert before_cursor() is None
    for opening in ("/", ":", "4/", "1C"):
        screen.keys(*opening, "one two three")
        until(lambda: (before_cursor() or "").endswith(" one two three"))
        screen.keys("C-Left", "M-b", "X")
        until(lambda: (before_cursor() or "").endswith(" one X"))
        screen.keys("M-f", "M-BSpace", "M-Right")
        until(lambda: (before_cursor() or "").endswith(" one  three"))
        screen.keys("Escape")
        until(lambda: before_cursor() is None)


def test_a_field_moves_and_cuts_by_words():
    edit = LineEdit("--lr 0.1  --bs 32")
    for key in ("ctrl+left", "ctrl+left", "ctrl+delete", "-", "b", "ctrl+right", "0"):
        edit.key(key)
    assert edit.text == "--lr 0.1  -b 320"


def test_typing_in_the_form_is_never_lost_and_replaces_a_short_value(me):
    screen = me.tmux("slurmtui --demo")
    screen.wait_for_demo()
    screen.wait_for("3 causes")
    screen.wait_for("lr=3")
    screen.keys("/", "id:4815", "Enter", "C")
    screen.wait_for("▸Set")
    screen.keys(*["BTab"] * 6)
    screen.wait_for("▸Nodes")
    screen.keys("Tab", "1:30", "BTab", "lr=0.3")
    text = screen.wait_for("lr 3 → 0.3")
    assert "time 4h00 → 2m" in text


def test_keys_that_come_with_t_choose_a_theme(me):
    screen = me.tmux("slurmtui --demo")
    screen.wait_for_demo()
    screen.wait_for("3 causes")
    screen.keys("Tlight")
    screen.wait_for("› light")


def test_a_key_that_comes_with_a_click_acts_after_it(me):
    terminal = me.pty("slurmtui", "--demo", size=(80, 24))
    terminal.wait_for_demo()
    rows = terminal.wait_for("silent for").splitlines()
    y = 1 + next(at for at, row in enumerate(rows) if "4816 embed" in row)
    terminal.send(f"\x1b[<0;20;{y}M\x1b[<0;20;{y}mc")
    terminal.wait_for(re.compile(r"Cancel 1 job\?.*\n.*4816  embed"))
