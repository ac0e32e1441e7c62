"""Starting the system's ssh, and the helper at its far end."""

import binascii
import os
import re
import subprocess
import zlib
from functools import cache

from slurmtui.system.errors import BadInput, LinkDown

# In the order of their imports.
_MODULES = (
    *("system/errors", "system/open_file", "system/programs", "system/children", "system/local_machine"),
    *("system/local_files", "remote/frames", "remote/helper"),
)
_LOADER = """
import sys, types
if sys.version_info < (3, 6):
    sys.exit("its python3 is older than 3.6")
for name, source in SOURCES:
    module = sys.modules[name] = types.ModuleType(name)
    exec(compile(source, name, "exec"), vars(module))
module.main()
"""
# The helper goes in the command, since sshd takes input only a round trip later. As a variable, it stays out of `ps`.
# The user's shell reads this, be it bash, tcsh or fish, so it has no ! or backslash, and no quote of the outer kind.
_START = (
    "exec /bin/sh -c '"
    "p=$(command -v python3 || command -v /usr/libexec/platform-python"
    ' || "$SHELL" -lc "command -v python3" </dev/null 2>/dev/null | tail -n 1); '
    'test -x "$p" || {{ echo "it has no python3" >&2; exit 127; }}; '
    'export SLURMTUI_HELPER={helper}; exec "$p" -I -S -c "import binascii,os,sys,zlib;'
    'exec(zlib.decompress(binascii.a2b_base64(os.environ.pop(sys.argv[1]))))" SLURMTUI_HELPER slurmtui-helper'
    "'"
)
# What a host's entry may set up for interactive logins. None of these is one of ssh's checks.
_OPTIONS = ("-T", "-x", "-o", "RemoteCommand=none", "-o", "ClearAllForwardings=yes")
_DOCSTRING = re.compile(r'^( *)""".*?"""$', re.MULTILINE | re.DOTALL)
_COMMENT = re.compile(r"(?:^ *|  )# .*", re.MULTILINE)
CONNECT_TIMEOUT = 15
_HOST = re.compile(r"[\w\[][\w.@%:/\[\]+-]*", re.ASCII)
_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
# These come before any login is tried, so another attempt cannot lock the account.
_UNREACHABLE = re.compile("connect to host|Could not resolve hostname|stdio forwarding failed")
_NO_BANNER = re.compile("(kex|ssh)_exchange_identification|during banner exchange")
_LOGIN_FAILED = re.compile("would prompt|Permission denied|[Aa]uthentication fail|[Hh]ost key")


def check_host(host: str) -> str:
    if len(host) > 255 or not _HOST.fullmatch(host):
        raise BadInput(f"{host[:60]!r} is not a host, such as tycho or ada@login.example.org")
    return host


def without_prose(source: str) -> str:
    """The helper then fits in the 14 KB that a new TCP connection sends without waiting."""
    return _COMMENT.sub("", _DOCSTRING.sub(r'\1""', source))


@cache
def helper_program() -> str:
    sources = [(package, "") for package in ("slurmtui", "slurmtui.system", "slurmtui.remote")]
    for module in _MODULES:
        with open(f"{_PACKAGE}/{module}.py", encoding="utf-8") as file:
            sources.append((f"slurmtui.{module.replace('/', '.')}", without_prose(file.read())))
    packed = zlib.compress(f"SOURCES = {sources!a}{_LOADER}".encode())
    return binascii.b2a_base64(packed, newline=False).decode()


def start_ssh(host: str, may_prompt: bool, others_wait: bool) -> "subprocess.Popen[bytes]":
    options, variables = list(_OPTIONS), dict(os.environ)
    if may_prompt and others_wait and _may_be_timed(host):
        options += ["-o", f"ConnectTimeout={CONNECT_TIMEOUT}"]
    if not may_prompt:
        options += ["-o", "BatchMode=yes", "-o", f"ConnectTimeout={CONNECT_TIMEOUT}"]
        # As a master, ssh would throw away what a jump host says, and a refusal there would pass for an outage.
        options += ["-o", "ControlMaster=no", "-o", "ControlPersist=no"]
        variables |= {"SSH_ASKPASS": f"{_PACKAGE}/remote/no-prompt", "SSH_ASKPASS_REQUIRE": "force"}
        variables.setdefault("DISPLAY", "none")  # Before 8.4, ssh uses that program only if there is a display.
    words = ["ssh", *options, "--", host, _START.format(helper=helper_program())]
    pipe = subprocess.PIPE
    try:
        return subprocess.Popen(
            words, bufsize=0, stdin=pipe, stdout=pipe, stderr=pipe, env=variables, start_new_session=not may_prompt
        )
    except OSError as error:
        raise LinkDown(f"cannot run ssh to reach {host}: {error.strerror}") from error


def _may_be_timed(host: str) -> bool:
    """Not if the user has set a timeout, nor behind a proxy, where it would run during the proxy's own prompts."""
    try:
        config = subprocess.run(["ssh", "-G", "--", host], stdin=subprocess.DEVNULL, capture_output=True).stdout
    except OSError:  # The login meets it too, and reports it.
        return False
    return not re.search(rb"(?m)^(connecttimeout [0-9]|proxyjump |proxycommand )", config)


def never_reached_a_login(complaints: str) -> bool:
    if _LOGIN_FAILED.search(complaints):
        return False
    # A proxy that ends without saying why may have been refused.
    through_a_proxy = "UNKNOWN port 65535" in complaints
    return bool(_UNREACHABLE.search(complaints) or (_NO_BANNER.search(complaints) and not through_a_proxy))
