"""The JSON Schema of the model. Run this file to write docs/schema.json again."""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, Union, get_args, get_origin

from mpiqueues import codec, model

PATH = Path(__file__).resolve().parent.parent / "docs" / "schema.json"
PLAIN = {int: "integer", float: "number", bool: "boolean", str: "string", type(None): "null"}
RANGES = {"type": "array", "items": {"type": "array", "items": {"type": "integer"}, "minItems": 3, "maxItems": 3}}
ABSENT_FROM_OLD_FILES = {"culprits"}


def describe(kind, definitions):
    origin, arguments = get_origin(kind), get_args(kind)
    if kind == model.Ranges:
        definitions["Ranges"] = RANGES
        return {"$ref": "#/$defs/Ranges"}
    if dataclasses.is_dataclass(kind):
        fields = dataclasses.fields(kind)
        always = set(codec.ALWAYS.get(kind, ())) - ABSENT_FROM_OLD_FILES
        definitions[kind.__name__] = {
            "type": "object",
            "properties": {field.name: describe(field.type, definitions) for field in fields},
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


if __name__ == "__main__":
    PATH.write_text(json.dumps(schema(), indent=1) + "\n")
