"""`install` and `prepare` as jobs. They are shared between cells, so they hold nothing of one cell's own."""

import re

from orchestrator.backends.job import Environment, Job
from orchestrator.backends.variables import overlaid
from orchestrator.plan.cell import Cell, EnvChange
from orchestrator.plan.matrix.vocabulary import variable_for
from orchestrator.util.digests import digest


def install_job(cell: Cell) -> Job:
    return _job(cell, cell.settings.install, cell.settings.install_env, ())


def prepare_job(cell: Cell) -> Job:
    return _job(cell, cell.settings.prepare, cell.settings.env, ("suite",))


def chore_digest(job: Job) -> str:
    """Host paths and the values of secrets are left out: they differ between machines that share images."""
    return digest(job.commands, job.env, job.secrets, [mount.path for mount in job.mounts])


def _job(cell: Cell, commands: tuple[str, ...], env: dict[str, EnvChange], facts: tuple[str, ...]) -> Job:
    shared = {"framework", "python", *facts, *(build.framework for build in cell.builds)}
    named = set(re.findall(r"MATRIX_\w+", " ".join(commands)))
    values = {name: value for build in cell.builds for name, value in build.env}
    for fact, texts in cell.facts.items():
        variable = variable_for(fact)
        if fact in shared or variable in named:
            values[variable] = ",".join(texts)
    return Job(
        cell=cell.id,
        environment=Environment(name="", id=""),
        commands=commands,
        env=overlaid(values, env),
        secrets=cell.settings.pass_env,
        mounts=cell.settings.mounts,
    )
