"""mpich.py [INSTALL]: `mpiqueues show` on up to 64 live, deadlocked ranks of MPICH, beside the same job on ob1."""

from __future__ import annotations

import sys

from ucx import compare_with_ob1

from measure import jobs


def main() -> None:
    install = jobs.Mpi(sys.argv[1]) if sys.argv[1:] else jobs.MPICH
    compare_with_ob1("MPICH", "on", install, "mpich")


if __name__ == "__main__":
    main()
