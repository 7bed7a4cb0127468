"""One job on three nodes under real Slurm, read through srun."""

import json
import re
import shlex
import signal

import pytest

import jobs
import testbed
from jobs import MPICH, MPIQUEUES, OPENMPI
from testbed import PAIR, RING

SRUN = ["srun", "--nodes=3", "--ntasks=3", "--mpi=pmix"]
SBATCH = ["sbatch", "--wait", "--nodes=3", "--ntasks=3", "--output=/dev/null"]


@pytest.fixture(scope="module")
def cluster():
    with testbed.cluster(slurm=True) as made:
        yield made


def job_id(cluster):
    def running():
        ids = cluster.login.must("squeue", "--noheader", "--states=running", "--format=%A").split()
        return len(ids) == 1 and ids[0]

    return jobs.eventually(running)


def hung(script, mpi=OPENMPI):
    return jobs.script_command(mpi, script)


class TestRing:
    @pytest.fixture(scope="class")
    @staticmethod
    def job(cluster):
        with cluster.started(cluster.login, [*SRUN, *hung(RING)]) as job:
            yield job

    @pytest.mark.parametrize("step", ["", ".0"])
    def test_by_its_id(self, cluster, job, step):
        testbed.check_ring(cluster.show("--slurm", job_id(cluster) + step, verdict="deadlock"), job)

    def test_by_the_pid_of_srun(self, cluster, job):
        testbed.check_ring(cluster.show(job.pid, verdict="deadlock"), job)

    def test_by_the_pid_of_a_rank(self, cluster, job):
        testbed.check_ring(cluster.show(job.pids[1], on=cluster.nodes[1], verdict="deadlock"), job)

    @pytest.mark.parametrize(
        ("name", "message"), [("{}.999", "no such MPI job"), ("99999", "squeue"), ("1; touch hit", "not a Slurm job")]
    )
    def test_bad_input_gets_one_message(self, cluster, job, name, message):
        result = cluster.login.run(*MPIQUEUES, "show", "--slurm", name.format(job_id(cluster)))
        assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
        assert message in result.stderr


class TestOneBadNode:
    @pytest.fixture(scope="class")
    @staticmethod
    def job(cluster):
        with cluster.started(cluster.login, [*SRUN, *hung(PAIR)]) as job:
            yield job

    @pytest.mark.parametrize(
        ("behaviour", "message"),
        [
            pytest.param("exec sleep 600", "did not answer in 4 s", id="slow"),
            pytest.param(testbed.OTHER_VERSION, "runs mpiqueues 0.0.0", id="other version"),
            pytest.param("exec cat /dev/zero", "over the limit", id="flood"),
            pytest.param(testbed.GARBLED, "damaged", id="garbled"),
            pytest.param("echo out of luck >&2; exit 1", "out of luck", id="fails"),
        ],
    )
    def test_it_is_named_and_the_rest_is_diagnosed(self, cluster, job, behaviour, message):
        collector = cluster.collector_that("node3", behaviour)
        options = ("--remote-command", collector, f"--node-timeout={4 if 'did not answer' in message else 60}")
        testbed.check_pair_without_node3(
            cluster.show("--slurm", job_id(cluster), *options, verdict="deadlock"), message
        )
        assert len(cluster.ranks()) == 3
        jobs.eventually(lambda: not cluster.ranks("sleep") and not cluster.ranks("cat")[len(cluster.everyone) :])

    def test_one_whose_slurmd_is_down(self, cluster, job):
        node = cluster.nodes[2]
        testbed.send(node.processes("slurmd"), signal.SIGKILL)
        try:
            report = cluster.show("--slurm", job_id(cluster), "--node-timeout=4", verdict="deadlock")
        finally:
            node.serve("slurmd", "-D")
            jobs.eventually(lambda: node.listens(6818))
        testbed.check_pair_without_node3(report, "")
        assert len(cluster.ranks()) == 3


def test_two_steps_of_one_job(cluster):
    with cluster.started(cluster.login, [*SRUN, *hung("* ready; * compute")]) as computing:
        name = job_id(cluster)
        second = [*SRUN, "--mpi=pmi2", "--overlap", f"--jobid={name}", *MPIQUEUES, "track", *hung(RING, MPICH)]
        with cluster.started(cluster.login, second) as ring:
            result = cluster.login.run(*MPIQUEUES, "show", "--slurm", name)
            assert result.returncode == 1 and f"slurm-{name}.0" in result.stderr and f"slurm-{name}.1" in result.stderr
            testbed.check_ring(cluster.show("--slurm", f"{name}.1", verdict="deadlock"), ring)
            report = cluster.show(computing.pid, verdict="running")
            assert {p["world_rank"]: p["pid"] for p in report["processes"]} == computing.pids


def test_a_heterogeneous_job(cluster):
    first, second = (["--nodes", str(count), "--ntasks", str(count), *hung(RING)] for count in (1, 2))
    command = ["srun", "--mpi=pmix", "--nodelist=node1", *first, ":", "--nodelist=node[2-3]", *second]
    with cluster.started(cluster.login, command) as job:
        name = min(map(int, cluster.login.must("squeue", "--noheader", "--format=%A").split()))
        testbed.check_ring(cluster.show("--slurm", name, verdict="deadlock"), job)
        testbed.check_ring(cluster.show(job.pid, verdict="deadlock"), job)


def test_watch_over_srun_leaves_no_rank(cluster):
    output = cluster.folder / "srun.json"
    with cluster.started(
        cluster.login, [*MPIQUEUES, "watch", "--timeout=1", "--output", output, *SRUN, *hung(RING)]
    ) as job:
        assert job.launcher.wait(120) == 3, job.output
        jobs.eventually(lambda: not cluster.ranks())
        testbed.check_ring(json.loads(output.read_text()), job)


@pytest.mark.parametrize("mpi", [OPENMPI, MPICH], ids=str)
def test_watch_over_mpirun_in_an_array_task(cluster, mpi):
    output = cluster.folder / f"{mpi}.json"
    batch = testbed.script(cluster.folder / "batch", 'exec "$@"')
    watch = [*MPIQUEUES, "watch", "--timeout=1", "--track", "--output", output, "--", mpi.tool("mpirun")]
    with cluster.started(cluster.login, [*SBATCH, "--array=5", batch, *watch, *hung(RING, mpi)], 0):
        jobs.eventually(output.exists)
        jobs.eventually(lambda: not cluster.ranks())
    report = json.loads(output.read_text())
    assert report["diagnosis"]["stuck"] == [0, 1, 2]
    assert tuple(process["host"] for process in report["processes"]) == testbed.NAMES


def test_an_array_is_not_taken_for_one_of_its_tasks(cluster):
    batch = testbed.script(cluster.folder / "array", "exec sleep 600")
    with cluster.started(cluster.login, [*SBATCH, "--array=0-1", batch], 0):

        def both_running():
            ids = cluster.login.must("squeue", "--noheader", "--states=running", "--format=%F").split()
            return len(ids) == 2 and ids[0]

        result = cluster.login.run(*MPIQUEUES, "show", "--slurm", jobs.eventually(both_running))
    assert result.returncode == 1 and "several parts" in result.stderr


def test_the_sbatch_example(cluster):
    """It reports on the signal that it asks Slurm for, and later ends the job for a deadlock."""
    gate, log = cluster.folder / "gate", cluster.folder / "example.log"
    program, waiting = hung("* ready; 1 recv 0 0 11 4; 2 recv 0 0 12 4")
    ranks = testbed.script(
        cluster.folder / "ranks", f"[ $SLURM_PROCID = 0 ] && exec {program} {gate}; exec {program} {waiting}"
    )
    command = [*SBATCH, f"--output={log}", "--time=60", jobs.ROOT / "examples" / "watch.sbatch", ranks]
    env = {"PATH": testbed.path_with_mpiqueues(), "DEADLOCK_SECONDS": "1", "SLURM_MPI_TYPE": "pmix"}
    with testbed.fifo(gate) as tell, cluster.started(cluster.login, command, 0, env) as job:
        name = job_id(cluster)
        output = cluster.login.folder / f"mpiqueues-{name}.json"
        jobs.eventually(lambda: log.exists() and log.read_text().count("ready") >= 2)
        cluster.login.must("scancel", "--batch", "--signal=USR1", name)
        jobs.eventually(lambda: "the job now, as asked" in log.read_text() and output.exists())
        assert json.loads(output.read_text())["diagnosis"]["verdict"] == "waiting"
        tell("0 recv 0 1 10 4")
        assert job.launcher.wait(120) == 3, log.read_text()
        assert not cluster.ranks()
    assert json.loads(output.read_text())["diagnosis"]["stuck"] == [0, 1, 2]


def test_watch_spends_one_step_and_one_more_on_a_collector_that_dies(cluster):
    log = cluster.folder / "requests"
    noting = f'echo $$ > {cluster.folder}/$(hostname).pid; exec {shlex.join(MPIQUEUES)} "$@" > >(tee -a {log})'
    collector = testbed.script(cluster.folder / "counted", f'exec bash -c {shlex.quote(noting)} bash "$@"')
    watch = [*MPIQUEUES, "watch", "--timeout=1", "--remote-command", collector, *SRUN, *hung("* ready; * compute")]

    def replies_of_node3():
        return len(re.findall(r"node3 \d+ \.\n", log.read_text())) if log.exists() else 0

    def steps():
        return cluster.login.must("squeue", "--steps", "--noheader", "--format=%i %j").split("\n")[1:-1]

    with cluster.started(cluster.login, watch) as job:
        name = job_id(cluster)
        jobs.eventually(lambda: replies_of_node3() >= 4)
        assert steps() == [f"{name}.1 mpiqueues"]
        cluster.nodes[2].must("sh", "-c", f"kill -KILL $(cat {cluster.folder}/node3.pid)")
        before = replies_of_node3()
        jobs.eventually(lambda: replies_of_node3() >= before + 3)
        assert steps() == [f"{name}.1 mpiqueues", f"{name}.2 mpiqueues"]
        assert job.launcher.poll() is None and "mpiqueues:" not in job.output


def test_nodes_that_keep_failing_leave_the_job_its_steps(cluster):
    collector = testbed.script(cluster.folder / "failing", "exit 1")
    options = ["--timeout=1", "--node-timeout=2", "--remote-command", collector]
    watch = [*MPIQUEUES, "watch", *options, *SRUN, *hung("* ready; * compute")]
    with cluster.configured("MaxStepCount=8"), cluster.started(cluster.login, watch) as job:
        jobs.eventually(lambda: "MaxStepCount is left to the job" in job.output)
        step = cluster.login.must("srun", "--overlap", f"--jobid={job_id(cluster)}", "printenv", "SLURM_STEP_ID")
        assert int(step.split()[0]) == 1 + 4
        assert job.launcher.poll() is None and len(cluster.ranks()) == 3


def test_variables_and_gdb(cluster):
    with cluster.started(cluster.login, [*SRUN, jobs.build(OPENMPI, "differ.c")]) as job:
        testbed.check_variables_and_gdb(cluster, job, "--slurm", job_id(cluster))
