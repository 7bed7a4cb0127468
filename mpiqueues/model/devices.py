"""The calls in which a host thread waits for a GPU."""

from __future__ import annotations

import functools
import re

# Public entry points, by the interface that they belong to.
DEVICE_WAITS = {
    "CUDA": r"cuda((Device|Stream|Event|Thread)Synchronize|Memcpy(2D|3D|Peer|ToSymbol|FromSymbol)?|Free)(_pt[sd][zs])?"
    r"|cu((Ctx|Stream|Event)Synchronize|Memcpy([DHA]to[DHA])?|MemFree)(_v\d)?(_pt[sd][zs])?",
    "HIP": r"hip((Device|Stream|Event|Ctx)Synchronize|Memcpy(2D|3D|Peer|[DH]to[DH]|WithStream)?|Free)(_spt)?",
    "Level Zero": r"ze(CommandQueue|(Event|Fence|CommandList)Host)Synchronize",
    "OpenCL": r"cl(Finish|WaitForEvents|Enqueue(Read|Write|Map)(Buffer|BufferRect|Image))",
    "NCCL": r"nccl[A-Z][A-Za-z]+",  # RCCL has the same names.
}


@functools.lru_cache(maxsize=4096)
def interface_of(symbol: str | None) -> str | None:
    """Such as "CUDA"; None for any other function."""
    name = (symbol or "").partition("@")[0]
    return next((interface for interface, pattern in DEVICE_WAITS.items() if re.fullmatch(pattern, name)), None)
