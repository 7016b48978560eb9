"""A kind of hardware, and one device of that kind."""

from typing import Literal

from msgspec import Struct

Vendor = Literal["nvidia", "amd", "cpu"]


class Hardware(Struct, frozen=True, kw_only=True):
    """An entry of the catalog: a value of the `hardware` axis."""

    name: str
    vendor: Vendor
    family: str | None = None
    cc: str | None = None
    gfx: str | None = None
    features: tuple[str, ...] = ()
    #: The oldest and newest CUDA or ROCm that know this card.
    first_toolkit: str | None = None
    last_toolkit: str | None = None
    #: The host's processor, where the card comes with only one kind.
    arch: str | None = None
    #: NVIDIA only: the oldest driver on the machines that have this card.
    driver: str | None = None
    #: Names by which discovery recognises the card.
    match: tuple[str, ...] = ()


class Gpu(Struct, frozen=True, kw_only=True):
    """One device that a cell can be given."""

    id: str
    #: Its name in the catalog, or None for a card that the catalog does not know.
    hardware: str | None
    vendor: Vendor
    model: str = ""
    memory: int | None = None
    driver: str | None = None
    firmware: str | None = None
    #: The CPUs nearest to it, as a cpuset such as "0-31".
    cpus: str | None = None
    #: AMD only: the render node, and the compute node that all AMD GPUs share.
    render: str | None = None
    kfd: str = "/dev/kfd"
    #: The number by which CUDA_VISIBLE_DEVICES or ROCR_VISIBLE_DEVICES names it. MIG instances have their board's.
    index: int | None = None
    #: Whether CUDA, counting in PCI order, is sure to know it by `index`.
    cuda_knows_index: bool = False
    #: Whether only one process at a time can compute on it, so that cells cannot share it.
    single_process: bool = False
    #: The board's id, if this is a MIG instance.
    parent: str | None = None
    #: What the driver says of the architecture: a compute capability, or a gfx target.
    target: str | None = None
    #: Why it must not be used, if it is broken.
    fault: str | None = None
