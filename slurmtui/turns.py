"""Letting the screen answer keys while another thread does long work."""

import threading
import time

screen_is_up = threading.Event()


def give_way(seconds: float = 0.0002) -> None:
    """Call every few hundred rows. Without it keys lag by 50 ms; a command has no screen, and need not pay for it."""
    if screen_is_up.is_set():
        time.sleep(seconds)
