"""The JSON Schema of the model. reference.py writes it to docs/schema.json."""

import ast
import dataclasses
import inspect
import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, Union, get_args, get_origin

from mpiqueues import codec, model

PATH = Path(__file__).resolve().parent.parent / "docs" / "schema.json"
PLAIN = {int: "integer", float: "number", bool: "boolean", str: "string", type(None): "null"}
RANGES = {"type": "array", "items": {"type": "array", "items": {"type": "integer"}, "minItems": 3, "maxItems": 3}}
ABSENT_FROM_OLD_FILES = {"culprits"}


def comments(record):
    """By field: the comment lines above it, and the comment at its end."""
    source = inspect.getsource(record)
    lines, found = source.split("\n"), {}
    for node in ast.parse(source).body[0].body:
        if isinstance(node, ast.AnnAssign):
            before = (line.strip() for line in reversed(lines[: node.lineno - 1]))
            above = list(itertools.takewhile(lambda line: line.startswith("#"), before))[::-1]
            at_end = lines[node.end_lineno - 1][node.end_col_offset :]
            found[node.target.id] = " ".join(each.strip(" #") for each in (*above, at_end)).strip()
    return found


def describe(kind, definitions):
    origin, arguments = get_origin(kind), get_args(kind)
    if kind == model.Ranges:
        definitions["Ranges"] = RANGES
        return {"$ref": "#/$defs/Ranges"}
    if dataclasses.is_dataclass(kind) and kind.__name__ in definitions:
        return {"$ref": f"#/$defs/{kind.__name__}"}
    if dataclasses.is_dataclass(kind):
        fields = dataclasses.fields(kind)
        always = set(codec.ALWAYS.get(kind, ())) - ABSENT_FROM_OLD_FILES
        texts = comments(kind)
        definitions[kind.__name__] = {
            "description": " ".join(kind.__doc__.split()),
            "type": "object",
            "properties": {f.name: {"description": texts[f.name], **describe(f.type, definitions)} for f in fields},
            "required": [f.name for f in fields if f.name in always or f.default is f.default_factory],
        }
        return {"$ref": f"#/$defs/{kind.__name__}"}
    if origin is Union:
        if all(member in PLAIN for member in arguments):
            return {"type": [PLAIN[member] for member in arguments]}
        return {"anyOf": [describe(member, definitions) for member in arguments]}
    if origin is Literal:
        return {"enum": list(arguments)}
    if origin is tuple:
        return {"type": "array", "items": describe(arguments[0], definitions)}
    if origin is Mapping:
        return {"type": "object", "additionalProperties": {"type": "string"}}
    return {"type": PLAIN[kind]}


def schema():
    definitions = {}
    root = describe(model.Snapshot, definitions)
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "mpiqueues",
        **root,
        "$defs": definitions,
    }
