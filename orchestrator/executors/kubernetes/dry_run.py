"""Each cell's manifests as YAML documents, with no cluster, no registry and no client."""

import dataclasses
from collections.abc import Iterator, Sequence

import yaml
from msgspec.structs import replace

from orchestrator.attempts.nodes import as_nodes
from orchestrator.executors.kubernetes.placement import unchecked_placement
from orchestrator.executors.kubernetes.pods.manifests import PodRequest, manifests_of
from orchestrator.executors.kubernetes.sites import pod_site, with_images
from orchestrator.hardware.devices import placeholder_gpus
from orchestrator.machine_settings import machine_settings
from orchestrator.plan.cell import Cell
from orchestrator.run.dry_run import DryRunLine, lines_for, planned_job
from orchestrator.run.session import RunSession
from orchestrator.util.secrets import MASK


def manifest_lines(session: RunSession, cells: Sequence[Cell]) -> Iterator[DryRunLine]:
    session.options = dataclasses.replace(session.options, backends=with_images(session.unopened_backends()))
    backend = session.unopened_backend()

    def documents_of(cell: Cell) -> str:
        placement = unchecked_placement(cell)
        job = planned_job(session, backend, cell, placeholder_gpus(cell.hardware, placement.gpus))
        job = as_nodes([job] * cell.settings.node_count, cell)[0]
        image = "/".join(filter(None, [machine_settings().registry, job.environment.name]))
        job = replace(job, environment=replace(job.environment, published=image))
        secrets = dict.fromkeys(job.secrets, MASK.decode())
        manifests = manifests_of(
            PodRequest(run="dry", key=str(cell.chunk or ""), cell=cell, job=job, placement=placement, secrets=secrets)
        )
        text = yaml.safe_dump_all([manifests.job, *manifests.owned], explicit_start=True, sort_keys=False, width=120)
        if placement.gpus and cell.settings.kubernetes.node_selector is None:
            text = f"# A run adds an affinity for the nodes whose labels name the {cell.hardware.name}.\n{text}"
        return text.rstrip()

    return lines_for(cells, pod_site(session, backend), documents_of)
