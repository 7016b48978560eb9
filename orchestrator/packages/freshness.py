"""How old an environment's unpinned packages are, and what `--refresh` found."""

import re
import time
from collections.abc import Mapping

from orchestrator.backend_context import Steps
from orchestrator.packages.declared.wanted import Wanted
from orchestrator.packages.installed import Installed
from orchestrator.plan.environment import EnvironmentSpec
from orchestrator.util.digests import digest
from orchestrator.util.disk_cache import recall, remember

_DAY = 24 * 3600
_TOPIC = "refreshed"
_EXACT = re.compile(r"[\w.-]+\s*(\[.*\])?\s*==[^*]+|.*\.whl\b.*|.*@[0-9a-f]{40}\b.*")
_MOST_SHOWN = 5


def age_notices(spec: EnvironmentSpec, wanted: Wanted, made: Mapping[str, float]) -> list[str]:
    """`made` has the time at which each layer of packages was made, by its id. It speaks once a day has passed."""
    if not made or _is_pinned(spec, wanted):
        return []
    looked_up = min(max(at, float(recall(_TOPIC, digest(layer)) or 0)) for layer, at in made.items())
    days = int((time.time() - looked_up) / _DAY)
    if days < 1:
        return []
    age = "1 day" if days == 1 else f"{days} days"
    return [f"some unpinned packages were last looked up {age} ago; --refresh looks for newer releases"]


def is_confirmed(layer: str, old: Installed, new: Installed, steps: Steps) -> bool:
    """Whether the layer with this id holds what a new one does. If so it counts as new, and if not the user is told."""
    if (old.python, old.packages, old.origins) != (new.python, new.packages, new.origins):
        steps.notice(_changes(old, new))
        return False
    remember(_TOPIC, digest(layer), str(time.time()))
    return True


def _changes(old: Installed, new: Installed) -> str:
    names = sorted(name for name in {*old.packages, *new.packages} if old.packages.get(name) != new.packages.get(name))
    changes = [f"{name} {old.packages.get(name, 'none')} to {new.packages.get(name, 'none')}" for name in names]
    if len(changes) > _MOST_SHOWN:
        changes[_MOST_SHOWN:] = [f"{len(changes) - _MOST_SHOWN} more"]
    return f"--refresh changed {', '.join(changes) or 'a package from conda or from a repository'}"


def _is_pinned(spec: EnvironmentSpec, wanted: Wanted) -> bool:
    """By a lock, by an earlier run, or line by line as `pip freeze` writes."""
    if spec.pins.recorded:
        return True
    if spec.conda:
        return False
    if wanted.lock:
        return True
    return not (spec.builds or wanted.to_ask) and all(map(_EXACT.fullmatch, wanted.requirements.wanted))
