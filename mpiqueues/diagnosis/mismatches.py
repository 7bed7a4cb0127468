"""Near misses: a message that a stuck receive would have taken but for one part of its envelope."""

from __future__ import annotations

from typing import NamedTuple

from ..model import Operation
from ..views.style import PLAIN
from .blockages import Awaited, Blockage
from .index import Index, View
from .ledger import UNDER_WAY, Ledger, Stray

MOST_RECEIVES, MOST_STRAYS = 16, 256  # For each rank.


class NearMiss(NamedTuple):
    kind: str
    awaited: Awaited
    stray: Stray
    but: str


def _difference(view: View, op: Operation, stray: Stray) -> str | None:
    same = (stray.view is view, op.world_peer in (stray.source, "any"), op.tag in (stray.tag, "any"))
    kinds = {
        (True, True, False): "tag-mismatch",
        (False, True, True): "communicator-mismatch",
        (True, False, True): "source-mismatch",
    }
    return kinds.get(same)


def _describe(kind: str, view: View, stray: Stray) -> str:
    details = [f"{stray.bytes} bytes"] if stray.bytes is not None else []
    details += [f"at {PLAIN.place(stray.site)}"] if stray.site and stray.site.file else []
    message = f"tag {stray.tag}" + (f" ({', '.join(details)})" if details else "")
    if stray.view.rank != view.rank:
        return f"rank {stray.source} sent {message} to rank {stray.view.rank}, where it is waiting unreceived"
    if kind == "source-mismatch":
        return f"it was rank {stray.source} that sent {message}, which is waiting unreceived"
    same_name = " (another of that name)" if stray.view.comm.label == view.comm.label else ""
    where = f" on {stray.view.comm.label}{same_name}" if kind == "communicator-mismatch" else ""
    return f"rank {stray.source} sent {message}{where}, which is waiting unreceived"


class Mismatches:
    def __init__(self, index: Index, ledger: Ledger, stuck: set[int]) -> None:
        """Unreceived messages are normal on a rank that is still going, so only `stuck` ranks' count."""
        self._to: dict[int, list[Stray]] = {}
        self._from: dict[tuple[object, int, int], Stray] = {}
        for rank in stuck:
            for view in index.views[rank]:
                for stray in ledger.strays(view):
                    self._add(stray)
                if view.process.source == "vendor":  # With no unexpected queue, a pending send stands in.
                    for op in view.comm.sends or ():
                        to = view.shared.views.get(op.world_peer) if isinstance(op.world_peer, int) else None
                        if to and op.state == "pending" and isinstance(op.tag, int):
                            self._add(Stray(to, rank, op.tag, op.bytes))

    def _add(self, stray: Stray) -> None:
        self._to.setdefault(stray.view.rank, []).append(stray)
        self._from.setdefault((stray.view.shared, stray.source, stray.tag), stray)

    def find(self, rank: int, blockage: Blockage) -> NearMiss | None:
        if not self._from:
            return None
        strays = self._to.get(rank, [])[:MOST_STRAYS]
        found = []
        receives = [item for item in blockage.awaited if item.queue == "receives" and item.doubt != UNDER_WAY]
        for item in receives[:MOST_RECEIVES]:
            view, op = item.view, item.op
            if view is None or op is None or op.internal:
                continue
            found += [(kind, item, stray) for stray in strays if (kind := _difference(view, op, stray))]
            if isinstance(op.world_peer, int) and isinstance(op.tag, int):
                elsewhere = self._from.get((view.shared, op.world_peer, op.tag))
                found += [("source-mismatch", item, elsewhere)] if elsewhere and elsewhere.view is not view else []
        if not found:
            return None
        # A message of the expected length is the likeliest to have been meant.
        kind, item, stray = max(
            found, key=lambda entry: entry[1].op is not None and entry[1].op.bytes == entry[2].bytes
        )
        return NearMiss(kind, item, stray, _describe(kind, item.view or stray.view, stray))
