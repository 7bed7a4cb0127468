"""All that is needed of a look at a rank in order to compare another with it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from ... import codec
from ...model import QUEUES, Call, Communicator, Process, Thread, calls, columns, stacks
from .. import progress_loop
from .forms import ThreadTraits, Traits

# What a look works out about an operation, and which therefore says nothing of the rank's progress.
INTERPRETED = {name: columns.DEFAULTS[name] for name in ("waited_on", "inferred", "thread", "site")}
# A fingerprint's numbers start with four marks, which are only tested for being the same as before: where the rank
# stands, how many receives it has posted, its polls, and its bytes of I/O. csrc/proof/moves.c reads them.
MARKS = 4
# For each thread there follow its id, its time on a CPU, its turns on one, and the lock on which it sleeps.
FOR_A_THREAD = 4


class Fingerprint(NamedTuple):
    host: str | None
    pid: int | None
    world_rank: int | None
    pause: float | None
    traits: Traits
    numbers: Sequence[Any]


def length(traits: Traits) -> int:
    """How many numbers go with these traits."""
    return MARKS + FOR_A_THREAD * len(traits.threads)


def _traffic(comm: Communicator) -> object:
    queues = [comm.queue(name) for name in QUEUES]
    as_read = [queue and columns.updated(queue, None, **INTERPRETED) for queue in queues]
    return comm.id, comm.collective_count, comm.traffic, as_read


def communication(process: Process) -> object:
    """All that its readers give, and that stays the same while a rank only waits or polls."""
    communicators = (process.communicators or ()) + (process.own_queues.communicators if process.own_queues else ())
    return process.phase, process.progress, process.transit, list(map(_traffic, communicators))


def _standing(process: Process) -> object:
    blocking_calls = [
        (thread.id, thread.call.function, thread.call.return_address)
        for thread in sorted(process.threads, key=lambda thread: thread.id)
        if thread.call and calls.blocks(thread.call.function)
    ]
    return communication(process), process.flushed, blocking_calls


def _thread_traits(thread: Thread) -> ThreadTraits:
    return ThreadTraits(
        in_mpi=thread.call is not None,
        blocked=thread.call is not None and calls.blocks(thread.call.function),
        idle=progress_loop.is_idle(thread),
        mpis_own=stacks.is_mpis_own(thread),
        state_is_sleep=thread.state == "S",
        state_is_running=thread.state == "R",
        in_system_call=thread.sleep is not None,
        on_private_lock=bool(thread.sleep and thread.sleep.private_lock),
        has_run_time=thread.run_time is not None,
        has_turns=thread.turns is not None,
        returned=thread.returned,
        polled=thread.polled,
    )


def _without_addresses(call: Call) -> Call:
    """Or no two polling ranks would have the same traits."""
    arguments = call.arguments and codec.replace(call.arguments, communicator=None, requests=None, unfinished=())
    return codec.replace(call, return_address=None, arguments=arguments)


def of(process: Process) -> Fingerprint:
    """Its marks are the values themselves."""
    is_polling = process.call is not None and calls.kind(process.call.function) is calls.Kind.POLL
    traits = Traits(
        threads=tuple(map(_thread_traits, process.threads)),
        was_read=bool(process.threads or process.communicators),
        is_held=process.condition not in (None, "uninterruptible"),
        is_moving=process.moving,
        counts_polls=process.meaning.counts_calls or process.tracked,
        poll=_without_addresses(process.call) if process.call and is_polling else None,
    )
    posted = [comm.posted for comm in process.communicators or ()]
    polls = [activity.polls for activity in process.activities]
    numbers: list[Any] = [_standing(process), posted, polls, process.io_bytes]
    for thread in process.threads:
        lock = thread.sleep.private_lock if thread.sleep else None
        numbers += [thread.id, thread.run_time or 0, thread.turns or 0, lock or 0]
    return Fingerprint(process.host, process.pid, process.world_rank, process.pause, traits, numbers)


def digested(process: Process) -> Fingerprint:
    """Its marks are hashes of 64 bits, so that it can be sent."""
    import hashlib

    fingerprint = of(process)
    hashes = (hashlib.blake2b(codec.dumps(mark).encode(), digest_size=8) for mark in fingerprint.numbers[:MARKS])
    marks = [int.from_bytes(each.digest(), "little") for each in hashes]
    return fingerprint._replace(numbers=[*marks, *fingerprint.numbers[MARKS:]])
