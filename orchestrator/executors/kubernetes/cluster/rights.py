"""Asks the cluster whether the user has the rights of the Role that hwmatrix ships."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import yaml

from orchestrator.executors.kubernetes.cluster.api import Api

ROLE = Path(__file__).parents[1] / "role.yaml"


class Right(NamedTuple):
    verb: str
    group: str
    resource: str

    def __str__(self) -> str:
        return f"{self.verb} {self.resource}"

    @property
    def is_vital(self) -> bool:
        """Whether no cell at all can run without it."""
        return self.resource in ("jobs", "pods/log") or (self.resource == "pods" and self.verb != "deletecollection")


#: Only cells with `nodes` need it, and an older copy of the Role lacks it.
FOR_NODES = Right("create", "", "services")


def missing_rights(api: Api, namespace: str, *, with_kueue: bool) -> list[Right]:
    rights = [
        Right(verb, group, resource)
        for rule in yaml.safe_load(ROLE.read_bytes())["rules"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
        if resource != FOR_NODES.resource and (with_kueue or resource != "localqueues")
    ]
    return [right for right in rights if not is_granted(api, namespace, right)]


def lack_of(rights: Sequence[Right], namespace: str) -> str:
    """What is wrong, and what to do."""
    apply = shlex.join(["kubectl", "apply", "-n", namespace, "-f", str(ROLE)])
    return (
        f"you may not {', '.join(map(str, rights))} in the namespace {namespace}; "
        f"set `kubernetes.namespace`, or have its owner run `{apply}` and bind the Role hwmatrix to you"
    )


def is_granted(api: Api, namespace: str, right: Right) -> bool:
    resource, _, subresource = right.resource.partition("/")
    wanted = {"namespace": namespace, "verb": right.verb, "group": right.group}
    review = {"spec": {"resourceAttributes": wanted | {"resource": resource, "subresource": subresource}}}
    answer = api.call("POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", review)
    return bool(answer["status"]["allowed"])
