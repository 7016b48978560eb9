"""What a card needs of a toolkit, of a wheel's GPU code, and of the driver."""

from collections.abc import Sequence

from orchestrator.hardware.model import Hardware
from orchestrator.spec.recipe import KERNEL, Platform
from orchestrator.spec.versions import compare, is_before

PLATFORMS: dict[str, Platform] = {"cpu": "cpu", "nvidia": "cuda", "amd": "rocm"}
TITLES: dict[Platform, str] = {"cpu": "CPU", "cuda": "CUDA", "rocm": "ROCm"}

# From CUDA 11 on, the first driver of a major version runs all its minors.
_MIN_DRIVERS = {
    "9.2": "396.26",
    "10.0": "410.48",
    "10.1": "418.39",
    "10.2": "440.33",
    "11": "450.80.02",
    "12": "525.60.13",
    "13": "580.65.06",
}
# Jetson parts run only the SASS that was made for them, and theirs runs on no other part.
_JETSONS = {(5, 3), (6, 2), (7, 2), (8, 7), (10, 1), (11, 0)}


def min_driver(cuda: str) -> str | None:
    return next((driver for toolkit, driver in _MIN_DRIVERS.items() if compare(cuda, toolkit) == 0), None)


def toolkit_problem(hardware: Hardware, toolkit: str | None) -> str | None:
    """Why this CUDA or ROCm cannot drive the card, if it cannot."""
    if toolkit is None:
        return None
    title = TITLES[PLATFORMS[hardware.vendor]]
    if hardware.first_toolkit and is_before(toolkit, hardware.first_toolkit):
        return f"{title} {toolkit} is too old for {hardware.name}, which needs {hardware.first_toolkit} or later"
    if hardware.last_toolkit and is_before(hardware.last_toolkit, toolkit):
        return f"{title} {toolkit} no longer supports {hardware.name}, whose last is {hardware.last_toolkit}"
    return None


def missing_target(kernels: Sequence[str], hardware: Hardware) -> str | None:
    """The card's target (sm_70, gfx942) if none of `kernels` runs on it. What is not known is not missing."""
    if not kernels:
        return None
    if hardware.vendor == "amd":
        return None if hardware.gfx in kernels else hardware.gfx
    major, _, minor = (hardware.cc or "").partition(".")
    if not (major.isdecimal() and minor.isdecimal()):
        return None
    card = int(major), int(minor)
    return None if any(_runs_on(kernel, card) for kernel in kernels) else f"sm_{major}{minor}"


def _runs_on(kernel: str, card: tuple[int, int]) -> bool:
    match = KERNEL.fullmatch(kernel)
    if not match or not match["kind"]:
        return False
    made_for = int(match["major"]), int(match["minor"])
    if match["kind"] == "compute" and not match["suffix"]:
        return card >= made_for  # the driver compiles PTX for any later card
    if match["suffix"] == "a" or not _JETSONS.isdisjoint((card, made_for)):
        return card == made_for
    return card[0] == made_for[0] and card >= made_for
