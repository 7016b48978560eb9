"""The shell script that installs one layer. It needs $build_context, $uv and $python."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence

from orchestrator.packages.indexes.companions import from_their_vendors, index_folder
from orchestrator.packages.layer import PackageLayer
from orchestrator.plan.cell import normalised

REQUIREMENTS_FILE = "hwmatrix-requirements.txt"
TIED_FILE = "tied/pyproject.toml"
_INSTALL = '"$uv" pip install --python "$python" --break-system-packages --no-progress'


def layer_script(
    layer: PackageLayer, installed: Mapping[str, str], flags: Sequence[str], out_of_reach: Mapping[str, str]
) -> str:
    """`installed` is what the layers below hold, and `out_of_reach` the companions whose index did not answer."""
    flags = [*flags, *(f"--upgrade-package={axis.distribution}" for axis in layer.axes if axis.moves)]
    install = f"{_INSTALL} {shlex.join([*layer.requirements.flags, *flags, '-r', REQUIREMENTS_FILE])}"
    if layer.tied_to_indexes:
        install += f' -r "$build_context"/{TIED_FILE}'
    if layer.query:
        install += f' -r "$build_context"/{shlex.quote(layer.query.file)} $isolation'
        install += "".join(f" --extra={extra}" for extra in layer.query.extras)
    lines = [
        f'cd "$build_context"/{layer.project_folder}',
        *_use_indexes_as_pip_does(layer),
        *_put_companions_first(layer, installed),
        *_hold_the_frameworks(layer, installed),
        *_prepare_the_query(layer, install),
        *_add_what_is_preferred(layer, install),
        *_add_the_newest(layer, install),
        _with_pins(layer, install),
        "cd /",
        *_refuse_default_builds(out_of_reach, installed),
        *_mend(layer),
        *_warm_up(layer),
    ]
    return "\n".join(lines)


def _require(requirements: Sequence[str]) -> str:
    return f"printf '%s\\n' {shlex.join(requirements)} >>{REQUIREMENTS_FILE}"


def _use_indexes_as_pip_does(layer: PackageLayer) -> Iterator[str]:
    if layer.mixes_indexes:
        yield 'export UV_INDEX_STRATEGY="${UV_INDEX_STRATEGY:-unsafe-best-match}"'
    if layer.requirements.replaces_the_index:
        yield "unset UV_DEFAULT_INDEX"


def _prepare_the_query(layer: PackageLayer, install: str) -> Iterator[str]:
    """The setup.py of a GPU library often imports the framework, which an isolated build does not see."""
    if layer.query is None:
        return
    yield from (f"export {name}={shlex.quote(value)}" for name, value in layer.query.variables)
    yield "isolation="
    yield f'if ! said=$({install} --dry-run 2>&1) && echo "$said" | grep -q ModuleNotFoundError; then'
    if layer.query.build_requirements:
        yield f"{_INSTALL} {shlex.join(layer.query.build_requirements)}"
    yield "isolation=--no-build-isolation; fi"


def _put_companions_first(layer: PackageLayer, installed: Mapping[str, str]) -> Iterator[str]:
    """Through the variable, since `--index` would replace the indexes that this machine's settings put in it."""
    for build in from_their_vendors(layer.held, installed):
        folder = f"$build_context/{index_folder(build)}"
        yield f'[ ! -d "{folder}" ] || export UV_INDEX="file://{folder}${{UV_INDEX:+ $UV_INDEX}}"'


def _hold_the_frameworks(layer: PackageLayer, installed: Mapping[str, str]) -> Iterator[str]:
    names = [build.distribution for build in layer.held if build.distribution in installed]
    if names and not layer.enforces:
        yield _require([f"{name}=={installed[name]}" for name in names])
    # Neither a lock nor `latest` may move what a recipe pins beside its framework, such as MXNet's NumPy.
    named = {axis.distribution for axis in layer.axes if not axis.moves}
    beside = [line for build in layer.held for line in build.requirements[1:] if not line.startswith("-")]
    beside = [line for line in beside if normalised(re.split(r"[^\w.-]", line)[0]) not in named]
    if beside and (layer.lock or layer.newest):
        yield _require(beside)


def _add_what_is_preferred(layer: PackageLayer, install: str) -> Iterator[str]:
    for build in layer.builds:
        if not build.preferred:
            continue
        note = f"hwmatrix: {build.framework} cannot be installed with {' '.join(build.preferred)}, which is left out"
        yield from _require_if_possible(build.preferred, install, "No solution found", note)


def _add_the_newest(layer: PackageLayer, install: str) -> Iterator[str]:
    """Required outright, or a lock could hold them back. That also admits a pre-release, of this package alone.

    Forcing one can lead uv to an ancient release of another package, which fails to build.
    """
    for name, release in layer.newest:
        note = f"hwmatrix: {name} {release} does not fit the other requirements"
        yield from _require_if_possible([f"{name}>={release}"], install, "No solution found|Failed to build", note)


def _require_if_possible(requirements: Sequence[str], install: str, conflict: str, note: str) -> Iterator[str]:
    """Only a conflict gives them up. Trouble with the network must fail the build, or it would be kept without them."""
    yield f"if said=$({install} --dry-run {shlex.join(requirements)} 2>&1); then {_require(requirements)}"
    yield f'elif echo "$said" | grep -qE {shlex.quote(conflict)}; then echo "$said"; echo {shlex.quote(note)}'
    yield 'else echo "$said"; exit 1; fi'


def _with_pins(layer: PackageLayer, install: str) -> str:
    if not layer.has_pins:
        return install
    mode = "enforce" if layer.enforces else "prefer"
    return f'"$python" -I "$build_context/pinner.py" {mode} {install}'


def _refuse_default_builds(out_of_reach: Mapping[str, str], installed: Mapping[str, str]) -> Iterator[str]:
    """One with a local version, such as +cu126, came from the user's own wheels or mirror, and may stay."""
    for name, failure in out_of_reach.items():
        if name in installed:
            continue
        message = (
            f"error: failed to fetch {name} from its framework's index ({failure}), and no other build of it fits; "
            "try again, or give its wheel with `pip: [-f FOLDER]`"
        )
        is_default_build = f'"$uv" pip freeze --quiet --python "$python" | grep -qi {shlex.quote(f"^{name}==[^+]*$")}'
        yield f"if {is_default_build}; then echo {shlex.quote(message)}; exit 1; fi"


def _mend(layer: PackageLayer) -> Iterator[str]:
    for build in layer.held if layer.enforces else layer.builds:
        for command in build.after_install:
            yield f"sh -ec {shlex.quote(command)}"


def _warm_up(layer: PackageLayer) -> Iterator[str]:
    """Writes the bytecode that is in use, in a fraction of the time that compiling all of it takes."""
    starts = [["-m", tool, "--help"] for tool in layer.tools]
    starts += [["-c", f"import {build.module}"] for build in layer.builds if build.module]
    for argv in starts:
        yield f'PYTHONDONTWRITEBYTECODE= "$python" {shlex.join(argv)} >/dev/null 2>&1 || true'
