"""record_mpich.py NAME MPI [VARIABLE=VALUE...]: record each rank of tests/mpich_job.py, into mpich/NAME.RANK.mqrec.

MPI is mpich or an install prefix. MPIR_CVAR_NOLOCAL=1 sends everything through the netmod, and
MPIR_CVAR_ODD_EVEN_CLIQUES=1 only what passes between odd and even ranks.
"""

import sys
import tempfile
from pathlib import Path

from record import HERE, jobs, save

import mpich_job

if __name__ == "__main__":
    name, install, *variables = sys.argv[1:]
    mpi, env = jobs.Mpi(install), dict(variable.split("=", 1) for variable in variables)
    (HERE / "mpich").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, jobs.scripted(mpi, mpich_job.SIZE, mpich_job.SCRIPT, env=env) as job:
        job.settle()
        for rank, pid in job.pids.items():
            assert jobs.gdb(pid, f"mpi-record --source mpich {folder}/raw").returncode == 0
            save(f"mpich/{name}.{rank}", Path(folder), *([install] if "/" in install else []))
