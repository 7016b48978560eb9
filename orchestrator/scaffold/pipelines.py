"""The files that `init --ci` writes."""

import json
import sys
from pathlib import Path

from orchestrator.ci import comments, scripts
from orchestrator.ci.systems import buildkite, gitlab
from orchestrator.errors import InputError
from orchestrator.scaffold.package import own_requirement

PATHS = {"github": ".github/workflows/hwmatrix.yml", "gitlab": ".gitlab-ci.yml", "buildkite": ".buildkite/pipeline.yml"}


def pipeline_file(system: str, matrix: Path, *, package: str | None = None, select: str = "") -> str:
    """The text of a CI system's pipeline for a matrix file.

    `package` is what pip installs as hwmatrix, and `select` what a push runs. Neither may hold a `$`.
    """
    file = scripts.file_option(matrix)
    if "$" in file or not file.isprintable():
        raise InputError(f"{matrix}: a pipeline cannot name a path with a $ or a control character; rename it")
    if not (package := package or own_requirement()):
        print(f"note: in {PATHS[system]}, {scripts.SET_THE_PACKAGE}, unless the runners have it", file=sys.stderr)
    return render(
        f"{system}.yml",
        package=package or "",
        select=select,
        file=file,
        install=buildkite.literal(scripts.INSTALL) if system == "buildkite" else scripts.INSTALL,
        own_docker_config=scripts.own_docker_config("$RUNNER_TEMP/docker"),
        image=gitlab.IMAGE,
        comments=comments,
    )


def render(template: str, **values: object) -> str:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        # GitHub's expressions and the shell have taken the braces.
        variable_start_string="<<",
        variable_end_string=">>",
        block_start_string="<%",
        block_end_string="%>",
        comment_start_string="<#",
        comment_end_string="#>",
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["quoted"] = lambda text: json.dumps(text, ensure_ascii=False)
    return environment.get_template(f"{template}.j2").render(values)
