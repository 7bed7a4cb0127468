from .targets.target import Abi, Memory

def walk(
    target: Memory,
    abi: Abi,
    library: bytes,
    world_rank: int,
    block_size: int,
    use_extension: bool,
    list_queues: bool,
    rehearsal: bool,
    questions: bytes,
    found: bytes,
    report_file: int,
    worker: bytes,
    seconds: float,
    show_prints: bool,
    /,
) -> tuple[int, int]:
    """Write the walk's events to `report_file`; return how it ended, and a status, signal or errno.

    With an empty `worker` the library runs in this process.
    """

def strings(target: Memory, abi: Abi, symbol: str, indirection: int, /) -> list[str]: ...
def definition() -> str:
    """csrc/include/fields.h as text; see csrc/host/definition.h."""

def new_footprint(target: Memory, /) -> object:
    """See csrc/host/footprint.h. The capsule serves as a `native` target, and `target` must outlive it."""

def footprint_pages(footprint: object, /) -> int: ...
def reserve_footprint(footprint: object, /) -> bool: ...
def copy_footprint(footprint: object, /) -> None: ...
def footprint_missed(footprint: object, /) -> bool: ...
