MACHINE: int  # ELF's number for the one processor that it reads.
SAVED_COUNT: int  # Registers in a `struct mq_frame`.
STATUS_SIZE: int  # Of a core's note on one thread.

class Image: ...

class Process:
    """A capsule named "mpiqueues.target", which points to a `struct mq_target`."""

class Profile:
    """Threads that sample a process for as long as this lasts. csrc/direct/profile/profile.h describes them."""

def open_image(file: int, path: bytes, /) -> Image | None:
    """Takes over the descriptor. None if it is not an ELF file."""

def contents(image: Image, /) -> memoryview:
    """The file's bytes. The caller must keep the image for as long as it keeps them."""

def build_id(image: Image, /) -> bytes: ...
def has_debug_information(image: Image, /) -> bool: ...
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

_Stack = tuple[bytes, int, bytes]  # The frames, an address, and a copy that stands in for the memory from there on.
_Path = tuple[bytes, tuple[tuple[int, bytes, int], ...]]  # struct mq_path
_Value = tuple[int, str, int, int, int, bool]  # struct mq_value
_PythonPlace = tuple[str, str, int, int]  # struct mq_python_place

def variable(process: Process, stack: _Stack, index: int, level: int, path: _Path, /) -> _Value:
    """In one frame, which must have a caller. csrc/direct/values/variables.h describes `level`."""

def local_variables(process: Process, stack: _Stack, index: int, level: int, /) -> list[tuple[str, _Value]]: ...
def signal_of(process: Process, stack: _Stack, index: int, blocked: int, /) -> int:
    """The signal for which the kernel made a frame, or 0. `blocked` is the thread's mask."""

def thrown(process: Process, stack: _Stack, /) -> tuple[str, str] | None:
    """The type and the message of a C++ exception that one of the frames holds."""

def python_frames(process: Process, thread: int, is_main: bool, /) -> list[_PythonPlace]:
    """Innermost first, without their lines."""

def python_variable(process: Process, frame: int, path: _Path, /) -> _Value: ...
def python_locals(process: Process, frame: int, /) -> list[tuple[str, _Value]]: ...
def raised(process: Process, thread: int, is_main: bool, /) -> tuple[str, list[_Value], list[_PythonPlace]] | None:
    """The type, the arguments and the traceback of the exception that a thread handles, or that ended the script."""

def start_profile(process: Process, rate: float, /) -> Profile:
    """`rate` is in ticks a second. Raises OSError if no thread can be started."""

def set_stride(profile: Profile, stride: int, with_pauses: int, /) -> None:
    """From now on, sample only at the ticks whose numbers are multiples of `stride`, or of `with_pauses`."""

_Sample = tuple[int, int, int, bytes, bytes]

def take_samples(profile: Profile, /) -> tuple[list[_Sample], float, float, float, int, int, bool]:
    """Since the last time: the samples, and the other fields of `struct mq_harvest`.

    A sample is a tick, a thread, its activity, and arrays of addresses and of `struct mq_python_position`.
    """

def block_at(process: Process, address: int, /) -> int:
    """The link-time start of a stretch of code that holds an address, and lies within one function."""

def python_positions(process: Process, thread: int, is_main: bool, /) -> bytes: ...
def python_place(process: Process, code: int, instruction: int, /) -> tuple[str, str, int] | None:
    """The function, file and line of a `struct mq_python_position`."""
