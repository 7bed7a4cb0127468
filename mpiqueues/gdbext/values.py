"""Make sense of gdb values that are MPI handles or statuses. Answers are kept until the inferior may change."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence

import gdb

from ..errors import Error
from ..readers.host import Facts
from ..readers.values import constants, status
from ..readers.values.constants import Family
from ..report import handles
from . import target

TYPE_NAMES = {name.lower(): name for name in (*handles.KINDS, "MPI_Status")}
TYPE_NAMES.update({"mpi_f08_status": "MPI_Status", "ompi_status_public_t": "MPI_Status"})


def kind_of(value_type: gdb.Type) -> str | None:
    """The MPI type that a type is, under any typedefs of the user's. Fortran's names are in lower case."""
    for _ in range(32):
        kind = TYPE_NAMES.get((value_type.name or "").lower())
        if kind or value_type.code != gdb.TYPE_CODE_TYPEDEF:
            return kind
        value_type = value_type.target()
    return None


def elements(array: gdb.Value, most: int) -> Iterator[gdb.Value]:
    low, high = array.type.strip_typedefs().range()
    return (array[index] for index in range(low, min(high + 1, low + most)))


def _members(value: gdb.Value) -> list[int]:
    """Open MPI 5's mpi_f08 status ends with an array, whose elements count as members."""
    members: list[int] = []
    for field in value.type.strip_typedefs().fields():
        member = value[field]
        is_array = member.type.strip_typedefs().code == gdb.TYPE_CODE_ARRAY
        members += map(int, elements(member, 8)) if is_array else [int(member)]
    return members


class Values:
    """For one inferior, while it stands still."""

    def __init__(self) -> None:
        with target.in_c():
            self._target = target.GdbTarget(quick=True)
            self._family = handles.family_of(self._target)
        self._answers: dict[tuple[str, int, bool], Facts] = {}

    @property
    def family(self) -> Family:
        if self._family is None:
            raise Error(
                "this program uses neither Open MPI nor an MPI of the MPICH family, so its values are not known"
            )
        return self._family

    def resolve(self, kind: str, values: Sequence[gdb.Value]) -> list[Facts]:
        keys = []
        for value in values:
            code = value.type.strip_typedefs().code
            number = _members(value)[0] if code == gdb.TYPE_CODE_STRUCT else int(value)  # mpi_f08 wraps an integer.
            keys.append((kind, number, code != gdb.TYPE_CODE_PTR))
        if wanted := [key for key in dict.fromkeys(keys) if key not in self._answers]:
            with target.in_c():
                numbers = [number for _, number, _ in wanted]
                found = handles.resolve(self._target, self.family, kind, numbers, wanted[0][2])
            self._answers.update(zip(wanted, found))
        return [self._answers[key] for key in keys]

    def describe(self, kind: str, value: gdb.Value) -> str | None:
        if kind == "MPI_Status":
            return self.status(value).describe()
        return handles.describe(kind, self.resolve(kind, [value])[0])

    @property
    def status_length(self) -> int:
        return status.length(self.family, self._target.abi)

    def status(self, value: gdb.Value) -> status.Status:
        """Of a structure, or of an array of MPI_STATUS_SIZE integers."""
        is_array = value.type.strip_typedefs().code == gdb.TYPE_CODE_ARRAY
        members = [int(item) for item in elements(value, self.status_length)] if is_array else _members(value)
        if len(members) not in ((self.status_length,) if is_array else (5, self.status_length)):
            raise Error(f"this is not an MPI status, which here is an MPI_Status or {self.status_length} integers")
        return status.decode(self.family, self._target.abi, members)

    def ignore_constant(self, address: int) -> str | None:
        """The name of the constant that this address of a status is, in C or in Fortran."""
        if address == (0 if self.family == "openmpi" else 1):
            return "MPI_STATUS_IGNORE"
        with target.in_c():
            for name in ("STATUS", "STATUSES"):
                objects = (f"mpi_fortran_{name.lower()}_ignore_", f"MPIR_F08_MPI_{name}_IGNORE_OBJ")
                pointers = (self._target.symbol(f"MPI_{binding}_{name}_IGNORE") for binding in ("F", "F08"))
                known = [gdb.parse_and_eval(f"*(void **){pointer:#x}") for pointer in pointers if pointer]
                if address and address in (*map(self._target.symbol, objects), *map(int, known)):
                    return f"MPI_{name}_IGNORE"
        return None

    def datatype(self, text: str) -> tuple[str, int]:
        """The name and size of a predefined datatype, or of the handle that an expression gives."""
        from ..readers.values.elements import size_of

        name = text.upper()
        size = size_of(name, self._target.abi)
        if size is not None:
            return name, size
        if name in constants.MPICH_DATATYPES.values() or name in constants.MPICH_PAIRS.values():
            raise Error(f"the size of {name} depends on how MPI was built; give a variable that holds it")
        (facts,) = self.resolve("MPI_Datatype", [gdb.parse_and_eval(text)])
        if "datatype_size" not in facts:
            raise Error(f"the size of {text} is not known ({handles.describe('MPI_Datatype', facts) or 'not tracked'})")
        return facts.get("datatype", "derived"), facts["datatype_size"]


@functools.lru_cache(maxsize=8)
def _values_of(inferior: int, pid: int) -> Values:
    return Values()


def current() -> Values:
    """Raises `NoProcess`."""
    inferior = gdb.selected_inferior()
    return _values_of(inferior.num, inferior.pid)


def register() -> None:
    events = (
        "cont",
        "stop",
        "exited",
        "new_thread",
        "new_objfile",
        "clear_objfiles",
        "memory_changed",
        "inferior_call",
    )
    for name in events:
        getattr(gdb.events, name).connect(lambda event: _values_of.cache_clear())
