"""A converted image. Its tree holds the SIF file, its settings, and the files that it has where the source goes."""

import dataclasses
import json
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from orchestrator.agent import inventory
from orchestrator.backend_context import Log
from orchestrator.backends.apptainer.container import Container
from orchestrator.backends.apptainer.program import Apptainer
from orchestrator.backends.command_line import IMAGE_TOP
from orchestrator.backends.docker import entrypoints, layout
from orchestrator.backends.docker.building import install_records
from orchestrator.backends.docker.images import Image
from orchestrator.backends.local import edits, trees
from orchestrator.errors import BackendError
from orchestrator.packages.installed import Installed
from orchestrator.plan.cell import Mount
from orchestrator.source.install_record import InstallRecord
from orchestrator.source.snapshot import Snapshot

_DRAFT = f"{IMAGE_TOP}/draft"
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


@dataclass(frozen=True)
class Converted:
    tree: Path

    @property
    def file(self) -> Path:
        return self.tree / "image.sif"

    @property
    def is_whole(self) -> bool:
        return trees.receipt(self.tree) is not None

    def image(self) -> Image:
        """As the engine or the registry described it."""
        return Image(**json.loads((self.tree / "image.json").read_bytes()))

    def record(self) -> InstallRecord | None:
        """That of its `install`, under `install_from`."""
        return edits.record_in(self.tree) if _has_record(self.image()) else None

    def copy_source(self, source: Snapshot, folder: Path) -> None:
        """Makes `folder/source` hold what a container of the docker backend would."""
        if (self.tree / "source").exists():
            trees.mirror(self.tree, folder, "source")
            edits.lay_on_copy(self.tree, source, folder)
        else:
            source.copy_to(folder / "source")

    def complete(self, apptainer: Apptainer, image: Image, source_path: str, log: Log) -> Installed:
        """Adds the rest to a tree that has its SIF file, and gives what the image has installed."""
        (self.tree / "image.json").write_text(json.dumps(dataclasses.asdict(image)))
        source = shlex.quote(source_path)
        lines = [
            f'for any in {source}/* {source}/.[!.]*; do [ ! -e "$any" ] || has_files=yes; done',
            f'[ -z "$has_files" ] || cp -RPp {source}/. {_DRAFT}/source',
            *([f"cp -R {install_records.FOLDER} {_DRAFT}/install"] if _has_record(image) else []),
        ]
        # An entrypoint has no part in copying.
        if code := self._run(apptainer, image.with_labels({layout.ENTRYPOINT: ""}), lines, log):
            raise BackendError(f"cannot copy {source_path} out of {image.name}", exit_code=code)
        if _has_record(image):
            record = install_records.read_record(lambda path: (self.tree / "install" / Path(path).name).read_bytes())
            edits.keep_record(self.tree, record)
        elif (self.tree / "source").exists() and not is_installed(image.name):
            edits.keep_record(self.tree, InstallRecord({}))  # So that all of the source is laid on the image's files.

        code = self._run(apptainer, image, [f"({inventory.SCRIPT}) >{_DRAFT}/inventory.json", entrypoints.TRIAL], log)
        if image.keeps_entrypoint:
            entrypoints.check_trial(image, code)
        return Installed.read((self.tree / "inventory.json").read_bytes())

    def _run(self, apptainer: Apptainer, image: Image, lines: list[str], log: Log) -> int:
        draft = Mount(host=str(self.tree), path=_DRAFT, writable=True)
        container = Container(image=self.file, command=["sh", "-ec", "\n".join(lines)], mounts=[draft])
        limit = entrypoints.TRIAL_SECONDS if image.keeps_entrypoint else None
        with apptainer.scratch() as folder:
            return apptainer.run(in_image(container, image), folder, log, limit=limit).exit_code


def in_image(container: Container, image: Image) -> Container:
    """With the image's own variables, home and, if it is kept, entrypoint."""
    user = (image.config.get("User") or "").partition(":")[0]
    home = f"~{user}" if re.fullmatch(r"[a-z_][\w.-]*", user, re.ASCII) else None
    return dataclasses.replace(
        container,
        command=[*(image.entrypoint if image.keeps_entrypoint else ()), *container.command],
        env={"PATH": _PATH, **image.env, **container.env},
        home="/root" if image.runs_as_root else home,
    )


def is_installed(name: str) -> bool:
    """Whether it is a layer of `install`, and so holds the source."""
    return name.startswith("hwmatrix-install:")


def _has_record(image: Image) -> bool:
    return is_installed(image.name) and bool(image.labels.get(layout.INSTALL_RECORD))
