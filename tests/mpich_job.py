"""One hung job of three ranks for the MPICH reader, and its truth, for live tests and recordings alike."""

import re
from pathlib import Path

from mpiqueues.model import ranks
from mpiqueues.proof.transfers import complete_sends

import jobs
from jobs import communicator, rows

SIZE = 3
LARGE = 1_000_000
# MPICH reuses requests without clearing them, so every path is first taken with other peers, tags and sizes.
EARLIER_TRAFFIC = "".join(
    f"""{rank} irecv 0 -1 71 {LARGE + 1}; {rank} irecv 0 {(rank - 1) % 3} 72 33; {rank} isend 0 {(rank + 1) % 3} 70 9
    {rank} isend 0 {(rank + 1) % 3} 71 {LARGE + 1}; {rank} issend 0 {(rank + 1) % 3} 72 33
    {rank} irecv 0 {(rank - 1) % 3} 70 9; {rank} waitall;"""
    for rank in range(SIZE)
)
FIRST_REQUEST = 6  # The script's number for the first request after those.
# "reversed" is world ranks 2, 1, 0, and "mixed" is 1, 0, 2. "side" is ranks 0 and 1, or rank 2 alone.
SCRIPT = f"""{EARLIER_TRAFFIC}
    * dup 1 0; * name 1 gone; * free 1
    0 split 1 0 0 2; 1 split 1 0 0 1; 2 split 1 0 0 0; * name 1 reversed
    0 split 2 0 0 1; 1 split 2 0 0 0; 2 split 2 0 0 2; * name 2 mixed
    0 split 3 0 0 0; 1 split 3 0 0 0; 2 split 3 0 1 0; * name 3 side
    0 inter 4 3 2; 1 inter 4 3 2; 2 inter 4 3 0; * name 4 bridge; * dup 5 0; * name 5 steps; * barrier 0

    0 irecv 0 2 6 4; 0 irecv 0 -1 5 8; 0 irecv 0 1 -1 12; 0 irecv_vector 1 1 7 2
    0 isend 1 0 8 {LARGE}; 0 issend 2 0 9 13; 0 isend 4 0 10 {LARGE + 2}
    0 recv_init 2 2 11 16; 0 recv_init 2 2 12 20; 0 start {FIRST_REQUEST + 8}; 0 irecv 0 -1 15 28
    1 isend 1 2 20 3; 1 isend 1 2 21 0; 1 isend 1 2 22 5; 1 ibarrier 2
    2 irecv 3 0 30 24; 2 isend 3 0 31 7; 2 irecv 4 1 32 40
    * ready; 0 waitall; 1 bcast 5 2; 2 recv 0 0 40 44"""

# By rank and communicator: peer, world peer, tag and bytes.
RECEIVES = {
    (0, "MPI_COMM_WORLD"): [(2, 2, 6, 4), ("any", "any", 5, 8), (1, 1, "any", 12), ("any", "any", 15, 28)],
    (0, "reversed"): [(1, 1, 7, 96)],
    (0, "mixed"): [(2, 2, 12, 20)],
    (2, "MPI_COMM_WORLD"): [(0, 0, 40, 44)],
    (2, "side"): [(0, 2, 30, 24)],
    (2, "bridge"): [(1, 1, 32, 40)],
}
SENDS = {
    (0, "reversed"): [(0, 2, 8, LARGE)],
    (0, "mixed"): [(0, 1, 9, 13)],
    (0, "bridge"): [(0, 2, 10, LARGE + 2)],
    (2, "side"): [(0, 2, 31, 7)],
}
UNEXPECTED = {
    (0, "reversed"): [(1, 1, 20, 3), (1, 1, 21, 0), (1, 1, 22, 5)],
    (1, "mixed"): [(1, 0, 9, 13)],
    (2, "reversed"): [(2, 0, 8, LARGE)],
    (2, "side"): [(0, 2, 31, 7)],
    (2, "bridge"): [(0, 0, 10, LARGE + 2)],
}
GROUPS = {"MPI_COMM_WORLD": [0, 1, 2], "reversed": [2, 1, 0], "mixed": [1, 0, 2], "steps": [0, 1, 2]}
CALLS = ["MPI_Waitall", "MPI_Bcast", "MPI_Recv"]


def queues_of(processes, queue):
    found = {}
    for process in processes:
        for comm in process.communicators:
            pending = [op for op in comm.queue(queue) or () if op.state == "pending"]
            if listed := rows(pending, "peer", "world_peer", "tag", "bytes"):
                found[process.world_rank, comm.name] = listed
    return found


def assert_communicators(processes):
    assert [process.call.function for process in processes] == CALLS
    for rank, process in enumerate(processes):
        assert (process.source, process.world_rank, process.world_size) == ("mpich", rank, SIZE)
        assert (process.phase, process.thread_level, process.incomplete) == ("running", "single", {})
        side, other_side = ([0, 1], [2]) if rank < 2 else ([2], [0, 1])
        groups = {comm.name: list(ranks.members(comm.group)) for comm in process.communicators}
        assert groups == {**GROUPS, "MPI_COMM_SELF": [rank], "side": side, "bridge": side}
        assert len(process.communicators) == len(groups)
        assert all(groups[comm.name][comm.rank] == rank for comm in process.communicators)
        assert [comm.name for comm in process.communicators if comm.inter] == ["bridge"]
        assert list(ranks.members(communicator(process, "bridge").remote_group)) == other_side
        assert communicator(process).handle == 0x44000000
        assert len({comm.context for comm in process.communicators}) == len(groups)
    for name in (*GROUPS, "bridge"):
        assert len({communicator(process, name).context for process in processes}) == 1


def assert_queues(processes):
    for process in processes:
        assert not any(comm.incomplete or comm.unknown for comm in process.communicators)
    assert queues_of(processes, "receives") == RECEIVES
    assert queues_of(processes, "unexpected") == UNEXPECTED
    joined = complete_sends(processes)
    assert queues_of(joined, "sends") == SENDS

    # Before the join, a send says nothing that is not true.
    for (rank, name), (truth,) in SENDS.items():
        (send,) = rows(communicator(processes[rank], name).sends, "peer", "world_peer", "tag", "bytes")
        assert all(value in (None, wanted) for value, wanted in zip(send, truth))
    assert rows(communicator(joined[0], "mixed").sends, "mode") == [("synchronous",)]
    assert rows(communicator(processes[2], "reversed").unexpected, "protocol") == [("rendezvous",)]
    persistent = rows(communicator(processes[0], "mixed").receives, "tag", "state", "persistent")
    assert sorted(persistent) == [(11, "inactive", True), (12, "pending", True)]

    steps = [(comm.name, op) for comm, queue, op in processes[1].operations() if queue == "receives"]
    assert {(name, op.internal, op.collective) for name, op in steps} == {
        ("mixed", True, "non-blocking collective"),
        ("steps", True, "MPI_Bcast"),
    }
    for name, op in steps:
        assert op.world_peer in (0, 2) and GROUPS[name][op.peer] == op.world_peer
        assert (op.part_of is not None) == (name == "mixed")


def assert_truth(processes):
    assert_communicators(processes)
    assert_queues(processes)


def closed_mpi(folder):
    """The variables under which a program gets a copy of Debian's MPICH that calls itself Cray's."""
    program = jobs.build(jobs.MPICH, "script.c")
    name, path = re.search(r"(libmpich\.so\S*) => (\S+)", jobs.run("ldd", program).stdout).groups()
    library = Path(path).read_bytes()
    Path(folder, name).write_bytes(library.replace(b"MPICH Release date:", b"CRAY MPICH version:"))
    return {"LD_LIBRARY_PATH": str(folder)}
