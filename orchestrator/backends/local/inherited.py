"""What `install` and `prepare` take from the machine when they run outside a container."""

import os
import re
from collections.abc import Collection, Iterable

from orchestrator.machine_settings import machine_settings
from orchestrator.util.digests import digest

#: These say where packages come from, or are for tests alone.
_NOT_FOR_BUILDS = re.compile(r"(PIP|UV)_\w*INDEX\w*|\w+_(PROXY|proxy)|(PYTEST|GTEST)_\w+")


def build_variables(commands: Iterable[str], secrets: Collection[str]) -> dict[str, str]:
    """A digest of each value, too short to give the value away. A token that is renewed must not cause a build."""
    return {
        name.encode(errors="replace").decode(): digest(os.fsencode(value))[:6]
        for name, value in machine_settings().inherited(commands).items()
        if name not in secrets and not _NOT_FOR_BUILDS.fullmatch(name)
    }
