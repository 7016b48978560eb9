"""What a pipeline installs as hwmatrix. A bare name may be anyone's, so only if this one came by it."""

from contextlib import suppress
from importlib import metadata
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from orchestrator.version import VERSION


class _Repository(Struct):
    vcs: str
    commit_id: str


class _DirectUrl(Struct):
    """Where an installer notes that it got a package from (PEP 610)."""

    url: str
    vcs_info: _Repository
    subdirectory: str | None = None


def own_requirement() -> str | None:
    """The release or commit that this hwmatrix was installed from, if a runner could fetch it too."""
    with suppress(metadata.PackageNotFoundError, msgspec.DecodeError, ValueError):
        note = metadata.distribution("hwmatrix").read_text("direct_url.json")
        return _requirement(msgspec.json.decode(note, type=_DirectUrl)) if note else f"hwmatrix=={VERSION}"
    return None


def _requirement(origin: _DirectUrl) -> str | None:
    url = urlsplit(origin.url)
    if origin.vcs_info.vcs != "git" or url.scheme not in ("https", "http", "ssh", "git"):
        return None
    # Over HTTP, a user's name is often a token.
    user = f"{url.username}@" if url.scheme == "ssh" and url.username else ""
    folder = f"#subdirectory={origin.subdirectory}" if origin.subdirectory else ""
    address = f"{url.scheme}://{user}{url.netloc.rpartition('@')[2]}{url.path}@{origin.vcs_info.commit_id}{folder}"
    return None if "$" in address else f"hwmatrix @ git+{address}"
