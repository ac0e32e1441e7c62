"""Wording an error so that the fact comes first: a row has room for about 40 characters of it."""

import re

from slurmtui.causes.message import is_banner, message_of
from slurmtui.causes.rule import WRAPPER, Rule, compiled

ROW = 40

_NAME = r"['\"‘`]?([^\s'\"‘’`:,;]{1,200})['\"’`]?"
# For each cause: a word that the message must have, a pattern, and how to say what it finds.
_REWORDINGS = {
    "missing-software": (
        ("No module named", rf"No module named {_NAME}", r"no module \1"),
        ("import name", rf"cannot import name {_NAME} from {_NAME}", r"cannot import \1 from \2"),
        ("package called", rf"no package called {_NAME}", r"no package \1"),
        ("Package", rf"Package {_NAME} not found", r"no package \1"),
        ("shared object", r"([^\s/:]{1,80}): cannot open shared", r"no library \1"),
        ("undefined symbol", r"undefined symbol: (\S+)", r"undefined symbol \1"),
        ("version", rf"version {_NAME} not found", r"no \1 on the node"),
        ("unknown", rf"are unknown: +{_NAME}", r"no module \1"),
        ("as requested", rf"cannot be loaded as requested: +{_NAME}", r"cannot load module \1"),
        ("modulefile", rf"modulefile for {_NAME}", r"no module \1"),
        ("environment", r"conda environment: (\S+)", r"no conda environment \1"),
        ("conda", r"conda (?:init|activate)", "conda activate needs conda init"),
        ("@INC", r"Can't locate (\S+)", r"no Perl module \1"),
        ("not found", r"([^\s:]{1,200}): (?:[Cc]ommand )?not found", r"\1: command not found"),
        ("executable", rf"{_NAME}: executable file not found", r"\1: command not found"),
        ("executable", r"access executable\W{1,5}(\S+)", r"\1: command not found"),
        ("run program", rf"Cannot run program {_NAME}", r"\1: command not found"),
        ("No such file", rf"No such file or directory: {_NAME}", r"\1: command not found"),
        ("activate", r"(\S{1,200}activate): No such", r"missing \1"),
        ("No such file", rf"{_NAME}: No such file", r"\1: command not found"),
        ("function", rf"Undefined function (?:or variable )?{_NAME}", r"no function \1"),
    ),
    "exception": (
        ("attribute", rf"{_NAME}(?: object)? has no attribute {_NAME}", r"no attribute '\2' in \1"),
        ("keyword", rf"(\S{{1,80}}) got an unexpected keyword argument {_NAME}", r"unexpected argument '\2' to \1"),
        ("required", r"(\S{1,80}) missing \d+ required [\w-]+ arguments?: (.*)", r"missing argument \2 to \1"),
        ("required", r"the following arguments are required: (.*)", r"missing argument \1"),
        ("function", rf"Unrecognized function or variable {_NAME}", r"no function or variable \1"),
        ("panicked", r"panicked at '(.*)', ", r"\1"),
        ("bounds values", r"Out of bounds values *: *(\d+)", r"check failed: \1 values out of bounds"),
        ("rule", r"Error (?:in|executing) rule (\w+)", r"rule \1 failed"),
        ("process", r"Error executing process > '(?:[\w:]*:)?([^']*)'", r"process \1 failed"),
        ("MPI_", r"(?i)(MPI_Abort)\b", r"stopped by \1"),
        ("MPI_", r"Fatal error in (P?MPI_\w+): Other MPI error", r"\1 failed: other MPI error"),
        ("MPI_", r"Fatal error in (P?MPI_\w+): ([^,]*)", r"\2 in \1"),
        ("Command", r"Command '\W{0,2}([^\s',]+).{0,900} (?:returned non-zero|died with) (.*)", r"\1 failed: \2"),
    ),
    "crash": (("Assertion", r"Assertion [`'‘](.*)['’] failed", r"assertion failed: \1"),),
    "launch": (
        ("launched using", r"direct launched using", "MPI has no PMI support for srun"),
        ("", r"(?:submission failed|Unable to \w+ (?:step|resources)[^:]{0,30}|launch for [^:]{0,80}): (.*)", r"\1"),
    ),
}
_QUOTED = r"(?:(?<!\w)|(?<= b))['\"‘\[]([^'\"‘’\[\]]{1,400})['\"’\]]"
_BARE_PATH = (
    r"(?<![^\s=(:])(?:[~.\w$-]{0,80}/[^\s:,;'\"()]{1,400}|[\w-]{1,120}(?:\.[\w-]{1,40}){0,6}\.[A-Za-z]\w{0,7}\b)"
)
_BEFORE_REASON = r"(?<!\S)([^\s:'\"‘’]{1,400})(?:: | \()(?:No such file|Permission denied)"
_SOURCE_FILE = r"\.(?:[cChf]|cpp|cc|cxx|hpp|[fF]90|F|rs|go|cu)$"
_EXCEPTION = r"(?:\w{1,60}\.){0,9}(_?[A-Z]\w{0,60}(?:Error|Exception)|Exception|Error)(?:\(\w+\))?: "
# These names say what the message leaves out.
_TELLING_NAMES = ("KeyError", "NotImplementedError", "ZeroDivisionError", "NoSuchElementException")
_SUBJECT = (
    r"((?:[\w-]{1,20}: )?(?:[\w./-]|::){13,120}(?:\([^()]{0,120}\))?|(?:\w+ )?[\w:]{1,80}\([^()]{0,120}\))"
    r" ?: +(?=\S+ \S+ \S)"
)


def summarise(text: str, rule: Rule) -> str:
    text = _untangled(text)
    for word, pattern, wording in _REWORDINGS.get(rule.cause, ()):
        found = compiled(pattern).search(text) if word in text else None
        if found:
            return _short_paths(found.expand(wording))
    if rule.rank == WRAPPER and is_banner(text):
        return f"gave no reason: {text.strip(' -=*!<>:')}"
    message = _without_name(_without_labels(text))
    about_a_path = _about_a_path(message, rule.cause)
    if about_a_path:
        return about_a_path
    message = _short_paths(" ".join(message.split()))
    if len(message) > ROW:
        message = compiled(r"^(?:There (?:is|are|was|were)|The) (?=\w)").sub("", message)
    if rule.cause == "missing-file":
        return message  # "No such file" alone would have no subject.
    return _subject_last(message) or _phrase_first(message, rule)


def _without_labels(text: str) -> str:
    """A label stays when the message is too short to say whose error it is: `CUDA error: unknown error`."""
    message = message_of(text) or text.strip(" -=*!<>:")
    label = compiled(r"[A-Z]{2,12} error: $").search(text.removesuffix(message)[-20:])
    return label[0] + message if label and message.count(" ") < 2 else message


def _untangled(text: str) -> str:
    """One rank's exception, out of a line that several have written into."""
    if text.count("Error") + text.count("Exception") == 0:
        return text
    text = compiled(r"\b([A-Z]\w{2,40}?(?:Error|Exception))\1+(?:: )+").sub(r"\1: ", text)
    glued = compiled(r"[)\]'\"]([A-Z][a-z]\w{0,40}(?:Error|Exception): )").search(text)
    if glued and not compiled(_EXCEPTION).match(text):
        text = text[glued.start(1) :]
    named = compiled(_EXCEPTION).match(text)
    if named is None:
        return text
    message = compiled(r"\[rank\d+\]:|Traceback \(most|  File \"").split(text[named.end() :])[0]
    message = message.split(named[0])[0] or message
    once = (message + message).find(message, 1)  # Where a text that is all repeats begins again.
    return named[0] + (message[:once] if once > 3 else message)


def _without_name(message: str) -> str:
    """An exception's name stays only where the message alone would not say what happened."""
    for _ in range(3):
        named = compiled(_EXCEPTION).match(message)
        if named is None:
            break
        rest = compiled(r"^\[Errno -?\d+\] ").sub("", message[named.end() :].strip())
        fits = len(named[1]) + 2 + len(rest) <= ROW
        speaks = len(compiled(r"[A-Za-z]{2,}").findall(rest)) >= 3 and " " in rest
        if named[1] in _TELLING_NAMES or fits or not (speaks or compiled(_EXCEPTION).match(rest)):
            return f"{named[1]}: {rest}"
        message = rest if compiled(_EXCEPTION).match(rest) else _without_labels(rest.removeprefix("('"))
    return message


def _about_a_path(message: str, cause: str) -> str:
    if cause == "missing-file" and not compiled(r"(?i)\bcreate |^invalid ").search(message):
        lead = "missing "
    elif cause == "permission" and "permission denied" in message.lower():
        lead = "permission denied: "
    else:
        return ""
    path = _path_in(message)
    return lead + _path_end(path, ROW - len(lead)) if path else ""


def _path_in(message: str) -> str:
    """The path that a message is about: the one before its reason, a quoted one, or any other."""
    message = compiled(r"^\S+: (?:line )?\d+: (?=\S+: )").sub("", message)  # The shell names its script first.
    quoted = [each for each in compiled(_QUOTED).findall(message) if not each.startswith(("Errno", "No such"))]
    bare = [each.rstrip(".") for each in compiled(_BARE_PATH).findall(message)]
    before_reason = compiled(_BEFORE_REASON).findall(message)
    paths = [each for each in quoted + before_reason if "/" in each or "." in each]
    paths += [each for each in bare if not compiled(_SOURCE_FILE).search(each) and each != "I/O"]
    names = quoted + [each for each in before_reason if not each.endswith("Error")]
    return str(next(iter(paths + names), ""))


def _path_end(path: str, room: int) -> str:
    """As many of the last folders as fit, and always the name."""
    if len(path) <= room:
        return path
    parts = path.rstrip("/").split("/")
    end = parts.pop()
    while parts and len(parts[-1]) + len(end) + 3 <= room:
        end = f"{parts.pop()}/{end}"
    return f"…/{end}" if parts else end


def _short_paths(message: str) -> str:
    if "/" not in message or len(message) <= ROW:
        return message
    return compiled(r"(?<![\w:/.-])[\w.~-]{0,80}(?:/[\w.+@=-]{0,120}){2,40}").sub(_name_only, message)


def _name_only(path: re.Match[str]) -> str:
    return _path_end(path[0], 16)


def _subject_last(message: str) -> str:
    """A long name of a routine or a file would use up the row."""
    if len(message) <= ROW:
        return ""
    subject = compiled(_SUBJECT).match(message)
    if subject is None or subject[1].endswith(("Error", "Exception")):
        return ""
    return f"{message[subject.end() :]} ({subject[1]})"


def _phrase_first(message: str, rule: Rule) -> str:
    """Begin at the clause that names the cause, if the row would end before it."""
    phrases = rule.phrases.split("|") if rule.cause != "exception" else ["converge"]
    letters = compiled(r"[^a-z]").sub(" ", message.encode("ascii", "replace").decode().lower())
    spans = [(letters.find(phrase), len(phrase)) for phrase in phrases if phrase in letters]
    if not spans or min(start + length for start, length in spans) <= ROW:
        return message
    start, length = min(spans)
    clause = max(message.rfind(mark, 0, start) + len(mark) for mark in (": ", ", ", ". ", "; ", " (", "] ", " '"))
    if clause < 2 or start + length - clause > ROW:
        # Keep the few words before it that fit: they may hold a "not".
        clause = message.find(" ", max(0, start + length - ROW + 4), start) + 1
        return f"…{message[clause:]}" if clause else message
    return message[clause:]
