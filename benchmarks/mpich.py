"""mpich.py [INSTALL]: `mpiqueues show` on 64 live, deadlocked ranks of MPICH, beside the same job on Open MPI's ob1."""

from __future__ import annotations

import sys

from ucx import RANKS, measure

from measure import jobs, verdict


def main() -> None:
    install = jobs.Mpi(sys.argv[1]) if sys.argv[1:] else jobs.MPICH
    ob1, mpich = measure(jobs.OPENMPI, "openmpi"), measure(install, "mpich")
    for name, (wall, cpu, pause) in (("ob1", ob1), ("MPICH", mpich)):
        print(f"{name}, {RANKS} ranks: show {wall:.2f} s, {cpu:.2f} s of CPU; a rank's pause {1e3 * pause:.1f} ms")
    verdict("show on MPICH against ob1", f"{mpich[0] / ob1[0]:.2f} times", "at most 1.5", mpich[0] <= 1.5 * ob1[0])
    verdict("an ordinary rank's pause", f"{1e3 * mpich[2]:.1f} ms", "under 10", mpich[2] < 0.010)


if __name__ == "__main__":
    main()
