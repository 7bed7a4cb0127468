"""The host, against a library that misbehaves and a made-up target."""

import functools
import os
import signal
import subprocess

import pytest

from mpiqueues.base import paths
from mpiqueues.collect.look import look
from mpiqueues.readers.host import Hosting
from mpiqueues.readers.options import Options
from mpiqueues.report.style import PLAIN
from mpiqueues.report.views import queues
from mpiqueues.targets.target import Abi, Identity, pack_layout

import jobs

READABLE = range(0x1000, 0x2000)


@functools.cache
def fake_library():
    path = f"{jobs.SCRATCH.name}/fake_mqs.so"
    source = jobs.PROGRAMS / "fake_mqs.c"
    jobs.run("cc", "-shared", "-fPIC", f"-I{jobs.ROOT}/csrc/include", source, "-o", path, check=True)
    return path


class MadeUp:
    identity = Identity()

    def __init__(self, big_endian=False, readable=READABLE):
        self.abi = Abi(2, 4, 4, 8, 4, big_endian)
        self.memory = bytes(0x1014) + bytes([0, 0, 1, 2]) + bytes(0x1000)
        self.readable, self.reads = readable, 0

    def read(self, address, size):
        self.reads += 1
        inside = address in self.readable and address + size - 1 in self.readable
        return self.memory[address : address + size] if inside else None

    def symbol(self, name):
        return 0x1010 if name == "thing" else None

    def layout(self, name):
        return pack_layout(12, [("inner_most", 8), ("inner", 4)]) if name == "thing" else None

    def threads(self):
        return ()


@pytest.fixture
def read(monkeypatch):
    def read(mode, target=None, **hosting):
        monkeypatch.setenv("FAKE", mode)
        return look(target or MadeUp(), Options(dll=fake_library(), hosting=Hosting(**hosting)))

    return read


@pytest.mark.parametrize(
    ("mode", "cause"),
    [
        ("crash", "crashed (Segmentation fault)"),
        ("abort", "crashed (Aborted)"),
        ("exit", "stopped before the end"),
        ("loop", "did not finish in 0.5 s"),
        ("fetch-loop", "did not finish in 0.5 s"),
        ("allocate", "crashed"),
        ("garble", "damaged its host"),
    ],
)
def test_what_came_before_a_fault_is_kept_and_marked(read, mode, cause):
    process = read(mode, seconds=0.5)
    (comm,) = process.communicators
    assert jobs.rows(comm.receives, "tag")[0] == (1,)
    assert comm.sends == ()
    assert cause in process.incomplete["communicators"]
    assert cause in comm.incomplete["receives"]
    assert comm.unexpected is None and cause in comm.unknown["unexpected"]


@pytest.mark.parametrize("mode", ["endless-operations", "endless-communicators"])
def test_an_endless_list_stops_at_the_limit(read, mode):
    assert "more than the limit" in read(mode, seconds=120).incomplete["communicators"]


def test_a_read_that_the_library_ignores_marks_the_queue(read):
    assert "0xdead0000" in read("wild").communicators[0].incomplete["receives"]


@pytest.mark.parametrize(
    ("mode", "cause"),
    [
        ("version", "MQS version 1, not 2"),
        ("width", "addresses have 4 bytes"),
        ("refuse", "no luck: The image 'this program' has %n%n no queues"),
    ],
)
def test_a_refusal_gives_its_reason(read, mode, cause):
    process = read(mode)
    assert process.communicators is None and cause in process.unknown["communicators"]


def test_a_file_that_is_no_mqs_library_is_refused():
    process = look(MadeUp(), Options(dll=paths.built("libmpiqueues_track.so")))
    assert "it is not an MQS library" in process.unknown["communicators"]


@pytest.mark.parametrize(("big_endian", "value"), [(True, 0x0102), (False, 0x02010000)])
def test_callbacks_answer_in_the_targets_terms(read, big_endian, value):
    receives = read("inspect", MadeUp(big_endian)).communicators[0].receives
    assert jobs.rows(receives, "tag", "bytes", "peer") == [(value, 12, 1)] * 2


def test_the_cache_reads_a_page_once(read):
    cached, uncached = MadeUp(), MadeUp()
    assert read("inspect", cached) == read("inspect", uncached, block_size=0)
    assert (cached.reads, uncached.reads) == (1, 2000)


def test_a_page_that_is_there_only_in_part_is_still_read(read):
    process = read("inspect", MadeUp(True, readable=range(0x1010, 0x1020)))
    assert process.communicators[0].receives[0].tag == 0x0102 and not process.communicators[0].incomplete


@pytest.mark.parametrize("shown", [False, True])
def test_prints_appear_only_on_request(read, capfd, shown):
    read("plain", show_prints=shown)
    out, err = capfd.readouterr()
    assert out == ""
    assert err == ("noise on stdout\nnoise on stderr\nnoise %n%s\n" if shown else "")


def test_the_library_inherits_no_descriptor(read):
    reader, writer = os.pipe()
    os.set_inheritable(os.dup2(writer, 77), True)
    try:
        assert read("descriptors").communicators[0].receives[0].bytes == 4
    finally:
        for descriptor in (reader, writer, 77):
            os.close(descriptor)


@pytest.mark.parametrize(("mode", "name"), [("long-name", "\033" * 64), ("bad-name", 'a\ufffd"\\\n')])
def test_names_stay_text(read, mode, name):
    process = read(mode)
    assert process.communicators[0].name == name
    assert all(line.isprintable() for line in queues.render(process, PLAIN))


def test_mpichs_quirks_are_corrected(read):
    process = read("mpich")
    world, internal = process.communicators
    assert (process.world_rank, internal.name) == (1, "")
    fields = ("peer", "world_peer", "tag", "count", "bytes", "state")
    assert jobs.rows(world.receives, *fields) == [
        (0, 0, 1, 4, None, "pending"),
        ("any", "any", "any", 4, None, "pending"),
    ]
    assert jobs.rows(world.unexpected, *fields) == [(0, 0, 1, None, None, "pending")]
    assert world.sends is None and "only non-blocking" in world.unknown["sends"]


def test_an_interrupt_in_a_callback_comes_out_as_itself(read):
    class Interrupted(MadeUp):
        def read(self, address, size):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        read("inspect", Interrupted())


def workers_of(pid):
    with open(f"/proc/{pid}/task/{pid}/children") as file:
        return [int(child) for child in file.read().split() if jobs.command_line(child).endswith("mqs-worker")]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_an_interrupted_or_killed_gdb(number):
    commands = ["set mpi-queues timeout unlimited", "starti", f"info mpi-queues --dll {fake_library()}", "echo alive"]
    command = [jobs.GDB, "-nx", "-batch", "-x", paths.GDBINIT, *(w for c in commands for w in ("-ex", c)), "/bin/true"]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "env": {**os.environ, "FAKE": "loop"}}
    with subprocess.Popen(command, text=True, **options) as gdb:
        try:

            def looping():
                (worker,) = [w for w in workers_of(gdb.pid) if "fake_mqs" in jobs.proc(w, "maps")] or [None]
                return worker or False

            worker = jobs.eventually(looping)
            gdb.send_signal(number)
            output = gdb.communicate(timeout=60)[0]
        finally:
            gdb.kill()
    assert ("alive" in output) == (number == signal.SIGINT)
    assert "Traceback" not in output
    jobs.eventually(lambda: not jobs.state(worker))
