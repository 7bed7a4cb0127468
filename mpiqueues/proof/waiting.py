"""Which operations a rank's calls wait for, where the MPI has not marked them itself.

Two things show it: the call's arguments name it, or it is a message of a blocking collective, which exists only
while that call runs. A register that holds a request may be left over from other work, so by itself that only
explains a wait. It stands in for an argument that is lost if the call has just one request to each side, is idle in
the loop that waits for it, and was given nothing that says otherwise.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from .. import codec
from ..model import Arguments, Communicator, Operation, Process, QueueName, Thread, Wild, calls, columns, ranks, stacks
from ..model.calls import Kind, Trait
from . import progress_loop

Queue = tuple[Operation, ...]
SENDS_AND_RECEIVES: tuple[QueueName, ...] = ("sends", "receives")
ENVELOPE = ("peer", "world_peer", "tag")
OWN_QUEUES: dict[Kind, tuple[QueueName, ...]] = {
    Kind.RECEIVE: ("receives",),
    Kind.PROBE: ("receives",),
    Kind.SEND: ("sends",),
    **dict.fromkeys((Kind.EXCHANGE, Kind.ALL, Kind.ANY, Kind.POLL, Kind.BRIDGE), SENDS_AND_RECEIVES),
    **dict.fromkeys(calls.COLLECTIVE_KINDS, SENDS_AND_RECEIVES),
}
TAKES_REQUESTS = (Kind.ALL, Kind.ANY, Kind.POLL)
CREATION = "communicator creation"  # MPI_Comm_idup sends these too.
PERSISTENT = "persistent collective"  # Ranks may start these in any order.
# From MPI 4.1 on, a communicator may have a buffer of its own, for which MPI_Buffer_detach does not wait.
HAS_ONE_BUFFER = re.compile(r"Open MPI [345]\.|MPICH (3\.|4\.[01])")


class Caller(NamedTuple):
    """A thread that is in an MPI call, and the values by which that call may name things."""

    thread: int
    function: str | None
    kind: Kind
    held: frozenset[int]
    arguments: Arguments
    is_idle: bool


def _held_values(thread: Thread) -> set[int]:
    """What the call's own frames have put in registers. A value that is still the caller's says nothing."""
    depth = stacks.mpi_depth(thread.frames)
    if depth >= len(thread.registers):
        return set()
    callers = thread.registers[depth]
    return {
        value
        for index in progress_loop.own_frames(thread)
        for value, inherited in zip(thread.registers[index], callers)
        if value and inherited is not None and value != inherited
    }


def _trusted(arguments: Arguments | None) -> Arguments:
    if arguments is None:
        return Arguments()
    return codec.replace(arguments, **dict.fromkeys(arguments.hints))


def _caller(thread: Thread) -> Caller | None:
    if thread.call is None:
        return None
    kind, arguments = calls.kind(thread.call.function), _trusted(thread.call.arguments)
    held = frozenset(_held_values(thread))
    return Caller(thread.id, thread.call.function, kind, held, arguments, progress_loop.is_idle(thread))


def _with_queue(comm: Communicator, name: str, queue: Queue) -> Communicator:
    return comm if queue is getattr(comm, name) else codec.replace(comm, **{name: queue})


def _with_value_in(queue: Queue, field: str, wanted: frozenset[int]) -> list[int]:
    if not wanted or (not columns.may_vary(queue, field) and getattr(queue[0], field) is None):
        return []
    return [index for index, value in enumerate(columns.values(queue, field)) if value in wanted]


def _named_by_request(caller: Caller, queue: Queue, handles: frozenset[int]) -> list[int]:
    found = _with_value_in(queue, "request", handles) + _with_value_in(queue, "object", handles)
    # The progress loop tests the messages of every non-blocking collective, so only its own request names those.
    found = [index for index in found if not queue[index].internal or calls.is_blocking_step(queue[index].collective)]
    if caller.kind in calls.COLLECTIVE_KINDS:
        found = [index for index in found if queue[index].internal]
    elif caller.kind not in (*TAKES_REQUESTS, Kind.BRIDGE):
        return [index for index in found if not queue[index].internal and not queue[index].persistent]
    return found + _with_value_in(queue, "part_of", handles)


def _named_by_envelope(caller: Caller, comm: Communicator, name: QueueName, queue: Queue) -> list[int]:
    """Operations with one envelope are matched in order, so the call's own is the last of them."""
    arguments = caller.arguments
    is_receive = name == "receives"
    peer, tag = (arguments.source, arguments.receive_tag) if is_receive else (arguments.destination, arguments.send_tag)
    if caller.kind not in (Kind.RECEIVE, Kind.SEND, Kind.EXCHANGE) or None in (peer, tag) or not _is_on(caller, comm):
        return []
    if columns.where(queue, peer=None, state="pending") or columns.where(queue, tag=None, state="pending"):
        return []  # Any of those may be the last.
    alike = columns.where(queue, peer=peer, tag=tag, internal=False, persistent=False)
    # The call's own may not be listed yet, and libfabric's sends are in no order. One in another mode is not it.
    other_modes = ("buffered",) if (caller.function or "").startswith("MPI_Ssend") else ("buffered", "synchronous")
    candidates = [index for index in alike if is_receive or queue[index].mode not in other_modes]
    return [index for index in candidates if queue[index].outstanding][-1:]


def _is_on(caller: Caller, comm: Communicator) -> bool:
    return bool(comm.handle) and comm.handle == caller.arguments.communicator


def _needs_every_member(caller: Caller, comm: Communicator) -> bool:
    """Whether the call is on this communicator, and cannot finish before all of its ranks have entered."""
    if not _is_on(caller, comm):
        return False
    if caller.kind is Kind.SETUP:
        return caller.function not in ("MPI_Comm_free", "MPI_Comm_set_info")
    return calls.has(caller.function, Trait.NEEDS_ALL) and not calls.has(caller.function, Trait.UNEVEN)


def _steps_of_collective(caller: Caller, comm: Communicator, queue: Queue) -> list[int]:
    """An MPI may build such a call on a non-blocking collective, whose messages look like those of an earlier one
    of the program's. Either will do: a rank that has not started the earlier one has not come to this call."""
    if caller.kind not in (*calls.COLLECTIVE_KINDS, Kind.BRIDGE):
        return []
    takes_any = _needs_every_member(caller, comm)
    found: list[int] = []
    for (internal, part), indices in columns.grouped(queue, "internal", "collective").items():
        is_own = calls.is_blocking_step(part) or (
            part == CREATION and caller.kind is Kind.BRIDGE and _is_on(caller, comm)
        )
        if internal and (is_own or (takes_any and part not in (None, PERSISTENT))):
            found += indices
    return found


def _fits_arguments(caller: Caller, comm: Communicator, name: QueueName, operation: Operation) -> bool:
    """Whether it agrees with each argument that was recovered."""
    arguments = caller.arguments
    is_receive = name == "receives"
    peer, tag = (arguments.source, arguments.receive_tag) if is_receive else (arguments.destination, arguments.send_tag)
    pairs = ((arguments.communicator, comm.handle), (peer, operation.peer), (tag, operation.tag))
    return arguments.requests is None and all(None in pair or pair[0] == pair[1] for pair in pairs)


def _named_by_register(caller: Caller, comm: Communicator, name: QueueName, queue: Queue) -> list[int]:
    held = _named_by_request(caller, queue, caller.held)
    return [index for index in held if _fits_arguments(caller, comm, name, queue[index])]


def _mark(callers: Sequence[Caller], comm: Communicator, name: QueueName, queue: Queue) -> Queue:
    for caller in callers:
        if name not in OWN_QUEUES.get(caller.kind, ()):
            continue
        if len(callers) == 1 and not columns.where(queue, waited_on=None):
            continue
        named = _named_by_request(caller, queue, frozenset(caller.arguments.requests or ()))
        named = named or _named_by_envelope(caller, comm, name, queue)
        held = [] if named else _named_by_register(caller, comm, name, queue)
        if caller.is_idle and caller.kind not in TAKES_REQUESTS:
            named = named or held
        steps = _steps_of_collective(caller, comm, queue)
        for indices, thread in ((steps, None), (named, caller.thread if len(callers) > 1 else None)):
            if open_ := [index for index in indices if queue[index].waited_on is not False]:
                queue = columns.updated(queue, open_, waited_on=True, inferred=False, thread=thread)
        if guesses := [index for index in held if queue[index].waited_on is None]:
            queue = columns.updated(queue, guesses, waited_on=True, inferred=True)
    return queue


def _world_peer(comm: Communicator, peer: Wild | None) -> Wild | None:
    peers = (comm.remote_group if comm.inter else comm.group) or ()
    return ranks.member(peers, peer) if isinstance(peer, int) else peer


def _with_probe(callers: Sequence[Caller], comm: Communicator) -> Communicator:
    """Most MPIs keep no request for a probe, so its arguments stand in for one."""
    for caller in callers:
        source, tag = caller.arguments.source, caller.arguments.receive_tag
        is_probing = caller.kind is Kind.PROBE and source is not None and tag is not None
        if not is_probing or comm.handle is None or caller.arguments.communicator != comm.handle:
            continue
        if comm.receives is not None and not columns.where(comm.receives, probe=True):
            world_peer = _world_peer(comm, source)
            probe = Operation(
                source, world_peer, tag, state="pending", probe=True, waited_on=True, thread=caller.thread
            )
            comm = codec.replace(comm, receives=columns.joined(comm.receives, (probe,)))
    return comm


def _with_envelope(caller: Caller, comm: Communicator) -> Communicator:
    """Over libfabric, the request of a blocking call may lack a peer or a tag that its arguments have."""
    given = caller.arguments
    is_own = caller.kind in (Kind.RECEIVE, Kind.SEND, Kind.EXCHANGE) and _is_on(caller, comm)
    envelopes = ((given.destination, given.send_tag), (given.source, given.receive_tag))
    for name, (peer, tag) in zip(SENDS_AND_RECEIVES, envelopes) if is_own else ():
        queue = comm.queue(name) or ()
        own = columns.where(queue, waited_on=True, inferred=False, internal=False, state="pending")
        if len(own) == 1 and _fits_arguments(caller, comm, name, queue[own[0]]):
            envelope = dict(zip(ENVELOPE, (peer, _world_peer(comm, peer), tag)))
            lacking = {field: value for field, value in envelope.items() if getattr(queue[own[0]], field) is None}
            comm = _with_queue(comm, name, columns.updated(queue, own, **lacking)) if lacking else comm
    return comm


def _latest(comm: Communicator, name: QueueName) -> list[int]:
    """A blocking call's own request is the program's latest on its communicator, or to its peer."""
    queue = comm.queue(name) or ()
    own = columns.where(queue, internal=False, persistent=False)
    if name == "receives" and comm.posted is not None:
        last, sequences = comm.posted - 1, columns.values(queue, "sequence")
        return sorted(own, key=lambda index: (last - (sequences[index] or 0)) % (1 << 32))[:1]
    peers = columns.values(queue, "peer")
    return list({peers[index]: index for index in own}.values())


def _infer(kind: Kind, communicators: list[Communicator]) -> list[Communicator]:
    """With no evidence, the only candidate for a send's or a receive's own request still explains the wait."""
    (name,) = OWN_QUEUES[kind]
    candidates = [(number, index) for number, comm in enumerate(communicators) for index in _latest(comm, name)]
    if len(candidates) != 1:
        return communicators
    ((number, index),) = candidates
    queue = communicators[number].queue(name) or ()
    if queue[index].waited_on is None:
        changed = columns.updated(queue, [index], waited_on=True, inferred=True)
        communicators[number] = _with_queue(communicators[number], name, changed)
    return communicators


def _is_any_marked(communicators: Sequence[Communicator], names: Sequence[QueueName]) -> bool:
    return any(columns.where(comm.queue(name) or (), waited_on=True) for comm in communicators for name in names)


def _bystanders(kind: Kind, is_known: bool, name: QueueName, queue: Queue) -> Sequence[int]:
    """The operations that a rank's only call cannot be waiting for. `is_known`: its own have been found."""
    if kind in (Kind.UNKNOWN, Kind.LAUNCHER, Kind.BRIDGE) or (kind in TAKES_REQUESTS and not is_known):
        return ()
    if kind in (*calls.COLLECTIVE_KINDS, Kind.WINDOW, Kind.FILE):
        return columns.where(queue, waited_on=None, internal=False)
    if kind in TAKES_REQUESTS:  # An MPI marks a non-blocking collective's request, not its messages.
        groups = columns.grouped(queue, "waited_on", "collective").items()
        return [i for (mark, part), found in groups if mark is None and part != calls.NON_BLOCKING for i in found]
    if name in OWN_QUEUES.get(kind, ()) and not is_known:
        return columns.where(queue, waited_on=None, internal=True)
    return columns.where(queue, waited_on=None)


def _without_bystanders(kind: Kind, is_whole: bool, communicators: list[Communicator]) -> list[Communicator]:
    for name in SENDS_AND_RECEIVES:
        is_known = is_whole and _is_any_marked(communicators, [name] if kind is Kind.EXCHANGE else SENDS_AND_RECEIVES)
        for number, comm in enumerate(communicators):
            queue = comm.queue(name)
            if queue and (indices := _bystanders(kind, is_known, name, queue)):
                communicators[number] = _with_queue(comm, name, columns.updated(queue, indices, waited_on=False))
    return communicators


def _buffered_sends(comm: Communicator) -> list[int]:
    sends = comm.sends or ()
    return [index for index in columns.where(sends, mode="buffered") if sends[index].outstanding]


def _may_hide_a_buffered_send(comm: Communicator) -> bool:
    if comm.sends is None or "sends" in comm.incomplete:
        return True
    return any(send.mode is None and send.outstanding for send in comm.sends)


def _detaching(process: Process, communicators: list[Communicator]) -> list[Communicator]:
    """To a wait, buffered sends are complete already, so the MPI says that nothing waits for them."""
    found = list(map(_buffered_sends, communicators))
    if not HAS_ONE_BUFFER.match(process.mpi or ""):
        # A send is then known to be in the call's buffer only if no other can be.
        may_hide_one = "communicators" in process.incomplete or any(map(_may_hide_a_buffered_send, communicators))
        if may_hide_one or sum(map(len, found)) > 1:
            return communicators
    for number, (comm, indices) in enumerate(zip(communicators, found)):
        if indices:
            marked = columns.updated(comm.sends or (), indices, waited_on=True)
            communicators[number] = _with_queue(comm, "sends", marked)
    return communicators


def may_add_to_queues(process: Process) -> bool:
    """Whether a call's arguments could do more than mark operations: stand for a probe, or fill a gap."""
    if any(comm.unknown or comm.incomplete for comm in process.communicators or ()):
        return True
    if any(calls.kind(thread.call.function) in (Kind.PROBE, Kind.POLL) for thread in process.threads if thread.call):
        return True
    queues = [queue for comm in process.communicators or () for queue in (comm.sends, comm.receives) if queue]
    return any(None in columns.values(queue, field) for queue in queues for field in ENVELOPE)


def settle(process: Process) -> Process:
    """Fill in `waited_on` as far as the threads' calls show it. The threads must still have their registers."""
    if not process.communicators or not any(thread.frames for thread in process.threads):
        return process
    callers = [caller for thread in process.threads if (caller := _caller(thread))]
    marked_by_mpi = _is_any_marked(process.communicators, SENDS_AND_RECEIVES)
    communicators = []
    for comm in process.communicators:
        for name in SENDS_AND_RECEIVES:
            if queue := comm.queue(name):
                comm = _with_queue(comm, name, _mark(callers, comm, name, queue))
        communicators.append(_with_probe(callers, comm))
    if len(callers) <= 1:
        caller = next(iter(callers), None)
        function = process.call.function if process.call else None
        if caller and caller.kind in (Kind.RECEIVE, Kind.SEND) and function != "MPI_Mrecv":
            if not _is_any_marked(communicators, OWN_QUEUES[caller.kind]):
                communicators = _infer(caller.kind, communicators)
        elif function == "MPI_Buffer_detach" and process.meaning.shows_matching:
            communicators = _detaching(process, communicators)
        communicators = [_with_envelope(caller, comm) for comm in communicators] if caller else communicators
        # Registers hold only some of a call's many requests, so they rule none out.
        has_many = caller is not None and caller.kind in TAKES_REQUESTS and function not in ("MPI_Wait", "MPI_Test")
        is_whole = not has_many or marked_by_mpi or bool(caller and caller.arguments.requests)
        communicators = _without_bystanders(caller.kind if caller else Kind.LOCAL, is_whole, communicators)
    return codec.replace(process, communicators=tuple(communicators))
