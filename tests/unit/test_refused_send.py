"""A send that libfabric has refused makes the sends whole only if nothing else is in doubt."""

import pytest

from mpiqueues import codec
from mpiqueues.model import QUEUES, Arguments, Call, Communicator, Operation, Process, Thread, Transport
from mpiqueues.readers import cm, merge
from mpiqueues.readers.partial import Partial

CALL = Call("MPI_Allreduce", arguments=Arguments(communicator=0x30))
EMPTY = dict.fromkeys(QUEUES, ())
WORLD = Communicator("world", 0, 2, handle=0x30, context_id=0, group=((0, 1, 1),), **EMPTY)
CONNECTING = Communicator(unknown={"sends": cm.CONNECTING}, receives=(), unexpected=())


def with_refused_send(described=WORLD, found=CONNECTING):
    partials = {
        "openmpi": Partial(Process(communicators=(described,)), "the queues are in the transport"),
        "cm": Partial(Process(), "it knows no communicators", {None: found}),
    }
    process = codec.replace(
        merge.queues(partials, "auto"),
        call=CALL,
        threads=(Thread(1, call=CALL),),
        transports=(Transport(1, state="connecting", queued=1),),
    )
    return cm.with_refused_send(process).communicators[0]


def test_it_is_listed_with_no_state_and_so_proves_nothing():
    world = with_refused_send()
    assert list(world.sends) == [Operation(1, 1, internal=True, collective="MPI_Allreduce", state=None)]
    assert not world.unknown and not world.incomplete


@pytest.mark.parametrize(
    "damaged",
    [
        {"described": codec.replace(WORLD, unknown=dict.fromkeys(QUEUES, "torn"), **dict.fromkeys(QUEUES))},
        {"found": codec.replace(CONNECTING, unknown={"sends": "torn"})},
    ],
    ids=["communicator", "sends"],
)
def test_another_gap_keeps_the_sends_unknown(damaged):
    world = with_refused_send(**damaged)
    assert world.sends is None and "sends" in world.unknown
