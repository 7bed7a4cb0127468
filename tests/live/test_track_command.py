"""`mpiqueues track`: which library it picks, what it refuses, and that its tables agree with mpi.h."""

import os
import re
import shutil

import pytest
from test_tracker import STATES, each_mpi

from mpiqueues.base import elf, paths
from mpiqueues.launch import tracking
from mpiqueues.launch.tracking import variants
from mpiqueues.readers.options import Options

import jobs
from jobs import MPICH, MPIQUEUES

TRACKER = jobs.ROOT / "csrc" / "tracker"
DEBIAN_OPENMPI = jobs.Mpi("openmpi")


def chosen(*argv, mpicc=None):
    return os.path.basename(tracking.environment(argv, mpicc=mpicc)["LD_PRELOAD"].split(":")[0])


def exports(library):
    return set(re.findall(r" (\w+)(?:@.*)?$", jobs.run("nm", "-D", "--defined-only", library).stdout, re.M))


@each_mpi
def test_constants_agree_with_the_header(mpi):
    flags = ["-D_GNU_SOURCE", f"-I{TRACKER}", str(TRACKER / "abi.c"), str(TRACKER / "loader.c"), "-ldl"]
    result = jobs.run(*mpi.launcher(1), jobs.build(mpi, "track_abi.c", *flags), env=mpi.env)
    assert result.stdout == "checked\n", result.stderr


def test_open_mpis_objects_may_lie_apart_from_its_calls(tmp_path):
    command = jobs.script_command(DEBIAN_OPENMPI, "* ready; 0 recv 0 0 7 4")
    front, core = tmp_path / "libfront.so", tmp_path / "libopen_mpi.so.0"
    jobs.run("gcc", "-shared", "-fPIC", jobs.PROGRAMS / "split_front.c", "-o", front, check=True)
    shutil.copy(re.search(r"libmpi\.so\S* => (\S+)", jobs.run("ldd", command[0]).stdout)[1], core)
    preload = f"LD_PRELOAD={paths.built(variants.MPI3)}:{front}:{core}"
    with jobs.running(DEBIAN_OPENMPI, 1, ["env", preload, *command]) as job:
        process = jobs.look_directly(job.settle().pids[0], Options("tracker"))
    assert jobs.rows(jobs.communicator(process).receives, "peer", "tag") == [(0, 7)]


def test_parameters_agree_with_the_header():
    row = "-DROW(level, kind, name, count, parameters, ...)=@name count parameters"
    table = jobs.run("gcc", "-E", "-P", "-xc", row, TRACKER / "calls.def", check=True).stdout
    header = jobs.run(MPICH.tool("mpicc"), "-E", "-P", "-xc", "-", input="#include <mpi.h>", env=MPICH.env).stdout
    prototypes = dict(re.findall(r"\bint MPI_(\w+)\(([^)]*)\)", header))
    roles = {
        "comm": "MPI_Comm", "request": "MPI_Request", "status": "MPI_Status", "op": "MPI_Op", "window": "MPI_Win",
        "file": "MPI_File", "offset": "MPI_Offset", "group": "MPI_Group", "message": "MPI_Message",
        "peer": "int (dest|source)", "peer2": "int source", "tag": r"int \w*tag", "root": "int root",
        "rank": r"int (\w*rank|ndims)",
    }  # fmt: skip
    wrappers = re.findall(r"@\s*(\w+) (\w+) \(([^)]*)\)", table)
    names = [*(name for name, _, _ in wrappers), "Abort", "Comm_get_errhandler", "Comm_set_errhandler"]
    assert {f"{p}MPI_{name}" for name in names for p in ("", "P")} == {
        name for name in exports(paths.built(variants.LARGE)) if "MPI_" in name
    }
    for name, count, parameters in wrappers:
        ours, theirs = re.findall(r"\w+", parameters), [p.strip() for p in prototypes[name].split(",")]
        assert len(ours) == len(theirs) or theirs == ["void"], name
        for word, declared in zip(ours, theirs):
            if word in ("count", "count2", "count3"):
                assert re.fullmatch({"int": r"int \w+", "int64_t": r"MPI_Count \w+"}[count], declared), name
            else:
                assert re.match(roles.get(word, r"(?!MPI_(Count|Offset) \w+$)"), declared), (name, word)


@each_mpi
def test_it_exports_no_call_that_the_mpi_lacks(mpi):
    program = jobs.build(mpi, STATES)
    libraries = re.findall(r"=> (\S*/libmpi\S*)", jobs.run("ldd", program).stdout)
    others = exports(paths.built(chosen(program))) - set().union(*map(exports, libraries))
    endings = {"sigaction", "signal", "__sysv_signal", "pthread_create", "write", "writev", "_exit", "_Exit"}
    assert others == {"mpiqueues_tracker", "dlsym", *endings}


def test_dlsym_still_answers_for_its_own_caller(tmp_path):
    """If the tracker seemed to be the one that asks, RTLD_NEXT would give this library its own function."""
    (tmp_path / "next.c").write_text(
        "#include <dlfcn.h>\n"
        "int getuid(void) { return 0; }\n"
        'int own(void) __attribute__((alias("getuid"), visibility("hidden")));\n'
        '__attribute__((constructor)) static void ask(void) { _exit(dlsym(RTLD_NEXT, "getuid") == own ? 1 : 42); }\n'
    )
    library = jobs.build(MPICH, tmp_path / "next.c", "-D_GNU_SOURCE", "-shared", "-fPIC")
    assert (
        jobs.run("true", env={**os.environ, "LD_PRELOAD": f"{paths.built(variants.MPI3)}:{library}"}).returncode == 42
    )


def test_it_finds_the_mpi(tmp_path):
    new, old = jobs.build(MPICH, STATES), jobs.build(DEBIAN_OPENMPI, STATES)
    script = tmp_path / "run"
    script.write_text(f"#!/bin/sh\nexec {new}\n")
    script.chmod(0o755)
    assert chosen(new) == chosen("nice", "-n", "5", new) == variants.LARGE
    assert chosen(jobs.build(MPICH, "track_bindings.F90")) == variants.LARGE
    assert chosen(old) == chosen("/usr/bin/python3", "app.py") == chosen(str(script)) == chosen() == variants.MPI3
    assert chosen(str(script), mpicc="mpicc.mpich") == variants.LARGE
    assert chosen(mpicc="mpicc.openmpi") == variants.MPI3


def test_it_finds_the_mpi_of_mpi4py(tmp_path, monkeypatch):
    package = tmp_path / "mpi4py"
    package.mkdir()
    (package / "__init__.py").touch()
    shutil.copy(jobs.build(MPICH, "track_tool.c", "-shared", "-fPIC"), package / "MPI.abi3.so")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert chosen("/usr/bin/python3", "app.py") == variants.LARGE


def test_a_damaged_program_is_no_crash(tmp_path):
    with open(jobs.build(MPICH, STATES), "rb") as file:
        whole = file.read()
    for place in range(4, 900, 3):
        for data in (whole[:place], whole[:place] + b"\xff" + whole[place + 1 :]):
            (tmp_path / "program").write_bytes(data)
            program = elf.load(str(tmp_path / "program"))
            assert program is None or not program.defines("PMPI_Comm_rank")


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ([], 2, "name the program"),
        (["no-such-program"], 1, "there is no program no-such-program"),
        (["data"], 1, "write ./data"),
        (["./data"], 1, "cannot be executed"),
        (["./static"], 1, "is linked statically"),
        (["./own-mpi"], 1, "has its MPI linked statically"),
        (["nice", "./own-mpi"], 1, "has its MPI linked statically"),
        (["--mpicc", "true", "true"], 1, "names no shared MPI library"),
        (["--dump", "data/folder", "true"], 1, "cannot make the folder"),
        (["--dump", "d", "--dump-signal", "KILL", "true"], 2, "not a signal that a rank can take"),
        (["--dump-signal", "USR1", "true"], 2, "needs --dump"),
    ],
)
def test_refusals(tmp_path, words, status, message):
    (tmp_path / "data").touch()
    if "./static" in words:
        jobs.run("gcc", "-xc", "-", "-static", "-o", "static", input="int main() {}", cwd=tmp_path, check=True)
    if "./own-mpi" in words:
        source = "void PMPI_Comm_rank() {} void PMPI_Type_size() {} int main() {}"
        jobs.run("gcc", "-xc", "-", "-o", "own-mpi", input=source, cwd=tmp_path, check=True)
    result = jobs.run(*MPIQUEUES, "track", *words, cwd=tmp_path)
    assert result.returncode == status and message in result.stderr, result.stderr


def test_the_program_starts_as_it_would_have():
    script = 'echo "$@"; grep -E "^Sig(Ign|Blk)" /proc/self/status; ls /proc/self/fd; env | sort; exit 9'
    command = ["sh", "-c", script, "sh", "--help", "--", "--dump"]
    environment = {"PATH": os.environ["PATH"]}
    plain = jobs.run(*command, env=environment)
    tracked = jobs.run(*MPIQUEUES, "track", "--", *command, env=environment)
    assert (tracked.returncode, tracked.stderr) == (9, "")
    assert re.sub(r"LD_PRELOAD=.*\n", "", tracked.stdout) == plain.stdout


def test_other_preloads_are_kept(monkeypatch):
    monkeypatch.setenv("LD_PRELOAD", f"libm.so.6 {paths.built(variants.LARGE)}")
    assert tracking.environment(None) == {"LD_PRELOAD": f"{paths.built(variants.MPI3)}:libm.so.6"}
