"""What can be told of a setup.py without running it. The build is asked for the rest when a cell is built."""

import ast
from pathlib import Path
from typing import NamedTuple

from orchestrator.scaffold.reading.documents import read_python


class Setup(NamedTuple):
    name: str
    python: str
    required: list[str]
    extras: dict[str, list[str]]
    for_tests: list[str]
    build: list[str]


class _Values:
    """The module's names, each with all that is ever assigned to it."""

    def __init__(self, module: ast.Module) -> None:
        self._assigned: dict[str, list[ast.expr]] = {}
        for node in ast.walk(module):
            if isinstance(node, ast.keyword) and node.arg:
                self._assigned.setdefault(f"{node.arg}=", []).append(node.value)
            elif isinstance(node, ast.Assign):
                for target in node.targets:
                    self._assign(target, node.value)

    def _assign(self, target: ast.expr, value: ast.expr) -> None:
        if isinstance(target, ast.Subscript):
            self._assign(target.value, ast.Dict([target.slice], [value]))
        elif isinstance(target, ast.Name):
            self._assigned.setdefault(target.id, []).append(value)

    def named(self, name: str, seen: tuple[str, ...] = ()) -> list[ast.expr]:
        """A keyword argument goes by its name and `=`."""
        nodes = [] if name in seen else self._assigned.get(name, [])
        return [leaf for node in nodes for leaf in self.leaves(node, (*seen, name))]

    def leaves(self, node: ast.expr, seen: tuple[str, ...] = ()) -> list[ast.expr]:
        """Through names, lists and sums."""
        if isinstance(node, ast.Name):
            return self.named(node.id, seen)
        if isinstance(node, ast.List | ast.Tuple):
            return [leaf for each in node.elts for leaf in self.leaves(each, seen)]
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
            return self.leaves(node.left, seen) + self.leaves(node.right, seen)
        return [node]


def read_setup(path: Path) -> Setup:
    module = read_python(path)
    values = _Values(module)
    extras = {}
    for node in values.named("extras_require="):
        for key, value in zip(node.keys, node.values, strict=True) if isinstance(node, ast.Dict) else ():
            for name in constants([key] if key else []):
                extras[name] = constants(values.leaves(value))
    calls = [node for node in ast.walk(module) if isinstance(node, ast.Call) and _is_setup(node)]
    names = [
        leaf for call in calls for each in call.keywords if each.arg == "name" for leaf in values.leaves(each.value)
    ]
    return Setup(
        name=next(iter(constants(names)), ""),
        python=next(iter(constants(values.named("python_requires="))), ""),
        required=constants(values.named("install_requires=")),
        extras=extras,
        for_tests=constants(values.named("tests_require=")),
        build=constants(values.named("setup_requires=")),
    )


def constants(nodes: list[ast.expr]) -> list[str]:
    return [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]


def _is_setup(call: ast.Call) -> bool:
    return ast.unparse(call.func).rpartition(".")[2] == "setup"
