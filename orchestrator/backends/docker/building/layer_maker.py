"""Makes a layer of packages on another."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

from orchestrator.agent import inventory
from orchestrator.backend_context import BackendContext, Log
from orchestrator.backends.command_line import secret_values
from orchestrator.backends.docker import layout
from orchestrator.backends.docker.building.bases import DEFAULT_PYTHON
from orchestrator.backends.docker.building.workshop import Script, Workshop
from orchestrator.backends.docker.engine.connection import Engine
from orchestrator.backends.docker.images import Image, find_image
from orchestrator.errors import BackendError
from orchestrator.packages import freshness
from orchestrator.packages.indexes.settings import Files
from orchestrator.packages.installed import Installed
from orchestrator.packages.layer import PackageLayer
from orchestrator.packages.layers import Packages
from orchestrator.packages.uv import uv_path
from orchestrator.plan.environment import EnvironmentSpec

_SCRIPTS = Path(__file__).parent
#: An exit code of setup.sh.
_NO_SUCH_PYTHON = 86


class LayerMaker:
    def __init__(self, engine: Engine, context: BackendContext, workshop: Workshop, packages: Packages) -> None:
        self._engine = engine
        self._context = context
        self._workshop = workshop
        self._packages = packages

    def packages(
        self, spec: EnvironmentSpec, layer: PackageLayer, parent: Image, name: str, labels: dict[str, str], log: Log
    ) -> None:
        secrets = secret_values(spec.secrets)
        below = self._workshop.inventory(parent).packages if layer.held else {}
        files: Files = {
            **self._packages.context_files(layer, secrets),
            "uv": Path(uv_path()),
            "apt.conf": _apt_settings(),
        }
        env = {
            "UV_CACHE_DIR": f"{layout.CACHE}/uv",
            "UV_LINK_MODE": "copy",
            "UV_PYTHON_INSTALL_DIR": f"{layout.TOP}/pythons",
        }
        if layer.conda:
            env |= {"MAMBA_ROOT_PREFIX": f"{layout.CACHE}/conda", "CONDA_PKGS_DIRS": f"{layout.CACHE}/conda/pkgs"}
        needs_python = (spec.python or layer.installs_packages) and not layer.conda
        values = {
            "apt": " ".join(layer.apt),
            "wanted_python": spec.python or "",
            "default_python": DEFAULT_PYTHON,
            "needs_python": "yes" if needs_python else "",
            "equip": "yes" if layer.tools else "",
            "venv": layout.VENV,
            "no_such_python": str(_NO_SUCH_PYTHON),
        }
        script = [f"{key}={shlex.quote(value)}" for key, value in values.items()]
        script += [f"find_python() {{{inventory.FIND_PYTHON}}}", (_SCRIPTS / "setup.sh").read_text()]
        script.append(self._packages.script(layer, below))
        cache = self._workshop.volume(layout.CACHE, layout.UV_VOLUME, "cache", "")
        installing = Script(
            what=f"installing {layer.label}", lines=script, env=env | secrets, files=files, mounts=[cache], as_root=True
        )
        try:
            with self._workshop.run(installing, parent, log) as ran:
                found = self._workshop.installed_in(ran)
                if not self._is_confirmed(name, parent, found):
                    notices = json.dumps(parent.notices + self._packages.notices(layer, found))
                    self._workshop.commit(ran, parent, name, labels | {layout.NOTICES: notices})
        except BackendError as error:
            if error.exit_code != _NO_SUCH_PYTHON:
                raise
            lacking = f"{parent.name} has no Python {spec.python or DEFAULT_PYTHON}, and uv could not download one"
            raise BackendError(f"{lacking}; use a base that has it", cause="host") from error

    def _is_confirmed(self, name: str, parent: Image, found: Installed) -> bool:
        """Whether `--refresh` has found nothing new, so that the image and all those above it can stay."""
        old = find_image(self._engine, name) if self._context.refresh and not self._context.rebuild else None
        if old is None or old.inventory is None or old.labels.get(layout.PARENT) != parent.id:
            return False
        return freshness.is_confirmed(old.id, old.inventory, found, self._context.steps)


def _apt_settings() -> bytes:
    """How this machine's own apt reaches its mirrors."""
    if not shutil.which("apt-config"):
        return b""
    dump = subprocess.run(["apt-config", "dump"], capture_output=True).stdout
    return b"\n".join([*re.findall(rb"(?mi)^Acquire::(?:https?::Proxy(?:::\S+)?|Check-[\w-]+) .*", dump), b""])
