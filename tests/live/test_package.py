"""The package as users get it, and the rules of its layout."""

import ast
import graphlib
import os
import re
import shutil
import sys

import pytest

from mpiqueues.base import paths
from mpiqueues.cli.main import COMMANDS

import jobs

RECORDING = jobs.ROOT / "tests" / "recordings" / "openmpi-5.0.mqrec"
QUICK_BUILD = {"timeout": 600, "env": {**os.environ, "CFLAGS": "-O0 -g0"}}


def imports(folder):
    """For each module under a folder of the package, the absolute names that it imports."""
    for path in (jobs.ROOT / "mpiqueues").glob(folder):
        package = path.relative_to(jobs.ROOT).parts[:-1]
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((path, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = [*package[: len(package) + 1 - node.level]] if node.level else []
                yield from ((path, ".".join(filter(None, [*base, node.module, a.name]))) for a in node.names)


def test_the_model_diagnosis_and_views_load_neither_gdb_nor_what_reads_a_rank():
    code = "import sys, mpiqueues.diagnosis, mpiqueues.report.views.html; print(*sys.modules)"
    loaded = jobs.run(sys.executable, "-c", code, check=True).stdout.split()
    assert not {"gdb", "mpiqueues._host", "mpiqueues._direct"} & set(loaded)


def test_the_c_files_include_each_other_in_no_circle():
    """A header and its source count as one."""
    uses, root = {}, jobs.ROOT / "csrc"
    for path in root.rglob("*.[ch]"):
        for name in re.findall(r'^#include "([\w./]+)\.h"', path.read_text(), re.M):
            headers = (folder / f"{name}.h" for folder in (path.parent, root / "include", root / "readers" / "common"))
            included = {header.resolve().with_suffix("") for header in headers if header.exists()}
            uses.setdefault(path.with_suffix(""), set()).update(included - {path.with_suffix("")})
    assert root / "tracker" / "state" in uses[root / "tracker" / "calls"]
    assert root / "readers" / "ucx" / "layer" / "ucx" in uses[root / "readers" / "mpich" / "netmod_ucx"]
    graphlib.TopologicalSorter(uses).prepare()


def test_what_runs_in_gdb_uses_only_the_standard_library():
    outside = {
        path.relative_to(jobs.ROOT).parts[1]
        for path, name in imports("**/*.py")
        if name.split(".")[0] in ("shtab", "ClusterShell")
    }
    assert outside == {"cli", "collect"}
    assert {path.name for path, name in imports("**/*.py") if name.split(".")[0] == "rich"} == {
        "live.py",
        "terminal.py",
    }
    assert not [
        name for _, name in imports("gdbext/*.py") if name.startswith(("mpiqueues.cli", "mpiqueues.collect.cluster"))
    ]


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """A git repository of the working tree, with its sdist and the wheel built from that."""
    folder = tmp_path_factory.mktemp("package")
    ignored = shutil.ignore_patterns(".*", "build", "dist", "_lib", "*.so", "*.egg-info", "__pycache__")
    shutil.copytree(jobs.ROOT, folder / "repository", ignore=ignored)
    for command in (
        ["init", "-q"],
        ["add", "."],
        ["-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-qm", "all"],
    ):
        jobs.run("git", *command, cwd=folder / "repository", check=True)
    result = jobs.run(sys.executable, "-m", "build", "-o", folder, folder / "repository", **QUICK_BUILD)
    assert result.returncode == 0, result.stdout + result.stderr
    (wheel,), (sdist,) = folder.glob("*-cp39-abi3-*.whl"), folder.glob("*.tar.gz")
    return {"wheel": wheel, "sdist": sdist, "git": f"git+file://{folder}/repository"}


@pytest.mark.parametrize("kind", ["wheel", "git"])  # The wheel is built from the sdist.
def test_it_runs_outside_the_checkout(sources, kind, tmp_path):
    jobs.run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv", check=True)
    python, command = tmp_path / "venv" / "bin" / "python", tmp_path / "venv" / "bin" / "mpiqueues"
    jobs.run(sys.executable, "-m", "pip", "--python", python, "install", sources[kind], check=True, **QUICK_BUILD)
    gdbinit = jobs.run(command, "gdbinit", cwd=tmp_path).stdout.strip()
    assert gdbinit.startswith(str(tmp_path))
    result = jobs.run(
        jobs.GDB, "-nx", "-batch", "-x", gdbinit, "-ex", f"info mpi-queues --recording {RECORDING}", cwd=tmp_path
    )
    assert "unexpected" in result.stdout and result.stderr == ""
    assert jobs.run(command, "show", RECORDING, "--html", "page.html", cwd=tmp_path).returncode == 0
    assert "`show` reads ranks directly" in jobs.run(command, "doctor", cwd=tmp_path).stdout


def test_a_gdb_without_python_or_with_an_old_one_says_so():
    as_commands = jobs.run(jobs.GDB, "-nx", "-batch", "-ex", "set script-extension off", "-x", paths.GDBINIT)
    assert "needs a gdb built with Python 3.9" in as_commands.stdout
    old = jobs.run(
        jobs.GDB, "-nx", "-batch", "-ex", "python import sys; sys.version_info = (3, 6)", "-x", paths.GDBINIT
    )
    assert "needs Python 3.9 or later" in old.stderr and "Traceback" not in old.stderr


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_help(name):
    result = jobs.run(*jobs.MPIQUEUES, name, "--help")
    assert result.returncode == 0 and ("example" in result.stdout or name == "collect")


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("sh", "show"), ("show --so", "--source"), ("show --source v", "vendor"), ("provider o", "openmpi")],
)
def test_shell_completion(typed, offered):
    script = jobs.run(*jobs.MPIQUEUES, "completion", "bash").stdout
    script += f"COMP_WORDS=(mpiqueues {typed}); COMP_CWORD={len(typed.split())}; "
    script += '_shtab_mpiqueues; echo "${COMPREPLY[@]}"'
    assert jobs.run("bash", "-c", script).stdout == offered + "\n"


def test_provider_prints_a_library():
    for name in ("openmpi", "tracker"):
        assert os.path.isfile(jobs.run(*jobs.MPIQUEUES, "provider", name).stdout.strip())
