"""From a Spec to cells."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain
from typing import NamedTuple

from msgspec import structs

from orchestrator.errors import InputError, Problem
from orchestrator.hardware.drivers import is_too_old
from orchestrator.hardware.model import Hardware
from orchestrator.plan.cell import Cell, Facts, FrameworkBuild, Pruned, Settings
from orchestrator.plan.cover.space import Constraint
from orchestrator.plan.facts import Axes, FactFinder, Platform
from orchestrator.plan.ids import Ids
from orchestrator.plan.matrix.blocks import mistyped_axes, read_blocks
from orchestrator.plan.matrix.rows import Domains, Point, Rows, constraint, find_point, narrowed, points, size
from orchestrator.plan.matrix.size import limit_products
from orchestrator.plan.matrix.vocabulary import OptionCheck, Vocabulary, variable_for
from orchestrator.plan.settings import templates
from orchestrator.plan.settings.merge import written_in
from orchestrator.plan.settings.rules import Outcome, Rules, Suite
from orchestrator.spec.conditions import ALWAYS, Condition, Term, conjuncts, quote
from orchestrator.spec.model import Spec
from orchestrator.spec.recipe import Recipe

#: Above this many, cells are listed only on request; checks, covers and ids are worked out by searching.
QUICK_TO_LIST = 20_000
#: The fact by which a selection names ids. No axis can be called this.
ID = "cell id"


class Plan(NamedTuple):
    """The cells of some rows, and those of the rows that were pruned."""

    cells: list[Cell]
    pruned: list[Pruned]


class Planner:
    """Makes a matrix file's cells: all of them, or only those that a condition needs."""

    def __init__(
        self,
        spec: Spec,
        catalog: Mapping[str, Hardware],
        recipes: Mapping[str, Recipe],
        problems: list[Problem],
        docker_option_mistake: OptionCheck,
    ) -> None:
        """Adds the mistakes that show without expanding anything to `problems`. With any, there is no plan."""
        self.spec = spec
        self.vocabulary = Vocabulary(catalog, recipes, spec.suites, docker_option_mistake)
        if _is_unread_axis("python_version", spec):
            self.vocabulary.axis_spellings["python_version"] = "python"
        blocks = read_blocks(spec.matrix, self.vocabulary, problems)
        self.rules = Rules(spec, self.vocabulary, problems)
        self.finder = FactFinder(self.vocabulary)
        self.blocks = [Rows(block, self.finder) for block in blocks]
        self.ids = Ids(self.vocabulary, (name for block in blocks for name in block.domains))
        problems += mistyped_axes(self.vocabulary, self.facts_in_settings)
        self.is_sound = not problems

    @cached_property
    def is_huge(self) -> bool:
        return self.combinations() > QUICK_TO_LIST

    @cached_property
    def facts_in_settings(self) -> set[str]:
        """The facts that settings use, as templates or as variables."""
        values = [each.value for layer in self.rules.layers for [each] in written_in([layer]).values()]
        variables = {name for text in templates.texts_in(values) for name in re.findall(r"MATRIX_\w+", text)}
        named = (axis for axis in self.vocabulary.axes if variable_for(axis) in variables)
        return {*templates.facts_in(values, self.vocabulary), *named}

    def combinations(self, condition: Condition = ALWAYS) -> int:
        """An upper bound on the cells that a condition selects."""
        products = (self.search_space(rows, condition) for rows in self.blocks if rows.has_product)
        return sum(size(narrowed(*space)) for space in products)

    def search_space(self, rows: Rows, condition: Condition) -> tuple[Domains, list[Constraint]]:
        """A block's domains and `suite`, and the constraints that stand for a condition on cells."""
        parts = [part for part in conjuncts(condition) if ID not in part.names()]
        domains = {**rows.domains, "suite": tuple(self.rules.suites)}
        return domains, [constraint(self._domains(rows, part), partial(self._holds, rows, part)) for part in parts]

    def valid(self, rows: Rows) -> list[Constraint]:
        """The constraints under which a point, with its `suite`, is a cell."""
        whens = [
            constraint({"suite", *self._domains(rows, part)}, partial(self._when_holds, rows, suite.name, part))
            for suite in self.rules.suites.values()
            for part in conjuncts(suite.when)
        ]
        overruling = (self._domains(rows, rule.when) for rule in self.rules.rules if rule.written.prune is not None)
        deciding = rows.domains_for_axes(self.finder.platform_axes).union(*overruling)
        return [*rows.not_excluded, *whens, constraint(deciding, partial(self._works, rows))]

    def _domains(self, rows: Rows, condition: Condition) -> set[str]:
        names = self.rules.names_behind(condition.names())
        return rows.domains_for(names) | (names & {"suite"})

    def _facts_at(self, rows: Rows, point: Point) -> tuple[Facts, tuple[int, ...]]:
        suite = self.rules.suites[point.get("suite") or next(iter(self.rules.suites))]
        return self.rules.facts(self.finder.of_row(rows.row(point)), suite)

    def _holds(self, rows: Rows, condition: Condition, point: Point) -> bool:
        return condition.given(self._facts_at(rows, point)[0], condition.run_time_names()) is not False

    def _when_holds(self, rows: Rows, suite: str, condition: Condition, point: Point) -> bool:
        return point["suite"] != suite or self._holds(rows, condition, point)

    def _works(self, rows: Rows, point: Point) -> bool:
        problem = self.finder.platform(rows.row(point)).fit.problem
        return problem is None or not self.rules.outcome(*self._facts_at(rows, point)).prune

    def narrowed_domains(self, rows: Rows, condition: Condition) -> Domains:
        """The block's own domains, without values that the condition plainly rules out."""
        domains = narrowed(*self.search_space(rows, condition))
        return {name: values for name, values in domains.items() if name != "suite" or not values}

    @cached_property
    def everything(self) -> Plan:
        return self.around(ALWAYS)

    def around(self, condition: Condition) -> Plan:
        """All that a condition selects, and perhaps more."""
        limit_products(self.combinations(condition), self.spec.places.get("matrix"))
        found: list[Axes] = []
        for rows in self.blocks:
            if rows.has_product:
                found += map(rows.row, points(self.narrowed_domains(rows, condition), rows.not_excluded))
            found += (axes for axes, _ in rows.included)
        return self.plan(found)

    @cached_property
    def included(self) -> Plan:
        return self.plan(axes for rows in self.blocks for axes, _ in rows.included)

    def plan(self, rows: Iterable[Axes], suites: Sequence[Suite] | None = None) -> Plan:
        """The cells of some rows. Identical rows merge."""
        distinct: dict[tuple[str | None, ...], Axes] = {}
        for axes in rows:
            distinct.setdefault(self.ids.identity(axes), axes)
        cells: dict[str, Cell] = {}
        pruned = []
        for axes in distinct.values():
            row = self._add_cells(axes, self.finder.platform(axes), suites or self.rules.suites.values(), cells)
            if row is not None:
                pruned.append(row)
        return Plan(list(cells.values()), pruned)

    def replanned(self, cell: Cell, driver: str) -> Cell | None:
        """The cell with the newest toolkit that `driver` runs; None if its row names one, or no build fits.

        Its id and pins stay. Its facts, rules and templates follow the new toolkit.
        """
        if "cuda" in cell.axes:
            return None
        if _runs_on(cell, driver):
            return cell
        again = self._cell_for_driver(cell, driver)
        return again and structs.replace(
            again, id=cell.id, pins=cell.pins, for_baseline=cell.for_baseline, only=cell.only, cut=cell.cut
        )

    def toolkit_for(self, cell: Cell, driver: str) -> str | None:
        """A value of `cuda` with which `driver` would run the cell."""
        again = self._cell_for_driver(cell, driver)
        if again is None:
            return None
        # `latest` steps back to an older release only while the row leaves the toolkit open.
        declared = self.finder.platform(cell.row | {"cuda": again.toolkit or ""})
        return None if declared.fit.problem else again.toolkit

    def _cell_for_driver(self, cell: Cell, driver: str) -> Cell | None:
        axes = cell.row
        axes.pop("cuda", None)
        cells: dict[str, Cell] = {}
        self._add_cells(axes, self.finder.platform_on(axes, driver), [self.rules.suites[cell.suite]], cells)
        return next((again for again in cells.values() if _runs_on(again, driver)), None)

    def _add_cells(
        self, axes: Axes, platform: Platform, suites: Iterable[Suite], cells: dict[str, Cell]
    ) -> Pruned | None:
        hardware, fit, _ = platform
        row_facts = self.finder.of_row(axes, platform)
        stem = self.ids.stem(axes)
        packages = self.vocabulary.package_axes(axes)
        kept = False
        for suite in suites:
            facts, gpu_rules = self.rules.facts(row_facts, suite)
            if not suite.when.holds(facts):
                continue
            outcome = self.rules.outcome(facts, gpu_rules)
            if fit.problem and outcome.prune:
                continue
            kept = True
            cell_id = self.ids.of(axes, suite.name, stem)
            if cell_id in cells:
                cell_id = self._other_id(axes, suite, cells[cell_id])
            settings = self._settings(cell_id, suite, outcome, facts)
            # A base of the user's own brings its Python.
            default_python = None if settings.image else fit.python
            cells[cell_id] = Cell(
                id=cell_id,
                axes={**axes, "suite": suite.name},
                facts=facts,
                suite=suite.name,
                hardware=hardware,
                toolkit=fit.toolkit,
                python=axes.get("python") or default_python,
                builds=fit.builds if outcome.prune else _for_any_processor(fit.builds),
                packages=packages,
                settings=settings,
                verdicts=outcome.verdicts,
            )
        return Pruned(axes=axes, facts=row_facts, reason=fit.problem) if fit.problem and not kept else None

    def _settings(self, cell_id: str, suite: Suite, outcome: Outcome, facts: Facts) -> Settings:
        try:
            settings = self.rules.merged(suite, outcome.rules, facts).settings(facts)
        except InputError as error:
            filled = f"once filled in for {cell_id}"
            raise InputError(*(Problem(f"{text} ({filled})", place) for text, place in error.problems)) from None
        if not settings.run:
            raise InputError(Problem(f"the suite '{suite.name}' has no 'run' for {cell_id}", suite.written.place))
        return settings

    def _other_id(self, axes: Axes, suite: Suite, rival: Cell) -> str:
        """Values with dashes in them can spell the same id in two ways."""
        if "name" in axes and axes["name"] == rival.axes.get("name"):
            message = f"two rows are named '{axes['name']}': {describe(rival.axes)}, and {describe(axes)}"
            raise InputError(Problem(message, self.vocabulary.axes["name"][axes["name"]]))
        return self.ids.of(axes, suite.name, hashed=True)

    def would_be(self, axes: Axes) -> Iterator[tuple[Suite, Facts]]:
        """For each suite, the facts and id that a row's cell has, or would have if there were one."""
        row_facts = self.finder.of_row(axes)
        for suite in self.rules.suites.values():
            yield suite, self.rules.facts(row_facts, suite)[0] | {ID: (self.ids.of(axes, suite.name),)}

    def cell_at(self, rows: Rows, point: Point) -> Cell:
        return self.plan([rows.row(point)], [self.rules.suites[point["suite"] or ""]]).cells[0]

    def example(self, condition: Condition) -> Cell | None:
        """One cell that a condition may hold for, found without walking through the product."""
        for cell in self.included.cells:
            if condition.given(cell.facts, condition.run_time_names()) is not False:
                return cell
        for rows in self.blocks:
            domains, wanted = self.search_space(rows, condition)
            if rows.has_product and (point := find_point(domains, wanted + self.valid(rows))):
                return self.cell_at(rows, point)
        return None

    def locate(self, cell_id: str) -> list[tuple[Rows, Point]]:
        """The points of the products that an id stands for, excluded ones too."""
        found = []
        for rows in self.blocks:
            for axes in self.ids.candidates(cell_id, {**rows.values, "suite": tuple(self.rules.suites)}):
                point = rows.point_named(axes["name"]) if "name" in axes else rows.point_of(axes)
                if point is not None and "suite" in axes and self.ids.of(rows.row(point), axes["suite"]) == cell_id:
                    found.append((rows, point))
                    break
        return found


def _is_unread_axis(axis: str, spec: Spec) -> bool:
    """Whether the matrix has it and no setting reads it. By the text alone, since the axes are not yet known."""
    names = [name for block in spec.matrix for name in chain(block.axes, *block.include)]
    if axis not in map(str.lower, names):
        return False
    use = re.compile(rf"\{{\{{\s*{axis}\s*\}}\}}|{variable_for(axis)}\b", re.IGNORECASE)
    return not any(map(use.search, templates.texts_in([spec.defaults, spec.suites, spec.rules])))


def _runs_on(cell: Cell, driver: str) -> bool:
    return not any(is_too_old(driver, build.min_driver) for build in cell.builds)


def _for_any_processor(builds: Iterable[FrameworkBuild]) -> tuple[FrameworkBuild, ...]:
    """`prune: false` overrules the tables, also where only the run would consult them."""
    return tuple(structs.replace(build, hosts=()) for build in builds)


def named_ids(condition: Condition) -> tuple[str, ...] | None:
    """The ids outside which a condition cannot hold, if there are such."""
    return next((part.values for part in conjuncts(condition) if isinstance(part, Term) and part.name == ID), None)


def describe(axes: Mapping[str, str]) -> str:
    return " ".join(f"{name}={quote(value)}" for name, value in axes.items()) or "the only row"
