"""Stands in for the cluster's DNS: the names that a headless Service gives to pods, as lines of /etc/hosts."""

from collections.abc import Sequence
from typing import NamedTuple

from stand_in_node.api import Admin, Object

LOOPBACK = "127.0.0.1 localhost\n"


class Place(NamedTuple):
    pod: Object
    address: str


def hosts_file(own: Place, running: Sequence[Place], admin: Admin) -> str:
    """Only a Service that publishes pods which are not ready counts, so that nothing comes to rely on a probe."""
    namespace = own.pod["metadata"]["namespace"]
    lines = [LOOPBACK, f"{own.address} {own.pod['spec']['hostname']}\n"]
    for service in admin.items(f"/api/v1/namespaces/{namespace}/services"):
        name, spec = service["metadata"]["name"], service["spec"]
        if spec.get("clusterIP") != "None" or not spec.get("publishNotReadyAddresses") or not spec.get("selector"):
            continue
        for pod, address in running:
            is_selected = spec["selector"].items() <= pod["metadata"]["labels"].items()
            if is_selected and (pod["metadata"]["namespace"], pod["spec"]["subdomain"]) == (namespace, name):
                lines.append(f"{address} {pod['spec']['hostname']}.{name}\n")
    return "".join(lines)
