"""One cell of a results file. The file may be a stranger's, so only plain versions and an image's id get further."""

import dataclasses
import re
import socket
from pathlib import Path

from packaging.utils import InvalidName, canonicalize_name
from packaging.version import Version

from orchestrator.errors import InputError, Place, Problem, suggestion
from orchestrator.plan.cell import Pins
from orchestrator.results.analysis.machines import Site, is_worldwide, site_of
from orchestrator.results.record import CellResult, RunFacts
from orchestrator.results.store import load
from orchestrator.run.options import RunOptions
from orchestrator.util.text import escape_line

_IMAGE_ID = re.compile(r"sha256:[0-9a-f]{64}")


@dataclasses.dataclass(frozen=True)
class RecordedCell:
    path: Path
    cell: CellResult
    #: The run that the cell's result is from, also in a merged file.
    run: RunFacts

    @property
    def folder(self) -> Path:
        return self.path if self.path.is_dir() else self.path.parent

    @property
    def site(self) -> Site:
        return site_of(self.cell, self.run.host)

    @property
    def versions(self) -> dict[str, str]:
        return plain_versions(self.cell.packages)

    @property
    def not_plain(self) -> list[str]:
        return [name for name, version in self.cell.packages.items() if not plain_versions({name: version})]

    def pins(self, *, with_image: bool) -> Pins:
        image = self.cell.image.id if with_image and self.cell.image else None
        return Pins(recorded=tuple(self.versions.items()), image=image if _IMAGE_ID.fullmatch(image or "") else None)


def open_recording(path: Path, cell_id: str) -> RecordedCell:
    results = load(path)
    cells = {cell.id: cell for cell in results.cells}
    if cell_id not in cells:
        remedy = suggestion(cell_id, cells, listed_by="its report.html")
        raise InputError(Problem(escape_line(f"has no cell '{cell_id}'{remedy}"), Place(str(path))))
    cell = cells[cell_id]
    return RecordedCell(path, cell, next((run for run in results.origins if run.key == cell.origin), results))


def on_recorded_cards(options: RunOptions, recording: RecordedCell | None) -> RunOptions:
    if recording is None:
        return options
    is_same_host = recording.site.host == socket.gethostname()
    cards = frozenset(gpu for gpu in recording.site.gpus if is_same_host or is_worldwide(gpu))
    return dataclasses.replace(options, wanted_gpus=cards)


def plain_versions(packages: dict[str, str]) -> dict[str, str]:
    """Parsed and written anew. A local part such as +cu126 is left for the cell's own index to decide."""
    versions: dict[str, str] = {}
    for name, version in sorted(packages.items()):
        if (known := package_name(name)) and (release := parse_version(version)):
            versions[known] = release.public
    return versions


def package_name(text: str) -> str | None:
    try:
        return canonicalize_name(text, validate=True) if text.isascii() and text.isprintable() else None
    except InvalidName:
        return None


def parse_version(text: str) -> Version | None:
    try:
        return Version(Version(text).public)
    except ValueError:  # InvalidVersion is one, and so is a number too long to read.
        return None
