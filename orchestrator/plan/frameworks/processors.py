"""Whether a cell's builds have wheels for a machine's processor."""

from orchestrator.plan.cell import Cell
from orchestrator.plan.frameworks.kernels import PLATFORMS, TITLES

#: Engines and macOS have names of their own.
_WHEEL_NAMES = {"amd64": "x86_64", "arm64": "aarch64"}


def processor_problem(cell: Cell, processor: str) -> str | None:
    """Why the cell cannot be built for `processor` (as `uname -m` or an engine names it), with the remedy."""
    processor = _WHEEL_NAMES.get(processor.lower(), processor.lower())
    if not processor:
        return None
    for build in cell.builds:
        if build.hosts and processor not in build.hosts:
            kind = " ".join(filter(None, (TITLES[PLATFORMS[cell.hardware.vendor]], cell.toolkit)))
            return (
                f"{build.framework} {build.version} has no {kind} wheel for {processor}; "
                f"run this cell on {' or '.join(build.hosts)}, "
                f"or name a build for {processor} in your own images/{build.framework}.yaml"
            )
    return None
