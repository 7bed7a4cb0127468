"""What the numbers in a call mean, by the public binary interfaces of Open MPI and of MPICH's family."""

from __future__ import annotations

from ...model import Wild
from ...targets.target import Target
from .. import host
from ..values import constants

# In the order of MPICH's handles. Open MPI's Fortran integers have MAXLOC before MINLOC.
REDUCTIONS = ("MAX", "MIN", "SUM", "PROD", "LAND", "BAND", "LOR", "BOR", "LXOR", "BXOR", "MINLOC", "MAXLOC")
OPEN_MPI_FORTRAN_REDUCTIONS = (*REDUCTIONS[:-2], "MAXLOC", "MINLOC")
OPEN_MPI_SIZES = {"int": 4, "double": 8, "float": 4, "char": 1, "byte": 1, "long": 8, "unsigned": 4}
OPEN_MPI_FORTRAN_SIZES = {1: 1, 5: 1, 6: 4, 7: 4, 13: 4, 17: 8}
LOWER_HALF = 0xFFFFFFFF


def signed(number: int) -> int:
    number &= LOWER_HALF
    return number - (1 << 32) if number >> 31 else number


def natural(number: int) -> int | None:
    """Special ranks, such as MPI_PROC_NULL and MPI_ROOT, are negative."""
    return signed(number) if signed(number) >= 0 else None


def tag(number: int) -> Wild | None:
    return "any" if signed(number) == constants.ANY_TAG else natural(number)


class Mpich:
    """Handles are integers, and the same in C and Fortran."""

    handle_size = 4
    world: int | None = 0x44000000
    FIRST_REDUCTION, COMPLETE_REQUEST = 0x58000001, 0x6C000000
    KIND, STORAGE_AND_KIND = 0x3C000000, 0xFC000000

    def source(self, number: int) -> Wild | None:
        return "any" if signed(number) == constants.ANY_SOURCE["mpich"] else natural(number)

    def _is_a(self, kind: str, handle: int) -> bool:
        return handle >> 30 != 0 and handle & self.KIND == constants.MPICH_NULL[kind]

    def communicator(self, number: int, fortran: bool) -> int | None:
        handle = number & LOWER_HALF
        return handle if self._is_a("MPI_Comm", handle) else None

    def reduction(self, number: int, fortran: bool) -> str | None:
        index = (number & LOWER_HALF) - self.FIRST_REDUCTION
        return f"MPI_{REDUCTIONS[index]}" if 0 <= index < len(REDUCTIONS) else None

    def datatype_size(self, number: int, fortran: bool) -> int | None:
        return number >> 8 & 0xFF if number & 0xFFFF0000 == constants.MPICH_BASIC else None

    def is_request(self, handle: int) -> bool:
        return self._is_a("MPI_Request", handle)

    def is_null_request(self, handle: int) -> bool:
        return handle == constants.MPICH_NULL["MPI_Request"]

    def is_complete_request(self, handle: int) -> bool:
        return handle & self.STORAGE_AND_KIND == self.COMPLETE_REQUEST


class OpenMpi:
    """Handles are addresses in C, and indexes into tables in Fortran."""

    handle_size = 8

    def __init__(self, target: Target, is_open: bool) -> None:
        self._target, self._is_open = target, is_open
        self.world = target.symbol("ompi_mpi_comm_world")
        self._null_request = target.symbol("ompi_request_null")
        self._complete_request = target.symbol("ompi_request_empty")

    def source(self, number: int) -> Wild | None:
        return "any" if signed(number) == constants.ANY_SOURCE["openmpi"] else natural(number)

    def communicator(self, number: int, fortran: bool) -> int | None:
        if not fortran:
            return number or None
        if signed(number) == 0:
            return self.world
        if not self._is_open:
            return None
        question = ("MPI_Comm", number & LOWER_HALF, 1)
        (answer,) = host.ask("openmpi", self._target, self._target.abi, host.Hosting(isolate_ours=False), [question])
        handle = answer.get("handle")
        return handle if isinstance(handle, int) else None

    def reduction(self, number: int, fortran: bool) -> str | None:
        if fortran:
            index = signed(number) - 1
            return f"MPI_{OPEN_MPI_FORTRAN_REDUCTIONS[index]}" if 0 <= index < len(REDUCTIONS) else None
        names = (name for name in REDUCTIONS if self._target.symbol(f"ompi_mpi_op_{name.lower()}") == number)
        return next((f"MPI_{name}" for name in names), None)

    def datatype_size(self, number: int, fortran: bool) -> int | None:
        if fortran:
            return OPEN_MPI_FORTRAN_SIZES.get(signed(number))
        sizes = (size for name, size in OPEN_MPI_SIZES.items() if self._target.symbol(f"ompi_mpi_{name}") == number)
        return next(sizes, None)

    def is_request(self, handle: int) -> bool:
        return handle != 0 and handle % self.handle_size == 0

    def is_null_request(self, handle: int) -> bool:
        return handle == self._null_request

    def is_complete_request(self, handle: int) -> bool:
        return handle == self._complete_request


def interface_of(target: Target, is_open: bool) -> Mpich | OpenMpi | None:
    library = target.identity.mpi_library
    if library and library.has_standard_abi:
        return None
    if target.symbol("ompi_mpi_comm_world"):
        return OpenMpi(target, is_open)
    return Mpich() if target.symbol("MPIR_Dup_fn") else None  # The family's mpi.h names this function.
