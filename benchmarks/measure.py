"""What the benchmarks share. They start jobs as the tests do, and report ratios within one run."""

from __future__ import annotations

import compileall
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
import jobs

__all__ = ["MPIQUEUES", "jobs", "seconds", "verdict"]
MPIQUEUES = os.path.join(os.path.dirname(sys.executable), "mpiqueues")
# pip does this for any install but an editable one.
compileall.compile_dir(jobs.ROOT / "mpiqueues", quiet=1)


def seconds(action: Callable[[], object], repeats: int = 5) -> float:
    """The median of several runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def verdict(what: str, measured: str, target: str, met: bool) -> None:
    print(f"{'met   ' if met else 'MISSED'}  {what}: {measured} (target: {target})", flush=True)
