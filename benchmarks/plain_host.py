"""The baseline of reading.py: the plainest MQS host, which runs a library inside gdb, with ctypes and no cache.

`source` it in gdb, then call `run(FILE)`. It serves a 64-bit target of this machine's byte order.
"""

from __future__ import annotations

import ctypes
import json
from ctypes import CFUNCTYPE, POINTER, byref, c_char, c_char_p, c_int, c_long, c_ulong, c_void_p
from typing import Any

import gdb

from mpiqueues.gdbext import settings, target
from mpiqueues.readers import layouts

OK, NO_INFORMATION = 0, 1


class Communicator(ctypes.Structure):
    _fields_ = (("id", c_ulong), ("rank", c_long), ("size", c_long), ("name", c_char * 64))


class Operation(ctypes.Structure):
    _fields_ = (
        ("status", c_int), ("peer", c_long), ("world_peer", c_long), ("tag_is_wild", c_int), ("tag", c_long),
        ("length", c_long), ("system_buffer", c_int), ("buffer", c_ulong), ("actual", c_long * 4),
        ("text", c_char * 64 * 5),
    )  # fmt: skip


class Host:
    """Types and symbols come from mpiqueues, since a stripped Open MPI has none. Every read goes to gdb."""

    def __init__(self, selected: Any) -> None:
        self.memory = selected if selected.layout("opal_list_t") else layouts.supplement(selected, settings.options())
        self.inferior = gdb.selected_inferior()
        self.types: list[tuple[int, dict[bytes, int]]] = [(0, {})]
        self.infos: dict[str, int] = {}
        self.kept: list[Any] = []

    def table(self, *functions: Any) -> Any:
        pointers = (c_void_p * len(functions))(*(ctypes.cast(function, c_void_p) for function in functions))
        self.kept += [functions, pointers]
        return pointers

    def sizes(self, _: int, result: Any) -> None:
        for index, size in enumerate((2, 4, 8, 8, 8)):
            result[index] = size

    def symbol(self, _: int, name: bytes, result: Any) -> int:
        address = self.memory.symbol(name.decode())
        if address and result:
            result[0] = address
        return OK if address else NO_INFORMATION

    def find_type(self, _: int, name: bytes, language: int) -> int | None:
        layout = self.memory.layout(name.decode())
        if not layout:
            return None
        size, *fields = layout.splitlines()
        self.types.append((int(size), {name: int(offset) for name, offset in map(bytes.split, fields)}))
        return len(self.types) - 1

    def fetch(self, _: int, address: int, size: int, result: int) -> int:
        try:
            ctypes.memmove(result, bytes(self.inferior.read_memory(address, size)), size)
        except gdb.error:
            return NO_INFORMATION
        return OK

    def basic_callbacks(self) -> Any:
        libc, put, get = ctypes.CDLL(None), CFUNCTYPE(None, c_void_p, c_void_p), CFUNCTYPE(c_void_p, c_void_p)
        return self.table(
            libc.malloc,
            libc.free,
            CFUNCTYPE(None, c_char_p)(lambda text: None),
            CFUNCTYPE(c_void_p, c_int)(lambda code: None),
            put(lambda _, info: self.infos.update(image=info)),
            get(lambda _: self.infos.get("image")),
            put(lambda _, info: self.infos.update(process=info)),
            get(lambda _: self.infos.get("process")),
        )

    def image_callbacks(self) -> Any:
        address = POINTER(c_ulong)
        return self.table(
            CFUNCTYPE(None, c_void_p, POINTER(c_int))(self.sizes),
            CFUNCTYPE(c_int, c_void_p, c_char_p, c_int, address)(lambda i, name, _, to: self.symbol(i, name, to)),
            CFUNCTYPE(c_int, c_void_p, c_char_p, address)(self.symbol),
            CFUNCTYPE(c_void_p, c_void_p, c_char_p, c_int)(self.find_type),
            CFUNCTYPE(c_int, c_void_p, c_char_p)(lambda number, name: self.types[number][1].get(name, -1)),
            CFUNCTYPE(c_int, c_void_p)(lambda number: self.types[number][0]),
        )

    def process_callbacks(self) -> Any:
        def copy(_: int, source: int, result: int, size: int) -> None:
            ctypes.memmove(result, source, size)

        return self.table(
            CFUNCTYPE(c_int, c_void_p)(lambda _: -1),
            CFUNCTYPE(c_void_p, c_void_p)(lambda _: 1),
            CFUNCTYPE(c_int, c_void_p, c_ulong, c_int, c_void_p)(self.fetch),
            CFUNCTYPE(None, c_void_p, c_void_p, c_void_p, c_int)(copy),
        )


def operations(library: Any, handle: c_void_p, queue: int) -> list[dict[str, int]] | None:
    if library.mqs_setup_operation_iterator(handle, queue) != OK:
        return None
    rows = []
    while library.mqs_next_operation(handle, byref(operation := Operation())) == OK:
        rows.append({name: getattr(operation, name) for name, _ in Operation._fields_[:6]})
    return rows


def run(output: str) -> None:
    with target.selected() as selected:
        host, handle, message = Host(selected), c_void_p(1), c_char_p()
        path = bytes(selected.read(selected.symbol("MPIR_dll_name"), 256)).partition(b"\0")[0]
        library = ctypes.CDLL(path.decode())
        library.mqs_setup_basic_callbacks(host.basic_callbacks())
        code = (
            library.mqs_setup_image(handle, host.image_callbacks())
            or library.mqs_image_has_queues(handle, byref(message))
            or library.mqs_setup_process(handle, host.process_callbacks())
            or library.mqs_process_has_queues(handle, byref(message))
            or library.mqs_update_communicator_list(handle)
            or library.mqs_setup_communicator_iterator(handle)
        )
        communicators = []
        while code == OK and library.mqs_get_communicator(handle, byref(comm := Communicator())) == OK:
            row = {"id": comm.id, "name": comm.name.decode(errors="replace"), "rank": comm.rank, "size": comm.size}
            for queue, name in enumerate(("sends", "receives", "unexpected")):
                row[name] = operations(library, handle, queue)
            communicators.append(row)
            code = library.mqs_next_communicator(handle)
    with open(output, "w") as file:
        json.dump({"communicators": communicators}, file)
