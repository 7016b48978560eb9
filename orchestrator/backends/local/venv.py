"""A uv environment per image. Each attempt works in a copy that is checked against the original first."""

import os
import shlex
import sys
from pathlib import Path

from orchestrator.agent.plugin.hwmatrix_pytest.protocol import pth_text
from orchestrator.backend_context import BackendContext, Log
from orchestrator.backends.api import Builder, Runtime
from orchestrator.backends.command_line import secret_values
from orchestrator.backends.local import trees
from orchestrator.backends.local.builder import TreeBuilder
from orchestrator.backends.local.process import run_process
from orchestrator.backends.local.runtime import ProcessRuntime, file_errors_as_the_hosts, with_changes
from orchestrator.backends.local.trees import RECEIPT, Built
from orchestrator.errors import BackendError
from orchestrator.hardware.devices import process_devices
from orchestrator.machine_settings import machine_settings
from orchestrator.packages import freshness
from orchestrator.packages.declared import conda
from orchestrator.packages.indexes.settings import context_folder
from orchestrator.packages.layer import PackageLayer
from orchestrator.packages.uv import uv_path
from orchestrator.plan.environment import EnvironmentSpec
from orchestrator.util import paths
from orchestrator.util.memo import Memo

_OWN_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


def create(context: BackendContext) -> tuple[Builder, Runtime]:
    runtime = ProcessRuntime(context, "venv", _activation)
    return VenvBuilder(context, runtime), runtime


def _activation(tree: Path) -> dict[str, str | None]:
    path = f"{tree}/venv/bin{os.pathsep}{machine_settings().environ.get('PATH', os.defpath)}"
    elsewhere = (
        "PYTHONPATH",
        "PYTHONHOME",
        "PIP_TARGET",
        "PIP_PREFIX",
        "PIP_USER",
        "UV_PYTHON",
        "UV_SYSTEM_PYTHON",
    )
    chosen: dict[str, str | None] = {"VIRTUAL_ENV": f"{tree}/venv"}
    if (of_conda := tree / "venv" / conda.VARIABLES_FILE).exists():
        chosen = {"VIRTUAL_ENV": None, **conda.activation(of_conda.read_bytes(), f"{tree}/venv")}
    # A hard link would let a cell rewrite uv's cache, and with it every environment.
    return {**dict.fromkeys(elsewhere), **chosen, "PATH": path, "UV_LINK_MODE": "copy"}


class VenvBuilder(TreeBuilder):
    def __init__(self, context: BackendContext, runtime: ProcessRuntime) -> None:
        super().__init__(context, runtime)
        self._refreshed: Memo[None] = Memo()

    def _layers(self, spec: EnvironmentSpec, *, dry: bool) -> list[PackageLayer]:
        python = spec.python or _OWN_PYTHON
        return self._packages.layers(spec, tools=("pytest", "pip"), python=python, python_is_sure=True, dry=dry)

    def refusal(self, spec: EnvironmentSpec) -> str | None:
        for build in spec.builds:
            if not (build.requirements or spec.install or spec.pip or spec.dependencies or spec.conda):
                return f"a new virtual environment has no preinstalled {build.framework}; use the host backend"
        return None

    def _name(self, spec: EnvironmentSpec, *, dry: bool) -> Path:
        layers = [layer.digest for layer in self._layers(spec, dry=dry)]
        return trees.tree("venv", layers, _interpreter(spec), str(paths.AGENT))

    def _packages_for(self, spec: EnvironmentSpec, tree: Path) -> Built:
        for build in spec.builds:
            # Not a refusal: the cell's `env`, or the node of a cluster, may find libraries that cannot be seen here.
            if build.base and build.base.toolkit:
                self._context.steps.notice(
                    f"{build.framework} needs the libraries of {build.base.toolkit}, which the venv backend neither "
                    "installs nor checks; the docker backend brings them"
                )
        layers = self._layers(spec, dry=False)
        label = "environment with " + ", ".join(layer.label for layer in layers)
        if (tree / "venv").exists() and (tree / RECEIPT).exists() and not (tree / "venv/bin/python").exists():
            trees.remove(tree)  # Its interpreter has been uninstalled.
        if self._context.refresh and not self._context.rebuild:
            self._refreshed.get(tree, lambda: self._refresh(spec, layers, tree, label))
        built = self._ensure(spec, tree, label, "", lambda log: self._build(spec, layers, tree, log))
        made = {built.id: (tree / RECEIPT).stat().st_mtime}
        for notice in (*built.notices, *freshness.age_notices(spec, self._packages.wanted(spec), made)):
            self._context.steps.notice(notice)
        return built

    def _refresh(self, spec: EnvironmentSpec, layers: list[PackageLayer], tree: Path, label: str) -> None:
        """Makes the environment again beside the old one, from uv's cache, and has that rebuilt if they differ."""
        old = trees.receipt(tree)
        if old is None:
            return

        def try_again(log: Log) -> Built:
            with file_errors_as_the_hosts(), trees.slot("refresh") as trial:
                try:
                    trees.remove(trial / "venv")
                    return self._build(spec, layers, trial, log)
                finally:
                    trees.remove(trial / "venv")

        new = self._context.steps.once(f"refresh-{tree.name}", f"trial {label}", spec.retry, try_again)
        if not freshness.is_confirmed(old.id, old.inventory, new.inventory, self._context.steps):
            trees.remove(tree / RECEIPT)

    def _enforce_pins(self, spec: EnvironmentSpec, tree: Path, log: Log) -> None:
        for layer in self._packages.pin_layers(spec):
            self._shell(spec, layer, self._packages.script(layer, {}), tree, log)

    def _build(self, spec: EnvironmentSpec, layers: list[PackageLayer], tree: Path, log: Log) -> Built:
        create = ["venv", "--no-project", "--relocatable", "--python", _interpreter(spec), str(tree / "venv")]
        if not spec.conda:
            self._shell(spec, None, f'"$uv" {shlex.join(create)}', tree, log)
        for layer in layers:
            installed = self._inventory(tree).packages if layer.held else {}
            self._shell(spec, layer, self._packages.script(layer, installed), tree, log)
        for site in tree.glob("venv/lib/*/site-packages"):
            (site / "hwmatrix.pth").write_text(pth_text(str(paths.AGENT / "plugin")), encoding="utf-8")
        found = self._inventory(tree)
        notices = tuple(notice for layer in layers for notice in self._packages.notices(layer, found))
        return Built(id="", inventory=found, notices=notices)

    def _shell(self, spec: EnvironmentSpec, layer: PackageLayer | None, script: str, tree: Path, log: Log) -> None:
        with context_folder(self._packages.context_files(layer, secret_values(spec.secrets))) as context:
            values = {"build_context": str(context), "uv": uv_path(), "python": f"{tree}/venv/bin/python"}
            values["venv"] = f"{tree}/venv"
            lines = [*(f"{name}={shlex.quote(value)}" for name, value in values.items()), script]
            # No cell runs in this tree, so it may share its files with uv's cache unless a recipe mends them.
            mends = any(build.after_install for build in spec.builds)
            changes = _activation(tree) | process_devices("cpu", ()) | ({} if mends else {"UV_LINK_MODE": None})
            env = with_changes(self._packages.settings.process_env(context), changes)
            code = run_process(self._context, ["sh", "-ec", "\n".join(lines)], env, tree, log).exit_code
        if code and layer:
            raise BackendError(f"installing {layer.label} failed with exit code {code}", exit_code=code)
        if code:
            raise BackendError(
                f"Python {spec.python or _OWN_PYTHON} is not on PATH, and uv could not provide it", cause="host"
            )


def _interpreter(spec: EnvironmentSpec) -> str:
    return spec.python if spec.python and spec.python != _OWN_PYTHON else os.path.realpath(sys.executable)
