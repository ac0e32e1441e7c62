"""Taking out of log text all that would steer a terminal, but for its colours."""

import re

RESET = "\x1b[0m"
_COLOUR = r"\[[0-9;:]{0,64}m"
_COLOURS = re.compile("\x1b" + _COLOUR)
# A control sequence, a string such as a title or a clipboard write, or a short escape. Each may be cut off.
_ANY = r"(?:\[[0-?]*[ -/]*[@-~]?|[\]PX^_][^\a\x1b\x9c\n\r]*+(?:[\a\x9c]|\x1b\\)|[ -/]*[0-~]?)"
_ESCAPES = {False: re.compile(f"\x1b{_ANY}"), True: re.compile(f"\x1b(?!{_COLOUR}){_ANY}")}
_C0 = "".join(chr(code) for code in (*range(32), 127) if chr(code) not in "\t\n\r\x1b")
_DROP_C0 = str.maketrans("", "", _C0)
# With C1, line separators, bidirectional overrides and the byte-order mark.
_CONTROLS = f"[{_C0}\x80-\x9f\u2028-\u202e\u2066-\u2069\ufeff]"


def make_safe(text: str, colour: bool) -> str:
    """Leave printable text, tabs, newlines and, if wanted, colours. A progress bar keeps its last state."""
    text = text.replace("\x9b", "\x1b[").replace("\x9d", "\x1b]")
    if "\x1b" in text:
        text = _ESCAPES[colour].sub("", text)
    # translate is several times as fast as a pattern on ASCII, and far slower on anything else.
    text = text.translate(_DROP_C0) if text.isascii() else re.sub(_CONTROLS, "", text)
    if "\r" in text:
        lines = text.replace("\r\n", "\n").split("\n")
        text = "\n".join(_last_state(line) if "\r" in line else line for line in lines)
    return text


def _last_state(line: str) -> str:
    # A bar often ends by returning once more, or by wiping itself with spaces.
    states = (state for state in reversed(line.split("\r")) if _COLOURS.sub("", state).strip())
    # The code that ends a colour may be in a state that is dropped.
    return next(states, "") + (RESET if "\x1b" in line else "")
