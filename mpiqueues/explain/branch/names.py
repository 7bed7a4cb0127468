"""Variables in the source: those that a condition names, those that are set, and a caller's names for them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ...base.patterns import lazy
from . import syntax
from .syntax import text_of

if TYPE_CHECKING:
    from tree_sitter import Node

PATHS = (
    "identifier", "qualified_identifier", "field_expression", "subscript_expression", "pointer_expression",
    "derived_type_member_expression", "attribute", "subscript",
)  # fmt: skip
STRINGS = ("string_literal", "string")
EQUALITIES = ("==", "!=", "/=", ".eq.", ".ne.")
WRAPPERS = ("parenthesized_expression", "field_expression", *syntax.CALLS)  # As in `trim(name)` and `name.c_str()`.
SHORT_CIRCUITS = ("&&", "||", "and", "or", ".and.", ".or.")
ARGUMENT_LISTS = ("argument_list", "subscript_argument_list")
# Calls that give a length or an element, or that may: Fortran's arrays look like its functions.
READABLE_CALL = lazy(r".*(\.|->)(size|length|empty)\(\)|(len|strlen|size|len_trim)\(.*")
# A blocking call of MPI's has read or written its arguments by the time that it returns.
BLOCKING_MPI = lazy(r"(?i)mpi_(?!i[a-z]+$|\w+_init$)")
INPUT = lazy(r"(?i)intent *\( *in *\)|\bvalue\b")  # Of an argument of Fortran's.
ROOT = lazy(r"""("[^"]*"|'[^']*'|\.[a-z]+\.(?!\w)|(?:\.|->|%(?=\w)|::)\s*\w+|\d[\w.]*)|([A-Za-z_]\w*)(?!\w)""")
NOT_VARIABLES = {"and", "or", "not", "is", "true", "false", "True", "False", "None", "NULL", "nullptr", "len", "size"}
MAX_NAMES = 6


class Named(NamedTuple):
    expression: str
    is_always_used: bool  # No `&&` or `||` can leave it out.
    meets_literal: bool  # The condition compares it with a string.


def spelled(node: Node, is_fortran: bool) -> str:
    text = " ".join(text_of(node).replace("&\n", "\n").split())
    return text.lower() if is_fortran else text


def _meets_literal(node: Node) -> bool:
    """Merely to stand beside one, as in `token or "none"` and `log_in(password, "admin")`, is not enough."""
    while node.parent and (
        node.parent.type in WRAPPERS
        or (node.parent.type in ARGUMENT_LISTS and not node.next_named_sibling and not node.prev_named_sibling)
    ):
        node = node.parent
    around = node.parent
    if around is None or not any(sibling.type in STRINGS for sibling in around.named_children):
        return False
    if around.type in ARGUMENT_LISTS and around.parent:
        return "cmp" in text_of(syntax.callee(around.parent))
    return any(child.type.lower() in EQUALITIES for child in around.children)


def _paths(node: Node, is_fortran: bool, is_always_used: bool) -> Iterator[Named]:
    text, parts = spelled(node, is_fortran), node.named_children
    is_call = node.type in syntax.CALLS
    if node.type in PATHS or (is_call and (is_fortran or READABLE_CALL.fullmatch(text))):
        yield Named(text, is_always_used, _meets_literal(node))
        # Its indexes, which may well be what differs.
        parts = [part for part in parts[1:] if part.type in ARGUMENT_LISTS or node.type.startswith("subscript")]
        parts = [] if READABLE_CALL.fullmatch(text) else parts
    elif is_call:
        function = syntax.callee(node)
        receiver = function.named_children[:1] if function.type in ("field_expression", "attribute") else []
        parts = receiver + parts[1:]
    is_short_circuit = any(child.type.lower() in SHORT_CIRCUITS for child in node.children)
    for index, part in enumerate(parts):
        yield from _paths(part, is_fortran, is_always_used and not (index and is_short_circuit))


def named_in(node: Node, is_fortran: bool) -> list[Named]:
    found: dict[str, Named] = {}
    for named in _paths(node, is_fortran, True):
        found.setdefault(named.expression, named)
    return list(found.values())[:MAX_NAMES]


def with_owners(named: Sequence[Named]) -> list[Named]:
    """And the variables at which those paths start, which may be null."""
    expressions = [each.expression for each in named]
    owners = (root for expression in expressions for root in sorted(roots(expression)) if root not in expressions)
    return [*(Named(root, True, False) for root in dict.fromkeys(owners)), *named]


def roots(expression: str) -> set[str]:
    """The variables at which its paths start."""
    return {match[2] for match in ROOT.finditer(expression) if match[2]} - NOT_VARIABLES


def _declared_name(node: Node | None) -> str | None:
    """The variable that a declarator or a parameter introduces."""
    while node and node.type != "identifier":
        inner = node.child_by_field_name("declarator") or node.child_by_field_name("left")
        node = inner or next(
            (each for each in node.named_children if each.type == "identifier" or "declarator" in each.type), None
        )
    return node and text_of(node)


def _set_by(node: Node) -> Iterator[str | None]:
    target = node.child_by_field_name("left")
    is_range_variable = node.parent and node.parent.type == "for_range_loop" and "declarator" in node.type
    if node.type in ("init_declarator", "loop_control_expression") or is_range_variable:
        yield _declared_name(node)
    elif node.type == "variable_declaration" and INPUT.search(text_of(node).partition("::")[0]):
        yield from map(_declared_name, node.children_by_field_name("declarator"))
    elif node.type in ("assignment_expression", "assignment_statement") and target and target.type == "identifier":
        yield text_of(target)
    elif node.type in syntax.CALLS and BLOCKING_MPI.match(text_of(syntax.callee(node))):
        yield from (text_of(argument).lstrip("&") for argument in _arguments(node))


def surely_set(site: Node, is_fortran: bool) -> set[str]:
    """The variables that every way to a place has set, barring a `goto`. The call there may be writing others."""
    around = syntax.guards(site)
    found: set[str] = set()
    for node in syntax.within(syntax.function_of(site)):
        if node.start_byte > site.start_byte:
            break
        names = [name for name in _set_by(node) if name] if node.end_byte <= site.start_byte else []
        if names and (its := syntax.guards(node)) == around[: len(its)]:
            found.update(name.lower() if is_fortran else name for name in names)
    return found - {text_of(argument)[1:] for argument in _arguments(site) if text_of(argument).startswith("&")}


def _arguments(call: Node) -> list[Node]:
    listed = syntax.child_of_type(call, "argument_list")
    return [each for each in listed.named_children if each.type != "comment"] if listed else []


def _parameters(function: Node) -> list[str]:
    heading = next((n for n in syntax.within(function) if n.type in ("parameter_list", "parameters")), None)
    return [_declared_name(each) or "" for each in heading.named_children] if heading else []


def _locals(function: Node) -> set[str]:
    found: set[str | None] = set()
    for node in syntax.within(function):
        left = node.child_by_field_name("left")
        if node.type in ("declaration", "variable_declaration", "for_range_loop"):
            found.update(map(_declared_name, node.children_by_field_name("declarator")))
        elif left and node.type in ("assignment", "augmented_assignment", "for_statement"):
            found.add(text_of(left))
    return {name for name in found if name}


class Alias(NamedTuple):
    expression: str
    is_shared: bool = False  # It stands for members or globals, so a local of the same name is something else.


def in_caller(alias: Alias, function: Node, call: Node, is_fortran: bool) -> list[Alias]:
    """What a call's own frame calls an expression of the function that it called, and which outlives that."""
    fold = str.lower if is_fortran else str
    called, parameters = syntax.callee(call), list(map(fold, _parameters(function)))
    receiver = None
    if called.type in ("field_expression", "attribute", "derived_type_member_expression"):
        receiver = spelled(called.named_children[0], is_fortran)
    given = [] if receiver is None or called.type == "field_expression" else [receiver]  # Python's `self` is listed.
    by_keyword = {}
    for argument in _arguments(call):
        name, value = argument.child_by_field_name("name"), argument.child_by_field_name("value")
        if argument.type == "keyword_argument" and name and value:
            by_keyword[spelled(name, is_fortran)] = spelled(value, is_fortran)
        else:
            given.append(spelled(argument, is_fortran).removeprefix("&"))
    meanings = {**dict(zip(parameters, given)), **by_keyword, **({"this": receiver} if receiver else {})}
    others = roots(alias.expression) - meanings.keys()
    if not others.isdisjoint({*parameters, *map(fold, _locals(function))}):
        return []

    def rewritten(owner: str) -> str:
        def meaning(match: re.Match[str]) -> str:
            if match[2] in meanings:
                return meanings[match[2]] if re.fullmatch(r"[\w.%]+", meanings[match[2]]) else f"({meanings[match[2]]})"
            return owner + match[0] if match[2] in others else match[0]

        return ROOT.sub(meaning, alias.expression)

    as_members = [Alias(rewritten(f"{receiver}."))] if others and receiver and called.type == "field_expression" else []
    host = syntax.function_of(call)  # A function that it contains sees its variables.
    is_contained = host != function and host.start_byte <= function.start_byte < host.end_byte
    return [*as_members, Alias(rewritten(""), bool(others - {"this"}) and not is_contained)]
