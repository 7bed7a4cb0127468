"""What each blocked rank waits for: as it appears, and as far as that is proved."""

from __future__ import annotations

import functools
from typing import NamedTuple

from .. import ranks
from ..model import Call, Collective, Frame, Operation, Process, QueueName
from . import calls, collectives, ledger, threads
from .graph import Gate, Node, any_of
from .index import Index, Shared, View, all_of

# Where a proof rests on a call not having returned, it must have been watched for this long: enough to
# connect and to copy what an MPI would buffer. A collective also gets time for its data.
WATCH_SECONDS = 0.25
BYTES_PER_SECOND = 10e6
NON_BLOCKING = "non-blocking collective"

# Each completes "rank N ...".
ONE_LOOK = "was looked at only once (as a core is), so a message may still have been on its way"
NOT_RUN = "did not get the CPU between the two looks"
BRIEF = "is in a call that may yet return by itself; look again with a longer --interval"
THREADS = "has another thread that may still call MPI"
CALLBACK = "may be running code of its own within the call, which may still communicate"
POLLING = "is polling, and may give up"
NO_QUEUES = "shows no queues"
VENDOR = "was read through the MPI's own library, which has no message counters"
TORN = "could be read only in part"
INVISIBLE = "may be waiting for something that no queue shows"


class Awaited(NamedTuple):
    """One thing that a call may be waiting for."""

    need: Node
    doubt: str | None  # None if only that need can release it.
    certain: bool  # Whether the call cannot return without it.
    view: View | None = None
    queue: QueueName | None = None
    op: Operation | None = None
    collective: Collective | None = None


class Blockage(NamedTuple):
    call: Call
    awaited: list[Awaited]
    apparent: list[Node]
    proved: list[Node]
    doubt: str | None  # Why nothing is proved.


def in_last_callbacks(process: Process) -> bool:
    """MPI_Finalize starts with the callbacks of attributes, in which a rank is as free as outside MPI."""
    return process.phase == "running" and process.call is not None and process.call.function == "MPI_Finalize"


def _may_be_in_callback(process: Process) -> bool:
    """Both calls start with the callbacks of attributes, and MPI_Comm_free rarely waits for anything else."""
    function = process.call.function if process.call else None
    return function == "MPI_Comm_free" or (function == "MPI_Win_free" and not any(t.frames for t in process.threads))


def current_call(process: Process) -> Call | None:
    """The call that blocks a rank, or the poll that it keeps failing at."""
    if process.call and calls.kind(process.call.function) != "local":
        return None if in_last_callbacks(process) else process.call
    for activity in process.activities:  # A look often finds a polling rank between two polls.
        if activity.polling and process.change and process.change.polled:
            site = activity.site or Frame()
            return Call(activity.function, site.file, site.line, site.function)
    return None


class Blockages:
    def __init__(self, index: Index) -> None:
        self._index = index
        self.ledger = ledger.Ledger()
        self.rounds = collectives.Rounds()
        self._settled: dict[Shared, bool] = {}
        self._absent: dict[str | None, Gate] = {}

    def _operation(self, view: View, queue: QueueName, op: Operation) -> Awaited:
        check = self.ledger.doubt_about_send if queue == "sends" else self.ledger.doubt_about_receive
        doubt, certain = check(view, op), bool(op.waited_on)
        need: Node = (
            op.world_peer if isinstance(op.world_peer, int) else self._index.any_member(view.peers or self._index.world)
        )
        if op.collective == NON_BLOCKING and view.shared.groups:
            # A stuck rank still passes on the messages of these, so any member could set them going.
            need = any_of([self._index.any_member(group) for group in view.shared.groups])
            doubt = doubt or (None if self._is_settled(view.shared) else ledger.UNDER_WAY)
        elif queue == "sends" and view.process.source == "tracker" and op.mode != "synchronous":
            certain = False  # The MPI may have buffered it.
            doubt = doubt or (ledger.UNDER_WAY if op.mode == "buffered" else self._if_brief(view.process, 0))
        return Awaited(need, doubt, certain, view, queue, op)

    def _is_settled(self, shared: Shared) -> bool:
        """Whether no message of a non-blocking collective can move on any of its ranks."""
        if shared not in self._settled:
            self._settled[shared] = len(shared.views) == len(shared.members) and not any(
                check(view, op)
                for view in shared.views.values()
                for check, queue in (
                    (self.ledger.doubt_about_send, view.comm.sends),
                    (self.ledger.doubt_about_receive, view.comm.receives),
                )
                for op in queue or ()
                if op.collective == NON_BLOCKING and op.outstanding
            )
        return self._settled[shared]

    @staticmethod
    def _if_brief(process: Process, size: int) -> str | None:
        return BRIEF if process.change and process.change.seconds < WATCH_SECONDS + size / BYTES_PER_SECOND else None

    def _collective(self, view: View, collective: Collective) -> Awaited:
        round_ = self.rounds.get(view.shared, collective.sequence)
        if round_ is None or (not round_.missing_set and len(round_.entered) < 2):
            anyone = self._index.any_member(view.peers or self._index.world)
            return Awaited(anyone, ledger.UNDER_WAY, False, view, collective=collective)
        root = None if collective.root is None else ranks.member(view.peers or (), collective.root)
        need = collectives.certain_need(view, collective, round_, root)
        if need is not None:
            return Awaited(need, None, True, view, collective=collective)
        doubt = self._if_brief(view.process, (collective.bytes or 0) * len(view.shared.members))
        if len(view.shared.views) < len(view.shared.members):
            doubt = ledger.NO_COUNTERS
        return Awaited(round_.anyone, doubt, False, view, collective=collective)

    def _awaited(self, rank: int, kind: calls.Kind) -> list[Awaited]:
        found = []
        for view in self._index.views[rank]:
            comm = view.comm
            for queue, operations in (("receives", comm.receives), ("sends", comm.sends)):
                for op in operations or ():
                    if op.waited_on is False or not op.outstanding:
                        continue
                    if op.waited_on is None and (
                        (kind == "collective" and (not op.internal or op.collective == NON_BLOCKING))
                        or (kind, queue) in (("receive", "sends"), ("send", "receives"))
                        or (kind == "window" and not op.internal)
                    ):
                        continue
                    found.append(self._operation(view, "sends" if queue == "sends" else "receives", op))
            for collective in comm.collectives:
                if collective.active and collective.waited_on:
                    found.append(self._collective(view, collective))
        return found

    def _absent_from(self, function: str | None) -> Gate:
        """The ranks that are not in this function."""
        if function not in self._absent:
            processes = self._index.processes
            self._absent[function] = all_of(
                [
                    rank
                    for rank in range(self._index.size)
                    if not (
                        rank in processes
                        and (
                            ((call := processes[rank].call) and call.function == function)
                            or (function == "MPI_Finalize" and processes[rank].phase == "finalized")
                        )
                    )
                ]
            )
        return self._absent[function]

    def _guess(self, process: Process, call: Call, kind: calls.Kind) -> Node:
        """With nothing but the call to go by."""
        for activity in process.activities:
            if activity.target is not None:
                return activity.target
            if activity.targets:
                return self._index.any_member(activity.targets)
        if kind in ("collective", "setup", "init") and (absent := self._absent_from(call.function)).inputs:
            return absent
        return self._index.any_member(self._index.world)

    @staticmethod
    def _doubt_about_look(process: Process) -> str | None:
        if process.change is None:
            return ONE_LOOK
        return None if process.change.ran else NOT_RUN

    def _doubt_about_rank(self, process: Process, kind: calls.Kind, others: list[calls.Kind]) -> str | None:
        if process.communicators is None:
            return NO_QUEUES
        if process.source == "vendor":
            return VENDOR
        if kind == "poll" or "poll" in others:
            return POLLING
        if process.hooks or _may_be_in_callback(process):
            return CALLBACK
        if process.incomplete or any(
            c.incomplete or c.sends is None or c.receives is None for c in process.communicators
        ):
            return TORN
        if any(
            other not in ("receive", "send", "all", "any", "collective") for other in others
        ) or threads.may_call_mpi(process):
            return THREADS
        return self._doubt_about_look(process)

    @staticmethod
    def _may_wait_unseen(process: Process, functions: list[str | None], awaited: list[Awaited]) -> bool:
        """Whether some thread's call could be waiting for something that is not among these."""
        if any(activity.untracked for activity in process.activities) or any(map(calls.waits_for_launcher, functions)):
            return True
        if process.hidden_requests and not process.tracked:
            waits = (f for f in functions if calls.kind(f) in ("all", "any", "setup", "window"))
            if any(not (function or "").startswith("MPI_Sendrecv") for function in waits):
                return True
        # A collective may go round the queues, through shared memory or the network's hardware.
        visible = {
            id(item.view)
            for item in awaited
            if item.collective or (item.op and item.op.internal and item.op.collective != NON_BLOCKING)
        }
        return len(visible) < sum(calls.kind(function) == "collective" for function in functions)

    def _finalizing(self, process: Process, call: Call) -> Blockage:
        others = self._absent_from("MPI_Finalize")
        doubt = self._doubt_about_look(process)
        if process.phase != "finalizing":
            doubt = NO_QUEUES if process.communicators is None else CALLBACK
        needs: list[Node] = [others] if others.inputs else []
        return Blockage(call, [Awaited(others, doubt, True)], needs, [] if doubt else needs, doubt)

    def of(self, rank: int, process: Process) -> Blockage | None:
        """None if the rank is not blocked in MPI, or has moved since the first look."""
        call = current_call(process)
        if call is None or process.condition or (process.change and process.change.progressed):
            return None
        kind = calls.kind(call.function)
        if kind == "finalize":
            return self._finalizing(process, call)
        functions = [thread.call.function for thread in process.threads if thread.call]
        others = [calls.kind(function) for function in functions] if len(functions) > 1 else []
        doubt = self._doubt_about_rank(process, kind, others)
        awaited = self._awaited(rank, "any" if others else kind)
        if not awaited:
            need = self._guess(process, call, kind)
            return Blockage(call, [Awaited(need, INVISIBLE, False)], [need], [], doubt or INVISIBLE)

        # The call has not returned, so it waits for at least one of these; and for each that is certain.
        any_will_do = kind == "any" or bool(others) or (call.function or "").endswith(("any", "some"))
        certain = [] if any_will_do else [item for item in awaited if item.certain]
        hidden = self._may_wait_unseen(process, functions if others else [call.function], awaited)
        proved = [item.need for item in certain if not item.doubt]
        apparent = [item.need for item in certain if item.doubt != ledger.UNDER_WAY]
        first_doubt = next(
            (item.doubt for item in awaited if item.doubt), INVISIBLE if hidden or kind == "window" else None
        )
        if len(certain) < len(awaited):
            one = any_of([item.need for item in awaited])
            proved += [] if first_doubt else [one]
            apparent += [one] if not apparent and all(item.doubt != ledger.UNDER_WAY for item in awaited) else []
        if doubt:
            return Blockage(call, awaited, apparent, [], doubt)
        return Blockage(call, awaited, apparent + proved, proved, None if proved else first_doubt)

    @functools.cached_property
    def by_rank(self) -> dict[int, Blockage]:
        return {rank: found for rank, process in self._index.processes.items() if (found := self.of(rank, process))}
