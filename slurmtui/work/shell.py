"""Splitting a shell script into commands, and filling in its variables. No shell is ever run."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

UNKNOWN = "\0*"  # Stands for a value that only running the script would give. No path holds a NUL.
MOST_TEXT = 256 * 1024  # What follows is data that the script carries.
_LONGEST_WORD = 8192

# Atomic groups, since Python 3.11.2 gets possessive ones wrong.
SUBSTITUTION = r"\$\((?>(?:[^()]++|\((?>(?:[^()]++|\([^()]*+\))*)\))*)\)|`[^`]*+`"
_BRACED = r"\$\{(?>(?:[^{}]++|\{[^{}]*+\})*)\}"
DOUBLE_QUOTED = rf'"(?>(?:\\.|{SUBSTITUTION}|[^"\\])*)"'
_TOKEN = re.compile(
    r"(?P<comment>#[^\n]*)"
    r"|(?P<redirect>[0-9]?(?:<<<|<<-?|>>|>&|>\||>|<)|&>>?)"
    rf"|(?P<word>(?:{SUBSTITUTION}|{_BRACED}|{DOUBLE_QUOTED}|'[^']*+'|\\.|[^\s;&|()<>\"'\\])+)"
    r"|(?P<end>&&|\|\||\|&?|[;&()\n])",
    re.DOTALL,
)
_EXPANSION = (
    r"\$(?P<plain>[A-Za-z_]\w*|[0-9@*])|\$\{(?P<braced>\w+)(?::?[-=](?P<default>(?:[^{}]|\{[^{}]*\})*))?\}"
    rf"|{_BRACED}|{SUBSTITUTION}"
)
_PIECE = rf"""(?s){_EXPANSION}|(?P<double>{DOUBLE_QUOTED})|'(?P<single>[^']*)'|\\(?P<escaped>.)"""
_MORE_OPTIONS = r'(?i)"?\$\{?\w*(?:arg|opt|flag|param)\w*(?:\[@\])?\}?"?'
_KEYWORDS = frozenset({"if", "then", "elif", "else", "while", "until", "do", "!", "{", "time"})
DECLARATIONS = frozenset({"export", "readonly", "local", "declare", "typeset"})


class ShellCommand(NamedTuple):
    words: list[str]
    redirects: list[tuple[str, str]]  # Such as ("2>", "err.log").
    documents: list[str]  # The here-documents in which the shell fills in variables.
    folder: str = ""
    quoted_documents: Sequence[str] = ()  # Those that it passes on as they are.
    starts: Sequence[int] = ()  # Of its words, in the script without its NULs and line continuations.
    lead: Sequence[str] = ()  # The operator and the keywords before its first word, such as `;` and `then`.


def split_commands(script: str) -> Iterator[ShellCommand]:
    """The commands as they are written, quotes and all."""
    text = script[:MOST_TEXT].replace("\0", "").replace("\\\n", "")
    starts: list[int] = []
    lead: list[str] = []
    command = ShellCommand([], [], [], starts=starts, lead=lead)
    on_this_line: list[ShellCommand] = []
    operator, position = "", 0
    while token := _TOKEN.search(text, position):
        position = token.end()
        if token["redirect"]:
            operator = token[0]
        elif token["word"] and operator:
            command.redirects.append((operator, token[0]))
            operator = ""
        elif token["word"] and (command.words or token[0] not in _KEYWORDS):
            command.words.append(token[0])
            starts.append(token.start())
        elif token["word"]:
            lead.append(token[0])
        elif token["end"]:
            on_this_line.append(command)
            starts, lead = [], [token[0]]
            command, operator = ShellCommand([], [], [], starts=starts, lead=lead), ""
        if token[0] == "\n":
            for each in on_this_line:
                quoted, position = _take_documents(each, text, position)
                yield each._replace(quoted_documents=quoted) if quoted else each
            on_this_line = []
    yield from (*on_this_line, command)


def _take_documents(command: ShellCommand, text: str, position: int) -> tuple[list[str], int]:
    """Read the here-documents that start at a position, and return the quoted ones and where the script goes on."""
    quoted = []
    for operator, word in command.redirects:
        if operator not in ("<<", "<<-"):
            continue
        last_line = re.sub(r"""['"\\]""", "", word)
        end = re.compile(rf"^\t*{re.escape(last_line)}$", re.MULTILINE).search(text, position)
        if end is None:  # As in the arithmetic `(( 1 << 4 ))`.
            continue
        if last_line == word:
            command.documents.append(text[position : end.start()])
        else:
            quoted.append(text[position : end.start()])
        position = end.end()
    return quoted, position


def filled_commands(script: str, folder: str, variables: Mapping[str, str]) -> Iterator[ShellCommand]:
    """The commands with their variables filled in, each with the folder that it runs in."""
    values = {**variables, "PWD": folder}
    for command in split_commands(script):
        words = [word for written in command.words for word in _fill(written, values)]
        redirects = [(operator, " ".join(_fill(written, values))) for operator, written in command.redirects]
        yield ShellCommand(words, redirects, [], values["PWD"])
        assignments = words[1:] if words and words[0] in DECLARATIONS else words
        for word in assignments:
            name, equals, value = word.partition("=")
            if not equals or not name.isidentifier():
                break
            values[name] = value
        if len(words) > 1 and words[0] in ("cd", "pushd") and UNKNOWN not in words[-1]:
            values["PWD"] = os.path.join(values["PWD"], words[-1])


def _fill(word: str, variables: Mapping[str, str]) -> list[str]:
    def fill(piece: re.Match[str]) -> str:
        part = piece.groupdict()
        if part.get("double") is not None:
            return re.sub(_EXPANSION, fill, part["double"][1:-1])
        if piece[0][0] in "'\\":
            return part["single"] or part["escaped"] or ""
        if piece[0] in ("$(pwd)", "`pwd`"):
            return variables["PWD"]
        default = UNKNOWN if part["default"] is None else re.sub(_PIECE, fill, part["default"])
        return variables.get(part["plain"] or part["braced"] or "", default)

    if len(word) > _LONGEST_WORD:
        return [UNKNOWN]
    text = re.sub(_PIECE, fill, re.sub(r"^(\w+=)?~(?=/|$)", r"\1$HOME", word))
    if len(text) > _LONGEST_WORD:
        return [UNKNOWN]
    if text == UNKNOWN and re.fullmatch(_MORE_OPTIONS, word):
        return []
    return text.split() if re.fullmatch(_EXPANSION, word) else [text]
