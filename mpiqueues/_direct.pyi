MACHINE: int  # ELF's number for the one processor that it reads.
SAVED_COUNT: int  # Registers in a `struct mq_frame`.
STATUS_SIZE: int  # Of a core's note on one thread.

class Image: ...
class Pause: ...

class Process:
    """A capsule named "mpiqueues.target", which points to a `struct mq_target`."""

def open_image(file: int, path: bytes, /) -> Image | None:
    """Takes over the descriptor. None if it is not an ELF file."""

def contents(image: Image, /) -> memoryview:
    """The file's bytes. The caller must keep the image for as long as it keeps them."""

def build_id(image: Image, /) -> bytes: ...
def link_address(image: Image, offset: int, /) -> int | None:
    """The address at which the code at a file offset was linked. -1 stands for the file's header."""

def places(image: Image, address: int, use_debug: bool, /) -> list[tuple[str | None, str | None, int]]:
    """Function, file and line: of each inlined function, innermost first, and last of the one that holds them."""

def open_process(pid: int, modules: tuple[tuple[Image, int], ...], /) -> Process:
    """Each module is an image and its bias, the program first. The pid of a core is 0."""

def set_core(process: Process, file: int, segments: bytes, statuses: bytes, /) -> None:
    """Once. Takes over the descriptor, with arrays of `struct mq_segment` and of the threads' NT_PRSTATUS notes."""

def set_mpi(process: Process, symbol: str, /) -> int | None:
    """Take the module that defines a symbol for the MPI's library, and give its index."""

def read(process: Process, address: int, size: int, /) -> bytes | None: ...
def symbol(process: Process, name: str, /) -> int | None: ...
def layout(process: Process, name: str, /) -> bytes | None: ...
def module_at(process: Process, address: int, /) -> int:
    """An index into the modules; their count where there is none."""

def callee(process: Process, return_address: int, /) -> int:
    """The address of the library function that was called there, or 0."""

def pause(process: Process, seconds: float, /) -> Pause:
    """Raises OSError, with nothing held. The process runs on at `resume`, or when this is dropped."""

def glance(process: Process, thread: int, seconds: float, /) -> tuple[bytes, float]:
    """Hold one thread just to unwind it: its array of `struct mq_frame`, and the seconds held. Raises OSError."""

def resume(pause: Pause, /) -> None: ...
def stacks(process: Process, /) -> list[tuple[int, int, bytes]]:
    """Of a core or a paused process: each thread's id, run time (0 if unknown) and array of `struct mq_frame`."""

def variables(process: Process, frames: bytes, index: int, /) -> list[tuple[int, str, str, int, int]]:
    """The fields of each `struct mq_variable` of one of the frames that `stacks` gave, while it is still paused."""
