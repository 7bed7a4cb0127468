"""Handles resolved to their objects: by the MPI's reader, by the tracker, and by MPICH's constants."""

from __future__ import annotations

from collections.abc import Sequence

from .. import codec
from ..base import paths
from ..model import Communicator, Operation, ranks
from ..readers import capture, host, mpich
from ..readers.host import Facts
from ..readers.values import constants
from ..readers.values.constants import Family
from ..targets.target import STATE_SYMBOL, Memory, Target
from .style import PLAIN
from .views import queues

KINDS = ("MPI_Comm", "MPI_Request", "MPI_Datatype", "MPI_Group")
# A process for each value would make a backtrace slow, and only our own providers run here.
HOSTING = host.Hosting(isolate_ours=False)


def family_of(memory: Memory) -> Family | None:
    if memory.symbol("ompi_mpi_comm_world"):
        return "openmpi"
    marks = ("MPIR_Dup_fn", "MPII_Comm_copy_attr_c_proxy", "MPIR_F08_MPI_STATUS_IGNORE_OBJ", "MPIR_Err_create_code")
    return "mpich" if any(map(memory.symbol, (*marks, *mpich.SYMBOLS))) else None


def _mpich_constant(kind: str, handle: int) -> Facts:
    """A handle's top two bits say how it is stored, and the next four what it is."""
    if handle == constants.MPICH_NULL[kind]:
        return {"handle_state": "null"}
    if not handle >> 30 or (handle ^ constants.MPICH_NULL[kind]) >> 26 & 0xF:
        return {"handle_state": "invalid"}
    if handle in constants.MPICH_COMMUNICATORS:
        return {"name": constants.MPICH_COMMUNICATORS[handle]}
    if handle == constants.MPICH_GROUP_EMPTY:
        return {"size": 0}
    if handle in constants.MPICH_PAIRS:
        return {"datatype": constants.MPICH_PAIRS[handle]}
    if handle & ~0xFFFF == constants.MPICH_BASIC and handle & 0xFF in constants.MPICH_DATATYPES:
        return {"datatype": constants.MPICH_DATATYPES[handle & 0xFF], "datatype_size": handle >> 8 & 0xFF}
    return {}


def _ask_mpich(target: Target, questions: Sequence[host.Question]) -> list[Facts]:
    """A stripped library is searched once, and not for each value that is printed."""
    found = capture.found_in(target).setdefault("mpich", {})
    library = paths.provider("mpich")
    walk = host.walk(library, target, target.abi, HOSTING, questions=questions, list_queues=False, found=found)
    found.update(walk.found)
    return walk.answers + [{}] * (len(questions) - len(walk.answers))


def _has_standard_abi(target: Target) -> bool:
    library = target.identity.mpi_library if target.symbol("PMPI_Abi_get_version") else None
    return library is not None and library.has_standard_abi


def _standard_constant(kind: str, handle: int) -> Facts:
    if handle == constants.STANDARD_NULL[kind]:
        return {"handle_state": "null"}
    name = constants.STANDARD_COMMUNICATORS.get(handle) if kind == "MPI_Comm" else None
    return {"name": name} if name else {}


def resolve(target: Target, family: Family, kind: str, values: Sequence[int], fortran: bool) -> list[Facts]:
    """What is known of each; nothing at all is an empty answer."""
    if fortran or not _has_standard_abi(target):
        return _resolve_native(target, family, kind, values, fortran)
    # Open MPI gives out its own handles for what the program makes. MPICH converts them.
    answers = _resolve_native(target, family, kind, values, fortran) if family == "openmpi" else [{}] * len(values)
    return [
        _standard_constant(kind, value) if 0 < value < constants.STANDARD_PREDEFINED_END else answer
        for value, answer in zip(values, answers)
    ]


def _resolve_native(target: Target, family: Family, kind: str, values: Sequence[int], fortran: bool) -> list[Facts]:
    if family == "openmpi":
        questions = [(kind, value & (1 << 8 * target.abi.pointer) - 1, int(fortran)) for value in values]
        return host.ask("openmpi", target, target.abi, HOSTING, questions)
    questions = [(kind, value & 0xFFFFFFFF, 0) for value in values]
    answers = [_mpich_constant(kind, handle) for _, handle, _ in questions]
    if target.symbol(STATE_SYMBOL):
        tracked = host.ask("tracker", target, target.abi, HOSTING, questions)
        return [{**answer, **more} or {"handle_state": "unknown"} for answer, more in zip(answers, tracked)]
    if any(map(target.symbol, mpich.SYMBOLS)):
        return [{**more, **answer} for answer, more in zip(answers, _ask_mpich(target, questions))]
    return answers


def _request(facts: Facts) -> str:
    op = codec.decode(Operation, facts)
    on = f" on {facts['communicator']}" if facts.get("communicator") else ""
    if facts.get("kind") not in ("send", "receive") or op.peer is None:
        return f"{op.collective or facts.get('kind')} request{on}, {op.state or 'not complete'}"
    whom = "any source" if op.peer == "any" else f"rank {op.peer}"
    parts = [
        f"{'send to' if facts['kind'] == 'send' else 'receive from'} {whom}{on}",
        "any tag" if op.tag == "any" else f"tag {op.tag}",
        queues.data_of(op) or (None if op.bytes is None else f"{op.bytes} bytes"),
        op.state or "state unknown",
        *queues.notes_on(op),
    ]
    return ", ".join(filter(None, parts))


def describe(kind: str, facts: Facts) -> str | None:
    """Not yet made safe for a terminal. None if nothing is known."""
    states = {
        "null": f"{kind.upper()}_NULL",
        "freed": f"<freed {kind}>",
        "invalid": f"<invalid {kind}: freed or never set>",
        "unknown": f"<{kind} that the tracker does not know: freed, or not yet used>",
    }
    if not facts or "handle_state" in facts:
        return states.get(facts.get("handle_state", ""))
    if kind == "MPI_Request":
        return _request(facts)
    if kind == "MPI_Datatype":
        size = f" ({facts['datatype_size']} bytes)" if "datatype_size" in facts else ""
        return str(facts.get("datatype", "derived")) + size
    comm = codec.decode(Communicator, facts)
    if kind == "MPI_Comm":
        return comm.name if comm.size is None else queues.communicator_title(comm, PLAIN)
    members = f": world {ranks.phrase_ranges(comm.group)}" if comm.group else ""
    return f"group of {comm.size}{members}" if comm.size else "MPI_GROUP_EMPTY"
