"""Random programs on two nodes, over TCP. The readers must agree with their calls, and with the tracker."""

import json
import os

import pytest
import test_mpich
import test_ucx

from mpiqueues import codec

import jobs
import random_programs
import testbed
from jobs import MPICH, MPIQUEUES, UCX, communicator, rows

# The eager limit is set, as it is in test_ucx, so that the programs' calls say which sends stay pending.
SETTINGS = {**jobs.FORCE_UCX, **testbed.OVER_TCP, "OMPI_MCA_pml": "ucx", "UCX_RNDV_THRESH": "4096"}
SEEDS = range(int(os.environ.get("MPIQUEUES_TEST_SEEDS", "1")))


@pytest.fixture(scope="module")
def cluster():
    with testbed.cluster() as made:
        yield made


def read(cluster, source):
    return codec.loads(json.dumps(cluster.show("--hosts", "node[1-2]", "--source", source)), "show").processes


def assert_agrees_with_the_tracker(program, inside, tracked):
    """The tracker also lists what has completed, since the program has not waited for it."""
    fields = ("request", "peer", "tag", "bytes")
    for comm, _ in program.comms_of(inside.world_rank):
        ours, theirs = communicator(inside, comm.name), communicator(tracked, comm.name)
        assert (ours.handle, ours.rank, ours.group) == (theirs.handle, theirs.rank, theirs.group)
        for queue in ("sends", "receives"):
            by_request = {row[0]: row for row in rows(theirs.queue(queue), *fields)}
            for row in rows([op for op in ours.queue(queue) if op.state == "pending" and op.request], *fields):
                first = 2 if ours.size == 1 else 1  # There, ch4 does not keep a wildcard source.
                assert all(value in (None, true) for value, true in zip(row[first:], by_request[row[0]][first:]))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("mpi", "source"), [(UCX, "ucx"), (MPICH, "mpich")], ids=str)
def test_random_programs(cluster, mpi, source, seed):
    program = random_programs.generate(seed)
    hosts = [testbed.NAMES[rank * 2 // program.size] for rank in range(program.size)]
    settings = [f"{name}={value}" for name, value in SETTINGS.items()]
    rank = ["env", *settings, *MPIQUEUES, "track", *jobs.script_command(mpi, program.script)]
    with cluster.started(cluster.login, [*cluster.mpirun(mpi, hosts), *rank], program.size):
        inside, tracked = read(cluster, source), read(cluster, "tracker")
    assert [process.host for process in inside] == hosts
    assert {process.source for process in inside} == {source}
    if mpi == UCX:
        for process in inside:
            test_ucx.assert_agrees_with_its_calls(program, process, inside)
    else:
        test_mpich.assert_agree_with_their_calls(program, inside)
    for one, other in zip(inside, tracked):
        assert_agrees_with_the_tracker(program, one, other)
