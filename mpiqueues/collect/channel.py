"""Objects between a collector and one of its workers, over two pipes."""

from __future__ import annotations

import contextlib
import io
import os
import pickle
from typing import Any

ENDED = (EOFError, OSError, pickle.UnpicklingError)  # The other end has closed, perhaps in the middle of an object.


class Channel:
    """One end. An object that it has sent before goes as a reference, so alike ranks share their frames and names."""

    def __init__(self, incoming: int, outgoing: int) -> None:
        self.incoming, self.outgoing = incoming, outgoing
        self._reader = io.BufferedReader(io.FileIO(incoming), 1)  # Nothing is read ahead, where `poll` would miss it.
        self._writer = io.BufferedWriter(io.FileIO(outgoing, "w"))
        self.forget()

    def forget(self) -> None:
        """Let go of the objects so far. Both ends must do so at the same point."""
        self._pickler, self._unpickler = pickle.Pickler(self._writer), pickle.Unpickler(self._reader)

    def send(self, value: Any) -> None:
        self._pickler.dump(value)
        self._writer.flush()

    def receive(self) -> Any:
        return self._unpickler.load()

    def close(self) -> None:
        self._reader.close()
        with contextlib.suppress(OSError):
            self._writer.close()


def pair() -> tuple[Channel, Channel]:
    there, back = os.pipe(), os.pipe()
    return Channel(back[0], there[1]), Channel(there[0], back[1])
