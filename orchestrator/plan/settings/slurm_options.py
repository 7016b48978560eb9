"""The values under `slurm`. Each parser raises ValueError with the remedy."""

import re
from collections.abc import Callable

from orchestrator.plan.settings import values

#: What hwmatrix needs to find a job again, and to run it once.
_OURS = (
    *("array", "job-name", "output", "error", "chdir", "export", "wrap"),
    *("ntasks", "clusters", "requeue", "wait", "test-only", "quiet"),
)
_SETTINGS = {name: f"slurm.{name}" for name in ("partition", "account", "qos", "constraint", "gres")}
_SETTINGS |= {"gpus": "gpus", "cpus-per-task": "cpus", "nodes": "nodes"}


def option(text: str) -> str:
    match = re.fullmatch(r"--([a-z][a-z-]+)(=.+)?", text)
    if match is None:
        raise ValueError(f"the option '{text}' must be written as --name or --name=value")
    # sbatch takes any unambiguous start of a name.
    for name in (*_OURS, *_SETTINGS):
        if name.startswith(match[1]) and name in _SETTINGS:
            raise ValueError(f"in place of '{text}', use the setting `{_SETTINGS[name]}`")
        if name.startswith(match[1]):
            raise ValueError(f"hwmatrix decides --{name} itself; remove '{text}'")
    return str(text)


def _gres(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z][\w.-]*(:(?!\d+$)[\w.+-]+)?", text):
        raise ValueError(f"`gres` cannot be '{text}'; write NAME or NAME:TYPE with no count, such as gpu:a100")
    return str(text)


PARSERS: dict[str, Callable[[str], str]] = {
    "partition": values.word,
    "account": values.word,
    "qos": values.word,
    "constraint": values.word,
    "gres": _gres,
}
