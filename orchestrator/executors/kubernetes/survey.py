"""Asks the cluster, before anything is built, whether it would take the cells. A run and `doctor` ask alike."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import msgspec

from orchestrator.attempts.jobs import make_job
from orchestrator.attempts.nodes import as_nodes
from orchestrator.backends.job import Environment
from orchestrator.errors import MachineError, suggestion
from orchestrator.executors.kubernetes.cluster.api import Api, Rejected, jobs_path
from orchestrator.executors.kubernetes.cluster.nodes import list_nodes
from orchestrator.executors.kubernetes.cluster.rights import FOR_NODES, Right, is_granted, lack_of, missing_rights
from orchestrator.executors.kubernetes.placement import Fleet, Placement, Unplaceable
from orchestrator.executors.kubernetes.pods.manifests import PodRequest, manifests_of
from orchestrator.hardware.model import Hardware
from orchestrator.plan.cell import Cell

_KUEUE = "/apis/kueue.x-k8s.io"


class Survey:
    """It makes a few calls for each namespace and each kind of pod, however many cells there are."""

    def __init__(self, api: Api, catalog: Mapping[str, Hardware], cells: Sequence[Cell]) -> None:
        self._api = api
        self._cells = cells
        try:
            self.version = str(api.call("GET", "/version").get("gitVersion"))
            self.fleet = Fleet(list_nodes(api), catalog)
            #: By namespace.
            self.missing: dict[str, list[Right]] = {
                name: missing_rights(api, name, with_kueue=any(cell.settings.kubernetes.queue for cell in cells))
                for name in sorted(set(map(self.namespace_of, cells)) or {api.login.namespace})
            }
        except Rejected as refusal:
            raise MachineError(f"{api.login.server} refuses you ({refusal}); log in again, as for kubectl") from None

    def namespace_of(self, cell: Cell) -> str:
        return cell.settings.kubernetes.namespace or self._api.login.namespace

    def place(self) -> tuple[dict[str, Placement], dict[str, str]]:
        """By cell id: the placements, and for the other cells why they have none."""
        placements: dict[str, Placement] = {}
        reasons: dict[str, str] = {}
        answers: dict[bytes, Placement | str] = {}
        for cell in self._cells:
            wanted = cell.settings
            shape = (cell.hardware.name, wanted.gpus, wanted.kubernetes, wanted.mounts, wanted.cpus, wanted.memory)
            key = msgspec.json.encode((shape, wanted.node_count), enc_hook=str)
            if key not in answers:
                answers[key] = self._answer(cell)
            answer = answers[key]
            if isinstance(answer, str):
                reasons[cell.id] = answer
            else:
                placements[cell.id] = answer
        return placements, reasons

    def _answer(self, cell: Cell) -> Placement | str:
        try:
            placement = self.fleet.place(cell, self._api.login.namespace)
        except Unplaceable as why:
            return str(why)
        return self._objection_to_queue(cell) or self._objection_to_job(cell, placement) or placement

    def _objection_to_queue(self, cell: Cell) -> str | None:
        """A Job that nothing admits would stay suspended for ever."""
        queue, namespace = cell.settings.kubernetes.queue, self.namespace_of(cell)
        if queue is None:
            return None
        try:
            version = self._api.call("GET", _KUEUE)["preferredVersion"]["version"]
        except Rejected as refusal:
            if refusal.status != 404:
                return None
            return f"the cluster has no Kueue for the queue '{queue}'; drop `kubernetes.queue`"
        with suppress(Rejected):
            queues = self._api.items(f"{_KUEUE}/{version}/namespaces/{namespace}/localqueues")
            names = [each["metadata"]["name"] for each in queues]
            if queue not in names:
                return f"the namespace {namespace} has no LocalQueue '{queue}'{suggestion(queue, names)}"
        return None

    def _objection_to_job(self, cell: Cell, placement: Placement) -> str | None:
        environment = Environment(name="hwmatrix", id="", source="/workspace")
        job = make_job(cell, environment, (), args=(), rules=(), canary=False)
        job = as_nodes([job] * cell.settings.node_count, cell)[0]
        manifests = manifests_of(PodRequest(run="check", key="", cell=cell, job=job, placement=placement))
        namespace = self.namespace_of(cell)
        if job.instructions.meeting and not is_granted(self._api, namespace, FOR_NODES):
            return f"`nodes` needs a Service, and {lack_of([FOR_NODES], namespace)}"
        try:
            self._api.call("POST", jobs_path(namespace), manifests.job, dryRun="All", fieldValidation="Strict")
        except Rejected as refusal:
            if "exceeded quota" not in str(refusal):
                return f"Kubernetes refuses its Job: {refusal}; see the `kubernetes` setting, and --dry-run"
        return None
