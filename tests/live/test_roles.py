"""A module's role comes from its symbols."""

import pytest

from mpiqueues.base import roles

import jobs


def examine(tmp_path, source, is_program=False):
    flags = [] if is_program else ["-shared", "-fPIC"]
    jobs.run("gcc", "-w", *flags, "-xc", "-", "-o", tmp_path / "libmpi.so", input=source, check=True)
    return roles.of_file(str(tmp_path / "libmpi.so"), is_program)


@pytest.mark.parametrize(
    ("source", "role"),
    [
        ("void pmpi_recv_() {}", "mpi"),
        ("int mca_coll_ucc_component; void PMPI_Send(); void use() { PMPI_Send(); }", "runtime"),
        ("void ucs_log(); void ucc_tl_progress() { ucs_log(); }", "runtime"),
        ("void PMPI_Send(); void MPI_Send() { PMPI_Send(); }", "program"),
        ("void ucc_energy() {} void mpi_exchange() {}", "other"),
    ],
)
def test_a_library(tmp_path, source, role):
    assert examine(tmp_path, source).role("any") == role


def test_a_program_with_its_mpi_linked_in(tmp_path):
    source = "void PMPI_Init() {} void MPI_Init() {} void mpi_exchange() {} int main() {}"
    program = examine(tmp_path, source, is_program=True)
    names = ("MPI_Init", "MPIR_Wait", "mpi_exchange", "main")
    assert [program.role(name) for name in names] == ["mpi", "mpi", "static", "static"]
