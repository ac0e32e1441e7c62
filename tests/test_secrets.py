"""What counts as a secret, and that hiding one can be undone. Every secret here is made up."""

import random
import shlex
import subprocess
import sys

import pytest

from slurmtui.rerun.plan.new_work import _ask_for_variables
from slurmtui.rerun.plan.remarks import Remarks
from slurmtui.rerun.request.facts import Choices
from slurmtui.system.privacy import Hider, hidden_names, is_secret, redact, reveal
from slurmtui.work.record import Work
from slurmtui.work.saving import script_without_secrets
from slurmtui.work.script_secrets import is_saved_copy_of

RANDOM = "q7Zk2Lw9Xr4Tb8Nc1Vm6Hs3Jd5Fg0PyAe"
HF = "hf_" + RANDOM + "x"
SECRET_VARIABLES = {
    **dict.fromkeys(
        ["SSHPASS", "DBPASS", "PGPASSWORD", "MYSQL_PWD", "API_TOKENS", "OPENAI_KEY_2", "HF_TOKEN_WRITE"], "hunter2"
    ),
    **dict.fromkeys(
        ["SECRET_KEY_BASE", "WANDB_API_KEY", "SLURM_JWT", "GITHUB_PAT", "SENTRY_DSN", "apiKey"], "plain-words"
    ),
    "DB_PASSWORD": "123456",
    "AWS_SECRET_ACCESS_KEY": "/" + RANDOM + "AbCdEf",
    "DOCKER_AUTH_CONFIG": '{"auths": {"registry": {"auth": "YWRhOng="}}}',
    "STORAGE": f"AccountName=ada;AccountKey={RANDOM}==;EndpointSuffix=example.org",
    "ODBC": "Server=db;Uid=ada;Pwd=hunter2;",
    "DATABASE": "postgres://ada:hunter2@db/runs",
    "NOTIFY": f"https://hooks.slack.com/services/T000/B000/{RANDOM}",
    "PING": f"https://discord.com/api/webhooks/1234/{RANDOM}",
    "OPTIONS": f"--lr 0.1 --api-key {RANDOM}",
    "DEPLOY": f"-----BEGIN OPENSSH PRIVATE KEY-----\n{RANDOM}\n-----END OPENSSH PRIVATE KEY-----",
}
PLAIN_VARIABLES = [
    "TOKENIZERS_PARALLELISM=false",
    "MAX_TOKENS=512",
    "EOS_TOKEN=</s>",
    "HF_TOKEN_PATH=/home/ada/token",
    "PWD=/home/ada",
    "OLDPWD=/tmp",
    "SSH_AUTH_SOCK=/tmp/ssh-XXXXk2Lw9X/agent.12",
    "SSH_ASKPASS=ksshaskpass",
    "XAUTHORITY=/run/user/1/xauth",
    "KEYTIMEOUT=1",
    "KRB5CCNAME=KEYRING:persistent:1000",
    "HF_HUB_DISABLE_IMPLICIT_TOKEN=1",
    "EBVERSIONLIBSECRET=0.20.5",
    "PROXY_BYPASS=localhost",
    "EBROOTLIBSECRET=/apps/libsecret/0.20.5-GCCcore-12.3.0",
    "PASSWORD_STORE_DIR=pass",
    "GIT_AUTHOR_NAME=Ada",
    "SORT_KEY=loss",
    "GOOGLE_APPLICATION_CREDENTIALS=key.json",
    "LS_COLORS=rs=0:tw=30;42:*.key=01;31:*.pat=00:",
    "MODULEPATH=/apps/modules",
    "COMMIT=492b49f0a1b2c3d4e5f60718293a4b5c6d7e8f90",
    "DBUS_SESSION_BUS_ADDRESS=unix:path=/run/user/1/bus,guid=0a1b2c3d4e5f",
    "IMAGE=docker://nvcr.io/nvidia/pytorch:24.01@sha256:0a1b2c3d",
    "REMOTE=ssh://git@example.org:22/ada/x",
    "NUM_PASS=2",
    "TOTAL_TOKENS=10000000000",
    "STARSHIP_SESSION_KEY=1198654768786123",
]
SECRET_COMMANDS = [
    ("train --api-key hunter2 --lr 1", "train --api-key {secret:API_KEY} --lr 1"),
    ("train --password=a,b", "train --password={secret:PASSWORD}"),
    ("train --password 'a b;c'", "train --password '{secret:PASSWORD}'"),
    (f"train {HF}", "train {secret:HF_TOKEN}"),
    (f"train --key {RANDOM}", "train --key {secret:KEY}"),
    ("train +wandb.api_key=hunter2", "train +wandb.api_key={secret:WANDB_API_KEY}"),
    ("x --token first-1 --token second-2", "x --token {secret:TOKEN} --token {secret:TOKEN_2}"),
    ("sbatch --export=ALL,DBPASS=x1,N=1", "sbatch --export=ALL,DBPASS={secret:DBPASS},N=1"),
    ("curl -H 'Authorization: Bearer abc'", "curl -H 'Authorization: Bearer {secret:AUTHORIZATION}'"),
    ("curl -H 'X-Api-Key: abc'", "curl -H 'X-Api-Key: {secret:X_API_KEY}'"),
    ("""x '{"password": "abc"}'""", """x '{"password": "{secret:PASSWORD}"}'"""),
    ("git clone https://ada:p@ss@host/x", "git clone https://ada:{secret:URL_PASSWORD}@host/x"),
    ("bash -c 'TOKEN=abc train'", "bash -c 'TOKEN={secret:TOKEN} train'"),
    ("sshpass -p hunter2 ssh host", "sshpass -p {secret:SSHPASS} ssh host"),
    ("curl -u ada:hunter2 host", "curl -u ada:{secret:PASSWORD} host"),
]
PLAIN_COMMANDS = [
    "train --max-tokens 512 --key id --sort-key val_loss --key layer12_attention --pass forward --tokens 10B",
    "train --eos-token '</s>' --pad_token PAD --tokenizer meta-llama/Llama-3.1-8B-Instruct --token-dropout 0.1",
    "train --revision 492b49f0a1b2c3d4e5f60718293a4b5c6d7e8f90 --name sk-learn-baseline-with-more-trees hf_models/x",
    "train --token-file token --password /run/secrets/db --use-auth-token data.csv --password-stdin --auth none",
    'train --token "$HF_TOKEN" --api-key=${KEY} https://ada:$PASS@host',
]


def test_variables():
    assert [name for name, value in SECRET_VARIABLES.items() if not is_secret(name, value)] == []
    assert [pair for pair in PLAIN_VARIABLES if is_secret(*pair.split("=", 1))] == []
    assert not is_secret("BASH_FUNC_ml%%", '() {  local token=$1; eval "$($LMOD_DIR/ml_cmd "$@")"\n}')


@pytest.mark.parametrize(("command", "hidden"), [*SECRET_COMMANDS, *((each, each) for each in PLAIN_COMMANDS)])
def test_a_command_as_text_as_words_and_wrapped(command, hidden):
    assert Hider({}).text(command) == redact(command) == redact(hidden) == hidden
    assert Hider({}).words(shlex.split(command)) == shlex.split(hidden)
    assert Hider({}).words(["--wrap", command]) == ["--wrap", hidden]
    assert Hider({}).words([f"--wrap={command}"]) == [f"--wrap={hidden}"]


@pytest.mark.parametrize(
    "line",
    [
        "api_key = '@'",
        'db.password   =   "@"  # for the test database',
        "password = @",
        "password = @ horse battery",
        "aws_secret_access_key = @\r",
        "password =@",
        "password= @",
        "os.environ['WANDB_API_KEY'] = '@'",
        'os.environ["HF_TOKEN"]="@"',
        'TOKEN: str | None = r"""@"""',
        "login(user = 'ada', password = '@')",
        "  password: @",
        "  - api_key: '@'",
        "token: @ # mine",
        "{user: ada, password: '@'}",
        '{"password" : "@"}',
        "password <- '@'",
        "'password' => '@',",
        "API_KEY := @",
        "12:00:01 INFO using token: @ for ada",
    ],
)
def test_a_setting_in_any_language(line):
    text = f"[main]\n{line}\nlr = 1\n".replace("@", RANDOM)
    for certain in (False, True):
        hider = Hider({}, certain)
        hidden = hider.text(text)
        assert RANDOM not in hidden and "horse" not in hidden and hidden.endswith("\nlr = 1\n")
        assert reveal(hidden, hider.secrets) == text and redact(hidden) == hidden
    assert "hunter2" not in redact(line.replace("@", "hunter2")) or "INFO" in line


@pytest.mark.parametrize(
    "line",
    [
        "password = getpass()",
        "password = args.password",
        "password = db_password",
        "token = os.environ['HF_TOKEN']",
        "password = None",
        "self._password = password",
        "self.user, self.password = user, password",
        "password = first if first else second",
        "if password == 'x':",
        'password = "${DB_PASSWORD}"',
        "password: {{ vault.password }}",
        "password: ${oc.env:PASSWORD}",
        "def login(password: str, token: str):",
        "    password: str",
        "key = 'val_loss'",
        "max_tokens: 512",
        "eos_token = '</s>'",
        "token_file = /home/ada/token",
        "password:\n  file: x",
        '[ "$PASSWORD" = "" ]',
        "TOKEN= python train.py",
        "SyntaxError: unexpected token: foo",
        "KeyError: 'a1b2c3d4e5f6a7b8'",
        "sshpass: command not found",
    ],
)
def test_code_and_prose_are_no_setting(line):
    assert redact(line) == line


def test_a_secret_is_named_for_the_variable_that_holds_it_and_never_for_another():
    hider = Hider({"MINE": "long-enough-1", "TOKEN": "another-value", "HEADER": "x long-enough-1", "N": "1"})
    hidden = hider.words(["long-enough-1", "--password", "long-enough-1", "--token", "third", "another-value"])
    assert hidden == ["{secret:MINE}", "--password", "{secret:MINE}", "--token", "{secret:TOKEN_2}", "{secret:TOKEN}"]
    assert hider.variables() == {"MINE": None, "TOKEN": None, "HEADER": None, "N": "1"}


def test_reveal_gives_back_exactly_what_was_hidden():
    pieces = [*"'\" \\\n,;=${}é\udcff", " ", "--token", "--password=", "KEY=", "://a:", "@", HF, RANDOM, "secret", "x"]
    for seed in range(3000):
        rng = random.Random(seed)
        words = ["".join(rng.choices(pieces, k=rng.randint(0, 6))) for _ in range(4)]
        hider = Hider({"MY_TOKEN": RANDOM})
        hidden = [*hider.words(words), hider.text(" ".join(words))]
        assert [reveal(each, hider.secrets) for each in hidden] == [*words, " ".join(words)], seed
        assert RANDOM not in "".join(hidden), seed
        assert all(name.isidentifier() for each in hidden for name in hidden_names(each)), seed


def test_certain_leaves_out_the_guesses():
    guesses = f"x --key {RANDOM} --token classification RENDER_KEY=diffuse --secret my-store"
    assert len(hidden_names(Hider({}).text(guesses))) == 4
    assert Hider({}, certain=True).text(guesses) == guesses
    certain = f"x {HF} --password=hunter2 --api-key {RANDOM[::-1]} SSHPASS=abc ftp://ada:pw@host"
    assert len(hidden_names(Hider({}, certain=True).text(certain))) == 5


def test_no_text_takes_quadratic_time():
    code = """if True:
    import resource
    from slurmtui.system.privacy import Hider
    resource.setrlimit(resource.RLIMIT_CPU, (40, 40))
    units = ["a", "key=", "key='", '--key "', "://", "://a:", "eyJ", "sk-", "sk-.", "curl ", "-a ", " ", "token=a,",
             "-----BEGIN PRIVATE KEY-----", "1:A", "--key \\\\", "key=A,", "{secret:", "?sig=", "'key': ",
             "key = ", "key: ", "key = '", "key = a.", "key: a = ", "key = \\"\\\\"]
    many = " ".join(f"token=v{n}-xxxxx" for n in range(20_000))
    for text in [*(unit * (300_000 // len(unit)) for unit in units), many]:
        Hider({}).words([text])
    """
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    "command",
    [
        "mysqldump -u ada -p{} db",
        "lftp -u ada,{} host",
        "redis-cli -h db -a {} ping",
        "aws configure set aws_secret_access_key {}",
        "echo '{}' | kinit ada",
        "echo {} | docker login --password-stdin",
        "smbclient -U ada%{} //host/share",
        "curl -uada:{} url",
        "curl --user=ada:{} url",
        "apptainer registry login -u ada -p {} docker://host",
        "unzip -P {} a.zip",
    ],
)
def test_a_password_that_only_its_place_gives_away(command):
    assert "hunter2" not in redact(command.format("hunter2"))


@pytest.mark.parametrize(
    "command", ["mysql -p db", "sbatch -J login -p gpu a.sh", "sbatch -J mongo -p gpu a.sh", "bash --login -p a.sh"]
)
def test_the_same_letters_elsewhere_are_no_password(command):
    assert redact(command) == command


def test_a_saved_script_is_known_for_a_copy_of_its_file():
    script = f"#!/bin/sh\nexport T={HF}\ngit clone https://ada:{RANDOM}@host/x\nkey=name; fit {HF}".encode()
    saved = script_without_secrets(script, {})
    assert RANDOM.encode() not in saved and b"key=name" in saved
    assert is_saved_copy_of(saved, script)
    for old, new in ((b"host", b"other"), (b"\ngit", b"; rm x\ngit"), (b"fit ", b"fit --fast ")):
        assert not is_saved_copy_of(saved, script.replace(old, new))


def test_a_long_variable_is_cut_for_the_plan_only_after_its_secret_is_hidden():
    today = {"DATA": f"postgres://{'reader' * 6}:zqxj7Kp2Lm9Rt4Vw8Yb3@db.example.org/runs"}
    say = Remarks()
    _ask_for_variables(Work("/", reads=frozenset(today)), Choices(), today, say)
    (concern,) = say.concerns
    assert "DATA=" in concern.text and "zqxj" not in concern.text
