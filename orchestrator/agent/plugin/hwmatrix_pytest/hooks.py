"""Decides what this pytest process is: the outermost, one of its xdist workers, or a nested run."""

from __future__ import annotations

import contextlib
import os
from typing import Any, Generator

import pytest

from . import protocol
from .baselines import Baselines
from .chunks import Chunks
from .emptiness import Emptiness
from .narrowing import Narrowing
from .recorder import Recorder
from .runner import Runner
from .session import Session
from .sticky_errors import StickyErrors
from .time_limit import TimeLimit
from .verdicts import Verdicts
from .workers import Pinning, announce_workers, ask_for_workers


@pytest.hookimpl(hookwrapper=True)
def pytest_cmdline_parse(pluginmanager: Any) -> Generator[None, Any, None]:
    """Reached only by way of `autoload`, but then before any other plugin can fail to load."""
    _note_launch(pluginmanager.get_plugin("pytestconfig"))
    yield


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(early_config: Any) -> Generator[None, Any, None]:
    """A wrapper, so that it comes before the plugins that ask to be first."""
    _note_launch(early_config)
    if _outermost and _outermost[0][0] is early_config:
        announce_workers(os.path.dirname(_outermost[0][1]["path"]), early_config)
    yield


def _note_launch(early_config: Any) -> None:
    """This early, since a conftest.py may copy the environment for the processes that its tests start."""
    records = os.environ.get(protocol.RECORDS_VARIABLE)
    if not records or protocol.NESTED_VARIABLE in os.environ or not os.access(records, os.W_OK):
        return
    os.environ[protocol.NESTED_VARIABLE] = "1"
    early_config.add_cleanup(lambda: os.environ.pop(protocol.NESTED_VARIABLE, None))
    # A test that clears the environment must not make an in-process run look outermost.
    if not _outermost:
        description = Session.describe(records)
        _note(description, "launch", command=description["command"], rank=description["rank"])
        _outermost.append((early_config, description))
        early_config.add_cleanup(_outermost.clear)


_outermost: list[tuple[Any, dict[str, Any]]] = []


@pytest.hookimpl(hookwrapper=True)
def pytest_cmdline_main(config: Any) -> Generator[None, Any, None]:
    """Tells `--help` and the like, which need no session, from a pytest that failed before it had one."""
    ours = [description for outermost, description in _outermost if outermost is config]
    if ours:
        ask_for_workers(os.path.dirname(ours[0]["path"]), config)
    outcome = yield
    if ours and outcome.excinfo is None and not outcome.get_result():
        _note(ours[0], "content")


def _note(description: dict[str, Any], event: str, **fields: object) -> None:
    with contextlib.suppress(FileNotFoundError):  # The host reports records that were deleted.
        protocol.Journal(description["path"] + ".jsonl").write(event, **fields)


def pytest_configure(config: Any) -> None:
    description = getattr(config, "workerinput", {}).get("hwmatrix")
    if description:
        session = Session(description)
    elif _outermost and _outermost[0][0] is config:
        session = Session(_outermost[0][1])
        config.pluginmanager.register(Recorder(session, config), "hwmatrix-recorder")
    else:
        return
    if session.chunk:
        # First, so that it deals the same tests in every attempt, whichever of them are done.
        config.pluginmanager.register(Chunks(session, config, session.chunk), "hwmatrix-chunks")
    # Before the verdicts, so that it does not see the tests that they leave out as missing.
    config.pluginmanager.register(Emptiness(session, config), "hwmatrix-emptiness")
    config.pluginmanager.register(Verdicts(session), "hwmatrix-verdicts")
    config.pluginmanager.register(Baselines(session, config), "hwmatrix-baselines")
    config.pluginmanager.register(StickyErrors(session), "hwmatrix-sticky-errors")
    runner = Runner(session)
    config.pluginmanager.register(runner, "hwmatrix-runner")
    if session.only:
        config.pluginmanager.register(Narrowing(session.only), "hwmatrix-narrowing")
    if session.test_timeout:
        config.pluginmanager.register(TimeLimit(session.test_timeout, runner.stack), "hwmatrix-time-limit")
    if session.workers and session.workers["gpus"]:
        config.pluginmanager.register(Pinning(session.workers), "hwmatrix-pinning")
