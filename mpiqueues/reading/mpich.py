"""Interpret what the MPICH reader found."""

from __future__ import annotations

from . import partial, ucx
from .host import Walk
from .partial import Partial
from .target import Target

VERSION_SYMBOL = "MPII_Version_string"


def interpret(walk: Walk, target: Target) -> Partial:
    found = partial.with_communicators(walk, target)
    return found._replace(process=ucx.with_sockets(found.process, walk, target))
