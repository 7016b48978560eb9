"""Narrows the nodes that a pod may go to. The user's own terms can narrow them further, and never widen them."""

from collections.abc import Mapping, Sequence

from orchestrator.executors.kubernetes.cluster.api import Object
from orchestrator.executors.kubernetes.placement import Placement
from orchestrator.plan.settings.kubernetes import merged

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
#: By `uname -m`, the label's value.
_PROCESSORS = {"x86_64": "amd64", "aarch64": "arm64", "ppc64le": "ppc64le", "s390x": "s390x"}


def with_affinity(
    pod: Object, placement: Placement, tried: Sequence[str], must_move: bool, apart_from: Mapping[str, str] | None
) -> Object:
    """`apart_from`: the labels of the pods with which it shares no node."""
    elsewhere = {"matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": [node]} for node in tried]}
    terms = _own_terms(placement)
    if tried and must_move:
        terms = [term | elsewhere for term in terms]
    elif tried:
        pod = merged(pod, {"affinity": {"nodeAffinity": {_PREFERRED: [{"weight": 100, "preference": elsewhere}]}}})
    if apart_from:
        others = {"labelSelector": {"matchLabels": dict(apart_from)}, "topologyKey": "kubernetes.io/hostname"}
        pod = merged(pod, {"affinity": {"podAntiAffinity": {_REQUIRED: [others]}}})
    if not any(terms):
        return pod
    # A node need match only one term, so each of the user's is joined with each of ours.
    chosen = _required(pod).get("nodeSelectorTerms") or [{}]
    joined = [merged(theirs, ours) for theirs in chosen for ours in terms]
    pod = merged(pod, {"affinity": {"nodeAffinity": {_REQUIRED: None}}})
    return dict(merged(pod, {"affinity": {"nodeAffinity": {_REQUIRED: {"nodeSelectorTerms": joined}}}}))


def _required(pod: Object) -> Object:
    part = pod
    for key in ("affinity", "nodeAffinity", _REQUIRED):
        found = part.get(key)
        part = found if isinstance(found, dict) else {}
    return part


def _own_terms(placement: Placement) -> list[Object]:
    terms = []
    for selector in placement.selectors or ({},):
        needs = [{"key": label, "operator": "In", "values": list(values)} for label, values in selector.items()]
        if placement.processor in _PROCESSORS:
            others = [label for name, label in _PROCESSORS.items() if name != placement.processor]
            needs.append({"key": "kubernetes.io/arch", "operator": "NotIn", "values": others})
        terms.append({"matchExpressions": needs} if needs else {})
    return terms
