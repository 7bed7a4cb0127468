"""Run the C host on one MQS library, and gather its events."""

from __future__ import annotations

import json
import os
import signal
import struct
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .. import _host
from ..base import paths
from ..errors import NoQueues
from ..model import QUEUES
from ..targets.target import Abi, Memory

Facts = dict[str, Any]
Question = tuple[str, int, int]

# The refusals of csrc/include/mqsx.h, and the endings of csrc/host/isolate.h.
ABSENT, PHASE, TRANSPORT, UNSUPPORTED, LAYOUT, NO_MEMORY, PARTIAL = range(100, 107)
EXITED, SIGNALLED, TIMED_OUT, GARBLED, CANCELLED, NOT_STARTED = range(6)
NO_INFORMATION, END_OF_LIST = 1, 2
_QUESTION = struct.Struct("24sQQQ")
_FOUND = struct.Struct("39sxQ")
MAX_FOUND = 32


class Hosting(NamedTuple):
    seconds: float = 10
    show_prints: bool = False
    block_size: int = 4096  # 0 turns the cache off.
    isolate_ours: bool = True  # Other libraries always get a process of their own.
    use_extension: bool = True


class Walk:
    """What one library said, as csrc/host/walk.h has it. Nothing in it has been checked beyond being JSON."""

    def __init__(self) -> None:
        self.columns = memoryview(b"")  # Of long queues.
        self.library: Facts = {}
        self.refusal: Facts | None = None
        self.process: Facts = {}
        self.found: Facts = {}
        self.names: Facts = {}
        self.answers: list[Facts] = []
        self.listing: Facts | None = None
        self.communicators: list[Facts] = []
        self.done = False
        self.failure: str | None = None  # Why it is not done.

    def take(self, event: str, facts: Facts) -> None:
        if event in QUEUES:
            self.communicators[-1][event].append(facts)
        elif event == "communicator":
            self.communicators.append(facts)
        elif event in ("library", "process", "found", "names", "listing"):
            setattr(self, event, facts)
        elif event == "done":
            self.done = True
        elif event == "queue-end":
            self.communicators[-1]["ends"][facts["queue"]] = facts
        elif event == "answer":
            self.answers.append(facts)
        elif event == "refused":
            self.refusal = facts
        elif event == "limit":
            self.failure = (
                f"the MQS library listed more than the limit of {facts['operations']:,} operations or "
                f"{facts['communicators']:,} communicators; memory may be corrupt"
            )

    @property
    def code(self) -> int | None:
        return self.refusal.get("code") if self.refusal else None

    @property
    def why_not(self) -> str:
        """The library's reason for having no queues, on one line."""
        refusal = self.refusal or {}
        # A message is a printf format, whose one "%s" stands for the program.
        message = str(refusal.get("message") or "").replace("%s", "this program")
        error = str(refusal.get("error") or "")
        if self.library.get("extended") and message:
            return message
        text = " ".join(": ".join(filter(None, (error, message))).split())
        return text or self.failure or f"the MQS library gave up with code {self.code}"


def _describe_ending(ending: int, detail: int, hosting: Hosting) -> str:
    if ending == TIMED_OUT:
        return (
            f"the MQS library did not finish in {hosting.seconds:g} s; if the queues are just very long, "
            "raise the limit with `set mpi-queues timeout`"
        )
    if ending == SIGNALLED:
        cause = f"crashed ({signal.strsignal(detail)})"
    elif ending == GARBLED:
        cause = "damaged its host"
    else:
        cause = f"exited with status {detail}" if detail else "stopped before the end"
    return (
        f"the MQS library {cause}; the rank's memory may be corrupt or half-written, so try again or another --source"
    )


def _parse(report: bytes) -> Walk:
    lines = report.partition(b"\0")[0]
    walk = Walk()
    walk.columns = memoryview(report)[len(lines) + 1 :]
    text = lines[: max(lines.rfind(b"\n"), 0)].decode(errors="replace")
    try:
        try:
            events = json.loads("[" + text.replace("\n", ",") + "]")
        except ValueError:
            events = map(json.loads, text.split("\n"))  # Keep what came before the damage.
        for event, facts in events:
            if type(facts) is not dict:
                raise ValueError(facts)
            walk.take(event, facts)
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        walk.done, walk.failure = False, "the MQS library damaged its host; try another --source"
    return walk


class Report(NamedTuple):
    """A walk as the host wrote it."""

    data: bytes
    ending: int
    detail: int
    hosting: Hosting

    def says_the_same(self, other: Report) -> bool:
        return self.data == other.data and self._find(b'["done",') >= 0

    def _find(self, opening: bytes) -> int:
        """Where an event starts. No text holds its opening, whose quotes would be escaped, but the columns may."""
        columns = self.data.find(b"\0")
        return self.data.find(opening, 0, columns if columns >= 0 else None)

    def _only(self, event: bytes) -> Walk:
        """One event, unless it is empty, without the cost of parsing the queues."""
        start = self._find(b'["%b",{"' % event)
        return _parse(self.data[start : self.data.find(b"\n", start) + 1]) if start >= 0 else Walk()

    def found(self) -> Facts:
        """What the reader's searches gave."""
        return self._only(b"found").found

    def code(self) -> int | None:
        return self._only(b"refused").code

    def parse(self) -> Walk:
        result = _parse(self.data)
        ended_well = self.ending == EXITED and not self.detail and result.refusal
        if not result.done and not result.failure and not ended_well:
            result.failure = _describe_ending(self.ending, self.detail, self.hosting)
        return result


def run(
    library: str,
    memory: Memory,
    abi: Abi,
    hosting: Hosting,
    *,
    questions: Sequence[Question] = (),
    list_queues: bool = True,
    world_rank: int | None = None,
    found: Mapping[str, int] | None = None,
) -> Report:
    isolated = hosting.isolate_ours or library.rpartition("/")[0] != paths.LIBRARIES
    worker = paths.built("mqs-worker") if isolated else ""
    packed = b"".join(_QUESTION.pack(subject.encode(), a, b, 0) for subject, a, b in questions)
    recalled = b"".join(_FOUND.pack(name.encode(), value) for name, value in list((found or {}).items())[:MAX_FOUND])
    data, ending, detail = _host.walk(
        memory, abi, os.fsencode(library), -1 if world_rank is None else world_rank, hosting.block_size,
        hosting.use_extension, list_queues, packed, recalled, os.fsencode(worker), hosting.seconds, hosting.show_prints,
    )  # fmt: skip
    if ending == NOT_STARTED:
        raise NoQueues(f"cannot start {worker}: {os.strerror(detail)}; check that it may be executed")
    return Report(data, ending, detail, hosting)


def walk(library: str, memory: Memory, abi: Abi, hosting: Hosting, **choices: Any) -> Walk:
    """`run`, for a caller that can parse at once."""
    return run(library, memory, abi, hosting, **choices).parse()


def ask(
    provider: str,
    memory: Memory,
    abi: Abi,
    hosting: Hosting,
    questions: Sequence[Question],
    found: Mapping[str, int] | None = None,
) -> list[Facts]:
    """One answer for each question to one of our providers; an empty one where it has none."""
    library = paths.provider(provider)
    result = walk(library, memory, abi, hosting, questions=questions, list_queues=False, found=found)
    return result.answers + [{}] * (len(questions) - len(result.answers))
