"""The record of an `install` under `install_from`. It lies in the image, and a label names it."""

import json
import shlex
import uuid
from collections.abc import Callable, Iterator

from orchestrator.agent.inventory import FIND_PYTHON
from orchestrator.backends.docker import archives, layout
from orchestrator.backends.docker.building.workshop import SCRIPT_FILE, Workshop
from orchestrator.backends.docker.images import Image
from orchestrator.backends.docker.runtime.containers import Container
from orchestrator.errors import BackendError
from orchestrator.source.install_record import InstallRecord, listing_of
from orchestrator.source.snapshot import Snapshot
from orchestrator.util.disk_cache import recall, remember

FOLDER = f"{layout.TOP}/install"
_LISTING, _TRACES = f"{FOLDER}/listing.json", f"{FOLDER}/traces.json"


def listing_members(source: Snapshot) -> Iterator[archives.Member]:
    """What the container of `install` needs for `tracing_lines`."""
    yield archives.folder(FOLDER, 0o1777)
    yield archives.plain_file(_LISTING, json.dumps(listing_of(source)).encode())


def tracing_lines(source: str) -> list[str]:
    """Shell lines that complete the record after `install`."""
    words = shlex.join([f"{layout.AGENT}/install_traces.py", _LISTING, source, SCRIPT_FILE])
    return [FIND_PYTHON, f'"$python" -I -S {words} >{_TRACES} 2>/dev/null || echo {{}} >{_TRACES}']


def new_label() -> dict[str, str]:
    return {layout.INSTALL_RECORD: uuid.uuid4().hex}


def record_of(image: Image, workshop: Workshop) -> InstallRecord:
    """A copy stays on this machine, since reading a file of an image takes a container."""
    name = uuid.UUID(image.labels[layout.INSTALL_RECORD]).hex
    if text := recall(layout.INSTALLS, name):
        return InstallRecord.read(text)
    with workshop.unstarted(image) as container:
        record = read_record(lambda path: _read(container, path))
    remember(layout.INSTALLS, name, record.text())
    return record


def read_record(read: Callable[[str], bytes]) -> InstallRecord:
    """`read` gives a file of the image."""
    return InstallRecord(json.loads(read(_LISTING)), **json.loads(read(_TRACES)))


def _read(container: Container, path: str) -> bytes:
    with container.get(path) as archive:
        if archive is None:
            raise BackendError(f"`install` removed {path}, which `install_from` needs", cause="config")
        return archives.only_file(archive)
