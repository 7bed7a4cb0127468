from collections.abc import Callable

class Image: ...
class Pause: ...

def open_image(file: int, path: bytes, /) -> Image | None:
    """Takes over the descriptor; -1 stands for the vDSO. None if it is not an ELF file."""

def build_id(image: Image, /) -> bytes: ...
def link_address(image: Image, offset: int, /) -> int | None:
    """The address at which the code at a file offset was linked."""

def symbols(image: Image, /) -> dict[str, int]: ...
def types(image: Image, /) -> dict[str, int]:
    """Keys for `fields`, by name."""

def fields(image: Image, key: int, /) -> tuple[int, dict[str, int]]:
    """A type's size, and its members' offsets."""

def place(image: Image, address: int, with_line: bool, /) -> tuple[str | None, str | None, int]:
    """Function, file and line."""

def read(pid: int, address: int, size: int, /) -> bytes | None: ...
def callee(pid: int, return_address: int, /) -> int:
    """The address of the library function that was called there, or 0."""

def pause(pid: int, seconds: float, /) -> Pause:
    """Raises OSError, with nothing held. The process runs on at `resume`, or when this is dropped."""

def resume(pause: Pause, /) -> None: ...
def stack_pointer(pause: Pause, index: int, /) -> int | None: ...
def stacks(pause: Pause, find: Callable[[int], tuple[Image, int] | None], /) -> list[tuple[int, bytes]]:
    """Each thread's id and array of `struct mq_frame`. `find` gives the image at an address, and its bias."""
