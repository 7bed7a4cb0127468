"""The arguments of the MPI call that a thread is in, recovered from code, registers and memory."""

from __future__ import annotations

import itertools
import re

from ... import codec
from ...base import log
from ...base.architectures import AARCH64, X86_64
from ...model import Process, Thread, calls, columns, stacks
from ...model.calls import Kind
from ...targets.target import Target
from . import requests

MISSING = (
    "The arguments of blocked calls are not shown, since mpiqueues was built without Capstone; "
    "install libcapstone-dev (or capstone-devel), and then mpiqueues again."
)
# Only these MPIs' own code is ever decoded. Closed ones that derive from Open MPI have versions from 8 up.
OPEN_MPI = re.compile(r"Open MPI [1-6]\.|MPICH |MVAPICH ")
# No queue says what these wait for.
BEYOND_QUEUES = (Kind.PROBE, Kind.ANY, *calls.COLLECTIVE_KINDS)


def is_available() -> bool:
    try:
        from ... import _arguments  # noqa: F401
    except ImportError as error:
        log.debug("no arguments are recovered: %s", error)
        return False
    return True


def _has_marks(process: Process) -> bool:
    """Whether the queues say what the call waits for. Over libfabric they may lack its peer or its tag."""
    queues = [queue for comm in process.communicators or () for queue in (comm.sends, comm.receives) if queue]
    for queue, field in itertools.product(queues, ("peer", "tag")):
        if columns.where(queue, waited_on=True, state="pending", **{field: None}):
            return False
    return any(columns.where(queue, waited_on=True) for queue in queues)


def _could_add(process: Process, thread: Thread) -> bool:
    kind = calls.kind(thread.call.function) if thread.call else Kind.LOCAL
    if kind in BEYOND_QUEUES:
        return True
    if kind not in (Kind.RECEIVE, Kind.SEND, Kind.EXCHANGE, Kind.ALL, Kind.POLL):
        return False
    return sum(other.call is not None for other in process.threads) > 1 or not _has_marks(process)


def add_to(process: Process, target: Target) -> Process:
    """Fill in each call's `arguments`, where they could add to the queues. The threads must have their registers."""
    wanted = [thread for thread in process.threads if _could_add(process, thread)]
    register_counts = {len(row) for thread in wanted for row in thread.registers}
    is_decodable = register_counts in ({len(X86_64.registers)}, {len(AARCH64.registers)})
    if not is_decodable or target.abi.pointer != 8 or target.abi.big_endian:
        return process
    if not is_available():
        return codec.replace(process, notes=(*process.notes, MISSING))

    from .recovery import Recovery  # It loads Capstone, which most looks do without.

    threads, call = [], process.call
    for thread in process.threads:
        if any(thread is other for other in wanted):
            has_threads = any(other is not thread and not stacks.is_mpis_own(other) for other in process.threads)
            arguments = Recovery(target, thread, bool(OPEN_MPI.match(process.mpi or "")), has_threads).arguments()
            if arguments and thread.call:
                completed = codec.replace(thread.call, arguments=requests.followed(arguments, process, target))
                call = completed if call is thread.call else call
                thread = codec.replace(thread, call=completed)
        threads.append(thread)
    return codec.replace(process, threads=tuple(threads), call=call)
