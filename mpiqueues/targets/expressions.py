"""Expressions of C, C++, Fortran and Python, worked out from what their names stand for. Nothing is ever called."""

from __future__ import annotations

import ast
import enum
import functools
import json
import math
import operator
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from ..errors import Error
from .sources import Language

MAX_LENGTH = 400
MAX_STEPS = 32
MAX_SHOWN, MAX_DEPTH = 16, 2  # Of the parts of an array or a structure.
NOT_AN_EXPRESSION = "is not an expression that can be read, such as grid->cells[2] or size(a) - 1"
OUT_OF_SCOPE = "needs `{}`, which none of your frames can see; has its function returned?"
NO_CALLS = "would call the program, which is never done"


class Step(enum.IntEnum):
    """enum mq_step_kind"""

    MEMBER, ELEMENT, KEY, LENGTH = range(4)


class Kind(enum.IntEnum):
    """enum mq_value_kind"""

    NO_SUCH_NAME, UNREADABLE, SCALAR, STRING, POINTER, SEQUENCE, RECORD = range(7)


class Path(NamedTuple):
    name: bytes
    steps: tuple[tuple[int, bytes, int], ...] = ()

    def then(self, step: Step, name: str = "", index: int = 0) -> Path:
        if len(self.steps) == MAX_STEPS or not -(2**63) <= index < 2**63 or "\0" in name:
            raise Unreadable("is out of bounds")
        return Path(self.name, (*self.steps, (step, name.encode(errors="replace"), index)))


class Found(NamedTuple):
    """struct mq_value"""

    kind: int
    text: str
    first: int = 0
    length: int = 0
    line: int = 0
    is_set: bool = True


Reader = Callable[[Path], Found]


class Unreadable(Error):
    """Its text completes a sentence about the expression."""


class NoSuchName(Unreadable):
    pass


TOKEN = (
    r"""\s*(?:(?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')|(?P<hex>0[xX][0-9a-fA-F]+)[uUlL]*"""
    r"|(?P<number>(?:\d+(?:\.(?![a-z]{2,}\.)\d*)?|\.\d+)(?:[eEdD][-+]?\d+)?)(?:[uUlLfF]+|_\w+)?"
    r"|(?P<scope>(?:\w*::)*)(?P<name>[A-Za-z_]\w*)"
    r"|(?P<sign>\.(?:and|or|not|n?eqv?|ne|[lg][te]|true|false)\.|->|&&|\|\||[<>=!/]=|\S))"
)
# In Python's spelling. `~` stands for C's `!`, which binds more tightly than `not`, and a leading `+` for `*`.
SPELLINGS: dict[Language, dict[str, str]] = {
    "c": {
        "->": ".", "&&": " and ", "||": " or ", "!": "~", "~": "?", "true": "1", "false": "0", "NULL": "0",
        "nullptr": "0",
    },
    "fortran": {
        "%": ".", "/=": "!=", ".and.": " and ", ".or.": " or ", ".not.": " not ", ".eq.": "==", ".eqv.": "==",
        ".ne.": "!=", ".neqv.": "!=", ".lt.": "<", ".le.": "<=", ".gt.": ">", ".ge.": ">=", ".true.": "1",
        ".false.": "0",
    },
}  # fmt: skip
SPELLINGS["cpp"] = SPELLINGS["c"]
OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.BitAnd: operator.and_, ast.BitOr: operator.or_,
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt,
    ast.GtE: operator.ge, ast.Is: operator.is_, ast.IsNot: operator.is_not,
}  # fmt: skip
WORDS = {"true": True, "True": True, "false": False, "False": False, "None": None, "NULL": 0}
LENGTHS = ("len", "len_trim", "size", "length", "strlen")


def _in_python(text: str, language: Language) -> str:
    """Every name gets a `_` before it, since it could be one of Python's keywords; or a `q` if it is qualified."""
    if language == "fortran":
        text = re.sub(r"""("[^"]*"|'[^']*')|[^"']+""", lambda match: match[1] or match[0].lower(), text)
    words: list[str] = []
    follows_operand = False
    for token in re.finditer(TOKEN, text):
        word = token[token.lastgroup or 0]
        if word in SPELLINGS[language]:
            word = SPELLINGS[language][word]
        elif token["name"]:
            word = ("q" if token["scope"] else "_") + word
        elif token["number"]:
            word = word.lower().replace("d", "e")
        elif word in "*+" and not follows_operand:
            word = "+" if word == "*" else ""
        elif word.startswith("'") and len(word) == 3 and language != "fortran":
            word = str(ord(word[1]))
        follows_operand = word[-1:].isalnum() or word.endswith((")", "]", "_", "'", '"'))
        words.append(word)
    return " ".join(words).strip()


@functools.lru_cache(maxsize=1024)
def parse(text: str, language: Language) -> ast.expr:
    """Raises `Unreadable`."""
    try:
        if len(text) > MAX_LENGTH:
            raise SyntaxError
        return ast.parse(text.strip() if language == "python" else _in_python(text, language), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise Unreadable(NOT_AN_EXPRESSION) from None


class Evaluation:
    """Of one expression in one frame. Its methods raise `Unreadable`."""

    def __init__(self, read: Reader, language: Language) -> None:
        self._read, self._language = read, language
        self.line = 0  # Where a local variable that it used is declared.
        self.is_set = True  # The compiler vouches for all that it used.

    def _name(self, name: str) -> str:
        return name if self._language == "python" else "::" * name.startswith("q") + name[1:]

    def _found(self, path: Path) -> Found:
        found = self._read(path)
        if found.kind == Kind.NO_SUCH_NAME:
            raise NoSuchName(OUT_OF_SCOPE.format(path.name.decode()))
        if found.kind == Kind.UNREADABLE:
            raise Unreadable(found.text)
        self.line, self.is_set = max(self.line, found.line), self.is_set and bool(found.is_set)
        return found

    def _element(self, path: Path, node: ast.expr) -> Path:
        index = self._value(node)
        if isinstance(index, str):
            return path.then(Step.KEY, index)
        if not isinstance(index, int):
            raise Unreadable("has an index that is not a whole number")
        return path.then(Step.ELEMENT, index=index)

    def _called(self, node: ast.Call) -> Path | None:
        """A length, or an element of an array of Fortran's."""
        function = node.func
        if isinstance(function, ast.Attribute) and not node.args and self._name(function.attr) in LENGTHS:
            return self._path(function.value).then(Step.LENGTH)
        name = self._name(function.id) if isinstance(function, ast.Name) else None
        if name in LENGTHS and len(node.args) == 1:
            is_of_text = name in ("strlen", "len_trim") or ast.unparse(node.args[0]).startswith("_trim(")
            return self._path(node.args[0]).then(Step.LENGTH, index=is_of_text)
        if self._language != "fortran" or node.keywords:
            return None
        if name == "trim" and len(node.args) == 1:
            return self._path(node.args[0])
        return functools.reduce(self._element, node.args, self._path(function))

    def _as_path(self, node: ast.expr) -> Path | None:
        if isinstance(node, ast.Name):
            return Path(self._name(node.id).encode())
        if isinstance(node, ast.Attribute):
            return self._path(node.value).then(Step.MEMBER, self._name(node.attr))
        if isinstance(node, ast.Subscript):
            return self._element(self._path(node.value), node.slice)
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.UAdd) and self._language != "python":
            return self._path(node.operand).then(Step.ELEMENT)
        return self._called(node) if isinstance(node, ast.Call) else None

    def _path(self, node: ast.expr) -> Path:
        path = self._as_path(node)
        if path is None:
            raise Unreadable(NO_CALLS if isinstance(node, ast.Call) else "uses an operation that is not read")
        return path

    def _applied(self, sign: ast.AST, left: Any, right: Any) -> Any:
        is_arithmetic = isinstance(sign, ast.operator)
        if type(sign) not in OPERATORS or (is_arithmetic and str in (type(left), type(right))):
            raise Unreadable("uses an operation that is not read")
        try:
            result = OPERATORS[type(sign)](left, right)
            is_division = isinstance(sign, (ast.Div, ast.Mod)) and {type(left), type(right)} == {int}
            if is_division and self._language != "python":  # The others round towards zero.
                quotient = abs(left) // abs(right) * (-1 if (left < 0) != (right < 0) else 1)
                return quotient if isinstance(sign, ast.Div) else left - quotient * right
            return result
        except (ArithmeticError, TypeError) as error:
            raise Unreadable(f"cannot be worked out: {error}") from None

    def _stored(self, path: Path) -> Any:
        found = self._found(path)
        if found.kind == Kind.STRING:
            return found.text
        if found.kind == Kind.SEQUENCE and self._language == "python":
            return bool(found.length)
        if found.kind not in (Kind.SCALAR, Kind.POINTER):
            raise Unreadable("uses a whole array or structure as a number")
        if found.text in WORDS:
            return WORDS[found.text]
        try:
            return int(found.text, 0) if re.fullmatch(r"-?\d+|0x\w+", found.text) else float(found.text)
        except ValueError:
            raise Unreadable("uses an enumeration as a number") from None

    def _value(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Constant) and (node.value is None or isinstance(node.value, (int, float, str))):
            return node.value
        if isinstance(node, ast.BinOp):
            return self._applied(node.op, self._value(node.left), self._value(node.right))
        if isinstance(node, ast.Compare) and (len(node.ops) == 1 or self._language == "python"):
            values = [self._value(each) for each in (node.left, *node.comparators)]
            return all(map(self._applied, node.ops, values, values[1:]))
        if isinstance(node, ast.BoolOp):
            return (all if isinstance(node.op, ast.And) else any)(map(self._value, node.values))
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            return self._applied(ast.Sub(), 0, self._value(node.operand))
        negations = (ast.Not,) if self._language == "python" else (ast.Not, ast.Invert)
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, negations):
            return not self._value(node.operand)
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "_empty":
            return not self._stored(self._path(node.func.value).then(Step.LENGTH))
        return self._stored(self._path(node))

    def _spelled(self, path: Path, depth: int) -> str:
        found = self._found(path)
        if found.kind == Kind.SEQUENCE:
            count = min(found.length, MAX_SHOWN) if depth else 0
            parts = [self._part(path.then(Step.ELEMENT, index=found.first + i), depth - 1) for i in range(count)]
            rest = [] if count == found.length else ["..." if found.length < 0 else f"... {found.length} in all"]
            return ("[{}]" if self._language == "python" else "{{{}}}").format(", ".join(parts + rest))
        if found.kind == Kind.RECORD:
            names = found.text.split()
            shown = names[:MAX_SHOWN] if depth else []
            parts = [f"{name} = {self._part(path.then(Step.MEMBER, name), depth - 1)}" for name in shown]
            return "{" + ", ".join(parts + ["..."] * (shown != names)) + "}"
        return spelled(found)

    def _part(self, path: Path, depth: int) -> str:
        try:
            return self._spelled(path, depth)
        except Unreadable:
            return "?"

    def _computed(self, node: ast.expr) -> str:
        value = self._value(node)
        if isinstance(value, bool) and self._language != "python":
            return str(value).lower()
        if isinstance(value, float):
            return f"{abs(value) if math.isnan(value) else value:.15g}"
        return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else str(value)

    def in_full(self, text: str) -> str:
        node = parse(text, self._language)
        path = self._as_path(node)
        return self._spelled(path, MAX_DEPTH) if path else self._computed(node)

    def in_brief(self, text: str) -> str:
        """With nothing of an array but its length, and nothing of a pointer but whether it is null."""
        node = parse(text, self._language)
        path = self._as_path(node)
        brief = briefly(self._found(path)) if path else self._computed(node)
        if brief is None:
            raise Unreadable("is a whole structure")
        return brief


def spelled(found: Found) -> str:
    if found.kind != Kind.STRING:
        return found.text
    return json.dumps(found.text, ensure_ascii=False) + "..." * (found.length > len(found.text.encode()))


def briefly(found: Found) -> str | None:
    if found.kind == Kind.SEQUENCE and found.length >= 0:
        return f"of length {found.length}" if found.length else "empty"
    if found.kind == Kind.POINTER:
        return "NULL" if found.text == "NULL" else "not NULL"
    return spelled(found) if found.kind in (Kind.SCALAR, Kind.STRING) else None
