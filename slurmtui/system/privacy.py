"""Keeping passwords and tokens out of what is stored, shown or sent. `is_secret` decides, and `Hider` applies it."""

import os
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, islice

from slurmtui.system.secret_kinds import Says, Secret, by_name, by_shape, looks_random, may_name_a_secret, name_says

SHORTEST = 8  # A shorter value, such as "1" or "true", also turns up by chance in other text.
_MOST_SOUGHT = 200  # Each known value costs a pass over the text.
_LONGEST_RESCANNED = 200
_LONGEST_SHOWN = 300  # Of a word in a command.

# `re` compiles these when they are first used. No group is possessive: Python 3.11.2 gets those wrong.
_PLACEHOLDER = r"\{secret:(\w+)\}"
_COLOUR = r"\x1b\[[0-9;:]*[mK]"
_OPTION = r"(--?[A-Za-z][\w.-]{0,99}+)(?:[ \t]|\\\n)+(?![-\s\\])"  # --name value
_ASSIGNMENT = r"""([\w.-]{1,100}+)(?:=|\\?["']:[ ]*+|:[ ])"""  # name=value, "name": value, Header-Name: value
_SETENV = r"setenv[ \t]++(\w{1,100}+)[ \t]++"
_NAME = rf"(?<![\w.{{$-])(?:{_OPTION}|{_ASSIGNMENT}|{_SETENV})"
_QUOTED = r"""(?:'[^']*'|"(?:[^"\\]|\\.)*")+"""
# A comma ends a value only where a list such as that of --export goes on.
_INNER_COMMA = r",(?!\w++=|[A-Z_][A-Z_0-9]*+(?![^,\s])|\s|$)"
_UNQUOTED = rf"""(?:\\["'])?((?:[^\s'"\\,;&|<>()]|\\[^"'\n]|{_INNER_COMMA})+)"""
# As in programs and settings: name = value, env["name"] = value, name: str = value, name <- value, name: value
_SETTING = (
    r"""(?<![\w.$-])(?<!\$\{)([\w.-]{1,100}+)(?:\\?["']\]{0,2}|: [\w\[\]| ]{1,30}(?= = ))?"""
    r"""([ \t]{1,80}+(?:=>|[:?]?=(?!=)|<-|:(?= ))|[:=](?=[ \t])|(?<=\])=(?!=))[ \t]*+"""
)
_STRING = r"""[rbu]?(\\?"{3}|'{3}|\\?["'])((?:\\.|[^\\\n]){0,4096}?)\1"""
_WORDS = r"[^\s#]\S{0,4095}+(?: [^\s#]\S{0,99}+){0,12}"  # Up to the end of the line, or a comment.
_CODE = (
    r"[$`{\[(<|>'\"]|%\(|![A-Za-z]+ "  # A reference, a collection or a block.
    r"|[A-Za-z_][\w.]*(?:[(\[]|\):?$)"  # A call, or the end of one.
    r"|[A-Za-z_]+(?:[._][A-Za-z_]+)+[,;)]*$"  # A variable.
    r"|.* (?:if|or|[+=%]) |\w+, "  # An expression.
)
_REST_OF_WORD = rf"(?:[^,]|{_INNER_COMMA})*"


def is_secret(name: str, value: str, certain: bool = False) -> bool:
    """Whether the value of a variable or an option is a secret, or holds one. `certain` leaves out all guesses."""
    return by_name(name, value, certain) or any(_find(value, certain))


def _find(text: str, certain: bool) -> Iterator[Secret]:
    yield from by_shape(text)
    if "=" not in text and " " not in text and ":" not in text:
        return
    if may_name_a_secret(text):
        yield from _find_in_commands(text, certain)
        yield from _find_in_settings(text, certain)


def _find_in_commands(text: str, certain: bool) -> Iterator[Secret]:
    done = 0
    for named in re.finditer(_NAME, text):
        name = named[1] or named[2] or named[3]
        if named.start() < done or name_says(name) is Says.NOTHING:
            continue
        if named[0].endswith(": ") and not re.search(r"""-|["']""", named[0]):
            continue  # Prose, as in "invalid token: expected a number".
        start, end = _value_at(text, named.end())
        value = text[start:end]
        is_expanded = value.startswith(("$", "`")) and text[start - 1] != "'"
        if not is_expanded and value not in ("Bearer", "Basic", "token", "Token") and by_name(name, value, certain):
            yield Secret(start, end, name)
            done = end
        elif len(value) > _LONGEST_RESCANNED:  # Or key=key=key=... would take quadratic time.
            done = end


def _find_in_settings(text: str, certain: bool) -> Iterator[Secret]:
    done = 0
    for named in re.finditer(_SETTING, text):
        name, has_colon = named[1], named[2].strip() == ":"
        if named.start() < done or name_says(name) is Says.NOTHING:
            continue
        before = text[max(0, named.start() - 80) : named.start()].rpartition("\n")[2]
        may_be_prose = has_colon and bool(before.strip(" \t-#{\"'"))  # As in "unexpected token: foo".
        if string := re.compile(_STRING).match(text, named.end()):
            start, end = string.span(2)
            hides = not re.match(r"\$[\w{(]|\{", string[2]) and by_name(name, string[2], certain or may_be_prose)
        elif rest := re.compile(_WORDS).match(text, named.end()):
            start = rest.start()
            end = start + _bare_secret_length(name, rest[0], named[2], certain or may_be_prose)
            hides = end > start
            if len(rest[0]) > _LONGEST_RESCANNED:
                done = start + len(rest[0].partition(" ")[0])
        else:
            continue
        if hides:
            yield Secret(start, end, name)
            done = end


def _bare_secret_length(name: str, rest: str, sign: str, certain: bool) -> int:
    """How much of the rest of a line is a secret without quotes, as INI and YAML have them."""
    word, _, others = rest.partition(" ")
    if re.match(_CODE, rest) or word.rstrip(",") in (name.rpartition(".")[2].lstrip("_"), "str", "bytes"):
        return 0
    if not others or (sign.endswith(" =") and name_says(name) is Says.PASSWORD and "(" not in others):
        return len(rest) if by_name(name, rest, certain) else 0
    # More words follow, so it is a sentence unless the first is like no word.
    word = word.rstrip(",;.")
    return len(word) if looks_random(word) and by_name(name, word, certain) else 0


def _value_at(text: str, start: int) -> tuple[int, int]:
    """Where the value is in shell text, without its quotes."""
    if quoted := re.compile(_QUOTED, re.DOTALL).match(text, start):
        return start + 1, quoted.end() - 1
    if unquoted := re.compile(_UNQUOTED).match(text, start):
        return unquoted.span(1)
    return start, start


def _find_in_words(words: Sequence[str], certain: bool) -> list[list[Secret]]:
    found = [list(_find_in_word(before, word, certain)) for before, word in zip(["", *words], words, strict=False)]
    # Some are known only by the words before them, as in `sshpass -p`.
    starts = [0, *accumulate(len(word) + 1 for word in words)]
    at = 0
    for start, end, name in sorted(by_shape(" ".join(words)), key=lambda secret: secret.start):
        while starts[at + 1] <= start:
            at += 1
        if end < starts[at + 1]:
            found[at].append(Secret(start - starts[at], end - starts[at], name))
    return found


def _find_in_word(before: str, word: str, certain: bool) -> Iterator[Secret]:
    """Unlike shell text, a word tells where its value ends, whatever characters that has."""
    yield from _find(word, certain)
    name, equals, value = word.partition("=")
    if before.startswith("-") and "=" not in before and not word.startswith("-") and _is_given(before, word, certain):
        yield Secret(0, len(word), before)
    # `TOKEN=x python train.py` is a command.
    elif equals and re.fullmatch(r"[\w.+-]+", name) and (name.startswith("-") or " " not in value):
        value = re.findall(_REST_OF_WORD, value)[0]
        if _is_given(name, value, certain):
            yield Secret(len(name) + 1, len(name) + 1 + len(value), name)
    if word.startswith("--export=") or before == "--export":
        for item in re.finditer(rf"""\b(\w++)=(?!['"])({_REST_OF_WORD})""", word.removeprefix("--export=")):
            if _is_given(item[1], item[2], certain):
                shift = len("--export=") if word.startswith("--export=") else 0
                yield Secret(item.start(2) + shift, item.end(2) + shift, item[1])


def _is_given(name: str, value: str, certain: bool) -> bool:
    return by_name(name, value, certain) and not re.fullmatch(r"\$\{?[A-Z_][A-Z_0-9]*\}?", value)


class Hider:
    """Puts `{secret:NAME}` in place of secrets, and keeps their values in `secrets`, from which `reveal` undoes it.

    NAME is the variable that holds the value, or else a name that the environment does not have. Use one Hider for
    all the parts of a job, so that a name means the same in each. Placeholders that are already there stay.
    """

    def __init__(self, environment: Mapping[str, str], certain: bool = False) -> None:
        self.secrets: dict[str, str] = {}
        self._environment, self._certain = environment, certain
        self._secret_variables = secrets_in(environment, certain)
        self._sought = dict.fromkeys(value for value in self._secret_variables.values() if len(value) >= SHORTEST)
        self._names: dict[str, str] = {}  # By value.
        self._taken = set(environment)
        self._tries: Counter[str] = Counter()

    def words(self, words: Sequence[str]) -> list[str]:
        """For a list of arguments. Any of them may be shell text, as that of --wrap is."""
        found = [self._note(*pair) for pair in zip(words, _find_in_words(words, self._certain), strict=True)]
        return [self._replace(word, places) for word, places in zip(words, found, strict=True)]

    def text(self, text: str) -> str:
        """For shell text, and any other."""
        return self._replace(text, self._note(text, _find(text, self._certain)))

    def output(self, output: bytes) -> bytes:
        """For what a program prints. A colour can stand between a secret and its name, and is then dropped."""
        hidden = self.text(os.fsdecode(output))
        if "\x1b" in hidden:
            plain = re.sub(_COLOUR, "", hidden)
            if (plain_hidden := self.text(plain)) != plain:
                hidden = plain_hidden
        return os.fsencode(hidden)

    def variables(self) -> dict[str, str | None]:
        """The environment, with None for each variable that holds a secret. Ask last: arguments can show one up."""
        kept: dict[str, str | None] = {}
        sought = list(islice(self._sought, _MOST_SOUGHT))
        for name, value in self._environment.items():
            hidden = name in self._secret_variables or name in self.secrets or any(each in value for each in sought)
            kept[name] = None if hidden else value
        return kept

    def _note(self, text: str, found: Iterable[Secret]) -> list[Secret]:
        """Remember what was found, so that it is also hidden where nothing gives it away."""
        self._taken.update(hidden_names(text))
        places = [place for place in found if "{secret:" not in text[place.start : place.end]]
        for start, end, _ in places:
            # A plain word, as in `--password postgres`, is likely to mean something else in other places.
            if end - start >= SHORTEST and not (text[start:end].isalpha() and text[start:end].islower()):
                self._sought[text[start:end]] = None
        return places

    def _replace(self, text: str, found: list[Secret]) -> str:
        for value in islice(self._sought, _MOST_SOUGHT):
            start = text.find(value)
            while start >= 0:
                found.append(Secret(start, start + len(value), "SECRET"))
                start = text.find(value, start + len(value))
        pieces, done = [], 0
        for start, end, name in _merged(found):
            if "{secret:" in text[start:end] or text.endswith("{secret:", 0, start):
                continue
            pieces += [text[done:start], f"{{secret:{self._name(text[start:end], name)}}}"]
            done = end
        return "".join([*pieces, text[done:]])

    def _name(self, value: str, called: str) -> str:
        if value not in self._names:
            name = self._holder(value, called) or self._new_name(called)
            self._names[value], self.secrets[name] = name, value
        return self._names[value]

    def _holder(self, value: str, called: str) -> str | None:
        # A short value may be in an ordinary variable by chance.
        variables = self._environment if len(value) >= SHORTEST else self._secret_variables
        holders = [name for name, held in variables.items() if held == value and name.isidentifier() and name != "_"]
        return min(holders, key=lambda name: (name != called, name not in self._secret_variables), default=None)

    def _new_name(self, called: str) -> str:
        name = stem = re.sub(r"[^A-Za-z0-9]+", "_", called).lstrip("_0123456789").upper() or "SECRET"
        while name in self._taken:
            self._tries[stem] += 1
            name = f"{stem}_{self._tries[stem] + 1}"
        self._taken.add(name)
        return name


def _merged(found: list[Secret]) -> list[Secret]:
    """In order, with those that overlap as one. Of two in the same place, the first that was found gives the name."""
    merged: list[Secret] = []
    for place in sorted(found, key=lambda place: (place.start, -place.end)):
        if merged and place.start < merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(place.end, merged[-1].end))
        else:
            merged.append(place)
    return merged


def secrets_in(environment: Mapping[str, str], certain: bool = False) -> dict[str, str]:
    return {name: value for name, value in environment.items() if is_secret(name, value, certain)}


def reveal(text: str, secrets: Mapping[str, str]) -> str:
    return re.sub(_PLACEHOLDER, lambda found: secrets.get(found[1], ""), text)


def hidden_names(text: str) -> list[str]:
    return re.findall(_PLACEHOLDER, text) if "{secret:" in text else []


far_environments: dict[str, Mapping[str, str]] = {}  # The user's variables on each host that --host has reached.


def redact(text: str) -> str:
    """Make a command line or one of Slurm's records fit to show."""
    for hider in _todays_hiders():
        text = hider.text(text)
    return text


def redacted_command(words: Sequence[str]) -> str:
    """Long words are cut only after hiding, since a secret that has lost its end is no longer recognised."""
    for hider in _todays_hiders():
        words = hider.words(words)
    return shlex.join(word[:_LONGEST_SHOWN] for word in words)


def _todays_hiders() -> list[Hider]:
    return [Hider(environment) for environment in (*far_environments.values(), dict(os.environ))]
