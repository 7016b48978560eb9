"""A matrix file with its catalog and recipes: where every command starts."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from orchestrator import tables
from orchestrator.errors import InputError, Place, Problem
from orchestrator.hardware.catalog import load_catalog
from orchestrator.hardware.drivers import driver_problem, is_too_old
from orchestrator.hardware.model import Gpu, Hardware
from orchestrator.machine_settings import expanded
from orchestrator.plan import lint
from orchestrator.plan.cell import Cell, Selection
from orchestrator.plan.planner import Planner
from orchestrator.plan.select import reach, selection
from orchestrator.plan.select.changes import Change
from orchestrator.plan.select.parser import SelectionParser
from orchestrator.spec.model import Spec
from orchestrator.spec.reader import display_name, in_file_order, read_leniently
from orchestrator.spec.recipe import Recipe, load_recipes
from orchestrator.spec.versions import sort_key

FILE_NAMES = ("matrix.yaml", "matrix.yml")


class Project:
    def __init__(self, file: Path) -> None:
        """Raises InputError with every mistake in the file."""
        self.file = file
        self.root = file.parent
        self.spec, problems = read_leniently(file, Spec)
        self.catalog = _catalog(self.spec, problems)
        self.recipes = _recipes(self.root, self.spec, problems)
        self.backends: tuple[str, ...] = tuple(dict.fromkeys(self.spec.backend))
        problems += _missing_parts(self.spec, problems)
        self.planner = Planner(self.spec, self.catalog, self.recipes, problems, tables.docker_option_mistake)
        if self.planner.is_sound:
            problems += lint.mistakes(self.planner)
        self.planner.is_sound = not problems
        profiles = SelectionParser(self.planner)
        for name in self.spec.profiles:
            profiles.profile(name, name.place)
        if problems := problems + profiles.problems:
            raise InputError(*in_file_order(problems))

    @cached_property
    def hardware_names(self) -> tuple[str, ...]:
        """The values of the fact `hardware` in the file, those of pruned rows too."""
        names = list(self.planner.vocabulary.axes.get("hardware", ()))
        if any(rows.may_lack("hardware") for rows in self.planner.blocks):
            names.append("cpu")
        return tuple(dict.fromkeys(names))

    def picks_hardware(self, words: Sequence[str]) -> bool:
        """Whether the words ask for particular hardware or cells, so that a missing GPU is an error."""
        return SelectionParser(self.planner).read(words).picks_hardware

    def accounted_for(
        self, whole: Selection, words: Sequence[str]
    ) -> tuple[tuple[tuple[str, ...], ...], tuple[str, ...]]:
        """The ids that each of the words reached in their selection, and a notice for what they did not reach."""
        condition = SelectionParser(self.planner).read(words).condition
        reached = tuple(map(tuple, reach.cells_by_word(condition, whole.cells).values()))
        return reached, tuple(reach.notices(self.planner, condition, whole))

    def replanned(self, cell: Cell, driver: str) -> Cell | None:
        """The cell under the same id, for a machine with an older driver; None if it names a toolkit or none fits."""
        return self.planner.replanned(cell, driver)

    def driver_problem(self, cell: Cell, gpu: Gpu) -> str | None:
        """Why the GPU's driver cannot run the cell as it is planned, with the line that mends it."""
        needed = [build.min_driver for build in cell.builds if is_too_old(gpu.driver, build.min_driver)]
        if not needed or gpu.driver is None:
            return None
        newest_needed = max(filter(None, needed), key=sort_key)
        return driver_problem(newest_needed, gpu, self.planner.toolkit_for(cell, gpu.driver))

    def select(
        self,
        words: Sequence[str] = (),
        *,
        cover: int | None = None,
        shard: tuple[int, int] | None = None,
        within: str | None = None,
        change: Change | None = None,
    ) -> Selection:
        """`within` is a second selection to intersect with. Valid words that match nothing give no cells."""
        request = SelectionParser(self.planner).read(words, within)
        if cover is not None:
            request = request._replace(cover=cover)
        if change:
            return selection.select_for_change(self.planner, request, shard, change)
        return selection.select(self.planner, request, shard)


def open_project(file: str | Path | None) -> Project:
    """`file` may be a folder. With none, it is the nearest matrix file at or above the current folder."""
    path = nearest_file() if file is None else _named_file(file)
    if path is None:
        raise InputError("no matrix.yaml here or in a folder above; name one with -f, or run 'hwmatrix init'")
    return Project(path)


def nearest_file() -> Path | None:
    return next(filter(None, map(_file_in, (Path.cwd(), *Path.cwd().parents))), None)


def _named_file(file: str | Path) -> Path:
    path = expanded(file).absolute()
    path = path.parent.resolve() / path.name
    if path.is_dir():
        return _file_in(path.resolve()) or path / FILE_NAMES[0]
    if path.name in FILE_NAMES and not path.exists():
        return _file_in(path.parent) or path
    return path


def _file_in(folder: Path) -> Path | None:
    found = [folder / name for name in FILE_NAMES if (folder / name).is_file()]
    if len(found) > 1:
        place = Place(display_name(found[0]))
        raise InputError(Problem(f"there is also a {found[1].name}; remove one, or choose with -f", place))
    return found[0] if found else None


def _catalog(spec: Spec, problems: list[Problem]) -> dict[str, Hardware]:
    try:
        return load_catalog(spec.hardware)
    except InputError as error:
        problems += error.problems
        # The faulty names stay known, so that their uses are not reported as well.
        return {name: Hardware(name=name, vendor="nvidia") for name in spec.hardware} | load_catalog()


def _recipes(root: Path, spec: Spec, problems: list[Problem]) -> dict[str, Recipe]:
    words = [
        word for block in spec.matrix for part in (block.axes, block.framework, *block.include) for word in part or ()
    ]
    try:
        return load_recipes(root, {word.lower() for word in words})
    except InputError as error:
        raise InputError(*in_file_order(problems), *error.problems) from None


def _missing_parts(spec: Spec, problems: Sequence[Problem]) -> list[Problem]:
    missing = []
    if not spec.backend:
        missing.append(Problem("'backend' is empty; name one, or leave the key out", spec.places["backend"]))
    if not spec.suites and not problems:
        message = "there are no suites; add 'suites:' with one such as 'unit: pytest tests'"
        missing.append(Problem(message, spec.places.get("suites", spec.place)))
    return missing
