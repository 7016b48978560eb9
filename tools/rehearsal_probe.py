"""The checks of rehearse.py, which run inside the image on its own Python and the standard library."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import sysconfig
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

#: What the container toolkit brings from the machine.
DRIVER_LIBRARY = re.compile(r"lib(cuda|nvidia-[\w-]+|nvcuvid)\.so")
#: Needed only by plugins for MPI, a cluster's network or expert parallelism, which are opened where those are in use.
OPTIONAL_LIBRARY = re.compile(r"lib(mpi|pmix|oshmem|mlx5|ibverbs|rdmacm|fabric|uc[pst]|nccl_ep)\.so")
#: How the frameworks and their runtimes say that there is no driver. "No GPU" will not do: a broken build says it too.
NO_DRIVER = re.compile(
    r"no NVIDIA driver|Could not find cuda drivers|driver version is insufficient|cuInit.*\b303\b|CUPTI error 999"
    r"|libcuda\.so\S*: cannot open|No HIP GPUs|(hip|HIP_ERROR_|hipError)NoDevice|no ROCm-capable device"
)
OTHER_TROUBLE = re.compile(r"undefined symbol|version `\S+' not found|Cannot dlopen|ModuleNotFoundError")


def report(problems: list[str], topic: str) -> bool:
    print("WRONG" if problems else "ok   ", topic)
    for problem in problems:
        print("       ", problem)
    return not problems


def may_be_missing(library: str) -> bool:
    return bool(DRIVER_LIBRARY.match(library) or OPTIONAL_LIBRARY.match(library))


def shared_libraries(folders: Iterable[Path]) -> list[Path]:
    named = (path for folder in folders for path in folder.rglob("*.so*") if re.search(r"\.so[.\d]*$", path.name))
    return sorted(path for path in named if path.is_file())


def unresolved(libraries: list[Path]) -> dict[str, list[str]]:
    """What cannot be had, with the libraries that need it. Frameworks load their wheels' libraries for one another."""
    folders = dict.fromkeys(str(path.parent) for path in libraries)
    env = {**os.environ, "LD_LIBRARY_PATH": os.pathsep.join([*folders, os.environ.get("LD_LIBRARY_PATH", "")])}
    needers = defaultdict(list)
    for library in libraries:
        listing = subprocess.run(["ldd", library], env=env, capture_output=True, text=True)
        for line in (listing.stdout + listing.stderr).splitlines():
            lack = re.search(r"(\S+) => not found|version `(\S+)' not found", line)
            if lack and not may_be_missing(lack[1] or ""):
                needers[lack[1] or lack[2]].append(library.name)
    return needers


def sought_in_vain(trace: str) -> set[str]:
    """From the dynamic loader's trace, which also shows what is opened by name. Any version of a library will do."""
    # One that was found is never started if what needs it also needs the driver.
    files = map(Path, re.findall(r"(?:calling init: |trying file=)(\S+)", trace))
    found = {file.name.partition(".so")[0] for file in files if file.is_file()}
    return {name for name in re.findall(r"find library=(\S+)", trace) if name.partition(".so")[0] not in found}


def canary_problems(exit_code: int, output: str, not_found: set[str]) -> list[str]:
    if exit_code == 0:
        return ["it passed, so it fell back to the CPU or this machine has a GPU"]
    problems = [line.strip() for line in output.splitlines() if OTHER_TROUBLE.search(line)]
    problems += [f"it looked in vain for {name}" for name in sorted(not_found) if not may_be_missing(name)]
    if not NO_DRIVER.search(output):
        problems.append("nothing in its output says that there is no driver")
    if "cannot compute on the GPU" not in output.rstrip().rpartition("\n")[2]:
        problems.append(f"it ended with exit code {exit_code}, and its last line is not its own")
    return problems


def run_python(*argv: str, env: Mapping[str, str] = os.environ) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [sys.executable, *argv], env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    )


def check_import(module: str) -> bool:
    done = run_python("-c", f"import {module}")
    return report(done.stdout.splitlines()[-5:] or ["it crashed"] if done.returncode else [], f"import {module}")


def check_libraries() -> bool:
    libraries = shared_libraries([Path(sysconfig.get_path("platlib"))])
    # The `cuda` base links its libraries into this folder.
    libraries += [path for path in Path("/usr/local/lib").glob("lib*.so") if path.is_symlink()]
    problems = [f"{name} is missing, for {' '.join(needers)}" for name, needers in unresolved(libraries).items()]
    return report(problems, f"{len(libraries)} shared libraries")


def check_canary(program: str, gpu_env: dict[str, str]) -> bool:
    # JAX tries CUDA only where it sees these.
    for node in ("/dev/nvidiactl", "/dev/nvidia0"):
        Path(node).touch()
    env = {**os.environ, **gpu_env, "HWMATRIX_GPUS": "1"}
    # A cell that holds a GPU does not get the base's stubs of the driver.
    folders = env.get("LD_LIBRARY_PATH", "").split(os.pathsep)
    env["LD_LIBRARY_PATH"] = os.pathsep.join(folder for folder in folders if folder != env.get("HWMATRIX_DRIVER_STUBS"))
    with tempfile.TemporaryDirectory() as folder:
        done = run_python("-c", program, env={**env, "LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": f"{folder}/trace"})
        trace = "".join(path.read_text(errors="replace") for path in Path(folder).iterdir())
    problems = canary_problems(done.returncode, done.stdout, sought_in_vain(trace))
    print(done.stdout if problems else done.stdout.splitlines()[-1])
    return report(problems, "the canary fails for want of a driver")


def main(orders_file: str) -> int:
    orders = json.loads(Path(orders_file).read_text())
    results = [check_import(orders["module"]), check_libraries(), check_canary(orders["canary"], orders["gpu_env"])]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
