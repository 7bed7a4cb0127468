"""`mpiqueues watch --check`, on programs that MPI lets finish."""

import json
import os
import re
import shlex
import stat

import pytest

from mpiqueues.launch import tracking
from mpiqueues.launch.watchdog import check

import jobs
from jobs import MPICH, MPIQUEUES, OPENMPI

PROGRAM, DATA = "latent.c", "latent_data.c"
each_mpi = pytest.mark.parametrize("mpi", [OPENMPI, MPICH], ids=str)


def launch(mpi, mode, program=PROGRAM):
    return [*mpi.launcher(3), jobs.build(mpi, program), mode]


def watch(mpi, folder, *words, env=None):
    command = [*MPIQUEUES, "watch", "--output", "report.json", *words]
    return jobs.run(*command, cwd=folder, env={**mpi.env, **(env or {})}, **jobs.OWN_SHARE)


def at(text):
    return f"at {PROGRAM}:{jobs.line_of(PROGRAM, text)}"


def marked(text):
    """In `text`, each @MARK@ becomes the place of the line with that comment."""
    return re.sub("@(.*?)@", lambda mark: f"at {DATA}:{jobs.line_of(DATA, f'/* {mark[1]} */')}", text)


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
        ("unfinished-request", at("receive only peeked at")),
        ("unfinished-request", at("send only peeked at")),
        ("unfinished-request", at("never waited for")),
    ]
    found = findings(tmp_path)
    assert len(found) == len(expected), result.stderr
    for kind, text in expected:
        assert [finding["kind"] for finding in found if text in finding["message"]] == [kind], result.stderr
        assert text in result.stderr
    assert f"note: rank 1 freed the receive of tag 13 from rank 2 that it started {at('freed while')}" in result.stderr
    assert sorted(os.listdir(tmp_path)) == ["report.html", "report.json"]
    again = jobs.run(*MPIQUEUES, "show", tmp_path / "report.json")
    assert again.returncode == 6 and again.stdout.startswith("Check: 9 errors") and again.stdout in result.stderr


WRONG_TYPES = [
    "rank 0 sent MPI_INT with tag 0 in MPI_Isend @LATE SEND@, but rank 0 received it as MPI_FLOAT in MPI_Recv "
    "@LATE RECEIVE@ on MPI_COMM_SELF; likewise ranks 1-2",
    "rank 0 sent MPI_DOUBLE with tag 5 in MPI_Send @STRUCT SEND@, but rank 1 received it as MPI_INT64_T in MPI_Recv "
    "@STRUCT RECEIVE@ on MPI_COMM_WORLD, from byte 4 of the data",
    "rank 0 sent MPI_FLOAT in MPI_Bcast @BROADCAST@, but rank 2 received it as MPI_DOUBLE in MPI_Bcast @BROADCAST@ "
    "on MPI_COMM_WORLD",
    "rank 1 sent MPI_FLOAT in MPI_Gatherv @GATHER@, but rank 2 received it as MPI_INT in MPI_Gatherv @GATHER@ "
    "on MPI_COMM_WORLD",
    "rank 0's MPI_Put @PUT OF A FLOAT@ stores MPI_FLOAT as MPI_INT; likewise ranks 1-2",
]
WRONG_BUFFERS = [
    "rank 0 changed the buffer of MPI_Isend @COLUMN@ before completing that with MPI_Waitall @WAIT FOR BOTH@",
    "rank 0 changed the buffer of MPI_Isend @UNMAPPED@ before completing that with MPI_Wait @WAIT FOR IT@",
    "rank 0 changed the buffer of MPI_Put @PUT@ before completing that with MPI_Win_fence @FENCE@",
    "rank 0's MPI_Recv @SECOND RECEIVE@ writes a buffer that the unfinished MPI_Irecv @FIRST RECEIVE@ still writes",
    "rank 0's MPI_Bcast @EARLY USE@ reads a buffer that the unfinished MPI_Iallreduce @REDUCTION@ still writes",
    "rank 0's MPI_Get @SECOND GET@ writes a buffer that the unfinished MPI_Get @FIRST GET@ still writes",
    "rank 0 gave MPI_Sendrecv @CROSSING@ send and receive buffers that overlap",
]


@each_mpi
def test_wrong_types_and_misused_buffers(mpi, tmp_path):
    result = watch(mpi, tmp_path, "--check", "--", *launch(mpi, "errors", DATA))
    expected = [("type-mismatch", marked(text)) for text in WRONG_TYPES]
    expected += [("buffer-misuse", f"{marked(text)}; likewise ranks 1-2") for text in WRONG_BUFFERS]
    scattered = "rank 0 changed the buffer of MPI_Iscatter @SCATTER@ before completing that with MPI_Wait @SCATTERED@"
    expected.append(("buffer-misuse", marked(scattered)))
    assert result.returncode == 6, result.stderr
    assert sorted((finding["kind"], finding["message"]) for finding in findings(tmp_path)) == sorted(expected)


@each_mpi
def test_legal_types_buffers_and_orders_get_no_word(mpi, tmp_path):
    result = watch(mpi, tmp_path, "--check", "--", *launch(mpi, "correct", DATA))
    assert result.returncode == 0 and "mpiqueues" not in result.stderr, result.stderr


def test_an_open_receive_does_not_put_the_types_of_later_messages_out_of_step(tmp_path):
    result = watch(OPENMPI, tmp_path, "--check", "--", *launch(OPENMPI, "open", DATA))
    (mismatch,) = [finding for finding in findings(tmp_path) if finding["kind"] == "type-mismatch"]
    assert marked("@BEFORE THE OPEN ONES@") in mismatch["message"], result.stderr


def test_notes_fail_nothing(tmp_path):
    result = watch(OPENMPI, tmp_path, "--check", "--", *launch(OPENMPI, "notes", DATA))
    assert (result.returncode, os.listdir(tmp_path)) == (0, []), result.stderr
    notes = {kind: text for text, kind in re.findall(r"note: (.*) \[(.*)\]", result.stderr)}
    assert notes.keys() == {"handle-leak", "unsafe-send", "unsafe-collective", "wildcard-race"}
    assert marked("rank 0 never freed 40 handles from MPI_Type_contiguous @LEAK@") in notes["handle-leak"]
    assert marked("rank 2 in MPI_Send @RING@ for rank 0") in notes["unsafe-send"]
    assert marked("rank 0 in MPI_Bcast @EARLY RETURN@ for rank 1") in notes["unsafe-collective"]
    assert marked("rank 0's MPI_Recv @RACE@ matched") in notes["wildcard-race"]


def test_a_file_hides_findings_by_kind_and_place(tmp_path):
    fence = jobs.line_of(DATA, "/* FENCE */")
    (tmp_path / "known").write_text(f"type-mismatch  # anywhere\nbuffer-misuse {DATA}:1-{fence}\n* other.c\n")
    result = watch(OPENMPI, tmp_path, "--check", "--ignore", "known", "--", *launch(OPENMPI, "errors", DATA))
    (finding,) = findings(tmp_path)
    assert result.returncode == 6 and marked("@UNMAPPED@") in finding["message"]
    assert re.findall("note: (.*) of the --ignore file matched no finding", result.stderr) == ["line 3"]


def test_a_bad_file_of_findings_to_ignore_stops_watch_before_the_job(tmp_path):
    (tmp_path / "known").write_text("# Ours\ntype-mismatches halo.c\n")
    result = watch(OPENMPI, tmp_path, "--check", "--ignore", "known", "--", "touch", "started")
    assert result.returncode == 2 and os.listdir(tmp_path) == ["known"]
    assert "known, line 2: 'type-mismatches' is not a kind of finding; did you mean type-mismatch?" in result.stderr


@pytest.mark.parametrize("name", ["libhdf5.so", "linked in"])
def test_an_error_inside_a_library_is_a_note(name, tmp_path):
    """The second is made as OpenCoarrays is: a static function between two of the compiler's entry points."""
    source = jobs.PROGRAMS / "latent_library.c"
    compiler, library = [OPENMPI.tool("mpicc"), "-g", source], "-DLIBRARY"
    if name.endswith(".so"):
        jobs.run(*compiler, "-shared", "-fPIC", library, "-o", tmp_path / name, check=True)
        library = tmp_path / name
    jobs.run(*compiler, library, "-DMAIN", "-o", tmp_path / "app", check=True)
    result = watch(OPENMPI, tmp_path, "--check", "--", *OPENMPI.launcher(1), tmp_path / "app")
    (finding,) = findings(tmp_path)
    assert "with tag 2 " in finding["message"]
    assert re.search(r"note: .* with tag 1 .* a library's own.*\[unreceived-message\]", result.stderr), result.stderr


def test_an_error_under_mpi4py_has_its_line_of_python(tmp_path):
    mpi = jobs.Mpi("openmpi")  # The one that Debian's mpi4py is built for.
    result = watch(mpi, tmp_path, "--check", "--", *mpi.launcher(2), "/usr/bin/python3", jobs.PROGRAMS / "latent.py")
    assert result.returncode == 6, result.stderr
    assert f"tag 7 that rank 0 sent at latent.py:{jobs.line_of('latent.py', '# unreceived')}" in result.stderr


@each_mpi
def test_correct_programs_in_turn_get_no_word(mpi, tmp_path):
    script = " && ".join([shlex.join(launch(mpi, "correct"))] * 2)
    result = watch(mpi, tmp_path, "--check", "--", "sh", "-c", script)
    assert (result.returncode, os.listdir(tmp_path)) == (0, []), result.stderr
    assert "mpiqueues" not in result.stderr


@each_mpi
def test_a_freed_receive_is_a_note_and_its_messages_are_said_to_be_uncounted(mpi, tmp_path):
    result = watch(mpi, tmp_path, "--check", "--", *launch(mpi, "freed"))
    assert (result.returncode, os.listdir(tmp_path)) == (0, []), result.stderr
    assert f"note: rank 0 freed the receive of tag 1 from rank 0 that it started {at('as MPI allows')}" in result.stderr
    assert "the messages of ranks 0-2 on MPI_COMM_SELF could not be counted" in result.stderr


def test_calls_through_dlsym_leave_a_rank_unchecked_and_its_sends_as_they_are(tmp_path):
    result = watch(OPENMPI, tmp_path, "--check", "--", *launch(OPENMPI, "dlsym"))
    assert result.returncode == 0 and re.search("ranks 0-2 were not checked, .* dlsym", result.stderr), result.stderr


def test_a_program_under_a_layer_has_no_error_and_its_own_line(tmp_path):
    layer = jobs.build(MPICH, "track_layer.c", "-DLAYER", "-shared", "-fPIC", "-O2")
    result = watch(MPICH, tmp_path, "--check", "--", *MPICH.launcher(2), jobs.build(MPICH, "track_layer.c", layer), "1")
    (note,) = re.findall("mpiqueues.*", result.stderr)  # Both ranks send first.
    assert result.returncode == 0 and f"MPI_Send at track_layer.c:{jobs.line_of('track_layer.c', 'the sends')}" in note


def with_free_space(free, folder, *arguments):
    """The check of two ranks whose file system says that it has `free` bytes left."""
    small_disk = jobs.build(MPICH, "small_disk.c", "-shared", "-fPIC", f"-DFREE={free}")
    program = [jobs.build(MPICH, PROGRAM), *map(str, arguments)]
    variables = tracking.environment(program, check=str(folder))
    variables["LD_PRELOAD"] += f":{small_disk}"
    jobs.run(*MPICH.launcher(2), *program, env={**MPICH.env, **variables}, check=True, umask=0)
    journals = [path.stat() for path in folder.iterdir()]
    assert sum(journal.st_size for journal in journals) <= free / 16
    assert {stat.S_IMODE(journal.st_mode) for journal in journals} == {0o600}
    return check.report(str(folder)).diagnosis


def test_a_loop_takes_little_room_so_a_late_mismatch_has_its_line(tmp_path):
    (finding,) = with_free_space(1 << 20, tmp_path, "loop").findings
    assert "number 29001 on MPI_COMM_WORLD" in finding.message and at("late in a loop") in finding.message


@pytest.mark.parametrize("odd", [0, 100])
def test_full_journals_still_show_a_mismatch_and_say_what_is_left_out(odd, tmp_path):
    diagnosis = with_free_space(1 << 20, tmp_path, "long", odd)
    assert [finding.kind for finding in diagnosis.findings] == ["collective-mismatch"] * bool(odd)
    assert all("between collectives number 1 and 201" in finding.message for finding in diagnosis.findings)
    freed, types = diagnosis.limits
    assert "freed communicators of ranks 0-1 went unchecked" in freed
    assert "the types of some later messages of ranks 0-1 went unchecked" in types


def test_ranks_with_no_room_at_all_are_not_checked(tmp_path):
    diagnosis = with_free_space(1 << 13, tmp_path, "long", 100)
    assert not diagnosis.findings and "ranks 0-1 were not checked, since each had no room" in diagnosis.limits[0]


def test_the_counts_that_a_journal_claims_drive_no_loop(tmp_path):
    many = 2_000_000_000
    lines = [
        "mpiqueues journal 2",
        "process 1 {rank} {many} 1|host",
        "last 0 0",
        "communicator 0 1 1 0 0|MPI_COMM_WORLD",
        "group 0 {many} 0 0 1 2 -1 0",
        "collectives 0 {many}{many} {rank}",
        "peer 0 1 {many}{many} 0 0 0",
        "end 2 1 0 0 0 0 0\n",
    ]
    for rank in (0, 1):
        (tmp_path / f"rank-{rank}.0").write_text("\n".join(lines).format(rank=rank, many=many))
    diagnosis = check.report(str(tmp_path)).diagnosis
    assert diagnosis.limits[0].startswith(f"ranks 2-{many - 1} were not checked")
    assert {finding.kind for finding in diagnosis.findings} == {"collective-mismatch", "unreceived-message"}


def test_the_folders_for_journals_and_dumps_are_private(tmp_path):
    tracking.environment(["true"], dump=str(tmp_path / "new" / "dumps"))
    check.make_folder(str(tmp_path / "report.json"))
    assert [stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")] == [0o700] * 3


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
    assert result.returncode == 9 and len(findings(tmp_path)) == 9


def test_a_command_with_no_ranks_is_not_called_clean(tmp_path):
    result = watch(MPICH, tmp_path, "--check", "--", "true")
    assert result.returncode == 0 and "nothing was checked" in result.stderr


def test_a_rank_whose_journal_is_lost_or_cut_is_unknown(tmp_path):
    command = launch(MPICH, "correct")
    jobs.run(*command, env={**MPICH.env, **tracking.environment(command, check=str(tmp_path))}, check=True)
    (path,) = tmp_path.glob("rank-1.*")
    whole = path.read_bytes()
    assert not check.report(str(tmp_path)).diagnosis.limits
    for length in range(0, len(whole) - 1, len(whole) // 30):
        path.write_bytes(whole[:length])
        diagnosis = check.report(str(tmp_path)).diagnosis
        assert (diagnosis.findings, diagnosis.unseen) == ((), (1,))
        assert diagnosis.limits[0].startswith("rank 1 was not checked")


def test_synchronous_turns_a_reliance_on_buffering_into_a_deadlock(tmp_path):
    both_send = jobs.script_command(MPICH, "0 send 0 1 3 4; 1 send 0 0 3 4; 0 recv 0 1 3 4; 1 recv 0 0 3 4")
    options = ["--synchronous", "--timeout=1", "--stall-timeout=30"]
    result = watch(MPICH, tmp_path, *options, "--", *MPICH.launcher(2), *both_send)
    assert (result.returncode, findings(tmp_path)[0]["kind"]) == (3, "unsafe-send"), result.stderr
