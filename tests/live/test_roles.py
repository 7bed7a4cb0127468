"""A module's role comes from its symbols."""

import pytest

from mpiqueues.base import roles

import jobs


def examine(tmp_path, source, is_program=False, name="libmpi.so"):
    flags = [] if is_program else ["-shared", "-fPIC", f"-Wl,-soname,{name}"]
    jobs.run("gcc", "-w", *flags, "-xc", "-", "-o", tmp_path / "libmpi.so", input=source, check=True)
    return roles.of_file(str(tmp_path / "libmpi.so"), is_program)


@pytest.mark.parametrize(
    ("source", "role"),
    [
        ("void pmpi_recv_() {}", "mpi"),
        ("int mca_coll_ucc_component; void PMPI_Send(); void use() { PMPI_Send(); }", "runtime"),
        ("void PMPI_Send(); void MPI_Send() { PMPI_Send(); }", "program"),
        ("void ucc_energy() {} void mpi_exchange() {}", "other"),
    ],
)
def test_a_library(tmp_path, source, role):
    assert examine(tmp_path, source).role("any") == role


@pytest.mark.parametrize(
    ("name", "source", "role"),
    [
        ("libucc_tl_ucp.so.1", "void ucs_log(); void ucc_tl_progress() { ucs_log(); }", "runtime"),
        ("libfabric.so.1", "void fi_getinfo() {}", "runtime"),
        ("libstaging.so", "void fi_getinfo() {} void ucs_async_poll() {}", "other"),
        ("libfabric_io.so", "void MPI_Send(); void fi_getinfo() { MPI_Send(); }", "program"),
    ],
)
def test_a_library_that_carries_a_transport_is_not_the_mpis(tmp_path, name, source, role):
    assert examine(tmp_path, source, name=name).role("any") == role


def test_a_program_with_its_mpi_linked_in(tmp_path):
    source = "void PMPI_Init() {} void MPI_Init() {} void mpi_exchange() {} int main() {}"
    program = examine(tmp_path, source, is_program=True)
    names = ("MPI_Init", "MPIR_Wait", "mpi_exchange", "main")
    assert [program.role(name) for name in names] == ["mpi", "mpi", "static", "static"]
