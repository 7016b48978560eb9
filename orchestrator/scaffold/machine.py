"""What the first run can count on here."""

import shutil
from collections.abc import Sequence
from typing import NamedTuple

from orchestrator import tables
from orchestrator.errors import MachineError
from orchestrator.machine_settings import machine_settings

_WITH_CONTAINERS = "docker"


class Machine(NamedTuple):
    #: As they are to stand in the file.
    backends: tuple[str, ...] = (_WITH_CONTAINERS, "venv")
    #: The names of its GPUs in the catalog.
    hardware: tuple[str, ...] = ()
    #: Whether `apt` and `image` work.
    has_containers: bool = True
    #: Whether its bases have only one Python, since no registry is in reach.
    has_one_python: bool = False
    has_micromamba: bool = True


def this_machine(backends: Sequence[str], hardware: Sequence[str]) -> Machine:
    """With no `backends`, the usual ones."""
    machine = Machine(hardware=tuple(hardware))
    machine = machine._replace(
        backends=tuple(backends) or machine.backends,
        has_containers=False,
        has_micromamba=bool(shutil.which("micromamba", path=machine_settings().environ.get("PATH"))),
    )
    first = backends[0] if backends else machine_settings().backend or _WITH_CONTAINERS
    if not first.startswith((_WITH_CONTAINERS, "apptainer")):
        return machine
    try:
        return machine._replace(has_containers=True, has_one_python=tables.load(tables.IS_BOOTSTRAPPED)())
    except MachineError:
        return machine._replace(has_containers=len(machine.backends) == 1)
