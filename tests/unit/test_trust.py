"""A path from a target is run only from a place that the user or the system vouches for."""

import shutil

import pytest
from test_host import MadeUp, fake_library

from mpiqueues.collect.look import look
from mpiqueues.errors import Untrusted
from mpiqueues.readers import trust
from mpiqueues.readers.options import Options
from mpiqueues.targets.target import Identity, Library


@pytest.fixture
def library(tmp_path, monkeypatch):
    for variable in ("CONDA_PREFIX", "SPACK_ROOT", "MPIQUEUES_SAFE_PATH", "LD_LIBRARY_PATH"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    path = tmp_path / "opt" / "mpi" / "lib" / "openmpi" / "dll.so"
    path.parent.mkdir(parents=True)
    shutil.copy(fake_library(), path)
    return path


def allowed(path, identity=None, safe_path=()):
    try:
        return bool(trust.require(str(path), "MQS library", identity or Identity(), safe_path))
    except Untrusted as error:
        assert "set mpi-queues safe-path" in str(error)
        return False


def test_owning_a_file_does_not_vouch_for_it(library):
    assert not allowed(library)
    assert not allowed(f"/usr/..{library}")
    assert not allowed(library, Identity(mpi_library=Library(str(library.parents[1] / "libmpi.so"), None)))
    assert allowed("/usr/bin/env")


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("PATH", "opt/mpi/bin"),
        ("LD_LIBRARY_PATH", "opt/mpi/lib"),
        ("CONDA_PREFIX", "opt/mpi"),
        ("SPACK_ROOT", ""),
        ("MPIQUEUES_SAFE_PATH", "opt"),
    ],
)
def test_the_users_environment_vouches(library, tmp_path, monkeypatch, variable, value):
    monkeypatch.setenv(variable, str(tmp_path / value))
    assert allowed(library)


def test_a_bin_folder_in_the_home_does_not_vouch_for_the_home(library, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:.:bin")
    assert not allowed(library)


def test_condas_registry_and_a_live_process_of_the_users_vouch(library, tmp_path):
    live = Identity(mpi_library=Library(str(library.parents[1] / "libmpi.so"), None), runs_as_user=True)
    assert allowed(library, live)
    (tmp_path / ".conda").mkdir()
    (tmp_path / ".conda" / "environments.txt").write_text(f"{library.parents[2]}\n")
    assert allowed(library)


def test_only_the_safe_path_allows_what_anyone_can_write(library, monkeypatch):
    monkeypatch.setenv("CONDA_PREFIX", str(library.parents[2]))
    library.parent.chmod(0o777)
    assert not allowed(library)
    assert allowed(library, safe_path=[str(library.parent)])


class Naming(MadeUp):
    """A target whose MPIR_dll_name is a given path."""

    def __init__(self, path):
        super().__init__()
        self.memory = bytes(0x1000) + bytes(path).ljust(0x1000, b"\0")

    def symbol(self, name):
        return 0x1000 if name in ("MPIR_dll_name", "MPI_Init") else None


def test_a_named_library_is_loaded_only_once_allowed(library, monkeypatch):
    monkeypatch.setenv("FAKE", "plain")
    assert "was not used because" in look(Naming(library), Options()).unknown["communicators"]
    assert look(Naming(library), Options(safe_path=(str(library.parent),))).source == "vendor"
    assert "not an MQS library" in look(Naming(b"/usr/bin/env"), Options()).unknown["communicators"]
