from .targets.target import Abi, Memory

def walk(
    target: Memory,
    abi: Abi,
    library: bytes,
    world_rank: int,
    block_size: int,
    use_extension: bool,
    list_queues: bool,
    questions: bytes,
    found: bytes,
    worker: bytes,
    seconds: float,
    show_prints: bool,
    /,
) -> tuple[bytes, int, int]:
    """Return the walk's events, how it ended, and a status, signal or errno.

    With an empty `worker` the library runs in this process.
    """

def strings(target: Memory, abi: Abi, symbol: str, indirection: int, /) -> list[str]: ...
def definition() -> str:
    """csrc/include/fields.h as text; see csrc/host/definition.h."""
