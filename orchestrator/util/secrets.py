"""Hides secrets in text."""

import json
import os
import re
import threading
from urllib.parse import quote

MASK = b"***"
#: Masking "1" or "on" would garble a log and hide nothing.
SHORTEST_SECRET = 4
#: pytest and the plugin abridge a long value to its two ends, which are masked at these lengths.
_ABRIDGED = range(8, 257)
_ELLIPSES = (b"...", b"\n[...]\n")


class Secrets:
    """The texts that must reach no log, report or artifact."""

    def __init__(self) -> None:
        self._forms: frozenset[bytes] = frozenset()
        self._pattern: re.Pattern[bytes] | None = None
        self._long: frozenset[bytes] = frozenset()
        self._lock = threading.Lock()

    def __bool__(self) -> bool:
        return bool(self._forms)

    def add(self, secret: str) -> None:
        """Also hides each line of it, and its spellings in JSON, Python, XML and URLs."""
        texts = {secret, *map(str.strip, secret.splitlines())}
        forms = {os.fsencode(form) for text in texts if len(text) >= SHORTEST_SECRET for form in _spellings(text)}
        with self._lock:
            self._forms |= forms
            self._long |= {form for form in forms if len(form) > _ABRIDGED.start}
            if self._forms:
                self._pattern = re.compile(b"|".join(map(re.escape, sorted(self._forms, key=len, reverse=True))))

    def mask(self, data: bytes) -> bytes:
        if self._pattern is None:
            return data
        data = self._pattern.sub(MASK, data)
        for form in self._long if b"..." in data else ():
            if form[: _ABRIDGED.start] in data or form[-_ABRIDGED.start :] in data:
                data = _mask_ends(data, form)
        return data

    def mask_text(self, text: str) -> str:
        """The result is valid text, even where bytes that were not UTF-8 went in."""
        return self.mask(text.encode(errors="replace")).decode(errors="replace")

    def safe_length(self, data: bytes) -> int:
        """How much of `data` can be masked now; the rest may be the start of a secret."""
        if self._pattern is None:
            return len(data)
        forms = self._forms
        starts = range(max(0, len(data) - max(map(len, forms)) + 1), len(data))
        cut = next((start for start in starts if any(form.startswith(data[start:]) for form in forms)), len(data))
        return next((found.start() for found in self._pattern.finditer(data) if found.start() < cut < found.end()), cut)


def _mask_ends(data: bytes, form: bytes) -> bytes:
    for gap in _ELLIPSES:
        for length in reversed(_ABRIDGED[: len(form) - _ABRIDGED.start]):
            data = data.replace(form[:length] + gap, MASK + gap).replace(gap + form[-length:], gap + MASK)
    return data


def _spellings(text: str) -> set[str]:
    in_xml = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    in_url = quote(text, safe="", errors="replace")
    return {text, json.dumps(text)[1:-1], repr(text)[1:-1], in_xml, in_xml.replace('"', "&quot;"), in_url}
