"""Finds the rules that deserve a second look once a run is over."""

from collections import defaultdict

from orchestrator.errors import Place
from orchestrator.judging.attempt_record import AppliedVerdict, AttemptRecord


class RuleAudit:
    """`narrowed`: whether the run had arguments, such as -k, that may have left a rule's tests out."""

    def __init__(self, *, narrowed: bool) -> None:
        self._narrowed = narrowed
        self._tried: dict[Place, AppliedVerdict] = {}
        self._matched: set[Place] = set()
        self._passes: dict[Place, set[str]] = defaultdict(set)

    def enter(self, cell: str, last: AttemptRecord) -> None:
        if last.refusal or last.attempt is None or last.attempt.exit_code is None:
            return
        ran_to_its_end = last.failure is None or last.failure.cause == "test"
        for rule, matched in last.test_rules:
            if matched:
                self._matched.add(rule.place)
            elif ran_to_its_end and not (self._narrowed or last.has_only_some):
                self._tried[rule.place] = rule
        for test in last.tests:
            if test.surprise and test.verdict:
                self._passes[test.verdict.place].add(f"{test.result.id} in {cell}")
        if last.verdict and last.verdict.kind == "xfail" and last.failure is None and not last.all_skipped:
            self._passes[last.verdict.place].add(cell)

    def notices(self) -> list[str]:
        notices = [
            f"{place}: this {rule.kind} rule matched no test ({', '.join(rule.tests)}); "
            f"correct its `tests`, or remove it"
            for place, rule in self._tried.items()
            if place not in self._matched
        ]
        for place, passes in self._passes.items():
            more = f", as did {len(passes) - 1} more" if len(passes) > 1 else ""
            notices.append(f"{place}: this xfail rule expects a failure, but {min(passes)} passed{more}")
        return sorted(notices)
