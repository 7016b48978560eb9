"""The files that `init --ci` writes."""

import json
import sys
from pathlib import Path

from orchestrator.ci import comments, scripts
from orchestrator.ci.services.github import HISTORY_ARTIFACT
from orchestrator.ci.systems import buildkite, gitlab
from orchestrator.errors import InputError
from orchestrator.scaffold.package import own_requirement
from orchestrator.source.checkout import repository_top
from orchestrator.source.commits import branch_named

PATHS = {"github": ".github/workflows/hwmatrix.yml", "gitlab": ".gitlab-ci.yml", "buildkite": ".buildkite/pipeline.yml"}
_FOR_KUBERNETES = (
    "the test job needs HWMATRIX_REGISTRY, a login for the cluster, and hwmatrix with its extra, "
    "as in 'hwmatrix[kubernetes] @ git+https://HOST/PATH@COMMIT'"
)


def pipeline_file(
    system: str, matrix: Path, *, package: str | None = None, select: str = "", cluster: str | None = None
) -> str:
    """The text of a CI system's pipeline for a matrix file.

    `package` is what pip installs as hwmatrix, and `select` what may run. Neither may hold a `$`. With `cluster`,
    one job runs every cell there.
    """
    file = scripts.file_option(matrix)
    if "$" in file or not file.isprintable():
        raise InputError(f"{matrix}: a pipeline cannot name a path with a $ or a control character; rename it")
    if not (package := package or own_requirement("[kubernetes]" if cluster == "kubernetes" else "")):
        print(f"note: in {PATHS[system]}, {scripts.SET_THE_PACKAGE}, unless the runners have it", file=sys.stderr)
    if cluster == "kubernetes":
        print(f"note: {_FOR_KUBERNETES}", file=sys.stderr)
    return render(
        f"{system}.yml",
        package=package or "",
        select=select,
        file=file,
        install=buildkite.literal(scripts.INSTALL) if system == "buildkite" else scripts.INSTALL,
        cluster=cluster,
        on=f" --on {cluster}" if cluster else "",
        branches=_main_branches(matrix),
        history=HISTORY_ARTIFACT,
        gitlab=gitlab,
        comments=comments,
    )


def _main_branches(matrix: Path) -> list[str]:
    """A workflow cannot say "the default branch", so it names the usual ones and that of the clone's origin."""
    default = branch_named(repository_top(matrix.absolute().parent), "refs/remotes/origin/HEAD")
    return list(dict.fromkeys(["main", "master", *([default] if default and "$" not in default else [])]))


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
