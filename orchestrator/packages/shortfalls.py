"""Where a layer holds other versions than the user would take it to."""

from collections.abc import Iterator

from packaging.version import Version

from orchestrator.packages.installed import Installed
from orchestrator.packages.layer import NO_PINS, PackageLayer


def shortfalls(layer: PackageLayer, installed: Installed) -> Iterator[str]:
    if layer.pins != NO_PINS:
        return  # `repro` and `bisect` overrule the file on purpose.
    if layer.lock and (moved := layer.lock.differences(installed.packages, installed.python)):
        yield f"{layer.lock.path} was not followed for {', '.join(moved)}, as other versions were needed"
    newest = dict(layer.newest)
    for axis in layer.axes:
        has, release = installed.packages.get(axis.distribution), newest.get(axis.distribution)
        if has is None or release is None:
            continue
        if Version(has) < Version(release):
            yield f"`{axis.axis}: {axis.version}` got {has} where other requirements exclude {release}"
        elif axis.version == "nightly" and not Version(has).is_prerelease:
            remedy = "add its nightly index with `pip: [--extra-index-url URL]`"
            yield f"`{axis.axis}: nightly` got the release {has}, as no index has a later pre-release; {remedy}"
