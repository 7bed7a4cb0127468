"""A live rank, its core and gdb give the same stacks, whatever the MPI's library is called."""

import contextlib
import os
import random
import re
import shutil
import signal
import struct
import subprocess

import pytest

from mpiqueues.base import elf, procfs
from mpiqueues.collect import saved
from mpiqueues.collect.has_mpi import has_mpi
from mpiqueues.collect.look import look
from mpiqueues.errors import Error
from mpiqueues.launch.tracking import variants
from mpiqueues.model import stacks
from mpiqueues.readers.host import Hosting
from mpiqueues.readers.options import Options
from mpiqueues.targets import cores, recording
from mpiqueues.targets.core import CoreTarget
from mpiqueues.targets.direct import DirectTarget, OtherProcessor
from mpiqueues.targets.target import Rank

import jobs
from jobs import MPICH, OPENMPI

SOURCE = "stacks.c"
IN_PROCESS = Options(hosting=Hosting(isolate_ours=False))


def target_of(pid):
    return DirectTarget(Rank(pid, procfs.stat(pid).started, None, None))


def stop_in_mpi(pid):
    """Wait until the main thread is under a call, and keep it there."""
    jobs.eventually(lambda: any(map(stacks.is_mpi, jobs.sampled_threads(target_of(pid))[0].frames)))
    os.kill(pid, signal.SIGSTOP)
    jobs.eventually(lambda: jobs.state(pid) == "T")


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    """The program is stripped, with a separate debug file. Its MPI's library has a name that no list has."""
    folder = tmp_path_factory.mktemp("targets")
    program = shutil.copy(jobs.build(OPENMPI, SOURCE, "-O2"), folder)
    jobs.run("objcopy", "--only-keep-debug", program, f"{program}.debug", check=True)
    jobs.run("objcopy", "--strip-all", f"--add-gnu-debuglink={program}.debug", program, check=True)
    library = re.search(r"=> (\S*/libmpi\.so\S*)", jobs.run("ldd", program).stdout)[1]
    renamed = shutil.copy(library, folder / "libvendor.so")
    with jobs.running(OPENMPI, 2, ["env", f"LD_PRELOAD={renamed}", program]) as job:
        for pid in job.pids.values():
            stop_in_mpi(pid)
        yield job.pids


@pytest.fixture(scope="module")
def core(ranks, tmp_path_factory):
    path = jobs.take_core(ranks[0], tmp_path_factory.mktemp("core"))[1]
    yield path
    os.unlink(path)


@pytest.fixture(params=["live", "core", "gdb"])
def target(request, ranks, tmp_path):
    if request.param == "core":
        loaded = cores.load(request.getfixturevalue("core"))
        return CoreTarget(loaded, loaded.program)
    if request.param == "gdb":
        jobs.gdb(ranks[0], f"mpi-record {tmp_path}/rank")
        return recording.load(f"{tmp_path}/rank")
    live = target_of(ranks[0])
    live.take_stacks()
    return live


def test_stacks(target, ranks):
    assert has_mpi(ranks[0]) and not has_mpi(os.getppid())
    assert target.identity.mpi_library.path.endswith("/libvendor.so") and not target.identity.damage
    main, *others = target.threads()
    depth = stacks.mpi_depth(main.frames)
    call = stacks.call_of(main.frames)
    assert (main.id, call.function) == (ranks[0], "MPI_Recv")
    assert [(frame.function, frame.line, frame.inline) for frame in main.frames[depth : depth + 2]] == [
        ("receive", jobs.line_of(SOURCE, "MPI_Recv"), True),
        ("exchange", jobs.line_of(SOURCE, "inlined here"), False),
    ]
    assert len(main.registers) == len(main.frames)
    _, _, _, r13, _, _, stack_pointer = main.registers[depth]
    assert r13 == 0x1234ABCD
    assert target_of(ranks[0]).read(stack_pointer - 8, 8) == struct.pack("Q", call.return_address)
    (idle,) = [thread for thread in others if not stacks.is_mpis_own(thread)]
    assert "idle" in [frame.function for frame in idle.frames] and len(others) > 1
    if not isinstance(target, recording.Recording):
        pointers = [target.symbol(f"mpiqueues_stack_{index}") for index in range(len(others) + 2)]
        assert pointers == [*(thread.registers[0][-1] for thread in target.threads()), None]


def test_a_call_that_left_no_frame(ranks):
    assert jobs.look_directly(ranks[1]).call.function == jobs.look(ranks[1]).call.function == "MPI_Finalize"


def test_a_core_needs_no_gdb(ranks, core, monkeypatch):
    monkeypatch.setenv("MPIQUEUES_GDB", "/nonexistent")
    (process,) = saved.load([core], None, Options(), lambda: None).processes
    assert (process.pid, process.world_rank, process.call.function) == (ranks[0], 0, "MPI_Recv")
    assert jobs.rows(jobs.communicator(process).receives, "peer", "tag") == [(1, 7)]
    assert "MPI_Recv at stacks.c" in jobs.gdb([], f"info mpi-diagnosis {core}").stdout


def test_a_damaged_core_is_no_crash(core, tmp_path):
    """Words of its headers and notes are spoilt, a few at a time."""
    copy = shutil.copy(core, tmp_path)
    notes = next(segment for segment in cores.load(core).file.segments if segment.kind == elf.NOTE)
    places = [*range(16, 1024, 4), *range(notes.offset, notes.offset + notes.size, 4)]
    generator = random.Random(1)
    with open(copy, "r+b", buffering=0) as file:
        for _ in range(150):
            originals = {place: os.pread(file.fileno(), 4, place) for place in generator.sample(places, 40)}
            for place in originals:
                os.pwrite(file.fileno(), generator.choice([b"\0" * 4, b"\xff" * 4, generator.randbytes(4)]), place)
            with contextlib.suppress(Error):
                if damaged := cores.load(copy):
                    look(CoreTarget(damaged, cores.load(core).program), IN_PROCESS)
            for place, word in originals.items():
                os.pwrite(file.fileno(), word, place)
    os.unlink(copy)


def test_a_32_bit_process_is_not_read_as_a_64_bit_one(tmp_path):
    source = 'void _start(void) { for (;;) __asm__ volatile("mov $29, %eax; int $0x80"); }'  # pause()
    jobs.run("gcc", "-m32", "-nostdlib", "-static", "-xc", "-", "-o", tmp_path / "narrow", input=source, check=True)
    with subprocess.Popen([tmp_path / "narrow"]) as process:
        try:
            with pytest.raises(OtherProcessor):
                target_of(process.pid)
        finally:
            process.kill()


def test_the_mpi_of_an_mpi4py_that_chooses_as_it_starts(tmp_path, monkeypatch):
    """PyPI's has a module for each MPI, and loads the MPI's library to choose among them."""
    package = tmp_path / "mpi4py"
    package.mkdir()
    for mpi in (MPICH, OPENMPI):
        shutil.copy(jobs.build(mpi, "track_tool.c", "-shared", "-fPIC"), package / f"MPI.{mpi}.abi3.so")
    (package / "__init__.py").write_text(
        "import importlib.util, sys\n"
        "class Finder:\n"
        "    def find_spec(name, path, target=None):\n"
        "        if name == 'mpi4py.MPI':\n"
        "            return importlib.util.spec_from_file_location(name, path[0] + '/MPI.mpich.abi3.so')\n"
        "sys.meta_path.append(Finder)\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert variants.choose(["/usr/bin/python3", "app.py"], None) == variants.LARGE
