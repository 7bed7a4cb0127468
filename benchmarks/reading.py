"""What one rank costs in gdb: long queues by each source, a usual rank beside the attach, and the printers."""

from __future__ import annotations

import json
import os
import statistics
import tempfile
import time
from pathlib import Path

from mpiqueues.base import paths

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


def receives(count: int) -> list[str]:
    return [jobs.build(jobs.OPENMPI, Path(__file__).resolve().with_name("receives.c")), str(count)]


def require_count(pid: int, source: str, expected: int) -> None:
    found = sum(1 for _ in jobs.look(pid, f"--source {source}").operations())
    if found != expected:
        raise SystemExit(f"the {source} source listed {found} operations of {expected}")


def long_queues(folder: str) -> None:
    output = os.path.join(folder, "queues.json")
    vendor, ours = (f"info mpi-queues --source {source} --json --output {output}" for source in ("vendor", "openmpi"))
    with jobs.running(jobs.OPENMPI, 2, receives(10_000)) as few:
        pid = few.pids[0]
        require_count(pid, "vendor", 10_000)
        require_count(pid, "openmpi", 10_000)
        host = f"source {Path(__file__).resolve().with_name('plain_host.py')}"
        plain = in_gdb(pid, f"python run({output!r})", host, repeats=2)
        listed = json.loads(Path(output).read_text())["communicators"]
        if sum(len(comm["receives"] or ()) for comm in listed) != 10_000:
            raise SystemExit("the plain host did not list the 10,000 receives")
        hosted, small = in_gdb(pid, vendor), in_gdb(pid, ours)
    with jobs.running(jobs.OPENMPI, 2, receives(100_000)) as many:
        require_count(many.pids[0], "openmpi", 100_000)
        large = in_gdb(many.pids[0], ours)
    print(f"10,000 receives: a plain host {plain:.2f} s, our host {hosted:.3f} s, our reader {small:.3f} s")
    print(f"100,000 receives: our reader {large:.2f} s")
    verdict("our reader over a plain host", f"{plain / small:.0f} times", "150", plain >= 150 * small)
    verdict("our host over a plain host", f"{plain / hosted:.0f} times", "50", plain >= 50 * hosted)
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
                verdict(what, f"{added:.3f} s on an attach of {bare:.2f} s", "a fifth", added <= bare / 5)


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
        long_queues(cache)
        usual_rank()
        printers()
