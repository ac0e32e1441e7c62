"""The files by which a plain `sbatch` records, and the lines that a user's shells need to find them."""

import os
import re
import shlex
import sys
from collections.abc import Mapping
from contextlib import suppress

import platformdirs

from slurmtui.system.errors import Refused

_BEGIN, _END = "# >>> slurmtui setup >>>", "# <<< slurmtui setup <<<"
_MADE = " (it made this file)"
_BLOCK = re.compile(rf"\n?^{_BEGIN}(?P<made>.*)\n(?:.*\n)*?{_END}$\n?", re.MULTILINE)
_BASH_LOGIN = (".bash_profile", ".bash_login", ".profile")  # bash reads only the first that exists.
_TCSH = (".tcshrc", ".cshrc")  # Likewise.
_OWN_FILES = ("bin/sbatch", "setup.sh", "setup.csh", "completion.bash", "completion.zsh", "completion.tcsh")

_SBATCH = r"""#!/bin/bash -p
# Written by `slurmtui setup`. It records each submission, and submits it all the same when slurmtui cannot run.
set +o posix
real=
IFS=: read -r -a folders <<<"$PATH"
for folder in "${{folders[@]}}"; do
    if [[ -f $folder/sbatch && -x $folder/sbatch && ! $folder/sbatch -ef $0 && $folder != */stand-in ]]; then
        real=$folder/sbatch
        break
    fi
done
if [[ -z $real ]]; then
    echo "sbatch: command not found" >&2
    exit 127
fi
{python} -V >/dev/null 2>&1 || exec -a sbatch "$real" "$@"

# The job gets the variables that this script was given, and bash has changed some.
exec {{given}}< <(
    LC_ALL=C
    while IFS= read -r -d '' pair; do printf '%s\0' "$pair"; done </proc/self/environ 2>/dev/null
)
exec {python} {flags} -c '
import gc, os, sys
gc.disable()
real = sys.argv.pop(1)
try:
    import slurmtui.cli.sbatch
    from slurmtui.cli.main import from_launcher
except BaseException:
    os.execv(real, sys.argv[4:])
from_launcher()
' "$real" "$given" "$!" "$0" sbatch "$@"
"""
_FOR_SH = """# Written by `slurmtui setup`, for bash and zsh.
case $PATH in {bin}:*) ;; *) PATH={bin}:$PATH ;; esac
export PATH
case $- in *i*)
    if [ -n "${{BASH_VERSION-}}" ]; then . {folder}/completion.bash; fi
    if [ -n "${{ZSH_VERSION-}}" ] && command -v compdef >/dev/null; then eval "$(cat {folder}/completion.zsh)"; fi
esac
"""
_FOR_CSH = """# Written by `slurmtui setup`, for tcsh.
if ( "$path[1]" != {bin} ) set path = ( {bin} $path:q )
if ( $?prompt && $?tcsh ) source {folder}/completion.tcsh
"""


def data_folder() -> str:
    return platformdirs.user_data_dir("slurmtui")


def recording_sbatch() -> str:
    return os.path.join(data_folder(), "bin", "sbatch")


def wanted_files(completions: Mapping[str, str]) -> dict[str, str]:
    """Each file that setting up writes, with all its new text. `completions` are by shell."""
    folder = data_folder()
    if re.search(r"[:!\n]", folder):
        raise Refused(f"{folder} cannot go on a PATH; set XDG_DATA_HOME to another folder")
    names = {"folder": shlex.quote(folder), "bin": shlex.quote(f"{folder}/bin")}
    flags = "-I" if sys.prefix != sys.base_prefix else "-EP"
    files = {
        recording_sbatch(): _SBATCH.format(python=shlex.quote(sys.executable), flags=flags),
        f"{folder}/setup.sh": _FOR_SH.format(**names),
        f"{folder}/setup.csh": _FOR_CSH.format(**names),
        **{f"{folder}/completion.{shell}": text for shell, text in completions.items()},
    }
    for path in _start_up_files():
        text = read_text(path)
        if text is None or not _BLOCK.search(text) or source_line(path) not in text:
            mark = _BEGIN + (_MADE if text is None else "")
            before = "" if text is None else _BLOCK.sub("", text) + "\n"
            text = f"{before}{mark}\n{source_line(path)}\n{_END}\n"
        files[path] = text
    return files


def source_line(start_up_file: str) -> str:
    if os.path.basename(start_up_file) in (*_TCSH, ".login"):
        file = shlex.quote(f"{data_folder()}/setup.csh")
        return f"if ( -r {file} ) source {file}"
    file = shlex.quote(f"{data_folder()}/setup.sh")
    return f"if [ -r {file} ]; then . {file}; fi"


def undone_files() -> dict[str, str | None]:
    """Each file that undoing changes, with its text as it was. None for one that goes."""
    files: dict[str, str | None] = {f"{data_folder()}/{name}": None for name in _OWN_FILES}
    for path in (*_paths(".bashrc", *_BASH_LOGIN, *_TCSH, ".login"), *_zsh_paths()):
        text = read_text(path) or ""
        if block := _BLOCK.search(text):
            before, after = text[: block.start()], text[block.end() :]
            rest = before + ("\n" if before and after and not before.endswith("\n") else "") + after
            files[path] = None if block["made"] and not rest else rest
    return files


def _start_up_files() -> list[str]:
    """Those of the user's login shell, and of any other that they have set up."""
    shell = os.path.basename(os.environ.get("SHELL", ""))
    files = []
    if shell not in ("zsh", "tcsh", "csh") or any(map(os.path.exists, _paths(".bashrc", *_BASH_LOGIN))):
        files += [*_paths(".bashrc"), next(filter(os.path.exists, _paths(*_BASH_LOGIN)), *_paths(".profile"))]
    if shell == "zsh" or any(map(os.path.exists, _zsh_paths())):
        files += _zsh_paths()
    if shell in ("tcsh", "csh") or any(map(os.path.exists, _paths(*_TCSH))):
        files.append(next(filter(os.path.exists, _paths(*_TCSH)), *_paths(".tcshrc")))
        files += filter(os.path.exists, _paths(".login"))
    return files


def _paths(*names: str) -> list[str]:
    return [os.path.expanduser(f"~/{name}") for name in names]


def _zsh_paths() -> list[str]:
    """Scripts read only the first. The second comes after any `module load` that puts Slurm on the PATH."""
    folder = os.environ.get("ZDOTDIR") or os.path.expanduser("~")
    return [f"{folder}/.zshenv", f"{folder}/.zshrc"]


def read_text(path: str) -> str | None:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except FileNotFoundError:
        return None
    except OSError as error:
        raise Refused(f"cannot read {path}: {error.strerror}") from error


def write_files(files: Mapping[str, str | None]) -> None:
    for path, text in files.items():
        try:
            if text is None:
                os.unlink(path)
            else:
                _replace(path, text)
        except OSError as error:
            raise Refused(f"cannot change {path}: {error.strerror}") from error
    for folder in (f"{data_folder()}/bin", data_folder()):
        with suppress(OSError):  # Only when it is empty.
            os.rmdir(folder)


def _replace(path: str, text: str) -> None:
    """Whole or not at all, since a full home must not cut a start-up file short. A link stays a link."""
    target = os.path.realpath(path)
    usual_mode = 0o755 if path == recording_sbatch() else 0o644
    mode = os.stat(target).st_mode & 0o777 if os.path.exists(target) else usual_mode
    os.makedirs(os.path.dirname(target), exist_ok=True)
    draft = f"{target}.slurmtui-new"
    try:
        with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            os.fchmod(file.fileno(), mode)
            file.write(os.fsencode(text))
        os.replace(draft, target)
    finally:
        with suppress(OSError):
            os.unlink(draft)
