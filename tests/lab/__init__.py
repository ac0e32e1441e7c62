"""Real Slurm, ordinary users and terminals for the tests. The fixtures are described in tests/conftest.py."""

from .cluster import Lab
from .pseudo_terminal import Pty
from .session import Session
from .tmux import Tmux
from .user import User
from .waiting import until

__all__ = ["Lab", "Pty", "Session", "Tmux", "User", "until"]
