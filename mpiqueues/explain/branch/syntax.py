"""The control flow of C, C++, Fortran and Python source, from tree-sitter's trees. The grammars share most names."""

from __future__ import annotations

import functools
import importlib
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from ...base.patterns import lazy
from ...model import Frame
from ...targets import sources

if TYPE_CHECKING:
    from tree_sitter import Node

FUNCTIONS = (
    "function_definition",
    "lambda_expression",
    "lambda",
    "subroutine",
    "function",
    "program",
    "module_procedure",
)
CALLS = ("call_expression", "call", "subroutine_call")
BRANCHES = ("if_statement", "elif_clause", "elseif_clause", "conditional_expression")
ALTERNATIVES = ("else_clause", "elif_clause", "elseif_clause")
CASES = ("case_statement", "case_clause")
SWITCHES = ("switch_statement", "select_case_statement", "match_statement")
LOOPS = ("while_statement", "do_statement", "for_statement", "for_range_loop")  # Where they have a body.
JUMPS = ("return_statement", "break_statement", "continue_statement", "goto_statement", "keyword_statement")
JUMP_WORD = lazy(r"(?i)return|break|exit|continue|cycle|go")
FIXED_FORM, FIXED_FORM_COMMENT = (".f", ".for", ".f77"), r"(?m)^[cC*]"
MAX_NODES = 200_000  # Of one function.


class Guard(NamedTuple):
    """A branch or a loop, and the part of it in which some code lies."""

    statement: Node
    condition: Node | None
    is_loop: bool = False
    arm: int = 0  # 0 where the condition holds, 1 where it does not, and a number of its own for each case.

    @property
    def line(self) -> int:
        return (self.condition or self.statement).start_point[0] + 1

    @property
    def is_open_ended(self) -> bool:
        """Whether it is a loop that counts nothing."""
        if self.statement.type == "do_loop":
            return self.condition is None or self.condition.type != "loop_control_expression"
        return self.is_loop and not any(map(self.statement.child_by_field_name, ("update", "right", "declarator")))

    @property
    def is_test(self) -> bool:
        """Whether its condition is true or false, and not a range or a number to choose by."""
        is_counted = self.statement.child_by_field_name("update") is not None
        return self.is_open_ended or is_counted or self.statement.type in BRANCHES


class Jump(NamedTuple):
    guard: Guard  # The innermost branch around it.
    node: Node
    loop: Guard | None  # The one that it ends, or goes round again; None if it leaves the function.
    ends_loop: bool


def text_of(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


@functools.lru_cache(maxsize=32)
def _tree(file: str) -> Node | None:
    language, code = sources.language(file), sources.text(file)
    if not language or not code:
        return None
    try:
        import tree_sitter  # It needs Python 3.10, and gdb's own Python has none.

        grammar = importlib.import_module(f"tree_sitter_{language}")
    except ImportError:
        return None
    if file.lower().endswith(FIXED_FORM):
        code = re.sub(FIXED_FORM_COMMENT, "!", code)
    return tree_sitter.Parser(tree_sitter.Language(grammar.language())).parse(code.encode()).root_node


def _is_macro_loop(node: Node) -> bool:
    """Such as `forAll(cells, i) { ... }`, which reads as a function within a function."""
    return node.type == "function_definition" and node.parent is not None and node.parent.type == "compound_statement"


def _is_function(node: Node) -> bool:
    return node.type in FUNCTIONS and not _is_macro_loop(node)


def child_of_type(node: Node, *types: str) -> Node | None:
    return next((child for child in node.named_children if child.type in types), None)


def _condition(statement: Node) -> Node | None:
    if statement.type == "do_loop":
        header = child_of_type(statement, "do_statement") or statement
        test = child_of_type(header, "while_statement")
        return test.named_children[0] if test else child_of_type(header, "loop_control_expression")
    for field in ("condition", "right", "subject", "declarator"):
        if found := statement.child_by_field_name(field):
            return (found.child_by_field_name("value") or found) if found.type == "condition_clause" else found
    if statement.type == "conditional_expression":  # Python's has no fields.
        return statement.named_child(1)
    return child_of_type(statement, "parenthesized_expression", "selector")


def _guards_between(parent: Node, child: Node) -> Iterator[Guard]:
    """Outermost first."""
    if parent.type in BRANCHES:
        condition = _condition(parent)
        if condition is None or child.start_byte <= condition.start_byte < child.end_byte:
            return
        is_python_else = parent.type == "conditional_expression" and child == parent.named_children[-1]
        if child.type not in ALTERNATIVES and not is_python_else:
            yield Guard(parent, condition)
            return
        earlier = (
            each for each in parent.named_children if each.type in ALTERNATIVES and each.end_byte <= child.start_byte
        )
        yield from (Guard(each, _condition(each), arm=1) for each in (parent, *earlier))
    elif (
        parent.type == "do_loop"
        or _is_macro_loop(parent)
        or (parent.type in LOOPS and parent.child_by_field_name("body"))
    ):
        if child not in (parent.child_by_field_name("initializer"), parent.child_by_field_name("alternative")):
            yield Guard(parent, _condition(parent), is_loop=True)
    elif parent.type in CASES:
        if switch := next((each for each in _ancestors(parent) if each.type in SWITCHES), None):
            yield Guard(switch, _condition(switch), arm=parent.start_byte)


def _ancestors(node: Node) -> Iterator[Node]:
    """Up to its function, or else to the whole file."""
    while node.parent and not _is_function(node):
        node = node.parent
        yield node


def guards(node: Node) -> list[Guard]:
    """Those around a node in its function, outermost first."""
    path = [node, *_ancestors(node)][::-1]
    return [guard for parent, child in zip(path, path[1:]) for guard in _guards_between(parent, child)]


def function_of(node: Node) -> Node:
    return [node, *_ancestors(node)][-1]


def within(root: Node) -> Iterator[Node]:
    """In the order of the source, without what lies in nested functions."""
    unexplored = [root]
    for _ in range(MAX_NODES):
        if not unexplored:
            return
        yield (node := unexplored.pop())
        unexplored += [child for child in reversed(node.named_children) if not _is_function(child)]


def callee(call: Node) -> Node:
    return call.child_by_field_name("function") or call.child_by_field_name("subroutine") or call.named_children[0]


def last_name(text: str) -> str:
    """Of a function as a frame or a call names it."""
    words: list[str] = re.findall(r"\w+", re.sub(r"<.*>| \(OpenMP region\)", "", text))
    return words[-1].lower() if words else ""


def site(place: Frame, called: str | None) -> Node | None:
    """The code at which a frame stands: the call of that name on its line, if there is one."""
    if not place.file or not place.line or (root := _tree(place.file)) is None:
        return None
    row, covering, unexplored = place.line - 1, [], [root]
    while unexplored:
        covering.append(node := unexplored.pop())
        unexplored += [c for c in reversed(node.named_children) if c.start_point[0] <= row <= c.end_point[0]]
    calls = [node for node in covering if node.type in CALLS]
    wanted = last_name(called or "")
    named = [call for call in calls if wanted and wanted in re.findall(r"\w+", text_of(callee(call)).lower())]
    here = [node for node in covering[1:] if node.start_point[0] == row and node.type != "comment"]
    choices = named or [call for call in calls if call in here] or here or calls
    return max(choices, key=lambda node: len(guards(node)), default=None)


def jumps(function: Node) -> Iterator[Jump]:
    """The `return`, `break`, `continue` and `goto` that stand under a condition."""
    for node in within(function):
        match = JUMP_WORD.match(text_of(node)) if node.type in JUMPS else None
        around = guards(node) if match else []
        if not match or not around or around[-1].statement.type not in BRANCHES:
            continue
        word = match[0].lower()
        if word in ("return", "go"):
            yield Jump(around[-1], node, None, False)
        elif node.type != "keyword_statement" or word != "continue":  # Fortran's does nothing.
            switches = ("switch_statement",) if word == "break" else ()
            ends = [each for each in around if each.is_loop or each.statement.type in switches]
            if ends and ends[-1].is_loop:
                yield Jump(around[-1], node, ends[-1], word in ("break", "exit"))


def quoted(guard: Guard, file: str | None) -> str:
    """The lines that its condition takes."""
    last = guard.condition.end_point[0] + 1 if guard.condition else guard.line
    return sources.one_line(" ".join(sources.text(file).split("\n")[guard.line - 1 : last]))
