"""JSON Schema from the types that the reader fills, for editors that read YAML the ordinary way."""

import inspect
from datetime import date
from typing import Any

from msgspec import Struct

from orchestrator.spec.types import OTHER_KEYS, Shape, fields_of

Schema = dict[str, Any]

_SCALARS: dict[type, Schema] = {
    bool: {"anyOf": [{"type": "boolean"}, {"enum": ["yes", "no", "on", "off", "Yes", "No"]}]},
    int: {"type": "integer"},
    float: {"type": "number"},
    # A YAML 1.1 parser gives a date object, which has no JSON type.
    date: {"format": "date", "not": {"type": ["number", "boolean", "array", "object"]}},
}
# An ordinary parser reads 3.10 as a number and true as a boolean, where hwmatrix keeps the text.
_TEXT = {"type": ["string", "number", "boolean"]}
_KEYWORDS = {
    "description": "description",
    "pattern": "pattern",
    "ge": "minimum",
    "gt": "exclusiveMinimum",
    "le": "maximum",
    "lt": "exclusiveMaximum",
}


def json_schema(root: type[Struct]) -> Schema:
    definitions: dict[str, Schema] = {}
    schema = _struct(root, definitions)
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **schema,
        "patternProperties": {"^x-": {"description": "Free for YAML anchors."}},
        "$defs": definitions,
    }


def _struct(struct: type[Struct], definitions: dict[str, Schema]) -> Schema:
    fields = dict(fields_of(struct))
    others = fields.pop(OTHER_KEYS, None)
    schema: Schema = {
        "description": inspect.cleandoc(struct.__doc__ or ""),
        "type": "object",
        "properties": {key: _described(field.shape, definitions) for key, field in fields.items()},
        "additionalProperties": False,
    }
    if others:
        schema["additionalProperties"] = _described(
            others.shape.args[1]._replace(notes=others.shape.notes), definitions
        )
    required = [key for key, field in fields.items() if field.required]
    if required:
        schema["required"] = required
    return schema


def _described(shape: Shape, definitions: dict[str, Schema]) -> Schema:
    notes = {keyword: shape.meta(name) for name, keyword in _KEYWORDS.items() if shape.meta(name) is not None}
    return notes | _form(shape, definitions)


def _form(shape: Shape, definitions: dict[str, Schema]) -> Schema:
    match shape.kind:
        case "any":
            return {}
        case "null":
            return {"type": "null"}
        case "literal":
            return {"enum": list(shape.args)}
        case "union":
            return {"anyOf": [_described(member, definitions) for member in shape.args]}
        case "list":
            item = _described(shape.args[0], definitions)
            return {"anyOf": [item, {"type": ["array", "null"], "items": item}]}
        case "dict":
            schema = {"type": ["object", "null"], "additionalProperties": _described(shape.args[1], definitions)}
            return schema | ({"propertyNames": _form(shape.args[0], {})} if shape.args[0].kind == "literal" else {})
        case "struct":
            name = shape.type.__name__
            if name not in definitions:
                definitions[name] = {}
                definitions[name] = _struct(shape.type, definitions)
            return {"$ref": f"#/$defs/{name}"}
    return _SCALARS.get(shape.type, _TEXT)
