"""Random programs for tests/programs/script.c, with their queues predicted by MPI's matching rules.

Every receive is posted before any send starts, and a receive from any source only takes tags that one
sender alone uses, so the outcome does not depend on timing.
"""

import random
from dataclasses import dataclass, field

EAGER, LARGE = 200, 100_000  # Below and above the eager limit of every transport.
LAST_TAG = 999


@dataclass
class Receive:
    source: object
    tag: object
    size: int
    message: object = None


@dataclass
class Message:
    source: int
    destination: int
    tag: int
    size: int
    synchronous: bool
    received: bool = False

    @property
    def blocked(self):
        return not self.received and (self.synchronous or self.size > EAGER)


@dataclass
class Comm:
    """`members` are world ranks; sources and destinations index it."""

    name: str
    number: int
    members: list
    receives: dict = field(default_factory=dict)
    messages: list = field(default_factory=list)


@dataclass
class Program:
    size: int
    script: str
    comms: list

    def comms_of(self, rank):
        return [(comm, comm.members.index(rank)) for comm in self.comms if rank in comm.members]


def _communicators(generator, size, lines):
    comms = [Comm("MPI_COMM_WORLD", 0, list(range(size)))]
    for number in range(1, generator.randint(2, 4)):
        split = generator.random() < 0.6
        places = {rank: (generator.randrange(2), generator.randrange(9)) if split else (0, 0) for rank in range(size)}
        lines += (
            [f"{rank} split {number} 0 {c} {key}" for rank, (c, key) in places.items()]
            if split
            else [f"* dup {number} 0"]
        )
        lines.append(f"* name {number} comm{number}")
        for colour in sorted({colour for colour, _ in places.values()}):
            members = sorted(
                (rank for rank in places if places[rank][0] == colour),
                key=lambda rank: (places[rank][1], rank),
            )
            comms.append(Comm(f"comm{number}", number, members))
    return comms


def generate(seed):
    generator = random.Random(seed)
    size, lines = generator.randint(2, 4), []
    comms = _communicators(generator, size, lines)

    def tag_of(source):
        return 10 * source + generator.randrange(3)

    for comm in comms:
        for local, rank in enumerate(comm.members):
            comm.receives[local] = []
            for _ in range(generator.randrange(7)):
                source = generator.randrange(len(comm.members))
                source, tag = generator.choice(
                    [(source, tag_of(source))] * 2 + [("any", tag_of(source)), (source, "any")]
                )
                receive = Receive(source, tag, LARGE * 2 + generator.randrange(50))
                comm.receives[local].append(receive)
                lines.append(f"{rank} irecv {comm.number} {source} {tag} {receive.size}".replace("any", "-1"))
    lines.append("* barrier 0")
    for comm in comms:
        for _ in range(generator.randrange(5 * len(comm.members))):
            source, destination = (generator.randrange(len(comm.members)) for _ in range(2))
            length = generator.choice([0, generator.randrange(EAGER), LARGE + generator.randrange(LARGE)])
            message = Message(source, destination, tag_of(source), length, generator.random() < 0.2)
            comm.messages.append(message)
            call = "issend" if message.synchronous else "isend"
            lines.append(f"{comm.members[source]} {call} {comm.number} {destination} {message.tag} {length}")
            for receive in comm.receives[destination]:
                if not receive.message and receive.source in (source, "any") and receive.tag in (message.tag, "any"):
                    receive.message, message.received = message, True
                    break
    lines += ["* dup 9 0", "* ready", f"* recv 9 -1 {LAST_TAG} 0"]
    return Program(size, "\n".join(lines), comms)
