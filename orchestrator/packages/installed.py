"""What a Python has installed."""

import subprocess

import msgspec
from packaging.utils import canonicalize_name

_OWN_PLUGIN = "hwmatrix-pytest"
#: For any Python 3 as `python -c`, with or without importlib.metadata.
PROGRAM = """
import json, os, platform, sys
packages = {}
for folder in filter(os.path.isdir, sys.path):
    for entry in sorted(os.listdir(folder)):
        for name in ("METADATA", "PKG-INFO", "") if entry.endswith((".dist-info", ".egg-info")) else ():
            path = os.path.join(folder, entry, name).rstrip("/")
            if os.path.isfile(path):
                lines = open(path, "rb").read(4096).decode("utf-8", "replace").splitlines()
                fields = dict(line.split(": ", 1) for line in reversed(lines) if ": " in line)
                packages.setdefault(fields.get("Name", ""), fields.get("Version", ""))
                break
packages.pop("", None)
print(json.dumps({"python": platform.python_version(), "prefix": sys.prefix, "packages": packages}))
"""
#: Sets $python to what cells mean by Python, or to nothing.
FIND_PYTHON = """
python=
for name in python python3; do
    if "$name" -S -c 'import sys; sys.exit(sys.version_info[0] < 3)' 2>/dev/null; then
        python=$(command -v "$name")
        break
    fi
done
"""
SCRIPT = f"""{FIND_PYTHON}if [ -n "$python" ]; then (cd / && "$python" -c '{PROGRAM}'); else echo '{{}}'; fi"""


class Installed(msgspec.Struct, frozen=True):
    python: str | None = None
    prefix: str | None = None
    packages: dict[str, str] = {}

    @classmethod
    def read(cls, printed: bytes | str) -> "Installed":
        """From the last line, since a site's start-up code may print too."""
        found = msgspec.json.decode(printed.splitlines()[-1] if printed else "{}", type=cls)
        packages: dict[str, str] = {canonicalize_name(name): found.packages[name] for name in reversed(found.packages)}
        packages.pop(_OWN_PLUGIN, None)
        return cls(found.python, found.prefix, dict(sorted(packages.items())))

    @classmethod
    def here(cls, env: dict[str, str]) -> "Installed":
        return cls.read(subprocess.run(["/bin/sh", "-c", SCRIPT], env=env, capture_output=True).stdout)

    def has_python(self, wanted: str | None) -> bool:
        return wanted is None or f"{self.python}.".startswith(f"{wanted.rstrip('t')}.")
