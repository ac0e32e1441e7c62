"""The variables that say nothing about a job's work: those of the shell, Slurm, the software and any fresh login."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache

from slurmtui.system.files import Files, read_start

_SHELL = """_ HOME USER USERNAME LOGNAME GROUP SHELL SHELLOPTS SHLVL PWD OLDPWD CWD PATH MANPATH INFOPATH CDPATH FPATH
    IFS HOST HOSTNAME HOSTTYPE MACHTYPE OSTYPE UID EUID GID PPID GROUPS RANDOM SRANDOM SECONDS EPOCHSECONDS
    EPOCHREALTIME LINENO REPLY OPTARG OPTIND OPTERR PIPESTATUS FUNCNAME MAPFILE DIRSTACK COLUMNS LINES ENV TZ LANG
    LANGUAGE MAIL EDITOR VISUAL PAGER BROWSER DISPLAY XAUTHORITY COLORTERM NO_COLOR STY WINDOW WINDOWID TMP TEMP
    TMPDIR TEMPDIR MOTD_SHOWN INPUTRC PROMPT_COMMAND ENVIRONMENT status argv cwd home path user"""
_SITE = """SCRATCH PSCRATCH CSCRATCH SCRATCHDIR SCRATCH_DIR LOCAL_SCRATCH LSCRATCH L_SCRATCH GROUP_SCRATCH GROUP_HOME
    WORK PROJECT STORE ARCHIVE CFS OAK MEMBERWORK PROJWORK WORLDWORK CLUSTER CLUSTER_NAME"""
_SOFTWARE = """CC CXX FC F77 F90 CPATH CFLAGS CXXFLAGS CPPFLAGS FFLAGS LDFLAGS LIBRARY_PATH C_INCLUDE_PATH CLASSPATH
    CPLUS_INCLUDE_PATH PKG_CONFIG_PATH VIRTUAL_ENV VIRTUAL_ENV_PROMPT LOADEDMODULES RANK LOCAL_RANK NODE_RANK
    WORLD_SIZE LOCAL_WORLD_SIZE MASTER_ADDR MASTER_PORT GPU_DEVICE_ORDINAL HTTP_PROXY HTTPS_PROXY NO_PROXY ALL_PROXY
    http_proxy https_proxy no_proxy all_proxy GOPATH GOROOT CARGO_HOME RUSTUP_HOME MKLROOT"""
_NAMES = frozenset(f"{_SHELL} {_SITE} {_SOFTWARE}".split())

# How the other names start. Scripts that came from another scheduler still read its variables.
_OF_LOGINS = """_ BASH ZSH PS1 PS2 PS4 HIST LC_ LS_ LESS TERM TMUX SSH_ XDG_ DBUS_ KRB5 GPG_ GIT_ VSCODE_ ITERM KITTY_
    STARSHIP_ ATUIN_ DIRENV_ JUPYTER JPY_ OOD_"""
_OF_SCHEDULERS = """SLURM SBATCH_ SRUN_ SALLOC_ SQUEUE_ SACCT_ SINFO_ PBS_ LSB_ SGE_ PMI OMPI_"""
_OF_ENVIRONMENTS = """CONDA MAMBA PIXI_ PYTHON PYENV PIP_ UV_ LMOD MODULE EBROOT EBVERSION EBDEVEL SPACK_ XALT_
    SINGULARITY APPTAINER ENROOT_ LD_ CMAKE_ JAVA_ JULIA_ PERL R_ NVM_"""
_OF_LIBRARIES = """CUDA_ CUDNN_ NVIDIA_ NCCL_ ROCM_ ROCR_ HIP_ OMP_ MKL_ KMP_ OPENBLAS_ NUMEXPR_ MPI_ MPICH_ I_MPI_ UCX_
    FI_ CRAY TORCH_ PYTORCH_ TRITON_ TF_ XLA_ HF_ TRANSFORMERS_ TOKENIZERS_ WANDB_ GSETTINGS_ XML_CATALOG"""
_OF_SITES = """TACC_ NERSC_ VSC_ CINECA_ SNIC_ OLCF_ ALL_CCFR"""
_PREFIXES = tuple(f"{_OF_LOGINS} {_OF_SCHEDULERS} {_OF_ENVIRONMENTS} {_OF_LIBRARIES} {_OF_SITES}".split())
_START_UP_FILES = (".bashrc", ".zshrc")


@lru_cache(maxsize=4096)
def is_ambient(name: str) -> bool:
    """By its name alone. `login_variables` has those of this site and user."""
    return name in _NAMES or name.startswith(_PREFIXES)


def without_ambient(variables: Mapping[str, str | None]) -> dict[str, str | None]:
    return {name: value for name, value in variables.items() if not is_ambient(name)}


def login_variables(files: Files) -> frozenset[str]:
    """The names that a fresh login sets. It starts the user's shell, which can take seconds."""
    names = set(files.machine.fresh_login())
    # Most of these files return at once in a shell that is not interactive.
    for file in _START_UP_FILES:
        with suppress(OSError):
            text = os.fsdecode(read_start(files, os.path.join(files.home(), file), 1 << 20))
            names.update(re.findall(r"(?m)^export +(\w+)=", text))
    return frozenset(names)
