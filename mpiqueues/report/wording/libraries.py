"""A hang inside a library, in the names and lines of the calls that the user made."""

from __future__ import annotations

from collections.abc import Sequence

from ...explain import libraries
from ...explain.libraries import Sides, Standing
from ...model import Call, Process, Wait, ranks
from ...proof.job import Job
from ..style import PLAIN
from .phrases import LONGEST_CAUSE, at, with_verb


def _place(standing: Standing) -> str:
    if not standing.own:
        return ""
    return at(standing.own[0]) or f" from {PLAIN.frame(standing.own[0])}"


def call(process: Process, mpi_call: Call) -> str:
    """Such as "MPI_Allreduce in VecNorm at solve.py:12"."""
    standing = libraries.standing(process) if mpi_call == process.call else Standing()
    if not standing.entry:
        return PLAIN.call(mpi_call)
    return f"{mpi_call.function or 'an MPI call'} in {standing.entry}{_place(standing)}"


def _users_call(job: Job, standing: Standing, rank: int, brevity: int) -> str:
    name = standing.entry or (job.processes[rank].call or Call()).function or "an MPI call"
    return (name if brevity < 2 else name.rpartition("::")[2]) + ("" if brevity else _place(standing))


def headline(job: Job, sides: Sides) -> str:
    """To fit one line, it leaves out the places, which the next lines give, and then the names' scopes."""
    forms = [_headline(job, sides, brevity) for brevity in range(3)]
    return next((form for form in forms if len(form) <= LONGEST_CAUSE), forms[-1])


def _headline(job: Job, sides: Sides, brevity: int) -> str:
    (odd, few), (usual, many) = sides.standings[0], sides.standings[-1]
    theirs, others = _users_call(job, odd, few[0], brevity), _users_call(job, usual, many[0], brevity)
    if len(sides.standings) == 1:
        rest = set(many).difference(sides.culprits)
        if not rest:
            return f"{with_verb(many, 'is', 'are')} stuck inside {others}"
        return f"{ranks.phrase(sides.culprits)} went another way than {ranks.phrase(rest)} inside {others}"

    def state(standing: Standing, members: list[int], users_call: str) -> str:
        if standing.has_left_script:
            return f"{with_verb(members, 'has', 'have')} left the script and gone on to {users_call}"
        return f"{with_verb(members, 'is', 'are')} in {users_call}"

    return f"{state(odd, few, theirs)}, while {state(usual, many, others)}"


def folded(job: Job, sides: Sides, waits: Sequence[Wait]) -> list[Wait]:
    """The ranks in one call of a library read as one, whatever they wait for among themselves."""
    result = list(waits)
    for standing, members in sides.standings if len(sides.standings) > 1 else ():
        inside = set(members)
        parts = [wait for wait in result if inside.issuperset(ranks.members(wait.ranks))]
        peers = ranks.as_set({peer for wait in parts for peer in ranks.members(wait.peers) if peer >= 0} - inside)
        if not standing.entry or len(parts) < 2 or not peers or any(wait.but or wait.any for wait in parts):
            continue
        functions = sorted({(job.processes[rank].call or Call()).function or "MPI" for rank in members})
        what = f"{standing.entry}{_place(standing)} waits for {ranks.phrase_ranges(peers)}, in {' or '.join(functions)}"
        whole = Wait(ranks.as_set(members), peers, what, in_cycle=any(wait.in_cycle for wait in parts))
        result[result.index(parts[0])] = whole
        result = [wait for wait in result if wait is whole or not inside.issuperset(ranks.members(wait.ranks))]
    return result
