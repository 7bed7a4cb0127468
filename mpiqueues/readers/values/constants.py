"""What the two binary interfaces fix. Tests compare these with each MPI's own mpi.h."""

from __future__ import annotations

from typing import Literal

Family = Literal["openmpi", "mpich"]

ANY_SOURCE: dict[Family, int] = {"openmpi": -1, "mpich": -2}
PROC_NULL: dict[Family, int] = {"openmpi": -2, "mpich": -1}
ANY_TAG = -1

# MPI 5's standard interface, in which the predefined handles are small numbers.
STANDARD_PREDEFINED_END = 0x1000
STANDARD_NULL = {"MPI_Comm": 0x100, "MPI_Group": 0x108, "MPI_Request": 0x180, "MPI_Datatype": 0x200}
STANDARD_COMMUNICATORS = {0x101: "MPI_COMM_WORLD", 0x102: "MPI_COMM_SELF"}


def _errors(runs: dict[int, str]) -> dict[int, str]:
    names = {first + i: f"MPI_ERR_{name}" for first, run in runs.items() for i, name in enumerate(run.split())}
    return {0: "MPI_SUCCESS", **names}


ERRORS: dict[Family, dict[int, str]] = {
    "openmpi": _errors(
        {
            1: """BUFFER COUNT TYPE TAG COMM RANK REQUEST ROOT GROUP OP TOPOLOGY DIMS ARG UNKNOWN TRUNCATE OTHER INTERN
                IN_STATUS PENDING ACCESS AMODE ASSERT BAD_FILE BASE CONVERSION DISP DUP_DATAREP FILE_EXISTS FILE_IN_USE
                FILE INFO_KEY INFO_NOKEY INFO_VALUE INFO IO KEYVAL LOCKTYPE NAME NO_MEM NOT_SAME NO_SPACE NO_SUCH_FILE
                PORT QUOTA READ_ONLY RMA_CONFLICT RMA_SYNC SERVICE SIZE SPAWN UNSUPPORTED_DATAREP
                UNSUPPORTED_OPERATION WIN""",
            68: "RMA_RANGE RMA_ATTACH RMA_FLAVOR RMA_SHARED",
            74: "PROC_ABORTED PROC_FAILED PROC_FAILED_PENDING REVOKED SESSION VALUE_TOO_LARGE",
        }
    ),
    "mpich": _errors(
        {
            1: """BUFFER COUNT TYPE TAG COMM RANK ROOT GROUP OP TOPOLOGY DIMS ARG UNKNOWN TRUNCATE OTHER INTERN
                IN_STATUS PENDING REQUEST ACCESS AMODE BAD_FILE CONVERSION DUP_DATAREP FILE_EXISTS FILE_IN_USE FILE INFO
                INFO_KEY INFO_VALUE INFO_NOKEY IO NAME NO_MEM NOT_SAME NO_SPACE NO_SUCH_FILE PORT QUOTA READ_ONLY
                SERVICE SPAWN UNSUPPORTED_DATAREP UNSUPPORTED_OPERATION WIN BASE LOCKTYPE KEYVAL RMA_CONFLICT RMA_SYNC
                SIZE DISP ASSERT""",
            55: "RMA_RANGE RMA_ATTACH RMA_SHARED RMA_FLAVOR",
            75: "SESSION PROC_ABORTED VALUE_TOO_LARGE",
        }
    ),
}
MPICH_ERROR_CLASS = 0x7F  # The other bits of a code lead to its message.

MPICH_NULL = {"MPI_Comm": 0x04000000, "MPI_Group": 0x08000000, "MPI_Datatype": 0x0C000000, "MPI_Request": 0x2C000000}
MPICH_COMMUNICATORS = {0x44000000: "MPI_COMM_WORLD", 0x44000001: "MPI_COMM_SELF"}
MPICH_GROUP_EMPTY = 0x48000000
# A basic datatype's handle is 0x4c00SSNN, with its size in SS. These are their names by NN.
MPICH_BASIC = 0x4C000000
MPICH_DATATYPES = {
    first + i: f"MPI_{name}"
    for first, run in {
        0x01: """CHAR UNSIGNED_CHAR SHORT UNSIGNED_SHORT INT UNSIGNED LONG UNSIGNED_LONG LONG_LONG_INT FLOAT DOUBLE
            LONG_DOUBLE BYTE WCHAR PACKED LB UB""",
        0x16: "2INT",
        0x18: """SIGNED_CHAR UNSIGNED_LONG_LONG CHARACTER INTEGER REAL LOGICAL COMPLEX DOUBLE_PRECISION 2INTEGER 2REAL
            DOUBLE_COMPLEX 2DOUBLE_PRECISION""",
        0x27: "REAL4 COMPLEX8 REAL8 COMPLEX16 REAL16 COMPLEX32 INTEGER1",
        0x2F: "INTEGER2 INTEGER4 INTEGER8",
        0x33: """CXX_BOOL CXX_FLOAT_COMPLEX CXX_DOUBLE_COMPLEX CXX_LONG_DOUBLE_COMPLEX INT8_T INT16_T INT32_T INT64_T
            UINT8_T UINT16_T UINT32_T UINT64_T C_BOOL C_FLOAT_COMPLEX C_DOUBLE_COMPLEX C_LONG_DOUBLE_COMPLEX AINT
            OFFSET COUNT""",
    }.items()
    for i, name in enumerate(run.split())
}
MPICH_PAIRS = {
    0x8C000000 + i: f"MPI_{name}_INT" for i, name in enumerate(("FLOAT", "DOUBLE", "LONG", "SHORT", "LONG_DOUBLE"))
}
