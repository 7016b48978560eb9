"""What a cell's environment is built from. Builders, shards and CI jobs all go by this one value."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from orchestrator.plan.cell import (
    Base,
    Cell,
    Dependencies,
    EnvChange,
    FrameworkBuild,
    Mount,
    PackageAxis,
    Pins,
    Retry,
    Source,
)
from orchestrator.plan.matrix.vocabulary import variable_for
from orchestrator.plan.settings.variables import overlaid
from orchestrator.util.digests import digest

#: It knows every card from Maxwell on, and runs on drivers from 525.
_WIDEST_CUDA = "12.9"


@dataclass(frozen=True, kw_only=True)
class BuildCommands:
    """`install` or `prepare`. Cells share what these make, so they hold nothing of one cell's own."""

    commands: tuple[str, ...]
    env: tuple[tuple[str, EnvChange], ...]
    #: Names of host variables.
    secrets: tuple[str, ...]
    mounts: tuple[Mount, ...]
    workdir: str = "."

    @property
    def digest(self) -> str:
        """Host paths and the values of secrets are left out: they differ between machines that share images."""
        return digest(self.commands, dict(self.env), self.secrets, [mount.path for mount in self.mounts], self.workdir)


@dataclass(frozen=True, kw_only=True)
class EnvironmentSpec:
    """Equal for the cells that share an environment. The fields go from the lowest layer to the highest."""

    builds: tuple[FrameworkBuild, ...]
    python: str | None
    image: Base | None
    conda: tuple[str, ...]
    #: The CUDA that conda is to assume; empty for none, and without `conda`.
    conda_cuda: str
    apt: tuple[str, ...]
    packages: tuple[PackageAxis, ...]
    pip: tuple[str, ...]
    dependencies: Dependencies | None
    #: Also for the project's code that runs without an `install`: its setup.py, and folders of source in `pip`.
    install_env: tuple[tuple[str, EnvChange], ...]
    source: Source
    install: BuildCommands | None
    #: The files that `install` depends on. None if it depends on all, or if there can be no `install`.
    install_from: tuple[str, ...] | None
    prepare: BuildCommands | None
    pins: Pins
    #: Whether pytest-xdist is to come with pytest.
    has_workers: bool = False

    # How it is built and named in messages, which changes nothing in it.
    secrets: tuple[str, ...] = field(compare=False, repr=False)
    retry: Retry = field(compare=False, repr=False)
    cell: str = field(compare=False, repr=False)
    suite: str = field(compare=False, repr=False)


def environment_spec(cell: Cell, *, with_data: bool = True) -> EnvironmentSpec:
    """`with_data` False leaves out `prepare`, whose data is no part of an image."""
    settings = cell.settings
    prepare = settings.prepare if with_data else ()
    may_install = settings.install or settings.pip or settings.dependencies or settings.conda
    return EnvironmentSpec(
        builds=cell.builds,
        python=cell.python,
        image=settings.image,
        conda=settings.conda,
        conda_cuda=_cuda_for_conda(cell),
        apt=settings.apt,
        packages=cell.packages,
        pip=settings.pip,
        dependencies=settings.dependencies,
        install_env=tuple(settings.install_env.items()),
        source=settings.source,
        install=_build_commands(cell, settings.install, settings.install_env, more_facts=()),
        install_from=settings.install_from if may_install else None,
        prepare=_build_commands(cell, prepare, settings.env, more_facts=("suite",)),
        pins=cell.pins,
        has_workers=settings.workers is not None,
        secrets=settings.pass_env,
        retry=settings.retry,
        cell=cell.id,
        suite=cell.suite,
    )


def _cuda_for_conda(cell: Cell) -> str:
    if not cell.settings.conda or cell.hardware.vendor != "nvidia":
        return ""
    return cell.toolkit or _WIDEST_CUDA


def _build_commands(
    cell: Cell, commands: tuple[str, ...], env: Mapping[str, EnvChange], more_facts: tuple[str, ...]
) -> BuildCommands | None:
    if not commands:
        return None
    shared_facts = {"framework", "python", *more_facts, *(build.framework for build in cell.builds)}
    shared_facts |= {package.axis for package in cell.packages}
    named = set(re.findall(r"MATRIX_\w+", " ".join(commands)))
    values = {name: value for build in cell.builds for name, value in build.env}
    for fact, texts in cell.facts.items():
        variable = variable_for(fact)
        if fact in shared_facts or variable in named:
            values[variable] = ",".join(texts)
    return BuildCommands(
        commands=commands,
        env=tuple(overlaid(values, env).items()),
        secrets=cell.settings.pass_env,
        mounts=cell.settings.mounts,
        workdir=cell.settings.start_folder,
    )
