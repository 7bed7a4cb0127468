"""One hung job of three ranks over libfabric, and its truth, for live tests and recordings alike."""

from mpiqueues.proof.transfers import complete_sends

from jobs import communicator, rows
from mpich_job import EARLIER_TRAFFIC, FIRST_REQUEST, LARGE, queues_of

SIZE = 3
MEDIUM = 40_000  # rxm sends this much in several segments.
# "reversed" is world ranks 2, 1, 0. "side" is ranks 0 and 1, or rank 2 alone.
SCRIPT = f"""{EARLIER_TRAFFIC}
    0 split 1 0 0 2; 1 split 1 0 0 1; 2 split 1 0 0 0; * name 1 reversed
    0 split 2 0 0 0; 1 split 2 0 0 0; 2 split 2 0 1 0; 0 inter 3 2 2; 1 inter 3 2 2; 2 inter 3 2 0; * name 3 bridge
    1 isend 1 2 19 6; 0 mprobe 1 1 19; * barrier 0

    0 irecv 0 2 6 4; 0 irecv 0 -1 5 8; 0 irecv 0 1 -1 12; 0 irecv 0 0 0 16; 0 irecv 1 0 0 20; 0 irecv_vector 1 1 7 2
    0 recv_init 3 0 11 24; 0 recv_init 3 0 12 28; 0 start {FIRST_REQUEST + 7}
    0 isend 1 0 8 {LARGE}; 0 issend 1 1 9 13; 0 issend 3 0 10 {LARGE + 2}
    1 send 1 2 20 3; 1 send 1 2 21 0; 1 ibarrier 1; 2 isend 3 1 22 {MEDIUM}
    * ready; 0 waitall; 1 ssend 3 0 30 5; 2 recv 0 0 40 44"""

# By rank and communicator: peer, world peer, tag and bytes.
RECEIVES = {
    (0, "MPI_COMM_WORLD"): [(2, 2, 6, 4), ("any", "any", 5, 8), (1, 1, "any", 12), (0, 0, 0, 16)],
    (0, "reversed"): [(0, 2, 0, 20), (1, 1, 7, 96)],
    (0, "bridge"): [(0, 2, 12, 28)],
    (2, "MPI_COMM_WORLD"): [(0, 0, 40, 44)],
}
SENDS = {
    (0, "reversed"): [(0, 2, 8, LARGE), (1, 1, 9, 13)],
    (0, "bridge"): [(0, 2, 10, LARGE + 2)],
    (1, "bridge"): [(0, 2, 30, 5)],
    (2, "bridge"): [(1, 1, 22, MEDIUM)],
}
UNEXPECTED = {
    (0, "reversed"): [(1, 1, 20, 3), (1, 1, 21, 0)],
    (1, "reversed"): [(2, 0, 9, 13)],
    (1, "bridge"): [(0, 2, 22, MEDIUM)],
    (2, "reversed"): [(2, 0, 8, LARGE)],
    (2, "bridge"): [(0, 0, 10, LARGE + 2), (1, 1, 30, 5)],
}
# The tags of the sends that stay pending. A provider may buffer the others, which then end.
SYNCHRONOUS, ALL_LARGE, ALL = {9, 10, 30}, {8, 9, 10, 30}, {8, 9, 10, 22, 30}


def _sorted(queues):
    """Messages from different senders, and sends, are in no order."""
    return {key: sorted(found) for key, found in queues.items()}


def assert_receives(processes):
    assert [process.call.function for process in processes] == ["MPI_Waitall", "MPI_Ssend", "MPI_Recv"]
    assert queues_of(processes, "receives") == RECEIVES
    assert _sorted(queues_of(processes, "unexpected")) == UNEXPECTED
    persistent = rows(communicator(processes[0], "bridge").receives, "tag", "state", "persistent")
    assert sorted(persistent) == [(11, "inactive", True), (12, "pending", True)]
    steps = [op for _, queue, op in processes[1].operations() if queue == "receives" and op.outstanding]
    assert {(op.internal, op.collective) for op in steps} == {(True, "non-blocking collective")}


def assert_truth(processes, waiting):
    assert_receives(processes)
    for process in processes:
        assert not process.incomplete and not any(comm.incomplete or comm.unknown for comm in process.communicators)
    sends = {key: listed for key, truth in SENDS.items() if (listed := [row for row in truth if row[2] in waiting])}
    assert _sorted(queues_of(complete_sends(processes), "sends")) == sends
    # Before the join, a send says nothing that is not true.
    for key, found in queues_of(processes, "sends").items():
        for send in found:
            (truth,) = [row for row in sends[key] if row[2] == send[2]]
            assert all(value in (None, wanted) for value, wanted in zip(send, truth))
    assert rows(communicator(processes[1], "bridge").sends, "mode") == [("synchronous",)]
