"""From the replies of 1,000 and 10,000 simulated nodes to the verdict, the text and the HTML page.

usage: scale.py [NODES [SHAPE ...]]

Making the replies takes far longer than reading them. Each job is read in a process of its own.
"""

from __future__ import annotations

import multiprocessing
import operator
import pickle
import random
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

from mpiqueues import codec
from mpiqueues.cli import show
from mpiqueues.collect import collectors
from mpiqueues.collect.cluster import packing, protocol, reach
from mpiqueues.collect.cluster.engine import Settings
from mpiqueues.collect.discover import Wanted
from mpiqueues.diagnosis import report_on, require_ranks, with_reasons
from mpiqueues.model.ranks import count
from mpiqueues.proof.folding import Folded, fingerprints
from mpiqueues.readers.options import Options
from mpiqueues.report.style import PLAIN
from mpiqueues.report.views import html, report

from measure import verdict

# isort: split
import large_jobs
from large_jobs import RANKS_ON_A_NODE

NODES, SHAPES = 10_000, ("ring", "halo", "collective", "wildcards", "polling")
CHECKED_NODES = 10
CONSTANTS = (0, 1)  # The numbers that are the same on every rank.
JOBS = {"openmpi-6bf80001": "solver"}


class Collector:
    """Folding takes the collector up to a millisecond a rank, which real nodes spend side by side.

    Here it folds one rank of each sort, and the others' numbers are put in the places where that one's went.
    `check` shows that this comes to the same.
    """

    def __init__(self) -> None:
        self._known: dict[large_jobs.Sort, tuple[packing.Entry, Any, Any]] = {}

    def entry(self, size: int, sort: large_jobs.Sort, peers: list[int], numbers: list[int]) -> packing.Entry:
        if sort not in self._known:
            markers = [10**9 + 1000 * place for place in range(len(numbers))]
            (model,) = packing.entries([large_jobs.process(size, sort, peers, markers)])
            place_of = {value: len(peers) + place for place, value in enumerate([*markers, *CONSTANTS])}
            own_peers, own_numbers = model.row[: len(peers)], model.row[len(peers) :]
            row = [*map(peers.index, own_peers), *map(place_of.__getitem__, own_numbers)]
            clocks = map(place_of.__getitem__, model.fingerprint.numbers[fingerprints.MARKS :])
            self._known[sort] = model, operator.itemgetter(*row), operator.itemgetter(*clocks)
        model, row_of, clocks_of = self._known[sort]
        rank, pid, values = peers[0], numbers[0], [*peers, *numbers, *CONSTANTS]
        marks = [hash((rank, mark)) % 2**64 for mark in range(fingerprints.MARKS)]
        own = (large_jobs.host(rank), pid, rank, large_jobs.pause(pid), model.fingerprint.traits)
        fingerprint = fingerprints.Fingerprint(*own, [*marks, *clocks_of(values)])
        return model._replace(fingerprint=fingerprint, row=row_of(values))


def check(quick: list[packing.Entry], real: list[packing.Entry]) -> None:
    same_forms = [(each.traits, each.pattern) for each in quick] == [(each.traits, each.pattern) for each in real]
    ours, theirs = (
        protocol.unpack(protocol.pack(JOBS, entries), packing.Unpacker()).ranks for entries in (quick, real)
    )
    if not same_forms or list(Folded(ours)) != list(Folded(theirs)):
        raise SystemExit("the simulated replies are not what the collector makes")


def output(node: str, entries: list[packing.Entry]) -> bytes:
    with mock.patch("mpiqueues.base.procfs.machine", lambda: node):
        return b"".join(protocol.lines(node, 1, protocol.pack(JOBS, entries)))


def make_replies(shape: str, nodes: int, folder: Path) -> None:
    collector, checked = Collector(), random.Random(0).sample(range(nodes), min(CHECKED_NODES, nodes))
    with open(folder / "0", "wb") as first, open(folder / "1", "wb") as second, codec.bulk():
        for node in range(nodes):
            looks = zip(*large_jobs.looks_at_node(getattr(large_jobs, shape), nodes * RANKS_ON_A_NODE, node))
            for file, ranks in zip((first, second), looks):
                entries = [collector.entry(*rank) for rank in ranks]
                if node in checked:
                    real = packing.entries([large_jobs.process(*rank) for rank in ranks])
                    check(entries, real)
                    entries = real
                if file is first:
                    entries = [each._replace(pattern=None, row=()) for each in entries]
                pickle.dump(output(f"node{node}", entries), file)


class Wire:
    """Stands in for the engine and its links. It reads each node's output from a file, as they do from a pipe."""

    def __init__(self, nodes: int, folder: Path) -> None:
        self.nodes = [f"node{node}" for node in range(nodes)]
        self.awaited: list[str] = []
        self.replies: list[tuple[str, bytes]] = []
        self.troubles: dict[str, str] = {}
        self._files = {"first look": folder / "0", "look": folder / "1"}

    def send(self, request: protocol.Request, is_urgent: bool) -> None:
        if request.kind in self._files:
            with open(self._files.pop(request.kind), "rb") as file:
                for node in self.nodes:
                    lines = filter(None, map(protocol.split, protocol.Lines().feed(pickle.load(file))))
                    self.replies.append((node, b"".join([piece for _, _, piece in lines][:-1])))

    def poll(self, wait: bool) -> None:
        pass


def read_replies(shape: str, nodes: int, folder: Path) -> tuple[float, float, str]:
    """Seconds of CPU, the peak in megabytes, and the summary."""
    start = time.process_time()
    with codec.bulk():  # As `show` does.
        wire: Any = Wire(nodes, folder)
        with mock.patch.object(reach.Elsewhere, "connect", lambda *arguments: wire):
            asking = collectors.Collectors(None, reach.Elsewhere(wire, Wanted()), Settings(), Options())
        looked, analysis, _ = show.look_live(asking, interval=0.5)
        snapshot = with_reasons(report_on(require_ranks(looked), analysis), None)
        (folder / "report.txt").write_text("\n".join(report.render(snapshot, PLAIN)))
        (folder / "report.html").write_text(html.page(snapshot))
        seconds = time.process_time() - start
    size, diagnosis = nodes * RANKS_ON_A_NODE, snapshot.diagnosis
    waiting = sum(count(wait.ranks) for wait in diagnosis.waits)
    # A rank that polls may give up, so that proves nothing.
    if (waiting, len(diagnosis.stuck)) != (size, 0 if shape == "polling" else size) or snapshot.problems:
        raise SystemExit(f"the {shape} job was misjudged: {diagnosis.summary} {snapshot.problems}")
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, diagnosis.summary


def apart(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measure(shape: str, nodes: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        apart(make_replies, shape, nodes, folder)
        seconds, memory, summary = apart(read_replies, shape, nodes, folder)
        first, second, page = ((folder / name).stat().st_size / 1e6 for name in ("0", "1", "report.html"))
    print(f"{shape}, {nodes:,} nodes: {seconds:.1f} s of CPU and {memory:.0f} MB; ", end="")
    print(f"replies of {first:.0f} and {second:.0f} MB, a page of {page:.1f} MB\n  {summary}", flush=True)
    return seconds, memory


def main() -> None:
    nodes = int(sys.argv[1]) if sys.argv[1:] else NODES
    for shape in sys.argv[2:] or SHAPES:
        (small, _), (large, memory) = measure(shape, nodes // 10), measure(shape, nodes)
        measured = f"{large:.1f} s and {memory:.0f} MB, {large / small:.1f} times as long as {nodes // 10:,} nodes"
        met = large < 10 * nodes / NODES and memory < 2000 and large / small < 15
        verdict(f"{shape}, {nodes:,} nodes", measured, f"10 s and 2 GB for {NODES:,}, linear within half", met)


if __name__ == "__main__":
    main()
