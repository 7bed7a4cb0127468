"""How a process reaches each peer, as a table in which peers that are alike share a row."""

from __future__ import annotations

from ... import codec
from ...errors import TRACK_REMEDY
from ...model import Process, Transport, ranks
from ..style import Cell, Style

HEADING = ("Peers", "Transport", "Device", "State", "Queued sends", "Unsent bytes", "Unread bytes", "Unacknowledged")
NOT_READ = "mpiqueues reads them for Open MPI's ob1, for UCX, for libfabric's tcp and rxm, and for MPICH 5 on one node"


def _count(number: int | None) -> Cell:
    if number is None:
        return "", ""
    return f"{number:,}", "highlight" if number else ""


def _unacknowledged(transport: Transport) -> Cell:
    """On rc nothing is known of the last few."""
    text, emphasis = _count(transport.unacknowledged)
    return (f"{text} (and {transport.unconfirmed} unknown)" if transport.unconfirmed else text), emphasis


def _peers(peers: list[int | None]) -> str:
    known = ranks.spell_ranges(ranks.as_set(peer for peer in peers if peer is not None))
    unknown = f"{peers.count(None)} unidentified" if None in peers else ""
    return " and ".join(filter(None, (known, unknown)))


def _row(transport: Transport, peers: list[int | None]) -> list[Cell]:
    return [
        (_peers(peers), ""),
        (transport.name or "unknown", "variable"),
        (transport.device or "", ""),
        (transport.state or "unknown", "" if transport.state == "connected" else "highlight"),
        ("unknown", "highlight") if transport.hidden and transport.queued is None else _count(transport.queued),
        _count(transport.unsent_bytes),
        _count(transport.unread_bytes),
        _unacknowledged(transport),
    ]


def _table(transports: tuple[Transport, ...], style: Style) -> list[str]:
    alike: dict[Transport, list[int | None]] = {}
    for transport in sorted(transports, key=lambda each: (each.world_peer is None, each.world_peer or 0)):
        alike.setdefault(codec.replace(transport, world_peer=None), []).append(transport.world_peer)
    rows = [_row(transport, peers) for transport, peers in alike.items()]
    width = len(HEADING) if any(each.unacknowledged is not None for each in transports) else -1
    return list(style.table([row[:width] for row in ([(title, "title") for title in HEADING], *rows)], ""))


def _in_flight(process: Process, style: Style) -> str:
    transit = process.transit
    if transit is None and process.meaning.counted:
        return "What is in flight shows only across ranks, by their counts of messages, which the diagnosis compares."
    if transit is None:
        reason = process.unknown.get("transit", "not every transport in use could be read")
        return f"What is in flight is {style('unknown', 'highlight')}: {style(reason)}."
    if transit.unsent and transit.unread:
        return "Messages are waiting to leave, and others have arrived that the rank has not taken in."
    if transit.unsent:
        return "Messages are waiting to leave."
    if transit.unread:
        return "Messages have arrived that the rank has not taken in."
    if hidden := sorted({each.name or "a network card" for each in process.transports or () if each.hidden}):
        reason = f"{', '.join(hidden)} cannot show whether the last sends have arrived; to count them, {TRACK_REMEDY}"
        return f"What is in flight is {style('unknown', 'highlight')}: {style(reason)}."
    return "Nothing is waiting to leave, or to be taken in."


def why_unknown(process: Process) -> str:
    return process.unknown.get("transports") or process.unknown.get("communicators") or NOT_READ


def render(process: Process, style: Style) -> list[str]:
    if process.transports is None:
        return [f"The transports are {style('unknown', 'highlight')}: {style(why_unknown(process))}."]
    table = _table(process.transports, style) if process.transports else ["No peer has been contacted yet."]
    return [*table, _in_flight(process, style)]
