"""The file that a rank writes for a check, from MPI_Init to its end.

It is the line "mpiqueues journal 2", then lines of a word, decimal numbers, and perhaps "|" and a text. ID is the
tracker's number for a communicator, a window or a file, and SITE a return address. A peer is one of its ranks.

    process       pid, world rank, world size, time                 | host
    job                                                             | the launcher's name for it
    name          number                                            | a function or a reduction
    calls         ID, first sequence number, each collective's SITE | each one's function, reduction, root and bytes
    again         ID, first sequence number, N                        the same calls as in the Nth line of calls
    collectives   ID, how many there were, their digest
    freed         ID, kind, function, peer, tag, SITE, is counted     an active receive whose request was freed
    communicator  ID, space, context, flaws, SITE                   | its name
    group         ID, size, and start, first and stride of each run   a second one is the remote group
    peer          ID, peer, messages sent and received, and the digest of each
    tag           ID, peer, tag, sent, received, the last send's SITE
    lock          ID, peer or -1 for all, SITE
    unordered     ID                                                  its sends and receives cannot be paired
    signature     N, is cut, each field's size and count            | each field's predefined type, after a "|"
    use           N, signature, bytes, function, SITE                 a call's use of a datatype
    block         N, up to 60 uses
    types         ID, peer, tag, side, first, repeats, block          a channel's blocks, from the first-th on
    pair          the uses that send and receive in a one-sided call
    changed       function, SITE and writes, of an operation and of the call that completed it
    shared        likewise, of two operations with one buffer
    +send         ID, function, SITE, peer, tag, mode                 the trace's operations, numbered from 1
    +receive      likewise
    +collective   likewise, with its sequence number for a peer
    +match        a receive's number, its message's source and tag
    +wait         an operation's number, whether the call could only wait
    leak          function, SITE, how many handles
    untyped                                                           some types were left out for want of room
    last          requests settled through a copy, IDs left out       starts the last state, or starts it again
    unfinished    as for freed
    instant       function, how many, SITE                            requests that were complete from the start
    module        start and size of its code, its load bias         | its path
    python        a SITE that stands for a line of Python, the line | its function | its file
    end           time, and whether finalized, bypassed, exhausted, met unknown communicators, kept a session,
                  and made calls that passed the tracker
    full                                                              the rest was given up for want of room

Its size is limited, so the later lines of calls, of tags and of freed communicators may be missing.
Nothing that reads it loops or allocates by a number that it claims.
"""

from __future__ import annotations

import contextlib
import functools
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ...model import Collective, Communicator, Frame, Ranges
from .faults import CallSite

HEADER = b"mpiqueues journal 2\n"
ANY = -1
KINDS: dict[int, Literal["communicator", "window", "file"]] = {1: "communicator", 2: "window", 3: "file"}
OPERATIONS = {1: "send", 2: "receive", 3: "collective", 4: "message"}
MISCOUNTED, LOST_EPOCH = 1, 8  # Flaws, as in csrc/tracker/layout.h.
MASK = (1 << 64) - 1
BLOCK_LENGTH = 64  # MQT_HISTORY in csrc/tracker/state.h.
MOST_RANKS = (1 << 31) - 1


class Totals(NamedTuple):
    sent: int = 0
    received: int = 0
    sent_digest: int = 0
    received_digest: int = 0


class Tally(NamedTuple):
    sent: int = 0
    received: int = 0
    site: int = 0


class Block(NamedTuple):
    """Up to 64 collectives. They are read again only if the ranks' differ."""

    fingerprint: int
    offset: int
    length: int


class Request(NamedTuple):
    communicator: int
    kind: str
    function: int
    peer: int
    tag: int
    site: int
    is_counted: bool  # A receive's message is among those received.


class Signature(NamedTuple):
    """A datatype's type signature repeats these fields. If it is cut, it only begins with them."""

    fields: tuple[tuple[str, int, int], ...]  # A predefined type's name and size, and a count.
    is_cut: bool


class Use(NamedTuple):
    signature: Signature
    bytes: int  # Of a long message, only the beginning.
    function: str
    site: int


class Start(NamedTuple):
    kind: str
    communicator: int
    function: str
    site: int
    peer: int
    tag: int
    mode: int


Stream = dict[int, tuple[int, int]]  # From this place on, so many times this block.


@dataclass
class Record:
    """One rank's end of a communicator."""

    name: str = ""
    kind: Literal["communicator", "window", "file"] = "communicator"
    context: int = 0  # Also for one of which nothing more is known.
    flaws: int = 0
    site: int = 0
    groups: list[Ranges] = field(default_factory=list)
    collective_count: int = 0
    digest: int = 0  # Of its collectives.
    totals: dict[int, Totals] = field(default_factory=dict)
    tallies: dict[int, dict[int, Tally]] = field(default_factory=dict)  # By peer, then by tag.
    locks: dict[int, int] = field(default_factory=dict)  # Each peer's site.
    streams: dict[tuple[int, int, int], Stream] = field(default_factory=dict)  # By peer, tag and side.
    is_unordered: bool = False

    @property
    def is_ordered(self) -> bool:
        """Whether it is known which receive took each message."""
        return not self.is_unordered and not self.flaws & MISCOUNTED


def _given(number: int) -> int | None:
    return None if number < 0 else number


def _ranges(size: int, runs: list[int]) -> Ranges:
    found: list[tuple[int, int, int]] = []
    starts = runs[0::3]
    for start, end, first, stride in zip(starts, [*starts[1:], size], runs[1::3], runs[2::3]):
        if not 0 <= start < end <= MOST_RANKS or max(abs(first), abs(stride)) > MOST_RANKS:
            raise ValueError("a group is out of range")
        if first < 0:  # Another job's ranks, which only need to be negative.
            found.append((start - end, -1, 1))
        elif not stride and end - start > 1:
            raise ValueError("a group repeats a rank")
        else:
            found.append((first, first + (end - start - 1) * stride, stride if end - start > 1 else 1))
    return tuple(found)


class Journal:
    """Raises OSError, or ValueError or LookupError for a file that does not say whose it is."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.pid = self.rank = self.size = self.began = self.ended = 0
        self.host = self.job = ""
        self.names: dict[int, str] = {}
        self.records: dict[int, Record] = defaultdict(Record)
        self.freed: list[Request] = []
        self.unfinished: list[Request] = []
        self.instant: list[tuple[int, int, int]] = []
        self.uses: dict[int, Use] = {}
        self.type_blocks: dict[int, list[int]] = {}
        self.pairs: list[list[int]] = []
        self.misuses: list[tuple[str, list[int]]] = []
        self.leaks: dict[int, tuple[str, int]] = {}  # By site.
        self.starts: list[Start] = []
        self.matches: dict[int, tuple[int, int]] = {}  # By the index in `starts`.
        self.steps: list[tuple[int, bool, bool]] = []  # That index, whether it is a wait, and whether only that.
        self._signatures: dict[int, Signature] = {}
        self.settled_elsewhere = self.left_out = 0
        self.finalized = self.bypassed = self.exhausted = self.has_strangers = self.kept_session = False
        self.has_unseen_calls = self.is_full = self.lost_types = False
        self._modules: list[tuple[int, int, int, str]] = []
        self._python_sites: dict[int, Frame] = {}
        self._read()
        if not 0 <= self.rank < self.size <= MOST_RANKS:
            raise ValueError("it names no rank")
        if self.ended:
            self._check_references()

    def _check_references(self) -> None:
        described = {id_ for id_, record in self.records.items() if record.groups}
        self.freed = [request for request in self.freed if request.communicator in described]
        if any(request.communicator not in described for request in self.unfinished):
            raise ValueError("a request has no communicator")
        if any(record.locks and not record.groups for record in self.records.values()):
            raise ValueError("a lock has no window")
        if any(function not in self.names for function, _, _ in self.instant):
            raise ValueError("a function has no name")

    def _read(self) -> None:
        with open(self.path, "rb") as file:
            if file.readline() != HEADER:
                raise ValueError("it is not a journal")
            for line in file:
                if line.startswith((b"calls ", b"again ")):  # These are needed only if ranks differ.
                    continue
                head, _, text = line.removesuffix(b"\n").partition(b"|")
                if head.startswith(b"process ") or (head and line.endswith(b"\n")):
                    word, *numbers = head.split()
                    self._take(word.decode(), list(map(int, numbers)), text.decode(errors="surrogateescape"))

    def _take(self, word: str, numbers: list[int], text: str) -> None:
        if word in ("communicator", "group", "collectives", "peer", "tag", "lock", "unordered", "types"):
            self._describe(self.records[numbers[0]], word, numbers[1:], text)
        elif word.startswith("+"):
            self._trace(word[1:], numbers)
        elif word in ("signature", "use", "block", "pair", "changed", "shared", "leak"):
            self._take_data(word, numbers, text)
        elif word == "untyped":
            self.lost_types = True
        elif word == "name":
            self.names[numbers[0]] = text
        elif word == "process":
            (self.pid, self.rank, self.size, self.began), self.host = numbers, text
        elif word == "job":
            self.job = text
        elif word in ("freed", "unfinished"):
            id_, kind, function, peer, tag, site, is_counted = numbers
            requests = self.freed if word == "freed" else self.unfinished
            requests.append(Request(id_, OPERATIONS[kind], function, peer, tag, site, bool(is_counted)))
        elif word == "last":
            self.settled_elsewhere, self.left_out = numbers
            self.unfinished, self.instant, self.leaks, self.ended = [], [], {}, 0
        elif word == "instant":
            function, count, site = numbers
            self.instant.append((function, count, site))
        elif word == "module":
            start, size, bias = numbers
            self._modules.append((start, size, bias, text))
        elif word == "python":
            site, line = numbers
            name, _, file = text.partition("|")
            self._python_sites[site] = Frame(name, file, line)
        elif word == "end":
            self.ended, *flags, has_unseen_calls = numbers
            self.finalized, self.bypassed, self.exhausted, self.has_strangers, self.kept_session = map(bool, flags)
            self.has_unseen_calls = bool(has_unseen_calls)
        elif word == "full":
            self.is_full = True

    def function(self, number: int) -> str:
        return self.names.get(number, "an unknown call").removesuffix("_c")

    def _trace(self, word: str, numbers: list[int]) -> None:
        if word not in ("match", "wait"):
            id_, function, site, peer, tag, mode = numbers
            self.steps.append((len(self.starts), False, False))
            self.starts.append(Start(word, id_, self.function(function), site, peer, tag, mode))
        elif not 0 < numbers[0] <= len(self.starts):
            raise ValueError("an operation has not started")
        elif word == "match":
            self.matches[numbers[0] - 1] = numbers[1], numbers[2]
        else:
            self.steps.append((numbers[0] - 1, True, bool(numbers[1])))

    def _take_data(self, word: str, numbers: list[int], text: str) -> None:
        if word == "signature":
            if min(numbers[2:]) <= 0:
                raise ValueError("a field is empty")
            fields = tuple(zip(text.split("|"), numbers[2::2], numbers[3::2]))
            self._signatures[numbers[0]] = Signature(fields, bool(numbers[1]))
        elif word == "use":
            number, signature, size, function, site = numbers
            self.uses[number] = Use(self._signatures[signature], size, self.function(function), site)
        elif word == "block":
            self.type_blocks[numbers[0]] = numbers[1:]
        elif word == "pair":
            self.pairs.append(numbers)
        elif word == "leak":
            function, site, count = numbers
            self.leaks[site] = self.function(function), count
        else:
            self.misuses.append((word, numbers))

    @staticmethod
    def _describe(record: Record, word: str, numbers: list[int], text: str) -> None:
        if word == "communicator":
            space, record.context, record.flaws, record.site = numbers
            record.name, record.kind, record.groups, record.locks = text, KINDS[space], [], {}
        elif word == "group":
            record.groups.append(_ranges(numbers[0], numbers[1:]))
        elif word == "collectives":
            record.collective_count, record.digest = numbers
        elif word == "peer":
            peer, sent, received, sent_digest, received_digest = numbers
            record.totals[peer] = Totals(sent, received, sent_digest & MASK, received_digest & MASK)
        elif word == "tag":
            peer, tag, sent, received, site = numbers
            record.tallies.setdefault(peer, {})[tag] = Tally(sent, received, site)
        elif word == "unordered":
            record.is_unordered = True
        elif word == "types":
            peer, tag, side, first, repeats, block = numbers
            record.streams.setdefault((peer, tag, side), {})[first] = repeats, block
        else:
            peer, site = numbers
            record.locks[peer] = site

    @functools.cached_property
    def blocks(self) -> dict[tuple[int, int], Block]:
        """By communicator and first sequence number. They end where a line is damaged."""
        blocks: dict[tuple[int, int], Block] = {}
        written: list[Block] = []
        offset = 0
        with open(self.path, "rb") as file, contextlib.suppress(ValueError, LookupError):
            for line in file:
                if line.startswith(b"calls "):
                    head, _, text = line.partition(b"|")
                    id_, first, *sites = map(int, head.split()[1:])
                    if len(list(map(int, text.split()))) != 4 * len(sites):
                        break
                    written.append(Block(hash(text), offset, len(sites)))
                    blocks[id_, first] = written[-1]
                elif line.startswith(b"again "):
                    id_, first, number = map(int, line.split()[1:])
                    blocks[id_, first] = written[number - 1]
                offset += len(line)
        return blocks

    def collectives(self, id_: int, first: int) -> list[Collective]:
        """Those of one block. Each one's site is a bare address, for `place`."""
        block = self.blocks.get((id_, first))
        if block is None:
            return []
        with open(self.path, "rb") as file:
            file.seek(block.offset)
            head, _, text = file.readline().partition(b"|")
        found, numbers = [], list(map(int, text.split()))
        for index, site in enumerate(head.split()[3:]):
            function, reduction, root, size = numbers[4 * index : 4 * index + 4]
            name, operation, place = self.function(function), self.names.get(reduction), Frame(address=int(site))
            found.append(Collective(name, first + index, _given(root), operation, _given(size), site=place))
        return found

    def place(self, site: int | None) -> Frame | None:
        """A line of Python, or else the module and the address in its file, which is the same on every rank."""
        if site in self._python_sites:
            return self._python_sites[site]
        for start, size, bias, path in self._modules if site else ():
            if site and path and bias <= start <= site < start + size:
                return Frame(module=path, address=site - bias)
        return None

    def call_site(self, function: str, site: int) -> CallSite:
        return CallSite(self.rank, function, self.place(site))

    def communicator(self, record: Record) -> Communicator:
        """Enough of it to name it."""
        group, remote = (*record.groups, None, None)[:2]
        site = self.place(record.site)
        return Communicator(
            record.name, kind=record.kind, group=group, inter=bool(remote), remote_group=remote, site=site
        )


class End(NamedTuple):
    """One rank's end of a communicator."""

    journal: Journal
    id: int
    record: Record
