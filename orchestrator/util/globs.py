"""Lists of globs that choose among a project's paths."""

import fnmatch
import re
from collections.abc import Sequence
from functools import cache

_TOKEN = re.compile(r"\*\*/|\*\*|\*|\?|\[!?[^\]/]+\]|.", re.DOTALL)
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def last_match(path: str, patterns: Sequence[str]) -> str | None:
    """The pattern that decides about `path`, with its `!` if it excludes."""
    return next((pattern for pattern in reversed(patterns) if _expression(pattern).fullmatch(path)), None)


def is_chosen(path: str, patterns: Sequence[str]) -> bool:
    """A folder stands for all that is in it. A pattern like `*.cu`, with no folder, matches at any depth."""
    pattern = last_match(path, patterns)
    return pattern is not None and not pattern.startswith("!")


@cache
def _expression(pattern: str) -> re.Pattern[str]:
    glob = "/".join(part for part in pattern.removeprefix("!").split("/") if part not in ("", ".")) or "**"
    if glob.startswith("*.") and "/" not in pattern:
        glob = f"**/{glob}"
    return re.compile("".join(map(_translated, _TOKEN.findall(glob))) + "(?:/.*)?", re.DOTALL)


def _translated(token: str) -> str:
    if token.startswith("[") and len(token) > 1:
        return fnmatch.translate(token).removesuffix(r"\Z").removesuffix(r"\z")
    return _WILDCARDS.get(token) or re.escape(token)
