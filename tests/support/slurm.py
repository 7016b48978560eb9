"""The cluster of tools/slurm_cluster.py, for tests."""

import runpy
from pathlib import Path

import pytest

from support import needs

_TOOL = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "slurm_cluster.py"))
NODES = _TOOL["NODES"]
#: With no accounting there is no QOS, so the controller's own hook refuses in its words: one job an array.
SUBMIT_LIMIT = """
function slurm_job_submit(job)
    if job.comment == "limited" and job.array_inx and job.array_inx ~= "0-0" then
        slurm.log_user("QOSMaxSubmitJobPerUserLimit")
        return slurm.ESLURM_ACCOUNTING_POLICY
    end
    return slurm.SUCCESS
end
function slurm_job_modify() return slurm.SUCCESS end
"""


@pytest.fixture(scope="session")
def shared_cluster():
    cluster = new_cluster(array_size=16, node_timeout=10, more="JobSubmitPlugins=lua")
    (cluster.folder / "job_submit.lua").write_text(SUBMIT_LIMIT)
    with cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster, project):
    project.env.update(shared_cluster.env)
    yield shared_cluster
    shared_cluster.cancel_all()


def new_cluster(**limits):
    for name in _TOOL["PROGRAMS"]:
        if not _TOOL["find_program"](name):
            needs.missing(f"{name}, from the packages slurmctld, slurmd, slurm-client and munge")
    return _TOOL["Cluster"](**limits)


def finish(process, code):
    """What a started hwmatrix wrote to standard error."""
    try:
        stdout, stderr = process.communicate(timeout=600)
    finally:
        process.kill()
    assert process.returncode == code, f"exit {process.returncode}\n{stdout}\n{stderr}"
    assert "Traceback" not in stderr, stderr
    return stderr
