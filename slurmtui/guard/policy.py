"""The policy is in rows/remedies.py."""

from slurmtui.rows.remedies import terms_of

__all__ = ["terms_of"]
