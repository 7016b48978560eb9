import argparse
import json
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from orchestrator.backends.api import BackendUnavailable, BuildContext, Cancelled, NotBuilt
from orchestrator.cli.options import add_selection, project_of, selection_of
from orchestrator.cli.running import add_build_options, backend_names, on_signals
from orchestrator.errors import MACHINE_CAUSES, Exit, InputError, suggestion
from orchestrator.history.project_history import new_run_folder
from orchestrator.plan.cell import Cell
from orchestrator.plan.verdicts import in_force, utc_today
from orchestrator.project import open_project
from orchestrator.report.live import open_view
from orchestrator.run.options import RunOptions
from orchestrator.run.prebuild import prebuild, push
from orchestrator.run.runner import new_context
from orchestrator.util.text import escape_line

EXAMPLES = """\
examples:
  hwmatrix images build a100      build the A100 cells' images, on any machine
  hwmatrix images push a100       build their package layers, and push them to HWMATRIX_REGISTRY
  hwmatrix images bootstrap       make a base image where no registry can be reached
  hwmatrix images prune           remove this checkout's superseded images and environments
  hwmatrix images prune --all     remove every image, environment and cache that hwmatrix made, but the bootstrap base
"""

T = TypeVar("T")
_BUILD_OPTIONS = ("selection", "cover", "shard", "backend", "jobs", "rebuild", "verbose")
_OPTIONS_OF = {"build": _BUILD_OPTIONS, "push": (*_BUILD_OPTIONS, "source"), "bootstrap": (), "prune": ("all",)}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", metavar="|".join(_OPTIONS_OF))
    add_selection(parser)
    add_build_options(parser)
    parser.add_argument("--source", action="store_true", help="push: also the source and `install` layers")
    parser.add_argument("--all", action="store_true", help="prune: also what is current, and the caches")
    parser.add_argument("--json", action="store_true", help="print JSON")


def execute(options: argparse.Namespace) -> int:
    action = options.action
    if action not in _OPTIONS_OF:
        raise InputError(f"hwmatrix images: unknown action '{action}'{suggestion(action, _OPTIONS_OF)}")
    foreign = {name for names in _OPTIONS_OF.values() for name in names} - set(_OPTIONS_OF[action])
    if given := sorted(name if name == "selection" else f"--{name}" for name in foreign if getattr(options, name)):
        raise InputError(f"hwmatrix images {action} takes no {', '.join(given)}")
    try:
        return {"build": _build, "push": _push, "bootstrap": _bootstrap, "prune": _prune}[action](options)
    except Cancelled:
        return Exit.INTERRUPTED


def _bootstrap(options: argparse.Namespace) -> int:
    from orchestrator.backends.docker.building.bootstrap import bootstrap

    name = bootstrap(lambda output: print(output.decode(errors="replace"), end="", file=sys.stderr))
    print(json.dumps({"image": name}) if options.json else name)
    return Exit.OK


def _prune(options: argparse.Namespace) -> int:
    from orchestrator.backends.docker.building.prune import prune
    from orchestrator.backends.local.prune import prune as prune_trees

    root = None if options.all else open_project(options.file).root
    removed = prune_trees(root)
    try:
        removed += prune(root)
    except BackendUnavailable as why:
        print(f"note: no images were looked at: {why}", file=sys.stderr)
    print(json.dumps({"removed": removed}) if options.json else "\n".join(removed) or "Nothing to remove.")
    return Exit.OK


def _build(options: argparse.Namespace) -> int:
    built, failures = _for_cells(options, prebuild)
    rows = [{"id": cell, "image": environment.name} for cell, environment in built.items()]
    _print({"cells": rows}, [f"{row['image']} {row['id']}" for row in rows], failures, options)
    return _exit_code(built, failures)


def _push(options: argparse.Namespace) -> int:
    from orchestrator.backends.docker.registry.layers import registry_address

    if not registry_address():
        raise InputError("hwmatrix images push: set HWMATRIX_REGISTRY, for example to registry.example.com/team")

    def work(
        cells: Sequence[Cell], names: Sequence[str], context: BuildContext
    ) -> Mapping[str, dict[str, bool] | NotBuilt]:
        if "docker" not in names:
            raise InputError(f"hwmatrix images push: the {names[0]} backend has no images; add --backend docker")
        return push(cells, context, source=options.source)

    done, failures = _for_cells(options, work)
    images = dict(sorted(pair for layers in done.values() for pair in layers.items()))  # True sorts last, and wins.
    if done and not images:
        print("Nothing to push: these cells have no package layers; --source pushes the rest.", file=sys.stderr)
    lines = [f"{name} {'pushed' if is_new else 'already there'}" for name, is_new in images.items()]
    _print({"images": [{"name": name, "pushed": is_new} for name, is_new in images.items()]}, lines, failures, options)
    return _exit_code(done, failures)


def _for_cells(
    options: argparse.Namespace,
    work: Callable[[Sequence[Cell], Sequence[str], BuildContext], Mapping[str, T | NotBuilt]],
) -> tuple[dict[str, T], dict[str, NotBuilt]]:
    """What `work` made for the selected cells, and where it failed."""
    project = project_of(options)
    cells = tuple(cell for cell in selection_of(project, options).cells if not in_force(cell, utc_today()).skip)
    if not cells:
        print("Nothing was built: the selection matches no cell that would run.", file=sys.stderr)
        return {}, {}
    names, stop = backend_names(project, options), threading.Event()
    how = RunOptions(backends=names, out=new_run_folder(project.root), jobs=options.jobs, rebuild=options.rebuild)
    with open_view(0, build_output=options.verbose) as view, on_signals(stop.set):
        outcomes = work(cells, names, new_context(project, cells, how, view, stop)[0])
    made = {cell: each for cell, each in outcomes.items() if not isinstance(each, NotBuilt)}
    return made, {cell: each for cell, each in outcomes.items() if isinstance(each, NotBuilt)}


def _print(
    data: Mapping[str, object], lines: Sequence[str], failures: Mapping[str, NotBuilt], options: argparse.Namespace
) -> None:
    if options.json:
        failed = [{"id": cell, "cause": each.cause, "reason": str(each)} for cell, each in failures.items()]
        print(json.dumps({**data, "failed": failed}))
        return
    for line in lines:
        print(line)
    missed = "pushed" if options.action == "push" else "built"
    for cell, failure in failures.items():
        log = f" (see {failure.log})" if failure.log else ""
        print(escape_line(f"{cell} is not {missed}: {failure.cause}: {failure}{log}"), file=sys.stderr)


def _exit_code(made: Mapping[str, object], failures: Mapping[str, NotBuilt]) -> int:
    if causes := {failure.cause for failure in failures.values()}:
        return Exit.FAILED if causes - MACHINE_CAUSES else Exit.MACHINE
    return Exit.OK if made else Exit.NOTHING_RAN
