"""Do with a recipe's GPU build all that can be done without a card.

    python tools/rehearse.py jax 0.10.2 --cuda 13

It installs the real wheels in the recipe's base, imports the framework, checks that every shared library resolves but
for the driver's own, and sees the canary fail because there is no driver. Exits 1 if any of that goes otherwise.

A build takes minutes and up to 15 GB. Its image is removed afterwards, and its wheels are not cached.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from orchestrator.backends.docker import layout
from orchestrator.backends.docker.building.prune import remove_matching
from orchestrator.backends.docker.engine.connection import Engine
from orchestrator.errors import HwmatrixError, InputError, MachineError
from orchestrator.project import open_project

PROBE = Path(__file__).with_name("rehearsal_probe.py")
NEEDED_GIGABYTES = 25


def write_project(root: Path, axes: dict[str, str]) -> None:
    """One cell with the GPU row's image, which holds no GPU and runs the probe."""
    suite = {"run": f"python {PROBE.name} build.json", "gpus": 0, "network": "none", "retry": {"attempts": 1}}
    matrix = {"backend": "docker", "matrix": axes, "suites": {"rehearsal": suite}}
    (root / "matrix.yaml").write_text(json.dumps(matrix))
    (root / "uv.toml").write_text("no-cache = true\n")
    shutil.copy(PROBE, root)
    selection = open_project(root).select()
    if not selection.cells:
        raise InputError(selection.pruned[0].reason)
    builds = selection.cells[0].builds
    if not (builds and builds[0].module and builds[0].canary):
        raise InputError(f"no built-in recipe with a canary is named {next(iter(axes))}")
    orders = {"module": builds[0].module, "canary": builds[0].canary, "gpu_env": dict(builds[0].gpu_env)}
    (root / "build.json").write_text(json.dumps(orders))


def check_disk(engine: Engine) -> None:
    folder = Path(engine.call("describe itself", engine.api.info)["DockerRootDir"])
    if folder.exists() and (free := shutil.disk_usage(folder).free // 10**9) < NEEDED_GIGABYTES:
        raise MachineError(f"{folder} has {free} GB free, and a rehearsal needs {NEEDED_GIGABYTES}")


def rehearse(axes: dict[str, str]) -> int:
    with tempfile.TemporaryDirectory(prefix="hwmatrix-rehearsal-") as folder:
        root, engine = Path(folder), Engine()
        write_project(root, axes)
        check_disk(engine)
        try:
            return 1 if subprocess.call([sys.executable, "-m", "orchestrator", "run", "--verbose"], cwd=root) else 0
        finally:
            remove_matching(engine, lambda labels: labels.get(layout.CHECKOUT) == layout.checkout(root))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("framework")
    parser.add_argument("version")
    parser.add_argument("--cuda", help="default: the newest for the card")
    parser.add_argument("--rocm", help="the same, for an AMD card")
    parser.add_argument("--hardware", default="a100", help="the card whose build it is (default: a100)")
    parser.add_argument("--python", help="default: the base's")
    options = parser.parse_args()
    given = {name: value for name in ("hardware", "cuda", "rocm", "python") if (value := getattr(options, name))}
    try:
        return rehearse({options.framework: options.version, **given})
    except HwmatrixError as error:
        print(error, file=sys.stderr)
        return error.exit_code


if __name__ == "__main__":
    sys.exit(main())
