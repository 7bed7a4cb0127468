"""What one rank costs in gdb: long queues by each source, a usual rank beside the attach, and the printers."""

from __future__ import annotations

import os
import statistics
import tempfile
import time

from mpiqueues import paths

from measure import jobs, verdict

# Times a whole command, from the first symbol looked up to the last line rendered.
TIMED = """python
import time
times = []
for _ in range({repeats}):
    start = time.perf_counter()
    gdb.execute({command!r}, to_string=True)
    times.append(time.perf_counter() - start)
print("@", min(times))
"""
ADDED = (
    "python import time; start = time.perf_counter(); gdb.execute('source {gdbinit}'); "
    "gdb.execute('info mpi-queues --source {source}'); print('@', time.perf_counter() - start)"
)


def in_gdb(pid: int, command: str, *before: str, repeats: int = 5) -> float:
    result = jobs.gdb(pid, *before, TIMED.format(command=command, repeats=repeats).replace("\n", " ", 1), timeout=1800)
    return float(result.stdout.split("@")[1])


def receives(communicators: int) -> str:
    """A hundred on each."""
    lines = [f"* dup {number} 0" for number in range(1, communicators + 1)]
    lines += [f"* irecv {number} 0 {tag} 8" for number in range(1, communicators + 1) for tag in range(100)]
    return "\n".join([*lines, "* ready", "* compute"])


def require_count(pid: int, source: str, expected: int) -> None:
    found = sum(1 for _ in jobs.look(pid, f"--source {source}").operations())
    if found != expected:
        raise SystemExit(f"the {source} source listed {found} operations of {expected}")


def long_queues() -> None:
    vendor, ours = "info mpi-queues --source vendor", "info mpi-queues --source openmpi"
    with jobs.scripted(jobs.OPENMPI, 1, receives(100)) as few, jobs.scripted(jobs.OPENMPI, 1, receives(1000)) as many:
        pid = few.pids[0]
        require_count(pid, "vendor", 10_000)
        require_count(pid, "openmpi", 10_000)
        require_count(many.pids[0], "openmpi", 100_000)
        uncached = in_gdb(pid, vendor, "set mpi-queues cache off", "set mpi-queues timeout unlimited", repeats=1)
        cached, small, large = in_gdb(pid, vendor), in_gdb(pid, ours), in_gdb(many.pids[0], ours)
    print(f"10,000 receives: vendor library {uncached:.1f} s with no cache, {cached:.2f} s with; ours {small:.3f} s")
    print(f"100,000 receives: ours {large:.2f} s")
    verdict("the cache's gain", f"{uncached / cached:.0f} times", "25", uncached >= 25 * cached)
    verdict("ours over the uncached vendor library", f"{uncached / small:.0f} times", "50", uncached >= 50 * small)
    verdict("ten times the operations", f"{large / small:.1f} times as long", "12", large <= 12 * small)


def usual_rank() -> None:
    script = "* dup 1 0; " + "".join(f"* irecv 1 0 {tag} 64; " for tag in range(12)) + "* ready; * compute"
    with jobs.scripted(jobs.OPENMPI, 1, script) as job:
        require_count(job.pids[0], "vendor", 12)  # This also caches the types.
        # Each search for a symbol costs gdb more where the C library's debug symbols are installed.
        for symbols, gdb in (("without", jobs.BATCH), ("with any", [jobs.GDB, "-nx", "-batch"])):
            for source in ("openmpi", "vendor"):
                script = ADDED.format(gdbinit=str(paths.GDBINIT), source=source)
                runs = []
                for _ in range(11):
                    start = time.perf_counter()
                    output = jobs.run(*gdb, "-p", job.pids[0], "-ex", script, check=True).stdout
                    runs.append((float(output.split("@")[-1].split()[0]), time.perf_counter() - start))
                added, bare = statistics.median(a for a, _ in runs), statistics.median(b - a for a, b in runs)
                what = f"loading the commands and one look, source {source}, {symbols} system debug symbols"
                verdict(what, f"{added:.3f} s on an attach of {bare:.2f} s", "0.1 s", added < 0.1)


def printers() -> None:
    with jobs.running(jobs.OPENMPI, 1, [jobs.build(jobs.OPENMPI, "values.c")]) as job:
        for command in ("bt", "bt full"):
            off = in_gdb(job.pids[0], command, "disable pretty-printer global mpi", "bt full", repeats=1)
            # The first `bt full` reads gdb's own symbols. The printers must not have seen the handles before.
            on = in_gdb(
                job.pids[0], command, "disable pretty-printer global mpi", "bt full", "enable pretty-printer", repeats=1
            )
            print(f"`{command}` among MPI handles: {1e3 * off:.0f} ms without the printers, {1e3 * on:.0f} ms with")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["MPIQUEUES_CACHE"] = cache
        long_queues()
        usual_rank()
        printers()
