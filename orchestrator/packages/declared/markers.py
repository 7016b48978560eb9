"""Environment markers, for the few decisions that are made outside a build."""

from packaging.markers import Marker

_LINUX = {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix"}


def holds(marker: Marker | None, python: str | None = None) -> bool:
    """On Linux, with that version of Python or else this one."""
    facts = dict(_LINUX)
    if python:
        facts |= {"python_full_version": python, "python_version": ".".join(python.split(".")[:2])}
    return marker is None or marker.evaluate(facts)


def both(first: Marker | None, second: Marker | None) -> Marker | None:
    if first is None or second is None:
        return first or second
    return Marker(f"({first}) and ({second})")
