"""A matrix for GitHub Actions. It reaches the workflow through fromJSON, which evaluates no `${{ }}` in it."""

from collections.abc import Sequence

from orchestrator.ci.documents import Document, as_json, refuse_above
from orchestrator.ci.jobs import CiJob, System

SYSTEM = System("GitHub", most_jobs=256, cpu_runner=("ubuntu-latest",), gpu_runner=("self-hosted",))
#: 1 MB for all the outputs of a job, less room for the matrix of builds beside this one.
_MOST_BYTES = 980_000


def matrix(jobs: Sequence[CiJob]) -> Document:
    document = {"include": [{"name": job.name, "runner": list(job.runner), "select": job.select} for job in jobs]}
    refuse_above(2 * len(as_json(document)), _MOST_BYTES, "a GitHub output, which counts in UTF-16,")
    return document


def outputs(tests: Sequence[CiJob], builds: Sequence[CiJob]) -> str:
    """For GITHUB_OUTPUT in the generated workflow. GitHub takes no empty matrix, so that is left out."""
    matrices = {
        name: {"include": [{"name": job.name, "runner": list(job.runner or SYSTEM.cpu_runner)} for job in jobs]}
        for name, jobs in {"tests": tests, "builds": builds}.items()
    }
    return "\n".join(f"{name}={as_json(each) if each['include'] else ''}" for name, each in matrices.items())
