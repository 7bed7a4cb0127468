"""`mpiqueues watch` over srun, when a rank on another node fails or the job stands still."""

import json
import time

import pytest

import jobs
import testbed
from jobs import MPIQUEUES, OPENMPI

SRUN = ["srun", "--nodes=3", "--ntasks=3", "--mpi=pmix", "--kill-on-bad-exit"]


@pytest.fixture(scope="module")
def cluster():
    with testbed.cluster(slurm=True) as made:
        yield made


def watched(cluster, way, *options):
    output = cluster.folder / f"{way}.json"
    command = [*MPIQUEUES, "watch", "--output", output, *options, *SRUN, jobs.build(OPENMPI, "fails.c"), way]
    return cluster.started(cluster.login, command), output


def ended(cluster, job, output):
    job.launcher.wait(120)
    jobs.eventually(lambda: not cluster.ranks("fails"))
    assert output.exists(), job.output
    return json.loads(output.read_text())


def test_a_crash_as_the_job_starts(cluster):
    start, output = watched(cluster, "null", "--track")
    with start as job:
        diagnosis = ended(cluster, job, output)["diagnosis"]
    place = f"fails.c:{jobs.line_of('fails.c', 'the null write')}"
    assert diagnosis["summary"] == f"Failed: rank 1 on node2 got SIGSEGV in crash at {place}, writing to address 0."
    assert [wait["ranks"] for wait in diagnosis["waits"]] == [[[0, 0, 1], [2, 2, 1]]]
    assert "node2: task 1: Segmentation fault" in job.output and job.launcher.returncode


def test_a_kill_with_nothing_preloaded(cluster):
    start, output = watched(cluster, "wait")
    with start as job:
        cluster.login.must("kill", "-USR1", job.pid)
        jobs.eventually(lambda: "mpiqueues: saved" in job.output)
        time.sleep(1)  # For the nodes to stand guard again. This srun takes their collectors with it.
        cluster.nodes[1].must("kill", "-KILL", job.pids[1])
        diagnosis = ended(cluster, job, output)["diagnosis"]
    assert (diagnosis["summary"], diagnosis["culprits"]) == ("Failed: rank 1 on node2 was killed by SIGKILL.", [1])
    assert "in await_file at fails.c" in diagnosis["clues"][0] and job.launcher.returncode


def test_a_heartbeat_that_never_comes(cluster):
    start, output = watched(cluster, "loop", "--heartbeat=steps.log", "--stall-timeout=3")
    with start as job:
        report = ended(cluster, job, output)
    assert (job.launcher.returncode, report["occasion"]["subject"]) == (5, "steps.log")
    assert tuple(process["host"] for process in report["processes"]) == testbed.NAMES


def test_the_time_limit(cluster):
    """Slurm signals every process of a batch job, the collectors too."""
    output, log = cluster.folder / "limit.json", cluster.folder / "limit.log"
    watch = [*MPIQUEUES, "watch", "--output", output, *SRUN, jobs.build(OPENMPI, "fails.c"), "wait"]
    batch = testbed.script(cluster.folder / "limit", 'exec "$@"')
    with cluster.started(cluster.login, ["sbatch", "--wait", "--nodes=3", f"--output={log}", batch, *watch], 0) as job:
        jobs.eventually(lambda: log.exists() and log.read_text().count("ready") == 3)
        name = cluster.login.must("squeue", "--noheader", "--format=%A").strip()
        cluster.login.must("scancel", "--batch", "--signal=USR1", name)
        jobs.eventually(output.exists)
        cluster.login.must("scancel", name)
        job.launcher.wait(120)
        jobs.eventually(lambda: not cluster.ranks("fails") and log.read_text().count("mpiqueues: saved") == 2)
    report = json.loads(output.read_text())
    assert (report["occasion"]["subject"], report["diagnosis"]["culprits"]) == ("SIGTERM", [1])
