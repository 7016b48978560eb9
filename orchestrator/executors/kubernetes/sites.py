"""What admission needs to know of a pod, and which backends can serve one."""

import dataclasses
from collections.abc import Sequence

from orchestrator.backends.api import Backend, Host
from orchestrator.errors import InputError
from orchestrator.executors.kubernetes.placement import what_a_pod_lacks
from orchestrator.run.admission import Site
from orchestrator.run.session import RunSession, image_backends
from orchestrator.run.sites import any_site


def pod_site(session: RunSession, backend: Backend | None = None, host: Host | None = None) -> Site:
    site = any_site(session, backend, host)
    return dataclasses.replace(site, lacks=lambda cell: what_a_pod_lacks(cell) or site.lacks(cell))


def with_images(backends: Sequence[Backend]) -> tuple[str, ...]:
    if chosen := image_backends(backends):
        return chosen
    name = backends[0].name
    raise InputError(f"--on kubernetes: pods run images, and the {name} backend has none; add --backend docker")
