"""hwmatrix init"""

import argparse
import json
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from orchestrator import tables
from orchestrator.errors import Exit, InputError
from orchestrator.hardware.catalog import load_catalog
from orchestrator.hardware.discovery.find import find_gpus
from orchestrator.machine_settings import machine_settings
from orchestrator.project import FILE_NAMES
from orchestrator.scaffold.machine import this_machine
from orchestrator.scaffold.pipelines import PATHS, pipeline_file
from orchestrator.scaffold.starter import starter_matrix
from orchestrator.source.checkout import repository_top
from orchestrator.spec.recipe import load_recipes

EXAMPLES = """\
examples:
  hwmatrix init                 matrix.yaml and noxfile.py, from this project's dependencies and this machine's GPUs
  hwmatrix init --ci github     and a workflow that plans, builds, tests and merges
  hwmatrix init --ci github --on slurm   the same, with one job that runs the cells on a cluster

A file that exists is left as it is."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--ci", choices=list(PATHS), help="also write the pipeline for this CI system")
    parser.add_argument("--on", choices=tables.CLUSTERS, help="with --ci: one job runs the cells on this cluster")
    parser.add_argument(
        "--backend", choices=list(tables.BACKENDS), help="write the file for this backend (default: docker, then venv)"
    )


def execute(options: argparse.Namespace) -> int:
    if options.on and not options.ci:
        raise InputError(f"--on says where a pipeline runs its cells; add --ci with one of {', '.join(PATHS)}")
    matrix = Path(options.file or ".")
    if matrix.is_dir():
        matrix = next((matrix / name for name in FILE_NAMES if (matrix / name).exists()), matrix / FILE_NAMES[0])
    root = matrix.parent
    guesses: list[str] = []
    # Each file, with its text and with what to do about one that is there already.
    files: dict[Path, tuple[Callable[[], str], str]] = {
        matrix: (partial(_matrix, root, options.backend, guesses), ""),
        root / "noxfile.py": (partial(_noxfile, matrix), f"; for hwmatrix's sessions it needs\n\n{_noxfile(matrix)}"),
    }
    if options.ci:
        top = repository_top(root.resolve())
        remedy = "; to see what would be written, move it aside and run this again"
        pipeline = partial(pipeline_file, options.ci, matrix, cluster=options.on)
        files[Path(os.path.relpath(top / PATHS[options.ci]))] = (pipeline, remedy)
    # All the texts come first, so that a mistake in the project leaves nothing half done.
    new = {path: text() for path, (text, _) in files.items() if not os.path.lexists(path)}
    if not new:
        raise InputError(f"{', '.join(map(str, files))}: these exist already, and init overwrites nothing")
    for path, (_, remedy) in files.items():
        if path in new:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("x", encoding="utf-8") as file:
                file.write(new[path])
            print(f"wrote {path}")
        else:
            ours = path.is_file() and any(word in path.read_bytes() for word in (b"hwmatrix", b"register_sessions"))
            print(f"kept {path}, which exists{'' if ours else remedy}")
    if guesses:
        print("", f"Guessed, in {matrix}:", *(f"  {guess}" for guess in guesses), "", "Next: hwmatrix run", sep="\n")
    return Exit.OK


def _matrix(root: Path, backend: str | None, guesses: list[str]) -> str:
    """Its text. What was guessed is added to `guesses`."""
    gpus = find_gpus(load_catalog(), machine_settings().environ).gpus
    for model in dict.fromkeys(gpu.model for gpu in gpus if gpu.hardware is None):
        print(f"left out the GPU {model!r}, which the catalog lacks; describe it under `hardware`", file=sys.stderr)
    machine = this_machine([backend] if backend else [], [gpu.hardware for gpu in gpus if gpu.hardware])
    starter = starter_matrix(root, load_recipes(root), machine)
    guesses += starter.guesses
    return starter.text


def _noxfile(matrix: Path) -> str:
    name = json.dumps(matrix.name, ensure_ascii=False)
    return f"from orchestrator import register_sessions\n\nregister_sessions({name})\n"
