"""The diagnosis of simulated jobs of 10,000 and 100,000 ranks. Each is measured in a process of its own."""

from __future__ import annotations

import resource
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

from mpiqueues import codec
from mpiqueues.diagnosis import diagnose
from mpiqueues.model import Call, Change, Collective, Communicator, Frame, Operation, Process, Source, Thread, Traffic

from measure import seconds, verdict

SMALL, LARGE = 10_000, 100_000


def process(rank: int, size: int, function: str, source: Source = "openmpi", **world: object) -> Process:
    """With a history of messages to and from both neighbours."""
    call = Call(function, "solver.c", 31)
    traffic = tuple(Traffic((rank + step) % size, 5, 5) for step in (-1, 1))
    comm = Communicator("MPI_COMM_WORLD", rank, size, (), (), (), id=0, group=((0, size - 1, 1),), traffic=traffic)
    return Process(
        rank, rank + 1, f"node{rank // 64}", source, call, (codec.replace(comm, **world),),
        world_size=size, thread_level="single", change=Change(1, progressed=False, ran=True),
        threads=(Thread(1, (Frame(function), Frame("main", "solver.c", 31)), call),),
    )  # fmt: skip


def ring(rank: int, size: int) -> Process:
    peer = (rank + 1) % size
    return process(rank, size, "MPI_Recv", receives=(Operation(peer, peer, 7, 64, "pending", waited_on=True),))


def wildcards(rank: int, size: int) -> Process:
    return process(rank, size, "MPI_Recv", receives=(Operation("any", "any", 7, 64, "pending", waited_on=True),))


def collective(rank: int, size: int) -> Process:
    """Rank 0 is missing from it."""
    active = (Collective("MPI_Allreduce", 9, bytes=8, active=True, waited_on=True),)
    if rank:
        return process(rank, size, "MPI_Allreduce", "tracker", collective_count=9, collectives=active)
    receives = (Operation(1, 1, 7, 64, "pending", waited_on=True),)
    return process(rank, size, "MPI_Recv", "tracker", collective_count=8, receives=receives)


def measure(shape: Callable[[int, int], Process], size: int) -> tuple[float, float]:
    """Seconds, and the peak in megabytes with the snapshots themselves."""
    with codec.bulk():
        processes = [shape(rank, size) for rank in range(size)]
    if len(diagnose(processes).stuck) != size:
        raise SystemExit(f"the {shape.__name__} deadlock was not proved")
    return seconds(lambda: diagnose(processes), 3), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    for shape in (ring, wildcards, collective):
        figures = []
        for size in (SMALL, LARGE):
            with ProcessPoolExecutor(1) as pool:
                figures.append(pool.submit(measure, shape, size).result())
        (small, _), (large, memory) = figures
        measured = f"{large:.1f} s and {memory:.0f} MB, {large / small:.1f} times as long as {SMALL:,} ranks"
        met = large < 10 and memory < 2000 and large < 15 * small
        verdict(f"{shape.__name__}, {LARGE:,} ranks", measured, "10 s, 2 GB, linear within half", met)


if __name__ == "__main__":
    main()
