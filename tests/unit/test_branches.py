"""The condition at which two sides parted, from source alone, and what is shown of its values."""

import pytest

from mpiqueues.base import demangle
from mpiqueues.explain.branch import candidates, differences, names, syntax
from mpiqueues.explain.branch.candidates import Step
from mpiqueues.model import Frame, Scope, Variable

# A comment `A:f` marks the line at which the first side stands in `f`, and `B:f` the second's; `both:f` is theirs.
# `main` is the outer frame. `@kind` marks the condition, with what the first side did there.
SOURCES = {
    "else.c": """int main() {
        if (ready) {
            if (n > 0) {  // @split
                sum();  // A:main
            } else if (n < 0)
                gather();  // B:main
        }}""",
    "switch.c": """int main() {
        switch (mode) {  // @split
        case 1: sum(); break;  // B:main
        default: gather();  // A:main
        }}""",
    "return.c": """void f(int n) {
        if (n == 0)  // @jumped
            return;
        sum();  // B:f
    }
    int main() {
        f(3);  // B:main
        barrier();  // A:main
    }""",
    "break.cc": """int main() {
        for (;;) {
            sum();  // B:main
            if (error < limit)  // @left
                break;
        }
        barrier();  // A:main
    }""",
    "counted.c": """int main() {
        for (int i = 0; i < most; i++) {
            sum();  // B:main
            if (error < limit)  // @left
                break;
        }
        barrier();  // A:main
    }""",
    "continue.py": """for block in blocks:
        barrier()  # A:main
        if not block.cells:  # @jumped
            continue
        total(block)  # B:main
    """,
    "elif.py": """if a:\n    pass\nelif b:  # @split\n    one()  # A:main\nelse:\n    two()  # B:main\n""",
    "macro.C": """int main() {
        forAll(patches, i) {  // @stayed
            reduce();  // A:main
        }
        barrier();  // B:main
    }""",
    "cycle.f90": """program main
      do i = 1, n
        call barrier()  ! A:main
        if (mask(i) == 0) cycle  ! @jumped
        call total(i)  ! B:main
      end do
    end program""",
    "fixed.f": """      PROGRAM MAIN
C     IF (THIS IS A COMMENT) THEN
      IF (N .GT. 0  ! @took
     &    .AND. M .GT. 0) THEN
        CALL TOTAL(N)  ! A:main
      ENDIF
      CALL SYNC  ! B:main
      END
""",
}


def line_with(source, mark):
    return next((number for number, line in enumerate(source.split("\n"), 1) if mark in line), None)


def trail(path, source, side):
    lines = {name: line_with(source, f"{side}:{name}") for name in ("main", "f")}
    inner = "f" if lines["f"] else None
    return tuple(
        Step(Frame(name, str(path), line), inner if name == "main" else None) for name, line in lines.items() if line
    )


@pytest.mark.parametrize("name", SOURCES)
def test_the_condition_is_found(name, tmp_path):
    source, path = SOURCES[name], tmp_path / name
    path.write_text(source)
    found, *others = candidates.between(trail(path, source, "A"), trail(path, source, "B"))
    assert len(others) == (name == "counted.c")
    assert found.place.line == line_with(source, f"@{found.kind}")


def test_the_loop_of_a_rank_that_goes_on_for_ever(tmp_path):
    source = """void f() {
        while (error > limit)  // @loops
            for (int i = 0; i < n; i++)
                relax(i);  // A:f
    }
    int main() {
        while (!done) {
            f();  // A:main
            barrier();  // B:main
        }}"""
    (path := tmp_path / "loop.c").write_text(source)
    (found,) = candidates.loops(trail(path, source, "A"), trail(path, source, "B"))
    assert found.place.line == line_with(source, "@loops")


def site_in(path, source):
    path.write_text(source)
    return syntax.site(Frame("f", str(path), line_with(source, "HERE")), None)


def test_only_what_every_way_has_set_counts_as_set(tmp_path):
    source = """void f() {
        int first = 1, assigned, maybe, never, received, posted;
        assigned = 2;
        if (first) maybe = 3;
        MPI_Bcast(&received, 1);
        MPI_Irecv(&posted, 1);
        int result = wait();  // HERE
        never = 4;
    }"""
    found = names.surely_set(site_in(tmp_path / "set.c", source), False)
    assert {name for name in found if name.isidentifier()} == {"first", "assigned", "received"}


def test_what_a_condition_names(tmp_path):
    source = 'void f() { if (grid->n[k] > abs(low) && !strcmp(mode, "x") || rand() % 2)\n g(); // HERE\n}'
    (guard,) = syntax.guards(site_in(tmp_path / "names.c", source))
    assert names.named_in(guard.condition, False) == [
        ("grid->n[k]", True, False), ("k", True, False), ("low", True, False), ("mode", False, True),
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("file", "source", "is_compared"),
    [
        ("a.py", 'if word == "x":\n  g()  # HERE', True),
        ("a.f90", "program p\nif (trim(word) .EQ. 'x') then\ncall g() ! HERE\nend if\nend", True),
        ("a.py", 'if word or "x":\n  g()  # HERE', False),
        ("a.py", 'if log_in(word, "x"):\n  g()  # HERE', False),
        ("a.py", 'if word + "x" == other:\n  g()  # HERE', False),
    ],
)
def test_a_string_is_let_out_only_by_a_comparison(tmp_path, file, source, is_compared):
    (guard,) = syntax.guards(site_in(tmp_path / file, source))
    named = {each.expression: each.meets_literal for each in names.named_in(guard.condition, file == "a.f90")}
    assert named["word"] == is_compared


@pytest.mark.parametrize(
    ("values", "is_telling"),
    [
        ("64 64 64 0", True),
        ("64 65 64 0", True),
        ("1.5 1.5 nan", True),
        ("64 0 64 0", False),
        ("10 20 30 0", False),
        ("64 0", False),
    ],
)
def test_which_local_variables_stand_out(values, is_telling):
    frame = Frame("main", "a.c", 10)
    scopes = {rank: [Scope(frame, (Variable("n", value, 3),))] for rank, value in enumerate(values.split())}
    assert bool(list(differences.among_locals(scopes, {len(scopes) - 1}, ()))) == is_telling


def test_what_may_be_left_on_the_stack_is_not_shown():
    scopes = {rank: [Scope(Frame("main", "a.c", 10), (Variable("n", str(rank // 2), 3, True),))] for rank in range(3)}
    assert not list(differences.among_locals(scopes, {2}, ()))


@pytest.mark.parametrize(
    ("name", "short"),
    [
        ("void Foam::reduce<double, Foam::sumOp<double> >(double&, Foam::sumOp<double> const&, int)", "Foam::reduce"),
        ("Grid<3>::operator<<(int) const", "Grid::operator<<"),
        ("(anonymous namespace)::drain()", "drain"),
        ("main::{lambda(int)#1}::operator()(int) const", "main::{lambda#1}::operator()"),
        ("relax(int) (OpenMP region)", "relax (OpenMP region)"),
        ("mesh::relax (OpenMP region)", "mesh::relax (OpenMP region)"),
        ("<module>", "<module>"),
        ("Model.<listcomp>", "Model.<listcomp>"),
        ("std::vector<int> gather<int>(int)", "gather"),
    ],
)
def test_short_names(name, short):
    assert demangle.short(name) == short
