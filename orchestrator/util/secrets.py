"""Hides secrets in text."""

import json
import os
import re
import threading
from urllib.parse import quote

from orchestrator.util.text import ESCAPE_SEQUENCE

MASK = b"***"
#: Masking "1" or "on" would garble a log and hide nothing.
SHORTEST_SECRET = 4
#: pytest and the plugin abridge a long value to its two ends, which are masked at these lengths.
_ABRIDGED = range(8, 257)
_ELLIPSES = (b"...", b"\n[...]\n")
#: The values of switches such as CI=true, which hide nothing and stand in every JSON file.
_SWITCHES = ("true", "false", "none", "null", "enabled", "disabled")
_ESCAPE = re.compile(ESCAPE_SEQUENCE.pattern.encode())
_UNFINISHED_ESCAPE = re.compile(rb"\x1b(?:\[[0-?]{0,200}[ -/]?|\][^\x07\x1b\n]{0,2000}\x1b?|\()?\Z")


class Secrets:
    """The texts that must reach no log, report or artifact."""

    def __init__(self) -> None:
        #: Longest first.
        self._forms: list[bytes] = []
        #: The first one to four bytes of each.
        self._starts: frozenset[bytes] = frozenset()
        self._lock = threading.Lock()

    def __bool__(self) -> bool:
        return bool(self._forms)

    def add(self, secret: str) -> None:
        """Also hides each line of it, and its spellings in JSON, Python, XML and URLs."""
        texts = {secret, *map(str.strip, secret.splitlines())}
        worth_hiding = [text for text in texts if len(text) >= SHORTEST_SECRET and text.lower() not in _SWITCHES]
        forms = {os.fsencode(form) for text in worth_hiding for form in _spellings(text)}
        with self._lock:
            self._starts |= {form[:length] for form in forms for length in range(1, SHORTEST_SECRET + 1)}
            self._forms = sorted(forms.union(self._forms), key=len, reverse=True)

    def mask(self, data: bytes) -> bytes:
        """Where a secret is coloured in pieces, the data loses its colours."""
        if not self._forms:
            return data
        data = self._mask_as_it_stands(data)
        if b"\x1b" not in data:
            return data
        plain = _ESCAPE.sub(b"", data)
        masked = self._mask_as_it_stands(plain)
        return data if masked == plain else masked

    def mask_text(self, text: str) -> str:
        """The result is valid text, even where bytes that were not UTF-8 went in."""
        return self.mask(text.encode(errors="replace")).decode(errors="replace")

    def safe_length(self, data: bytes) -> int:
        """How much of `data` can be masked now; the rest may be the start of a secret."""
        if not self._forms:
            return len(data)
        length = self._safe_as_it_stands(data)
        if b"\x1b" not in data:
            return length
        unfinished = _UNFINISHED_ESCAPE.search(data)
        whole = data[: min(length, unfinished.start()) if unfinished else length]
        return _with_escapes(whole, self._safe_as_it_stands(_ESCAPE.sub(b"", whole)))

    def _occurrences(self, data: bytes) -> re.Pattern[bytes] | None:
        """A pattern of only the forms that occur. With all the lines of a key in it, it would be ten times slower."""
        present = [form for form in self._forms if form in data]
        return re.compile(b"|".join(map(re.escape, present))) if present else None

    def _mask_as_it_stands(self, data: bytes) -> bytes:
        if pattern := self._occurrences(data):
            data = pattern.sub(MASK, data)
        for form in self._forms if b"..." in data else ():
            if len(form) > _ABRIDGED.start and (form[: _ABRIDGED.start] in data or form[-_ABRIDGED.start :] in data):
                data = _mask_ends(data, form)
        return data

    def _safe_as_it_stands(self, data: bytes) -> int:
        for cut in range(max(0, len(data) - len(self._forms[0]) + 1), len(data)):
            if data[cut : cut + SHORTEST_SECRET] in self._starts and self._begins_a_form(data[cut:]):
                pattern = self._occurrences(data)
                found = pattern.finditer(data) if pattern else ()
                return next((secret.start() for secret in found if secret.start() < cut < secret.end()), cut)
        return len(data)

    def _begins_a_form(self, data: bytes) -> bool:
        return any(form.startswith(data) for form in self._forms)


def _with_escapes(data: bytes, length: int) -> int:
    """How long the start of `data` is that has `length` bytes beside its escape sequences."""
    for escape in _ESCAPE.finditer(data):
        if escape.start() > length:
            break
        length += len(escape[0])
    return length


def _mask_ends(data: bytes, form: bytes) -> bytes:
    for gap in _ELLIPSES:
        for length in reversed(_ABRIDGED[: len(form) - _ABRIDGED.start]):
            data = data.replace(form[:length] + gap, MASK + gap).replace(gap + form[-length:], gap + MASK)
    return data


def _spellings(text: str) -> set[str]:
    in_xml = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    in_url = quote(text, safe="", errors="replace")
    return {text, json.dumps(text)[1:-1], repr(text)[1:-1], in_xml, in_xml.replace('"', "&quot;"), in_url}
