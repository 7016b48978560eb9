"""The shell script of a job array."""

import shlex
from collections.abc import Mapping
from pathlib import Path

from orchestrator.executors.slurm.folder import Folder, SlurmSubmission, Ticket

#: A job that cannot see the Nth shared path, from 0, exits with this plus N.
FIRST_UNSEEN = 90
#: The script opens its own log, since a job whose output file cannot be made fails without saying why.
OPTIONS = ("--chdir=/", "--output=/dev/null", "--export=ALL")


def worker_words(folder: Folder, submission: SlurmSubmission) -> list[str]:
    """Up to the cell, `--job-attempts` and `--out`."""
    file = folder.source / Path(submission.file).name
    return [submission.python, "-m", "orchestrator", "run", "-f", str(file), "--backend", submission.backend]


def array_script(folder: Folder, submission: SlurmSubmission, attempts: Mapping[Ticket, int]) -> str:
    """`attempts`: the tickets in the order of their tasks, each with what is left of its cell's budget."""
    run, args = shlex.join(worker_words(folder, submission)), shlex.join(["--", *submission.args])
    lines = [
        "#!/bin/sh",
        *(f"[ -e {shlex.quote(path)} ] || exit {code}" for code, path in enumerate(submission.shared, FIRST_UNSEEN)),
        'case "$SLURM_ARRAY_TASK_ID" in',
        *(
            f"{place}) set -- {shlex.quote(ticket.cell)} {shlex.quote(str(ticket))} {left} ;;"
            for place, (ticket, left) in enumerate(attempts.items())
        ),
        "esac",
        f'set -- "$@" {shlex.quote(str(folder.jobs))}/"$2"',
        # If the folder is there already, another job has this ticket.
        'mkdir "$4" || exec test -d "$4"',
        'echo "$SLURMD_NODENAME" >"$4/node"',
        f'exec {run} "$1" --job-attempts "$3" --out "$4" {args} >"$4/job.log" 2>&1',
    ]
    return "\n".join([*lines, ""])


def unseen_path(submission: SlurmSubmission, exit_code: int) -> str | None:
    return dict(enumerate(submission.shared, FIRST_UNSEEN)).get(exit_code)
