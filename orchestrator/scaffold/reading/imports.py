"""The modules that a file cannot do without."""

import ast
import re
from pathlib import Path

from orchestrator.scaffold.reading.documents import read_python

#: A module's name is no proof of a distribution's, so only these are installed on the strength of an import.
_WELL_KNOWN = ("numpy", "scipy", "pandas", "matplotlib", "hypothesis", "einops", "h5py", "mock", "parameterized")
DISTRIBUTIONS = {name: name for name in _WELL_KNOWN} | {
    "absl": "absl-py",
    "cv2": "opencv-python-headless",
    "PIL": "pillow",
    "pytest_asyncio": "pytest-asyncio",
    "sklearn": "scikit-learn",
    "torchvision": "torchvision",
    "yaml": "pyyaml",
}
_SKIPS = re.compile(r"importorskip|allow_module_level|SkipTest")


def imported_modules(path: Path) -> set[str]:
    """Not those inside a function, an `if` or a `try`, nor those before which the file may skip itself."""
    names = []
    for node in read_python(path).body:
        if isinstance(node, ast.Expr | ast.Assign | ast.If | ast.Try) and _SKIPS.search(ast.unparse(node)):
            break
        if isinstance(node, ast.Import):
            names += [each.name for each in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.append(node.module)
    return {name.partition(".")[0] for name in names}
