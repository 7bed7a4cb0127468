"""Which type signatures agree, and the file of findings to ignore."""

import pytest

from mpiqueues.errors import Error
from mpiqueues.explain.check import datatypes, ignore
from mpiqueues.explain.check.journal import Signature
from mpiqueues.launch.watchdog import check
from mpiqueues.model import Frame

INT, FLOAT, DOUBLE = ("MPI_INT", 4, 1), ("MPI_FLOAT", 4, 1), ("MPI_DOUBLE", 8, 1)
PLACE = Frame("solver::exchange(int)", "/src/old code/halo.c", 48, "/build/libsolver.so.2")


@pytest.mark.parametrize(
    ("sent", "received", "length", "offset"),
    [
        ([INT], [("MPI_INTEGER", 4, 1)], 8, None),
        ([("MPI_LONG", 8, 1)], [("MPI_UINT64_T", 8, 1)], 8, None),
        ([("MPI_2INT", 8, 1)], [INT], 8, None),
        ([("MPI_2DOUBLE_PRECISION", 16, 1)], [("MPI_COMPLEX16", 16, 1)], 32, None),
        ([("MPI_FLOAT_INT", 8, 1)], [FLOAT, INT], 80, None),
        ([INT, ("MPI_BYTE", 1, 8)], [INT, DOUBLE], 24, None),
        ([INT], [INT, DOUBLE], 4, None),
        ([INT], [INT, DOUBLE], 8, 4),
        ([INT], [("MPI_LONG", 8, 1)], 8, 0),
        ([INT], [("MPI_CHAR", 1, 1)], 4, 0),
        ([("MPI_DOUBLE_INT", 12, 1)], [DOUBLE], 12, 8),
        ([INT, DOUBLE], [INT, DOUBLE, ("MPI_INT", 4, 3)], 24, 16),
    ],
)
def test_where_signatures_first_differ(sent, received, length, offset):
    difference = datatypes._difference(Signature(tuple(sent), False), Signature(tuple(received), False), length)
    assert (difference and difference[2]) == offset


def rules(folder, text):
    (folder / "known").write_bytes(text.encode())
    return ignore.load(str(folder / "known"))


@pytest.mark.parametrize(
    ("line", "is_ignored"),
    [
        ("type-mismatch", True),
        ("\ufeffType-Mismatch:\thalo.c:48  # known\r\n", True),
        ("type-mismatch, halo.c:40-50", True),
        ('* "old code/*.c"', True),
        ("* libsolver.so*", True),
        ("* solver::exchange", True),
        ("type-mismatch halo.c:4", False),
        ("type-mismatch alo.c", False),
        ("buffer-misuse halo.c", False),
        ("# type-mismatch", False),
    ],
)
def test_what_a_line_ignores(line, is_ignored, tmp_path):
    assert any(rule.ignores("type-mismatch", [PLACE]) for rule in rules(tmp_path, line)) == is_ignored


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("halo.c:48", "line 1: 'halo.c:48' is not a kind of finding; start the line with"),
        ("\n* halo.c 48", "line 2: '48' follows the place"),
        ("* halo.c:forty", "is not a file, FILE:LINE"),
        ("* halo.c:9-1", "names no line"),
        ('* "halo.c', "closing quotation"),
        ("*\0", "must be text in UTF-8"),
    ],
)
def test_a_bad_line_is_named(line, message, tmp_path):
    with pytest.raises(Error, match=message):
        rules(tmp_path, line)


@pytest.mark.parametrize(
    ("text", "unmatched"),
    [
        ("missing-finalize\n*\n", None),
        ("# Ours\nhandle-leak\nmissing-finalize\n", "line 2"),
        ("handle-leak\nmissing-finalize halo.c\n*\nhandle-leak\n", "lines 1-2,4"),
    ],
)
def test_the_lines_that_match_nothing_are_named_in_one_note(text, unmatched, tmp_path):
    """The one rank has made no error but to leave out MPI_Finalize."""
    (folder := tmp_path / "journals").mkdir()
    assert len(check.report(str(folder), rules(tmp_path, text)).diagnosis.limits) == 1  # That nothing was checked.
    (folder / "rank-0.0").write_text("mpiqueues journal 2\nprocess 1 0 1 1|host\nlast 0 0\nend 2 0 0 0 0 0 0\n")
    diagnosis = check.report(str(folder), rules(tmp_path, text)).diagnosis
    said = [note.partition(";")[0] for note in diagnosis.limits]
    assert said == ([f"note: {unmatched} of the --ignore file matched no finding"] if unmatched else [])
    assert not diagnosis.findings
