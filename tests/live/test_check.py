"""`mpiqueues watch --check`, on programs that MPI lets finish."""

import json
import os
import shlex

import pytest

from mpiqueues.launch import tracking
from mpiqueues.launch.watchdog import check

import jobs
from jobs import MPICH, MPIQUEUES, OPENMPI

PROGRAM = "latent.c"
each_mpi = pytest.mark.parametrize("mpi", [OPENMPI, MPICH], ids=str)


def launch(mpi, mode):
    return [*mpi.launcher(3), jobs.build(mpi, PROGRAM), mode]


def watch(mpi, folder, *words, env=None):
    command = [*MPIQUEUES, "watch", "--output", "report.json", *words]
    return jobs.run(*command, cwd=folder, env={**mpi.env, **(env or {})}, **jobs.OWN_SHARE)


def at(text):
    return f"at {PROGRAM}:{jobs.line_of(PROGRAM, text)}"


def findings(folder):
    return json.loads((folder / "report.json").read_text())["diagnosis"]["findings"]


@each_mpi
def test_each_error_is_told_once_with_its_line(mpi, tmp_path):
    result = watch(mpi, tmp_path, "--check", "--", *launch(mpi, "errors"))
    assert result.returncode == 6, result.stderr
    expected = [
        (
            "collective-mismatch",
            f"number 71 on the communicator made {at('/* made */')} (ranks 0-2): "
            f"rank 2 called MPI_Allreduce with MPI_MAX {at('the odd reduction')}, "
            f"but ranks 0-1 called MPI_Allreduce with MPI_SUM {at('the usual reduction')}",
        ),
        ("collective-mismatch", f"rank 1 called MPI_Bcast with root 1 {at('the roots')}"),
        ("unreceived-message", f"rank 1 never received 2 messages with tag 7 that rank 0 sent {at('twice unrec')}"),
        ("unreceived-message", f"rank 1 never received 1 message with tag 8 that rank 0 sent {at('once unrec')}"),
        ("unreceived-message", f"tag 12 from rank 2, which it matched with a probe {at('only probed')}"),
        ("unfinished-request", f"the receive of tag 11 from rank 2 that it started {at('never completed')}"),
        ("unfinished-request", f"rank 1 freed the receive of tag 13 from rank 2 that it started {at('freed while')}"),
        ("unfinished-request", at("never waited for")),
    ]
    found = findings(tmp_path)
    assert len(found) == len(expected), result.stderr
    for kind, text in expected:
        assert [finding["kind"] for finding in found if text in finding["message"]] == [kind], result.stderr
        assert text in result.stderr
    assert sorted(os.listdir(tmp_path)) == ["report.html", "report.json"]
    again = jobs.run(*MPIQUEUES, "show", tmp_path / "report.json")
    assert again.returncode == 6 and again.stdout.startswith("Check: 8 errors") and again.stdout in result.stderr


@each_mpi
def test_correct_programs_in_turn_get_no_word(mpi, tmp_path):
    script = " && ".join([shlex.join(launch(mpi, "correct"))] * 2)
    result = watch(mpi, tmp_path, "--check", "--", "sh", "-c", script)
    assert (result.returncode, os.listdir(tmp_path)) == (0, []), result.stderr
    assert "mpiqueues" not in result.stderr


def test_a_held_lock_and_a_missing_finalize(tmp_path):
    lenient = {"OMPI_MCA_orte_allowed_exit_without_sync": "1", "PRTE_MCA_prte_allowed_exit_without_sync": "1"}
    result = watch(OPENMPI, tmp_path, "--check", "--", *launch(OPENMPI, "exit"), env=lenient)
    assert result.returncode == 6, result.stderr
    found = {finding["kind"]: finding for finding in findings(tmp_path)}
    assert found.keys() == {"window-lock", "missing-finalize"} and found["missing-finalize"]["ranks"] == [0, 1, 2]
    assert f"rank 1 never gave back the lock that it took {at('never unlocked')} on rank 2's part" in result.stderr


def test_a_program_that_uses_only_a_session_needs_no_finalize(tmp_path):
    result = watch(MPICH, tmp_path, "--check", "--", *MPICH.launcher(2), jobs.build(MPICH, "track_session.c"))
    assert (result.returncode, [finding["kind"] for finding in findings(tmp_path)]) == (6, ["unreceived-message"])


def test_intercommunicators_that_threads_make_at_once_are_not_confused(tmp_path):
    result = watch(MPICH, tmp_path, "--check", "--", *MPICH.launcher(2), jobs.build(MPICH, "bridges.c"))
    assert (result.returncode, os.listdir(tmp_path)) == (0, []), result.stderr


def test_a_rank_that_keeps_a_session_past_finalize_is_not_checked(tmp_path):
    result = watch(MPICH, tmp_path, "--check", "--", *launch(MPICH, "session"))
    assert result.returncode == 0 and "rank 0 was not checked, since it had a session" in result.stderr, result.stderr


def test_a_job_that_fails_keeps_its_status(tmp_path):
    result = watch(MPICH, tmp_path, "--check", "--", "sh", "-c", shlex.join(launch(MPICH, "errors")) + "; exit 9")
    assert result.returncode == 9 and len(findings(tmp_path)) == 8


def test_a_command_with_no_ranks_is_not_called_clean(tmp_path):
    result = watch(MPICH, tmp_path, "--check", "--", "true")
    assert result.returncode == 0 and "nothing was checked" in result.stderr


def test_a_rank_whose_journal_is_lost_or_cut_is_unknown(tmp_path):
    command = launch(MPICH, "correct")
    jobs.run(*command, env={**MPICH.env, **tracking.environment(command, check=str(tmp_path))}, check=True)
    (path,) = tmp_path.glob("rank-1.*")
    whole = path.read_bytes()
    assert not check.report(str(tmp_path)).diagnosis.limits
    for length in range(0, len(whole) - 1, 211):
        path.write_bytes(whole[:length])
        diagnosis = check.report(str(tmp_path)).diagnosis
        assert (diagnosis.findings, diagnosis.unseen) == ((), (1,))
        assert diagnosis.limits[0].startswith("rank 1 was not checked")


def test_synchronous_turns_a_reliance_on_buffering_into_a_deadlock(tmp_path):
    both_send = jobs.script_command(MPICH, "0 send 0 1 3 4; 1 send 0 0 3 4; 0 recv 0 1 3 4; 1 recv 0 0 3 4")
    options = ["--synchronous", "--timeout=1", "--stall-timeout=30"]
    result = watch(MPICH, tmp_path, *options, "--", *MPICH.launcher(2), *both_send)
    assert (result.returncode, findings(tmp_path)[0]["kind"]) == (3, "unsafe-send"), result.stderr
