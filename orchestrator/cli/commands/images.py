"""hwmatrix images"""

import argparse
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeVar

from orchestrator import tables
from orchestrator.cli.headings import OUTPUT, under
from orchestrator.cli.options import add_selection, project_of, selection_of
from orchestrator.cli.running import add_build_options, build_options_of
from orchestrator.errors import MACHINE_CAUSES, Cancelled, Exit, InputError, Refusal, suggestion
from orchestrator.machine_settings import machine_settings
from orchestrator.plan.cell import Cell
from orchestrator.project import open_project
from orchestrator.report.live import open_view
from orchestrator.report.watch import watched_session
from orchestrator.run.building.builds import prebuild, prune, push
from orchestrator.run.folder import output_folder
from orchestrator.run.session import RunSession
from orchestrator.util.text import escape_line

EXAMPLES = """\
examples:
  hwmatrix images build a100      build the A100 cells' images, on any machine
  hwmatrix images push a100       build their package layers, and push them to HWMATRIX_REGISTRY
  hwmatrix images bootstrap       make a base image where no registry can be reached
  hwmatrix images prune           remove this checkout's superseded images and environments
  hwmatrix images prune --all     remove every image, environment and cache that hwmatrix made, except the base image
"""

T = TypeVar("T")
_BUILD_OPTIONS = ("selection", "cover", "shard", "backend", "jobs", "rebuild", "refresh", "pull", "verbose")
_OPTIONS_OF = {"build": _BUILD_OPTIONS, "push": (*_BUILD_OPTIONS, "source"), "bootstrap": (), "prune": ("all",)}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = f"%(prog)s {'|'.join(_OPTIONS_OF)} [SEL ...] [options]"
    parser.add_argument("action", metavar="|".join(_OPTIONS_OF), help="what to do; see the examples")
    parser.add_argument(
        "--source",
        action="store_true",
        help="with push: also the layers that hold your source and what `install` built",
    )
    parser.add_argument(
        "--all",
        action="store_true",
        help="with prune: also the images in use, those of other checkouts, and the caches",
    )
    add_selection(parser)
    add_build_options(parser)
    under(parser, OUTPUT).add_argument("--json", action="store_true", help="print the images as JSON")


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
    name = tables.load(tables.BOOTSTRAP)(lambda output: print(output.decode(errors="replace"), end="", file=sys.stderr))
    print(json.dumps({"image": name}) if options.json else name)
    return Exit.OK


def _prune(options: argparse.Namespace) -> int:
    root = None if options.all else open_project(options.file).root
    with open_view(0) as view:
        removed = prune(root, view)
    print(json.dumps({"removed": removed}) if options.json else "\n".join(removed) or "Nothing to remove.")
    return Exit.OK


def _build(options: argparse.Namespace) -> int:
    built, failures = _for_cells(options, prebuild)
    rows = [{"id": cell, "image": environment.name} for cell, environment in built.items()]
    _print({"cells": rows}, [f"{row['image']} {row['id']}" for row in rows], failures, options)
    return _exit_code(built, failures)


def _push(options: argparse.Namespace) -> int:
    if not machine_settings().registry:
        raise InputError("hwmatrix images push: set HWMATRIX_REGISTRY, for example to registry.example.com/team")
    done, failures = _for_cells(options, partial(push, source=options.source))
    images = dict(sorted(pair for layers in done.values() for pair in layers.items()))  # True sorts last, and wins.
    if done and not images:
        print("Nothing to push: these cells have no package layers; --source pushes the rest.", file=sys.stderr)
    lines = [f"{name} {'pushed' if is_new else 'already there'}" for name, is_new in images.items()]
    _print({"images": [{"name": name, "pushed": is_new} for name, is_new in images.items()]}, lines, failures, options)
    return _exit_code(done, failures)


def _for_cells(
    options: argparse.Namespace, work: Callable[[RunSession, Sequence[Cell]], Mapping[str, T | Refusal]]
) -> tuple[dict[str, T], dict[str, Refusal]]:
    """What `work` made for the selected cells, and where it failed."""
    project = project_of(options)
    cells = selection_of(project, options).cells
    run_options = build_options_of(project, options, output_folder(project.root, None))
    with watched_session(project, run_options, cells) as session:
        outcomes = work(session, cells)
    made, failures = {}, {}
    for cell, outcome in outcomes.items():
        if not isinstance(outcome, Refusal):
            made[cell] = outcome
        elif outcome.kind != "skipped":
            log = outcome.log and str(session.out / outcome.log)
            failures[cell] = outcome._replace(cause=outcome.cause or "host", log=log)
    if not (made or failures):
        print("Nothing was built: the selection matches no cell that would run.", file=sys.stderr)
    return made, failures


def _print(
    data: Mapping[str, object], lines: Sequence[str], failures: Mapping[str, Refusal], options: argparse.Namespace
) -> None:
    if options.json:
        failed = [{"id": cell, "cause": each.cause, "reason": each.reason} for cell, each in failures.items()]
        print(json.dumps({**data, "failed": failed}))
        return
    for line in lines:
        print(line)
    missed = "pushed" if options.action == "push" else "built"
    for cell, failure in failures.items():
        log = f" (see {failure.log})" if failure.log else ""
        print(escape_line(f"{cell} is not {missed}: {failure.cause}: {failure.reason}{log}"), file=sys.stderr)


def _exit_code(made: Mapping[str, object], failures: Mapping[str, Refusal]) -> int:
    if causes := {failure.cause for failure in failures.values()}:
        return Exit.FAILED if causes - MACHINE_CAUSES else Exit.MACHINE
    return Exit.OK if made else Exit.NOTHING_RAN
