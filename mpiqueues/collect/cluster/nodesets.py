"""Host names from one of ClusterShell's node sets, such as node[01-64]."""

from __future__ import annotations

import math
import re

from ...errors import Error
from . import hosts

try:
    from ClusterShell.NodeSet import NodeSet, NodeSetException
    from ClusterShell.NodeUtils import GroupResolverError, GroupSourceError
except ImportError:
    raise Error("--hosts takes ClusterShell; install it (pip install ClusterShell), or use --hostfile") from None


def _size_of(term: str) -> int:
    """At most, and without making the names."""
    return math.prod(
        sum(abs(int(last or first) - int(first)) + 1 for first, last in re.findall(r"(\d+)(?:-(\d+))?", ranges))
        for ranges in re.findall(r"\[(.*?)\]", term)
    )


def expand(pattern: str) -> list[str]:
    try:
        if any(_size_of(term) > 10 * hosts.MOST_HOSTS for term in re.findall(r"(?:\[.*?\]|[^,!&^])+", pattern)):
            raise Error(f"{pattern!r} names too many hosts; name from 1 to {hosts.MOST_HOSTS:,}")
        nodes = NodeSet(pattern)
    except (NodeSetException, GroupResolverError, GroupSourceError, ValueError) as error:
        raise Error(f"{pattern!r} is not a node set ({error}); write it like node[01-64],login1") from None
    if not 0 < len(nodes) <= hosts.MOST_HOSTS:
        raise Error(f"{pattern!r} names {len(nodes):,} hosts; name from 1 to {hosts.MOST_HOSTS:,}")
    return hosts.checked(nodes)
