"""Asks a registry through Podman, which lacks Docker's call for that, and pulls no layer to find out."""

import re
import uuid
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from docker import auth
from docker.errors import NotFound

from orchestrator.backends.docker.engine.connection import answer_or_raise

_NO_SUCH_IMAGE = re.compile(r"manifest unknown|name unknown|not found", re.IGNORECASE)
#: Podman fetches a single image in OCI's format, and then objects that it is not a list.
_NOT_A_LIST = "parsing manifest blob"


def look_up(api: Any, reference: str, login: dict[str, str]) -> str | None:
    """The image's digest, or None if the registry has no such image.

    Inspecting a manifest says why it fails, but gives no digest. Adding it to a list does the reverse.
    """
    manifests = f"{api.base_url}/v4.0.0/libpod/manifests"
    # By host, since inspecting ignores a lone login.
    logins = {auth.resolve_repository_name(reference)[0]: login}
    headers = {"X-Registry-Auth": auth.encode_header(logins)} if login else {}
    try:
        answer_or_raise(api.get(f"{manifests}/{quote(reference, safe='')}/json", headers=headers))
    except NotFound as error:  # Podman's status for every failure.
        if _NOT_A_LIST not in str(error.explanation):
            if _NO_SUCH_IMAGE.search(str(error.explanation)):
                return None
            raise
    scratch = f"{manifests}/hwmatrix-lookup-{uuid.uuid4().hex[:16]}"
    answer_or_raise(api.post(scratch))
    try:
        addition = {"operation": "update", "images": [f"docker://{reference}"]}
        added = api.put(scratch, json=addition, headers=headers)
        if not added.ok:
            raise ConnectionError("the registry stopped answering Podman")
        return str(answer_or_raise(api.get(f"{scratch}/json")).json()["manifests"][0]["digest"])
    finally:
        with suppress(OSError):
            api.delete(scratch)
