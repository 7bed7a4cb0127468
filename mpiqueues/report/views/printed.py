"""What `mpiqueues print` prints."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from ...base import demangle
from ...base.text import plural
from ...explain import printed
from ...explain.printed import Group
from ...model import ranks
from ..style import Style

SCHEMA = 1
MAX_ROWS = 12


def as_json(groups: Sequence[Group], problems: Sequence[str]) -> dict[str, Any]:
    def described(group: Group) -> dict[str, Any]:
        details = {"reason": group.reason, "function": group.function}
        return {"ranks": group.ranks, "value": group.value, **{key: text for key, text in details.items() if text}}

    return {"schema": SCHEMA, "groups": list(map(described, groups)), **({"problems": problems} if problems else {})}


def _on(group: Group) -> str:
    return f"{group.value} on {ranks.phrase(group.ranks)}"


def _function(name: str, style: Style) -> str:
    return style(demangle.short(name), "function")


def render(
    expression: str, groups: Sequence[Group], problems: Sequence[str], style: Style, everything: bool
) -> Iterator[str]:
    read = [group for group in groups if group.value is not None]
    functions = {group.function for group in read}
    where = f", in {_function(read[0].function, style)}" if len(functions) == 1 and read[0].function else ""
    yield f"{style(expression, 'variable')}{where}:"
    odd = printed.odd_ones(read)
    by_interest = sorted(groups, key=lambda group: (group.value is not None, group not in odd, -len(group.ranks)))
    shown = sorted(groups if everything else by_interest[:MAX_ROWS], key=lambda group: group.ranks[0])
    labels = [ranks.phrase(group.ranks) for group in shown]
    width = min(max(map(len, labels)), 24)
    for label, group in zip(labels, shown):
        if group.value is None:
            value = style(f"unknown: {group.reason}", "metadata")
        else:
            value = style(group.value, "highlight" if group in odd else "")
        inside = f"  (in {_function(group.function, style)})" if group.function and not where else ""
        yield f"  {label:<{width}}  {value}{inside}"
    if len(shown) < len(groups):
        yield f"  ... and {plural(len(groups) - len(shown), 'more value')} (--all shows them)"
    if bounds := printed.extremes(read):
        yield style(f"least {_on(bounds[0])}; greatest {_on(bounds[1])}")
    if members := [rank for group in odd for rank in group.ranks]:
        yield f"odd {'ones' if members[1:] else 'one'} out: {ranks.phrase(members)}"
    yield from (style(problem, "metadata") for problem in problems)
