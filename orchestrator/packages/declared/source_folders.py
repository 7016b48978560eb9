"""Folders among a cell's requirements, such as `-e .`. They need the source, so `install` begins with them."""

import dataclasses
import shlex

from orchestrator.packages.declared.markers import holds
from orchestrator.packages.declared.wanted import Wanted
from orchestrator.plan.environment import BuildCommands, EnvironmentSpec


def with_source_folders(spec: EnvironmentSpec, wanted: Wanted) -> EnvironmentSpec:
    """One command installs them all, since one may need another that no index has."""
    words: list[str] = []
    for folder in wanted.folders:
        if holds(folder.marker, spec.python):
            words += [*folder.settings, *(["-e"] if folder.editable else []), str(folder)]
    if not words:
        return spec if spec.install else dataclasses.replace(spec, install_from=None)
    command = f"python -m pip install {shlex.join(words)}"
    if sources := wanted.requirements.sources:
        command = f"printf '%s\\n' {shlex.join(sources)} | {command} -r /dev/stdin"
    install = spec.install or BuildCommands(commands=(), env=spec.install_env, secrets=spec.secrets, mounts=())
    if install.workdir != spec.source.project:  # The folders are named from that of matrix.yaml.
        command = f"cd {{{{source}}}}/{shlex.quote(spec.source.project)}; {command}"
    return dataclasses.replace(spec, install=dataclasses.replace(install, commands=(command, *install.commands)))
