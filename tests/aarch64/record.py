"""As the command of tests/aarch64/run: make the recordings of aarch64 that tests/replay has.

They are taken by the direct reader, since gdb is slow under emulation.
"""

import os
import tempfile
from pathlib import Path

from recordings import record
from recordings.ucx import record as ucx_record

from mpiqueues.base import procfs
from mpiqueues.collect.record import record as record_target
from mpiqueues.readers.options import Options
from mpiqueues.targets.direct import DirectTarget
from mpiqueues.targets.target import Rank

import jobs
import mpich_job


def take(pid, source, folder):
    target = DirectTarget(Rank(pid, procfs.stat(pid).started, None, None))
    target.take_stacks()
    data, reason = record_target(target, Options(source))
    assert not reason, reason
    (folder / "raw").write_bytes(data)


def step_back(pids):
    """The machine has one CPU, and no groups of sessions to share it by."""
    for pid in pids:
        for thread in procfs.threads(pid):
            os.setpriority(os.PRIO_PROCESS, thread, 10)


def main(folder):
    jobs.step_back = step_back
    with jobs.scripted(jobs.MPICH, mpich_job.SIZE, mpich_job.SCRIPT, env={"UCX_TLS": "self,sm"}) as job:
        for rank, pid in job.settle().pids.items():
            take(pid, "mpich", folder)
            record.save(f"mpich/4.0.2-aarch64.{rank}", folder)
    with jobs.scripted(jobs.UCX, 3, ucx_record.SCRIPT, env={"UCX_MM_FIFO_SIZE": "16"}) as job:
        jobs.eventually(lambda: ucx_record.is_settled(job.pids[0]))
        take(job.pids[0], "ucx", folder)
        ucx_record.save("1.13-aarch64", folder / "raw", [])
    for name, source in (("openmpi-4.1", "openmpi"), ("tracker", "tracker")):
        with jobs.scripted(jobs.OPENMPI, 1, record.SCRIPT, track=source == "tracker") as job:
            take(job.settle().pids[0], source, folder)
            record.save(f"{name}-aarch64", folder)
    (record.HERE / "arguments").mkdir(exist_ok=True)
    with jobs.running(jobs.OPENMPI, 2, [jobs.build(jobs.OPENMPI, "aarch64_probe.c", "-O2")]) as job:
        take(job.settle().pids[0], "openmpi", folder)
        record.save("arguments/aarch64", folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
