"""Which nodes have a kind of hardware, going by the labels that vendors and clouds give them."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from orchestrator.executors.kubernetes.cluster.api import Api, Object, Rejected
from orchestrator.hardware.catalog import identify
from orchestrator.hardware.model import Hardware

#: By label, the values that it may have.
Selector = dict[str, tuple[str, ...]]

#: The first of these that a node has names its GPUs.
_MODEL_LABELS = (
    "nvidia.com/gpu.product",
    "amd.com/gpu.device-id",
    "beta.amd.com/gpu.device-id",
    "amd.com/gpu.product-name",
    "beta.amd.com/gpu.product-name",
    "cloud.google.com/gke-accelerator",
    "eks.amazonaws.com/instance-gpu-name",
    "karpenter.k8s.aws/instance-gpu-name",
    "gpu.nvidia.com/class",
)
_DRIVER_LABEL = "nvidia.com/cuda.driver-version.full"
#: Such a node counts slices of a card as whole GPUs.
_SLICED = re.compile(r"-(MIG|SHARED)\b")


class Node(NamedTuple):
    labels: dict[str, str]
    allocatable: dict[str, str]

    @property
    def models(self) -> list[tuple[str, str]]:
        """The labels that name its GPUs, the most exact first."""
        return [(label, self.labels[label]) for label in _MODEL_LABELS if label in self.labels]

    @property
    def driver(self) -> str | None:
        return self.labels.get(_DRIVER_LABEL)

    def count(self, resource: str) -> int:
        amount = self.allocatable.get(resource, "0")
        return int(amount) if amount.isdigit() else 0

    def is_in(self, selector: Selector) -> bool:
        return all(self.labels.get(label) in values for label, values in selector.items())


def list_nodes(api: Api) -> list[Node] | None:
    """None without the right to, which is cluster-wide."""
    try:
        return list(map(_node, api.items("/api/v1/nodes")))
    except Rejected as refusal:
        if refusal.status != 403:
            raise
        return None


def selectors_for(
    hardware: Hardware, catalog: Mapping[str, Hardware], nodes: Sequence[Node], *, slices_serve: bool
) -> list[Selector]:
    """A node has the hardware if it is in any one of these."""
    slices_serve = slices_serve or any("MIG" in words.upper() for words in hardware.match)
    values: dict[str, set[str]] = {}
    for node in nodes:
        if not slices_serve and any(_SLICED.search(value) for _, value in node.models):
            continue
        named = [(label, value) for label, value in node.models if _names(label, value, hardware, catalog)]
        for label, value in named[:1]:
            values.setdefault(label, set()).add(value)
    return [{label: tuple(sorted(values[label]))} for label in sorted(values)]


def models_among(nodes: Sequence[Node]) -> list[str]:
    return sorted({value for node in nodes for _, value in node.models[:1]})


def _names(label: str, value: str, hardware: Hardware, catalog: Mapping[str, Hardware]) -> bool:
    model = f"0x{value.removeprefix('0x')}" if label.endswith("device-id") else value
    if known := identify(catalog, hardware.vendor, model):
        return known == hardware.name
    # As in AMD_Instinct_MI300X_OAM and H100SXM-80.
    return hardware.name.lower() in re.split(r"[-_.]|sxm|pcie|nvl", model.lower())


def _node(node: Object) -> Node:
    return Node(node["metadata"].get("labels", {}), node["status"].get("allocatable", {}))
