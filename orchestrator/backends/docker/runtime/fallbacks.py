"""Asks for a job's GPUs in another way when the engine refuses to start its container."""

import re
from collections.abc import Callable, Sequence
from typing import TypeVar

from orchestrator.backends.docker.engine.connection import Engine
from orchestrator.backends.docker.runtime.containers import NotStarted
from orchestrator.backends.docker.runtime.devices import MEND_CDI, ROUTE_NAMES, Access, Route, nvidia_routes
from orchestrator.errors import BackendError, MachineError
from orchestrator.hardware.model import Gpu

T = TypeVar("T")

#: In runc's words and in crun's.
_MEMLOCK_REFUSED = re.compile(r"rlimit type 8\b|RLIMIT_MEMLOCK")
_ABOUT_CDI = re.compile(r"\bcdi\b|nvidia|libcuda|libnv", re.IGNORECASE)


class Fallbacks:
    """Tries the ways to a run's GPUs in turn. Nothing has run in a container that was refused, so that is safe."""

    def __init__(self, engine: Engine, notice: Callable[[str], None]) -> None:
        self._engine = engine
        self._notice = notice
        self._memlock_is_fixed = False

    def run(self, gpus: Sequence[Gpu], run_with: Callable[[Access], T]) -> T:
        if not gpus:
            return run_with(Access())
        first, *others = self._routes(gpus)
        try:
            return self._by_route(first, run_with)
        except NotStarted as refusal:
            if first != "cdi" or not _ABOUT_CDI.search(str(refusal)):
                raise
            stale = BackendError(f"{refusal}; the CDI file is missing or out of date, so {MEND_CDI}")
        for route in others:
            try:
                result = self._by_route(route, run_with)
            except NotStarted:
                continue
            self._notice(f"the engine's CDI file is out of date, so GPUs came by {ROUTE_NAMES[route]}; {MEND_CDI}")
            return result
        raise stale

    def _routes(self, gpus: Sequence[Gpu]) -> list[Route]:
        if gpus[0].vendor != "nvidia":
            return ["request"]
        try:
            return nvidia_routes(self._engine.flavour, gpus)
        except MachineError as error:
            raise BackendError(str(error), cause="host") from error

    def _by_route(self, route: Route, run_with: Callable[[Access], T]) -> T:
        """An engine that is rootless, or runs in a container itself, may not raise a hard limit."""
        flavour = self._engine.flavour
        if not flavour.rootless and not self._memlock_is_fixed:
            try:
                return run_with(Access(flavour, route))
            except NotStarted as refusal:
                if not _MEMLOCK_REFUSED.search(str(refusal)):
                    raise
            self._memlock_is_fixed = True
            self._notice(
                "the engine is not allowed to lift the limit on locked memory, so GPU cells keep the engine's limit"
            )
        return run_with(Access(flavour, route, lifts_memlock=False))
