"""JSON in pieces, so that writing a large run takes no more memory than writing a small one."""

import json
from collections.abc import Callable, Iterator, Mapping

import msgspec


def encode(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        # Arguments and file names that are not UTF-8 reach Python as lone surrogates.
        return json.dumps(msgspec.to_builtins(value), ensure_ascii=False).encode(errors="replace")


def encode_in_pieces(
    fields: Mapping[str, object], encode: Callable[[object], bytes] = encode, space: bytes = b""
) -> Iterator[bytes]:
    """An object. A field that is an iterator becomes an array, and is encoded an item at a time."""
    comma = b"," + space
    yield b"{"
    for position, (name, value) in enumerate(fields.items()):
        yield (comma if position else b"") + encode(name) + b":" + space
        if isinstance(value, Iterator):
            yield b"["
            yield from ((comma if index else b"") + encode(item) for index, item in enumerate(value))
            yield b"]"
        else:
            yield encode(value)
    yield b"}"


def cell_by_cell(value: msgspec.Struct) -> dict[str, object]:
    """The fields of a record, for `encode_in_pieces`."""
    return {name: iter(field) if name == "cells" else field for name, field in msgspec.structs.asdict(value).items()}
