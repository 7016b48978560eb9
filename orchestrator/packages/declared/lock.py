"""A project's lock, as constraints that a row can overrule one by one."""

import os
import re
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from packaging.markers import Marker
from packaging.pylock import Package, Pylock, PylockValidationError
from packaging.requirements import InvalidRequirement, Requirement

from orchestrator.errors import NotBuilt
from orchestrator.packages.declared.markers import holds
from orchestrator.packages.uv import uv_path
from orchestrator.plan.cell import Dependencies, normalised
from orchestrator.spec.document import text_of

_IS_CHOSEN = re.compile(r'"([^"]+)" (not )?in (extras|dependency_groups)')
_ALWAYS, _NEVER = 'python_version >= "0"', 'python_version < "0"'


class Locked(NamedTuple):
    """One entry of a lock. A name can have several, under different markers."""

    name: str
    #: None for one from a repository or a URL.
    version: str | None
    marker: str | None
    #: As a line of a constraints file.
    constraint: str


class Lock(NamedTuple):
    #: As the setting names it.
    path: str
    entries: tuple[Locked, ...]
    #: Lines of a requirements file, by name. A pylock.toml says what to install, and a uv.lock only which versions.
    wanted: tuple[tuple[str, str], ...] = ()
    #: The extras and groups that it knows, if it is a pylock.toml.
    extras: frozenset[str] = frozenset()
    groups: frozenset[str] = frozenset()

    def differences(self, installed: Mapping[str, str], python: str | None) -> dict[str, str]:
        """By name, the locked version of each package that is installed in another."""
        found = {}
        for name, version, marker, _ in self.entries:
            has = installed.get(name)
            if has is None or version is None or version in (has, has.partition("+")[0]):
                continue
            if marker is None or holds(Marker(marker), python):
                found[name] = version
        return found


class _Release(msgspec.Struct):
    name: str
    version: str
    #: Poetry's and PDM's words for a package that comes from somewhere else than the usual index.
    source: dict[str, object] | None = None
    git: str | None = None
    path: str | None = None
    url: str | None = None


class _Releases(msgspec.Struct):
    package: list[_Release] = []


def says_what_to_install(name: str) -> bool:
    """Other locks only choose versions."""
    return Path(name).name.startswith("pylock.")


def read_lock(root: Path, chosen: Dependencies, name: str) -> Lock:
    if says_what_to_install(name):
        return _read_pylock(root, chosen, name)
    return _read_uv_lock(root, chosen, name) if Path(name).name == "uv.lock" else _read_releases(root, name)


def _read_releases(root: Path, name: str) -> Lock:
    """A poetry.lock or pdm.lock. A package in several versions, or not from the usual index, is left free."""
    try:
        releases = msgspec.toml.decode(text_of(_content(root, name)), type=_Releases).package
    except msgspec.DecodeError as error:
        raise _mistake(name, f"is not a valid lock: {error}") from None
    versions: dict[str, set[str]] = {}
    for each in releases:
        if not (each.source or each.git or each.path or each.url):
            versions.setdefault(normalised(each.name), set()).add(each.version)
    certain = {package: found.pop() for package, found in versions.items() if len(found) == 1}
    return Lock(name, tuple(Locked(each, version, None, f"{each}=={version}") for each, version in certain.items()))


def _read_uv_lock(root: Path, chosen: Dependencies, name: str) -> Lock:
    """The part that the chosen extras and groups need. uv works it out, with no network."""
    _content(root, name)
    if not (root / chosen.project).resolve().is_relative_to((root / name).parent.resolve()):
        raise _mistake(name, f"is not this project's lock; add `project: {os.path.dirname(name)}`")
    argv = [uv_path(), "export", "--frozen", "--offline", "--no-cache", "--no-default-groups", "--no-emit-workspace"]
    argv += [*(f"--extra={extra}" for extra in chosen.extras), *(f"--group={group}" for group in chosen.groups)]
    # With no variables, since UV_LOCKED, UV_PROJECT and their kin would change what it does.
    done = subprocess.run(argv, cwd=root / chosen.project, env={}, capture_output=True, text=True, errors="replace")
    if done.returncode:
        said = " ".join(done.stderr.rpartition("error: ")[2].split())
        raise _mistake(name, f"cannot be used ({said}); run `uv lock`")
    entries = []
    for line in re.sub(r"\s*\\\n\s*", " ", done.stdout).splitlines():
        with suppress(InvalidRequirement):  # A comment, or a path, which pyproject.toml has too.
            pin = Requirement(line.partition(" --hash")[0])
            version = next((each.version for each in pin.specifier), None)
            if version or pin.url:
                entries.append(Locked(pin.name, version, str(pin.marker) if pin.marker else None, line))
    return Lock(name, tuple(entries))


def _read_pylock(root: Path, chosen: Dependencies, name: str) -> Lock:
    try:
        lock = Pylock.from_dict(msgspec.toml.decode(text_of(_content(root, name))))
    except (msgspec.DecodeError, PylockValidationError) as error:
        raise _mistake(name, f"is not a valid lock: {error}") from None
    default_groups = tuple(map(normalised, lock.default_groups or ()))
    active = {"extras": chosen.extras, "dependency_groups": default_groups + chosen.groups}
    entries, wanted = [], []
    for package in lock.packages:
        marker = _settled(package.marker, active)
        condition = f" ; {marker}" if marker else ""
        if local := _local(package, (root / name).parent, root):
            if local != f"./{os.path.normpath(chosen.project)}":  # The project itself is left to `install`.
                wanted.append((package.name, local + condition))
            continue
        version = str(package.version) if package.version and not package.is_direct else None
        entries.append(Locked(package.name, version, marker, _pin(package) + condition + _hashes(package)))
        wanted.append((package.name, (_pin(package) if package.is_direct else package.name) + condition))
    groups = frozenset([*map(normalised, lock.dependency_groups or ()), *default_groups])
    return Lock(name, tuple(entries), tuple(wanted), frozenset(lock.extras or ()), groups)


def _content(root: Path, name: str) -> bytes:
    try:
        return (root / name).read_bytes()
    except OSError as error:
        raise _mistake(name, f"cannot be read: {error.strerror} (looked for {root / name})") from None


def _settled(marker: Marker | None, chosen: Mapping[str, tuple[str, ...]]) -> str | None:
    """Without its tests for extras and groups, which mean nothing outside a lock."""

    def answer(test: re.Match[str]) -> str:
        is_chosen = normalised(test[1]) in chosen[test[3]]
        return _NEVER if is_chosen == bool(test[2]) else _ALWAYS

    return _IS_CHOSEN.sub(answer, str(marker)) if marker else None


def _local(package: Package, folder: Path, root: Path) -> str | None:
    """The folder or file beside the lock that it comes from, if it does."""
    written = package.directory.path if package.directory else package.archive and package.archive.path
    return f"./{os.path.relpath(folder / written, root)}" if written else None


def _pin(package: Package) -> str:
    if vcs := package.vcs:
        url, subdirectory = f"{vcs.type}+{vcs.url}@{vcs.commit_id}", vcs.subdirectory
    elif archive := package.archive:
        url, subdirectory = str(archive.url), archive.subdirectory
    else:
        return f"{package.name}=={package.version}" if package.version else package.name
    return f"{package.name} @ {url}" + (f"#subdirectory={subdirectory}" if subdirectory else "")


def _hashes(package: Package) -> str:
    files = [file for file in (package.sdist, package.archive, *(package.wheels or ())) if file]
    if len(files) == 1 and package.wheels and not package.wheels[0].filename.endswith("-any.whl"):
        return ""  # It was locked for one Python and processor, and the row's may be another.
    return "".join(f" --hash=sha256:{file.hashes['sha256']}" for file in files if "sha256" in file.hashes)


def _mistake(name: str, text: str) -> NotBuilt:
    return NotBuilt(f"dependencies: {name} {text}", "config")
