"""A small model of MPI: random programs, every way in which they can go on, and how each source would see them.

A step is ("isend", peer, tag, blocks), ("irecv", peer, tag), ("waitall",), ("waitany",) or ("barrier",).
A send that `blocks` is synchronous. A rank that has run its steps is in MPI_Finalize.
"""

import random
from typing import NamedTuple

from mpiqueues.codec import replace
from mpiqueues.model import (
    Arguments,
    Call,
    Change,
    Collective,
    Communicator,
    Envelope,
    Evidence,
    Operation,
    OwnQueues,
    Process,
    Signals,
    Thread,
    Traffic,
    Transit,
    Transport,
)
from mpiqueues.proof import digests

CALLS = {"waitall": "MPI_Waitall", "waitany": "MPI_Waitany", "barrier": "MPI_Barrier"}
CALLS.update(isend="MPI_Isend", irecv="MPI_Irecv")
SETTLED = Change(seconds=1.0, progressed=False, ran=True, seen_waiting=True)


class State(NamedTuple):
    """A request or a message is (rank, index of its step)."""

    places: tuple
    flying: tuple = ()
    arrived: tuple = ()
    matches: frozenset = frozenset()  # Pairs of a receive and a send.
    reaped: frozenset = frozenset()


def generate(generator):
    size = generator.randint(2, 4)
    programs = [[] for _ in range(size)]
    for _ in range(generator.randint(1, 4)):
        source, destination, tag = generator.randrange(size), generator.randrange(size), generator.randrange(2)
        wanted = generator.choice([source] * 4 + ["any", generator.randrange(size)])
        steps = [(source, ("isend", destination, tag, generator.random() < 0.5))] * (generator.random() < 0.85)
        steps += [(destination, ("irecv", wanted, generator.choice([tag] * 4 + ["any", 1 - tag])))]
        for rank, step in steps:
            wait = generator.choice([[("waitall",)]] * 3 + [[("waitany",)], []])
            at = generator.randint(0, len(programs[rank]))
            programs[rank][at:at] = [step, *wait]
    return programs


def add_barriers(generator, programs):
    for program in programs:
        if generator.random() < 0.8:
            program.insert(generator.randint(0, len(program)), ("barrier",))


class World:
    def __init__(self, programs):
        self.programs, self.size = programs, len(programs)

    def step_of(self, request):
        return self.programs[request[0]][request[1]]

    def current(self, state, rank):
        program = self.programs[rank]
        return program[state.places[rank]][0] if state.places[rank] < len(program) else "finalize"

    def started(self, state, rank, kind):
        return [(rank, i) for i in range(state.places[rank]) if self.programs[rank][i][0] == kind]

    def active(self, state, rank):
        requests = self.started(state, rank, "isend") + self.started(state, rank, "irecv")
        return [request for request in requests if request not in state.reaped]

    def is_complete(self, state, request):
        step = self.step_of(request)
        return (step[0] == "isend" and not step[3]) or any(request in pair for pair in state.matches)

    def barriers(self, state, rank):
        return len(self.started(state, rank, "barrier")) + (self.current(state, rank) == "barrier")

    def _fits(self, receive, send):
        (_, source, wanted), (_, destination, tag, _) = self.step_of(receive), self.step_of(send)
        return destination == receive[0] and source in (send[0], "any") and wanted in (tag, "any")

    def _deliveries(self, state):
        channels = set()
        for send in state.flying:
            destination = self.step_of(send)[1]
            if (send[0], destination) not in channels:  # Messages between two ranks do not overtake.
                channels.add((send[0], destination))
                after = state._replace(flying=tuple(other for other in state.flying if other != send))
                open_ = [r for r in self.started(state, destination, "irecv") if not self.is_complete(state, r)]
                receive = next((r for r in open_ if self._fits(r, send)), None)
                if receive:
                    yield after._replace(matches=state.matches | {(receive, send)})
                else:
                    yield after._replace(arrived=(*state.arrived, send))

    def moves_of(self, state, rank):
        kind, request = self.current(state, rank), (rank, state.places[rank])
        after = state._replace(places=tuple(place + (r == rank) for r, place in enumerate(state.places)))
        active = self.active(state, rank)
        done = [r for r in active if self.is_complete(state, r)]
        if kind == "isend":
            yield after._replace(flying=(*state.flying, request))
        elif kind == "irecv":
            firsts = {send[0]: send for send in reversed(state.arrived) if self._fits(request, send)}
            for send in firsts.values():
                rest = tuple(other for other in state.arrived if other != send)
                yield after._replace(arrived=rest, matches=state.matches | {(request, send)})
            yield from [] if firsts else [after]
        elif (kind == "waitall" and done == active) or (kind == "waitany" and not active):
            yield after._replace(reaped=state.reaped | set(done))
        elif kind == "waitany":
            yield from (after._replace(reaped=state.reaped | {r}) for r in done)
        elif kind == "barrier" and all(self.barriers(state, r) >= self.barriers(state, rank) for r in range(self.size)):
            yield after

    def moves(self, state):
        return [*self._deliveries(state), *(m for rank in range(self.size) for m in self.moves_of(state, rank))]

    def stuck(self, state):
        """By brute force: the ranks that go no further, whatever happens."""
        seen, unexplored = {state}, [state]
        while unexplored:
            new = set(self.moves(unexplored.pop())) - seen
            seen |= new
            unexplored += new
        if any(all(self.current(s, rank) == "finalize" for rank in range(self.size)) for s in seen):
            return set()
        return {rank for rank in range(self.size) if all(s.places[rank] == state.places[rank] for s in seen)}

    def _traffic(self, state, rank, peer, tracked):
        sent = [self.step_of(s)[2] for s in self.started(state, rank, "isend") if self.step_of(s)[1] == peer]
        if not tracked:
            came = [
                s for s in self.started(state, peer, "isend") if self.step_of(s)[1] == rank and s not in state.flying
            ]
            return Traffic(peer, len(sent), len(came))
        got = [self.step_of(s)[2] for r, s in state.matches if (r[0], s[0]) == (rank, peer) and r in state.reaped]
        sums = [sum(map(digests.mix, tags)) & digests.MASK for tags in (sent, got)]
        bounds = min(sent, default=None), max(sent, default=None)
        return Traffic(peer, len(sent), len(got), *sums, *bounds, tuple(map(Envelope, sent)))

    def _sequence(self, send):
        steps = self.programs[send[0]][: send[1] + 1]
        return sum(step[:2] == self.step_of(send)[:2] for step in steps)

    def process(self, state, rank, source, lingers=False):
        """The tracker does not know that a request is complete until a wait has said so.

        A rank that `lingers` is shown inside its call even if that is about to return, as on a slow page.
        """
        tracked, kind = source == "tracker", self.current(state, rank)
        queues = {"isend": [], "irecv": []}
        for request in self.active(state, rank):
            name, peer, tag, *_ = self.step_of(request)
            complete = self.is_complete(state, request) and not tracked
            details = {"request": 1 + request[1], "sequence": request[1]}
            if name == "isend":
                details.update(
                    mode="synchronous" if self.step_of(request)[3] else "standard", sequence=self._sequence(request)
                )
            waited_on = kind in ("waitall", "waitany") and not complete
            queues[name].append(
                Operation(peer, peer, tag, 4, "complete" if complete else "pending", waited_on=waited_on, **details)
            )
        unexpected = tuple(
            Operation(
                s[0],
                s[0],
                step[2],
                4,
                "pending",
                sequence=self._sequence(s),
                protocol="rendezvous" if step[3] else "eager",
            )
            for s in state.arrived
            if (step := self.step_of(s))[1] == rank
        )
        count = self.barriers(state, rank)
        comm = Communicator(
            "MPI_COMM_WORLD",
            rank,
            self.size,
            tuple(queues["isend"]),
            tuple(queues["irecv"]),
            None if tracked else unexpected,
            context="0",
            group=((0, self.size - 1, 1),),
            traffic=tuple(self._traffic(state, rank, peer, tracked) for peer in range(self.size)),
            collective_count=count,
            collectives=(Collective("MPI_Barrier", count, active=True, waited_on=True),) * (kind == "barrier"),
        )
        # Any other that could go on, and yet stands still for two looks, is computing.
        blocked = lingers or not any(self.moves_of(state, rank))
        arguments = Arguments(requests=tuple(1 + step for _, step in self.active(state, rank)))
        call = Call(CALLS.get(kind, "MPI_Finalize"), arguments=arguments) if blocked else None
        phase = "finalizing" if kind == "finalize" else "running"
        return Process(
            rank, 100 + rank, "node", source, call, (comm,), world_size=self.size, phase=phase, thread_level="single",
            tracked=tracked, threads=(Thread(100 + rank, call=call),), change=SETTLED, signals=Signals(),
        )  # fmt: skip


def case(seed, source):
    """A world, and a state that it can reach: with odd seeds, one in which nothing more can happen."""
    generator = random.Random(seed)
    programs = generate(generator)
    if source == "tracker" and generator.random() < 0.3:
        add_barriers(generator, programs)
    world, state = World(programs), State((0,) * len(programs))
    for _ in range(1000 if seed % 2 else generator.randint(2, 14)):
        state = generator.choice(world.moves(state) or [state])
    return world, state


def receiving(*peers):
    """Rank i waits for a message from peers[i]; None computes."""
    world = World([[("isend", 0, 0, False)] if peer is None else [("irecv", peer, 7), ("waitall",)] for peer in peers])
    state = State(tuple(int(peer is not None) for peer in peers))
    return [world.process(state, rank, "openmpi") for rank in range(len(peers))]


def _moved(process, offset, size, skew):
    """As a rank of a larger job, in which `skew(sender, receiver)` more messages went between two ranks before."""
    (comm,), rank = process.communicators, process.world_rank + offset

    def operation(queue, op):
        if op.peer == "any":
            return op
        peer = op.peer + offset
        earlier = {"sends": skew(rank, peer), "unexpected": skew(peer, rank), "receives": rank}[queue]
        return replace(op, peer=peer, world_peer=peer, sequence=op.sequence + earlier)

    def traffic(old):
        peer = old.peer + offset
        sent, received = skew(rank, peer), skew(peer, rank)
        new = replace(old, peer=peer, sent=old.sent + sent, received=old.received + received)
        if old.sent_digest is None:
            return new
        sums = (old.sent_digest + sent * digests.mix(5), old.received_digest + received * digests.mix(5))
        return replace(new, sent_digest=sums[0] & digests.MASK, received_digest=sums[1] & digests.MASK)

    facts = {"rank": rank, "size": size, "group": ((0, size - 1, 1),), "traffic": tuple(map(traffic, comm.traffic))}
    thread = replace(process.threads[0], id=100 + rank, state="S")
    return replace(
        process, world_rank=rank, pid=100 + rank, host=f"node{rank // 5}", world_size=size, change=None,
        communicators=(replace(comm.with_operations(operation), **facts),), threads=(thread,),
    )  # fmt: skip


def _disturbed(process, generator, size, kind):
    """With one of the things changed that the diagnosis reads of a rank, or of its peers."""
    (comm,), thread = process.communicators, process.threads[0]
    place, other = generator.randrange(len(comm.traffic)), generator.randrange(size)

    def with_traffic(field):
        old = comm.traffic[place]
        new = replace(old, **{field: (getattr(old, field) or 0) + 1})
        return {"traffic": (*comm.traffic[:place], new, *comm.traffic[place + 1 :])}

    def with_operations(name, **changes):
        return {name: comm.queue(name) and tuple(replace(op, **changes) for op in comm.queue(name))}

    broadcast = Collective("MPI_Bcast", 1, generator.choice([0, 1, other]), bytes=4, active=True, waited_on=True)
    of_communicator = [
        *map(with_traffic, ("sent", "received", "sent_digest", "received_digest")),
        with_operations("receives", peer=other, world_peer=other),
        with_operations("sends", state="inactive"),
        with_operations("unexpected", sequence=other),
        with_operations("unexpected", tag=generator.randrange(2), peer=other, world_peer=other),
        {"context": "1"},
        {"traffic": None, "unexpected": None},
        {"null_sends": (Envelope(0), Envelope(1))},
        {"collective_count": 1, "collectives": (broadcast,)},
    ]
    of_process = [
        {"condition": generator.choice(["stopped", "dead"])},
        {"call": None, "threads": (replace(thread, call=None),)},
        {"threads": (replace(thread, state="R"),)},
        {"progress": generator.randrange(3)},
        {"phase": "finalized"},
        {"communicators": None},
        {"own_queues": OwnQueues((comm,), Evidence(shows_matching=True))},
    ]
    changes = [{"communicators": (replace(comm, **each),)} for each in of_communicator]
    return replace(process, **(changes + of_process)[kind % len(changes + of_process)])


def _uncounted(process, generator, period):
    """As over UCX, where only the transports show what is under way."""
    (comm,), backlog = process.communicators, generator.randrange(period)
    ways = tuple(Transport(each.peer, "tcp", queued=int(each.peer % period == backlog)) for each in comm.traffic)
    evidence, transit = Evidence(shows_matching=True), Transit(process.world_rank % period % 2, 0, process.pid)
    return replace(process, evidence=evidence, transit=transit, transports=ways)


def repeated(seed, source):
    """Two looks at several copies of a random job as one job, in which some ranks differ from their likes."""
    generator = random.Random(seed)
    world, state = case(seed | 1 if seed % 3 else seed, source)
    copies = generator.randint(3, 6)
    size, originals = copies * world.size, [world.process(state, rank, source) for rank in range(world.size)]
    first = [
        _moved(process, copy * world.size, size, lambda sender, receiver: 1 + (7 * sender + 3 * receiver) % 11)
        for copy in range(copies)
        for process in originals
    ]
    if source == "tracker" and generator.random() < 0.5:
        root = generator.randrange(size)
        for rank, process in enumerate(first):
            (comm,) = process.communicators
            calls = [replace(call, function="MPI_Bcast", root=root, bytes=4) for call in comm.collectives]
            first[rank] = replace(process, communicators=(replace(comm, collectives=tuple(calls)),))
    if source == "openmpi" and generator.random() < 0.3:
        first = [_uncounted(process, generator, world.size) for process in first]
    second = list(first)
    for kind in (seed, generator.randrange(1000)):
        has_moved = generator.random() < 0.15
        for rank in generator.sample(range(size), size // 4):
            if second[rank].communicators and second[rank].communicators[0].traffic:
                second[rank] = _disturbed(second[rank], generator, size, kind)
                first[rank] = first[rank] if has_moved else second[rank]
    if generator.random() < 0.2:
        del second[generator.randrange(size)]
    return first, second
