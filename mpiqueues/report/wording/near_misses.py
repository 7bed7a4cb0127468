"""Say what nearly completes a stuck send or receive."""

from __future__ import annotations

from ...explain.findings import Finding, NearMiss, SentToNobody, UnstartedRequest
from .phrases import at, communicator

UNRECEIVED = "which is waiting unreceived"


def _near_miss(miss: NearMiss) -> str:
    stray, receiver = miss.stray, miss.receive.member
    details = [f"{stray.bytes} bytes"] if stray.bytes is not None else []
    details += [at(stray.site).strip()] if at(stray.site) else []
    message = f"tag {stray.tag}" + (f" ({', '.join(details)})" if details else "")
    other = communicator(stray.destination.comm)
    if miss.difference == "destination":
        return f"rank {stray.source} sent {message} to rank {stray.destination.rank}, where it is waiting unreceived"
    if miss.difference == "source":
        return f"it was rank {stray.source} that sent {message}, {UNRECEIVED}"
    if miss.difference == "order":
        return f"rank {stray.source} sent {message} on {other}, in which the ranks are numbered differently"
    if miss.difference == "communicator":
        same_name = " (another one)" if other == communicator(receiver.comm) else ""
        return f"rank {stray.source} sent {message} on {other}{same_name}, {UNRECEIVED}"
    return f"rank {stray.source} sent {message}, {UNRECEIVED}"


def but(near_miss: Finding) -> str:
    """Completes "rank N waits for ..., but ..."."""
    if isinstance(near_miss, UnstartedRequest):
        kind = "send" if near_miss.awaited.queue == "receives" else "receive"
        made = f", made{at(near_miss.request.site)}," if at(near_miss.request.site) else ""
        return f"rank {near_miss.owner.rank} has a persistent {kind} for it{made} on which it has not called MPI_Start"
    if isinstance(near_miss, SentToNobody):
        envelope = near_miss.envelope
        return f"rank {near_miss.sender.rank} sent tag {envelope.tag} to MPI_PROC_NULL{at(envelope.site)}"
    assert isinstance(near_miss, NearMiss)
    return _near_miss(near_miss)
