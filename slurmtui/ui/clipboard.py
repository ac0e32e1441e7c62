"""Copying text to the clipboard of the user's own terminal."""

import os
import subprocess
from contextlib import suppress

from slurmtui.system.errors import Refused
from slurmtui.system.text import clean
from slurmtui.ui.dashboard import Dashboard


def to_clipboard(ui: Dashboard, text: str) -> None:
    text = "\n".join(map(clean, text.split("\n")))
    if not text:
        raise Refused("There is nothing to copy")

    def through_tmux() -> None:
        # By default tmux ignores the escape code. Before 3.2 it has no -w, and keeps the text to itself.
        for words in (["tmux", "load-buffer", "-w", "-"], ["tmux", "load-buffer", "-"]):
            with suppress(OSError, subprocess.SubprocessError):
                subprocess.run(words, input=text.encode(), capture_output=True, timeout=5, check=True)
                return

    ui.app.copy_to_clipboard(text)
    if os.environ.get("TMUX"):
        ui.background(through_tmux)
    lines = len(text.splitlines())
    ui.say(f"Copied {lines:,} lines." if lines > 1 else f"Copied {text[:200]}")
