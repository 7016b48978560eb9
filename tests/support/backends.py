"""One test on several backends."""

from pathlib import Path


def use(request, backend):
    """The project fixture for that backend, or for Podman."""
    is_engine = backend in ("docker", "podman")
    project = request.getfixturevalue(f"{backend}_project" if is_engine or backend == "apptainer" else "project")
    project.env["HWMATRIX_BACKEND"] = "docker" if is_engine else backend
    return project


def seen_by_the_cell(project, *words, **options):
    """Runs the project's one cell, and gives the text of each file that it left in $HWMATRIX_OUT."""
    [cell] = project.run(*words, **options).values()
    return {Path(name).name: (project.out / name).read_text().strip() for name in cell["attempts"][-1]["artifacts"]}
