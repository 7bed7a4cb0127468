"""Compare values between two sides, and keep back what must not be shown."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from ...model import Difference, Frame, Scope, Value, Variable, ranks
from ...targets import sources
from . import names, syntax

MAX_VALUES = 3  # On one side, for a variable that no condition names.
NOT_FINITE = ("nan", "inf", "-inf")
HIDDEN = re.compile(r"string \d+")

Scopes = Mapping[int, Sequence[Scope]]  # By rank, each innermost first.


def is_fortran(place: Frame) -> bool:
    return sources.language(place.file) == "fortran"


def is_surely_set(variable: Variable, place: Frame) -> bool:
    """By the compiler's word, or else by the source."""
    site = syntax.site(place, None) if variable.unset else None
    return not variable.unset or bool(site and names.roots(variable.name) <= names.surely_set(site, is_fortran(place)))


def _shown(values: Mapping[int, str], place: Frame, meets_literal: bool) -> dict[int, str]:
    """A string may be a secret, unless it stands in the source or is compared with one that does.

    Each of the others is given a number, which tells only which ranks have the same.
    """
    hidden: dict[str, str] = {}
    shown = dict(values)
    for rank, text in values.items():
        if text == '""':
            shown[rank] = "empty"
        elif text.startswith('"') and not meets_literal:
            whole = json.loads(text.removesuffix("..."))
            if not any(quote + whole + quote in sources.text(place.file) for quote in "\"'"):
                shown[rank] = hidden.setdefault(text, f"string {len(hidden) + 1}")
    return shown


def _values(seen: Mapping[int, str], members: Collection[int]) -> tuple[Value, ...]:
    holders: dict[str, list[int]] = {}
    for rank in sorted(members):
        holders.setdefault(seen[rank], []).append(rank)
    return tuple(Value(text, ranks.as_set(group)) for text, group in holders.items())


def compared(
    name: str, place: Frame, seen: Mapping[int, str], side: Collection[int], meets_literal: bool = False
) -> Difference:
    shown = _shown(seen, place, meets_literal)
    odd = {rank for rank in seen if rank in side}
    return Difference(name, place, _values(shown, odd), _values(shown, seen.keys() - odd))


def differs(difference: Difference) -> bool:
    theirs, usual = ({value.text for value in values} for values in (difference.culprits, difference.others))
    return bool(theirs and usual) and theirs.isdisjoint(usual)


def is_rank(difference: Difference) -> bool:
    """Whether it only repeats each rank's number."""
    values = (*difference.culprits, *difference.others)
    return len(values) > 1 and all([value.text] == list(map(str, ranks.members(value.ranks))) for value in values)


def sets_apart(difference: Difference) -> bool:
    return differs(difference) and not is_rank(difference)


def _is_telling(difference: Difference) -> bool:
    """Many variables differ on every rank. One stands out only where the others agree, which takes two of them."""
    if not sets_apart(difference):
        return False
    agree = any(ranks.count(value.ranks) > 1 for value in (*difference.culprits, *difference.others))
    if len(difference.others) > 1 and all(ranks.count(value.ranks) == 1 for value in difference.others):
        return False
    return agree and max(len(difference.culprits), len(difference.others)) <= MAX_VALUES


def among_locals(scopes: Scopes, side: Collection[int], asked: Collection[str]) -> Iterator[Difference]:
    """Innermost first. `asked` are the expressions that are no variables of the frames."""
    seen: dict[tuple[Frame, str, int | None], dict[int, tuple[Variable, Frame]]] = defaultdict(dict)
    for rank in sorted(scopes, key=lambda rank: rank not in side):
        for scope in scopes[rank]:
            function = Frame(scope.frame.function, scope.frame.file)
            for variable in scope.variables:
                if variable.declared and (variable.name.isidentifier() or variable.name not in asked):
                    seen[function, variable.name, variable.declared].setdefault(rank, (variable, scope.frame))
    for (function, name, _), by_rank in seen.items():
        values = {rank: variable.value for rank, (variable, _) in by_rank.items()}
        if len(set(values.values())) == 1:
            continue
        difference = compared(name, function, values, side)
        if _is_telling(difference) and all(is_surely_set(*each) for each in set(by_rank.values())):
            yield difference


def not_finite(scopes: Scopes, side: Collection[int], place: Frame) -> set[str]:
    """The variables of one function that are NaN or infinite on one side."""
    frames = (scope for rank in scopes if rank in side for scope in scopes[rank])
    variables = (each for scope in frames if scope.frame.function == place.function for each in scope.variables)
    return {variable.name for variable in variables if variable.value in NOT_FINITE and variable.name.isidentifier()}


def kept(rank: int, scopes: Sequence[Scope], differences: Sequence[Difference]) -> tuple[Scope, ...]:
    """A report keeps no more of a program's data than it shows."""
    shown = {
        (each.place.function, each.name): value.text
        for each in differences
        for value in (*each.culprits, *each.others)
        if rank in ranks.members(value.ranks)
    }

    def with_shown(scope: Scope) -> Scope:
        named = ((each, shown.get((scope.frame.function, each.name))) for each in scope.variables)
        return Scope(scope.frame, tuple(Variable(v.name, text, v.declared) for v, text in named if text is not None))

    return tuple(map(with_shown, scopes)) if shown else ()
