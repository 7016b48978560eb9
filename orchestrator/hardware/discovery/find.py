"""The GPUs that this process may hand out."""

from collections.abc import Callable, Mapping
from concurrent.futures import wait
from functools import partial
from pathlib import Path

from orchestrator.errors import MachineError
from orchestrator.hardware.discovery.amd import find_amd
from orchestrator.hardware.discovery.inventory import read_inventory
from orchestrator.hardware.discovery.machine import Machine
from orchestrator.hardware.discovery.visibility import narrow
from orchestrator.hardware.model import Hardware, Vendor
from orchestrator.machine_settings import expanded
from orchestrator.util.threads import abandonable

__all__ = ["Machine", "find_gpus"]

#: Waking eight GPUs that are not in persistence mode can take many seconds; a hung one never answers.
PATIENCE = 120.0
_NO_INVENTORY = "the engine is remote, so its GPUs must be listed in a file that HWMATRIX_INVENTORY names"


def find_gpus(
    catalog: Mapping[str, Hardware],
    environ: Mapping[str, str],
    *,
    remote: bool = False,
    ask_drivers: bool = True,
    system: Path = Path("/"),
) -> Machine:
    """Lists the GPUs that a run may lease.

    `remote`: the engine is on another machine, of which this one's devices and variables say nothing.
    Waking the drivers can take seconds, so a caller that needs no GPU leaves them be.
    `system` is the folder that holds sys/ and dev/.
    """
    if inventory := environ.get("HWMATRIX_INVENTORY"):
        machine = read_inventory(expanded(inventory), catalog, remote=remote)
    elif remote:
        machine = Machine(cpus=None, memory=None, hidden=_NO_INVENTORY)
    else:
        machine = _discover(catalog, system, environ) if ask_drivers else Machine()
    return machine if remote else narrow(machine, environ)


def _discover(catalog: Mapping[str, Hardware], system: Path, environ: Mapping[str, str]) -> Machine:
    from orchestrator.hardware.discovery.nvidia import find_nvidia

    nvidia = _ask_driver("nvidia", partial(find_nvidia, catalog, system, environ))
    amd = _ask_driver("amd", partial(find_amd, catalog, system))
    return Machine(
        gpus=nvidia.gpus + amd.gpus,
        faults=nvidia.faults | amd.faults,
        distances=nvidia.distances | amd.distances,
        watchers=nvidia.watchers | amd.watchers,
    )


def _ask_driver(vendor: Vendor, find: Callable[[], Machine]) -> Machine:
    """One vendor's GPUs, or its fault. A call into a hung driver cannot be interrupted, so it is left behind."""
    answer = abandonable(find)
    if not wait([answer], timeout=PATIENCE).done:
        hung = f"the {vendor.upper()} driver gave no answer in {PATIENCE:g} s; a GPU is hung, so reboot"
        return Machine(faults={vendor: hung})
    try:
        return answer.result()
    except MachineError as error:
        return Machine(faults={vendor: str(error)})
