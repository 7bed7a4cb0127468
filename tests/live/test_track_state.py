"""The tracker's state as data: in dumps, at every instruction, and when it is damaged."""

import functools
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from test_tracker import STATES, counts, digest, each_mpi, members, state

from mpiqueues import codec
from mpiqueues.collect.look import look
from mpiqueues.errors import BadFile
from mpiqueues.model import Process
from mpiqueues.readers.host import Hosting
from mpiqueues.readers.options import Options
from mpiqueues.targets import dump

import jobs
from jobs import communicator, eventually, rows

OPTIONS = Options("tracker", hosting=Hosting(isolate_ours=False))
COMPILER = ["gcc", "-std=gnu11", "-D_GNU_SOURCE", "-O2", "-pthread", f"-I{jobs.ROOT}/csrc/tracker"]
STEP = """
import gdb
from mpiqueues import codec
from mpiqueues.gdbext import target
from mpiqueues.readers import assemble, capture, host, options
settings = options.Options("tracker", hosting=host.Hosting(isolate_ours=False))
gdb.execute("break *FUNCTION", to_string=True)
gdb.execute("run again", to_string=True)
end = gdb.newest_frame().older().pc()
while gdb.newest_frame().pc() != end:
    with target.selected() as selected:
        print("state", codec.dumps(assemble.process(capture.of_stopped(selected, settings)["tracker"])))
    gdb.execute("stepi", to_string=True)
"""


@functools.cache
def tracker_object():
    folder = jobs.ROOT / "csrc" / "tracker"
    sources = [path for path in folder.glob("*.c") if path.name != "loader.c"]
    sources += [*folder.glob("check/*.c"), folder / "wrappers/mpi3.c", folder / "wrappers/hot.c"]
    output = os.path.join(jobs.SCRATCH.name, "tracker.o")
    subprocess.run([*COMPILER, "-r", *sources, "-o", output], check=True)
    return output


@functools.cache
def on_stub(*flags):
    program = os.path.join(jobs.SCRATCH.name, "track_foreign" + "".join(flags))
    subprocess.run([*COMPILER, *flags, jobs.PROGRAMS / "track_foreign.c", tracker_object(), "-o", program], check=True)
    return program


def states_in(function, folder):
    """What is read at each instruction of a function of the stub program."""
    (folder / "step.py").write_text(STEP.replace("FUNCTION", function))
    output = jobs.gdb([on_stub()], f"source {folder / 'step.py'}").stdout
    for line in dict.fromkeys(line for line in output.split("\n") if line.startswith("state ")):
        yield codec.decode(Process, json.loads(line[6:]))


def take_dump(pid, folder, number, sent=signal.SIGUSR2):
    os.kill(pid, sent)
    (path,) = eventually(lambda: list(Path(folder).glob(f"{os.uname().nodename}.{pid}*.{number}.mqdump")))
    return path


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dumps")
    with jobs.started([on_stub()], 1, {"MPIQUEUES_DUMP": str(folder)}) as job:
        return take_dump(job.pids[0], folder, 1).read_bytes()


def test_the_stub_program(sample):
    process = look(dump.unpack(sample, "sample"), OPTIONS)
    world, half = communicator(process), communicator(process, "half")
    assert (process.world_rank, process.world_size, process.call.function) == (0, 4, "MPI_Recv")
    assert rows(world.sends, "peer", "tag", "bytes") == [(2, 9, 24)]
    assert rows(world.receives, "peer", "tag", "bytes") == [(1, 7, 40), ("any", "any", 16), (3, 8, 4)]
    assert counts(world) == [(1, 0, 1), (2, 2, 0)]
    assert members(half.group) == [2, 0] and rows(half.receives, "peer", "world_peer", "tag") == [(0, 2, 11)]


def test_an_unknown_abi_passes_through():
    with jobs.started([on_stub("-DSTANDARD_ABI")], 1, {}) as job:
        process = jobs.look(job.pids[0])
    assert "binary interface" in process.unknown["communicators"]
    assert (process.tracked, process.phase) == (False, None)


def test_every_instruction_shows_a_true_state_or_says_that_it_is_torn(tmp_path):
    seen = []
    for process in states_in("exchange", tmp_path):
        world = communicator(process)
        assert rows(communicator(process, "half").receives, "tag") == [(11,)]
        if world.traffic is None:
            assert "middle of an update" in world.incomplete["receives"]
            continue
        traffic = {t.peer: t for t in world.traffic}
        sent, received = [5] + [op.tag for op in world.sends], [6] * (1 in traffic)
        assert (traffic[2].sent, traffic[2].sent_digest) == (len(sent), digest(sent))
        assert [envelope.tag for envelope in traffic[2].recent] == sent
        assert not received or (traffic[1].received, traffic[1].received_digest) == (1, digest(received))
        pending = [op.tag for op in world.receives if op.state == "pending"]
        assert pending == [7, "any", *[6] * (world.posted - 2 - len(received))]
        seen.append((len(sent), world.posted, len(received)))
    assert list(dict.fromkeys(seen)) == [(1, 2, 0), (2, 2, 0), (2, 3, 0), (2, 3, 1)]


def test_every_instruction_of_the_shortcuts_shows_a_true_state_too(tmp_path):
    seen = []
    for process in states_in("repeat", tmp_path):
        world = communicator(process)
        if world.traffic is None:
            continue
        traffic = {t.peer: t for t in world.traffic}
        sent, received = [5, 9, 4][: traffic[2].sent], [6, 3][: traffic[1].received]
        assert (traffic[2].sent_digest, traffic[1].received_digest) == (digest(sent), digest(received))
        assert [envelope.tag for envelope in traffic[2].recent] == sent
        own = [op for op in (*world.sends, *world.receives) if op.tag in (3, 4)]
        assert not process.activities or rows(own, "waited_on") == [(True,)]
        seen.append((len(sent), len(received), *rows(own, "peer", "tag", "bytes")))
    assert list(dict.fromkeys(seen)) == [(2, 1), (3, 1, (2, 4, 4)), (3, 1), (3, 1, (1, 3, 4)), (3, 2)]


def test_damaged_files_are_refused(sample):
    for size in [*range(200), *range(200, len(sample), 997), len(sample) - 1]:
        with pytest.raises(BadFile):
            dump.unpack(sample[:size], "sample")
    with pytest.raises(BadFile, match="later mpiqueues"):
        dump.unpack(sample.replace(b"dump 1", b"dump 2", 1), "sample")
    later = sample.replace(b"mpiqueues state\0\1", b"mpiqueues state\0\2")
    assert "version 2" in look(dump.unpack(later, "sample"), OPTIONS).unknown["communicators"]


@each_mpi
def test_dumps(mpi, tmp_path):
    start = time.time()
    with state(mpi, 2, "operations", "--dump", str(tmp_path), "--dump-signal", "URG") as job:
        pid = job.pids[0]
        live = eventually(lambda: bool((p := jobs.look(pid, "--source tracker")).activities) and p)
        paths = [take_dump(pid, tmp_path, number, signal.SIGURG) for number in (1, 2, 3)]
        eventually(lambda: sorted(tmp_path.iterdir()) == paths[1:])
        assert jobs.state(pid)
    older, newer = (dump.load(str(path)) for path in paths[1:])
    assert start < older.wall_time < newer.wall_time < time.time()
    assert older.monotonic_time < newer.monotonic_time < time.monotonic()
    assert newer.threads()[0].id == pid and newer.threads()[0].run_time > older.threads()[0].run_time
    process = look(newer, OPTIONS)
    assert (process.pid, process.world_rank, process.progress) == (pid, 0, live.progress)
    fields = ("peer", "tag", "bytes", "state", "request", "waited_on")
    assert rows(communicator(process).receives, *fields) == rows(communicator(live).receives, *fields)
    site = process.activities[0].site
    place = jobs.run("addr2line", "-e", site.module, hex(site.address - 1)).stdout
    assert f"{STATES}:{jobs.line_of(STATES, '/* the wait */')}" in place


def test_a_dump_that_cannot_be_written_harms_nothing(tmp_path):
    limited = ["sh", "-c", f"ulimit -f 8; exec {on_stub()}"]
    with jobs.started(limited, 1, {"MPIQUEUES_DUMP": str(tmp_path)}) as job:
        pid, before = job.pids[0], 0
        os.utime(tmp_path, (before, before))
        os.kill(pid, signal.SIGUSR2)
        eventually(lambda: tmp_path.stat().st_mtime != before and not any(tmp_path.iterdir()))
        assert jobs.state(pid)
