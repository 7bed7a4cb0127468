"""The first lines name the rank that went another way, and how."""

import re

import pytest
from test_show import report, show

import jobs
from jobs import MPICH, OPENMPI, UCX

HALO = "".join(
    f"{rank} irecv 0 {(rank + 3) % 4} 0 8; {rank} irecv 0 {(rank + 1) % 4} 1 8; {rank} isend 0 {(rank + 1) % 4} 0 8;"
    f"{rank} isend 0 {(rank + 3) % 4} 1 8; {rank} waitall;"
    for rank in (0, 1, 3)
)
REVERSED = "0 split 1 0 0 1; 1 split 1 0 0 0"
HALVES = "0 split 1 0 0 0; 1 split 1 0 0 1; 2 split 1 0 1 0; 3 split 1 0 1 1"
# The MPI and whether it is tracked, the ranks, the script, the only finding, its culprits, and what is said.
CASES = {
    "a skipped exchange": (
        UCX, False, 4, f"* ready; {HALO} * allreduce 0",
        "missing-collective", (2,), "rank 2 went on to MPI_Allreduce without the messages that ranks 1,3 wait for",
    ),
    "another collective": (
        MPICH, False, 3, "* ready; 1 barrier 0; * allreduce 0",
        "collective-mismatch", (1,), "rank 1 called MPI_Barrier where ranks 0,2 called MPI_Allreduce",
    ),
    "another communicator": (
        OPENMPI, False, 3, "* dup 1 0; * ready; 2 barrier 1; * barrier 0",
        "communicator-mismatch", (2,), "rank 2 called MPI_Barrier on another communicator than ranks 0-1",
    ),
    "another communicator, which the others have passed": (
        MPICH, True, 3, "* dup 1 0; * ready; 2 bcast 1 0; * bcast 0 0; * barrier 1",
        "communicator-mismatch", (2,), "rank 2 called MPI_Bcast on another communicator than ranks 0-1",
    ),
    "two ranks, each on its own communicator": (
        OPENMPI, False, 2, "* dup 1 0; * ready; 1 barrier 1; * barrier 0",
        "communicator-mismatch", (), "rank . and rank . called MPI_Barrier on different communicators",
    ),
    "a broadcast that the absent rank may have left": (
        OPENMPI, False, 3, "* ready; 1 bcast 0 0; 2 bcast 0 0; * recv 0 -1 1 4",
        "missing-collective", (0,), "rank 0 is not in the MPI_Bcast .*: a call was skipped, or the roots differ",
    ),
    "two roots, while a third rank has gone on": (
        OPENMPI, False, 3, "* ready; 0 bcast 0 1; 1 bcast 0 0; * barrier 0",
        "collective-mismatch", (), "rank 0 called MPI_Bcast with root 1 where rank 1 called MPI_Bcast with root 0",
    ),
    "another size": (
        OPENMPI, True, 3, "* ready; 0 bcast 0 0 1; 1 bcast 0 0 1; 2 bcast 0 0 2; * recv 0 -1 1 4",
        "collective-mismatch", (2,), "rank 2 called MPI_Bcast with 12 bytes where ranks 0-1 called MPI_Bcast with 8",
    ),
    "ranks in another order": (
        OPENMPI, False, 2, f"{REVERSED}; * ready; 0 send 0 1 5 4; 1 recv 1 0 5 4",
        "communicator-mismatch", (), r"rank 0 sent tag 5 .* on MPI_COMM_WORLD, in which the ranks are numbered",
    ),
    "a request that was not started": (
        OPENMPI, False, 2, "0 recv_init 0 1 3 4; * ready; 0 recv 0 1 4 4; 1 ssend 0 0 3 4",
        "unstarted-request", (0,), "rank 0 has a persistent receive for it on which it has not called MPI_Start",
    ),
    "one rank finalizes": (
        OPENMPI, True, 3, "* ready; 0 barrier 0; 2 barrier 0",
        "peer-finalized", (1,), "rank 1 has called MPI_Finalize while ranks 0,2 are still waiting",
    ),
    "one rank goes on after the rest": (
        OPENMPI, False, 3, "* ready; 1 recv 0 0 1 4",
        "peer-finalized", (1,), "rank 1 is still waiting, but rank 0 has called MPI_Finalize",
    ),
    "a split too many, under the tracker": (
        OPENMPI, True, 4, f"{HALVES}; * ready; 0 split 2 0 0 0; 1 split 2 0 0 0; 2 inter 3 1 0; 3 inter 3 1 0",
        "missing-collective", (), "ranks 2-3 have not entered the MPI_Comm_split that ranks 0-1 are in",
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_one_fault_gives_one_finding(name, tmp_path):
    mpi, track, size, script, kind, culprits, words = CASES[name]
    with jobs.scripted(mpi, size, script, track=track) as job:
        saved = show(job.settle().launcher.pid, "--json", "--interval=0.3").stdout
    (tmp_path / "job.json").write_text(saved)
    diagnosis = report(tmp_path / "job.json").diagnosis
    assert (diagnosis.verdict, diagnosis.stuck, diagnosis.culprits) == ("deadlock", tuple(range(size)), culprits)
    assert [finding.kind for finding in diagnosis.findings if not finding.symptom] == [kind]
    assert re.search(words, "\n".join(show(tmp_path / "job.json").stdout.splitlines()[:5]))


def test_the_holder_of_a_file_lock_is_the_culprit():
    script = "0 flock; * barrier 0; * ready; 1 flock; 2 flock; * barrier 0"
    with jobs.scripted(OPENMPI, 3, script) as job:
        diagnosis = report(job.settle().launcher.pid).diagnosis
    assert (diagnosis.verdict, diagnosis.culprits, diagnosis.findings[0].kind) == ("waiting", (0,), "file-lock")
    assert "script.lock" in diagnosis.summary
    assert jobs.line_of("script.c", "flock(") in [place.line for place in diagnosis.places]


def test_a_straggler_is_shown_by_the_thread_that_its_main_thread_waits_for():
    with jobs.scripted(OPENMPI, 2, "* ready; 1 join; * barrier 0") as job:
        diagnosis = report(job.settle().launcher.pid).diagnosis
    assert diagnosis.culprits == (1,)
    assert f"in doze at script.c:{jobs.line_of('script.c', 'sleep(3600);')}, sleeping" in diagnosis.summary


@pytest.mark.parametrize("mpi", [OPENMPI, MPICH], ids=str)
def test_a_rank_that_polls_between_sleeps_is_not_taken_to_be_running(mpi):
    with jobs.scripted(mpi, 2, "* irecv 0 -1 1 4; * ready; * test_loop 0 20000") as job:
        diagnosis = report(job.settle().launcher.pid).diagnosis
    assert diagnosis.verdict == "waiting" and all(wait.what.startswith("MPI_Test") for wait in diagnosis.waits)
    assert [doubt.kind for doubt in diagnosis.doubts] == ["polling"]
