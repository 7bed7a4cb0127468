"""Replay the beginning of a run, to find what would have gone otherwise on another MPI or another day."""

from __future__ import annotations

import bisect
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ...model import ranks
from .faults import CallSite, Race, Unsafe
from .journal import ANY, End, Journal, Start

STANDARD, SYNCHRONOUS = 0, 1  # Modes of a send, as in csrc/tracker/layout.h.
MOST_RACING_RANKS = 32
MOST_CANDIDATES = 16
# Collectives that programs count on not to wait for every rank.
SELDOM_WAITS = re.compile(r"_free|_set_info|_File_|eighbor_")
# For some ranks, the latest of their wildcard receives that is known to have been matched. Never changed in place.
Clock = dict[int, int]


@dataclass(eq=False)
class Latch:
    """Opens when all its operations have started. Without any it never does, since they were not traced."""

    operations: list[Operation] = field(default_factory=list)
    clock: Clock = field(default_factory=dict)


@dataclass(eq=False)
class Operation:
    journal: Journal
    number: int
    start: Start
    comm: int | None  # The same on all ranks. None if its messages cannot be paired.
    opens: Latch = field(default_factory=Latch)
    awaits: Latch = field(default_factory=Latch)

    @property
    def partner(self) -> Operation | None:
        return next(iter(self.awaits.operations), None)

    @property
    def is_wildcard(self) -> bool:
        return self.start.kind == "receive" and self.start.peer == ANY

    @property
    def call_site(self) -> CallSite:
        return self.journal.call_site(self.start.function, self.start.site)


class Step(NamedTuple):
    operation: Operation
    is_wait: bool = False
    is_forced: bool = False  # The rank could do nothing else meanwhile, as it could in a poll.


def _connect(communicators: list[dict[int, End]], journals: dict[int, Journal]) -> dict[int, list[Step]]:
    """Each rank's steps. MPI pairs the k-th send of a channel with the k-th receive that took from it."""
    known = {
        (rank, end.id): number
        for number, ends in enumerate(communicators)
        if all(end.record.is_ordered for end in ends.values())
        for rank, end in ends.items()
    }
    channels: dict[tuple[object, ...], tuple[list[Operation], list[Operation]]] = defaultdict(lambda: ([], []))
    instances: dict[tuple[int, int, str], list[Operation]] = defaultdict(list)
    programs = {}
    for rank, journal in journals.items():
        operations = [
            Operation(journal, number, start, known.get((rank, start.communicator)))
            for number, start in enumerate(journal.starts)
        ]
        programs[rank] = [Step(operations[number], *how) for number, *how in journal.steps]
        for each in operations:
            start = each.start
            if each.comm is None or (start.kind == "receive" and each.number not in journal.matches):
                continue
            if start.kind == "collective":
                instances[each.comm, start.peer, start.function].append(each)
                continue
            peer, tag = journal.matches.get(each.number, (start.peer, start.tag))
            other = ranks.member(journal.records[start.communicator].groups[-1], peer)
            is_send = start.kind == "send"
            channels[(each.comm, rank, other, tag) if is_send else (each.comm, other, rank, tag)][is_send].append(each)
    for receive, send in itertools.chain.from_iterable(itertools.starmap(zip, channels.values())):
        receive.opens = send.awaits = Latch([receive])
        send.opens = receive.awaits = Latch([send])
    for members in instances.values():
        groups = members[0].journal.records[members[0].start.communicator].groups
        latch = Latch(members if len(members) == sum(map(ranks.count, groups)) else [])
        for each in members:
            each.opens = each.awaits = latch
    return programs


class Replay:
    """Takes the ranks' steps in an order in which every wait that `holds` comes after its latch has opened."""

    def __init__(self, programs: dict[int, list[Step]], holds: Callable[[Step], bool]) -> None:
        self._programs, self._holds = programs, holds
        self._positions = dict.fromkeys(programs, 0)
        self._arrivals: dict[Latch, int] = defaultdict(int)
        self._waiters: dict[Latch, list[int]] = defaultdict(list)
        self.started: set[Operation] = set()
        self.blocked: dict[int, Step] = {}

    def steps(self, ready: list[int]) -> Iterator[Step]:
        """From these ranks on, until no rank can go further."""
        while ready:
            rank = ready.pop()
            self.blocked.pop(rank, None)
            program = self._programs[rank]
            while self._positions[rank] < len(program):
                step = program[self._positions[rank]]
                latch = step.operation.awaits if step.is_wait else step.operation.opens
                if not step.is_wait:
                    self.started.add(step.operation)
                    self._arrivals[latch] += 1
                    if self._arrivals[latch] == len(latch.operations):
                        ready += self._waiters.pop(latch, ())
                elif not 0 < len(latch.operations) <= self._arrivals[latch] and self._holds(step):
                    self._waiters[latch].append(rank)
                    self.blocked[rank] = step
                    break
                self._positions[rank] += 1
                yield step

    def cycle(self) -> list[Step]:
        """Of waits, each for the next one's rank. Every blocked rank's latch must have operations."""
        path: dict[int, Step] = {}
        rank = min(self.blocked)
        while rank not in path:
            step = path[rank] = self.blocked[rank]
            rank = next(each for each in step.operation.awaits.operations if each not in self.started).journal.rank
        return list(path.values())[list(path).index(rank) :]


def _may_return_early(operation: Operation) -> bool:
    return operation.start.kind == "collective" or (operation.start.kind, operation.start.mode) == ("send", STANDARD)


def _unsafe(programs: dict[int, list[Step]]) -> Iterator[Unsafe]:
    """The deadlocks that follow if every send waits for its receive, and every collective for all ranks."""
    excused: set[tuple[int, int]] = set()  # By rank and site.

    def holds(step: Step) -> bool:
        operation, start = step.operation, step.operation.start
        if not operation.partner or (operation.journal.rank, start.site) in excused:
            return False
        if start.kind == "collective":
            return not SELDOM_WAITS.search(start.function)
        return start.kind == "receive" or start.mode in (STANDARD, SYNCHRONOUS)

    replay, ready = Replay(programs, holds), list(programs)
    wildcards: dict[int, list[Operation]] = defaultdict(list)
    while ready:
        for operation, is_wait, _ in replay.steps(ready):
            if operation.is_wildcard and operation.partner and not is_wait:
                wildcards[operation.journal.rank].append(operation)
        cycle = replay.cycle() if replay.blocked else []
        early = [step.operation for step in cycle if _may_return_early(step.operation)]
        early = [operation for operation in early if operation.start.kind == "send"] or early
        # A rank that polls, or has a wildcard open, could have taken the messages in another order.
        open_ranks = (wildcards[step.operation.journal.rank] for step in cycle)
        has_choice = any(each.partner not in replay.started for each in itertools.chain(*open_ranks))
        if early and all(step.is_forced for step in cycle) and not has_choice:
            yield Unsafe(early[0].start.kind == "send", tuple(step.operation.call_site for step in cycle))
        excused.update((operation.journal.rank, operation.start.site) for operation in early)
        ready = [operation.journal.rank for operation in early]


def _joined(one: Clock, other: Clock) -> Clock:
    later = {rank: number for rank, number in other.items() if number > one.get(rank, -1)} if other is not one else {}
    return {**one, **later} if later else one


def _races(programs: dict[int, list[Step]]) -> Iterator[Race]:
    """A send could have matched a wildcard that came before its own receive, unless it followed from that match."""
    wildcards: dict[tuple[object, ...], list[int]] = defaultdict(list)  # By rank, communicator and tag.
    receives: dict[int, dict[int, Operation]] = {}
    for rank, program in programs.items():
        own = {each.number: each for each, _, _ in program if each.is_wildcard and each.partner}
        if own and len(receives) < MOST_RACING_RANKS:
            receives[rank] = own
            for number, each in own.items():
                wildcards[rank, each.comm, each.start.tag].append(number)

    def holds(step: Step) -> bool:
        start = step.operation.start
        is_cancelled = start.kind == "receive" and step.operation.number not in step.operation.journal.matches
        return start.mode == SYNCHRONOUS if start.kind == "send" else not is_cancelled

    clocks: dict[int, Clock] = defaultdict(dict)
    told: set[tuple[int, int]] = set()
    for step in Replay(programs, holds).steps(list(programs) if receives else []):
        operation, start, rank = step.operation, step.operation.start, step.operation.journal.rank
        if step.is_wait:
            clocks[rank] = _joined(clocks[rank], operation.awaits.clock if holds(step) else {})
            if operation.number in receives.get(rank, ()):
                clocks[rank] = _joined(clocks[rank], {rank: operation.number})
            continue
        # A synchronous send that returns knows that its receive has been matched.
        matched = {rank: operation.number} if operation.number in receives.get(rank, ()) else {}
        operation.opens.clock = _joined(_joined(clocks[rank], matched), operation.opens.clock)
        if start.kind != "send" or not operation.partner:
            continue
        receiver = operation.partner.journal.rank
        for tag in (start.tag, ANY):
            numbers = wildcards.get((receiver, operation.comm, tag), [])
            first = bisect.bisect_right(numbers, clocks[rank].get(receiver, -1))
            last = min(bisect.bisect_left(numbers, operation.partner.number), first + MOST_CANDIDATES)
            for receive in (receives[receiver][number] for number in numbers[first:last]):
                taken, key = receive.partner, (receiver, receive.start.site)
                if taken and taken.journal.rank != rank and key not in told:
                    told.add(key)
                    yield Race(receive.call_site, taken.call_site, operation.call_site)


def hazards(communicators: list[dict[int, End]], journals: dict[int, Journal]) -> Iterator[Unsafe | Race]:
    programs = _connect(communicators, journals)
    yield from _unsafe(programs)
    yield from _races(programs)
