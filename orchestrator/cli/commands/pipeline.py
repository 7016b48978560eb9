"""hwmatrix pipeline"""

import argparse
import shlex
import shutil
import sys
import uuid
from collections.abc import Sequence
from pathlib import Path

from orchestrator import tables
from orchestrator.ci import scripts
from orchestrator.ci.documents import as_yaml
from orchestrator.ci.pipeline import carrying
from orchestrator.ci.pipeline.login import logged_in
from orchestrator.ci.pipeline.plan import PipelinePlan, Planned, plan_pipeline
from orchestrator.ci.pipeline.results import BASE_RUNS, RUNS, keeping_base_runs, pack_odd_names
from orchestrator.ci.services.buildkite import Buildkite
from orchestrator.ci.services.github import GitHub
from orchestrator.ci.services.gitlab import GitLab
from orchestrator.ci.services.service import TOKEN, NoAnswer, Service
from orchestrator.ci.systems import buildkite, github, gitlab
from orchestrator.cli.commands import report
from orchestrator.cli.main import main, parse, parser_of
from orchestrator.cli.options import project_of
from orchestrator.cli.running import backend_names
from orchestrator.errors import Exit, HwmatrixError, InputError, MachineError, suggestion
from orchestrator.history.importing import import_results
from orchestrator.machine_settings import machine_settings, with_variables
from orchestrator.plan.cell import Cell
from orchestrator.project import Project
from orchestrator.report.github import add_to_summary
from orchestrator.report.live import open_view
from orchestrator.report.markdown import render_notes
from orchestrator.results.record import Plan, Results
from orchestrator.results.store import FILE_NAME
from orchestrator.run.folder import create_folder
from orchestrator.run.session import backends_without_project
from orchestrator.util.text import counted, escape_line, print_lines, shorten

EXAMPLES = """\
examples:
  hwmatrix pipeline plan github       fetch the history, choose the cells for this event, and print the jobs
  hwmatrix pipeline build a100-unit   build that job's images, and push them
  hwmatrix pipeline test a100-unit    run that job's cells
  hwmatrix pipeline report            merge and judge the results; on the main branch, add them to the history

The files that 'hwmatrix init --ci' writes run these stages. For a pipeline of your own, see 'hwmatrix ci'."""

_SERVICES: dict[str, type[Service]] = {"github": GitHub, "gitlab": GitLab, "buildkite": Buildkite}
_PLAN, _REPORT, _HISTORY = Path(scripts.PLAN), Path(scripts.REPORT), Path(scripts.HISTORY)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("stage", choices=["plan", "build", "test", "report"])
    parser.add_argument("name", nargs="?", metavar="SYSTEM|JOB", help="plan: the CI system; build and test: the job")
    parser.add_argument("--on", choices=tables.CLUSTERS, help="plan: one job, which runs the cells on this cluster")
    parser.set_defaults(backend=None)


def execute(options: argparse.Namespace) -> int:
    if options.stage == "plan":
        return _plan(options)
    if options.on or options.file or (options.stage == "report" and options.name):
        raise InputError(f"hwmatrix pipeline {options.stage} follows the plan; give options to 'pipeline plan'")
    plan = PipelinePlan.load()
    if options.stage == "report":
        return _report(plan)
    jobs = plan.builds if options.stage == "build" else plan.tests
    words = jobs[_known(options.name, list(jobs), f"{options.stage} job")]
    # The tests get no token, and only the report writes a summary, so that the run's page begins with it.
    with logged_in(_PLAN.parent), carrying.store_in(_PLAN), with_variables(**{TOKEN: None}, GITHUB_STEP_SUMMARY=None):
        return _test(plan, options.name) if options.stage == "test" else _hwmatrix(plan, *words)


def _known(name: str | None, valid: Sequence[str], what: str) -> str:
    if name is None or name not in valid:
        problem = f"there is no {what} '{name}'" if name else f"name a {what}"
        raise InputError(f"hwmatrix pipeline: {problem}{suggestion(name or '', valid)}")
    return name


def _plan(options: argparse.Namespace) -> int:
    system = _known(options.name, list(_SERVICES), "CI system")
    project, service = project_of(options), _SERVICES[system]()
    occasion = service.occasion()
    _empty(_PLAN)
    notices = []
    try:
        if not carrying.collect(service, _PLAN):
            notices.append("no run of the main branch has left a history yet, so no duration or flake is known")
    except (NoAnswer, MachineError, OSError) as error:
        notices.append(f"the history of the main branch could not be fetched: {error}")
    with carrying.store_in(_PLAN):
        planned = plan_pipeline(project, system, occasion, on=options.on, has_images=_has_images(project, options))
    planned.plan.notices += notices
    planned.plan.save()
    print(_jobs_as_text(planned, must_build=occasion.kind == "night"))
    if not machine_settings().registry and any(cell.settings.install for cell in _on_gpu_runners(planned, options.on)):
        _tell("Note: each GPU runner runs `install` itself; set HWMATRIX_REGISTRY to run it once, on a CPU runner")
    counts = f"{counted(len(planned.builds), 'build job')} and {counted(len(planned.tests), 'test job')}."
    _tell(*(f"Note: {notice}" for notice in planned.plan.notices), f"Planned {counts}")
    return Exit.OK


def _on_gpu_runners(planned: Planned, cluster: str | None) -> list[Cell]:
    return [] if cluster else [cell for job in planned.tests for cell in job.cells if cell.settings.gpus]


def _has_images(project: Project, options: argparse.Namespace) -> bool:
    if not machine_settings().registry:
        return False
    with open_view(0) as view:
        backends = backends_without_project(view, backend_names(project, options))
        return any(each.builder.image_backend for each in backends)


def _jobs_as_text(planned: Planned, *, must_build: bool) -> str:
    if planned.plan.system == "github":
        return github.outputs(planned.tests, planned.builds)
    stages = gitlab.stages if planned.plan.system == "gitlab" else buildkite.stages
    return as_yaml(stages(planned.tests, planned.builds, must_build=must_build))


def _test(plan: PipelinePlan, name: str) -> int:
    folder = f"{name}-{uuid.uuid4().hex[:8]}"  # The report gets every try of a job.
    try:
        with keeping_base_runs(Path(plan.file).parent, folder):
            code = _hwmatrix(plan, *plan.tests[name], "--out", str(RUNS / folder))
    finally:
        if plan.system == "github":
            pack_odd_names(RUNS / folder)
            pack_odd_names(BASE_RUNS / folder)
    # All of this job's tests were skipped. The report fails if that is so in every job.
    return Exit.OK if code == Exit.NOTHING_RAN else code


def _report(plan: PipelinePlan) -> int:
    _empty(_REPORT)
    if not plan.tests:
        return _report_no_tests(plan)
    if not any(RUNS.glob(f"*/{FILE_NAME}")):
        raise MachineError("No test job left any results; their logs say why.")

    def add_what_the_plan_knows(results: Results) -> None:
        results.notices += plan.notices
        results.plan = results.plan or Plan(file=plan.file)
        results.plan.not_selected = plan.not_selected
        results.plan.gpu_seconds_not_selected = plan.gpu_seconds_not_selected

    with carrying.store_in(_PLAN):
        import_results(sorted(BASE_RUNS.glob(f"*/*/{FILE_NAME}")), None, problems=[])
        words = _shown(plan, "report", str(RUNS), "--out", str(_REPORT), *plan.judging)
        code = report.execute(parse(parser_of("report"), words[1:]), add_what_the_plan_knows)
    if plan.feeds_history:
        _feed_history(plan)
    return code


def _report_no_tests(plan: PipelinePlan) -> int:
    outcome, reason = "Nothing to test", "The change affects no selected suite."
    summary = render_notes(outcome, reason, plan.notices)
    (_REPORT / "summary.md").write_bytes(summary)
    add_to_summary(lambda room: summary, machine_settings().environ, sys.stdout)
    print_lines(map(escape_line, [*(f"Note: {notice}" for notice in plan.notices), f"{outcome}. {reason}"]), sys.stdout)
    return Exit.OK


def _feed_history(plan: PipelinePlan) -> None:
    """It is fetched again, since other runs may have ended meanwhile. Trouble here does not change the verdict."""
    _empty(_HISTORY)
    try:
        carrying.collect(_SERVICES[plan.system](), _HISTORY)
    except (NoAnswer, HwmatrixError, OSError) as error:
        # A store that began anew would hide the whole one from every later run.
        _empty(_HISTORY)
        _tell(f"Note: this run leaves only its results, for a later one to add to the history: {error}")
    else:
        with carrying.store_in(_HISTORY):
            _hwmatrix(plan, "history", "add", str(_REPORT / FILE_NAME))
            _hwmatrix(plan, "history", "--prune", "--html", str(_REPORT / "history.html"))
    shutil.copy(_REPORT / FILE_NAME, _HISTORY)


def _hwmatrix(plan: PipelinePlan, *words: str) -> int:
    return main(_shown(plan, *words))


def _shown(plan: PipelinePlan, *words: str) -> list[str]:
    """The log says which plain command a stage comes to."""
    whole = [*words, f"--file={plan.file}"]
    sys.stdout.flush()
    _tell(shlex.join(["+", "hwmatrix", *(shorten(word, 2000) for word in whole)]))
    return whole


def _empty(folder: Path) -> None:
    """A runner may keep its checkout from an earlier job."""
    create_folder(folder.parent)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()


def _tell(*lines: str) -> None:
    print_lines(map(escape_line, lines), sys.stderr)
