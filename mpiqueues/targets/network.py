"""Trouble that the kernel shows in a live rank's network. It explains a hang, and what is not shown proves nothing."""

from __future__ import annotations

import contextlib
import fcntl
import re
import struct
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from .. import codec
from ..base import log, netlink, procfs
from ..model import NetworkSign, Process, Transport

T = TypeVar("T")
CLASSES = Path("/sys/class")
FRESH_SECONDS = 0.2  # For so long, the ranks of one node share an answer. Some come from a card's firmware.
RISING_SECONDS = 3.0  # Looks may follow each other faster than a card retries.
# A link that broke, and sends that got no answer on mlx5 and on Soft-RoCE. The counts of single packets that were
# damaged, discarded or out of sequence are left out: traffic on a healthy port raises them, and the card recovers.
ERROR_COUNTERS = (
    *("link_downed", "link_error_recovery"),
    *("local_ack_timeout_err", "completer_retry_err", "retry_exceeded_err"),
)
LISTING_SECONDS = 1.0  # The kernel asks the card about each queue pair, and a node of a large job has very many.
NETLINK_RDMA, LIST_CARDS, LIST_QUEUE_PAIRS = 20, 0x1401, 0x140A
CARD_INDEX, CARD_NAME, PORT, QUEUE_PAIRS, STATE, THREAD = 1, 2, 3, 19, 27, 28
FAILED_STATES = (5, 6)  # SQE and ERR.
# In /proc/net/tcp: the two addresses, the peer's port, the timeouts in a row, the probes with no answer, and the inode.
CONNECTION = re.compile(rb": (\w+):\w{4} (\w+):(\w{4}) (?!0A)\w\w \S+ \S+ (\w{8}) +\d+ +(\d+) (\d+)")
FIRST_USER_PORT = 1024  # No rank listens below it.
SIOCGIFADDR = 0x8915

_answers: dict[object, tuple[float, Any]] = {}


def _shared(ask: Callable[..., T], *arguments: object) -> T:
    key = (ask, *arguments)
    if key not in _answers or time.monotonic() > _answers[key][0]:
        answer = ask(*arguments)
        _answers[key] = time.monotonic() + FRESH_SECONDS, answer
    found: T = _answers[key][1]
    return found


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def _open_ports(files: set[str]) -> Iterator[tuple[str, Path]]:
    """Those of each RDMA card that it has open, named as UCX does."""
    for file in files:
        if file.startswith("/dev/infiniband/uverbs"):
            card = _text(CLASSES / "infiniband_verbs" / Path(file).name / "ibdev")
            yield from ((f"{card}:{port.name}", port) for port in (CLASSES / "infiniband" / card).glob("ports/*"))


def _error_counts(port: Path) -> dict[str, int]:
    counts = {name: _text(port / "counters" / name) or _text(port / "hw_counters" / name) for name in ERROR_COUNTERS}
    return {name: int(count) for name, count in counts.items() if count.isdigit()}


def _number(value: bytes) -> int:
    return int.from_bytes(value, sys.byteorder)


def _queue_pairs() -> dict[int, set[tuple[str, bool]]]:
    """By the thread that made them: their ports, and whether they have failed."""
    found: dict[int, set[tuple[str, bool]]] = {}
    deadline = time.monotonic() + LISTING_SECONDS
    try:
        for card in [dict(netlink.attributes(reply)) for reply in netlink.dump(NETLINK_RDMA, LIST_CARDS, b"")]:
            name = card[CARD_NAME].rstrip(b"\0").decode(errors="replace")
            request = netlink.ATTRIBUTE.pack(8, CARD_INDEX) + card[CARD_INDEX]
            for reply in netlink.dump(NETLINK_RDMA, LIST_QUEUE_PAIRS, request):
                for _, entry in netlink.attributes(dict(netlink.attributes(reply)).get(QUEUE_PAIRS, b"")):
                    pair = {kind: _number(value) for kind, value in netlink.attributes(entry)}
                    if THREAD in pair and PORT in pair:
                        has_failed = pair.get(STATE) in FAILED_STATES
                        found.setdefault(pair[THREAD], set()).add((f"{name}:{pair[PORT]}", has_failed))
                if time.monotonic() > deadline:
                    raise TimeoutError("there are too many")
    except OSError as error:
        log.debug("the kernel does not list the RDMA queue pairs: %s", error)
    return found


def _address(text: bytes) -> str:
    """/proc gives each four bytes as a number."""
    import ipaddress  # Slow to import, and seldom needed.

    packed = b"".join(struct.pack("=I", int(text[start : start + 8], 16)) for start in range(0, len(text), 8))
    address = ipaddress.ip_address(packed)
    return str(getattr(address, "ipv4_mapped", None) or address)


def _interfaces() -> dict[str, str]:
    """By their first IPv4 address, which one that is down still has."""
    import socket  # Likewise.

    found = {}
    with contextlib.suppress(OSError), socket.socket() as handle:
        for _, name in socket.if_nameindex():
            with contextlib.suppress(OSError):
                request = fcntl.ioctl(handle, SIOCGIFADDR, struct.pack("16s24x", name.encode()))
                found[socket.inet_ntoa(request[20:24])] = name
    return found


def _connections(process: str = "self") -> dict[str, tuple[bytes, bytes, bool]]:
    """By the name of its file: its own address, its peer's, and whether it gets no answer.

    Those to a service are the program's, such as a logger's that tries in vain to reach the web from a compute node.
    """
    table = procfs.read(f"{process}/net/tcp") + procfs.read(f"{process}/net/tcp6")
    return {
        f"socket:[{int(inode)}]": (own, peer, int(timeouts, 16) > 0 or int(probes) > 1)
        for own, peer, port, timeouts, probes, inode in CONNECTION.findall(table)
        if int(port, 16) >= FIRST_USER_PORT
    }


def _tcp_signs(pid: int, files: set[str]) -> Iterator[NetworkSign]:
    is_here = procfs.link(f"{pid}/ns/net") == procfs.link("self/ns/net")
    connections = _shared(_connections) if is_here else _connections(str(pid))
    for own, peer, is_unanswered in {connections[file] for file in files if file in connections}:
        if own == peer and not is_unanswered:
            continue
        devices = _shared(_interfaces) if is_here else {}
        device = devices.get(_address(own))
        # Between two addresses of one node, packets take no device at all.
        if device and _address(peer) not in devices:
            state = _shared(_text, CLASSES / "net" / device / "operstate")
            if state.endswith("down"):
                yield NetworkSign("port-down", device, state)
        if is_unanswered:
            yield NetworkSign("retransmitting", device, _address(peer))


class Network:
    """It lasts from one look at some ranks to the next."""

    def __init__(self) -> None:
        # By rank, port and counter: its value, and the time until which it is taken to be rising.
        self._errors: dict[tuple[int, str, str], tuple[int, float]] = {}
        self._places: dict[int, object] = {}

    def _port_signs(self, pid: int, name: str, port: Path) -> Iterator[NetworkSign]:
        state = _shared(_text, port / "state").rpartition(" ")[2]
        if state and not state.startswith("ACTIVE"):
            yield NetworkSign("port-down", name, f"{state}, {_text(port / 'phys_state').rpartition(' ')[2]}")
        risen, now = [], time.monotonic()
        for counter, count in _shared(_error_counts, port).items():
            before, until = self._errors.get((pid, name, counter), (count, 0))
            until = now + RISING_SECONDS if count > before else until
            self._errors[pid, name, counter] = count, until
            risen += [counter] if now < until else []
        if risen:
            yield NetworkSign("errors", name, ", ".join(risen))

    def _rdma_signs(
        self, process: Process, pid: int, files: set[str], ways: list[Transport], is_standing: bool
    ) -> Iterator[NetworkSign]:
        """An MPI opens cards that it does not use, and those may have no cable."""
        ports = dict(_open_ports(files))
        signs = [sign for name, port in ports.items() for sign in self._port_signs(pid, name, port)]
        by_thread = _shared(_queue_pairs) if ports and is_standing else {}
        pairs = {pair for thread in process.threads for pair in by_thread.get(thread.id, ())}
        used = {way.device for way in ways}
        if any(way.device is None and way.name != "tcp" for way in ways):
            used.update(port for port, _ in pairs)
        yield from (sign for sign in signs if sign.device in used)
        if process.phase != "finalizing":  # A queue pair is put in error in order to close it.
            yield from (NetworkSign("queue-pair-failed", port) for port, has_failed in pairs if has_failed)

    def add_to(self, process: Process, pid: int) -> Process:
        """A rank that has moved since the last look gets only the questions that cost little."""
        ways = [Transport()] if process.transports is None else [way for way in process.transports if not way.is_local]
        if not ways or not process.threads:
            return process
        place = (process.progress, process.call and codec.replace(process.call, arguments=None))
        is_standing = process.call is not None and self._places.get(pid) == place
        self._places[pid] = place
        files = set(procfs.open_files(pid))
        signs = {*self._rdma_signs(process, pid, files, ways, is_standing)}
        if is_standing and any(way.name in ("tcp", None) for way in ways):
            signs.update(_tcp_signs(pid, files))
        return codec.replace(process, network_signs=tuple(sorted(signs, key=repr))) if signs else process
