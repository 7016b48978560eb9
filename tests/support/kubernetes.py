"""The cluster of tools/kubernetes_cluster.py, for tests."""

import uuid

import pytest

from support import needs
from support.waiting import wait_for

ON_KUBERNETES = ("--on", "kubernetes")


@pytest.fixture(scope="session")
def control_plane(base_image, pytestconfig):
    from kubernetes_cluster import PROGRAMS, Cluster

    for name in PROGRAMS:
        needs.program(name)
    with Cluster(network="none", images=pytestconfig.cache.mkdir("kubernetes-registry")) as cluster:
        yield cluster


@pytest.fixture
def kubernetes(control_plane, docker_project):
    """Insists afterwards that the test's runs have left nothing."""
    docker_project.env.update(control_plane.env, HWMATRIX_BACKEND="docker")
    try:
        yield control_plane
        wait_for(lambda: not leftovers(control_plane), seconds=60)
    finally:
        for job in control_plane.admin.items("/apis/batch/v1/jobs"):
            control_plane.admin.call("DELETE", job_path(job), {"propagationPolicy": "Background"})


def leftovers(cluster):
    paths = ("/apis/batch/v1/jobs", "/api/v1/pods", "/api/v1/secrets", "/api/v1/configmaps", "/api/v1/services")
    return [
        item["metadata"]["name"] for path in paths for item in cluster.admin.items(path, labelSelector="hwmatrix/run")
    ]


def job_path(job):
    return f"/apis/batch/v1/namespaces/{job['metadata']['namespace']}/jobs/{job['metadata']['name']}"


def new_namespace(cluster, labels=None):
    name = f"test-{uuid.uuid4().hex[:8]}"
    cluster.add_namespace(name, labels)
    return name


def share(project, folder):
    """Gives pods the folder as $STATE. The stand-in nodes have this machine's paths."""
    pod = {
        "volumes": [{"name": "state", "hostPath": {"path": str(folder)}}],
        "containers": [{"name": "cell", "volumeMounts": [{"name": "state", "mountPath": str(folder)}]}],
    }
    project.defaults.update(kubernetes={"pod": pod}, env={"STATE": str(folder)})
