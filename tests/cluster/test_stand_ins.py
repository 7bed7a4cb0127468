"""Real ranks on three nodes, under stand-ins for Intel MPI's launcher, Flux, Cray PALS, PBS and LSF."""

import json
import shlex

import pytest

import jobs
import stand_in
import testbed
from jobs import MPIQUEUES, OPENMPI
from testbed import RING

QSTAT = (
    r"""printf 'Job Id: %s.server\n    job_state = R\n    exec_host = node1/0*8+node2/0*8+no\n\tde3/0*8\n' "${2%.*}" """
)


@pytest.fixture(scope="module")
def cluster():
    with testbed.cluster() as made:
        stand_in.install(made.folder)
        testbed.script(made.folder / "qstat", QSTAT)
        testbed.script(made.folder / "bjobs", "echo 77 0 RUN '8*node1:8*node2:node3'")
        made.env["PATH"] = f"{made.folder}:{made.env['PATH']}"
        yield made


def command(cluster, parent, *options):
    return [*cluster.mpirun(OPENMPI), *options, cluster.folder / parent, *jobs.script_command(OPENMPI, RING)]


def test_intel_mpi_is_one_job_on_all_its_nodes(cluster):
    with cluster.started(cluster.login, command(cluster, "hydra_pmi_proxy")) as job:
        testbed.check_ring(cluster.show("--lsf", "77", verdict="deadlock"), job)


def test_flux(cluster):
    no_ssh = {"MPIQUEUES_SSH": "/absent"}
    with cluster.started(cluster.login, command(cluster, "flux-shell")) as job:
        testbed.check_ring(cluster.show("--flux", stand_in.FLUX_JOB, env=no_ssh, verdict="deadlock"), job)
        testbed.check_ring(cluster.show(job.pids[1], on=cluster.nodes[1], env=no_ssh, verdict="deadlock"), job)
        refused = {"REFUSE_GUESTS": "1"}
        testbed.check_ring(cluster.show("--flux", stand_in.FLUX_JOB, env=refused, verdict="deadlock"), job)
        result = cluster.login.run(*MPIQUEUES, "show", "--flux", "f99")
        assert (result.returncode, result.stderr.count("\n")) == (1, 1) and "f99 unknown" in result.stderr


def test_pals_takes_its_size_from_the_mpi(cluster):
    with cluster.started(cluster.login, command(cluster, "palsd")) as job:
        testbed.check_ring(cluster.show(job.pids[0], on=cluster.nodes[0], verdict="deadlock"), job)
        other = cluster.login.run(*MPIQUEUES, "show", "--pbs", "4322")
        assert other.returncode == 1 and "no such MPI job" in other.stderr


def test_watch_finds_the_ranks_of_pals(cluster):
    """They are a daemon's children, with the variables of mpiexec."""
    start = shlex.join(map(str, command(cluster, "palsd", "-x", "MPIQUEUES_WATCHED")))
    mpiexec = testbed.script(cluster.folder / "mpiexec", f"setsid --fork {start}; sleep 600")
    nodes, output = cluster.folder / "nodes", cluster.folder / "pals.json"
    nodes.write_text("\n".join(testbed.NAMES))
    watch = [*MPIQUEUES, "watch", "--timeout=1", "--output", output, mpiexec]
    with cluster.started(cluster.login, watch, env={"PBS_JOBID": "4321.server", "PBS_NODEFILE": str(nodes)}) as job:
        assert job.launcher.wait(120) == 3, job.output
        jobs.eventually(lambda: not cluster.ranks())
        testbed.check_ring(json.loads(output.read_text()), job)
