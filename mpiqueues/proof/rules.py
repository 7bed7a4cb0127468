"""The proof: one rule for each kind of wait. A kind of call that has no rule here proves nothing."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ..model import calls
from ..model.calls import Kind
from . import evidence
from .blockages import Cohort
from .doubts import DoubtKind, first_doubt
from .graph import Node, any_of
from .needs import Need


class CallNeeds(NamedTuple):
    messages: list[Need]
    steps: list[Need]
    collectives: list[Need]
    obstacles: list[Need]

    @property
    def everything(self) -> list[Need]:
        return self.messages + self.steps + self.collectives


class Proof(NamedTuple):
    """The ranks without which a call cannot return; or else why none can be named."""

    needs: list[Node]
    doubt: DoubtKind | None = None


Rule = Callable[[Cohort, CallNeeds], Proof]


def _unproved(doubt: DoubtKind | None) -> Proof:
    return Proof([], doubt or DoubtKind.UNSEEN_WAIT)


def _are_all_requests_seen(cohort: Cohort) -> bool:
    """Whether the rank waits for nothing but the operations that were found."""
    blocked = cohort.blocked
    process, arguments = blocked.process, blocked.call.arguments
    if blocked.message_count > len(blocked.messages) or cohort.has_unknown_part:
        return False
    if process.activities:
        followed = {activity.thread for activity in process.activities if not activity.polling}
        is_each_followed = all(thread.id in followed for thread in process.threads if thread.call)
        return is_each_followed and not any(activity.untracked for activity in process.activities)
    found = [item.operation for item in (*blocked.messages, *blocked.steps) if item.is_certain]
    in_mpi = [(thread.id, calls.kind(thread.call.function)) for thread in process.threads if thread.call]
    if len(in_mpi) > 1:
        naming = {operation.thread for operation in found}
        return all(thread in naming and kind is not Kind.ANY for thread, kind in in_mpi)
    if arguments is None or not arguments.requests or "requests" in arguments.hints:
        return False
    handles = {handle for operation in found for handle in (operation.request, operation.part_of)}
    return handles.issuperset(arguments.requests)


def _waits_for_any(cohort: Cohort, needs: CallNeeds) -> Proof:
    """The call has not returned, so at least one of its operations is unfinished."""
    # Where the tracker saw a collective, that accounts for the messages of which it is made.
    alternatives = needs.messages + (needs.collectives or needs.steps)
    doubt = first_doubt(need.doubt for need in alternatives)
    if doubt or not alternatives or not _are_all_requests_seen(cohort):
        return _unproved(doubt)
    return Proof([any_of([need.node for need in alternatives])])


def _waits_for_all(cohort: Cohort, needs: CallNeeds) -> Proof:
    everything = needs.everything
    proved = [need.node for need in everything if need.is_certain and not need.doubt]
    if all(need.is_certain for need in everything):
        return Proof(proved) if proved else _unproved(first_doubt(need.doubt for need in everything))
    one_of = _waits_for_any(cohort, needs)
    return Proof(proved + one_of.needs) if proved else one_of


def _posts_then_waits(cohort: Cohort, needs: CallNeeds) -> Proof:
    """The call may still be packing a message that the MPI's queues do not show yet."""
    proof = _waits_for_all(cohort, needs)
    # A send that has no request is a buffered one, or else a blocking call's own, which has posted all that it will.
    are_own = [
        each.is_certain and each.operation.request is None and each.operation.mode != "buffered"
        for each in cohort.blocked.messages
    ]
    if cohort.blocked.kind is Kind.SEND and are_own == [True]:
        return proof
    doubt = (
        evidence.doubt_about_working(cohort.blocked.process) if cohort.blocked.process.meaning.shows_matching else None
    )
    return _unproved(doubt) if proof.needs and doubt else proof


def _waits_on_window(cohort: Cohort, needs: CallNeeds) -> Proof:
    proved = [need.node for need in needs.obstacles if not need.doubt]
    return Proof(list(dict.fromkeys(proved))) if proved else _unproved(first_doubt(n.doubt for n in needs.obstacles))


def _polls(cohort: Cohort, needs: CallNeeds) -> Proof:
    return _unproved(DoubtKind.POLLING)


RULES: dict[Kind, Rule] = {
    Kind.RECEIVE: _waits_for_all,
    Kind.PROBE: _waits_for_all,
    Kind.BUFFER: _waits_for_all,
    Kind.ALL: _waits_for_all,
    Kind.COLLECTIVE: _waits_for_all,
    Kind.NEIGHBOURS: _waits_for_all,
    Kind.SETUP: _waits_for_all,
    Kind.SEND: _posts_then_waits,
    Kind.EXCHANGE: _posts_then_waits,
    Kind.BRIDGE: _posts_then_waits,
    Kind.ANY: _waits_for_any,
    Kind.WINDOW: _waits_on_window,
    Kind.POLL: _polls,
}


def _several_threads(cohort: Cohort, needs: CallNeeds, kinds: list[Kind]) -> Proof:
    """Whichever thread returns first could release the others."""
    process = cohort.blocked.process
    if Kind.POLL in kinds or any(activity.polling for activity in process.activities):
        return _unproved(DoubtKind.POLLING)
    if Kind.WINDOW in kinds or not all(kind in RULES for kind in kinds):
        return _unproved(DoubtKind.THREADS)
    proof = _waits_for_any(cohort, needs)
    may_be_posting = process.meaning.shows_matching and any(RULES[kind] is _posts_then_waits for kind in kinds)
    doubt = evidence.doubt_about_working(process) if may_be_posting else None
    return _unproved(doubt) if proof.needs and doubt else proof


def _finalizes(cohort: Cohort) -> Proof:
    """Past its callbacks a rank never communicates again, whatever its threads do and whenever the call returns."""
    process = cohort.blocked.process
    if process.phase != "finalizing":
        return _unproved(DoubtKind.NO_QUEUES if process.communicators is None else DoubtKind.CALLBACK)
    if doubt := evidence.doubt_about_looks(process):
        return _unproved(doubt)
    return Proof([cohort.instance.all_absent] if cohort.instance and cohort.instance.absent else [])


def prove(cohort: Cohort, needs: CallNeeds) -> Proof:
    if cohort.blocked.kind is Kind.FINALIZE:
        return _finalizes(cohort)
    if cohort.blocked.kind not in RULES:
        return _unproved(DoubtKind.UNSEEN_WAIT)
    kinds = [calls.kind(thread.call.function) for thread in cohort.blocked.process.threads if thread.call]
    proof = _several_threads(cohort, needs, kinds) if len(kinds) > 1 else RULES[cohort.blocked.kind](cohort, needs)
    doubt = cohort.blocked.record.doubt_about_rank
    if doubt is None or proof.doubt is DoubtKind.POLLING:
        return proof
    # No number of further looks makes up for messages that cannot be counted, so that is the more useful doubt.
    is_decisive = doubt is DoubtKind.MAY_HAVE_RETURNED and proof.doubt is DoubtKind.UNCOUNTED
    return proof if is_decisive else _unproved(doubt)
