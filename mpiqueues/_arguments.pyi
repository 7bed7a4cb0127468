from collections.abc import Callable

from typing_extensions import TypeAlias

FOLLOW_JUMPS: int  # Functions that the caller ends in may be decoded too.
USE_CACHE: int  # Without it, all the code that the result rests on is read.
BY_REFERENCE: int  # The arguments point to integers.
MAX_NUMBERS: int  # The most that `numbers` reads.

_Read: TypeAlias = Callable[[int, int], bytes | memoryview | None]
_Registers: TypeAlias = tuple[int | None, ...]
# A number, whether all its 64 bits are known, and the writable places that it was read from. Each place is an
# address, a size, and whether code outside the frame may have that address.
_Found: TypeAlias = tuple[int, bool, list[tuple[int, int, bool]]]

def from_caller(
    read: _Read, loader: int, frame: _Registers, wanted: int, choices: int, /
) -> tuple[int, list[_Found | None], list[_Found | None]] | None:
    """The function that a frame is calling, its arguments, and the integers that those point to.

    `loader` is the address of `_r_debug`, or 0. `wanted` has a bit for each argument.
    """

def from_callee(
    read: _Read, loader: int, entry: int, frames: list[_Registers], program_counter: int, wanted: int, choices: int, /
) -> list[_Found | None] | None:
    """The arguments of the function at `entry`, from its own frame, which comes first, and those of its callees.

    `program_counter` is that of the last frame, or 0 if that one is in a call too.
    """

def numbers(read: _Read, address: int, size: int, count: int, /) -> list[int] | None:
    """An array of unsigned numbers of 4 or 8 bytes."""
