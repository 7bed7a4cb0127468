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


def but(slip: Finding) -> str:
    """Completes "rank N waits for ..., but ..."."""
    if isinstance(slip, UnstartedRequest):
        kind = "send" if slip.awaited.queue == "receives" else "receive"
        made = f", made{at(slip.request.site)}," if at(slip.request.site) else ""
        return f"rank {slip.owner.rank} has a persistent {kind} for it{made} on which it has not called MPI_Start"
    if isinstance(slip, SentToNobody):
        return f"rank {slip.sender.rank} sent tag {slip.envelope.tag} to MPI_PROC_NULL{at(slip.envelope.site)}"
    assert isinstance(slip, NearMiss)
    return _near_miss(slip)
