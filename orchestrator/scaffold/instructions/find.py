"""Chooses whose instructions to follow."""

from orchestrator.scaffold.instructions.commands import Instructions
from orchestrator.scaffold.instructions.github import read_workflows
from orchestrator.scaffold.instructions.runners import read_nox, read_tox
from orchestrator.scaffold.reading.declarations import Declarations
from orchestrator.source.checkout import repository_top


def find_instructions(project: Declarations, *, is_only_package: bool) -> Instructions:
    """A workflow's, since those are known to work, unless it leaves the tests to another tool. They may be empty."""
    folder = project.folder.resolve()
    workflow = read_workflows(repository_top(folder), folder, is_only_package=is_only_package) or Instructions()
    runner = None if workflow.tests else read_tox(folder, project.tool) or read_nox(folder)
    if runner is None:
        return workflow
    runner.axes, runner.apt = workflow.axes, workflow.apt
    runner.follows_lock |= workflow.follows_lock
    return runner
