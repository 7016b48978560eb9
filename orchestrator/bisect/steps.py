"""The steps of a bisection, and the ways in which it ends with no answer."""

from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec import Struct

from orchestrator.bisect.search import Outcome
from orchestrator.errors import MACHINE_CAUSES, Exit, HwmatrixError, MachineError
from orchestrator.results.analysis.failures import evidence
from orchestrator.results.record import CellResult
from orchestrator.util.text import escape_line


class Inconclusive(HwmatrixError):
    exit_code = Exit.FAILED


class Step(Struct, kw_only=True):
    tried: str
    outcome: Outcome
    evidence: str | None
    #: The folder of its results, which `repro --from` takes. Empty if nothing could be run.
    results: str


@dataclass
class Steps:
    say: Callable[[str], None]
    taken: list[Step] = field(default_factory=list)

    def enter(self, label: str, outcome: Outcome, why: str | None, folder: str) -> Step:
        self.taken.append(Step(tried=label, outcome=outcome, evidence=why, results=folder))
        self.say(f"{outcome:<7} {label}" + (f": {why}" if why else ""))
        return self.taken[-1]


def is_the_machines(result: CellResult) -> bool:
    out_of_memory = result.status == "not-built" and result.cause == "oom"
    return result.cause in MACHINE_CAUSES or out_of_memory or result.status in ("error", "unavailable", "cancelled")


def stop_for_the_machine(result: CellResult, subject: str) -> None:
    if is_the_machines(result):
        why = evidence(result)
        raise MachineError(
            escape_line(
                f"The bisection stops, since this trouble comes from the machine and not from the {subject}: {why}"
            )
        )
