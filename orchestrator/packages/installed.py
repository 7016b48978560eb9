"""What a Python has installed."""

import subprocess

import msgspec
from packaging.utils import canonicalize_name

from orchestrator.agent.inventory import SCRIPT

_OWN_PLUGIN = "hwmatrix-pytest"


class Installed(msgspec.Struct, frozen=True):
    python: str | None = None
    prefix: str | None = None
    packages: dict[str, str] = {}
    #: What versions do not tell: the commits that packages were built from, and conda's packages.
    origins: tuple[str, ...] = ()

    @classmethod
    def read(cls, printed: bytes | str) -> "Installed":
        """From the last line, since a site's start-up code may print too."""
        found = msgspec.json.decode(printed.splitlines()[-1] if printed else "{}", type=cls)
        packages: dict[str, str] = {canonicalize_name(name): found.packages[name] for name in reversed(found.packages)}
        packages.pop(_OWN_PLUGIN, None)
        return cls(found.python, found.prefix, dict(sorted(packages.items())), found.origins)

    @classmethod
    def here(cls, env: dict[str, str]) -> "Installed":
        return cls.read(subprocess.run(["/bin/sh", "-c", SCRIPT], env=env, capture_output=True).stdout)

    def has_python(self, wanted: str | None) -> bool:
        return wanted is None or f"{self.python}.".startswith(f"{wanted.rstrip('t')}.")
