"""The model of gdb's inferiors, for the commands and for batch scripts."""

from __future__ import annotations

from collections.abc import Callable

import gdb

from ..collect.look import look
from ..errors import NoProcess
from ..model import Process
from ..targets.target import Target
from . import settings, target


def processes(source: str = "auto", dll: str | None = None, all_inferiors: bool = False) -> list[Process]:
    """Look at the selected inferior, or at all that have a process.

    Where queues cannot be read, `communicators` is None and `unknown` says why. Raises
    `mpiqueues.errors.Error` if there is nothing to look at.
    """
    options = settings.options(source, dll)
    return each_inferior(lambda selected: look(selected, options), all_inferiors)


def each_inferior(read: Callable[[Target], Process], all_inferiors: bool) -> list[Process]:
    live = [inferior for inferior in gdb.inferiors() if inferior.threads()] if all_inferiors else []
    if not live:
        with target.selected() as selected:
            return [read(selected)]
    result = []
    with target.keeping_selection():
        for inferior in live:
            min(inferior.threads(), key=lambda thread: thread.num).switch()
            try:
                with target.selected() as selected:
                    result.append(read(selected))
            except NoProcess as error:
                result.append(Process(pid=inferior.pid, unknown={"communicators": str(error)}))
    return sorted(result, key=lambda process: (process.world_rank is None, process.world_rank))
