"""All that is probably wrong with a valid matrix file, for `check` and for a run."""

from datetime import date

from orchestrator.doctor.named_files import missing_files
from orchestrator.errors import Problem
from orchestrator.plan import lint
from orchestrator.project import Project
from orchestrator.spec.reader import in_file_order


def warnings_of(project: Project, today: date) -> list[Problem]:
    return in_file_order([*lint.warnings(project.planner, today), *missing_files(project)])
