"""The gdb commands. This is the only sub-package that imports `gdb`.

In a batch script, `processes()` gives the typed model:

    from mpiqueues.gdbext import processes
    for communicator, queue, operation in processes()[0].operations(): ...
"""

from __future__ import annotations

import functools

from .api import processes

__all__ = ["processes", "register"]


@functools.cache
def register() -> None:
    """Add the commands and settings to gdb, once."""
    from . import diagnosis, functions, objects, printers, queues, record, settings, transports, values

    for module in (settings, queues, record, diagnosis, values, printers, objects, transports, functions):
        module.register()
