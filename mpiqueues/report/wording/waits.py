"""Say what each group of ranks waits for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ...base.text import plural
from ...explain.analysis import Analysis
from ...explain.groups import Group, peers_of
from ...model import Frame, Unfinished, Wait, Wild, calls, ranks
from ...model.calls import Kind
from ...proof.blockages import Awaited, Blockage
from ...proof.graph import Gate
from . import libraries, near_misses, phrases, windows

WORTH_TELLING_SECONDS = 5
MAX_QUOTED = 4


def _whom(group: Group, size: int) -> str | None:
    """None if it could be anyone."""
    needs = [need for need in group.needs if need is not None]
    if not needs or (isinstance(needs[0], Gate) and needs[0].any):
        return None
    offsets = ((need - rank) % size if isinstance(need, int) else None for rank, need in zip(group.ranks, needs))
    offset = next(offsets)
    if len(needs) > 1 and offset is not None and all(other == offset for other in offsets):
        return "itself" if not offset else f"rank+{offset}" if offset <= size // 2 else f"rank-{size - offset}"
    peers = peers_of(needs)
    if not peers:
        return "a process of another job"
    return ("one of " if needs.count(needs[0]) < len(needs) else "") + ranks.phrase_ranges(peers)


def _tag(tag: Wild | None) -> str:
    return "a message" if tag is None else "any tag" if tag == "any" else f"tag {tag}"


def _for_message(group: Group, message: Awaited, whom: str | None) -> str:
    member, queue, operation = message
    tag, where = _tag(None if group.tags_differ else operation.tag), phrases.communicator(member.comm)
    if queue == "sends":
        size = "" if operation.bytes is None or group.tags_differ else f" ({operation.bytes} bytes)"
        text = f"for {whom or 'its peer'} to receive {tag}{size} on {where}"
    else:
        anyone = "any rank" if "any" in (operation.peer, operation.world_peer) else "an unknown rank"
        text = f"for {tag} from {whom or anyone} on {where}"
    if operation.peer not in (operation.world_peer, None) and whom == f"rank {operation.world_peer}":
        text += f" (world rank {operation.world_peer} is rank {operation.peer} there)"
    if operation.site and operation.site.line != group.blockage.call.line and operation.request:
        text += f", posted{phrases.at(operation.site)}" if operation.site.file and not group.tags_differ else ""
    others = group.blockage.message_count - 1
    return text + (f", and {plural(others, 'other operation')}" if others and operation.waited_on else "")


def _for_collective(blockage: Blockage, whom: str | None) -> str:
    instance = blockage.instance
    communicator = instance.communicator if instance else blockage.steps[0].member.communicator
    inside = instance.function if instance else blockage.steps[0].operation.collective
    part = f" in {'a ' * (inside == calls.NON_BLOCKING)}{inside}" if inside else ""
    is_own_call = blockage.kind not in (Kind.ALL, Kind.ANY, Kind.POLL)
    where = f" on {phrases.communicator(communicator.sample)}" if communicator else ""
    return f"for {whom or 'the other ranks'}{'' if is_own_call else part}{where}"


def _for_arguments(blockage: Blockage, whom: str | None) -> str | None:
    """Where no queue can be read, the call's arguments may still say it."""
    arguments = blockage.call.arguments
    is_sending = blockage.kind is Kind.SEND
    peer = arguments and (arguments.destination if is_sending else arguments.source)
    if arguments is None or peer is None:
        return None
    if arguments.on_world:
        whom = f"{whom or 'any rank'} on MPI_COMM_WORLD"
    else:
        whom = f"{'any rank' if peer == 'any' else f'rank {peer}'} of its communicator"
    doubtful = {"destination", "send_tag", "source", "receive_tag", "communicator"}.intersection(arguments.hints)
    hint = " (a hint: another thread could have changed these values)" if doubtful else ""
    if is_sending:
        return f"to send {_tag(arguments.send_tag)} to {whom}{hint}"
    return f"for {_tag(arguments.receive_tag)} from {whom}{hint}"


def _for_requests(unfinished: Sequence[Unfinished], whom: str | None) -> str:
    """Where no queue lists a call's requests, their handles may still lead to some of this."""
    total = sum(each.count for each in unfinished)
    if all(each.kind is None for each in unfinished):
        return f"for {'up to ' * (total > 1)}{plural(total, 'request')}, whose contents cannot be read"
    counts: Counter[str] = Counter()
    for each in unfinished:
        counts[each.kind if each.kind in ("send", "receive") else f"{each.kind or 'other'} request"] += each.count
    text = " and ".join(plural(count, kind) for kind, count in counts.items())
    text += f" with {_tag(unfinished[0].tag)}" if total == 1 and unfinished[0].tag is not None else ""
    names = dict.fromkeys(each.communicator for each in unfinished)
    text += f" on {' and '.join(filter(None, names))}" if all(names) and len(names) <= MAX_QUOTED else ""
    return f"for {whom}, with {text} unfinished" if whom else f"for {text}"


def _in_mpi(group: Group, whom: str | None) -> str:
    blockage, message = group.blockage, group.message
    verb = "polls" if blockage.kind is Kind.POLL else "waits"
    if blockage.obstacles:
        return f"{verb} {windows.awaited(blockage.obstacles[0], whom)}"
    if message and message.operation.waited_on:
        return f"{verb} {_for_message(group, message, whom)}"
    if blockage.instance and blockage.instance.communicator is None and whom is None:
        return "has not returned"
    if blockage.instance or any(step.operation.waited_on for step in blockage.steps):
        return f"{verb} {_for_collective(blockage, whom)}"
    if named := _for_arguments(blockage, whom):
        return f"{verb} {named}"
    if blockage.call.arguments and blockage.call.arguments.unfinished:
        return f"{verb} {_for_requests(blockage.call.arguments.unfinished, whom)}"
    if message:
        return f"{verb}, perhaps {_for_message(group, message, whom)}"
    return f"{verb} for {whom or 'something that cannot be seen'}"


def _sentence(analysis: Analysis, group: Group) -> str:
    blockage, whom = group.blockage, _whom(group, analysis.job.size)
    if sleep := blockage.system_call:
        place = phrases.at(phrases.place_of(blockage.process))
        return f"{sleep.name}{place} waits for the lock on {sleep.subject or 'a file'}, which {whom} holds"
    text = f"{libraries.call(blockage.process, blockage.call)} {_in_mpi(group, whom)}"
    changes = (record.process.change for record in set(map(analysis.job.records.__getitem__, group.ranks)))
    seconds = min((change.seconds if change else 0 for change in changes), default=0)
    return text + (f", and has for at least {seconds:.0f} s" if seconds >= WORTH_TELLING_SECONDS else "")


def wait_of(analysis: Analysis, group: Group) -> Wait:
    but = near_misses.but(group.near_miss) if group.near_miss else None
    if but and len(group.ranks) > 1:
        but = f"for instance at rank {group.ranks[0]}, {but}"
    any_will_do = any(isinstance(need, Gate) and need.any for need in analysis.blocked.apparent[group.ranks[0]])
    return Wait(ranks.as_set(group.ranks), group.peers, _sentence(analysis, group), any_will_do, group.in_cycle, but)


def places(analysis: Analysis, named: Sequence[Frame | None]) -> tuple[Frame, ...]:
    """The lines worth quoting: those that the cause names, then those at which the first groups stand."""
    standing = [phrases.place_of(group.blockage.process) for group in analysis.groups[:MAX_QUOTED]]
    lines = {(frame.file, frame.line): frame for frame in (*named, *standing) if frame and frame.file and frame.line}
    return phrases.quotable(lines.values())[:MAX_QUOTED]
