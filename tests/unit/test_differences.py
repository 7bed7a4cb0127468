"""Which variables are said to tell the last rank from the others."""

import pytest

from mpiqueues.explain import differences
from mpiqueues.model import Frame, Scope, Variable


@pytest.mark.parametrize(
    ("values", "details", "is_telling"),
    [
        ("64 64 64 0", {}, True),
        ("64 65 64 0", {}, True),
        ("1.5 1.5 1.5 nan", {}, True),
        ("64 0 64 0", {}, False),
        ("10 20 30 0", {"tested": 9}, False),
        ("64 0", {"tested": 9}, True),
        ("64 0", {}, False),
        ("0 1", {"tested": 9}, False),  # The rank itself.
        ("0 0 0 32766", {}, False),
        ("0 0 0 32766", {"tested": 9}, True),
        ("0 0 0 140737488346112", {"tested": 9}, False),
        ("0 0 0 6.9533558e-310", {}, False),
        ("3 3 3 0", {"lent": True}, False),
    ],
)
def test_values(values, details, is_telling):
    frame = Frame("main", "a.c", 10)
    scopes = {rank: [Scope(frame, (Variable("n", value, **details),))] for rank, value in enumerate(values.split())}
    assert bool(differences.find(scopes, {len(scopes) - 1})) == is_telling
