"""What secrets look like, and what they are called. The kinds follow the rules of gitleaks and detect-secrets.

Every `sbatch` passes through here, so a pattern is compiled only once a text holds its marker.
"""

import re
from collections.abc import Iterator
from enum import Enum
from functools import lru_cache
from typing import NamedTuple


class Secret(NamedTuple):
    start: int
    end: int
    name: str


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# A name for the kind, the prefixes that its issuer gives it, and what follows them.
_TOKENS = (
    ("HF_TOKEN", "hf_ api_org_", r"[A-Za-z0-9]{30,}"),
    ("GITHUB_TOKEN", "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", r"\w{20,}"),
    ("GITLAB_TOKEN", "glpat- gldt- glrt- glptt-", r"[\w-]{20,}(?:\.\w+)*"),
    # A run's name can start with sk- too, but has no long word.
    ("API_KEY", "sk-", r"(?=[\w-]{0,60}?[A-Za-z0-9]{20})[\w-]+"),
    ("API_KEY", "gsk_ pplx- xai- r8_ pnu_ lin_api_ sntryu_ dop_v1_", r"[A-Za-z0-9]{32,}"),
    ("NVIDIA_API_KEY", "nvapi-", r"[\w-]{20,}"),
    ("WANDB_API_KEY", "wandb_v1_", r"\w{30,}"),
    ("SLACK_TOKEN", "xoxa- xoxb- xoxe- xoxo- xoxp- xoxr- xoxs- xapp-", r"[\w-]{10,}"),
    ("AWS_ACCESS_KEY_ID", "AKIA ASIA ABIA ACCA", r"[A-Z0-9]{16}\b"),
    ("GOOGLE_API_KEY", "AIza ya29. GOCSPX-", r"[\w-]{28,}"),
    ("DATABRICKS_TOKEN", "dapi", r"[a-f0-9]{32}(?:-[0-9])?\b"),
    ("DOCKER_TOKEN", "dckr_pat_", r"[\w-]{20,}"),
    ("NPM_TOKEN", "npm_", r"[A-Za-z0-9]{36,}"),
    ("PYPI_TOKEN", "pypi-AgE", r"[\w-]{50,}"),
    ("ARTIFACTORY_TOKEN", "AKCp cmVmd", r"[A-Za-z0-9]{59,}"),
    ("VAULT_TOKEN", "hvs. hvb.", r"[\w-]{24,}"),
    ("STRIPE_KEY", "sk_live_ sk_test_ rk_live_", r"[A-Za-z0-9]{10,}"),
    ("SENDGRID_API_KEY", "SG.", r"[\w-]{22}\.[\w-]{43}"),
    ("AGE_KEY", "AGE-SECRET-KEY-1", r"[A-Z0-9]{58}"),
    ("JWT", "eyJ", r"[\w-]{10,}+\.[\w-]{10,}+\.[\w-]*"),
)
_PLAIN = r"""[^\s'"$`;&|<>]"""
_ECHOED = rf"""\becho +['"]?({_PLAIN}++)['"]? *\| *"""
_AS_A_COMMAND = r"(?<![\w=-])(?<! -\w )"  # Not a job's name, as in `sbatch -J login -p gpu`.
_UP_TO_AN_OPTION = r"(?:sh|dump|import)? [^\n|;]{0,200}?(?<= )"  # mongosh and mysqldump count too.
# Programs that take a password after one letter, and what stands before it.
_PASSWORD_OPTIONS = (
    ("login", "-p +"),  # docker, apptainer, synapse and others.
    ("mongo", "-p +"),
    ("mysql", "-p"),
    ("redis-cli", "-a +"),
    ("unzip", "-P +"),
    ("lftp", r"""-u +['"]?[\w.@-]{1,64},"""),
    ("smbclient", r"""-U +['"]?[\w.@/-]{1,64}%"""),
)
# A name, a marker, and a pattern whose group is the secret: these are known by where they stand.
_PLACES = (
    ("URL_PASSWORD", "://", r"""://[^/\s:@'"]*+:(?![$`])([^/\s'"]+)@(?!sha256:)"""),
    ("URL_TOKEN", "://", r"://([\w-]{20,}+)@"),
    ("URL_SIGNATURE", "sig=", r"[?&]sig=([\w%+/=-]{16,})"),
    ("URL_SIGNATURE", "Signature=", r"[?&][\w-]{0,10}Signature=([\w%+/=~-]{16,})"),
    ("WEBHOOK_URL", "hooks.slack.com/", r"((?:https?://)?hooks\.slack\.com/[a-z]+/[\w/+-]{16,})"),
    ("WEBHOOK_URL", "/api/webhooks/", r"(https://[\w.]{1,40}/api/webhooks/[0-9]+/[\w-]+)"),
    ("WEBHOOK_URL", ".webhook.office.com/", r"(https://[\w-]{1,63}\.webhook\.office\.com/[\w@/-]+)"),
    ("TELEGRAM_TOKEN", ":A", r"(?<![0-9])([0-9]{5,16}:A[\w-]{34})(?![\w-])"),
    ("BEARER_TOKEN", "Bearer ", r"\bBearer ([\w.~+/=-]{12,})"),
    ("AUTHORIZATION", "uthorization: ", rf"uthorization: (?:Basic|Bearer|[Tt]oken) ({_PLAIN}+)"),
    ("PRIVATE_KEY", "PRIVATE KEY", r"(-----BEGIN[ A-Z]{0,40}PRIVATE KEY[ A-Z]*-----[^'\"-]*+(?:-[^'\"-]+)*"
     r"(?:-----END[ A-Z]*-----)?)"),
    ("SSHPASS", "sshpass", rf"""\bsshpass +-p *['"]?({_PLAIN}+)"""),
    ("PASSWORD", "curl ", rf"""\bcurl [^\n|;]{{0,200}}?(?<= )(?:-u *|--user[ =]+)['"]?[\w.@-]{{1,64}}:({_PLAIN}+)"""),
    *(
        ("PASSWORD", program, rf"""{_AS_A_COMMAND}{program}{_UP_TO_AN_OPTION}{option}['"]?({_PLAIN}+)""")
        for program, option in _PASSWORD_OPTIONS
    ),
    ("PASSWORD", "sqlplus", r"\bsqlplus +(?:-\w+ +)*\w{1,64}/([^\s'\"$`;&|<>@]+)"),
    ("SECRET_KEY", "mc alias set", rf"\bmc alias set \S+ \S+ \S+ +({_PLAIN}+)"),
    ("PASSWORD", "kinit", rf"{_ECHOED}kinit\b"),
    ("PASSWORD", "-stdin", rf"{_ECHOED}[^\n|;]{{0,200}}?--password-stdin"),
    ("AWS_SECRET_ACCESS_KEY", "configure set", rf"configure set aws_(?:secret_access_key|session_token) +({_PLAIN}+)"),
    ("WANDB_API_KEY", "wandb login", r"wandb login (?:--\w{1,20} ){0,3}((?:local-)?[0-9a-f]{40})\b"),
)  # fmt: skip
_PREFIXES = [(name, prefix, rest) for name, prefixes, rest in _TOKENS for prefix in prefixes.split()]


def by_shape(text: str) -> Iterator[Secret]:
    """Find what is a secret whatever it is called."""
    for name, prefix, rest in _PREFIXES:
        if prefix in text:
            for found in re.finditer(rf"(?<![\w-]){re.escape(prefix)}{rest}", text):
                yield Secret(*found.span(), name)
    for name, marker, pattern in _PLACES:
        if marker in text:
            for found in re.finditer(pattern, text):
                yield Secret(*found.span(1), name)


class Says(Enum):
    """What a name says about its value."""

    NOTHING = 0
    MAYBE = 1  # --key, which may as well name a column.
    SECRET = 2  # --api-key, HF_TOKEN
    PASSWORD = 3  # As SECRET, but chosen by a person, so it can look like anything.


_OF_A_VAULT = ("BW_SESSION", "OP_SESSION_", "AZURE_SAS", "AZURE_STORAGE_SAS")
_HINTS = ("pass", "pw", "secret", "token", "key", "auth", "cred", "cookie", "webhook", "pat", "jwt", "dsn")
# As the last word, these make it a fact about a secret: TOKEN_FILE.
_ABOUT = _words(
    "file files path dir folder name names id ids type kind len length size count limit budget mode method sock helper"
    " cmd command env var endpoint uri host port user username stdin prompt timeout ttl expiry policy provider backend"
    " format version field column col index pattern prefix manager store arn error exception warning"
)
_OF_A_SECRET_KEY = _words(
    "api access secret private priv license licence auth app application service account client db database master"
    " encryption signing subscription admin"
)
_OF_A_PLAIN_KEY = _words(
    "sort cache primary foreign partition group label text input output target data dataset metric public pub join"
    " index column row hot prefix s3 object config model run"
)
_OF_A_MODELS_TOKEN = _words(
    "eos bos eot eod pad unk sep cls mask max min num n new special stop start end per image video audio class"
    " placeholder initializer instance first last next"
)
_OF_A_PASSWORD = _words("ssh db pg mysql sql redis mongo smtp mail ftp proxy user admin root key store ldap vnc")
_OF_A_PLAIN_PASS = _words("by com sur ask low high band multi single one two first second last forward backward render")


def may_name_a_secret(text: str) -> bool:
    """A quick test, which most text fails."""
    lowered = text.lower()
    return any(hint in lowered for hint in _HINTS) or any(name in text for name in _OF_A_VAULT)


@lru_cache(maxsize=1024)
def name_says(name: str) -> Says:
    if name.startswith(_OF_A_VAULT):
        return Says.SECRET
    if not may_name_a_secret(name):
        return Says.NOTHING
    words = [word.lower() for word in re.findall(r"[Ss]3|[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
    if not words or words[-1] in _ABOUT or words[0] in ("no", "use", "ask", "disable", "enable"):
        return Says.NOTHING
    says = Says.NOTHING
    for at, word in enumerate(words):
        before = words[at - 1] if at else ""
        says = max(says, _word_says(before, word, at == len(words) - 1), key=lambda each: each.value)
    # Options and settings are often about keys and tokens of other kinds. Variables seldom are.
    return Says.SECRET if says is Says.MAYBE and name.isupper() and len(words) > 1 else says


def _word_says(before: str, word: str, is_last: bool) -> Says:
    if any(each in word for each in ("password", "passwd", "passphrase")):
        return Says.PASSWORD
    if word.endswith(("secret", "secrets")) or word == "authorization":
        return Says.SECRET
    if word in ("auth", "credential", "credentials", "creds", "cookie", "webhook", "pat", "jwt", "dsn"):
        return Says.MAYBE
    for ending in ("key", "keys", "token", "tokens", "pass", "pwd", "pw"):
        if word.endswith(ending):
            owner = word.removesuffix(ending) or before  # DBPASS or DB_PASS.
            return _ending_says(owner, ending, is_last)
    return Says.NOTHING


def _ending_says(owner: str, ending: str, is_last: bool) -> Says:
    if ending in ("pass", "pwd", "pw"):
        if not is_last or owner in _OF_A_PLAIN_PASS:
            return Says.NOTHING
        if owner in _OF_A_PASSWORD or ending == "pwd":
            return Says.PASSWORD
        return Says.SECRET if owner else Says.MAYBE
    if owner in _OF_A_SECRET_KEY:
        return Says.SECRET
    if owner in (_OF_A_PLAIN_KEY if ending.startswith("key") else _OF_A_MODELS_TOKEN):
        return Says.NOTHING
    return Says.SECRET if ending == "token" and is_last else Says.MAYBE


_SWITCHES = _words("true false yes no on off none null auto default required optional")
_FILE_ENDINGS = (".json", ".pem", ".key", ".txt", ".yaml", ".yml", ".toml", ".env", ".py", ".sh")


def by_name(name: str, value: str, certain: bool) -> bool:
    """Whether a value is a secret because of what it is called."""
    says = name_says(name)
    if says is Says.NOTHING or not value or value.lower() in _SWITCHES or _is_a_path(value):
        return False
    if says is Says.PASSWORD:
        return value not in ("0", "1")
    if _is_a_number(name, value) or re.fullmatch(r"<[^<>]{1,30}>|\[[A-Z]{1,10}\]", value):  # </s>, [PAD]
        return False
    if certain:
        return says is Says.SECRET and looks_random(value)
    return says is Says.SECRET or looks_random(value)


def _is_a_number(name: str, value: str) -> bool:
    """A long row of digits can be a secret, unless it counts tokens or numbers a shell's session."""
    if not re.fullmatch(r"[0-9.,_e+-]{1,19}[kKMBT]?", value):
        return False
    return len(value) < 8 or "." in value or name.lower().endswith(("tokens", "session_key"))


def looks_random(value: str) -> bool:
    """Whether it has a long word that people would not write: layer12 and resnet50v2 are not random."""
    for word in re.findall(r"[A-Za-z0-9]{12,}", value):
        if len(word) >= 30 or len(re.findall(r"[0-9]+", word)) >= 2:
            return True
    return False


def _is_a_path(value: str) -> bool:
    if not (value.startswith(("/", "~/", "./", "../")) or value.endswith(_FILE_ENDINGS)):
        return False
    # One in 64 of AWS's secret keys starts with a slash.
    is_base64 = re.fullmatch(r"[A-Za-z0-9+/=]{40,}", value) and len(re.findall(r"[A-Z]", value)) >= 8
    return not is_base64 and "://" not in value
