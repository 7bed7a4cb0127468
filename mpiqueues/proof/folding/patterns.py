"""Split a process into a pattern, which alike ranks share, and a row of the numbers that are its own.

Nothing is lost: a process that would not come back exactly is its own pattern. Two ranks with one pattern have
this in common:

- They differ only in the fields that `_renumbered` names.
- Two ranks, or two addresses or ids, that are equal in the one are equal in the other. Zero stays zero.
- Their operations' sequence numbers lie equally far from the counters that those are compared with.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol, cast

from ... import codec
from ...model import QUEUES, Call, Communicator, Operation, Process, Ranges, Thread, Traffic, Transport, ranks
from .forms import Pattern

MAX_OPERATIONS = 256  # A rank with more is unlikely to be like another.
MAX_AMOUNTS = 4096  # The tracker counts bytes for no more peers than this.
MIN_RUNS = 8
NUMBERS = range(1 << 64)
ONLY_ITSELF: Ranges = ((-1, -1, 1),)  # In a pattern, the group of MPI_COMM_SELF. Others are ((place, place, 1),).


class Split(NamedTuple):
    pattern: Pattern
    row: list[int]
    groups: tuple[Ranges, ...]


class _Unfoldable(ValueError):
    pass


class _Numbers(Protocol):
    """Turns numbers into their places, or back. What is not a number, such as None or "any", stays."""

    def rank(self, value: Any) -> Any:
        """A world rank. Its place counts from 0."""

    def local_rank(self, value: Any, group: Ranges | None) -> Any:
        """A rank in a group of the process. It has the place of its world rank."""

    def name(self, value: Any) -> Any:
        """An address or an id. Its place counts from 1, after the ranks."""

    def count(self, value: Any) -> Any:
        """Likewise, but equal ones do not share a place."""

    def number(self, value: int | None) -> int | None:
        """Like `count`, but zero has a place too."""

    def amounts(self, values: tuple[int, ...]) -> tuple[int, ...]:
        """Bytes for each peer. Each run of equal ones has a place, so it does not matter which peers have any."""

    def group(self, value: Ranges | None) -> tuple[Ranges | None, Ranges | None]:
        """What it turns into, and its real ranks."""


def _is_rank(value: object) -> bool:
    return type(value) is int and value >= 0


class _Taker:
    def __init__(self, own: int, origins: list[int]) -> None:
        self.peers = {own: 0}
        self.numbers = list(origins)
        self.groups: dict[Ranges, int] = {}
        self._names: dict[int, int] = {}
        self._only_itself = ((own, own, 1),)

    def rank(self, value: Any) -> Any:
        return self.peers.setdefault(value, len(self.peers)) if _is_rank(value) else value

    def local_rank(self, value: Any, group: Ranges | None) -> Any:
        if not group or not _is_rank(value):
            return value
        world_rank = ranks.member(group, value)
        if world_rank is None:
            raise _Unfoldable
        return self.rank(world_rank)

    def count(self, value: Any) -> Any:
        if value is None or value <= 0:
            return value
        self.numbers.append(value)
        return len(self.numbers)

    def name(self, value: Any) -> Any:
        if value not in self._names:
            self._names[value] = self.count(value)
        return self._names[value]

    def number(self, value: int | None) -> int | None:
        return None if value is None else self.count(value + 1)

    def amounts(self, values: tuple[int, ...]) -> tuple[int, ...]:
        if len(values) > MAX_AMOUNTS:
            raise _Unfoldable
        runs = [amount * (MAX_AMOUNTS + 1) + len(list(equal)) for amount, equal in itertools.groupby(values)]
        # Empty runs fill it up to a power of two, so that ranks with about as many runs have one pattern.
        length = max(MIN_RUNS, 1 << (len(runs) - 1).bit_length())
        runs += [0] * (length - len(runs))
        return tuple(self.count(run + 1) for run in runs)

    def group(self, value: Ranges | None) -> tuple[Ranges | None, Ranges | None]:
        if not value:
            return value, value
        if value == self._only_itself:
            return ONLY_ITSELF, value
        place = self.groups.setdefault(value, len(self.groups))
        return ((place, place, 1),), value


class _Filler:
    def __init__(self, peers: Sequence[int], numbers: Sequence[int], groups: Sequence[Ranges]) -> None:
        self._peers, self._numbers, self._groups = peers, numbers, groups

    def rank(self, value: Any) -> Any:
        return self._peers[value] if type(value) is int and value >= 0 else value

    def local_rank(self, value: Any, group: Ranges | None) -> Any:
        if not group or not _is_rank(value):
            return value
        index = ranks.index_of(group, self._peers[value])
        return -1 if index is None else index

    def count(self, value: Any) -> Any:
        return value if value is None or value <= 0 else self._numbers[value - 1]

    name = count

    def number(self, value: int | None) -> int | None:
        return None if value is None else self.count(value) - 1

    def amounts(self, values: tuple[int, ...]) -> tuple[int, ...]:
        result: list[int] = []
        for place in values:
            amount, length = divmod(self.count(place) - 1, MAX_AMOUNTS + 1)
            result += [amount] * min(length, MAX_AMOUNTS - len(result))
        return tuple(result)

    def group(self, value: Ranges | None) -> tuple[Ranges | None, Ranges | None]:
        real = group_of(value, self._peers[0], self._groups)
        return real, real


class _Hidden:
    """Stands for a number that is not zero, and differs from rank to rank. Nothing can be computed from it."""

    def __eq__(self, other: object) -> bool:
        raise TypeError("this number differs among the ranks of a pattern; read it from their rows")

    def __repr__(self) -> str:
        return "hidden"


class _Hider:
    """Leaves the places of ranks and of addresses, which are equal where those are."""

    def rank(self, value: Any) -> Any:
        return value

    name = rank

    def local_rank(self, value: Any, group: Ranges | None) -> Any:
        return _Hidden() if group and _is_rank(value) else value

    def count(self, value: Any) -> Any:
        return value if value is None or value <= 0 else _Hidden()

    number = count

    def amounts(self, values: tuple[int, ...]) -> Any:
        return _Hidden()

    def group(self, value: Ranges | None) -> tuple[Ranges | None, Ranges | None]:
        return value and cast(Any, _Hidden()), value


def group_of(in_pattern: Ranges | None, own: int, groups: Sequence[Ranges]) -> Ranges | None:
    if not in_pattern:
        return in_pattern
    return ((own, own, 1),) if in_pattern == ONLY_ITSELF else groups[in_pattern[0][0]]


def _each(records: Any, convert: Any) -> Any:
    return records and tuple(map(convert, records))


def _call(call: Call | None, numbers: _Numbers) -> Call | None:
    if call is None:
        return None
    arguments = call.arguments
    if arguments:
        peer = numbers.rank if arguments.on_world else numbers.count
        arguments = codec.replace(
            arguments,
            communicator=numbers.name(arguments.communicator),
            source="any" if arguments.source == "any" else peer(arguments.source),
            destination=peer(arguments.destination),
            requests=_each(arguments.requests, numbers.name),
            unfinished=_each(
                arguments.unfinished, lambda it: codec.replace(it, world_peer=numbers.rank(it.world_peer))
            ),
        )
    return codec.replace(call, return_address=numbers.name(call.return_address), arguments=arguments)


def _thread(thread: Thread, numbers: _Numbers) -> Thread:
    sleep = thread.sleep
    frames = [codec.replace(f, address=numbers.name(f.address)) if f.address else f for f in thread.frames]
    return codec.replace(
        thread,
        id=numbers.name(thread.id),
        frames=tuple(frames),
        call=_call(thread.call, numbers),
        run_time=numbers.count(thread.run_time),
        turns=numbers.count(thread.turns),
        sleep=sleep and codec.replace(sleep, private_lock=numbers.name(sleep.private_lock)),
    )


def _operation(operation: Operation, peers: Ranges | None, numbers: _Numbers) -> Operation:
    changes = {
        "world_peer": numbers.rank(operation.world_peer),
        "peer": numbers.local_rank(operation.peer, peers),
        "buffer": numbers.count(operation.buffer),
    }
    if operation.actual_world_peer is not None or operation.actual_peer is not None:
        changes["actual_world_peer"] = numbers.rank(operation.actual_world_peer)
        changes["actual_peer"] = numbers.local_rank(operation.actual_peer, peers)
    for name in ("request", "transfer", "thread", "part_of", "object"):
        if value := getattr(operation, name):
            if value < 0:
                raise _Unfoldable
            changes[name] = numbers.name(value)
    return codec.replace(operation, **changes)


def _traffic(traffic: Traffic, peer: int, numbers: _Numbers) -> Traffic:
    count = numbers.count
    if min(traffic.sent, traffic.received, traffic.sent_digest or 0, traffic.received_digest or 0) < 0:
        raise _Unfoldable
    return codec.replace(
        traffic,
        peer=peer,
        sent=count(traffic.sent),
        received=count(traffic.received),
        sent_digest=count(traffic.sent_digest),
        received_digest=count(traffic.received_digest),
    )


def _communicator(comm: Communicator, numbers: _Numbers) -> Communicator:
    group, members = numbers.group(comm.group)
    remote_group, remote_members = numbers.group(comm.remote_group)
    peers = remote_members if comm.inter else members
    count = numbers.count
    changes: dict[str, Any] = {"group": group, "remote_group": remote_group}
    changes["rank"] = numbers.local_rank(comm.rank, members)
    changes["handle"] = numbers.name(comm.handle)
    changes["owner"] = numbers.name(comm.owner)
    changes["posted"] = count(comm.posted)
    if comm.context:  # Without one, its id joins it to the other ranks'.
        changes["id"] = numbers.name(comm.id)
    for name in QUEUES:
        changes[name] = _each(comm.queue(name), lambda operation: _operation(operation, peers, numbers))
    changes["traffic"] = _each(comm.traffic, lambda each: _traffic(each, numbers.local_rank(each.peer, peers), numbers))
    changes["collectives"] = _each(
        comm.collectives, lambda call: codec.replace(call, request=numbers.name(call.request)) if call.request else call
    )
    changes["wildcard_matches"] = _each(
        comm.wildcard_matches,
        lambda match: codec.replace(match, tag=numbers.number(match.tag), world_peer=numbers.number(match.world_peer)),
    )
    if counts := comm.counts:
        sent, received = numbers.amounts(counts.sent), numbers.amounts(counts.received)
        changes["counts"] = codec.replace(counts, sent=sent, received=received)
    changes["partners"] = _each(
        comm.partners, lambda partner: codec.replace(partner, world_peer=numbers.rank(partner.world_peer))
    )
    if topology := comm.topology:
        lists = ("coordinates", "neighbours", "sources", "destinations")
        changes["topology"] = codec.replace(topology, **{name: _each(getattr(topology, name), count) for name in lists})
    return codec.replace(comm, **changes)


def _transport(way: Transport, numbers: _Numbers) -> Transport:
    return codec.replace(way, world_peer=numbers.rank(way.world_peer), unconfirmed=numbers.number(way.unconfirmed))


def _renumbered(process: Process, numbers: _Numbers) -> Process:
    """Threads come last, so that ranks that differ only in their stacks have the same places for the rest."""
    own, transit = process.own_queues, process.transit
    return codec.replace(
        process,
        world_rank=numbers.rank(process.world_rank),
        communicators=_each(process.communicators, lambda comm: _communicator(comm, numbers)),
        own_queues=own
        and codec.replace(own, communicators=_each(own.communicators, lambda comm: _communicator(comm, numbers))),
        call=_call(process.call, numbers),
        pid=numbers.name(process.pid),
        progress=numbers.count(process.progress),
        io_bytes=numbers.count(process.io_bytes),
        transit=transit
        and codec.replace(transit, arrivals=numbers.count(transit.arrivals), digest=numbers.count(transit.digest)),
        activities=_each(
            process.activities,
            lambda activity: codec.replace(
                activity,
                thread=numbers.name(activity.thread),
                polls=numbers.count(activity.polls),
                target=numbers.rank(activity.target),
                window=numbers.name(activity.window),
            ),
        ),
        transports=_each(process.transports, lambda way: _transport(way, numbers)),
        threads=_each(process.threads, lambda thread: _thread(thread, numbers)),
    )


def _communicators(process: Process) -> tuple[Communicator, ...]:
    """The MPI's own come first, so that they keep their places in a pattern that is left with only those."""
    return (process.own_queues.communicators if process.own_queues else ()) + (process.communicators or ())


def _with_communicators(process: Process, communicators: Sequence[Communicator]) -> Process:
    own = process.own_queues
    count = len(own.communicators) if own else 0
    return codec.replace(
        process,
        own_queues=own and codec.replace(own, communicators=tuple(communicators[:count])),
        communicators=process.communicators and tuple(communicators[count:]),
    )


def _peers(comm: Communicator) -> Ranges:
    return (comm.remote_group if comm.inter else comm.group) or ()


def _origin(comm: Communicator) -> int:
    """Receives' sequence numbers are only compared with each other."""
    return min((receive.sequence for receive in comm.receives or () if receive.sequence is not None), default=0)


def _shifted(comm: Communicator, origin: int, sign: int) -> Communicator:
    """With its counters taken from its operations' sequence numbers, or added to them again."""
    if not (comm.sends or comm.receives or comm.unexpected):
        return comm
    peers = _peers(comm)
    counters = {ranks.member(peers, traffic.peer): traffic for traffic in comm.traffic or ()}

    def shift(queue: str, operation: Operation) -> Operation:
        traffic = counters.get(operation.world_peer) if isinstance(operation.world_peer, int) else None
        base = origin if queue == "receives" else 0
        if traffic and queue != "receives":
            base = traffic.sent if queue == "sends" else traffic.received
        if operation.sequence is None or not base:
            return operation
        return codec.replace(operation, sequence=operation.sequence + sign * base)

    return comm.with_operations(shift)


def _all_shifted(process: Process, origins: Sequence[int], sign: int) -> Process:
    shifted = [_shifted(comm, origins[place], sign) for place, comm in enumerate(_communicators(process))]
    return _with_communicators(process, shifted)


def _by_peer(process: Process) -> Process:
    communicators = [
        codec.replace(comm, traffic=tuple(sorted(comm.traffic, key=lambda traffic: traffic.peer)))
        if comm.traffic
        else comm
        for comm in _communicators(process)
    ]
    transports = process.transports and tuple(sorted(process.transports, key=lambda way: way.world_peer or 0))
    return codec.replace(_with_communicators(process, communicators), transports=transports)


def _named_ranks(process: Process) -> Iterator[int]:
    """Those that its operations and its call name. They get the first places."""
    found: list[object] = [process.world_rank]
    for comm in _communicators(process):
        for name in QUEUES:
            for operation in comm.queue(name) or ():
                found += [operation.world_peer, operation.actual_world_peer]
    if process.call and process.call.arguments and process.call.arguments.on_world:
        found += [process.call.arguments.source, process.call.arguments.destination]
    found += [activity.target for activity in process.activities]
    found += [partner.world_peer for comm in _communicators(process) for partner in comm.partners or ()]
    return (rank for rank in found if type(rank) is int and rank >= 0)


def _in_order_of_places(process: Process, taker: _Taker) -> Process:
    """Ranks with the same dealings then have one pattern, however their peers' ranks are ordered."""
    for transport in sorted(process.transports or (), key=lambda transport: transport.name or ""):
        taker.rank(transport.world_peer)

    def place(world_rank: int | None) -> int:
        return taker.peers.get(world_rank or 0, len(taker.peers))

    def ordered(comm: Communicator) -> Communicator:
        traffic = sorted(comm.traffic or (), key=lambda traffic: place(ranks.member(_peers(comm), traffic.peer)))
        return codec.replace(comm, traffic=tuple(traffic)) if traffic else comm

    transports = process.transports and tuple(sorted(process.transports, key=lambda way: place(way.world_peer)))
    process = _with_communicators(process, list(map(ordered, _communicators(process))))
    return codec.replace(process, transports=transports)


def _split(process: Process) -> Split:
    communicators = _communicators(process)
    operation_count = sum(len(comm.queue(name) or ()) for comm in communicators for name in QUEUES)
    if process.world_rank is None or process.world_rank < 0 or operation_count > MAX_OPERATIONS:
        raise _Unfoldable
    if any(len({each.peer for each in comm.traffic}) < len(comm.traffic) for comm in communicators if comm.traffic):
        raise _Unfoldable
    origins = list(map(_origin, communicators))
    taker = _Taker(process.world_rank, origins)
    for rank in _named_ranks(process):
        taker.rank(rank)
    is_by_peer = _by_peer(process) == process
    ordered = _in_order_of_places(process, taker) if is_by_peer else process
    with_places = _renumbered(_all_shifted(ordered, origins, -1), taker)
    pattern = Pattern(with_places, len(taker.peers), len(taker.numbers), len(taker.groups), is_by_peer)
    row, groups = [*taker.peers, *taker.numbers], tuple(taker.groups)
    if max(taker.peers) >= codec.MAX_RANKS:  # The asker would refuse the node's whole reply.
        raise _Unfoldable
    if not all(number in NUMBERS for number in row) or fill(pattern, row, groups) != process:
        raise _Unfoldable
    return Split(pattern, row, groups)


def split(process: Process) -> Split:
    """Its host, pause and change are left out."""
    process = codec.replace(process, host=None, pause=None, change=None)
    try:
        return _split(process)
    except _Unfoldable:
        return Split(Pattern(process), [], ())


def fill(pattern: Pattern, row: Sequence[int], groups: Sequence[Ranges]) -> Process:
    """Raises `IndexError` if the pattern has a place that the row or the groups have not."""
    if not pattern.peer_count:
        return pattern.process
    values = list(row)
    numbers = values[pattern.peer_count :]
    process = _renumbered(pattern.process, _Filler(values[: pattern.peer_count], numbers, groups))
    process = _all_shifted(process, numbers, 1)
    return _by_peer(process) if pattern.is_by_peer else process


def outline(pattern: Pattern) -> Process:
    """What is true of every rank with this pattern. It must have places."""
    return _renumbered(pattern.process, _Hider())
