"""What the reader, the schema and the reference need to know of a type."""

import types
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

from msgspec import NODEFAULT, Meta, Struct

from orchestrator.errors import Place

#: Marks the dict field of a Struct that takes all keys which are not its other fields.
OTHER_KEYS = "other keys"
#: Fields that the reader fills in: where the mapping starts, and where each of its keys stands.
_FILLED_IN = ("place", "places")

Kind = Literal["any", "null", "union", "list", "dict", "struct", "literal", "scalar"]


class Text(str):
    """Text that remembers where it was written."""

    place: Place | None = None

    @classmethod
    def at(cls, text: str, place: Place | None) -> "Text":
        located = cls(text)
        located.place = place
        return located


class Shape(NamedTuple):
    """A type annotation, reduced to what reading it needs."""

    kind: Kind
    #: The class that holds the value.
    type: Any
    #: A union's members, a list's items, a dict's key and value, or a Literal's values.
    args: tuple[Any, ...] = ()
    notes: tuple[Any, ...] = ()

    def meta(self, name: str) -> Any:
        """An attribute of the `msgspec.Meta` that annotates the type."""
        values = (getattr(note, name) for note in reversed(self.notes) if isinstance(note, Meta))
        return next((value for value in values if value is not None), None)


class Field(NamedTuple):
    """A key of a mapping, with the attribute that it fills."""

    name: str
    shape: Shape
    required: bool


def shape_of(annotation: Any) -> Shape:
    origin, args = get_origin(annotation) or annotation, get_args(annotation)
    if origin is Annotated:
        return shape_of(args[0])._replace(notes=args[1:])
    if origin is Any:
        return Shape("any", Any)
    if origin in (None, types.NoneType):
        return Shape("null", None)
    if origin is Literal:
        return Shape("literal", str, args)
    if origin in (Union, types.UnionType):
        return Shape("union", None, tuple(map(shape_of, args)))
    if origin in (tuple, list, set, frozenset, Sequence):
        items = tuple(shape_of(arg) for arg in args if arg is not ...)
        return Shape("list", tuple if origin is Sequence else origin, items)
    if origin in (dict, Mapping):
        return Shape("dict", dict, tuple(map(shape_of, args)))
    return Shape("struct" if issubclass(origin, Struct) else "scalar", origin)


@cache
def fields_of(struct: type[Struct]) -> dict[str, Field]:
    """A Struct's fields, by the key that a file uses or OTHER_KEYS."""
    hints = get_type_hints(struct, include_extras=True)
    names = struct.__struct_fields__
    defaults = (NODEFAULT,) * (len(names) - len(struct.__struct_defaults__)) + struct.__struct_defaults__
    fields = {}
    for name, key, default in zip(names, struct.__struct_encode_fields__, defaults, strict=True):
        if name not in _FILLED_IN:
            shape = shape_of(hints[name])
            fields[OTHER_KEYS if OTHER_KEYS in shape.notes else key] = Field(name, shape, default is NODEFAULT)
    return fields
