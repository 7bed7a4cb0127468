"""Read queues through the MPI's own MQS library, and correct what it is known to get wrong."""

from __future__ import annotations

import contextlib
import os
import re

from .. import _host, codec
from ..base import paths
from ..errors import TRACK_REMEDY, NoQueues
from ..model import QUEUES, Process, QueueName, columns, ranks
from ..targets.target import Memory, Target
from . import assemble, host, layouts, trust
from .host import Facts, Walk
from .options import Options

STATES = {0: "pending", 1: "matched", 2: "complete"}
OPEN_MPI_REQUEST = re.compile(r"(?:Send:|Receive:|Unknown type of request) 0x([0-9a-f]{1,16})")
OPEN_MPI_NOTE = "Open MPI's own library does not show the messages of collectives, nor a blocked MPI_Probe"
MPICH_SENDS = "MPICH's debugger library lists only non-blocking sends"


def _locate(target: Target, options: Options) -> str:
    if options.dll:
        path = os.path.abspath(os.path.expanduser(options.dll))
        if not os.path.isfile(path):
            raise NoQueues(f"there is no MQS library at {path}; check --dll or `show mpi-queues dll`")
        return path
    named = _host.strings(target, target.abi, "mpimsgq_dll_locations", 2)
    named += _host.strings(target, target.abi, "MPIR_dll_name", 0)
    if not named:
        raise NoQueues(f"this MPI was built with no MQS library, so it shows its queues to no debugger; {TRACK_REMEDY}")
    present = [path for path in named if os.path.isabs(path) and os.path.isfile(path)]
    if not present:
        raise NoQueues(
            f"this MPI's MQS library, {named[0]}, is not installed here, and one built for another kind of machine "
            "could not run here; use --source auto, or name a copy built for this machine with --dll"
        )
    path = trust.require(present[0], "MQS library", target.identity, options.safe_path)
    try:  # Loading runs a library's constructors, so the target must not pick just any trusted one.
        with open(path, "rb") as file:
            is_mqs = b"mqs_setup_basic_callbacks" in file.read(256 << 20)
    except OSError as error:
        raise NoQueues(f"cannot read the MQS library {path}: {error.strerror}") from None
    if not is_mqs:
        raise NoQueues(f"the target names {path}, which is not an MQS library; name the right one with --dll")
    return path


def _signed(number: int) -> int:
    """Open MPI's library widens an int without its sign."""
    return number - (1 << 32) if 1 << 31 <= number < 1 << 32 else number


def _generic(raw: Facts, queue: QueueName) -> Facts:
    """What the MQS standard says the fields mean."""
    peer, world_peer, tag = (_signed(raw[key]) for key in ("peer", "world_peer", "tag"))
    wild = queue == "receives" and peer == -1
    facts: Facts = {
        "peer": "any" if wild else peer if 0 <= peer < codec.MAX_RANKS else None,
        "world_peer": "any" if wild else world_peer if 0 <= world_peer < codec.MAX_RANKS else None,
        "tag": "any" if raw["tag_is_wild"] else tag,
        "bytes": raw["length"] if raw["length"] >= 0 else None,
        "state": "pending" if queue == "unexpected" else STATES.get(raw["status"]),
        "internal": not raw["tag_is_wild"] and tag < 0,
        "buffer": raw["buffer"] or None,
        "system_buffer": bool(raw["system_buffer"]) if raw["buffer"] else None,
    }
    if queue == "receives" and facts["state"] in ("matched", "complete"):
        for key in ("peer", "world_peer", "tag", "length"):
            if 0 <= _signed(raw[f"actual_{key}"]) < (codec.MAX_RANKS if "peer" in key else 1 << 63):
                facts["actual_bytes" if key == "length" else f"actual_{key}"] = raw[f"actual_{key}"]
    return facts


def _mpich(raw: Facts, queue: QueueName) -> Facts:
    facts = _generic(raw, queue)
    # A receive's length counts elements of a datatype that is not given, and an unexpected one's is 0.
    if queue != "sends":
        facts["count"] = facts["bytes"] if queue == "receives" else None
    facts["bytes"] = None
    return facts


def _open_mpi_alone(raw: Facts, queue: QueueName) -> Facts:
    """What can be believed without a second look at the request."""
    facts = {key: value for key, value in _generic(raw, queue).items() if not key.startswith("actual_")}
    if facts["state"] != "pending":  # It may be waited for, inactive, cancelled, or truly so.
        facts["state"] = "complete" if queue == "sends" and "Data transfer completed" in raw["text"] else None
    if queue == "receives" and raw["status"] == 1:
        facts["bytes"] = None
    if facts["world_peer"] != "any":  # Wrong for intercommunicators, and for peers not yet connected.
        facts["world_peer"] = None
    return facts


def _request_of(raw: Facts) -> int | None:
    """None for a slot of the pool that holds no point-to-point request."""
    match = OPEN_MPI_REQUEST.fullmatch(raw["text"][0]) if raw.get("text") else None
    return int(match[1], 16) if match else None


def _from_ours(theirs: list[Facts], ours: columns.Operations) -> list[Facts] | columns.Operations:
    """Our reading of the library's requests, if ours has them all. Else the library's own."""
    indices = {request: index for index, request in enumerate(columns.values(ours, "request"))}
    requests = [request for request in map(_request_of, theirs) if request is not None]
    if all(request in indices for request in requests):
        return columns.take(ours, [indices[request] for request in requests])
    return theirs


def _correct_open_mpi(walk: Walk, memory: Memory, target: Target, options: Options) -> Process:
    """The library finds the requests; our provider then reads rightly what it misreads in each."""
    walk.communicators = [facts for facts in walk.communicators if _signed(facts.get("rank", -1)) >= 0]
    questions = [("communicator-id", facts.get("id", 0), 1) for facts in walk.communicators]
    ours = host.walk(paths.provider("openmpi"), memory, target.abi, options.hosting, questions=questions)
    our_communicators = {facts.get("id"): facts for facts in ours.communicators if ours.done}
    for facts, answer in zip(walk.communicators, ours.answers + [{}] * len(questions)):
        facts.pop("group", None)  # It is left partly unset for peers that are not yet connected.
        facts.update(answer)
        with contextlib.suppress(KeyError, ValueError):  # We lack it, or its memory is corrupt.
            comm = assemble.communicator(our_communicators[facts.get("id")], ours)
            facts.update({name: _from_ours(facts[name], comm.queue(name) or ()) for name in QUEUES})

    listed = (facts[name] for facts in walk.communicators for name in QUEUES if type(facts[name]) is list)
    rest = [(raw, request) for queue in listed for raw in queue if (request := _request_of(raw)) is not None]
    questions = [("MPI_Request", request, 0) for _, request in rest]
    answers = host.ask("openmpi", memory, target.abi, options.hosting, questions) if questions else []
    for (raw, _), answer in zip(rest, answers):
        raw["corrected"] = answer if "tag" in answer else None

    def translate(raw: Facts, queue: QueueName) -> Facts | None:
        if "corrected" not in raw:
            return None
        corrected: Facts | None = raw["corrected"]
        return corrected or _open_mpi_alone(raw, queue)

    return codec.replace(assemble.process(walk, translate), notes=(OPEN_MPI_NOTE,))


def _standard(walk: Walk) -> Process:
    is_mpich = "MPICH" in str(walk.library.get("version"))
    for facts in walk.communicators:
        group = facts.pop("group", None)
        if group and all(0 <= rank < codec.MAX_RANKS for rank in group):
            facts["group"] = [list(triple) for triple in ranks.compress(group)]
        if facts.get("name") == "--unnamed--":
            facts["name"] = ""
        if is_mpich:
            facts["incomplete"] = {"sends": MPICH_SENDS}
    walk.communicators = [facts for facts in walk.communicators if facts.get("name") != "MPI_COMM_NULL"]

    process = assemble.process(walk, _mpich if is_mpich else _generic)
    communicators = []
    for comm in process.communicators or ():
        if comm.name == "MPI_COMM_WORLD" and 0 <= (comm.rank or 0) < (comm.size or 0) < codec.MAX_RANKS:
            process = codec.replace(process, world_rank=comm.rank, world_size=comm.size)
            comm = comm.with_operations(lambda _, op: codec.replace(op, world_peer=op.peer))
        communicators.append(comm)
    return codec.replace(process, communicators=tuple(communicators))


def read(target: Target, options: Options, ours: Walk | None) -> Process:
    """`ours` is our Open MPI provider's walk, which knows when the MPI's library would lie."""
    if ours and ours.code in (host.PHASE, host.TRANSPORT, host.PARTIAL):
        raise NoQueues(ours.why_not)
    library = _locate(target, options)
    memory: Memory = target
    is_open_mpi = ours is not None

    def run() -> Walk:
        return host.walk(library, memory, target.abi, options.hosting, world_rank=target.identity.world_rank)

    walk = run()
    if is_open_mpi and walk.refusal and walk.refusal.get("missing_type"):
        memory = layouts.supplement(target, options)
        walk = run()
    if walk.refusal and walk.refusal.get("stage") == "load":
        raise NoQueues(
            f"cannot load the MQS library {library}: {walk.why_not}. A library built for another kind of "
            "machine cannot run here; use --source auto, or name one built for this machine with --dll"
        )
    if walk.library.get("extended"):
        return assemble.process(walk)
    if "Open MPI" in str(walk.library.get("version")):
        return _correct_open_mpi(walk, memory, target, options)
    return _standard(walk)
