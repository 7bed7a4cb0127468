"""Which ranks are in one collective, which have not entered it, and where the tracker saw them part."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ..model import Call, Collective, Communicator, Frame, Process, calls, columns, ranks
from ..model.calls import Kind, Trait
from . import evidence
from .graph import Gate
from .job import GlobalCommunicator, Job, all_of
from .records import rank_named

COMPARED = ("root", "operation")  # Of a call's recovered arguments.
MAX_ROUNDS = 64  # For each communicator, which keeps the work linear.


class Signature(NamedTuple):
    """What all ranks of a collective must agree on."""

    function: str
    root: int | None = None
    operation: str | None = None
    bytes: int | None = None


@functools.lru_cache(maxsize=1024)
def _signature(function: str, root: int | None, operation: str | None, size: int | None) -> Signature:
    plain = calls.blocking_form(function.removesuffix("_c").removesuffix("_init"))
    is_even = calls.kind(plain) is Kind.COLLECTIVE and not calls.has(plain, Trait.UNEVEN)
    return Signature(function.removesuffix("_c"), root, operation, size if is_even else None)


def signature_of(collective: Collective, is_inter: bool) -> Signature:
    """The two sides of an intercommunicator spell the root differently, and may pass different sizes."""
    if is_inter:
        return _signature(collective.function, None, collective.operation, None)
    return _signature(collective.function, collective.root, collective.operation, collective.bytes)


def _plain(call: Call) -> str:
    return (call.function or "").removesuffix("_c")


def _trusted(call: Call, field: str) -> Any:
    arguments = call.arguments
    return None if arguments is None or field in arguments.hints else getattr(arguments, field)


def _is_in_function(process: Process, function: str) -> bool:
    current = [process.call, *(thread.call for thread in process.threads)]
    return any(call and (call.function or function).removesuffix("_c") == function for call in current)


def _may_be_in_unseen(process: Process, comm: Communicator, function: str) -> bool:
    """A stack that was not unwound hides its call, and so does that of a user-level thread which has yielded."""
    if "stack" in process.unknown:
        return True
    queues = (queue for queue in (comm.sends, comm.receives) if queue)
    steps = (step for queue in queues for step in columns.take(queue, columns.where(queue, collective=function)))
    return any(step.outstanding for step in steps)


def record_of(comm: Communicator, sequence: int) -> Collective | None:
    return next((record for record in reversed(comm.collectives) if record.sequence == sequence), None)


class Round:
    """The collective with one number, on every rank of a communicator."""

    def __init__(self, communicator: GlobalCommunicator, sequence: int) -> None:
        self.missing: list[int] = []  # The ranks that have not come so far, or that were not seen.
        self.sides: dict[Signature, list[tuple[int, Collective]]] = {}
        known: dict[int, tuple[Collective, list[tuple[int, Collective]]] | None] = {}  # By the id of a sample.
        for rank in communicator.world_ranks:
            comm = communicator.sample_at(rank) if rank in communicator.places else None
            if comm is None or (comm.collective_count or 0) < sequence:
                self.missing.append(rank)
                continue
            if id(comm) not in known:
                record = record_of(comm, sequence)
                known[id(comm)] = (
                    (record, self.sides.setdefault(signature_of(record, comm.inter), [])) if record else None
                )
            if entry := known[id(comm)]:
                entry[1].append((rank, entry[0]))
        self.missing_set = frozenset(self.missing)
        self.all_missing = all_of(self.missing)

    def sites(self, members: Iterable[int]) -> set[Frame | None]:
        wanted = set(members)
        return {record.site for side in self.sides.values() for rank, record in side if rank in wanted}


class CollectiveInstance:
    """The ranks that wait in one collective call. It is one node in the graph, however many they are."""

    def __init__(
        self,
        job: Job,
        placed: set[int],
        communicator: GlobalCommunicator | None,
        signature: Signature,
        sequence: int | None,
    ) -> None:
        self._job, self._placed = job, placed
        self.communicator, self.signature = communicator, signature  # The communicator is None where it cannot be seen.
        self.sequence = sequence  # None without the tracker.
        self.inside: list[int] = []
        # Each gives ranks from which its messages are due. They are called only where those ranks matter.
        self.peer_finders: list[Callable[[], Iterable[int]]] = []
        self.round: Round | None = None

    @property
    def function(self) -> str:
        return self.signature.function

    @functools.cached_property
    def entered(self) -> list[int]:
        """With those that the tracker saw leave it again."""
        side = self.round.sides.get(self.signature) if self.round else None
        return [rank for rank, _ in side] if side else self.inside

    def _awaited_peers(self) -> set[int]:
        return {peer for find in self.peer_finders for peer in find()}

    def _may_be_in_it(self, rank: int) -> bool:
        """For a rank whose own messages do not place it, as in a stage of the collective that sends none."""
        record = self._job.records.get(rank)
        process = record.process if record else None
        if self.function == "MPI_Finalize" and process and process.phase == "finalized":
            return True
        if process is None or process.call is None:
            return False
        if calls.kind(self.function) is Kind.INIT:  # A rank in any other call has been through it.
            return True
        is_placed = rank in self._placed and self.communicator is not None
        return not is_placed and process.call.function == self.function

    def _neighbours(self) -> set[int]:
        found: set[int | None] = set()
        for rank in self.inside if self.communicator else ():
            member = self.communicator.seen[rank] if self.communicator else None
            if member and member.comm.topology:
                local = member.comm.topology.sources or member.comm.topology.neighbours or ()
                found.update(ranks.member(member.peers or (), peer) for peer in local)
        return {rank for rank in found if rank is not None} | self._awaited_peers()

    @functools.cached_property
    def absent(self) -> list[int]:
        """The ranks that it waits for, as they have not entered it. Ask only once all have been added."""
        plain = calls.blocking_form(self.function)
        if self.round:
            others = (rank for key, side in self.round.sides.items() if key != self.signature for rank, _ in side)
            candidates: Iterable[int] = sorted([*self.round.missing, *others])
        else:
            inside = set(self.inside)
            everyone = (
                self.communicator.world_ranks
                if self.communicator and self.communicator.groups
                else range(self._job.size)
            )
            candidates = [rank for rank in everyone if rank not in inside and not self._may_be_in_it(rank)]
        if calls.kind(plain) is Kind.NEIGHBOURS:
            needed = self._neighbours()
        elif not self.round and calls.kind(plain) is Kind.COLLECTIVE and not calls.has(plain, Trait.NEEDS_ALL):
            # Other ranks may have passed through it already. Its messages say which are really missed.
            needed = self._awaited_peers() if self.communicator else set(candidates)
        else:
            return [rank for rank in candidates if rank >= 0]
        return [rank for rank in candidates if rank in needed]

    @functools.cached_property
    def surely_absent(self) -> Gate:
        """Without the tracker, a rank in the same function may be in this very call, whatever else it shows."""
        seen = ((rank, self._job.records[rank].process) for rank in self.absent if rank in self._job.records)
        return all_of([rank for rank, process in seen if not _is_in_function(process, self.function)])

    @functools.cached_property
    def ahead(self) -> set[int]:
        """The ranks whose message of this collective lies unmatched at one that is `surely_absent`.

        A rank takes all such messages before it leaves a call. So it has yet to enter theirs, whatever is in flight.
        """
        found: set[int] = set()
        for (record, place), members in self.communicator.ranks_by_record.items() if self.communicator else ():
            comm, process = record.communicators[place], record.process
            queue = comm.unexpected or ()
            own = columns.where(queue, internal=True, state="pending", collective=self.function)
            if not own or _may_be_in_unseen(process, comm, self.function):
                continue
            if evidence.doubt_about_looks(process) or evidence.doubt_about_callbacks(process):
                continue
            names = {message.world_peer for message in columns.take(queue, own)}
            absent = set(members).intersection(self.surely_absent.inputs)
            found.update(rank_named(self._job.rows[rank], name) for name in names for rank in absent)
        return found

    @functools.cached_property
    def all_absent(self) -> Gate:
        return all_of(self.absent)


class Collectives:
    """Every collective that some rank waits in."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._rounds: dict[GlobalCommunicator, dict[int, Round]] = {}
        self._instances: dict[object, CollectiveInstance] = {}
        self._placed: set[int] = set()  # The ranks whose collective is known to be on a certain communicator.

    def round(self, communicator: GlobalCommunicator, sequence: int) -> Round | None:
        rounds = self._rounds.setdefault(communicator, {})
        if sequence not in rounds and len(rounds) < MAX_ROUNDS and communicator.groups:
            rounds[sequence] = Round(communicator, sequence)
        return rounds.get(sequence)

    @functools.cached_property
    def _unknown_arguments(self) -> set[tuple[str, str]]:
        """The functions and fields that were not recovered on every rank. Unknown does not mean different."""
        current = (process.call for process in self._job.distinct if process.call)
        return {(_plain(call), name) for call in current for name in COMPARED if _trusted(call, name) is None}

    def signature_of_call(self, comm: Communicator | None, call: Call) -> Signature:
        """As far as the call's arguments were recovered."""
        function = _plain(call)
        if comm is None or comm.inter:
            return Signature(function)
        known = [name for name in COMPARED if (function, name) not in self._unknown_arguments]
        return Signature(function, **{name: _trusted(call, name) for name in known})

    def instance(
        self, communicator: GlobalCommunicator | None, signature: Signature, sequence: int | None = None
    ) -> CollectiveInstance:
        key = (communicator, signature, sequence)
        instance = self._instances.get(key)
        if instance is None:
            instance = self._instances[key] = CollectiveInstance(
                self._job, self._placed, communicator, signature, sequence
            )
            instance.round = self.round(communicator, sequence) if communicator and sequence else None
        return instance

    def add(self, members: Sequence[int], instance: CollectiveInstance) -> None:
        instance.inside += members
        if instance.communicator:
            self._placed.update(members)


class Divergence(NamedTuple):
    """The earliest remembered collective at which the ranks of a communicator did different things."""

    communicator: GlobalCommunicator
    sequence: int
    round: Round
    # An earlier one from which on the sides made the same calls from different lines. That alone is legal.
    parted_at: int | None
    parting: Round | None


def _first_difference(communicator: GlobalCommunicator) -> int | None:
    seen: dict[int, Signature] = {}
    first: int | None = None
    for comm in communicator.samples:
        for collective in comm.collectives:
            signature = signature_of(collective, comm.inter)
            if seen.setdefault(collective.sequence, signature) != signature:
                first = min(first or collective.sequence, collective.sequence)
    return first


def parting(
    communicator: GlobalCommunicator, sequence: int, odd: list[int], rest: list[int]
) -> tuple[int, Round] | None:
    """Walk back from a collective for as long as two sets of ranks made their calls from different lines."""
    found = None
    for earlier in range(sequence - 1, max(sequence - MAX_ROUNDS, 0), -1):
        round_ = Round(communicator, earlier)
        odd_sites, other_sites = round_.sites(odd), round_.sites(rest)
        lines = [{(site.file, site.line) for site in sites if site and site.line} for sites in (odd_sites, other_sites)]
        if not all(lines) or lines[0] & lines[1]:
            break
        found = earlier, round_
    return found


def divergences(job: Job) -> Iterator[Divergence]:
    is_tracked = any(comm.collectives for sample in job.distinct for comm in sample.communicators or ())
    for communicator in job.communicators if is_tracked else ():
        sequence = _first_difference(communicator) if len(communicator.places) > 1 and communicator.groups else None
        if sequence is not None:
            round_ = Round(communicator, sequence)
            sides = sorted(([rank for rank, _ in side] for side in round_.sides.values()), key=len)
            parted = parting(communicator, sequence, sides[0], sides[-1]) if len(sides) > 1 else None
            yield Divergence(communicator, sequence, round_, *(parted or (None, None)))
