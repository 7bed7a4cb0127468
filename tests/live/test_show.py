"""`mpiqueues show` on real jobs."""

import json
import os
import pty
import shlex
import shutil
import signal
import subprocess
import sys
import time

import jsonschema
import pytest

from mpiqueues import codec
from mpiqueues.base import procfs
from mpiqueues.collect import discover, server, team
from mpiqueues.collect.cluster.engine import Settings
from mpiqueues.collect.collector import Collector
from mpiqueues.collect.collectors import Collectors
from mpiqueues.collect.sampler import Sampler
from mpiqueues.diagnosis import diagnose
from mpiqueues.readers.options import Options

import interruptions
import jobs
from jobs import MPICH, MPIQUEUES, OPENMPI, UCX

SCHEMA = json.loads((jobs.ROOT / "docs" / "schema.json").read_text())
WRONG_TAG = jobs.ROOT / "examples" / "wrong_tag.c"
RING = "* ready; 0 recv 0 1 7 4; 1 recv 0 0 7 4"
WAYS = [(OPENMPI, False), (OPENMPI, True), (MPICH, True), (MPICH, False), (UCX, False)]
every_way = pytest.mark.parametrize(
    ("mpi", "track"), WAYS, ids=["openmpi", "openmpi-tracked", "mpich-tracked", "mpich", "ucx"]
)


def show(*arguments, **options):
    result = jobs.run(*MPIQUEUES, "show", *arguments, **options)
    assert "Traceback" not in result.stderr and "internal error" not in result.stderr, result.stderr
    return result


def report(*arguments, **options):
    result = show(*arguments, "--json", "--interval=0.3", **options)
    assert result.stdout, result.stderr
    jsonschema.validate(json.loads(result.stdout), SCHEMA)
    snapshot = codec.loads(result.stdout, "show")
    assert result.returncode == {"deadlock": 3, "unknown": 4}.get(snapshot.diagnosis.verdict, 0)
    return snapshot


def collector_of(job):
    return Collector(discover.under(discover.Table(), job.launcher.pid)[0], Options())


def expect(job, verdict, stuck, first_kind, pid=None, **options):
    job.settle()
    snapshot = report(pid or job.launcher.pid, **options)
    diagnosis = snapshot.diagnosis
    assert (diagnosis.verdict, list(diagnosis.stuck)) == (verdict, stuck), diagnosis
    assert [finding.kind for finding in diagnosis.findings[:1]] == [first_kind], diagnosis
    return snapshot


CASES = {
    "wrong communicator": ("* dup 1 0; * ready; 0 ssend 1 1 5 8; 1 recv 0 0 5 8", [0, 1], "communicator-mismatch"),
    "wrong source": ("* ready; 2 send 0 0 5 8; 0 recv 0 1 5 8", [0, 1, 2], "source-mismatch"),
    "both send": ("* ready; 0 send 0 1 3 1000000; 1 send 0 0 3 1000000", [0, 1], "unsafe-send"),
    "both send, and a third waits in a barrier": (
        "* ready; 0 send 0 1 3 1000000; 1 send 0 0 3 1000000; * barrier 0",
        [0, 1, 2],
        "unsafe-send",
    ),
    "skipped barrier": ("* ready; 2 recv 0 0 1 4; * barrier 0", [0, 1, 2], "missing-collective"),
    "different collectives": ("* ready; 0 allreduce 0; * barrier 0", [0, 1, 2], "collective-mismatch"),
    "some compute": (f"{RING}; 2 compute", [0, 1], "cycle"),
    "a halo half done": (
        "0 isend 0 1 1 8; 0 irecv 0 1 1 8; 0 irecv 0 1 1 8; 1 sendrecv 0 0 1 8 0 1; * ready; 0 waitall; 1 probe 0 0 2",
        [0, 1],
        "cycle",
    ),
    "a live wildcard": ("* ready; 0 recv 0 -1 1 4; 1 recv 0 0 1 4; 2 compute", [], "straggler"),
    "waitany on a live rank": (
        "0 irecv 0 1 1 4; 0 irecv 0 2 1 4; * ready; 0 waitany; 1 recv 0 0 1 4; 2 compute",
        [],
        "straggler",
    ),
    # Rank 0 passes the barrier's messages on while it is blocked, so rank 2 can still release everyone.
    "a late ibarrier": ("* ready; 2 compute; * ibarrier 0; 0 recv 0 1 1 4; 1 waitall; 3 waitall", [], "straggler"),
}


@every_way
@pytest.mark.parametrize("name", CASES)
def test_verdicts(mpi, track, name):
    script, stuck, kind = CASES[name]
    size = 4 if "3 waitall" in script else 3 if 2 in stuck or "2 compute" in script else 2
    with jobs.scripted(mpi, size, script, track=track) as job:
        expect(job, "deadlock" if stuck else "waiting", stuck, kind)
        assert all(jobs.state(pid) in ("R", "S") for pid in job.pids.values())


# Rank 0 waits for rank 2, which computes. It also has an operation with rank 1, which waits for rank 0.
PAIRS = "0 split 1 0 0 0; 1 split 1 0 0 0; 2 split 1 0 1 0; 0 ibarrier 1"
BYSTANDERS = {
    "MPI_Sendrecv from nobody": "0 irecv 0 1 9 4; * ready; 0 sendrecv 0 2 1 1000000 -1 1",
    "MPI_Buffer_detach": "0 irecv 0 1 9 4; 0 bsend 0 2 1 1000000; * ready; 0 detach",
    "MPI_Recv while a collective posts more": (
        "* dup 1 0; 0 irecv 1 1 9 4; 1 recv 0 0 3 4; 2 recv 0 0 3 4; * ibarrier 0; 0 send 0 1 3 4; 0 send 0 2 3 4;"
        "1 wait 0; 2 wait 0; * ready; 0 recv 0 2 1 4"
    ),
    "MPI_Comm_create_group": f"{PAIRS}; * ready; 0 create_group 2 0 2",
    "MPI_Intercomm_create": f"0 split 4 0 0 0; 1 split 4 0 1 0; 2 split 4 0 2 0; {PAIRS}; * ready; 0 inter 2 4 2",
    "MPI_Waitany on MPI_Isendrecv": "0 irecv 0 1 9 4; 0 isendrecv 0 2 1 4 2 1; * ready; 0 waitany",
}


@pytest.mark.parametrize("name", [name for name in BYSTANDERS if "Isendrecv" not in name or OPENMPI.major >= 5])
def test_an_unrelated_operation_is_not_taken_for_the_calls_own(name):
    with jobs.scripted(OPENMPI, 3, f"{BYSTANDERS[name]}; 1 recv 0 0 8 4; 2 compute") as job:
        snapshot = report(job.settle().launcher.pid)
    assert (snapshot.processes[0].call.function, snapshot.diagnosis.verdict) == (name.split()[0], "waiting")
    assert snapshot.diagnosis.findings[0].kind == "straggler" and not any(w.in_cycle for w in snapshot.diagnosis.waits)


@pytest.mark.parametrize("mpi", [OPENMPI, MPICH], ids=str)
def test_a_rank_in_the_programs_reduction_is_still_in_its_collective(mpi):
    """Rank 2 has left it, and waits for rank 0, whose result rank 1 has yet to send."""
    script = "* ready; 0 stalling_allreduce 0; 1 stalling_allreduce 0 2; 2 stalling_allreduce 0; 2 recv 0 0 1 4"
    with jobs.scripted(mpi, 3, script) as job:
        snapshot = report(job.settle().launcher.pid)
    assert [process.call and process.call.function for process in snapshot.processes] == [
        "MPI_Allreduce",
        None,
        "MPI_Recv",
    ]
    assert snapshot.diagnosis.verdict == "waiting"


def test_a_job_that_is_tracked_in_part_is_one_job():
    program = jobs.script_command(OPENMPI, "* ready; 2 compute; * barrier 0")
    command = [*OPENMPI.launcher(1), *MPIQUEUES, "track", *program, ":", "-n", "2", *program]
    with jobs.started(command, 3, OPENMPI.env) as job:
        assert expect(job, "waiting", [], "straggler").diagnosis.culprits == (2,)


@pytest.mark.parametrize("mpi", [MPICH, UCX], ids=str)
def test_tracking_loses_no_proof(mpi):
    """The tracker cannot see what MPI_Intercomm_create waits for. The MPI's own queues can."""
    script = "0 split 1 0 0 0; 1 split 1 0 1 0; * ready; 0 inter 2 1 1; 1 recv 0 0 1 4"
    with jobs.scripted(mpi, 2, script, track=True) as job:
        assert report(job.settle().launcher.pid).diagnosis.stuck == (0, 1)


def test_a_call_that_an_error_handler_jumped_out_of_is_over():
    with jobs.scripted(MPICH, 2, "0 jump; * ready; 0 compute; 1 recv 0 0 1 4", track=True) as job:
        assert expect(job, "waiting", [], "straggler").processes[0].call is None


def test_a_write_that_a_pause_would_cut_short_is_left_alone():
    with jobs.scripted(OPENMPI, 2, "* ready; 1 write; * barrier 0") as job:
        diagnosis = expect(job, "waiting", [], "straggler").diagnosis
        told = " ".join((diagnosis.summary, *diagnosis.clues))  # The pipe's number decides what fits the first line.
        assert "write on pipe:" in diagnosis.summary and " is outside MPI, in " in told
        assert jobs.state(job.settle().pids[1]) == "S"


def test_a_program_without_lines_is_told_how_to_get_them(wrong_tag):
    advice = "build the program with -g"
    with jobs.running(OPENMPI, 2, [jobs.build(OPENMPI, WRONG_TAG, "-g0")]) as job:
        assert advice in show(job.settle().launcher.pid, "--interval=0").stdout
    assert advice not in show(wrong_tag.launcher.pid, "--interval=0").stdout


def test_hydras_ranks_are_found_by_either_of_its_variables():
    launcher, *options = MPICH.launcher(2)
    command = [launcher, "-pmi-port", *options, *jobs.script_command(MPICH, RING)]
    with jobs.started(command, 2, MPICH.env) as job:
        expect(job, "deadlock", [0, 1], "cycle")


def test_a_thread_that_another_tracer_holds_is_not_overlooked():
    seize = "import ctypes, sys; print(ctypes.CDLL(None).ptrace(0x4206, int(sys.argv[1]), 0, 0), flush=True); input()"
    with jobs.scripted(OPENMPI, 2, f"1 thread; {RING}", env={"THREAD_MULTIPLE": "1"}) as job:
        thread = os.listdir(f"/proc/{job.pids[1]}/task")[-1]  # The newest.
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([sys.executable, "-c", seize, thread], **pipes) as tracer:
            assert tracer.stdout.readline() == b"0\n"
            snapshot = report(job.launcher.pid)
    assert (snapshot.diagnosis.verdict, [doubt.kind for doubt in snapshot.diagnosis.doubts]) == (
        "waiting",
        ["other-threads"],
    )


@every_way
def test_threads_and_polling_are_no_deadlock(mpi, track):
    multiple = {"THREAD_MULTIPLE": "1"}
    with jobs.scripted(mpi, 2, f"1 sleeper; {RING}", track=track, env=multiple) as job:
        # MPICH catches SIGUSR1, and nothing shows whose handler that is.
        expect(job, *(("waiting", []) if mpi == MPICH else ("deadlock", [0, 1])), "cycle")
    with jobs.scripted(mpi, 2, f"1 thread; {RING}", track=track, env=multiple) as job:
        assert "another thread" in expect(job, "waiting", [], "cycle").diagnosis.limits[0]
    with jobs.scripted(mpi, 2, f"1 irecv 0 0 7 4; 1 ready; 1 test_loop 0; {RING}", track=track) as job:
        assert "polling" in expect(job, "waiting", [], "cycle").diagnosis.limits[0]


def test_each_rank_with_the_same_fault_is_named_in_world_ranks():
    reverse = "".join(f"{rank} split 1 0 0 {2 - rank};" for rank in range(3))
    calls = "".join(
        f"{rank} send 1 {(3 - rank) % 3} 5 4; {rank} ready; {rank} recv 1 {(3 - rank) % 3} 5 4;" for rank in range(3)
    )
    with jobs.scripted(OPENMPI, 3, reverse + calls) as job:
        diagnosis = expect(job, "deadlock", [0, 1, 2], "source-mismatch").diagnosis
    assert diagnosis.findings[0].message.endswith("likewise ranks 1-2")
    assert diagnosis.waits[0].what.endswith("(world rank 2 is rank 0 there)")


def test_a_wrong_root_comes_before_the_rank_that_got_through():
    with jobs.scripted(OPENMPI, 3, "* ready; 0 bcast 0 0; 1 bcast 0 0; 2 bcast 0 1; 0 recv 0 2 1 4", track=True) as job:
        expect(job, "deadlock", [0, 1, 2], "collective-mismatch")


def test_synchronous_sends_are_blamed_as_large_ones_are():
    command = ["--synchronous", *jobs.script_command(MPICH, "* ready; 0 send 0 1 3 4; 1 send 0 0 3 4")]
    with jobs.running(MPICH, 2, command, track=True) as job:
        expect(job, "deadlock", [0, 1], "unsafe-send")


def test_the_first_divergence_is_found_after_the_fact():
    script = "* barrier 0; 0 bcast 0 0; 1 bcast 0 1; " + RING
    with jobs.scripted(MPICH, 2, script, track=True) as job:
        message = expect(job, "deadlock", [0, 1], "collective-mismatch").diagnosis.findings[0].message
    assert "number 2 on MPI_COMM_WORLD: rank 0 called MPI_Bcast with root 0 at script.c" in message


@pytest.fixture(scope="module")
def wrong_tag():
    with jobs.running(OPENMPI, 2, [jobs.build(OPENMPI, WRONG_TAG)]) as job:
        expect(job, "deadlock", [0, 1], "tag-mismatch")
        yield job


def test_the_answer_comes_first(wrong_tag):
    receive, finalize = (jobs.line_of(WRONG_TAG, text) for text in ("MPI_Recv", "MPI_Finalize"))
    assert show(wrong_tag.pids[1]).stdout.splitlines()[:4] == [
        "Deadlock: ranks 0-1 can never continue.",
        f"  rank 1  MPI_Recv at wrong_tag.c:{receive} waits for tag 2 from rank 0 on MPI_COMM_WORLD",
        "          but rank 0 sent tag 1 (16 bytes), which is waiting unreceived",
        f"  rank 0  MPI_Finalize at wrong_tag.c:{finalize} waits for rank 1",
    ]


@pytest.mark.parametrize("no_color", ["", "1"])
def test_colour_on_a_terminal(wrong_tag, no_color):
    main, side = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": no_color}
    subprocess.run([*MPIQUEUES, "show", str(wrong_tag.launcher.pid)], stdout=side, env=environment, timeout=60)
    text = os.read(main, 1 << 16)
    os.close(main), os.close(side)
    assert b"Deadlock" in text and (b"\x1b[" in text) == (not no_color)


def test_saved_json_gives_the_same_diagnosis(wrong_tag, tmp_path):
    live = report(wrong_tag.launcher.pid)
    (tmp_path / "job.json").write_text(codec.dumps(live))
    assert report(tmp_path / "job.json") == live
    assert "Deadlock: ranks 0-1" in jobs.gdb([], f"info mpi-diagnosis {tmp_path}/job.json").stdout


def test_cores_are_one_look_and_a_bad_one_is_named(wrong_tag, tmp_path):
    cores = [jobs.take_core(pid, tmp_path)[1] for pid in wrong_tag.pids.values()]
    diagnosis = report(*cores).diagnosis
    assert (diagnosis.verdict, diagnosis.findings[0].kind) == ("waiting", "tag-mismatch")
    assert "only once" in diagnosis.limits[0]
    assert "is not the build of the program" in show(cores[0], "--program", jobs.build(MPICH, "script.c")).stderr
    jobs.run("strip", "-o", tmp_path / "stripped", jobs.build(OPENMPI, WRONG_TAG), check=True)
    assert not report(cores[0], "--program", tmp_path / "stripped").processes[0].notes
    os.truncate(cores[0], 1 << 20)
    snapshot = report(tmp_path)
    assert len(snapshot.diagnosis.unseen) == 1 and "truncated" in snapshot.problems[0]
    for core in cores:
        os.unlink(core)


def test_without_libdw_gdb_does_the_reading(wrong_tag):
    snapshot = expect(wrong_tag, "deadlock", [0, 1], "tag-mismatch", env={**os.environ, "MPIQUEUES_USE_GDB": "1"})
    assert "through gdb" in snapshot.processes[0].notes[0]


def test_interrupting_the_gdb_fallback_leaves_no_rank_stopped(wrong_tag):
    for seed in range(6):
        assert interruptions.interrupt_once(wrong_tag, seed) == []


def test_a_missing_gdb_is_not_called_a_matter_of_permission(wrong_tag):
    environment = {**os.environ, "MPIQUEUES_USE_GDB": "1", "PATH": "/nonexistent"}
    result = show(wrong_tag.launcher.pid, env=environment)
    assert result.returncode == 1 and "gdb, which is not on PATH" in result.stderr


def test_doctor(wrong_tag):
    result = jobs.run(*MPIQUEUES, "doctor", wrong_tag.pids[0])
    assert result.returncode == 0, result.stdout
    assert "source openmpi: 2 communicators" in result.stdout and "not being tracked" in result.stdout
    result = jobs.run(*MPIQUEUES, "doctor", env={**os.environ, "MPIQUEUES_GDB": "/nonexistent"})
    assert result.returncode == 1 and "cannot load the commands" in result.stdout


@pytest.mark.parametrize("mpi", [OPENMPI, MPICH], ids=str)
def test_two_jobs_behind_wrapper_scripts(mpi, wrong_tag):
    wrapped = ["sh", "-c", f"sh -c {shlex.quote(shlex.join(jobs.script_command(mpi, RING)) + '; true')}; true"]
    with jobs.running(mpi, 2, wrapped) as job:
        for target in (job.launcher.pid, job.pids[1]):
            assert {p.world_rank: p.pid for p in report(target).processes} == job.pids
        result = show()
        assert result.returncode == 1
        assert all(f" {each.launcher.pid}  2 ranks" in result.stderr for each in (job, wrong_tag))


def test_worlds_that_one_hydra_proxy_has_spawned(tmp_path):
    """Shells stand in for Hydra 5, with the variables that it sets. The second spawn is behind wrappers."""
    worlds = [("", 1, ""), ("PMI_SPAWNED=1", 2, ""), ("PMI_SPAWNED=1", 2, "timeout 600")]
    places = [(*world, rank) for world in worlds for rank in range(world[1])]
    script = "".join(
        f"{spawned} PMI_SIZE={size} PMI_RANK={rank} {wrapper} sh -c 'echo ready {n} $$; read x < {tmp_path}/never' & "
        for n, (spawned, size, wrapper, rank) in enumerate(places)
    )
    os.mkfifo(tmp_path / "never")
    proxy = shutil.copy("/bin/sh", tmp_path / "hydra_pmi_proxy")
    with jobs.started([proxy, "-c", script + "wait", "--control-port", "host:1"], len(places), {}) as job:
        found = discover.under(discover.Table(), job.launcher.pid)
        result = show(job.launcher.pid)
    expected = [[job.pids[n] for n in numbers] for numbers in ([0], [1, 2], [3, 4])]
    assert sorted([rank.pid for rank in each.ranks] for each in found) == sorted(expected)
    assert result.returncode == 1 and all(f" {pids[0]}  {len(pids)} rank" in result.stderr for pids in expected)


def test_a_program_whose_name_starts_like_a_launchers(tmp_path):
    program, script = jobs.script_command(OPENMPI, RING)
    with jobs.running(OPENMPI, 2, [shutil.copy(program, tmp_path / "prtest"), script]) as job:
        expect(job, "deadlock", [0, 1], "cycle")


def test_with_no_queues_the_stacks_still_say_much():
    with jobs.scripted(MPICH, 3, "* ready; 1 recv 0 0 1 4; * barrier 0") as job:
        snapshot = report(job.settle().launcher.pid, "--source=vendor")
    diagnosis = snapshot.diagnosis
    assert (diagnosis.verdict, diagnosis.findings[0].kind, diagnosis.culprits) == (
        "waiting",
        "missing-collective",
        (1,),
    )
    assert snapshot.processes[1].call.line == jobs.line_of("script.c", "MPI_Recv(RECEIVE")
    assert "mpiqueues track" in diagnosis.limits[0]


def test_the_place_is_the_users_own(tmp_path):
    (tmp_path / "io.c").write_text("#include <mpi.h>\nint H5Fopen(void) { return MPI_Barrier(MPI_COMM_WORLD) + 1; }\n")
    jobs.run(
        OPENMPI.tool("mpicc"), "-shared", "-fPIC", "io.c", "-o", "libhdf5.so", cwd=tmp_path, env=OPENMPI.env, check=True
    )
    program = jobs.build(OPENMPI, "library_user.c", f"{tmp_path}/libhdf5.so")
    with jobs.running(OPENMPI, 2, [program]) as job:
        call = expect(job, "deadlock", [0, 1], "peer-finalized").processes[0].call
    assert (call.function, call.caller, call.user.line) == (
        "MPI_Barrier",
        "H5Fopen",
        jobs.line_of("library_user.c", "H5Fopen();"),
    )
    script = jobs.ROOT / "examples" / "swapped.py"
    with jobs.running(jobs.Mpi("openmpi"), 2, ["/usr/bin/python3", script]) as job:
        call = expect(job, "deadlock", [0, 1], "cycle").processes[0].call
    assert (call.file, call.line) == (str(script), jobs.line_of(script, ".Recv("))


def test_a_stopped_or_traced_rank_is_reported_and_left_so():
    with jobs.scripted(OPENMPI, 2, RING) as job:
        expect(job, "deadlock", [0, 1], "cycle")
        os.kill(job.pids[1], signal.SIGSTOP)
        for environment in (os.environ, {**os.environ, "MPIQUEUES_USE_GDB": "1"}):
            expect(job, "waiting", [], "rank-stopped", env=environment)
            jobs.eventually(lambda: jobs.state(job.pids[1]) == "T")
        os.kill(job.pids[1], signal.SIGCONT)
        with subprocess.Popen(
            [jobs.GDB, "-nx", "-p", str(job.pids[1])], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
        ):
            jobs.eventually(lambda: jobs.state(job.pids[1]) == "t")
            first, held = expect(job, "waiting", [], "rank-stopped").processes
        assert first.communicators and held.communicators and held.condition == "traced"


def test_a_rank_in_uninterruptible_sleep_is_reported_and_not_left_stopped():
    with jobs.running(OPENMPI, 2, [jobs.build(OPENMPI, "uninterruptible.c")]) as job:
        jobs.eventually(lambda: jobs.state(job.pids[1]) == "D")
        with collector_of(job) as collector:
            first, second = Sampler(collector.look).settle(0)[0].processes
        assert second.communicators and second.condition == "uninterruptible" and second.threads[0].sleep
        assert diagnose([first, second]).verdict == "waiting"
        os.kill(int(jobs.proc(job.pids[1], f"task/{job.pids[1]}/children")), signal.SIGKILL)
        assert job.launcher.wait(60) == 0


def test_a_dead_rank():
    with jobs.scripted(MPICH, 2, RING, track=True) as job:
        os.kill(jobs.procfs.stat(job.pids[0]).parent, signal.SIGSTOP)  # Or the launcher would end the other too.
        proxy = jobs.procfs.stat(job.pids[0]).parent
        try:
            os.kill(job.pids[1], signal.SIGKILL)
            assert expect(job, "waiting", [], "peer-dead", job.pids[0]).processes[1].condition == "dead"
        finally:
            os.kill(proxy, signal.SIGCONT)


def collectors_of(job, seconds=30):
    (found,) = discover.under(discover.Table(), job.settle().launcher.pid)
    return Collectors(found, None, Settings(seconds=seconds), Options())


def test_a_node_answers_with_the_ranks_that_it_has_when_its_time_runs_out(monkeypatch):
    def blocking_on_rank_1(collector, *manner):
        snapshot = look(collector, *manner)
        time.sleep(600 if snapshot.processes[0].world_rank == 1 else 0)
        return snapshot

    def reasons():
        return [p.unknown.get("communicators", "").partition(";")[0][-18:] for p in looking.look().processes]

    look = Collector.look
    monkeypatch.setattr(Collector, "look", blocking_on_rank_1)
    with jobs.scripted(OPENMPI, 3, "* ready; * compute") as job, collectors_of(job, 2 / server.BUDGET) as looking:
        assert reasons() == ["", " it was being read", "ut before its turn"]
        assert reasons() == ["", " it was being read", ""]


def test_under_yama_the_ranks_ancestor_reads_them_itself(wrong_tag, monkeypatch):
    monkeypatch.setattr(procfs, "ptrace_scope", lambda: 1)
    monkeypatch.delattr(os, "fork")
    with collectors_of(wrong_tag) as looking:
        assert Sampler(looking.look, looking.first_look).settle(0.2)[1].verdict == "deadlock"


def test_workers_share_the_ranks_and_one_that_crashes_is_not_missed(monkeypatch):
    def workers():
        children = jobs.proc(os.getpid(), f"task/{os.getpid()}/children").split()
        return [int(pid) for pid in children if jobs.command_line(pid) == jobs.command_line(os.getpid())]

    def receives():
        processes = looking.look().processes
        return [(p.world_rank, jobs.rows(jobs.communicator(p).receives, "peer", "tag")) for p in processes]

    monkeypatch.setattr(team, "RANKS_FOR_A_WORKER", 1)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 1})
    posted = [(0, [(1, 10)]), (1, [(2, 11)]), (2, [(0, 12)])]
    with jobs.scripted(OPENMPI, 3, "* ready; 0 recv 0 1 10 4; 1 recv 0 2 11 4; 2 recv 0 0 12 4") as job:
        with collectors_of(job) as looking:
            assert receives() == posted
            _, second = workers()
            os.kill(second, signal.SIGKILL)
            assert receives() == receives() == posted
        assert not workers()


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT, signal.SIGSEGV])
def test_ranks_run_on_however_the_tool_ends(number):
    """Only where perf is forbidden is a thread ever paused. The signal comes while it is traced."""
    with jobs.scripted(OPENMPI, 1, "* ready; * recv 0 0 1 4") as job:
        rank, without_perf = job.settle().pids[0], jobs.build(OPENMPI, "without_perf.c", "-Wl,--as-needed")
        command = [without_perf, *MPIQUEUES, "top", str(rank), "--rate=1000", "--duration=60"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=jobs.SCRATCH.name, **jobs.OWN_SHARE) as tool:
            while "TracerPid:\t0" in jobs.proc(rank, "status"):
                assert tool.poll() is None
            os.killpg(tool.pid, number)
        jobs.eventually(lambda: "TracerPid:\t0" in jobs.proc(rank, "status"))
        assert jobs.state(job.settle().pids[0]) == "R"


@pytest.mark.parametrize(
    ("shape", "mpi", "track"),
    [("ring", OPENMPI, False), ("token", OPENMPI, False), ("workers", OPENMPI, False), ("collectives", OPENMPI, False),
     ("token", UCX, True), ("workers", MPICH, True), ("collectives", OPENMPI, True)],
    ids=str,
)  # fmt: skip
def test_healthy_jobs_are_never_deadlocked_and_keep_their_results(shape, mpi, track):
    size = 2 if mpi == MPICH else 3  # MPICH spins without yielding.
    with jobs.running(mpi, size, [jobs.build(mpi, "healthy.c"), shape, "0"], track=track) as job:
        with collector_of(job) as collector:
            sampler = Sampler(collector.look)
            verdicts = [diagnose(sampler.round().processes).verdict for _ in range(101)]
        assert "deadlock" not in verdicts and "running" in verdicts
        os.kill(job.pids[0], signal.SIGWINCH)
        assert job.launcher.wait(120) == 0, job.output


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["99999999"], 1, "there is no process"),
        (["/nonexistent"], 1, "neither a process id nor a file"),
        ([__file__], 1, "is not a core"),
        (["1", __file__], 2, "not a mixture"),
        (["--interval", "-1"], 2, "not a number of seconds"),
    ],
)
def test_bad_input(arguments, status, message):
    result = show(*arguments)
    assert (result.returncode, result.stdout) == (status, "") and message in result.stderr


def test_outputs_that_cannot_or_must_not_be_written(tmp_path):
    saved = shutil.copy(jobs.ROOT / "tests" / "recordings" / "wrong-tag.json", tmp_path)
    program, page = shutil.copy("/bin/true", tmp_path / "program"), tmp_path / "page"
    (tmp_path / "link").symlink_to(saved)
    (tmp_path / "hosts").write_text("localhost\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for arguments, message in [
        ((saved, "--html", saved), "also an input"),
        ((saved, "--dot", tmp_path / "link"), "also an input"),
        ((tmp_path, "--html", saved), "also an input"),
        (("--hostfile", tmp_path / "hosts", "--html", tmp_path / "hosts"), "also an input"),
        ((saved, "--html", page, "--dot", page), "also another output"),
    ]:
        result = show(*arguments)
        assert (result.returncode, result.stdout) == (2, "") and message in result.stderr
    result = show(saved, "--html", program)
    assert result.returncode == 1 and "is a core or a program" in result.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    assert show(saved, "--html", "/dev/null", "--dot", "/dev/null").returncode == 3
    assert show(saved, "--jsno").stderr.startswith("usage: mpiqueues show")
    full = jobs.run("sh", "-c", '"$@" > /dev/full', "sh", *MPIQUEUES, "show", saved)
    assert (full.returncode, full.stderr.count("\n")) == (1, 1) and "cannot write the output" in full.stderr


def test_a_process_that_is_not_mpi():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        assert "is not an MPI rank" in show(process.pid).stderr
