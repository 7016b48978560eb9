"""What a pipeline installs as hwmatrix. A bare name may be anyone's, so only if this one came by it."""

import json
from contextlib import suppress
from importlib import metadata
from urllib.parse import urlsplit

from packaging.direct_url import DirectUrl, DirectUrlValidationError

from orchestrator.version import VERSION


def own_requirement(extras: str = "") -> str | None:
    """The release or commit that this hwmatrix was installed from, if a runner could fetch it too."""
    with suppress(metadata.PackageNotFoundError, DirectUrlValidationError, ValueError):
        note = metadata.distribution("hwmatrix").read_text("direct_url.json")
        if not note:
            return f"hwmatrix{extras}=={VERSION}"
        return _from_repository(DirectUrl.from_dict(json.loads(note)), extras)
    return None


def _from_repository(origin: DirectUrl, extras: str) -> str | None:
    url = urlsplit(origin.url)
    if origin.vcs_info is None or origin.vcs_info.vcs != "git" or url.scheme not in ("https", "http", "ssh", "git"):
        return None
    # Over HTTP, a user's name is often a token.
    user = f"{url.username}@" if url.scheme == "ssh" and url.username else ""
    folder = f"#subdirectory={origin.subdirectory}" if origin.subdirectory else ""
    address = f"{url.scheme}://{user}{url.netloc.rpartition('@')[2]}{url.path}@{origin.vcs_info.commit_id}{folder}"
    return None if "$" in address else f"hwmatrix{extras} @ git+{address}"
