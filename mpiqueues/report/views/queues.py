"""One process's queues as text."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence

from ...base.text import plural
from ...model import QUEUES, Communicator, Operation, Process, QueueName, columns, ranks
from ..style import PLAIN, Cell, Style
from .select import FILTERED

FOLD_FROM = 4
MOST_ROWS = 20
MOST_COMMUNICATORS = 12
HEADING = ("Queue", "Peer", "Tag", "Bytes", "Data", "State", "Posted at", "Request", "Buffer", "Notes")
# The fields that may differ among the operations of one row.
FOLDED = ("peer", "world_peer", "tag", "request", "buffer", "sequence", "transfer", "part_of")
LABELS = {"sends": "send", "receives": "receive", "unexpected": "unexpected"}


def _known(value: object) -> str:
    return "?" if value is None else str(value)


def _peer(op: Operation) -> str:
    differs = op.world_peer not in (op.peer, None)
    return _known(op.peer) + (f" (world {op.world_peer})" if differs else "")


def notes_on(op: Operation) -> Iterator[str]:
    if op.waited_on:
        yield "waited on"
    if op.mode not in (None, "standard"):
        yield str(op.mode)
    if op.persistent:
        yield "persistent"
    if op.protocol:
        yield op.protocol
    if op.out_of_order:
        yield "arrived out of order"
    if op.internal and not op.collective:
        yield "internal"
    if op.actual_peer is not None:
        yield f"got tag {_known(op.actual_tag)} from {op.actual_peer}, {_known(op.actual_bytes)} bytes"
    if op.transferred and op.state == "matched":
        yield f"{op.transferred} bytes moved"
    if op.payload:
        yield op.payload


def data_of(op: Operation) -> str:
    if op.count is None:
        return ""
    size = f" of {op.datatype_size} bytes" if op.datatype == "derived" else ""
    return f"{op.count} x {op.datatype}{size}" if op.datatype else plural(op.count, "element")


def _likeness(op: Operation) -> tuple[object, ...]:
    """Operations that differ in no more than peer, tag and address fold into one row."""
    return (
        op.bytes,
        op.count,
        op.datatype,
        op.state,
        op.probe,
        op.collective,
        op.site,
        op.peer == "any",
        op.tag == "any",
        op.peer == op.world_peer,
        *notes_on(op),
    )


def _spread(values: Sequence[object]) -> str:
    different = set(values)
    numbers = [value for value in different if isinstance(value, int) and value >= 0]
    if len(numbers) == len(different):
        return ranks.spell_ranges(ranks.as_set(numbers), most=3)
    return _known(values[0]) if len(different) == 1 else "various"


def _row(queue: QueueName, run: columns.Operations, everything: bool) -> list[Cell]:
    op = run[0]
    label = "probe" if op.probe else LABELS[queue]
    peers = columns.values(run, "peer")
    peer = _peer(op) if peers.count(op.peer) == len(peers) else _spread(peers)
    return [
        (label if len(run) == 1 else f"{len(run)} x {label}", ""),
        (peer, ""),
        (op.collective, "function") if op.collective else (_spread(columns.values(run, "tag")), ""),
        ("" if op.probe else _known(op.bytes), ""),
        (data_of(op), ""),
        (op.state or "unknown", ""),
        (PLAIN.place(op.site) or op.site.function or "" if op.site else "", "filename"),
        (f"{op.request:#x}" if everything and op.request else "", "address"),
        (f"{op.buffer:#x}" if everything and op.buffer else "", "address"),
        (", ".join(notes_on(op)), ""),
    ]


def _changes(queue: columns.Operations) -> Iterator[int]:
    """The indices at which `_likeness` may change, found without decoding an operation."""
    keys: list[Iterable[object]] = [
        columns.values(queue, field)
        for field in columns.DEFAULTS
        if field not in FOLDED and columns.may_vary(queue, field)
    ]
    peers, world_peers, tags = (columns.values(queue, field) for field in ("peer", "world_peer", "tag"))
    keys += [map(operator.eq, wild, itertools.repeat("any")) for wild in (peers, tags) if "any" in wild]
    if peers != world_peers:
        keys.append(map(operator.eq, peers, world_peers))
    earlier, later = itertools.tee(zip(*keys))
    next(later, None)
    return itertools.compress(itertools.count(1), map(operator.ne, earlier, later))


def _runs(queue: columns.Operations, everything: bool) -> Iterator[columns.Operations]:
    if everything or len(queue) < FOLD_FROM:
        yield from ((op,) for op in queue)
        return
    start, likeness = 0, _likeness(queue[0])
    for end in itertools.chain(_changes(queue), [len(queue)]):
        following = _likeness(queue[end]) if end < len(queue) else ()
        if following != likeness:
            run = queue[start:end]
            yield from [run] if len(run) >= FOLD_FROM else ((op,) for op in run)
            start, likeness = end, following


def communicator_title(comm: Communicator, style: Style) -> str:
    details = [f"rank {_known(comm.rank)} of {_known(comm.size)}"]
    if comm.remote_group is not None:
        details.append(f"remote group world {ranks.phrase_ranges(comm.remote_group)}")
    if comm.freed:
        details.append("freed")
    if comm.owner:
        details.append("made by the MPI for its collectives")
    return f"{style(comm.label, 'variable')} ({', '.join(details)})"


def _communicator(comm: Communicator, style: Style, everything: bool) -> Iterator[str]:
    rows: list[list[Cell]] = [[(title, "title") for title in HEADING]]
    remarks = []
    for name in QUEUES:
        queue = comm.queue(name) or ()
        runs = list(itertools.islice(_runs(queue, everything), None if everything else MOST_ROWS))
        if more := len(queue) - sum(map(len, runs)):
            remarks.append(f"... and {more:,} more {name} (--all shows them)")
        rows += [_row(name, run, everything) for run in runs]
    for collective in comm.collectives:
        if collective.active:
            site = f" at {PLAIN.place(collective.site)}" if collective.site and collective.site.file else ""
            root = "" if collective.root is None else f", root {collective.root}"
            remarks.append(f"in {collective.function}{site} (collective number {collective.sequence}{root})")
    yield communicator_title(comm, style)
    if len(rows) > 1:
        yield from style.table(rows, "  ")
    yield from ("  " + style(remark) for remark in remarks)


def _gaps(process: Process, queues: Sequence[QueueName], style: Style) -> Iterator[str]:
    """Each reason once, however many communicators it holds for."""
    communicators = process.communicators or ()
    where: dict[tuple[str, str, str], list[str]] = {}
    for comm in communicators:
        for word, reasons in (("unknown", comm.unknown), ("incomplete", comm.incomplete)):
            for name in (name for name in queues if name in reasons):
                where.setdefault((name, word, reasons[name]), []).append(comm.label)
    for (queue, word, reason), labels in where.items():
        which = ", ".join(labels[:3]) + (f" and {len(labels) - 3} more" if len(labels) > 3 else "")
        scope = "" if len(labels) == len(communicators) else f" on {which}"
        noun = "Unexpected messages" if queue == "unexpected" else queue.capitalize()
        yield f"{noun}{style(scope)}: {style(word, 'highlight')}: {style(reason)}"
    if process.incomplete.get("communicators", FILTERED) != FILTERED:
        yield f"Communicators: {style('incomplete', 'highlight')}: {style(process.incomplete['communicators'])}"
    yield from (style(f"Note: {note}", "metadata") for note in process.notes)


def headline(process: Process, style: Style) -> str:
    who = "Process" if process.world_rank is None else f"Rank {process.world_rank}"
    if process.world_rank is not None and process.world_size:
        who += f" of {process.world_size}"
    where = " on ".join(filter(None, (f"pid {process.pid}" if process.pid else None, process.host)))
    if process.call:
        doing = f"in {style.call(process.call)}"
    elif any(thread.frames for thread in process.threads) or process.tracked:
        doing = "outside MPI"
    else:
        doing = "at an unknown place"
    return f"{style(who, 'title')}{style(f' ({where})') if where else ''} is {doing}"


def _has_content(comm: Communicator) -> bool:
    return any(comm.queue(name) for name in QUEUES) or any(c.active for c in comm.collectives)


def _readers(process: Process) -> str:
    """Files from before `readers` say only whether the tracker was there."""
    *first, last = dict.fromkeys((process.source, *process.readers, *(("tracker",) if process.tracked else ())))
    return f"{', '.join(first)} and {last}" if first else last


def render(
    process: Process, style: Style, everything: bool = False, queues: Sequence[QueueName] = QUEUES
) -> Iterator[str]:
    yield headline(process, style)
    for activity in process.activities:
        if activity.polling:
            site = f" at {style.place(activity.site)}" if activity.site and activity.site.file else ""
            yield f"It last polled in vain with {style(activity.function, 'function')}{site}"
        elif activity.targets or activity.target is not None:
            targets = activity.targets or ranks.as_set([activity.target or 0])
            yield f"{style(activity.function, 'function')} is aimed at world {ranks.phrase_ranges(targets)}"
    if process.communicators is None:
        yield f"Queues: {style('unknown', 'highlight')}: {style(process.unknown.get('communicators', ''))}"
        return
    busy = [comm for comm in process.communicators if everything or _has_content(comm)]
    shown = busy if everything else busy[:MOST_COMMUNICATORS]
    for comm in shown:
        yield ""
        yield from _communicator(comm, style, everything)
    yield ""
    if len(shown) < len(busy):
        yield f"... and {plural(len(busy) - len(shown), 'more communicator')} with operations (--all shows them)"
    yield from _gaps(process, queues, style)
    quiet = len(process.communicators) - len(busy)
    filtered = process.incomplete.get("communicators") == FILTERED
    nothing = "nothing selected" if filtered else "nothing listed"
    rest = f"{plural(quiet, 'other communicator' if busy else 'communicator')} with {nothing}. " if quiet else ""
    source = _readers(process)
    yield style(f"{rest}Source: {source}{f' ({process.mpi})' if process.mpi else ''}.", "metadata")
