"""Why a job is hung: a pure function of snapshots. docs/diagnosis.md gives the rules of the proof."""

from .verdict import diagnose, report_on, require_ranks

__all__ = ["diagnose", "report_on", "require_ranks"]
