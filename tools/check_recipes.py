"""Compare a built-in recipe with a release's real wheels: its Pythons, its extras and its GPU code.

    python tools/check_recipes.py jax 0.10.2 --cuda 13

Exits 1 if they differ, or if the recipe does not know the release yet; what it prints is then what to enter.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from uv import find_uv_bin

from orchestrator.errors import HwmatrixError, InputError, MachineError, suggestion
from orchestrator.hardware.model import Hardware
from orchestrator.plan.cell import FrameworkBuild
from orchestrator.plan.frameworks.builds import fit
from orchestrator.plan.frameworks.releases import Wanted, has_python, look_up
from orchestrator.spec.recipe import load_recipes
from orchestrator.util import paths

PYTHONS = tuple(f"3.{minor}" for minor in range(8, 16))
WHEELS_ONLY = ("--only-binary", ":all:", "--python-platform", "x86_64-manylinux_2_35")
_LISTED = re.compile(r"^(ELF|PTX) file .*sm_(\d+[af]?)\.(?:cubin|ptx)$", re.MULTILINE)


def uv_pip(*words: str | Path, stdin: str = "") -> subprocess.CompletedProcess[str]:
    return subprocess.run([find_uv_bin(), "pip", *words], input=stdin, capture_output=True, text=True)


def resolve(build: FrameworkBuild, sources: Sequence[str], python: str) -> list[str]:
    """The pins of everything that the build installs; none if this Python lacks a wheel."""
    options = ("--python-version", python, "--no-header", "--no-annotate", *WHEELS_ONLY, *sources)
    done = uv_pip("compile", "-", *options, stdin="\n".join(build.requirements))
    if done.returncode and "No solution found" not in done.stderr:
        raise MachineError(done.stderr.strip())
    return done.stdout.split()


def download(pins: Iterable[str], sources: Sequence[str], python: str, folder: Path) -> None:
    options = ("--no-deps", "--no-cache", "--python-version", python, *WHEELS_ONLY, *sources)
    done = uv_pip("install", "--python", sys.executable, "--target", folder, *options, *pins)
    if done.returncode:
        raise MachineError(done.stderr.strip())


def count_targets(listing: str) -> Counter[str]:
    """How many modules cuobjdump lists for each target."""
    return Counter(f"{'sm' if kind == 'ELF' else 'compute'}_{number}" for kind, number in _LISTED.findall(listing))


def general_targets(counts: Counter[str]) -> set[str]:
    """Wheels carry a few tuned kernels for further cards; a card needs all the others too."""
    most = max(counts.values(), default=0)
    return {target for target, count in counts.items() if 2 * count >= most}


def embedded_targets(folder: Path, scratch: Path) -> Counter[str]:
    download(["nvidia-cuda-cuobjdump"], (), PYTHONS[-1], scratch)
    cuobjdump = next(scratch.rglob("bin/cuobjdump"))
    counts: Counter[str] = Counter()
    for library in folder.rglob("*.so*"):
        for option in ("--list-elf", "--list-ptx"):
            # It fails on a library with no GPU code, which most are.
            counts += count_targets(subprocess.run([cuobjdump, option, library], capture_output=True, text=True).stdout)
    if not counts:
        raise MachineError("cuobjdump lists no GPU code in these wheels; it may be too new for their CUDA")
    return counts


def agree(topic: str, recipe: Iterable[str], wheels: Iterable[str]) -> bool:
    claimed, found = (sorted(words, key=lambda word: (len(word), word)) for words in (recipe, wheels))
    if claimed == found:
        print(f"ok       {topic}: {' '.join(found) or 'none'}")
    else:
        print(
            f"DIFFERS  {topic}: the wheels have {' '.join(found) or 'none'}; the recipe {' '.join(claimed) or 'none'}"
        )
    return claimed == found


def check(framework: str, version: str, cuda: str | None, *, default_index: bool) -> bool:
    recipes = load_recipes(paths.IMAGES.parent)
    if framework not in recipes:
        raise InputError(f"no recipe '{framework}'{suggestion(framework, recipes)}")
    hardware = Hardware(name="any", vendor="nvidia" if cuda else "cpu")
    (build,) = fit({framework: version}, recipes, hardware, cuda, None).builds
    entry = look_up(Wanted(framework, recipes[framework], version, hardware, None))
    sources = ("--index", build.index) if build.index and not default_index else ()

    resolved = {python: pins for python in PYTHONS if (pins := resolve(build, sources, python))}
    if not resolved:
        raise InputError(f"{' '.join(build.requirements)} cannot be installed from wheels on any Python")
    claimed = [python for python in PYTHONS if entry.release and has_python(entry.release, python)]
    results = [agree("Pythons", claimed, resolved)]

    package = Requirement(build.package)
    python, pins = resolved.popitem()
    with tempfile.TemporaryDirectory() as scratch:
        wheels = Path(scratch, "wheels")
        # The GPU code may lie in a companion such as jax-cuda12-plugin, but not in NVIDIA's own libraries.
        download((pin for pin in pins if pin.startswith(canonicalize_name(package.name))), sources, python, wheels)
        (distribution,) = metadata.distributions(name=package.name, path=[str(wheels)])
        offered = map(canonicalize_name, distribution.metadata.get_all("Provides-Extra", []))
        results.append(agree("extras", package.extras, package.extras.intersection(offered)))
        if cuda:
            counts = embedded_targets(wheels, Path(scratch, "cuobjdump"))
            listed = entry.build_for(cuda) if entry.certain else None
            results.append(agree("kernels", listed[1].kernels if listed else (), general_targets(counts)))
            print("         modules by target:", ", ".join(f"{name} {count}" for name, count in counts.most_common()))
    return all(results)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("framework")
    parser.add_argument("version")
    parser.add_argument("--cuda", help="check the build for this CUDA, and not the CPU's")
    parser.add_argument("--default-index", action="store_true", help="do not use the vendor's index")
    options = parser.parse_args()
    try:
        return 0 if check(options.framework, options.version, options.cuda, default_index=options.default_index) else 1
    except HwmatrixError as error:
        print(error, file=sys.stderr)
        return error.exit_code


if __name__ == "__main__":
    sys.exit(main())
