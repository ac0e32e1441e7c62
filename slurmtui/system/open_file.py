"""An open file, and the scans that are done where its bytes are. Also sent to far hosts, so it keeps to Python 3.6."""

import os
import re
import stat
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

_MEGABYTE = 1024 * 1024
_COLOURS = rb"(?:\x1b\[[0-9;:]{0,64}[mKk]){0,8}"  # grep ends each with a K, which a search may lower.
_ROOM_FOR_COLOURS = 512  # Inside a match, which may then run past its span.


class NotAFile(OSError):
    """Something else lies at the path. Merely opening a device can act on it, and opening a pipe wakes its writer."""

    def __init__(self, mode: int) -> None:
        kinds = {stat.S_IFDIR: "a folder", stat.S_IFIFO: "a pipe", stat.S_IFSOCK: "a socket"}
        super().__init__(0, f"{kinds.get(stat.S_IFMT(mode), 'a device')}, not a file")
        self.mode = mode


class Needle:
    """Literal text to look for. Case matters only if it has a capital."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.data = text.encode(errors="replace")
        any_case = text == text.lower()
        pairs = {(letter.upper().encode(), letter.encode()) for letter in text if any_case and letter.islower()}
        # Offsets must survive folding, so a capital of another length is left alone.
        self._folds = [(upper, lower) for upper, lower in pairs if len(upper) == len(lower) and upper != b"SS"]
        self._letters = [(bytes([byte]), bytes([byte]).upper()) for byte in set(self.data) if byte < 128]

    def find(self, data: bytes, length: int, backwards: bool) -> int:
        """A match that, but for any colours inside it, lies in the first `length` bytes."""
        # Logs repeat themselves, so one letter is often missing altogether, and memchr shows that ten times as fast.
        if not all(lower in data or upper in data for lower, upper in self._letters):
            return -1
        # Lowering only the letters sought beats bytes.lower(), as capitals are rare and memchr is quick.
        for upper, lower in self._folds:
            data = data.replace(upper, lower)
        if b"\x1b" in data:
            return self._find_among_colours(data, length - len(self.data), backwards)
        # rfind is slower, so it is kept for a chunk that is known to match.
        first = data.find(self.data, 0, length)
        return data.rfind(self.data, 0, length) if backwards and first >= 0 else first

    def _find_among_colours(self, data: bytes, last_start: int, backwards: bool) -> int:
        pattern = re.compile(_COLOURS.join(re.escape(bytes([byte])) for byte in self.data))
        start, match = -1, pattern.search(data)
        while match and match.start() <= last_start:
            start = match.start()
            match = pattern.search(data, start + 1) if backwards else None
        return start


class OpenFile:
    def __init__(self, status: os.stat_result, read: "Callable[[int, int], bytes]") -> None:
        self.status = status
        self.read = read  # From an offset, up to a length.

    def count_newlines(self, start: int, end: int) -> int:
        return sum(self.read(at, min(_MEGABYTE, end - at)).count(b"\n") for at in range(start, end, _MEGABYTE))

    def find(self, needle: Needle, spans: "Sequence[Sequence[int]]", backwards: bool) -> "int | None":
        """Where the first, or the last, match lies in the first span that has one. A span is an offset and a length."""
        for offset, length in spans:
            index = needle.find(self.read(offset, length + _ROOM_FOR_COLOURS), length, backwards)
            if index >= 0:
                return offset + index
        return None


def require_file(status: os.stat_result) -> os.stat_result:
    if not stat.S_ISREG(status.st_mode):
        raise NotAFile(status.st_mode)
    return status
