"""Interpret what the MPICH reader found."""

from __future__ import annotations

from ..targets.target import Target
from . import partial, ucx
from .host import Walk
from .partial import Partial

SYMBOLS = ("MPII_Version_string", "PMPIX_Grequest_class_create")  # Every MPI of the family has one of them.


def interpret(walk: Walk, target: Target) -> Partial:
    found = partial.with_communicators(walk, target)
    return found._replace(process=ucx.with_sockets(found.process, walk, target))
