"""The user's choices about how a process is read."""

from __future__ import annotations

from typing import NamedTuple

from .host import Hosting
from .readers import BY_NAME

SOURCES = ("auto", "vendor", *BY_NAME)


class Options(NamedTuple):
    source: str = "auto"
    dll: str | None = None  # Implies the source "vendor".
    safe_path: tuple[str, ...] = ()
    list_queues: bool = True  # Without, only the rank and the stacks are read.
    hosting: Hosting = Hosting()
    spare_progress: bool = False  # Where perf is forbidden, pause no thread while the job is seen to get on.

    @property
    def chosen(self) -> str:
        return "vendor" if self.dll else self.source
