"""The `conda` setting: an environment that micromamba makes, in which all other packages are then installed."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import msgspec
from yaml.constructor import BaseConstructor

from orchestrator.errors import BackendError, InputError, NotBuilt
from orchestrator.machine_settings import machine_settings
from orchestrator.packages.indexes.settings import Files
from orchestrator.plan.cell import normalised
from orchestrator.plan.environment import EnvironmentSpec
from orchestrator.spec.document import compose

#: In the environment: the variables that activating it sets.
VARIABLES_FILE = "hwmatrix-variables.json"
_DEFAULT_PYTHON = "3.11"
_ON_LINUX = ("sel(linux)", "sel(unix)")
_NAME = re.compile(r"(?:\S*::)?([\w.-]*)")
_ONE_PYTHON = re.compile(r"(?:\S*::)?python\s*={0,2}\s*(\d\.\d+)[^,|]*")
_RELATIVE_PATH = re.compile(
    r"^((?:-[rcef]|--requirement|--constraint|--editable|--find-links)[\s=]+|(?=\.))(?![/~]|\S*:)"
)
#: Set by the shell or by micromamba, and not by any package.
_INCIDENTAL = re.compile(r"_|PATH|HOME|(OLD)?PWD|SHLVL|LC_CTYPE|PS1|MAMBA_\w+|CONDA_(BACKUP_\w+|SHLVL|PROMPT_MODIFIER)")


class _File(msgspec.Struct):
    channels: list[str] = []
    dependencies: list[str | dict[str, str | list[str]]] = []
    variables: dict[str, str] = {}


@dataclass(frozen=True, kw_only=True)
class CondaEnvironment:
    channels: tuple[str, ...]
    specs: tuple[str, ...]
    variables: tuple[tuple[str, str], ...]
    #: The CUDA that the solver is to assume, since a build sees no GPU. Empty for none.
    cuda: str

    @property
    def python(self) -> str | None:
        """Its minor version, if that is known before it is solved."""
        return next((found[1] for found in map(_ONE_PYTHON.fullmatch, self.specs) if found), None)

    def files(self) -> Files:
        """What its script needs from this machine."""
        environ = machine_settings().environ
        program = shutil.which("micromamba", path=environ.get("PATH"))
        if program is None:
            raise BackendError("`conda` needs micromamba; install it on this machine, and put it on PATH", cause="host")
        files: Files = {"micromamba": Path(program).resolve()}
        names = (environ.get("MAMBARC"), environ.get("CONDARC"), "~/.mambarc", "~/.condarc", "~/.conda/.condarc")
        configs = [Path(os.path.expanduser(name)) for name in names if name]
        if config := next(filter(os.path.isfile, configs), None):
            files["condarc"] = config.read_bytes()
        return files

    def script(self) -> str:
        """It needs $build_context and $venv, and leaves the environment first on PATH."""
        channels = [word for channel in self.channels for word in ("--channel", channel)]
        variables = [f"{name}={value}" for name, value in self.variables]
        save = f"import json, os, sys; json.dump(dict(os.environ), open(sys.prefix + '/{VARIABLES_FILE}', 'w'))"
        lines = [
            'mamba="$build_context/micromamba"',
            '"$mamba" --version >/dev/null 2>&1 || mamba=$(command -v micromamba) || "$mamba" --version',
            '[ ! -f "$build_context/condarc" ] || export CONDARC="$build_context/condarc"',
            '[ -z "${SSL_CERT_FILE-}" ] || export MAMBA_SSL_VERIFY="$SSL_CERT_FILE"',
            f"export CONDA_OVERRIDE_CUDA={shlex.quote(self.cuda)} MAMBA_REGISTER_ENVS=false",
            f'"$mamba" create --yes --prefix "$venv" $conda_flags {shlex.join([*channels, "--", *self.specs])}',
            # From no variables, so that none of this machine's, and no secret, is saved.
            f'env -i PATH="$PATH" HOME="$build_context" {shlex.join(variables)} \\',
            f'    "$mamba" run --prefix "$venv" python -c {shlex.quote(save)}',
            'PATH="$venv/bin:$PATH"',
        ]
        return "\n".join(lines)


def read_conda(spec: EnvironmentSpec, root: Path, of_the_row: Collection[str]) -> tuple[CondaEnvironment, list[str]]:
    """The environment, without the packages that the row installs, and the lines of its `pip` sections."""
    channels: list[str] = []
    specs, pip = [], []
    variables: dict[str, str] = {}
    for word in spec.conda:
        file = _read(root, word) if word.endswith((".yml", ".yaml")) else _File(dependencies=[word])
        channels += [channel for channel in file.channels if channel != "nodefaults"]
        variables |= file.variables
        for entry in file.dependencies:
            if isinstance(entry, str):
                specs.append(entry)
                continue
            specs += [value for key, value in entry.items() if key in _ON_LINUX and isinstance(value, str)]
            lines = entry.get("pip") or []
            pip += [_from_the_root(line, word) for line in ([lines] if isinstance(lines, str) else lines)]
    kept = [each for each in specs if _name_in(each) not in of_the_row]
    environment = CondaEnvironment(
        channels=tuple(dict.fromkeys(channels)),
        specs=tuple(dict.fromkeys([*_with_python(kept, spec.python), "pip"])),
        variables=tuple(variables.items()),
        cuda=spec.conda_cuda,
    )
    return environment, pip


def activation(saved: bytes, prefix: str) -> dict[str, str]:
    """The variables in VARIABLES_FILE, for the environment or a copy of it at `prefix`."""
    variables: dict[str, str] = json.loads(saved)
    made_at = variables["CONDA_PREFIX"]
    return {
        name: value.replace(made_at, prefix) for name, value in variables.items() if not _INCIDENTAL.fullmatch(name)
    }


def _read(root: Path, name: str) -> _File:
    try:
        node = compose(root / name, name)
        # As text throughout, so that a version such as 3.10 stays what it is.
        return msgspec.convert(BaseConstructor().construct_document(node) if node else {}, _File)
    except InputError as error:
        raise NotBuilt(f"conda: {error}", "config") from None
    except msgspec.ValidationError as error:
        raise NotBuilt(f"conda: {name} is not an environment file: {error}", "config") from None


def _name_in(spec: str) -> str:
    found = _NAME.match(spec)
    return normalised(found[1]) if found else ""


def _with_python(specs: list[str], python: str | None) -> list[str]:
    if python is None and "python" in map(_name_in, specs):
        return specs
    python = python or _DEFAULT_PYTHON
    threading = ["python-freethreading"] if python.endswith("t") else []
    return [f"python={python.removesuffix('t')}", *threading, *(each for each in specs if _name_in(each) != "python")]


def _from_the_root(line: str, file: str) -> str:
    """conda starts pip in the file's folder."""
    folder = os.path.dirname(file)
    return _RELATIVE_PATH.sub(lambda found: f"{found[0]}./{folder}/", line) if folder else line
