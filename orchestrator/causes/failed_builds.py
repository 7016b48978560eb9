"""Reads the log of a failed build past the installer's own last words, to the error and the setting that mends it."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from orchestrator.causes.normalise import as_evidence, lines_of

_MOST_LINES = 5
#: In a parallel build, other files go on compiling long after the error.
_LAST_LINES = 5000
#: Debian's packages, by what a build misses.
_PROGRAMS = {
    **dict.fromkeys(("cc", "gcc", "c++", "g++"), "g++"),
    **dict.fromkeys(("make", "gmake"), "make"),
    **dict.fromkeys(("mpicc", "mpicxx"), "libopenmpi-dev"),
    **dict.fromkeys(("clang", "clang++"), "clang"),
    **{name: name for name in ("git", "gfortran", "pkg-config", "swig", "patchelf", "autoconf", "curl", "wget")},
    "protoc": "protobuf-compiler",
}
#: By a header's name or folder, or a library's name.
_LIBRARIES = {
    **dict.fromkeys(("zlib.h", "z"), "zlib1g-dev"),
    **dict.fromkeys(("openssl", "ssl", "crypto"), "libssl-dev"),
    **dict.fromkeys(("cblas.h", "blas", "openblas"), "libopenblas-dev"),
    **dict.fromkeys(("mpi.h", "mpi"), "libopenmpi-dev"),
    **dict.fromkeys(("hdf5.h", "hdf5"), "libhdf5-dev"),
    **dict.fromkeys(("numa.h", "numa"), "libnuma-dev"),
    **dict.fromkeys(("libaio.h", "aio"), "libaio-dev"),
    **dict.fromkeys(("ffi.h", "ffi"), "libffi-dev"),
    **dict.fromkeys(("jpeglib.h", "jpeg"), "libjpeg-dev"),
    **dict.fromkeys(("png.h", "png"), "libpng-dev"),
    **dict.fromkeys(("zstd.h", "zstd"), "libzstd-dev"),
    **dict.fromkeys(("infiniband", "ibverbs"), "libibverbs-dev"),
    **dict.fromkeys(("Python.h", "pyconfig.h"), "python3-dev"),
    "lapack": "liblapack-dev",
    "boost": "libboost-dev",
    "Eigen": "libeigen3-dev",
    "gtest": "libgtest-dev",
}
_DISTRIBUTIONS = {
    "skbuild": "scikit-build",
    "mesonpy": "meson-python",
    "yaml": "pyyaml",
    "pkg_resources": "'setuptools<81'",
}
_OF_A_TOOLKIT = re.compile(r"nvcc|hipcc|hip|cuda\w*(\.h)?|cu(blas|dnn|sparse|solver|rand|fft)\w*(\.h)?|nccl(\.h)?")
_TOOLKIT = "use an `image` that has the CUDA or ROCm toolkit, such as a `-devel` one"
_RUST = "add `apt: [cargo-web]`, since Debian 12's `cargo` is too old; on another system, install a current Rust"
_ISOLATED = re.compile(r"/pip-build-env-|/builds-v\d+/\.tmp")
_COMPILER_ERROR = re.compile(
    r"\S+(:\d+(:\d+)?|\(\d+\)): (fatal |catastrophic )?error\b"
    r"|error\[E\d+\]|\S+\.pyx:\d+:\d+: |.*undefined reference to"
)
_EXCEPTION = re.compile(r"[\w.]*(Error|Exception): ")
_UNBUILT = re.compile(r"Failed to build `([\w.-]+)==([\w.+!]+)`")
_ANOTHER_CALL = re.compile(r"Using Python |(Resolved|Installed) \d+ package|Successfully installed|.*No solution found")
#: Exceptions that only say that another program failed.
_ECHO = re.compile(r"CalledProcessError|Error compiling objects|CompileError|BackendUnavailable")


class Explanation(NamedTuple):
    """Why a build failed."""

    #: One line: the error, and what to write if that is known.
    reason: str
    #: The errors that followed it.
    more: tuple[str, ...] = ()


def _apt(package: str) -> str:
    return f"add `apt: [{package}]`, or install it on this machine if cells run without containers"


def _for_program(path: str, log: str) -> str | None:
    name = re.sub(r"^\w+-linux-gnu-", "", path.rpartition("/")[2])
    if name in ("cmake", "ninja", "meson", "maturin", "uv"):
        return f"add `pip: [{name}]`"
    if name in ("cargo", "rustc"):
        return _RUST
    if _OF_A_TOOLKIT.fullmatch(name):
        return _TOOLKIT
    return _apt(_PROGRAMS[name]) if name in _PROGRAMS else None


def _for_library(path: str, log: str) -> str:
    name = path.partition("/")[0]
    if _OF_A_TOOLKIT.fullmatch(name):
        return _TOOLKIT
    if name in _LIBRARIES:
        return _apt(_LIBRARIES[name])
    return "if it is not the project's own or a submodule's, add the `-dev` package that has it to `apt`"


def _for_module(module: str, log: str) -> str:
    name = _DISTRIBUTIONS.get(module, module.lower().replace("_", "-"))
    if _ISOLATED.search(log):
        return (
            f"the build is isolated, so add {name} to its `build-system.requires`; "
            f"or to build against the cell's {name}, install with `--no-build-isolation` in `install`"
        )
    return f"add `pip: [{name}]`, or whichever package has that module"


def _for_python(wanted: str, log: str) -> str:
    lowest = re.search(r">=\s*(3\.\d+)", wanted)
    if lowest and "<" not in wanted:
        return f"add `python: {lowest[1]}` to `matrix`"
    return "add a `python` that fits to `matrix`"


def _for_version(name: str, log: str) -> str:
    return (
        "it needs a git checkout with a commit, `source.root` at the top of it, and git in the image; "
        "or add `install_env: {SETUPTOOLS_SCM_PRETEND_VERSION: 0.0.0}`"
    )


def _always(remedy: str) -> Callable[[str, str], str]:
    return lambda name, log: remedy


#: Each remedy is given the pattern's group, and the whole log. One that gives None does not apply.
_REMEDIES: list[tuple[str, Callable[[str, str], str | None]]] = [
    (r"fatal error: '?([\w./+-]+)'?(?:: No such file| file not found)", _for_library),
    (r"ld\S*: cannot find -l([\w+-]+)", _for_library),
    (r"No such file or directory: '([\w./+-]+)'", _for_program),
    (r"command '([\w./+-]+)' failed: No such file", _for_program),
    (r"make(?:\[\d+\])?: ([\w./+-]+): No such file", _for_program),
    (r"(?:Failed to find|Cannot find command) '?(\w+)", _for_program),
    (r"(Git) executable not found", _always(_apt("git"))),
    (r"(?i)can't find (Rust) compiler|cargo, the rust package manager, is not installed", _always(_RUST)),
    (r"(?i)(cmake) (?:must be installed|is required|executable not found)", _always("add `pip: [cmake]`")),
    (r"unable to find a build program corresponding to \"(Unix)", _always(_apt("make, g++"))),
    (r"No CMAKE_(C|CXX)_COMPILER could be found|linker `cc` not found", _always(_apt("g++"))),
    (r"No CMAKE_(CUDA|HIP)_COMPILER could be found|CUDA_HOME environment variable is not set", _always(_TOOLKIT)),
    (r"ModuleNotFoundError: No module named '(\w+)'", _for_module),
    (r"Cannot import '(\w+)", _for_module),
    (r"invalid command '(bdist_wheel)'", _always("add `pip: [wheel]`")),
    (r"(setuptools-scm) was unable to detect version", _for_version),
    (r"fatal: not a (git) repository", _always("add `source: {include: [.git]}`")),
    (r"requires a different Python: \S+ not in '(.+)'", _for_python),
    (r"Python version \(\S+\) does not satisfy Python(\S+(?:, ?<\S+)?)", _for_python),
    (r"(\S+) .*does not exist \(perhaps a typo or a missing channel", _always("correct it in `conda`")),
]
_NOT_FOUND = re.compile(r"([\w./+-]+): (?:command )?not found$")


def explain(log: str) -> Explanation | None:
    """By the last error that says anything. None if there is nothing to add to the line that `classify` finds."""
    lines = [line.strip().removeprefix("╰─> ").removeprefix("└─ ") for line in lines_of(log)[-_LAST_LINES:]]
    found = _last_error(lines, log)
    unbuilt, its_lines = _unbuilt_dependency(lines)
    if unbuilt is None:
        return found
    name, version = unbuilt.groups()
    raised = [as_evidence(line).rstrip(".") for line in its_lines if _is_telling_exception(line)]
    if found is None and raised:
        # uv goes back to ancient releases, which have no wheel, if only those accept the newest of another package.
        found = Explanation(f"{raised[-1]}; if that release is an old one, add `pip: ['{name}>{version}']`")
    return found._replace(reason=f"building {name} {version}: {found.reason}") if found else None


def _is_telling_exception(line: str) -> bool:
    return bool(_EXCEPTION.match(line)) and not _ECHO.search(line)


def _unbuilt_dependency(lines: Sequence[str]) -> tuple[re.Match[str] | None, Sequence[str]]:
    """The release from an index that uv's last call could not build, and what was printed about it."""
    for number, line in reversed(list(enumerate(lines))):
        if found := _UNBUILT.search(line):
            return found, lines[number:]
        if _ANOTHER_CALL.match(line):
            break
    return None, ()


def _last_error(lines: Sequence[str], log: str) -> Explanation | None:
    errors = list(dict.fromkeys(line for line in lines if _COMPILER_ERROR.match(line)))
    for number, line in reversed(list(enumerate(lines))):
        if line in errors:
            first, *rest = map(as_evidence, errors[:_MOST_LINES])
            remedy = _remedy(errors[0], log)
            return Explanation(f"{first}; {remedy}" if remedy else first, tuple(rest))
        if remedy := _remedy(line, log) or _remedy_for_shell(lines, number, log):
            return Explanation(f"{as_evidence(line).rstrip('.')}; {remedy}")
        if line.startswith("Successfully installed") or _is_telling_exception(line):
            return None
    return None


def _remedy(line: str, log: str) -> str | None:
    for pattern, remedy_for in _REMEDIES:
        if (found := re.search(pattern, line)) and (remedy := remedy_for(found[1] or "", log)):
            return remedy
    return None


def _remedy_for_shell(lines: Sequence[str], number: int, log: str) -> str | None:
    """Scripts try programs that they can do without, so this counts only if the shell's 127 ended something."""
    found = _NOT_FOUND.search(lines[number])
    if found and any(re.search(r"(?i)(code|status|error):? 127\b", line) for line in lines[number:]):
        return _for_program(found[1], log)
    return None
