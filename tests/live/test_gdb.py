"""`info mpi-queues` under real gdb, on a live rank, its core and gdbserver."""

import json
import os
import re
import shutil
import struct
import subprocess
from pathlib import Path

import pytest

from mpiqueues import codec
from mpiqueues.base import paths

import jobs
from jobs import OPENMPI, communicator, gdb, look, rows

SCRIPT = "* dup 1 0; * name 1 halo; 0 send 0 1 1 16; " + "; ".join(f"1 irecv 1 0 {tag} 8" for tag in range(10, 60))
SCRIPT += "; 1 irecv 0 -1 -1 4; 1 irecv 0 -1 3 4; * barrier 1; 0 send 0 1 1 12; * ready; * recv 0 0 2 16"


@pytest.fixture(scope="module")
def job():
    with jobs.scripted(OPENMPI, 2, SCRIPT) as job:
        yield job.settle()


@pytest.fixture(scope="module")
def core(job, tmp_path_factory):
    arguments = jobs.take_core(job.pids[1], tmp_path_factory.mktemp("core"))
    yield arguments
    os.unlink(arguments[1])


def assert_true_queues(process, source):
    assert (process.source, process.world_rank, process.call.function) == (source, 1, "MPI_Recv")
    assert process.call.line == jobs.line_of("script.c", "MPI_Recv(RECEIVE")
    assert sorted(rows(communicator(process, "halo").receives, "tag")) == [(tag,) for tag in range(10, 60)]
    world = communicator(process)
    assert set(rows(world.receives, "peer", "tag", "state")) == {
        ("any", "any", "complete"),
        ("any", 3, "pending"),
        (0, 2, "pending"),
    }
    if source == "vendor":
        assert world.unexpected is None and world.unknown["unexpected"]
    else:
        assert rows(world.unexpected, "peer", "tag", "bytes") == [(0, 1, 12)]


@pytest.mark.parametrize("source", ["openmpi", "vendor"])
def test_live_and_core(job, core, source):
    for target in (job.pids[1], core):
        assert_true_queues(look(target, f"--source {source}"), source)
    assert jobs.state(job.pids[1]) in ("R", "S")


def test_gdbserver(job):
    program = os.readlink(f"/proc/{job.pids[1]}/exe")
    target = [program, "-ex", "set sysroot /", "-ex", f"target remote | gdbserver --attach - {job.pids[1]}"]
    assert_true_queues(look(target), "openmpi")


def test_the_default_view_is_short_and_all_is_whole(core):
    text = gdb(core, "info mpi-queues").stdout
    assert re.match(r"Rank 1 of 2 \(pid \d+\) is in MPI_Recv at script.c:\d+\n", text)
    assert re.search(r"50 x receive +0 +10-59 +8 +8 x MPI_BYTE +pending", text)
    assert re.search(r"unexpected +0 +1 +12 +pending +eager", text)
    assert "MPI_COMM_SELF" not in text and "\x1b" not in text and len(text.splitlines()) < 20
    everything = gdb(core, "info mpi-queues --all").stdout
    assert "MPI_COMM_SELF" in everything and everything.count("8 x MPI_BYTE") == 50


def test_filters(core):
    process = look(core, "--comm 'h*' --tag 12 --queue receives")
    (halo,) = process.communicators
    assert rows(halo.receives, "tag") == [(12,)]
    assert halo.sends is None and process.incomplete
    assert rows(communicator(look(core, "--peer 1")).receives, "peer") == [("any",), ("any",)]


def test_output_goes_to_a_file(core, tmp_path):
    path = tmp_path / "with space.json"
    assert gdb(core, f"info mpi-queues --json --output '{path}'").stdout == ""
    assert_true_queues(codec.load(str(path)).processes[0], "openmpi")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--nonsense", "Unrecognized arguments"),
        ("--tag x", "neither a number"),
        ("--comm nothing", "No communicator has"),
        ("--dll /nonexistent.so", "no MQS library at"),
        ("--dll x --source tracker", "cannot go with"),
        ("--source tracker", "not being tracked"),
        ("--output /nonexistent/x", "Cannot write"),
        ("--payload 0", "from 1 to"),
    ],
)
def test_bad_input_is_one_plain_error(core, flags, message):
    result = gdb(core, f"info mpi-queues {flags}")
    assert result.returncode and message in result.stderr.splitlines()[-1]


def test_the_session_is_left_as_it_was(job):
    state = ["thread", "frame", "show language", "python print([o.filename for o in gdb.objfiles()])", "show values"]
    setup = ["thread 2", "up", "set language fortran", r"echo ===\n"]
    look_around = ["info mpi-queues --source vendor --output /dev/null", r"echo ===\n"]
    result = gdb(job.pids[1], *setup, *state, *look_around, *state)
    _, before, after = result.stdout.split("===\n")
    assert before == after and "#1 " in before and "noise" not in result.stderr


def test_the_users_settings_do_not_change_the_answer(core):
    settings = ["radix 16", "backtrace limit 0x2", "print address off", "print elements 1", "width 0x14"]
    settings = [f"set {setting}" for setting in (*settings, "max-value-size 0x10", "print symbol-filename on")]
    for source in ("openmpi", "vendor"):
        assert_true_queues(look(core, f"--source {source}", *settings), source)
    result = gdb(
        core, *settings, "info mpi-queues --output /dev/null", "python print(gdb.parameter('backtrace limit'))"
    )
    assert result.stdout.split()[-1] == "2"


def test_all_inferiors_and_their_diagnosis(job):
    attach = ["add-inferior", "inferior 2", f"attach {job.pids[0]}"]
    result = gdb(
        job.pids[1], *attach, "info mpi-queues --all-inferiors --json", "info mpi-diagnosis --json", "inferior"
    )
    queues, diagnosed = (json.loads(line) for line in result.stdout.splitlines() if line.startswith("{"))
    assert [process["world_rank"] for process in queues["processes"]] == [0, 1]
    assert diagnosed["diagnosis"]["verdict"] == "waiting"
    # Rank 0 waits for itself, which is the cause. Rank 1 only waits for rank 0, whose message has another tag.
    found = [(finding["kind"], finding.get("symptom")) for finding in diagnosed["diagnosis"]["findings"]]
    assert found == [("cycle", None), ("tag-mismatch", True)]
    assert "Current inferior is 2" in result.stdout


def test_help_and_completion():
    lines = gdb(
        [], "complete info mpi-queues --sou", "complete info mpi-queues --queue un", "help info mpi-queues"
    ).stdout
    assert lines.splitlines()[:2] == ["info mpi-queues --source", "info mpi-queues --queue unexpected"]
    assert "\nUsage: info mpi-queues" in lines


def test_the_mi_command(core):
    script = "-mpi-queues --comm halo --tag 11\n-gdb-exit\n"
    output = jobs.run(jobs.GDB, "-nx", "-q", "-i=mi", *core, "-x", paths.GDBINIT, input=script).stdout
    if "True" in gdb([], "python print(hasattr(gdb, 'MICommand'))").stdout:
        assert re.search(
            r'\^done,.*processes=\[\{world-rank="1".*receives=\[\{peer="0",world-peer="0",tag="11"', output
        )
    else:
        assert "Undefined MI command" in output


def test_a_recording_replays_with_no_job(job, tmp_path):
    path = tmp_path / "rank.mqrec"
    assert gdb(job.pids[1], f"mpi-record {path}").returncode == 0
    assert path.stat().st_size < 100_000
    for source in ("openmpi", "vendor"):
        assert_true_queues(look([], f"--recording {path} --source {source}"), source)


def test_no_output_replaces_an_input(core, tmp_path):
    saved = Path(shutil.copy(jobs.ROOT / "tests" / "recordings" / "openmpi-4.1.mqrec", tmp_path))
    before = saved.read_bytes(), os.stat(core[1]).st_ino
    commands = [f"info mpi-queues --recording {saved}", f"info mpi-diagnosis {tmp_path}"]
    result = gdb(
        core,
        *(f"{command} --output {saved}" for command in commands),
        f"info mpi-queues --output {core[1]}",
        f"mpi-record {core[1]}",
    )
    assert (result.stderr.count("is also an input"), result.stderr.count("is a core or a program")) == (2, 2)
    assert (saved.read_bytes(), os.stat(core[1]).st_ino) == before


def test_the_checkouts_gdbinit_and_the_batch_examples(core, tmp_path):
    def run(script):
        example = jobs.ROOT / "examples" / script
        return jobs.run(jobs.GDB, "-nx", "-batch", *core, "-x", jobs.ROOT / "gdbinit", "-x", example, cwd=tmp_path)

    assert "halo: 50 receives" in run("count_by_peer.py").stdout
    assert run("queues.gdb").returncode == 0
    assert_true_queues(codec.load(str(tmp_path / "queues.json")).processes[0], "openmpi")


def test_nothing_is_stale_after_another_core(job, core, tmp_path):
    other = jobs.take_core(job.pids[0], tmp_path)
    show = ["print $mpi_rank()", "print (MPI_Comm) comms[0]", "info mpi-queues"]
    text = gdb(core, *show, f"core-file {other[1]}", *show).stdout
    os.unlink(other[1])
    assert re.findall(r"\$\d = (\d)\n\$\d = MPI_COMM_WORLD \(rank (\d) of 2\)\nRank (\d)", text) == [
        ("1",) * 3,
        ("0",) * 3,
    ]


def test_a_thousand_looks_leak_nothing(core, tmp_path):
    measure = "python print('@', len(os.listdir('/proc/self/fd')), open('/proc/self/statm').read().split()[1])\n"
    once = "info mpi-queues --output /dev/null\n"
    (tmp_path / "looks").write_text("python import os\n" + once * 100 + measure + once * 1000 + measure)
    result = gdb(core, f"source {tmp_path}/looks", timeout=600)
    (files, pages), (files_after, pages_after) = re.findall(r"@ (\d+) (\d+)", result.stdout)
    assert files == files_after
    assert int(pages_after) - int(pages) < 250  # Under 1 kB a look, which allows for the allocator's steps.


def test_a_fortran_frame_and_a_python_rank():
    with jobs.running(OPENMPI, 1, [jobs.build(OPENMPI, "values.f90")]) as job:
        for source in ("openmpi", "vendor"):
            process = look(job.pids[0], f"--source {source}", "frame function old_style")
            assert rows(communicator(process).receives, "tag", "bytes") == [(22, 36)]
    with jobs.running(jobs.Mpi("openmpi"), 2, ["/usr/bin/python3", jobs.ROOT / "examples" / "swapped.py"]) as job:
        assert rows(communicator(look(job.settle().pids[0])).receives, "peer", "tag") == [(1, 12)]


def test_a_truncated_core(core, tmp_path):
    with open(core[1], "rb") as whole:
        data = whole.read()
    # gcore puts the notes last. The kernel puts them first, so gdb opens what is left of its cores.
    (table,), (count,) = struct.unpack_from("Q", data, 32), struct.unpack_from("H", data, 56)
    _, _, notes, _, _, size = struct.unpack_from("IIQQQQ", data, table)
    room = table + 56 * count + 8 & ~7
    like_the_kernels = bytearray(data[:room] + data[notes : notes + size])
    struct.pack_into("Q", like_the_kernels, table + 8, room)
    for content in (data[: 1 << 20], like_the_kernels):
        (tmp_path / "short").write_bytes(content)
        result = gdb([core[0], str(tmp_path / "short")], "info mpi-queues")
        assert result.returncode and "core file is truncated" in result.stderr


def test_a_core_whose_mpi_is_not_installed(core, tmp_path):
    result = gdb(["-iex", f"set sysroot {tmp_path}", *core], "info mpi-queues")
    assert result.returncode and re.search(r"libmpi\.so\S*, is not installed here", result.stderr)


def test_no_process_and_not_mpi(tmp_path):
    result = gdb([], "info mpi-queues")
    assert result.returncode and "There is no process" in result.stderr
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        result = gdb(process.pid, f"mpi-record {tmp_path}/cat", "info mpi-queues")
    assert result.returncode and "not an MPI program" in result.stderr
    assert "It holds stacks but no queues: this is not an MPI program" in result.stdout


def test_before_init_after_finalize_and_run_again():
    program, script = jobs.script_command(OPENMPI, "* irecv 0 0 1 1; * cancel 0; * wait 0; * finalize; * exit")
    commands = [
        "break main",
        f"run {script}",
        "info mpi-queues",
        'break MPI_Cancel if $mpi_queue_length("receives") == 1',
    ]
    commands += ["break exit", "continue", "info mpi-queues", "continue", "info mpi-queues --source vendor"]
    commands += ["run", "info mpi-queues"]
    result = gdb([program], *commands, env={**OPENMPI.env, "OMPI_MCA_ess_singleton_isolated": "1"})
    assert re.findall("not called MPI_Init|MPI_Finalize has returned", result.stderr) == [
        "not called MPI_Init",
        "MPI_Finalize has returned",
        "not called MPI_Init",
    ]
    assert re.search(r"receive +0 +1 +1 +1 x MPI_BYTE +pending", result.stdout)


@pytest.mark.parametrize(
    ("mpi", "message", "source"),
    [
        (jobs.UCX, '"ucx" PML', "openmpi"),
        (jobs.UCX, '"ucx" PML', "vendor"),
        (jobs.MPICH, "no MQS library", "vendor"),
    ],
    ids=str,
)
def test_queues_that_cannot_be_seen_are_never_empty(mpi, message, source):
    with jobs.scripted(mpi, 2, "* irecv 0 -1 1 1; * ready; * waitany") as job:
        process = look(job.settle().pids[1], f"--source {source}")
        assert process.communicators is None and message in process.unknown["communicators"]
        assert (process.world_rank, process.call and process.call.function) == (1, "MPI_Waitany")
        result = gdb(job.pids[1], f"info mpi-queues --source {source}")
        assert result.returncode and "mpiqueues track" in result.stderr


def test_a_stripped_mpis_types_are_cached_for_nodes_with_no_compiler(tmp_path):
    with jobs.scripted(jobs.Mpi("openmpi"), 1, "* ready; * recv 0 0 1 1") as job:

        def run(source, *before):
            environment = {**os.environ, "MPIQUEUES_CACHE": str(tmp_path)}
            return gdb(job.pids[0], *before, f"info mpi-queues --source {source}", env=environment)

        no_compiler = "python import os; os.environ['PATH'] = '/nonexistent'"
        assert run("auto", no_compiler).returncode == 0
        assert "install gcc" in run("vendor", no_compiler).stderr
        assert run("vendor").returncode == 0
        assert run("vendor", no_compiler).returncode == 0
        (cached,) = tmp_path.iterdir()
        cached.chmod(0o666)
        assert "install gcc" in run("vendor", no_compiler).stderr
        cached.chmod(0o644)
        cached.write_text(cached.read_text().replace('"ompi_request_t": "', '"ompi_request_t": "1'))
        assert "install gcc" in run("vendor", no_compiler).stderr
