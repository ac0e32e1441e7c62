"""The shipped themes, a user's own, and choosing one on screen."""

import pytest

from slurmtui.settings.places import theme_files
from slurmtui.settings.schema import read_theme
from slurmtui.settings.theme import Theme, load_theme
from tests.lab import until

TEXT_ROLES = ("text", "muted", "accent", "failed", "warning", "running", "pending", "done")


def channels(colour):
    return bytes.fromhex(colour[1:])


def contrast(*colours):
    """As WCAG 2 defines it."""

    def luminance(colour):
        parts = (each / 255 for each in channels(colour))
        red, green, blue = (each / 12.92 if each <= 0.04045 else ((each + 0.055) / 1.055) ** 2.4 for each in parts)
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue

    darker, lighter = sorted(map(luminance, colours))
    return (lighter + 0.05) / (darker + 0.05)


def wait_for_background(screen, colour):
    code = "48;2;{};{};{}".format(*channels(colour))
    until(lambda: code in screen.command("capture-pane", "-ep", "-E0"), message=screen.text)


def test_each_shipped_file_is_valid_complete_and_legible():
    assert list(theme_files()) == ["dark", "colour-blind", "high-contrast", "light", "terminal"]
    for name, path in theme_files().items():
        theme = load_theme(name)
        assert theme._asdict() == (read_theme(path) if path else Theme()._asdict())
        for role in TEXT_ROLES if name != "terminal" else ():
            worst = min(contrast(getattr(theme, role), behind) for behind in (theme.background, theme.cursor))
            assert worst >= (7 if name == "high-contrast" else 4.5), (name, role)


def test_the_measure_of_contrast():
    assert contrast("#000000", "#ffffff") == pytest.approx(21)
    assert contrast("#777777", "#ffffff") == pytest.approx(4.48, abs=0.01)


def test_a_theme_is_previewed_and_the_choice_lasts(user):
    user.write(user.config_dir / "themes/mine.toml", 'background = "#102030"')
    user.write(user.config_dir / "themes/broken.toml", 'text = "reddish"')
    screen = user.tmux("slurmtui")
    screen.wait_for("? help")
    screen.keys("T")
    screen.wait_for("high-contrast")
    screen.keys("light")
    wait_for_background(screen, load_theme("light").background)
    screen.keys("C-u", "broken")
    screen.wait_for("'reddish'")
    screen.keys("Escape")
    screen.wait_gone("Theme")
    wait_for_background(screen, load_theme("dark").background)
    screen.keys("T")
    screen.wait_for("high-contrast")
    screen.keys("mine", "Enter", "q")
    assert screen.exit_status() == 0
    wait_for_background(user.tmux("slurmtui"), "#102030")

    user.write(user.config_dir / "settings.toml", 'theme = "light"')
    wait_for_background(user.tmux("slurmtui"), load_theme("light").background)
    user.write(user.config_dir / "settings.toml", 'theme = "broken"')
    terminal = user.pty("slurmtui")
    assert terminal.exit_status() == 2
    assert b"broken.toml: text: 'reddish' is not #rrggbb" in terminal.output
