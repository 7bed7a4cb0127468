"""Which operations a call is taken to wait for, where the MPI has not marked them."""

import pytest

from mpiqueues.model import Call, Communicator, Evidence, Frame, Operation, Process, Thread
from mpiqueues.reading import waiting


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
    call = Call("MPI_Buffer_detach")
    send = Operation(1, 1, 7, state="pending", mode="buffered", waited_on=False)
    process = Process(
        mpi=mpi,
        call=call,
        threads=(Thread(1, (Frame("MPI_Buffer_detach", role="mpi"),), call),),
        communicators=(Communicator(sends=(send,)),) * count,
        evidence=Evidence(shows_matching=True),
    )
    sends = [comm.sends[0] for comm in waiting.settle(process).communicators]
    assert [send.waited_on for send in sends] == [is_certain] * count
