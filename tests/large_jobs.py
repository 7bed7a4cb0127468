"""Hung jobs of any size under Open MPI, 64 ranks to a node. The ranks are modelled on real ones' reports.

A rank is made from a `Sort`, its peers and its numbers. Each rank has its own pid, addresses, counters and CPU
times, and each look finds it at another point of the progress loop.
"""

import functools
import random
from typing import NamedTuple

from mpiqueues.codec import replace
from mpiqueues.model import (
    EVIDENCE_BY_SOURCE,
    Arguments,
    Call,
    Communicator,
    Frame,
    Operation,
    Process,
    SystemCall,
    Thread,
    Traffic,
    Transport,
)

RANKS_ON_A_NODE = 64
LIBRARIES, PROGRAM, SOURCE = "/usr/lib/x86_64-linux-gnu/", "/home/ada/solver/build/solver", "/home/ada/solver/step.c"


def frames(module, role, *functions):
    return tuple(Frame(function, module=LIBRARIES + module, role=role) for function in functions)


def libc(*functions):
    return frames("libc.so.6", None, *functions)


def plugin(name, *functions):
    return frames(f"openmpi/lib/openmpi3/mca_{name}.so", "runtime", *functions)


libmpi = functools.partial(frames, "libmpi.so.40.30.4", "mpi")
opal = functools.partial(frames, "libopen-pal.so.40.30.2", "runtime")
EVENTS = frames("libevent_core-2.1.so.7.0.1", None, None, "event_base_loop")
PMIX = frames("libpmix.so.2", "runtime", None)
SPINNING = (
    (),
    plugin("btl_vader", "mca_btl_vader_component_progress"),
    plugin("btl_vader", None, "mca_btl_vader_component_progress"),
    plugin("coll_libnbc", "ompi_coll_libnbc_progress"),
    (*libc("clock_gettime"), *opal(None)),
    (*libc("poll"), *EVENTS, *opal(None)),
)
WITHIN = {
    "MPI_Recv": (*libmpi("ompi_request_wait_completion"), *plugin("pml_ob1", "mca_pml_ob1_recv")),
    "MPI_Test": libmpi("ompi_request_default_test"),
    "MPI_Waitall": (*opal("ompi_sync_wait_mt"), *libmpi("ompi_request_default_wait_all")),
    "MPI_Allreduce": (
        *libmpi("ompi_request_default_wait", "ompi_coll_base_sendrecv_actual"),
        *libmpi("ompi_coll_base_allreduce_intra_recursivedoubling"),
        *plugin("coll_tuned", "ompi_coll_tuned_allreduce_intra_dec_fixed"),
    ),
}
LINES = {"MPI_Recv": 31, "MPI_Test": 44, "MPI_Waitall": 58, "MPI_Allreduce": 74}
CALLERS = ("apply_operator", "iterate", "solve", "advance", "main")
OUTERMOST = (
    *(Frame(name, SOURCE, 100 + 40 * depth, PROGRAM, role="program") for depth, name in enumerate(CALLERS)),
    *libc(None, "__libc_start_main"),
    Frame("_start", module=PROGRAM, role="program"),
)
HELPERS = (
    ((*libc("poll"), *EVENTS, *opal(None), *libc(None, None)), SystemCall("sleep", timed=True)),
    ((*libc("epoll_wait"), *EVENTS, *PMIX, *libc(None, None)), SystemCall("epoll_wait")),
)


class Link(NamedTuple):
    """A rank's dealings with one peer."""

    transport: str
    receive: tuple = ()  # Its tag and state.
    send_tag: tuple = ()  # Of one that has completed.
    unexpected_tag: tuple = ()
    is_wildcard: bool = False  # The receive is from any source.


class Sort(NamedTuple):
    function: str
    links: tuple
    spinning: int


def count_of_numbers(sort):
    operations = sum(2 * bool(link.receive) + 2 * bool(link.send_tag) + len(link.unexpected_tag) for link in sort.links)
    return 14 + 2 * len(sort.links) + operations


def process(size, sort, peers, numbers):
    """`peers` starts with the rank's own. `numbers` is as `_numbers` gives them."""
    rank, numbers = peers[0], iter(numbers)
    ids, clocks = [next(numbers) for _ in range(3)], [(next(numbers), next(numbers)) for _ in range(3)]
    posted, sequence, returns_to, world, itself = (next(numbers) for _ in range(5))
    counters = [(next(numbers), next(numbers)) for _ in sort.links]
    receives, sends, unexpected, requests = [], [], [], []
    for peer, link, (sent, received) in zip(peers[1:], sort.links, counters):

        def operation(tag, state, peer=peer, **details):
            inside = {"internal": True, "collective": "MPI_Allreduce"} if tag < 0 else {}
            return Operation(peer, peer, tag, 8 if tag < 0 else 512, state, buffer=next(numbers), **inside, **details)

        own = {"count": 64, "datatype": "MPI_DOUBLE", "datatype_size": 8}
        if link.receive:
            requests.append(next(numbers))
            details = {"waited_on": link.receive[1] == "pending", "sequence": sequence + len(receives)}
            receives.append(operation(*link.receive, request=requests[-1], **details, **own))
            if link.is_wildcard:
                receives[-1] = replace(receives[-1], peer="any", world_peer="any")
        for tag in link.send_tag:
            requests.append(next(numbers))
            sends.append(operation(tag, "complete", request=requests[-1], waited_on=False, sequence=sent, **own))
        for tag in link.unexpected_tag:
            details = {"waited_on": False, "protocol": "eager", "sequence": received, "system_buffer": True}
            unexpected.append(operation(tag, "pending", **details))
    arguments = {
        "MPI_Recv": Arguments(world, receives[0].peer, receives[0].tag, count=64, on_world=True),
        "MPI_Test": Arguments(requests=tuple(requests)),
        "MPI_Waitall": Arguments(count=len(requests), requests=tuple(requests)),
        "MPI_Allreduce": Arguments(world, count=1, operation="MPI_SUM", on_world=True),
    }[sort.function]
    call = Call(sort.function, SOURCE, LINES[sort.function], "step", None, returns_to, arguments)
    stack = (
        *SPINNING[sort.spinning], *opal("opal_progress"), *WITHIN[sort.function], *libmpi("P" + sort.function),
        Frame("step", SOURCE, call.line, PROGRAM, returns_to, "program"), *OUTERMOST,
    )  # fmt: skip
    threads = [Thread(ids[0], stack, call, "R", clocks[0][0], turns=clocks[0][1])]
    for thread, (run_time, turns), (stack, sleep) in zip(ids[1:], clocks[1:], HELPERS):
        threads.append(Thread(thread, stack, None, "S", run_time, sleep=sleep, turns=turns))
    by_peer = sorted(zip(peers[1:], sort.links, counters))
    communicators = (
        Communicator(
            "MPI_COMM_WORLD", rank, size, tuple(sends), tuple(receives), tuple(unexpected), id=0, handle=world,
            context="0", group=((0, size - 1, 1),), posted=posted,
            traffic=tuple(Traffic(peer, *counts) for peer, _, counts in by_peer),
        ),
        Communicator(
            "MPI_COMM_SELF", 0, 1, (), (), (), id=1, handle=itself, context="1", group=((rank, rank, 1),), posted=0,
            traffic=(),
        ),
    )  # fmt: skip
    return Process(
        rank, ids[0], host(rank), "openmpi", call, communicators, world_size=size, job="6bf80001", mpi="Open MPI 4.1.4",
        phase="running", thread_level="single", threads=tuple(threads), pause=pause(ids[0]), readers=("openmpi",),
        evidence=EVIDENCE_BY_SOURCE["openmpi"],
        transports=tuple(Transport(peer, link.transport, state="connected") for peer, link, _ in by_peer),
    )  # fmt: skip


def host(rank):
    return f"node{rank // RANKS_ON_A_NODE}"


def pause(pid):
    return (600 + pid % 400) / 1e6


def _numbers(rank, sort, counters, look, generator):
    pid = 2000 + generator.getrandbits(21)
    numbers = [pid, pid + 65, pid + 130]
    numbers += [generator.getrandbits(40) + look * (500_000_000 + pid), generator.getrandbits(20) + 1 + look * 9]
    for _ in HELPERS:
        numbers += [90_000 + generator.getrandbits(20) + look * (20_000 + pid % 9000), 4 + rank % 90 + look * 2]
    posted = sum(received for _, received in counters) + 40
    program, heap, libraries = ((base << 40) + (generator.getrandbits(28) << 12) for base in (0x55, 0x56, 0x7F))
    numbers += [posted, posted - len(sort.links), program + 0x1395, program + 0x4460, libraries + 0x2A0]
    numbers += [count for pair in counters for count in pair]
    return numbers + list(range(heap, heap + 768 * (count_of_numbers(sort) - len(numbers)), 768))


def _earlier(sender, receiver):
    """How many messages went between two ranks before the trouble began."""
    return 50 + (sender * 7919 + receiver * 104729) % 60_000


def ring(rank, size):
    """Each shape gives a rank's call, and for each peer its `Link`'s details and the messages to and from it."""
    return "MPI_Recv", [((rank + 1) % size, {"receive": (7, "pending")}, 0, 0), ((rank - 1) % size, {}, 0, 0)]


def wildcards(rank, size):
    """Each rank has dealt with its neighbours on a grid, and now waits for a message from anyone."""
    peers = [peer for peer, *_ in halo(rank, size)[1]]
    waiting = {"receive": (7, "pending"), "is_wildcard": True}
    return "MPI_Recv", [(peer, waiting if peer == peers[0] else {}, 0, 0) for peer in peers]


def polling(rank, size):
    """A ring in which each rank tests its receive for ever."""
    return "MPI_Test", ring(rank, size)[1]


def culprit(size):
    return size - 37


@functools.cache
def _grid(size):
    sides = [1, 1, 1]
    for factor in range(size, 1, -1):
        while size % factor == 0 and all(factor % smaller for smaller in range(2, int(factor**0.5) + 1)):
            sides[sides.index(min(sides))] *= factor
            size //= factor
    return (1, sides[0]), (sides[0], sides[1]), (sides[0] * sides[1], sides[2])


def _distance(rank, size):
    apart = [((rank // stride - culprit(size) // stride) % side, side) for stride, side in _grid(size)]
    return sum(min(steps, side - steps) for steps, side in apart)


def halo(rank, size):
    """On a periodic grid, one rank waits for a tag that is never sent. The others get as far ahead as they can."""
    distance, dealings = _distance(rank, size), []
    for axis, (stride, side) in enumerate(_grid(size)):
        for direction, step in enumerate((-1, 1)):
            place = rank // stride % side
            peer = rank + ((place + step) % side - place) * stride
            theirs, incoming = _distance(peer, size), 2 * axis + 1 - direction
            details = {"unexpected_tag": (incoming,)} if theirs > distance else {}
            if distance:
                state = "pending" if theirs < distance else "complete"
                details.update(receive=(incoming, state), send_tag=(2 * axis + direction,))
            elif not dealings:
                details.update(receive=(99, "pending"))
            dealings.append((peer, details, distance, theirs))
    return "MPI_Waitall" if distance else "MPI_Recv", dealings


def collective(rank, size):
    """One rank waits for a message while the others are in an MPI_Allreduce by recursive doubling."""
    levels = size.bit_length() - 1
    extra = size - (1 << levels)  # So many pairs of ranks act as one.
    pending, unexpected = {"receive": (-12, "pending")}, {"unexpected_tag": (-12,)}
    if rank < 2 * extra and rank % 2 == 0:
        return "MPI_Allreduce", [(rank + 1, pending, 1, 0)]
    place = rank // 2 if rank < 2 * extra else rank - extra
    stuck_at = (place ^ (culprit(size) - extra)).bit_length() - 1
    dealings = [(rank - 1, {}, 0, 1)] if rank < 2 * extra else []
    for level in range(levels):
        other = place ^ (1 << level)
        peer = 2 * other + 1 if other < extra else other + extra
        details = pending if level == stuck_at else unexpected if level > stuck_at else {}
        dealings.append((peer, details, int(level <= stuck_at), int(level != stuck_at)))
    if stuck_at < 0:
        dealings[0] = (dealings[0][0], {**unexpected, "receive": (9, "pending")}, 0, 1)
    return "MPI_Allreduce" if stuck_at >= 0 else "MPI_Recv", dealings


def looks_at_node(shape, size, node):
    """For each of its ranks: the arguments of `process` at the first look, and at the second."""
    generator = random.Random(node)
    for rank in range(node * RANKS_ON_A_NODE, (node + 1) * RANKS_ON_A_NODE):
        function, dealings = shape(rank, size)
        peers = [rank, *(peer for peer, *_ in dealings)]
        links = tuple(Link("vader" if peer // RANKS_ON_A_NODE == node else "tcp", **d) for peer, d, _, _ in dealings)
        counters = [(_earlier(rank, peer) + sent, _earlier(peer, rank) + got) for peer, _, sent, got in dealings]
        sorts = [Sort(function, links, generator.randrange(len(SPINNING))) for _ in range(2)]
        seed = generator.getrandbits(32)
        yield [(size, s, peers, _numbers(rank, s, counters, look, random.Random(seed))) for look, s in enumerate(sorts)]
