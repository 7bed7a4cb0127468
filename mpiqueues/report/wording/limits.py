"""What stood in the way of a proof, and what would lift it."""

from __future__ import annotations

from collections.abc import Iterator

from ...errors import TRACK_REMEDY
from ...explain.analysis import Analysis
from ...model import Process, ranks
from ...model.calls import Kind
from ...proof.doubts import DoubtKind
from ...proof.verdict import unplaced

MAX_REASONS = 5
# Each completes "rank N ...".
SENTENCES = {
    DoubtKind.NO_QUEUES: "shows no queues",
    DoubtKind.TORN: "could be read only in part",
    DoubtKind.ONE_LOOK: "was looked at only once (as a core is), so a message may still have been on its way",
    DoubtKind.MAY_HAVE_RETURNED: "may have left its call and made it again, since nothing here counts its calls",
    DoubtKind.POLLING: "is polling, and may give up",
    DoubtKind.UNSEEN_WAIT: "may be waiting for something that no queue shows",
    DoubtKind.LAZY_LOCK: "waits for a lock that another rank has asked for, but is not known to have been given",
    DoubtKind.OUTSIDE_MPI: "waits outside MPI, where a signal or a timer could end the wait",
    DoubtKind.NOT_RUN: "was not seen to run between the two looks",
    DoubtKind.MAY_BE_WORKING: "is in a call that may still be working, since no look found it idle; look again",
    DoubtKind.MAY_BUFFER: "waits for a send that the MPI may yet buffer; for a proof, track it with --synchronous",
    DoubtKind.MAY_RETURN: "is in a call that the MPI might yet finish; only its own queues could rule that out",
    DoubtKind.CALLBACK: "may be running code of its own within the call, which may still communicate",
    DoubtKind.UNDER_WAY: "has a message under way",
    DoubtKind.UNCOUNTED: "may have a message on its way, since the messages sent to or from it cannot be counted",
    DoubtKind.FORGOTTEN: "was sent more unreceived messages than the tracker remembers",
    DoubtKind.CONNECTION_FAILED: "has a connection that has failed, so its call may yet return an error",
    DoubtKind.THREADS: "has another thread that may still call MPI",
    DoubtKind.TIMER: "has a timer, or a handler for a timer's signal, which may yet set it going",
}
LIFTED_BY_TRACKER = (DoubtKind.NO_QUEUES, DoubtKind.MAY_HAVE_RETURNED, DoubtKind.UNCOUNTED, DoubtKind.UNSEEN_WAIT)


def _would_tracker_help(analysis: Analysis, doubt: DoubtKind, members: list[int]) -> bool:
    """Not for ranks that wait for a busy rank, nor for calls about which it proves nothing either."""
    if doubt not in LIFTED_BY_TRACKER or analysis.stuck:
        return False
    untracked = [rank for rank in members if not analysis.job.samples[rank].tracked]
    # Only the tracker sees whom a one-sided call waits for.
    return any(rank in analysis.unreleased or analysis.blocked.samples[rank].kind is Kind.WINDOW for rank in untracked)


def _why_in_part(process: Process) -> str:
    """The first reason that its reader gave, which comes with its own remedy."""
    reasons = list(process.incomplete.values())
    for comm in process.communicators or ():
        reasons += [*comm.incomplete.values(), *comm.unknown.values()]
    return f": {reasons[0]}" if reasons else ""


def _why_hidden(process: Process) -> str:
    names = sorted({way.name for way in process.transports or () if way.hidden and way.name})
    return f" ({names[0]} does not show whether its last sends have arrived)" if names and not process.tracked else ""


def limits(analysis: Analysis) -> Iterator[str]:
    for doubt, members in analysis.doubts.items():
        remedy = f"; for a proof, {TRACK_REMEDY}" if _would_tracker_help(analysis, doubt, members) else ""
        if doubt is DoubtKind.UNCOUNTED:
            remedy = _why_hidden(analysis.job.samples[members[0]]) + remedy
        if doubt is DoubtKind.TORN:
            remedy = _why_in_part(analysis.job.samples[members[0]])
        yield f"{'each of ' if len(members) > 1 else ''}{ranks.phrase(members)} {SENTENCES[doubt]}{remedy}"
    reasons: dict[str, list[int]] = {}
    for rank in analysis.unseen:
        process = analysis.job.samples.get(rank)
        reasons.setdefault(process.unknown.get("communicators", "") if process else "", []).append(rank)
    for rank in unplaced(analysis.job) if analysis.verdict != "running" else ():
        reasons.setdefault(analysis.job.samples[rank].unknown["stack"], []).append(rank)
    for reason, members in list(reasons.items())[:MAX_REASONS]:
        yield f"{ranks.phrase(members)} could not be seen" + (f": {reason}" if reason else "")
