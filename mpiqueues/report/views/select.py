"""Narrow a process to the communicators and operations that the user asked about."""

from __future__ import annotations

import fnmatch
from typing import NamedTuple

from ... import codec
from ...model import QUEUES, Communicator, Operation, Process, QueueName, Wild, columns

FILTERED = "only what the filters select is listed"


class Selection(NamedTuple):
    communicator: str | None = None  # A name, a shell pattern or an id.
    queues: tuple[QueueName, ...] = QUEUES
    peer: Wild | None = None
    tag: Wild | None = None

    def _has_communicator(self, comm: Communicator) -> bool:
        wanted = self.communicator
        return wanted is None or wanted in (comm.name, str(comm.id)) or fnmatch.fnmatchcase(comm.name, wanted)

    def _selected(self, queue: tuple[Operation, ...]) -> tuple[Operation, ...]:
        """A wildcard, or a value that is not known, could be the one asked for, so it stays."""
        for field, wanted in (("peer", self.peer), ("tag", self.tag)):
            if wanted is not None:
                values = columns.values(queue, field)
                queue = columns.take(queue, [i for i, value in enumerate(values) if value in (wanted, "any", None)])
        return queue

    def _narrowed(self, comm: Communicator) -> Communicator:
        hidden = {name: "left out by --queue" for name in QUEUES if name not in self.queues}
        queues: dict[str, object] = dict.fromkeys(hidden)
        queues.update((name, self._selected(queue)) for name in self.queues if (queue := comm.queue(name)) is not None)
        incomplete = {name: why for name, why in comm.incomplete.items() if name not in hidden}
        return codec.replace(comm, unknown={**comm.unknown, **hidden}, incomplete=incomplete, **queues)

    def apply(self, process: Process) -> Process:
        if self == Selection() or process.communicators is None:
            return process
        communicators = tuple(map(self._narrowed, filter(self._has_communicator, process.communicators)))
        # Saved as JSON, this must not pass for the whole process.
        incomplete = {"communicators": FILTERED, **process.incomplete}
        return codec.replace(process, communicators=communicators, incomplete=incomplete)
