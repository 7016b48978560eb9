"""The forms of single values in settings. Each parser raises ValueError with the remedy."""

import posixpath
import re
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Literal

from orchestrator.agent.plugin.hwmatrix_pytest.dealing import MOST_CHUNKS
from orchestrator.plan.cell import Mount, Split, normalised
from orchestrator.spec.units import parse_duration, parse_size

_NUMBER = re.compile(r"[0-9]{1,9}(\.[0-9]+)?|\.[0-9]+")
_MOST_NODES = 128
_MOUNT = re.compile(r"(?P<host>.+):(?P<path>/[^:]*)(:(?P<mode>rw|ro))?")


def gpus(text: str) -> float | Literal["all"]:
    if text == "all":
        return "all"
    if _NUMBER.fullmatch(text) and ((number := float(text)) < 1 or number.is_integer()):
        return int(number) if number.is_integer() else number
    raise ValueError(f"cannot be '{text}'; write a whole number, 'all', or a fraction below 1 such as 0.25")


def cpus(text: str) -> float:
    if _NUMBER.fullmatch(text) and float(text) >= 0.01:
        return float(text)
    raise ValueError(f"cannot be '{text}'; write a number above zero, such as 4 or 0.5")


def ranks(text: str) -> int | Literal["per-gpu"]:
    if text == "per-gpu":
        return "per-gpu"
    if re.fullmatch(r"[1-9][0-9]{0,5}", text):
        return int(text)
    raise ValueError(f"cannot be '{text}'; write a whole number above zero, or 'per-gpu'")


def nodes(text: str) -> int:
    if re.fullmatch(r"[1-9][0-9]{0,5}", text) and int(text) <= _MOST_NODES:
        return int(text)
    raise ValueError(f"cannot be '{text}'; write a whole number from 1 to {_MOST_NODES}")


def count(text: str) -> int:
    if re.fullmatch(r"[0-9]{1,9}", text):
        return int(text)
    raise ValueError(f"cannot be '{text}'; write a whole number, such as 100")


def split(text: str) -> Split:
    """A bare number is a count here, and not seconds."""
    if re.fullmatch(r"[0-9]{1,9}", text) and 1 <= int(text) <= MOST_CHUNKS:
        return Split(count=int(text))
    if text.strip()[-1:].isalpha():
        with suppress(ValueError):
            return Split(seconds=parse_duration(text))
    raise ValueError(f"cannot be '{text}'; write a number of chunks up to {MOST_CHUNKS}, or their length, such as 10m")


def not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("has an empty value")
    return str(text)


def word(text: str) -> str:
    if len(text.split()) != 1:
        raise ValueError(f"cannot be '{text}'; write one name")
    return text.strip()


def variable(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", text):
        raise ValueError(f"'{text}' cannot name a variable; use letters, digits and '_'")
    return str(text)


def package_name(text: str) -> str:
    """The name of a package, an extra or a dependency group."""
    if not re.fullmatch(r"[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?", text):
        raise ValueError(f"'{text}' is not one name; write several as a list, such as [test, docs]")
    return normalised(text)


def lock_file(text: str) -> str:
    if not re.fullmatch(r"(uv|poetry|pdm)\.lock|pylock\.([^.]+\.)?toml", PurePosixPath(text).name):
        raise ValueError(
            f"the lock cannot be '{text}'; name a uv.lock, poetry.lock, pdm.lock or pylock.toml, "
            "or put pins in 'pip: [-c FILE]'"
        )
    return str(text)


def absolute_path(text: str) -> str:
    path = PurePosixPath(text)
    if not path.is_absolute() or len(path.parts) < 2 or ".." in path.parts:
        raise ValueError(f"'{text}' must be an absolute path in the container, such as /data")
    return str(path)


def project_path(text: str) -> str:
    if not text or text.startswith("/") or ".." in PurePosixPath(text).parts:
        raise ValueError(f"'{text}' must be a path inside the project; use 'mounts' for what lies outside it")
    return str(text)


def source_root(text: str) -> str:
    if not text.strip() or text.startswith(("/", "~")):
        raise ValueError(f"'{text}' must be a path from the folder of matrix.yaml, such as ../..")
    return posixpath.normpath(text)


def workdir(text: str) -> str:
    path = posixpath.normpath(text)
    if not text.strip() or path.split("/")[0] in ("", ".."):
        raise ValueError(f"'{text}' must be a folder inside the copy; `source.root` makes the copy start further up")
    return path


def cache_limit(text: str) -> int:
    try:
        return parse_size(text)
    except ValueError:
        raise ValueError(f"cannot be '{text}'; write true, false, or a size limit such as 20G") from None


def project_glob(text: str) -> str:
    """A path or a glob, with `!` before one that excludes."""
    project_path(text.removeprefix("!"))
    return str(text)


def mount(text: str) -> Mount:
    match = _MOUNT.fullmatch(text)
    if match is None:
        raise ValueError(f"cannot be '{text}'; write HOST:PATH or HOST:PATH:rw, where PATH is absolute")
    return Mount(host=match["host"], path=absolute_path(match["path"]), writable=match["mode"] == "rw")


def pattern(text: str) -> str:
    try:
        matches_anything = re.search(text, "") is not None
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"'{text}' is not a regular expression: {error}") from None
    if matches_anything:
        raise ValueError(f"the pattern '{text}' matches any output")
    return str(text)
