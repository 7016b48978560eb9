"""What admission needs to know of a pod, and which backends can serve one."""

import dataclasses

from orchestrator.backends.api import Backend, Host
from orchestrator.errors import InputError
from orchestrator.executors.kubernetes.placement import what_a_pod_lacks
from orchestrator.run.admission import Site
from orchestrator.run.session import RunSession
from orchestrator.run.sites import any_site


def pod_site(session: RunSession, backend: Backend | None = None, host: Host | None = None) -> Site:
    site = any_site(session, backend, host)
    return dataclasses.replace(site, lacks=lambda cell: what_a_pod_lacks(cell) or site.lacks(cell))


def with_images(session: RunSession) -> tuple[str, ...]:
    names = session.options.backends
    if chosen := session.image_backends():
        return chosen
    raise InputError(f"--on kubernetes: pods run images, and the {names[0]} backend has none; add --backend docker")
