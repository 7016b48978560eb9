"""The findings of `doctor --on kubernetes`."""

import threading
from collections.abc import Mapping, Sequence

from orchestrator.backends.checks import Check, from_sentence
from orchestrator.errors import MachineError
from orchestrator.executors.kubernetes.cluster.api import Api
from orchestrator.executors.kubernetes.cluster.nodes import models_among
from orchestrator.executors.kubernetes.cluster.rights import lack_of
from orchestrator.executors.kubernetes.placement import Fleet, what_a_pod_lacks
from orchestrator.executors.kubernetes.survey import Survey
from orchestrator.hardware.model import Hardware
from orchestrator.machine_settings import machine_settings
from orchestrator.plan.cell import Cell
from orchestrator.run.executor import Findings
from orchestrator.util.text import counted

NO_REGISTRY = (
    "HWMATRIX_REGISTRY is not set, and nodes get their images from a registry; "
    "set it to one that you can push to and they can pull from, such as registry.example.com/team"
)


def examine_cluster(catalog: Mapping[str, Hardware], cells: Sequence[Cell]) -> Findings:
    registry = machine_settings().registry
    checks = [Check("registry", "ok", "HWMATRIX_REGISTRY is set") if registry else _problem("registry", NO_REGISTRY)]
    lacks = {cell.id: lack for cell in cells if (lack := what_a_pod_lacks(cell))}
    try:
        api = Api(threading.Event(), lambda text: None, patience=0)
        survey = Survey(api, catalog, [cell for cell in cells if cell.id not in lacks])
        _, reasons = survey.place()
    except MachineError as error:
        return Findings([*checks, _problem("cluster", str(error))], {cell.id: "there is no cluster" for cell in cells})
    checks.append(Check("cluster", "ok", f"Kubernetes {survey.version} at {api.login.server}"))
    for namespace, missing in survey.missing.items():
        granted = Check("rights", "ok", f"all that a run needs in the namespace {namespace}")
        checks.append(_problem("rights", lack_of(missing, namespace)) if missing else granted)
    for cell in cells:
        lacking = survey.missing.get(survey.namespace_of(cell), ())
        if any(right.is_vital or (right.resource == "secrets" and cell.settings.pass_env) for right in lacking):
            reasons[cell.id] = f"rights are missing in the namespace {survey.namespace_of(cell)}"
        elif not registry:
            reasons.setdefault(cell.id, "there is no registry")
    return Findings([*checks, _check_nodes(survey.fleet)], dict(reasons | lacks))


def _check_nodes(fleet: Fleet) -> Check:
    if fleet.nodes is None:
        return Check("nodes", "ok", "they cannot be listed, so cells with GPUs go by `kubernetes.node_selector`")
    models = ", ".join(models_among(fleet.nodes)) or "no GPU"
    return Check("nodes", "ok", f"{counted(len(fleet.nodes), 'node')}, whose labels name {models}")


def _problem(topic: str, sentence: str) -> Check:
    return from_sentence(topic, "problem", sentence)
