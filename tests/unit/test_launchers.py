"""What the launchers' variables and the batch systems' answers are taken to mean."""

import threading

import pytest

from mpiqueues.base import launchers, procfs
from mpiqueues.collect import discover
from mpiqueues.collect.cluster import batch, slurm
from mpiqueues.errors import Error
from mpiqueues.targets.target import Rank

import testbed


def test_intels_launcher_shows_the_start_of_its_key():
    """As seen on a run whose mpiexec had the pid 14."""
    key = launchers.INTEL.key({"I_MPI_HYDRA_UUID": "0e000000-afb0-6854-8563-0600e603ea41"}, ())
    line = "ssh -q -x node1 /opt/bin//hydra_bstrap_proxy --upstream-host login --upstream-port 35473 --pgid 0"
    assert launchers.key_matches(launchers.INTEL.key_from_afar(14, line), key)
    assert not launchers.key_matches(launchers.INTEL.key_from_afar(15, line), key)


def test_flux_jobs_of_two_instances_may_have_one_id():
    keys = [launchers.FLUX.key({"FLUX_JOB_ID": "\u0192A", "FLUX_ENCLOSING_ID": f"\u0192{n}"}, ()) for n in "BC"]
    assert keys == ["flux-fB/fA", "flux-fC/fA"]


def test_a_job_of_no_stated_size_is_whole_only_if_its_mpi_says_so():
    job = discover.LocalJob("pals-1", tuple(Rank(100 + rank, 0, rank, None) for rank in range(2)), 1)
    assert not job.is_whole
    assert [job.is_whole_by(size) for size in (None, 4, 2)] == [False, False, True]


@pytest.mark.parametrize(
    ("parent", "rank_variable", "others"),
    [
        ("flux-shell", "FLUX_TASK_RANK", {"FLUX_JOB_ID": "fA", "FLUX_JOB_SIZE": "2"}),
        ("slurmstepd", "SLURM_PROCID", {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "2"}),
        ("hydra_pmi_proxy", "PMI_RANK", {"PMI_SIZE": "2"}),
    ],
)
def test_ranks_are_numbered_by_the_nearest_launcher(monkeypatch, parent, rank_variable, others):
    """Each of these was itself started as rank 3 of Open MPI's mpirun. The pids are higher than any real one."""
    inherited = {"OMPI_COMM_WORLD_RANK": "3", "OMPI_COMM_WORLD_SIZE": "4", "PMIX_NAMESPACE": "outer"}
    mpirun, inner, first, second = range(1 << 23, (1 << 23) + 4)
    processes = {
        mpirun: ("mpirun", 0, {}),
        inner: (parent, mpirun, inherited),
        first: ("solver", inner, {**inherited, **others, rank_variable: "0"}),
        second: ("solver", inner, {**inherited, **others, rank_variable: "1"}),
    }
    stats = {pid: procfs.Stat(name, "R", above, 2, 0, 0) for pid, (name, above, _) in processes.items()}
    monkeypatch.setattr(procfs, "pids", lambda: list(processes))
    monkeypatch.setattr(procfs, "stat", stats.get)
    monkeypatch.setattr(procfs, "environment", lambda pid: processes[pid][2])
    (job,) = discover.jobs(discover.Table())
    assert [(rank.pid, rank.world_rank, rank.world_size) for rank in job.ranks] == [(first, 0, 2), (second, 1, 2)]


def test_a_rank_whose_variables_block_is_unread_and_not_missing(monkeypatch):
    proxy, *pids = range(1 << 23, (1 << 23) + 129)
    stats = {pid: procfs.Stat("solver", "D", proxy, 2, 1, 0) for pid in pids}
    stats[proxy] = procfs.Stat("hydra_pmi_proxy", "S", 0, 1, 0, 0)
    released = threading.Event()

    def environment(pid):
        if pid in pids[:-1]:
            released.wait()
        return {"PMI_RANK": "127", "PMI_SIZE": "128", "MPI_LOCALNRANKS": "128"} if pid == pids[-1] else {}

    monkeypatch.setattr(procfs, "pids", lambda: list(stats))
    monkeypatch.setattr(procfs, "stat", stats.get)
    monkeypatch.setattr(procfs, "environment", environment)
    try:
        (job,) = discover.jobs(discover.Table())
    finally:
        released.set()
    assert {rank.pid: rank.world_rank for rank in job.ranks} == {**dict.fromkeys(pids), pids[-1]: 127}
    assert job.stuck == set(pids[:-1])


@pytest.fixture
def answer(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    return lambda program, text: testbed.script(tmp_path / program, f"printf '{text}'")


def test_a_slurm_job_by_its_sluid(answer):
    answer("squeue", r"81234 RUNNING a 81234\n")
    answer("scontrol", r"a\n")
    found = slurm.Slurm("s4SNKN57XZTE00.2")
    assert (found.step, found.nodes) == ("81234.2", ["a"])


def test_torque(answer):
    answer("qstat", r"Job Id: 9[2].head\n    job_state = R\n    exec_host = a/0-3+a/6,8+b\n\t2/0\n    exec_port = 1\n")
    assert batch.of_pbs("9[2]") == (["a", "b2"], {"PBS_JOBID": "9[2].head"})


def test_an_element_of_an_lsf_array(answer):
    answer("bjobs", r"9 2 RUN a:a:4*b\n")
    assert batch.of_lsf("9[2]") == (["a", "b"], {"LSB_JOBID": "9", "LSB_JOBINDEX": "2"})


@pytest.mark.parametrize(
    ("program", "name", "text", "message"),
    [
        ("qstat", "9", r"Job Id: 9.head\n    job_state = Q\n", "its state is Q"),
        ("qstat", "-Q", "", "not a PBS job"),
        ("bjobs", "9", r"9 0 PEND -\n", "its state is PEND"),
        ("bjobs", "9", r"9 1 RUN a\n9 2 RUN b\n", "several parts"),
        ("bjobs", "9", r"Job <9> is not found\n", "has no job 9"),
        ("bjobs", "9", r"9 0 RUN 4*a;b\n", "not a host name"),
    ],
)
def test_jobs_that_cannot_be_looked_at(answer, program, name, text, message):
    answer(program, text)
    with pytest.raises(Error, match=message):
        (batch.of_pbs if program == "qstat" else batch.of_lsf)(name)
