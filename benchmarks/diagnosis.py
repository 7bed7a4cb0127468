"""The diagnosis of simulated jobs of 10,000 and 100,000 ranks that are not folded, each in a process of its own."""

from __future__ import annotations

import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

from mpiqueues import codec
from mpiqueues.diagnosis import diagnose
from mpiqueues.model import Call, Change, Collective, Communicator, Frame, Operation, Process, Source, Thread, Traffic

from measure import verdict

SMALL, LARGE = 10_000, 100_000


def process(rank: int, size: int, function: str, source: Source = "openmpi", **world: object) -> Process:
    """With a history of messages to and from both neighbours."""
    call = Call(function, "solver.c", 31)
    traffic = tuple(Traffic((rank + step) % size, 5, 5) for step in (-1, 1))
    comm = Communicator("MPI_COMM_WORLD", rank, size, (), (), (), id=0, group=((0, size - 1, 1),), traffic=traffic)
    return Process(
        rank, rank + 1, f"node{rank // 64}", source, call, (codec.replace(comm, **world),),
        world_size=size, thread_level="single", change=Change(1, False, ran=True, seen_waiting=True),
        threads=(Thread(1, (Frame(function, module="libmpi.so", role="mpi"), Frame("main", "solver.c", 31)), call),),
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


def cpu_seconds(processes: list[Process]) -> float:
    start = time.process_time()
    if len(diagnose(processes).stuck) != len(processes):
        raise SystemExit("a deadlock was not proved")
    return time.process_time() - start


def measure(shape: Callable[[int, int], Process]) -> tuple[float, float, float]:
    """Seconds of CPU for the large job, how many times the small one's that is, and the peak in megabytes."""
    with codec.bulk():
        small, large = ([shape(rank, size) for rank in range(size)] for size in (SMALL, LARGE))
    before, seconds, after = (cpu_seconds(processes) for processes in (small, large, small))
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return seconds, 2 * seconds / (before + after), memory


def main() -> None:
    for shape in (ring, wildcards, collective):
        with ProcessPoolExecutor(1) as pool:
            large, growth, memory = pool.submit(measure, shape).result()
        measured = f"{large:.1f} s and {memory:.0f} MB, {growth:.1f} times as long as {SMALL:,} ranks"
        met = large < 10 and memory < 2000 and growth < 15
        verdict(f"{shape.__name__}, {LARGE:,} ranks", measured, "10 s, 2 GB, linear within half", met)


if __name__ == "__main__":
    main()
