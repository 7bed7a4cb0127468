"""Compare the journals of one run. Only what was seen at both ends counts as an error."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from ...model import Wild, ranks
from ...proof import digests
from . import collectives, datatypes, faults, replay
from .faults import Fault
from .journal import ANY, LOST_EPOCH, MISCOUNTED, End, Journal, Request, Tally, Totals
from .runs import Run


def _communicators(run: Run) -> list[dict[int, End]]:
    """Contexts repeat: the halves of a split have the same one. Their groups differ."""
    joined: dict[object, dict[int, End]] = {}
    for rank, journal in sorted(run.journals.items()):
        for id_, record in journal.records.items():
            if record.context and record.groups:
                joined.setdefault((record.context, *sorted(record.groups)), {})[rank] = End(journal, id_, record)
    return list(joined.values())


def _unreceived_tags(sent: Totals, taken: Totals, out: dict[int, Tally], into: dict[int, Tally]) -> Counter[int] | None:
    has_all_sent = sum(tally.sent for tally in out.values()) == sent.sent
    if has_all_sent and sum(tally.received for tally in into.values()) == taken.received:
        return +Counter({tag: tally.sent - into.get(tag, Tally()).received for tag, tally in out.items()})
    difference = (sent.sent_digest - taken.received_digest) & digests.MASK
    return digests.unreceived(sent.sent - taken.received, difference, list(out)[-32:], [])


def _take_by_unfinished_receives(tags: Counter[int], receiver: End, source: int) -> None:
    """A message that such a receive may have taken is the same error as that receive."""
    for request in receiver.journal.unfinished:
        is_open = (request.communicator, request.kind) == (receiver.id, "receive") and not request.is_counted
        if is_open and request.peer in (source, ANY):
            tag = next(iter(+tags), ANY) if request.tag == ANY else request.tag
            tags[tag] -= 1


def _messages(ends: dict[int, End]) -> Iterator[Fault]:
    countable = {rank: end for rank, end in ends.items() if not end.record.flaws & MISCOUNTED}
    for rank in ends.keys() - countable.keys():
        yield faults.Unchecked(rank, ends[rank].journal.communicator(ends[rank].record), "miscounted")
    for rank, (journal, _, record) in countable.items():
        source = ranks.index_of(record.groups[0], rank)
        for peer, sent in record.totals.items():
            destination = ranks.member(record.groups[-1], peer)
            if source is None or destination is None or destination not in countable:
                continue
            receiver = countable[destination]
            taken = receiver.record.totals.get(source, Totals())
            if sent.sent <= taken.received:
                continue
            comm, tallies = journal.communicator(record), record.tallies.get(peer, {})
            tags = _unreceived_tags(sent, taken, tallies, receiver.record.tallies.get(source, {}))
            if tags is None:
                yield faults.Unreceived(rank, None, comm, destination, None, sent.sent - taken.received)
                continue
            _take_by_unfinished_receives(tags, receiver, source)
            for tag, number in sorted((+tags).items()):
                site = journal.place(tallies.get(tag, Tally()).site)
                yield faults.Unreceived(rank, site, comm, destination, tag, number)


def _unfinished(journal: Journal, request: Request, was_freed: bool) -> faults.Unfinished:
    record = journal.records[request.communicator]
    what = journal.names.get(request.function, request.kind)
    peer: Wild | None = "any" if request.peer == ANY else ranks.member(record.groups[-1], request.peer)
    tag: Wild = "any" if request.tag == ANY else request.tag
    site, comm = journal.place(request.site), journal.communicator(record)
    return faults.Unfinished(journal.rank, site, comm, what, peer, tag, was_freed)


def _misuses(journal: Journal) -> Iterator[Fault]:
    for word, (function, site, writes, function2, site2, writes2) in journal.misuses:
        calls = (
            journal.call_site(journal.function(function), site),
            journal.call_site(journal.function(function2), site2),
        )
        written = bool(writes), bool(writes2)
        yield faults.ChangedBuffer(*calls) if word == "changed" else faults.SharedBuffer(*calls, written)


def _collectives_and_types(ends: dict[int, End]) -> Iterator[Fault]:
    """Once collectives have diverged, their types can be compared only in the call where they did."""
    diverged = next(collectives.mismatches(ends), None)
    sites = {call.site for call in diverged.calls.values() if call} if isinstance(diverged, faults.Mismatch) else set()
    yield from [diverged] if diverged else []
    for mismatch in datatypes.mismatches(ends):
        if not diverged or mismatch.tag is not None or {mismatch.sender.site, mismatch.receiver.site} <= sites:
            yield mismatch


def _own_faults(journal: Journal) -> Iterator[Fault]:
    yield from _misuses(journal)
    yield from datatypes.one_sided(journal)
    for site, (function, number) in journal.leaks.items():
        yield faults.Leak(journal.call_site(function, site), number)
    yield from (_unfinished(journal, request, was_freed=True) for request in journal.freed)
    yield from (_unfinished(journal, request, was_freed=False) for request in journal.unfinished)
    unwaited = sum(number for _, number, _ in journal.instant) - journal.settled_elsewhere
    made = [(journal.call_site(journal.names[name], site), number) for name, number, site in journal.instant]
    if unwaited > 0 and journal.settled_elsewhere and made:
        yield faults.Unwaited(tuple(call for call, _ in made), unwaited)
    elif unwaited > 0:
        yield from (faults.Unwaited((call,), number) for call, number in made)
    for record in journal.records.values():
        if not record.context and (record.totals or record.collective_count):
            yield faults.Unchecked(journal.rank, journal.communicator(record), "unpaired")
        locks = {ANY: record.locks[ANY]} if ANY in record.locks else record.locks
        for peer, site in locks.items() if not record.flaws & LOST_EPOCH else ():
            target = None if peer == ANY else ranks.member(record.groups[0], peer)
            yield faults.HeldLock(journal.rank, journal.place(site), journal.communicator(record), target)
    if not journal.finalized:
        yield faults.NotFinalized(journal.rank)


def find_faults(run: Run) -> Iterator[Fault]:
    communicators = _communicators(run)
    for ends in communicators:
        yield from _collectives_and_types(ends)
    for ends in communicators:
        yield from _messages(ends)
    for _, journal in sorted(run.journals.items()):
        yield from _own_faults(journal)
    yield from replay.hazards(communicators, run.journals)
