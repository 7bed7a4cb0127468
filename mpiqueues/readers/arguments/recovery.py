"""One thread's call: find its values in each frame that has them, and judge how far each can be trusted."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

from ... import _arguments
from ...base import log
from ...model import Arguments, Thread, calls, stacks
from ...targets.memory_copy import MemoryCopy, Span
from ...targets.target import Target
from . import handles, signatures

STATUS_SIZE = 24
FIELDS = ("communicator", "source", "receive_tag", "destination", "send_tag", "count", "root", "operation", "requests")
HANDLES = ("communicator", "operation", "datatype")
FORTRAN_NAMES = ("p{}_", "p{}_f08_", "{}_f08_", "p{}_f08ts_", "{}_f08ts_")


class Place(NamedTuple):
    """Writable memory that a value was read from."""

    address: int
    size: int
    is_shared: bool  # Code outside its frame may have its address.


class Value(NamedTuple):
    number: int
    places: tuple[Place, ...]
    fortran: bool

    @property
    def is_firm(self) -> bool:
        """Whether nothing can have changed it since the call was made."""
        return not any(place.is_shared for place in self.places)


Values = dict[str, Value]


class Recovery:
    def __init__(self, target: Target, thread: Thread, is_open: bool, has_threads: bool) -> None:
        """`is_open`: the MPI's own code may be decoded. `has_threads`: the program has other threads than this."""
        self._target, self._thread, self._is_open, self._has_threads = target, thread, is_open, has_threads
        self._function = (thread.call.function if thread.call else None) or ""
        self._positions = signatures.POSITIONS.get(self._function, {})
        self._depth = stacks.mpi_depth(thread.frames)
        self._copy: MemoryCopy | None = getattr(target, "memory_copy", None)
        self._read = self._copy.read if self._copy else target.read
        # A recording must hold all the code that its replay will want, and is not trusted to fill the cache.
        self._choices = 0 if hasattr(target, "found") else _arguments.USE_CACHE
        self._loader = target.symbol("_r_debug") or 0
        self._entry = target.symbol(f"P{self._function}")
        self._interface = handles.interface_of(target, is_open)
        self._values: Values = {}

    def _is_in_call(self, index: int) -> bool:
        """Whether a frame is a real one that is in a call. On x86-64 its return address is below its stack pointer."""
        frames, registers = self._thread.frames, self._thread.registers
        top = registers[index][-1] if 0 < index < min(len(frames), len(registers)) else None
        if top is None or top == registers[index - 1][-1]:  # Inlined frames share one stack pointer.
            return False
        if stacks.is_system(frames[index - 1]) and not all(map(stacks.is_system, frames[:index])):
            # A signal may have interrupted it.
            return False
        return self._copy is None or self._copy.holds(top - 8, 8)

    def _wanted(self) -> int:
        return sum({1 << position for position in self._positions.values()})

    def _value(
        self, name: str, found: tuple[int, bool, list[tuple[int, int, bool]]] | None, fortran: bool
    ) -> Value | None:
        if found is None or self._interface is None:
            return None
        number, is_whole, places = found
        is_pointer = name in HANDLES and self._interface.handle_size == 8 and not fortran
        if (is_pointer or name in signatures.ADDRESSES) and not is_whole:
            return None
        # Fortran's integers are indexes there. The binding's own call has the handles.
        if name == "requests" and fortran and self._interface.handle_size == 8:
            return None
        return Value(number, tuple(Place(*place) for place in places), fortran)

    def _is_mpis_own_function(self, index: int) -> bool:
        """A layer that translates between interfaces has functions of the same names, and other constants."""
        library = self._target.identity.mpi_library
        return library is None or self._thread.frames[index].module == library.path

    def _from_caller(self, index: int) -> Values:
        """What the frame at an index passed, if it is calling the MPI function."""
        # A jump out of the caller could lead into a closed MPI that is linked into the program.
        may_follow = self._is_open or self._thread.frames[index].role in ("program", "other")
        choices = self._choices | (_arguments.FOLLOW_JUMPS if may_follow else 0)
        frame = self._thread.registers[index]
        result = _arguments.from_caller(self._read, self._loader, frame, self._wanted(), choices)
        if result is None or not result[0]:
            log.debug("the call in frame %d of %s could not be followed", index, self._function)
            return {}
        called, arguments, _ = result
        if called == self._entry and self._is_mpis_own_function(index - 1):
            found = {name: self._value(name, arguments[at], False) for name, at in self._positions.items()}
            return {name: value for name, value in found.items() if value}
        names = (name.format(self._function.lower()) for name in FORTRAN_NAMES)
        binding = next((name for name in names if self._target.symbol(name) == called), None)
        if binding is None:
            log.debug("frame %d calls %#x, which is not %s", index, called, self._function)
            return {}
        return self._from_fortran(frame, choices, has_descriptors="f08ts" in binding)

    def _from_fortran(self, frame: tuple[int | None, ...], choices: int, has_descriptors: bool) -> Values:
        choices |= _arguments.BY_REFERENCE
        result = _arguments.from_caller(self._read, self._loader, frame, self._wanted(), choices)
        if result is None:
            return {}
        _, addresses, integers = result
        values: Values = {}
        for name, position in self._positions.items():
            found = addresses[position] if name in signatures.ADDRESSES else integers[position]
            if value := self._value(name, found, True):
                values[name] = value
        if has_descriptors and (descriptor := values.pop("output", None)):
            for address in _arguments.numbers(self._read, descriptor.number, 8, 1) or ():
                values["output"] = descriptor._replace(number=address)
        return values

    def _program_counter(self) -> int:
        """The direct reader's frames have no addresses, so that they are alike on all ranks."""
        known = getattr(self._target, "program_counters", {})
        return known.get(self._thread.id) or self._thread.frames[0].address or 0

    def _from_callee(self, index: int) -> Values:
        """What the MPI function, whose frame is at an index, has kept of its arguments."""
        thread = self._thread
        inner = list(itertools.takewhile(lambda i: not stacks.is_system(thread.frames[i]), range(index, -1, -1)))
        frames = [thread.registers[i] for i in inner if self._is_in_call(i)]
        running_at = self._program_counter() if 0 in inner else 0
        if running_at:
            frames.append(thread.registers[0])
        wanted = sum({1 << at for name, at in self._positions.items() if not self._is_settled(name)})
        result = _arguments.from_callee(
            self._read, self._loader, self._entry or 0, frames, running_at, wanted, self._choices
        )
        found = {name: self._value(name, result[at], False) for name, at in self._positions.items() if result}
        return {name: value for name, value in found.items() if value}

    def _sides(self) -> Iterator[Values]:
        """The program's side first, and then the MPI's."""
        frames = self._thread.frames
        caller = next((i for i in range(self._depth, len(frames)) if self._is_in_call(i)), None)
        if caller is not None and self._thread.registers[caller][-1] == self._top_above_call():
            yield self._from_caller(caller)
        if not self._is_open:
            return
        # The C function's frame is the outermost in its library. A binding or a tool lies outside that.
        own = filter(self._is_mpis_own_function, reversed(range(self._depth)))
        index = next((i for i in own if i == 0 or self._is_in_call(i)), None)
        if index is None:
            return
        binding = next((i for i in range(index + 1, self._depth) if self._is_in_call(i)), None)
        yield self._from_callee(index)
        if binding is not None:
            yield self._from_caller(binding)

    def _top_above_call(self) -> int | None:
        return next((row[-1] for row in self._thread.registers[self._depth :] if row[-1] is not None), None)

    def _is_settled(self, name: str) -> bool:
        return name in self._values and self._values[name].is_firm

    def _gather(self) -> None:
        essential = [name for name in self._positions if name in (*FIELDS, "length") and name != "count"]
        for values in self._sides():
            for name, value in values.items():
                if name not in self._values or (value.is_firm and not self._is_settled(name)):
                    self._values[name] = value
            if all(map(self._is_settled, essential)):
                return

    def _is_on_stack(self, address: int) -> bool:
        tops = [row[-1] for row in self._thread.registers if row[-1] is not None]
        # The outermost frames may not be known, but they lie above the known ones, with nothing else between.
        is_main = self._thread.id == self._target.identity.pid
        return address >= min(tops) and (is_main or address < max(tops))

    def _output_size(self) -> int | None:
        capacity, datatype = self._values.get("capacity"), self._values.get("datatype")
        if capacity is None or datatype is None or self._interface is None:
            return None
        size = self._interface.datatype_size(datatype.number, datatype.fortran)
        return size * max(handles.signed(capacity.number), 1) if size else None

    def _may_be_result(self, address: int) -> bool:
        """Whether the call itself may write there, as when a message's header holds the next one's tag."""
        for name in ("status", "output"):
            if name not in self._positions:
                continue
            if name not in self._values:
                return True
            start = self._values[name].number
            if address < start or start < 2 or self._is_on_stack(address) != self._is_on_stack(start):
                continue  # MPI_STATUS_IGNORE is 0 or 1.
            size = STATUS_SIZE if name == "status" else self._output_size()
            if size is None or address < start + size:
                return True
        return False

    def _is_hint(self, places: tuple[Place, ...]) -> bool:
        if any(place.is_shared and (self._has_threads or self._may_be_result(place.address)) for place in places):
            return True
        if self._copy is None:
            return False
        spans: list[Span] = [(place.address, place.size) for place in places]
        for span in spans:
            self._copy.ask_for(*span)
        return not all(self._copy.holds(*span) for span in spans)

    def _requests(self, array: Value) -> tuple[tuple[int, ...] | None, tuple[Place, ...]]:
        """The handles that may still be pending, and all the places that they rest on."""
        length = self._values.get("length") if "length" in self._positions else Value(1, (), False)
        interface = self._interface
        if length is None or interface is None or not 0 < handles.signed(length.number) <= _arguments.MAX_NUMBERS:
            return None, ()
        count = handles.signed(length.number)
        listed = _arguments.numbers(self._read, array.number, interface.handle_size, count) or ()
        active = [handle for handle in listed if not interface.is_null_request(handle)]
        pending = tuple(handle for handle in active if not interface.is_complete_request(handle))
        is_returning = calls.kind(self._function) is calls.Kind.ANY and len(pending) < len(active)
        if not pending or is_returning or not all(map(interface.is_request, pending)):
            return None, ()
        # The array belongs to the call until it returns, so no other thread may change it.
        place = Place(array.number, count * interface.handle_size, is_shared=False)
        return pending, (*array.places, *length.places, place)

    def _meaning(self, name: str, value: Value) -> tuple[Any, tuple[Place, ...]]:
        interface = self._interface
        assert interface is not None
        if name == "requests":
            return self._requests(value)
        if name == "communicator":
            return interface.communicator(value.number, value.fortran), value.places
        if name == "operation":
            return interface.reduction(value.number, value.fortran), value.places
        convert = {"source": interface.source, "receive_tag": handles.tag}.get(name, handles.natural)
        return convert(value.number), value.places

    def arguments(self) -> Arguments | None:
        if not self._positions or self._interface is None or self._entry is None:
            return None
        if len(self._thread.registers) != len(self._thread.frames):
            return None
        self._gather()
        fields: dict[str, Any] = {}
        hints = []
        for name in FIELDS:
            meaning, places = self._meaning(name, self._values[name]) if name in self._values else (None, ())
            if meaning is not None:
                fields[name] = meaning
                hints += [name] if self._is_hint(places) else []
        if not fields:
            return None
        return Arguments(**fields, hints=tuple(hints), on_world=fields.get("communicator") == self._interface.world)
