"""What kind of wait each MPI function is."""

from __future__ import annotations

import functools
import re
from typing import Literal

Kind = Literal["receive", "send", "all", "any", "poll", "collective", "setup", "window", "finalize", "init", "local"]

_KINDS: dict[Kind, str] = {
    "receive": "Recv|Probe|Mprobe",
    "send": "[SR]?send|Send",
    "all": "Wait|Waitall|Sendrecv(_replace)?|Mrecv|Buffer_(detach|flush)|(Comm|Session)_(detach|flush)_buffer",
    "any": "Waitany|Waitsome",
    "poll": "Test(all|any|some)?|Im?probe|Request_get_status(_all|_any|_some)?|Parrived|Win_test",
    "collective": (
        "Barrier|Bcast|(All)?reduce|Reduce(_scatter(_block)?)?|Gatherv?|Allgatherv?|Scatterv?|Alltoall[vw]?|Scan|Exscan"
        "|Neighbor_(allgatherv?|alltoall[vw]?)"
    ),
    # Collectives that an MPI makes out of other ones.
    "setup": (
        r"Comm_(dup\w*|split\w*|create|create_group|create_from_group|free|spawn\w*|accept|connect|disconnect|join)"
        r"|Session_finalize|Intercomm_\w+|(Cart|Graph)_create|Cart_sub|Dist_graph_create\w*"
        r"|Win_(create(_dynamic)?|allocate\w*|free|fence)"
        r"|File_(open|close|sync|set_(view|size|atomicity|info)|preallocate|seek_shared|\w+_(all|ordered)(_begin|_end)?)"
    ),
    "window": r"Win_(lock\w*|unlock\w*|flush\w*|post|start|complete|wait)",
    "finalize": "Finalize",
    "init": "Init(_thread)?",
}


@functools.lru_cache(maxsize=1024)
def kind(function: str | None) -> Kind:
    """A call whose name is not known is taken for one that returns by itself."""
    return next((k for k, names in _KINDS.items() if re.fullmatch(f"MPI_({names})(_c)?", function or "")), "local")


@functools.lru_cache(maxsize=1024)
def waits_for_launcher(function: str | None) -> bool:
    """Whether part of the call goes through the launcher or a socket, where no queue shows it."""
    names = r"Comm_(spawn\w*|accept|connect|disconnect|join)|\w+_from_groups?|Session_finalize"
    return bool(re.fullmatch(f"MPI_({names})", function or ""))


def blocking_form(function: str) -> str:
    """ "MPI_Bcast" for MPI_Ibcast, MPI_Bcast_init and MPI_Bcast_c."""
    name = function.removesuffix("_c").removesuffix("_init")
    plain = "MPI_" + name.removeprefix("MPI_I").capitalize()
    return plain if kind(plain) == "collective" else name
