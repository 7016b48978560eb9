"""Holds a Python's packages at given versions. It runs inside a build, so: standard library only, Python 3.6+.

uv's --override is of no use here: it drops the extras that bring a framework's CUDA libraries, and yields to
constraints files.

usage: pinner.py prefer COMMAND...     run `uv pip install` with as many recorded and locked versions as it can take
       pinner.py enforce COMMAND...    replace what is installed, whatever asked for it
"""

import glob
import json
import os
import re
import subprocess
import sys
import sysconfig
from typing import Dict, List, NamedTuple, Set

_HERE = os.path.dirname(os.path.abspath(__file__))
_CONFLICT = "No solution found"
_UNBUILDABLE = "Failed to build"

Argv = List[str]
Versions = Dict[str, str]


class Outcome(NamedTuple):
    code: int
    output: str


class Pinner:
    def __init__(self, command: Argv) -> None:
        with open(os.path.join(_HERE, "pins.json")) as file:
            orders = json.load(file)
        self.command = command
        self.recorded: Versions = orders["recorded"]
        #: Pairs of a name and a line of a constraints file.
        self.locked = [(name, line) for name, line in orders["locked"] if name not in self.recorded]
        #: Requirements, extras and all, by name.
        self.forced: Versions = orders["forced"]
        #: The index flags to try in turn: by name, and under "" for every other package.
        self.indexes = orders["indexes"]

    def prefer(self, argv: Argv) -> Outcome:
        """Gives up the versions that a conflict names, and at last all of them."""
        kept = self.locked + [(name, f"{name}=={version}") for name, version in self.recorded.items()]
        path = os.path.join(_HERE, "recorded.txt")
        while True:
            with open(path, "w") as file:
                file.writelines(f"{line}\n" for _, line in kept)
            outcome = _run([*self.command, *argv, *(["-c", path] if kept else [])])
            if not kept or not _is_unattainable(outcome):
                return outcome
            names = {name for name, _ in kept}
            named = _blamed(outcome.output, names) or names
            print("hwmatrix: giving up the pinned version of", ", ".join(sorted(named)))
            kept = [(name, line) for name, line in kept if name not in named]

    def enforce(self) -> Outcome:
        for name in ("UV_CONSTRAINT", "UV_OVERRIDE"):
            os.environ.pop(name, None)
        # A release brings the dependencies that it needs, which may move one that was already in place.
        for flags in ([], ["--no-deps"]):
            for name, version in sorted(_from_an_index().items()):
                if name in self.forced or self.recorded.get(name, version) == version:
                    continue
                outcome = self._install(name, [f"{name}=={self.recorded[name]}", *flags])
                if outcome.code and not _is_unattainable(outcome):
                    return outcome
                print(f"hwmatrix: {name} {self.recorded[name]} cannot be had" if outcome.code else outcome.output)
        for flags in ([], ["--no-deps"]):
            for name, requirement in self.forced.items():
                outcome = self._install(name, [requirement, *flags])
                if outcome.code:
                    return outcome
                print(outcome.output)
        return Outcome(0, "")

    def _install(self, name: str, argv: Argv) -> Outcome:
        for index in self.indexes.get(name, self.indexes[""]):
            outcome = self.prefer([*argv, *index])
            if not _is_unattainable(outcome):
                break
        return outcome


def _run(argv: Argv) -> Outcome:
    done = subprocess.run(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    return Outcome(done.returncode, done.stdout.decode("ascii", "ignore").rstrip())


def _blamed(output: str, names: Set[str]) -> Set[str]:
    """Those that uv shows with an exact version, or else any that it mentions."""
    exact = re.findall(r"([a-z0-9-]+)(?:\[[^]]*\]|\{[^}]*\})?==", output)
    return names.intersection(exact) or names.intersection(re.findall(r"[a-z0-9-]+", output))


def _is_unattainable(outcome: Outcome) -> bool:
    """As opposed to trouble with the network or the disk, which must fail the build."""
    return bool(outcome.code) and (_CONFLICT in outcome.output or _UNBUILDABLE in outcome.output)


def _from_an_index() -> Versions:
    """Not the project's own build, which no published release may replace, nor what apt or conda looks after."""
    found = {}
    for folder in {sysconfig.get_path("purelib"), sysconfig.get_path("platlib")}:
        for installer in glob.glob(os.path.join(glob.escape(folder), "*.dist-info", "INSTALLER")):
            info = os.path.dirname(installer)
            with open(installer) as file:
                is_ours = file.read().strip() in ("pip", "uv")
            if is_ours and not os.path.exists(os.path.join(info, "direct_url.json")):
                name, _, version = os.path.basename(info)[: -len(".dist-info")].rpartition("-")
                found[re.sub(r"[-_.]+", "-", name).lower()] = version.partition("+")[0]
    return found


def main() -> int:
    pinner = Pinner(sys.argv[2:])
    outcome = pinner.enforce() if sys.argv[1] == "enforce" else pinner.prefer([])
    print(outcome.output)
    return outcome.code if outcome.code >= 0 else 128 - outcome.code


if __name__ == "__main__":
    sys.exit(main())
