"""The file that replaces discovery."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from msgspec import Struct, structs

from orchestrator.errors import InputError, Place, Problem, suggestion
from orchestrator.hardware.catalog import as_spelt
from orchestrator.hardware.devices import render_minor
from orchestrator.hardware.discovery.machine import Machine
from orchestrator.hardware.model import Gpu, Hardware
from orchestrator.spec.reader import in_file_order, read_leniently
from orchestrator.spec.units import parse_size

_FORMS = {
    # Ids are joined by commas, and end up in variables and flags.
    "id": (r"\w[\w.:/-]*", "one word, such as the UUID that 'nvidia-smi -L' prints"),
    "driver": (r"\d[\w.+~-]*", "a version such as 570.86.15"),
    "cpus": (r"\d+(-\d+)?(,\d+(-\d+)?)*", "a list of CPUs such as 0-31 or '0-15,32-47'"),
    "render": (r"/.+", "a full path such as /dev/dri/renderD128"),
}


class InventoryGpu(Struct, frozen=True, kw_only=True):
    id: str
    hardware: str
    memory: str | None = None
    driver: str | None = None
    firmware: str | None = None
    cpus: str | None = None
    render: str | None = None
    fault: str | None = None
    place: Place | None = None


class Inventory(Struct, frozen=True, kw_only=True):
    gpus: tuple[InventoryGpu, ...]
    kfd: str = "/dev/kfd"
    cpus: int | None = None
    memory: str | None = None
    place: Place | None = None


def read_inventory(path: Path, catalog: Mapping[str, Hardware], *, remote: bool) -> Machine:
    if not path.is_file():
        raise InputError(f"HWMATRIX_INVENTORY names {path}, which is not a file; correct it, or unset it")
    inventory, problems = read_leniently(path, Inventory)
    gpus = (structs.replace(entry, hardware=as_spelt(entry.hardware, catalog)) for entry in inventory.gpus)
    inventory = structs.replace(inventory, gpus=tuple(gpus))
    problems += (Problem(text, inventory.place) for text in _machine_mistakes(inventory))
    for position, entry in enumerate(inventory.gpus):
        problems += (Problem(text, entry.place) for text in _gpu_mistakes(entry, inventory.gpus[:position], catalog))
    if problems:
        raise InputError(*in_file_order(problems))
    default = Machine(cpus=None, memory=None) if remote else Machine()
    return Machine(
        gpus=tuple(_gpus(inventory, catalog)),
        from_inventory=True,
        cpus=inventory.cpus or default.cpus,
        memory=parse_size(inventory.memory) if inventory.memory else default.memory,
    )


def _gpus(inventory: Inventory, catalog: Mapping[str, Hardware]) -> Iterator[Gpu]:
    nvidia = [entry for entry in inventory.gpus if not entry.render]
    amd = sorted((entry for entry in inventory.gpus if entry.render), key=lambda e: render_minor(e.render or "") or 0)
    for entry in inventory.gpus:
        yield Gpu(
            id=entry.id,
            hardware=entry.hardware,
            vendor=catalog[entry.hardware].vendor,
            memory=parse_size(entry.memory) if entry.memory else None,
            driver=entry.driver,
            firmware=entry.firmware,
            cpus=entry.cpus,
            render=entry.render,
            kfd=inventory.kfd,
            index=(amd if entry.render else nvidia).index(entry),
            fault=entry.fault,
        )


def _machine_mistakes(inventory: Inventory) -> Iterator[str]:
    if not inventory.kfd.startswith("/"):
        yield f"`kfd` is '{inventory.kfd}'; expected a full path such as /dev/kfd"
    if inventory.cpus is not None and inventory.cpus < 1:
        yield f"`cpus` is {inventory.cpus}; expected the machine's number of CPUs"
    yield from _size_mistakes(inventory.memory)


def _gpu_mistakes(
    entry: InventoryGpu, earlier: Sequence[InventoryGpu], catalog: Mapping[str, Hardware]
) -> Iterator[str]:
    cards = {name: hardware.vendor for name, hardware in catalog.items() if hardware.vendor != "cpu"}
    if entry.hardware not in cards:
        yield f"unknown GPU '{entry.hardware}'{suggestion(entry.hardware, cards)}"
    elif cards[entry.hardware] == "amd" and entry.render is None:
        yield "an AMD GPU needs `render`, its node such as /dev/dri/renderD128"
    elif cards[entry.hardware] != "amd" and entry.render is not None:
        yield f"`render` is for AMD GPUs, and {entry.hardware} is not one"
    if entry.id in ("all", "none", "void"):
        yield f"`id` is '{entry.id}', which engines take for a choice of GPUs; give the GPU's UUID"
    for field, (form, example) in _FORMS.items():
        value = getattr(entry, field)
        if value is not None and not re.fullmatch(form, value):
            yield f"`{field}` is '{value}'; expected {example}"
    for field in ("id", "render"):
        value = getattr(entry, field)
        if value is not None and any(getattr(other, field) == value for other in earlier):
            yield f"two GPUs have the {field} '{value}'; list each once"
    yield from _size_mistakes(entry.memory)


def _size_mistakes(memory: str | None) -> Iterator[str]:
    try:
        if memory is not None:
            parse_size(memory)
    except ValueError as error:
        yield f"`memory`: {error}"
