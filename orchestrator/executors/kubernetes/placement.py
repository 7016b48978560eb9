"""Where a cell's pods may go, and what they ask for there."""

import heapq
import math
import os
from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from orchestrator.executors.kubernetes.cluster.nodes import Node, Selector, models_among, selectors_for
from orchestrator.hardware.model import Hardware
from orchestrator.plan.cell import Cell, EnvChange, Mount, Source

_RESOURCES = {"nvidia": "nvidia.com/gpu", "amd": "amd.com/gpu"}
_USE_A_SELECTOR = "name its nodes with `kubernetes: {node_selector: {LABEL: VALUE}}`"


class Unplaceable(Exception):
    """The text says why no node can be asked for, and what to do."""


class Placement(Struct, frozen=True, kw_only=True):
    """What is settled for a cell when it is submitted, so that its retries go to the same kind of node."""

    #: None only in a dry run.
    namespace: str | None
    resource: str | None = None
    gpus: int = 0
    #: A node must be in one of these, if there are any.
    selectors: tuple[Selector, ...] = ()
    #: Of the machine that builds the image, as `uname -m` names it.
    processor: str | None = None
    #: Set if all the nodes that it may go to say the same.
    driver: str | None = None
    #: What admission filled in from the submitter's checkout and variables, which whoever attaches may lack.
    mounts: tuple[Mount, ...] = ()
    forwarded: dict[str, EnvChange] = {}
    source: Source = Source()

    def of(self, admitted: Cell, processor: str | None) -> "Placement":
        settings = admitted.settings
        forwarded = {name: change for name, change in settings.env.items() if change.forwarded}
        return replace(self, processor=processor, mounts=settings.mounts, forwarded=forwarded, source=settings.source)

    def as_admitted(self, cell: Cell) -> Cell:
        env = cell.settings.env | self.forwarded
        return replace(cell, settings=replace(cell.settings, mounts=self.mounts, env=env, source=self.source))


def what_a_pod_lacks(cell: Cell) -> str | None:
    """Which of the cell's settings a pod cannot honour."""
    settings = cell.settings
    if settings.docker and not settings.kubernetes.pod:
        return "`docker` is for an engine, and does not reach a pod; say what the pod needs under `kubernetes.pod`"
    if settings.network == "none":
        return "a pod cannot be kept off the network, as `network: none` asks; a NetworkPolicy can do that"
    for mount in settings.mounts:
        if not mount.host.startswith(("/", "$")):
            return (
                f"the nodes do not have the mount {mount.host}; give a path that they have, "
                "a volume under `kubernetes.pod`, or `source.include`"
            )
    return None


def unchecked_placement(cell: Cell) -> Placement:
    """As far as the file alone says. `gpus: all` counts as one."""
    settings, wanted = cell.settings, cell.settings.kubernetes
    gpus = 1 if settings.gpus == "all" else math.ceil(settings.gpus)
    return Placement(
        namespace=wanted.namespace,
        resource=(wanted.resource or _RESOURCES[cell.hardware.vendor]) if gpus else None,
        gpus=gpus,
        selectors=(wanted.node_selector,) if wanted.node_selector else (),
    )


def is_file(mount: Mount) -> bool:
    """A node must be told whether to expect a file or a folder, and only this machine can be asked."""
    return os.path.isfile(mount.host)


class Fleet:
    """The cluster's nodes, or None if they cannot be listed."""

    def __init__(self, nodes: Sequence[Node] | None, catalog: Mapping[str, Hardware]) -> None:
        self.nodes = nodes
        self._catalog = catalog

    def fitting(self, placement: Placement) -> list[Node]:
        """The nodes that could take it, if they were idle."""
        nodes = self._selected(placement.selectors)
        return [node for node in nodes if not placement.resource or node.count(placement.resource) >= placement.gpus]

    def place(self, cell: Cell, namespace: str) -> Placement:
        """A `node_selector` is taken at its word, since a pool that grows on demand may have no node now."""
        asked = unchecked_placement(cell)
        selectors, gpus = asked.selectors, asked.gpus
        is_by_hand = cell.settings.kubernetes.node_selector is not None
        if asked.resource and not is_by_hand:
            selectors = self._selectors_for(cell)
        nodes = self._selected(selectors)
        counts = [node.count(asked.resource) for node in nodes] if asked.resource else []
        most = max(counts, default=0)
        if cell.settings.gpus == "all" and not most:
            raise Unplaceable("`gpus: all` needs a node of that kind that can be listed now; give a number")
        if cell.settings.gpus == "all":
            # As many as each of the largest nodes has.
            gpus = min(heapq.nlargest(cell.settings.node_count, filter(None, counts)))
        if gpus > most and not is_by_hand:
            raise Unplaceable(
                f"it needs {gpus} of {asked.resource}, and no node with the {cell.hardware.name} has more than {most}; "
                "lower `gpus`, or set `kubernetes.resource`"
            )
        drivers = {node.driver for node in nodes} if gpus else set()
        placement = Placement(
            namespace=asked.namespace or namespace,
            resource=asked.resource,
            gpus=gpus,
            selectors=selectors,
            driver=drivers.pop() if len(drivers) == 1 else None,
        )
        wanted = cell.settings.node_count
        if wanted > 1 and self.nodes is not None and not is_by_hand and wanted > len(self.fitting(placement)):
            raise Unplaceable(
                f"it needs {wanted} nodes, and the cluster has {len(self.fitting(placement))} that would do; "
                f"lower `nodes`, or if the pool grows on demand, {_USE_A_SELECTOR}"
            )
        return placement

    def _selected(self, selectors: Sequence[Selector]) -> list[Node]:
        return [node for node in self.nodes or () if not selectors or any(map(node.is_in, selectors))]

    def _selectors_for(self, cell: Cell) -> tuple[Selector, ...]:
        name = cell.hardware.name
        if self.nodes is None:
            raise Unplaceable(f"you may not list the nodes, so the {name} cannot be looked for; {_USE_A_SELECTOR}")
        slices_serve = cell.settings.kubernetes.resource is not None
        if selectors := selectors_for(cell.hardware, self._catalog, self.nodes, slices_serve=slices_serve):
            return tuple(selectors)
        present = ", ".join(models_among(self.nodes)) or "no GPU"
        raise Unplaceable(
            f"no node is labelled as having the {name} (the labels name {present}); "
            f"select other cells, or {_USE_A_SELECTOR}"
        )
