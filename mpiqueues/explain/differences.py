"""The variables whose values tell the culprits from the other ranks. They explain a hang, and never prove one."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Mapping, Sequence

from .. import codec
from ..base.architectures import AARCH64, X86_64
from ..model import Difference, Frame, Process, Scope, Snapshot, Value, Variable, ranks
from ..proof import folding

MAX_CULPRITS, MAX_OTHERS = 4, 12  # The ranks that are read.
MAX_PYTHON_CULPRITS, MAX_PYTHON_OTHERS = 2, 4  # Each of these takes a process of its own.
MAX_VALUES = 3  # Among the others.
MAX_DIFFERENCES = 12
# Fortran's bindings set these only as a call returns.
ERROR_CODES = ("ierr", "ierror", "mpierr", "mpi_err")
# What an address looks like in memory that was never set: whole, and its upper half in a program or a library.
ADDRESSES = (range(1 << 40, 1 << 48), *X86_64.upper_halves, *AARCH64.upper_halves)
LARGEST_USUAL, SMALLEST_USUAL = 1e8, 1e-30

Scopes = Mapping[int, Sequence[Scope]]  # By rank, each innermost first.
Key = tuple["str | None", "str | None", str, "int | None"]
Sighting = tuple[int, Frame, Variable]  # With how many frames lie within its own.


def _spread(indices: list[int], most: int) -> list[int]:
    if len(indices) <= most:
        return indices
    return [indices[step * (len(indices) - 1) // (most - 1)] for step in range(most)]


def sample(report: Snapshot) -> list[Process]:
    """The ranks whose variables are worth reading: none unless some stand out from others."""
    processes, culprits = report.processes, set(report.diagnosis.culprits if report.diagnosis else ())
    if not culprits:
        return []
    world_ranks = folding.world_ranks(processes)
    is_readable = folding.each(processes, lambda process: process.threads and process.world_rank is not None)
    readable = list(itertools.compress(range(len(processes)), is_readable))
    odd = [index for index in readable if world_ranks[index] in culprits]
    others = [index for index in readable if world_ranks[index] not in culprits]
    if not odd or not others:
        return []
    chosen = _spread(odd, MAX_CULPRITS) + _spread(others, MAX_OTHERS)
    if any(thread.python for thread in processes[others[0]].threads):
        chosen = _spread(odd, MAX_PYTHON_CULPRITS) + _spread(others, MAX_PYTHON_OTHERS)
    return [processes[index] for index in chosen]


def _key(frame: Frame, variable: Variable) -> Key:
    return frame.function, frame.file, variable.name, variable.declared


def _looks_unset(value: str, is_tested: bool) -> bool:
    """A variable that a condition has used is given the benefit of more doubt."""
    try:
        size = abs(float(value))
    except ValueError:
        return False
    if not math.isfinite(size) or size == 0:
        return False
    if size < SMALLEST_USUAL or int(size) in ADDRESSES[0]:
        return True
    return not is_tested and (size > LARGEST_USUAL or any(int(size) in span for span in ADDRESSES))


def _values(seen: Mapping[int, Sighting], members: Collection[int]) -> tuple[Value, ...]:
    holders: dict[str, list[int]] = {}
    for rank in members:
        holders.setdefault(seen[rank][2].value, []).append(rank)
    return tuple(Value(text, ranks.as_set(group)) for text, group in holders.items())


def _difference(seen: Mapping[int, Sighting], culprits: Collection[int]) -> Difference | None:
    odd, others = [rank for rank in seen if rank in culprits], [rank for rank in seen if rank not in culprits]
    if not odd or not others:
        return None
    theirs, usual = _values(seen, odd), _values(seen, others)
    variables = [variable for _, _, variable in seen.values()]
    tested = next((seen[rank][2].tested for rank in (*others, *odd) if seen[rank][2].tested), None)
    if {value.text for value in theirs} & {value.text for value in usual} or max(len(theirs), len(usual)) > MAX_VALUES:
        return None
    if all(variable.value == str(rank) for rank, (_, _, variable) in seen.items()):
        return None
    # Between just two ranks, every difference is one on every rank. There, a condition on it must speak for it.
    if len(usual) == len(others) and (len(others) > 1 or not (tested or len(theirs) < len(odd))):
        return None
    if not tested and any(variable.lent or variable.name in ERROR_CODES for variable in variables):
        return None
    if any(_looks_unset(value.text, bool(tested)) for value in (*theirs, *usual)):
        return None
    frame = seen[odd[0]][1]
    return Difference(variables[0].name, Frame(frame.function, frame.file, tested), theirs, usual)


def _weight(difference: Difference, seen: Mapping[int, Sighting]) -> tuple[object, ...]:
    """Lowest for one in a condition just above the ranks' lines, on which all the others agree."""
    lines = [(frame.line or 0, variable.tested or variable.named) for _, frame, variable in seen.values()]
    distance = min((abs(line - named) for line, named in lines if named), default=math.inf)
    depth = min(depth for depth, _, _ in seen.values())
    return difference.place.line is None, distance == math.inf, len(difference.others), depth, distance


def find(scopes: Scopes, culprits: Collection[int]) -> dict[Key, Difference]:
    """Most telling first."""
    sightings: dict[Key, dict[int, Sighting]] = {}
    for rank in sorted(scopes):
        for depth, scope in enumerate(scopes[rank]):
            for variable in scope.variables:
                sightings.setdefault(_key(scope.frame, variable), {}).setdefault(rank, (depth, scope.frame, variable))
    found = {key: difference for key, seen in sightings.items() if (difference := _difference(seen, culprits))}
    in_order = sorted(found, key=lambda key: (_weight(found[key], sightings[key]), key[2]))
    # A member or a global may be seen from several frames.
    unique = {(found[key].name, found[key].culprits, found[key].others): key for key in reversed(in_order)}
    return {key: found[key] for key in [key for key in in_order if key in unique.values()][:MAX_DIFFERENCES]}


def only(scopes: Sequence[Scope], keys: Collection[Key]) -> tuple[Scope, ...]:
    """A report keeps no more of a program's data than it shows."""
    return tuple(
        codec.replace(scope, variables=tuple(v for v in scope.variables if _key(scope.frame, v) in keys))
        for scope in (scopes if keys else ())
    )
