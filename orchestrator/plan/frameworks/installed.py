"""Which CUDA or ROCm an environment really holds, going by its packages."""

import re
from collections.abc import Mapping

from orchestrator.plan.cell import Cell
from orchestrator.plan.frameworks.kernels import PLATFORMS, TITLES
from orchestrator.plan.matrix.vocabulary import TOOLKITS
from orchestrator.spec.versions import overlap

#: NVIDIA's wheels of the CUDA runtime. From CUDA 13 the name has no suffix.
_RUNTIME_WHEELS = ("nvidia-cuda-runtime", "nvidia-cuda-runtime-cu12", "nvidia-cuda-runtime-cu11")
#: What a framework's GPU build chooses: CUDA's libraries, and the Triton that goes with them.
_TOOLKIT_WHEEL = re.compile(
    r"nvidia-(cuda-[a-z]+|cu(blas|dnn|fft|file|rand|solver|sparse|sparselt)|nccl|nv(jitlink|shmem|tx|vm))(-cu\d+)?"
    r"|cuda-toolkit|triton"
)
#: The local part of a vendor's version: 2.13.0+cu126, 2.13.0+rocm7.2.
_CUDA_LOCAL = re.compile(r"\+cu(\d\d)(\d)\b")
_ROCM_LOCAL = re.compile(r"\+rocm(\d+(?:\.\d+)+)")


def is_toolkit_wheel(name: str) -> bool:
    return bool(_TOOLKIT_WHEEL.fullmatch(name))


def installed_toolkit(cell: Cell, packages: Mapping[str, str]) -> str | None:
    """The toolkit that `packages` (versions by normalised name) show, such as 12.9; None where they do not say."""
    versions = [packages.get(build.distribution, "") for build in cell.builds]
    if cell.hardware.vendor == "amd":
        return next((match[1] for match in map(_ROCM_LOCAL.search, versions) if match), None)
    if cell.hardware.vendor != "nvidia":
        return None
    # These builds take their libraries from the base, whatever runtime another package has brought.
    if any(build.base and build.base.toolkit for build in cell.builds):
        return None
    built_for = next((f"{match[1]}.{match[2]}" for match in map(_CUDA_LOCAL.search, versions) if match), None)
    runtimes = [".".join(packages[name].split(".")[:2]) for name in _RUNTIME_WHEELS if name in packages]
    # Runtimes of two majors can lie side by side, and the framework loads that of its own.
    major = (built_for or cell.toolkit or "").partition(".")[0]
    own = [runtime for runtime in runtimes if overlap(runtime, major)]
    if own:
        return own[0]
    return built_for or next(iter(runtimes), None)


def toolkit_notice(cell: Cell, packages: Mapping[str, str]) -> str | None:
    """For a row whose id names one toolkit, and which got another. Cells with the same builds have the same notice."""
    axis = TOOLKITS.get(cell.hardware.vendor, "")
    declared, installed = cell.axes.get(axis), installed_toolkit(cell, packages)
    if declared is None or installed is None or overlap(declared, installed):
        return None
    frameworks = " and ".join(f"{build.framework} {build.version}" for build in cell.builds) or "its packages"
    title = TITLES[PLATFORMS[cell.hardware.vendor]]
    return (
        f"a row has `{axis}: {declared}`, but {frameworks} came with {title} {installed}, which is what was tested; "
        f"write `{axis}: {installed}` to say so"
    )
