"""How a package is installed, and what its build needs."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from orchestrator.scaffold.choices.frameworks import recipe_of
from orchestrator.scaffold.reading.declarations import Declarations
from orchestrator.scaffold.reading.documents import read_text
from orchestrator.scaffold.reading.imports import imported_modules
from orchestrator.scaffold.reading.layout import own_files
from orchestrator.spec.recipe import Recipe

_BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "build.py")
_COMPILED = re.compile(r"\.(c|cc|cpp|cxx|h|hh|hpp|inl|cu|cuh|hip|pyx|pxd|pxi|tp|rs|f|f90|F90|cmake)")
_READ_BY_COMPILERS = ("CMakeLists.txt", "meson.build", "meson.options", "meson_options.txt", "Cargo.toml", "Cargo.lock")
#: By what a build's files say: Debian 12's packages. Its plain `cargo` is too old for today's crates.
_SYSTEM_PACKAGES = {
    r"\b(maturin|setuptools[-_]rust)\b": "cargo-web",
    r"(?i)\bfortran\b|\.f90\b": "gfortran",
    r"find_package\(\s*MPI\b": "libopenmpi-dev",
    r"find_package\(\s*(BLAS|LAPACK)\b|dependency\(\s*'(open)?blas'": "libopenblas-dev",
    r"find_package\(\s*ZLIB\b|dependency\(\s*'zlib'": "zlib1g-dev",
    r"find_package\(\s*Eigen3\b[^)]*REQUIRED": "libeigen3-dev",
    r"find_package\(\s*Boost\b[^)]*REQUIRED": "libboost-dev",
    r"\bdependency\(|pkg_check_modules|pkg-config": "pkg-config",
}
#: What a setup.py may import, with no word of it in `build-system.requires`.
_BUILD_MODULES = ("numpy", "Cython", "pybind11", "cffi", "packaging")


@dataclass(frozen=True)
class Build:
    command: str
    #: Patterns from the package's folder. Those like `*.cu` match at any depth.
    inputs: list[str]
    apt: list[str] = field(default_factory=list)
    #: What has to be in the cell for it.
    packages: list[Requirement] = field(default_factory=list)
    reason: str = ""
    #: Whether it reads what lies above the package's folder.
    looks_above: bool = False
    has_cuda: bool = False


def choose_build(project: Declarations, files: list[str], recipes: Mapping[str, Recipe]) -> Build | None:
    if project.build is None:
        return None
    # A CMakeLists.txt may be for users of C++ only.
    if not any(re.search("(?i)cmake|scikit.build|skbuild", read_text(project.folder / name)) for name in _BUILD_FILES):
        files = [name for name in files if not name.endswith(("CMakeLists.txt", ".cmake"))]
    build_files = [name for name in (*_BUILD_FILES, *_READ_BY_COMPILERS) if name in files]
    text = "\n".join(read_text(project.folder / name) for name in build_files)
    text = re.sub(r"(?m)^\s*(#|\"(Programming|Topic) ).*", "", text)
    backends: set[str] = {canonicalize_name(each.name) for each in project.build}
    compiled = _compiled_inputs(files) if _compiles(text, backends) else []
    apt = [package for pattern, package in _SYSTEM_PACKAGES.items() if compiled and re.search(pattern, text)]
    if "cargo-web" in apt and "*.rs" not in compiled:
        apt.remove("cargo-web")
    looks_above = bool(re.search(r"\.\./|[\"']\.\.[\"']|workspace *= *true|parents\[|parent\.parent", text))
    if looks_above:  # The crates beside it have manifests of their own.
        compiled = ["**/Cargo.toml" if each == "Cargo.toml" else each for each in compiled]
    packages = _beside_the_build(project, recipes)
    options, reason = "-e .", "editable, so an edit to a module needs no new install"
    if "meson-python" in backends:
        options, reason = ".", "not editable, since meson-python would then build at each import"
    if packages:
        options, reason = f"--no-build-isolation {options}", "built against the cell's own packages"
    # Only scikit-build brings CMake and a program to run its build.
    if compiled and "CMakeLists.txt" in files and "scikit-build-core" not in backends:
        apt += ["make"] if "cmake" in backends else ["cmake", "make"]
    elif packages and backends & {"scikit-build-core", "meson-python"}:
        packages += [Requirement("ninja"), Requirement("patchelf" if "meson-python" in backends else "cmake")]
    return Build(
        command=f"python -m pip install --no-deps {options}",
        inputs=list(dict.fromkeys([*(name for name in build_files if name in _BUILD_FILES), *compiled])),
        apt=apt,
        packages=packages,
        reason=reason,
        looks_above=looks_above,
        has_cuda=any(name.endswith(".cu") for name in own_files(files)) and bool(compiled),
    )


def _compiles(text: str, backends: set[str]) -> bool:
    """C files beside a build that compiles nothing are the tests', or are compiled as they run."""
    return bool(
        backends & {"meson-python", "scikit-build-core", "scikit-build", "maturin", "setuptools-rust", "cython"}
        or re.search(r"Extension|ext[-_]modules|cffi_modules|cythonize|build_ext|hooks\.", text)
    )


def _compiled_inputs(files: list[str]) -> list[str]:
    """By kind of file, so that a new one is seen too."""
    paths = [PurePosixPath(name) for name in files]
    suffixes = sorted({f"*{path.suffix}" for path in paths if _COMPILED.fullmatch(path.suffix)})
    depths: dict[str, int] = {}
    for path in paths:
        if path.name in _READ_BY_COMPILERS:
            depths[path.name] = max(depths.get(path.name, 0), len(path.parts))
    return [name if depth == 1 else f"**/{name}" for name, depth in depths.items()] + suffixes


def _beside_the_build(project: Declarations, recipes: Mapping[str, Recipe]) -> list[Requirement]:
    """Nothing, unless the build needs a framework, whose version the row decides, or what it does not declare."""
    declared = project.build or []
    names = {canonicalize_name(each.name) for each in declared}
    by_module = {recipe.module: recipe.package or name for name, recipe in recipes.items()}
    by_module |= {module: module.lower() for module in _BUILD_MODULES}
    imported = [
        by_module[module] for module in sorted(imported_modules(project.folder / "setup.py")) if module in by_module
    ]
    if "oldest-supported-numpy" in names:
        names.add(canonicalize_name("numpy"))
    undeclared = [Requirement(name) for name in imported if canonicalize_name(name) not in names]
    if not undeclared and not any(recipe_of(each, recipes) for each in declared):
        return []
    usual = (
        []
        if names - {"numpy", "cython"} and (project.folder / "pyproject.toml").is_file()
        else [Requirement("setuptools>=70.1")]
    )
    return [*declared, *undeclared, *usual]
