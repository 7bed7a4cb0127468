"""Say what is wrong with the network."""

from __future__ import annotations

from ...base.text import plural
from ...explain.network import Link, NetworkFault, Place, way_of
from ...model import NetworkSign, Transport, ranks
from ...proof.job import Job
from .phrases import Story, with_verb

MAX_SIGNS = 4
SIGNS = {
    "port-down": "is down",
    "queue-pair-failed": "has a queue pair in error",
    "retransmitting": "gets no answer from {}, and TCP is retransmitting",
    "errors": "counts lost or damaged packets ({} rose between the looks)",
}


def _place(place: Place) -> str:
    return f"port {place.device} of {place.host}" if place.device else f"node {place.host}"


def _sign(place: Place, sign: NetworkSign) -> str:
    state = f" ({sign.detail})" if sign.kind == "port-down" and sign.detail != "down" else ""
    return f"{_place(place)} {SIGNS[sign.kind].format(sign.detail)}{state}"


def _where_it_sits(link: Link, outgoing: Transport, incoming: Transport) -> str | None:
    if outgoing.state == "connecting":
        return f"rank {link.sender}'s connection is not made yet"
    if incoming.unread_bytes:
        return f"{incoming.unread_bytes} bytes sit unread at the receiver, rank {link.receiver}"
    amounts = {"unacknowledged byte": outgoing.unsent_bytes, "unacknowledged send": outgoing.unacknowledged}
    held = [plural(count, unit) for unit, count in {**amounts, "queued send": outgoing.queued}.items() if count]
    return f"the sender, rank {link.sender}, has {' and '.join(held)}" if held else None


def _link(job: Job, link: Link) -> tuple[str, list[str]]:
    """A headline and its clues."""
    sender = job.processes[link.sender]
    receiver = None if link.receiver is None else job.processes.get(link.receiver)
    outgoing = way_of(sender, link.receiver) or Transport()
    incoming = way_of(receiver, link.sender) or Transport()
    origin = f"rank {link.sender}" + (f" on {sender.host}" if sender.host else "")
    goal = "another rank" if link.receiver is None else f"rank {link.receiver}"
    goal += f" on {receiver.host}" if receiver and receiver.host else ""
    unanswered = {sign.device for sign in sender.network_signs if sign.kind == "retransmitting"}
    device = outgoing.device or (unanswered.pop() if outgoing.name == "tcp" and len(unanswered) == 1 else None)
    devices = " to ".join(dict.fromkeys(filter(None, (device, incoming.device))))
    path = ", ".join(filter(None, (outgoing.name or incoming.name, devices)))
    route = f"from {origin} to {goal}" + (f" ({path})" if path else "")
    if link.has_failed:
        return f"the network connection {route} has failed", ["what was under way on it is lost; see the job's output"]
    known = outgoing if outgoing.name else incoming
    is_network = not known.is_local if known.name else bool(receiver and receiver.host != sender.host)
    seconds = sender.change.seconds if sender.change else 0
    # A card moves a long message by itself, and nothing that is read counts those bytes.
    outcome = "has moved no bytes" if sender.meaning.shows_matching and not known.hidden else "has not arrived whole"
    clue = f"that message was sent and {outcome} in {seconds:.1f} s, though both ranks are in MPI"
    headline = f"{'the network' if is_network and not incoming.unread_bytes else 'the MPI'} holds up a message {route}"
    return headline, ["; ".join(filter(None, (clue, _where_it_sits(link, outgoing, incoming))))]


def tell(job: Job, fault: NetworkFault) -> Story:
    signs = sorted(fault.signs, key=lambda found: list(SIGNS).index(found[1].kind))
    told = [_sign(*found) for found in signs[:MAX_SIGNS]]
    told += [f"the kernel shows {plural(len(signs) - MAX_SIGNS, 'more such sign')}"] if signs[MAX_SIGNS:] else []
    if fault.links:
        kind = "connection-failed" if fault.links[0].has_failed else "transfer-stalled"
        headline, clues = _link(job, fault.links[0])
        if others := set(fault.ranks).difference(fault.links[0][:2]):
            clues.append(f"messages of {ranks.phrase(others)} are held up too")
    else:
        kind, users = "port-down" if fault.is_sure else "network-errors", fault.signs[signs[0]]
        headline = f"the network {'is' if fault.is_sure else 'may be'} at fault: {told.pop(0)}"
        names = {way.name for way in job.samples[users[0]].transports or () if way.device == signs[0][1].device}
        by = f" for {' and '.join(sorted(filter(None, names)))}" if any(names) else ""
        clues = [f"{with_verb(users, 'uses', 'use')} it{by}, so a message that a rank waits for may be lost"]
    clues += told
    if fault.focus and len(fault.links) > 1:
        clues.append(f"all of the trouble is at {_place(fault.focus)}")
    return Story(kind, "; ".join([headline, *clues]), headline, clues)
