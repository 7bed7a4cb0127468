"""The table of our readers. Each is a folder under csrc, and a row here."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ..model import EVIDENCE_BY_SOURCE, Evidence, Source
from ..targets.target import STATE_SYMBOL, Target
from . import cm, mpich, partial, ucx
from .host import Walk
from .partial import Partial


class Reader(NamedTuple):
    name: Source  # Its library is libmpiqueues_NAME.so.
    applies: Callable[[Target], bool]  # A quick test. The library may still answer MQSX_ABSENT.
    evidence: Evidence  # What the queues mean, if this reader gave them.
    interpret: Callable[[Walk, Target], Partial] = partial.with_communicators  # The process may be running again.
    knows_the_mpi: bool = False  # It is asked about the process even if the user names another source.


def has_symbol(*names: str) -> Callable[[Target], bool]:
    return lambda target: any(target.symbol(name) is not None for name in names)


# In order of precedence; see merge.py.
READERS = (
    Reader("openmpi", has_symbol("ompi_mpi_comm_world"), EVIDENCE_BY_SOURCE["openmpi"], knows_the_mpi=True),
    Reader("tracker", has_symbol(STATE_SYMBOL), EVIDENCE_BY_SOURCE["tracker"]),
    Reader("mpich", has_symbol(*mpich.SYMBOLS), Evidence(shows_matching=True), mpich.interpret, knows_the_mpi=True),
    Reader("ucx", has_symbol("ompi_pml_ucx"), Evidence(shows_matching=True), ucx.interpret),
    Reader("cm", has_symbol("ompi_pml_cm"), Evidence(shows_matching=True), cm.interpret),
)
BY_NAME: dict[str, Reader] = {reader.name: reader for reader in READERS}
