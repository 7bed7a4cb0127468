MACHINE: int  # ELF's number for the one processor that it reads.
SAVED_COUNT: int  # Registers in a `struct mq_frame`.
STATUS_SIZE: int  # Of a core's note on one thread.

class Image: ...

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

def sample(process: Process, thread: int, pausing: int, seconds: float, /) -> tuple[bytes, int, bytes, float]:
    """A live thread's array of `struct mq_frame`, its stack pointer, the top of its stack, and the seconds held.

    csrc/direct/sample.h gives the values of `pausing`, and the errors that are raised as OSError.
    """

def set_stack_pointers(process: Process, pointers: list[int], /) -> None:
    """Those of a live process's threads, for the readers that search stacks."""

def stacks(process: Process, /) -> list[tuple[int, bytes]]:
    """Of a core: each thread's id and array of `struct mq_frame`."""

def variables(
    process: Process, frames: bytes, index: int, top: int, stack: bytes, /
) -> list[tuple[int, str, str, int, int]]:
    """The fields of each `struct mq_variable` of one frame. `stack` stands in for the memory from `top` on."""
