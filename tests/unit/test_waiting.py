"""Which operations a call is taken to wait for, where the MPI has not marked them."""

import pytest

from mpiqueues.model import Arguments, Call, Communicator, Evidence, Frame, Operation, Process, Thread
from mpiqueues.proof import waiting

SEND = Operation(1, 1, 7, state="pending", mode="buffered", waited_on=False)


def detaching(mpi, communicators, **others):
    call = Call("MPI_Buffer_detach")
    thread = Thread(1, (Frame("MPI_Buffer_detach", role="mpi"),), call)
    evidence = Evidence(shows_matching=True)
    process = Process(mpi=mpi, call=call, threads=(thread,), communicators=communicators, evidence=evidence, **others)
    return waiting.settle(process).communicators


@pytest.mark.parametrize(
    ("mpi", "count", "is_certain"),
    [
        ("Open MPI 5.0.11", 2, True),
        ("MPICH 4.1.2", 2, True),
        ("Open MPI 6.0.0", 1, True),
        ("Open MPI 6.0.0", 2, False),
        ("MPICH 4.2.3", 2, False),
    ],
)
def test_buffer_detach_waits_only_for_a_send_that_must_be_in_its_buffer(mpi, count, is_certain):
    """The later MPIs have MPI_Comm_attach_buffer."""
    communicators = detaching(mpi, (Communicator(sends=(SEND,)),) * count)
    assert [comm.sends[0].waited_on for comm in communicators] == [is_certain] * count


@pytest.mark.parametrize(
    ("other", "incomplete"),
    [
        (Communicator(sends=None), {}),
        (Communicator(sends=(), incomplete={"sends": "some are in libfabric"}), {}),
        (Communicator(sends=(Operation(1, 1, 8, state="pending"),)), {}),
        (Communicator(sends=()), {"communicators": "one was freed"}),
    ],
)
def test_buffer_detach_may_wait_for_a_buffered_send_that_is_not_seen(other, incomplete):
    communicators = detaching("MPICH 4.2.3", (Communicator(sends=(SEND,)), other), incomplete=incomplete)
    assert not communicators[0].sends[0].waited_on


@pytest.mark.parametrize(
    ("function", "modes", "marks"),
    [
        ("MPI_Send", (None, "synchronous"), [True, False]),
        ("MPI_Sendrecv", ("standard", "buffered"), [True, False]),
        ("MPI_Ssend", ("synchronous", "synchronous", "buffered"), [False, True, False]),
        ("MPI_Send", ("buffered",), [False]),
        ("MPI_Send", ("synchronous",), [False]),
    ],
)
def test_a_blocking_send_is_not_taken_to_wait_for_an_earlier_one_in_another_mode(function, modes, marks):
    call = Call(function, arguments=Arguments(communicator=64, destination=1, send_tag=7))
    thread = Thread(1, (Frame(function, role="mpi"),), call)
    sends = tuple(Operation(1, 1, 7, state="pending", mode=mode) for mode in modes)
    process = Process(call=call, threads=(thread,), communicators=(Communicator(handle=64, sends=sends),))
    (comm,) = waiting.settle(process).communicators
    assert [bool(send.waited_on and not send.inferred) for send in comm.sends] == marks
