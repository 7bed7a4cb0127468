"""`mpiqueues top` on a job that has three nodes under real Slurm."""

import json

import jobs
import testbed
from jobs import MPIQUEUES, OPENMPI


def test_one_step_samples_every_node_for_the_whole_run():
    program = [jobs.build(OPENMPI, "top_steps.c", "-fopenmp"), "reduce", 0b010, 400, 100]
    srun = ["srun", "--nodes=3", "--ntasks=3", "--mpi=pmix", *map(str, program)]
    with testbed.cluster(slurm=True) as cluster, cluster.started(cluster.login, srun) as job:
        result = cluster.login.run(*MPIQUEUES, "top", job.pid, "--duration=2", "--rate=50", "--json")
        job_id = cluster.login.must("squeue", "--noheader", "--format=%A").strip()
        next_step = cluster.login.must(
            "srun", f"--jobid={job_id}", "--overlap", "-N1", "-n1", "printenv", "SLURM_STEP_ID"
        )
    assert (result.returncode, result.stderr) == (0, "")
    report = json.loads(result.stdout)
    assert (report["culprits"], report["notes"]) == ([1], [])
    assert [rank["host"] for rank in report["ranks"]] == list(testbed.NAMES)
    assert min(rank["samples"] for rank in report["ranks"]) > 40
    assert next_step == "2\n"  # The job's own was 0.
