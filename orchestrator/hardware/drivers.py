"""Whether a GPU's driver is new enough for a build."""

from orchestrator.hardware.model import Gpu
from orchestrator.spec.versions import is_before


def is_too_old(driver: str | None, min_driver: str | None) -> bool:
    """False when either version is unknown: the canary then has the last word. A bare `580` is any of its branch."""
    return driver is not None and min_driver is not None and is_before(driver, min_driver)


def driver_problem(min_driver: str | None, gpu: Gpu, older_toolkit: str | None = None) -> str | None:
    """Why the GPU cannot run a build, with the remedy. `older_toolkit` is a CUDA whose build it can run."""
    if not is_too_old(gpu.driver, min_driver):
        return None
    problem = f"this build needs driver {min_driver} or later, and {gpu.id} has {gpu.driver}"
    if older_toolkit:
        return f"{problem}; write `cuda: {older_toolkit}` for this row, or upgrade the driver"
    return f"{problem}; upgrade the driver, or test a release that has a build for an older CUDA"
