"""Asks git what `--changed` compares."""

import os
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.machine_settings import machine_settings
from orchestrator.plan.select.changes import Change
from orchestrator.source.checkout import repository_top
from orchestrator.source.commits import DEEPEN, files_changed, is_shallow, merge_base, resolve, uncommitted_files


def change_since(ref: str, matrix_file: Path) -> Change:
    root = matrix_file.parent
    top = repository_top(root)
    head = resolve(top, "HEAD")
    if head is None:
        raise InputError(f"--changed: {top} is not in a git repository that has a commit; leave the option out")
    committed, uncommitted = files_changed(top, _merge_base(top, ref, head), head), uncommitted_files(top)
    if committed is None or uncommitted is None:
        raise InputError(f"--changed: git cannot list the changed files; see what 'git diff {ref}...' says")
    files = {top / name for name in committed | uncommitted}.difference(machine_settings().own_paths)
    return Change(ref, [os.path.relpath(file, root) for file in files], matrix_file.name)


def base_of_change(ref: str, matrix_file: Path) -> str:
    top = repository_top(matrix_file.parent)
    return _merge_base(top, ref, resolve(top, "HEAD") or "")


def _merge_base(top: Path, ref: str, head: str) -> str:
    commit = resolve(top, ref)
    base = commit and merge_base(top, commit, head)
    if base:
        return base
    problem = f"git finds no merge base of '{ref}' and HEAD" if commit else f"git has no commit '{ref}' here"
    if is_shallow(top):
        raise InputError(f"--changed: {problem}; {DEEPEN}, and '{ref}' must be fetched too")
    if commit is None and resolve(top, f"origin/{ref}"):
        raise InputError(f"--changed: {problem}; did you mean 'origin/{ref}'?")
    raise InputError(f"--changed: {problem}; name the branch that this one is to be merged into, and fetch it")
