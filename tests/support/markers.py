"""Marks each test with what it needs, going by its fixtures, so that no marker can be forgotten."""

import pytest

_BY_FIXTURE = {"base_image": "engine", "shared_cluster": "slurm", "control_plane": "kubernetes"}
#: For fixtures that are looked up by a parameter's name.
_BY_PARAMETER = {
    "apptainer": "engine",
    "docker": "engine",
    "podman": "engine",
    "slurm": "slurm",
    "kubernetes": "kubernetes",
    "venv": "slow",
    "host": "slow",
}
#: These start programs.
_SLOW_FIXTURES = {"project", "agent", "open_folder", "start"}
_SLOW_MARKERS = {"engine", "slurm", "kubernetes", "browser", "frameworks"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        for marker in _needs_of(item):
            item.add_marker(marker)
        markers = {marker.name for marker in item.iter_markers()}
        if markers & _SLOW_MARKERS or _SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker("slow")
        if server := _server_of(item, markers):
            item.add_marker(pytest.mark.xdist_group(server))  # So that only one worker starts or converts it.


def _server_of(item, markers):
    names = {*markers, *item.fixturenames, *(value for value in _parameters_of(item) if isinstance(value, str))}
    return next((server for server in ("slurm", "kubernetes", "podman", "apptainer") if server in names), None)


def _parameters_of(item):
    return item.callspec.params.values() if hasattr(item, "callspec") else ()


def _needs_of(item):
    parameters = _parameters_of(item)
    needs = {_BY_FIXTURE[name] for name in item.fixturenames if name in _BY_FIXTURE}
    if "request" in item.fixturenames:
        needs |= {marker for word, marker in _BY_PARAMETER.items() if any(value == word for value in parameters)}
    return needs | {"engine"} if "kubernetes" in needs else needs
