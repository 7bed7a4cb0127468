"""record_libfabric.py NAME MPI PROVIDER [VARIABLE=VALUE...]: record each rank of tests/libfabric_job.py.

They go into cm/NAME.RANK.mqrec for Open MPI, and into mpich/ for MPICH. MPI is openmpi or an install prefix.
LD_PRELOAD can choose another release of libfabric.
"""

import sys
import tempfile
from pathlib import Path

from record import HERE, jobs, save

import libfabric_job

if __name__ == "__main__":
    name, install, provider, *variables = sys.argv[1:]
    mpi, env = jobs.Mpi(install, provider=provider), dict(variable.split("=", 1) for variable in variables)
    private = [path for path in (install, env.get("LD_PRELOAD", "")) if "/" in path]
    running = jobs.scripted(mpi, libfabric_job.SIZE, libfabric_job.SCRIPT, env=env)
    with tempfile.TemporaryDirectory() as folder, running as job:
        reader = jobs.look(job.settle().pids[0]).source
        (HERE / reader).mkdir(exist_ok=True)
        for rank, pid in job.pids.items():
            assert jobs.gdb(pid, f"mpi-record --source {reader} {folder}/raw").returncode == 0
            save(f"{reader}/{name}.{rank}", Path(folder), *private)
