"""What `--baseline` names, and how the tested source differs from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from orchestrator.errors import InputError, Problem
from orchestrator.history.store.adding import run_key, runs_in
from orchestrator.history.store.loading import StoredRun
from orchestrator.results.gather import each_results
from orchestrator.results.identity import same_checkout
from orchestrator.results.record import Checkout, Results, RunFacts
from orchestrator.results.store import FILE_NAME
from orchestrator.source.checkout import MOST_CHANGES
from orchestrator.source.commits import DEEPEN, ancestors, branch_named, files_changed, files_in, merge_base, resolve


@dataclass(frozen=True)
class Baseline:
    #: Of the repository that is asked about commits.
    top: Path
    checkout: Checkout
    #: The files that were given, if it is no ref.
    given: Sequence[Results] = ()
    #: The keys of their runs that are of the newest source.
    runs: frozenset[str] = frozenset()

    def is_at(self, run: StoredRun) -> bool:
        if self.given:
            return run.key in self.runs
        return run.commit == self.checkout.commit and not run.dirty

    def is_before(self, run: StoredRun) -> bool:
        """Only the base's own past counts, so no run of the change does, nor one of another branch."""
        return run.commit in self.ages and run.commit != self.checkout.commit and not run.dirty

    @cached_property
    def ages(self) -> dict[str | None, int]:
        return {commit: age for age, commit in enumerate(ancestors(self.top, self.checkout.commit or ""))}

    @cached_property
    def files(self) -> set[str]:
        return files_in(self.top, self.checkout.commit or "") or set()

    def edited_files(self, tested: Checkout) -> set[str] | str:
        """By path from the top; or in words, why this baseline can excuse nothing in `tested`."""
        base = self.checkout
        committed = files_changed(self.top, base.commit or "", tested.commit or "")
        if committed is None or not base.commit or not tested.commit:
            return "git cannot tell which files the change edited; fetch the commits of both the baseline and the run"
        if len(tested.changed) >= MOST_CHANGES or (tested.dirty and not tested.changed):
            return "the results do not list all of the uncommitted changes; commit them"
        if self.files.intersection(base.changed):
            return "the baseline had uncommitted edits, which may be the change's own"
        is_ahead = base.commit != tested.commit and merge_base(self.top, base.commit, tested.commit) == tested.commit
        # Files that git does not know, such as a CI job downloads, make no change of their own.
        if is_ahead or not (committed or self.files.intersection(tested.changed)):
            return "the baseline already holds all that was tested; name a commit before the change, such as HEAD^"
        return committed | set(tested.changed)


def open_baseline(word: str, top: Path, tested_commit: str | None) -> Baseline:
    path = Path(word)
    if path.is_file() or (path.is_dir() and (any(path.rglob(FILE_NAME)) or not resolve(top, word))):
        return _of_results(path, top)
    commit = resolve(top, word)
    if commit is None:
        raise InputError(f"--baseline: '{word}' is neither a results file nor a commit that git has here; fetch it")
    base = merge_base(top, commit, tested_commit or "")
    if base is None:
        tested = f"the tested commit {tested_commit[:12]}" if tested_commit else "results that name no commit"
        raise InputError(f"--baseline: git finds no merge base of '{word}' and {tested}; {DEEPEN}")
    return Baseline(top, Checkout(commit=base, branch=branch_named(top, word)))


def _of_results(path: Path, top: Path) -> Baseline:
    problems: list[Problem] = []
    given = [results for _, results in each_results([path], None, problems)]
    if problems:
        raise InputError(*problems)
    runs: list[RunFacts] = [run for results in given for run, _ in runs_in(results)]
    newest = max(runs, key=lambda run: run.started)
    keys = frozenset(run_key(run) for run in runs if same_checkout(run, newest))
    return Baseline(top, newest.source or Checkout(), given, keys)
