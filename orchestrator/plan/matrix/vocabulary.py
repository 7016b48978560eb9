"""The names and values that a project's conditions and templates may use."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping

from orchestrator.errors import Place, Problem, suggestion
from orchestrator.hardware.model import Hardware
from orchestrator.plan.cell import Facts, PackageAxis
from orchestrator.spec.conditions import (
    ALWAYS,
    KEYWORDS,
    RUN_TIME_FACTS,
    Condition,
    Term,
    is_run_time,
    matches,
    parse_condition,
)
from orchestrator.spec.recipe import Recipe
from orchestrator.spec.types import Text
from orchestrator.spec.versions import is_version
from orchestrator.util.text import shorten

#: The axis that names each vendor's toolkit.
TOOLKITS = {"nvidia": "cuda", "amd": "rocm"}
MEANINGFUL_AXES = ("framework", "hardware", "cuda", "rocm", "python", "name")
HARDWARE_FACTS = ("hardware", "vendor", "family", "cc", "sm", "gfx", "feature")
SUITE_FACTS = ("suite", "tier", "gpus")

_TOOLKIT = (r"[0-9]{1,2}(\.[0-9]+){0,2}", "a version such as 12.6")
_FORMS = {
    "cuda": _TOOLKIT,
    "rocm": _TOOLKIT,
    # Words such as `pypy3.11` or `pre` are for a base of the user's own.
    "python": (
        r"[2-9](\.[0-9]+){0,2}((a|b|rc)[0-9]+)?t?|(?!(py|cp|python)-?[0-9])[a-z][\w.-]*",
        "a version such as 3.12",
    ),
    "cc": (r"[12]?[0-9](\.[0-9])?", "a compute capability such as 8.0; for 80, write 'sm'"),
    "sm": (r"[0-9]{2,3}", "a number such as 80; for 8.0, write 'cc'"),
    "tier": (r"L[0-9]{1,9}", "L0, L1 and so on"),
    "gpus": (r"all|[0-9]*\.?[0-9]+", "a number or 'all'"),
}
_RELEASE = re.compile(r"[0-9]+(\.[0-9]+)*([._-]?(a|b|rc|post|dev)[0-9]*)*(\+[\w.]+)?")
_RELEASE_WORDS = ("latest", "nightly", "preinstalled")


def variable_for(name: str) -> str:
    """The variable by which a fact reaches commands."""
    return "MATRIX_" + re.sub(r"[^A-Z0-9]", "_", name.upper())


def hardware_facts(hardware: Hardware) -> Facts:
    sm = hardware.cc and hardware.cc.replace(".", "")
    single = (hardware.name, hardware.vendor, hardware.family, hardware.cc, sm, hardware.gfx)
    facts: Facts = {name: (value,) for name, value in zip(HARDWARE_FACTS, single, strict=False) if value}
    return facts | {"feature": hardware.features} if hardware.features else facts


#: Says what is wrong with a key and value of `docker:`.
OptionCheck = Callable[[str, object], str | None]


class Vocabulary:
    """The facts that a project has, and the values that each can take."""

    def __init__(
        self,
        catalog: Mapping[str, Hardware],
        recipes: Mapping[str, Recipe],
        suites: Collection[str],
        docker_option_mistake: OptionCheck,
    ) -> None:
        self.docker_option_mistake = docker_option_mistake
        self.catalog = catalog
        self.recipes = recipes
        #: Each declared axis, with its values and where each first stands.
        self.axes: dict[str, dict[str, Place | None]] = {}
        self.axis_places: dict[str, Place | None] = {}
        #: The axes that some block has under `packages`.
        self.packages: set[str] = set()
        self.bundles = tuple(dict.fromkeys(name for recipe in recipes.values() for name in recipe.bundle_names))
        self._built_in_names = (*MEANINGFUL_AXES, *HARDWARE_FACTS, *SUITE_FACTS, *recipes, *self.bundles)
        self.hardware_facts = {name: hardware_facts(hardware) for name, hardware in catalog.items()}
        frameworks = {alias.lower(): name for name, recipe in recipes.items() for alias in (*recipe.aliases, name)}
        #: For facts whose values are all known: each value by its lower-case spellings.
        self.spellings = {}
        for name in ("hardware", "vendor", "family", "gfx", "feature"):
            self.spellings[name] = {value.lower(): value for value in self._hardware_values(name, catalog)}
        self.spellings["framework"] = frameworks
        self.suites = dict.fromkeys(map(str, suites))
        self.tiers: list[str] = []
        self.axis_spellings = {name: name for name in MEANINGFUL_AXES} | frameworks | {"python-version": "python"}

    def _hardware_values(self, fact: str, cards: Iterable[str]) -> list[str]:
        return [value for card in cards for value in self.hardware_facts[card].get(fact, ())]

    def axis_name(self, written: str) -> str:
        return self.axis_spellings.get(written.lower(), str(written))

    def is_plain(self, axis: str) -> bool:
        """Whether hwmatrix itself gives the axis no meaning."""
        return axis not in self.axis_spellings and axis not in self.packages

    def installs(self, axis: str) -> bool:
        """Whether its values are releases of a framework or a package."""
        return axis in self.recipes or axis in self.packages

    def package_axes(self, row: Mapping[str, str]) -> tuple[PackageAxis, ...]:
        names = [name for name in sorted(self.packages) if row.get(name, "preinstalled") != "preinstalled"]
        return tuple(PackageAxis(axis=name, version=row[name]) for name in names)

    def is_planned(self, name: str) -> bool:
        """Whether it is a fact that is known before the run."""
        return name in self.axes or name in self._built_in_names

    def planned_names(self) -> list[str]:
        return list(dict.fromkeys((*self.axes, *self._built_in_names)))

    def axis_value(self, name: str, written: str) -> str:
        """The value as facts spell it. Raises ValueError if no fact of that name could have it."""
        if spellings := self.spellings.get(name):
            if written.lower() not in spellings:
                raise ValueError(f"unknown {name} '{written}'{suggestion(written, spellings)}")
            return str(written) if written in spellings.values() else spellings[written.lower()]
        if self.installs(name) and not (written in _RELEASE_WORDS or _RELEASE.fullmatch(written)):
            remedy = suggestion(written, (*_RELEASE_WORDS, "or a number such as 1.2.3"))
            raise ValueError(f"'{written}' is not a version of {name}{remedy}")
        value = written.upper() if name == "tier" else str(written)
        if name in _FORMS and not re.fullmatch(_FORMS[name][0], value):
            raise ValueError(f"{name} cannot be '{written}'; write {_FORMS[name][1]}")
        return value

    def condition(
        self,
        text: Text,
        problems: list[Problem],
        *,
        refuse: Callable[[str], str | None] = lambda name: None,
        words: Callable[[list[str]], Condition] | None = None,
    ) -> Condition:
        """Parses a condition and checks its names and values, adding its mistakes to `problems`.

        `refuse` says why a known name cannot be used here. After a mistake the result means nothing.
        """

        def report(message: str) -> None:
            problems.append(Problem(message, text.place))

        def checked(term: Term) -> Condition:
            name = self.axis_name(term.name)
            if not (self.is_planned(name) or is_run_time(name)):
                report(f"unknown name '{name}'{suggestion(name, [*self.planned_names(), *RUN_TIME_FACTS])}")
                return term
            if reason := refuse(name):
                report(f"'{name}' {reason}")
            values = []
            for written in term.values:
                try:
                    values.append(self.term_value(name, term.op, written))
                except ValueError as error:
                    report(str(error))
            return Term(name, term.op, tuple(values))

        def refuse_words(bare: list[str]) -> Condition:
            for word in bare:
                name = next(iter(self.meanings(word)), None)
                remedy = None if name else self.remedy_for_word(word)
                remedy = remedy or f"in the file, write '{name or 'NAME'} = {word}'"
                report(f"'{word}' alone is not a condition; {remedy}")
            return ALWAYS

        try:
            return parse_condition(text, term=checked, words=words or refuse_words)
        except ValueError as error:
            report(f"{error}, in '{shorten(text, 121)}'")
            return ALWAYS

    def term_value(self, name: str, op: str, written: str) -> str:
        """As `axis_value`, for a value that is compared with. Raises ValueError if it cannot occur."""
        value = self.axis_value(name, written)
        ordered = op not in ("=", "!=")
        declared = self.suites if name == "suite" else self.axes.get(name)
        free_text = self.is_plain(name) or name == "name" or (name == "python" and not is_version(value))
        if declared is not None and free_text and not ordered:
            if value not in declared and not any(matches(name, "=", each, value) for each in declared):
                remedy = suggestion(value, declared, listed_by="the matrix file")
                raise ValueError(f"{name} is never '{value}'{remedy}")
        elif name not in ("tier", "gpus", "firmware", *self.spellings) and not is_version(value):
            if ordered or not self.installs(name):
                raise ValueError(f"'{name} {op}' needs a version or a number, not '{value}'")
        elif ordered and declared and self.is_plain(name) and not any(map(is_version, declared)):
            raise ValueError(f"the values of '{name}' have no order; use = or !=")
        return value

    def meanings(self, word: str) -> dict[str, str]:
        """The facts that a bare word is a value of. What the file declares hides what is merely built in."""
        found = {name: word for name, values in self.axes.items() if word in values}
        if word in self.suites:
            found["suite"] = word
        if word.upper() in self.tiers:
            found["tier"] = word.upper()
        built_in = {
            name: self.spellings[name][word.lower()]
            for name in ("framework", "hardware", "family", "vendor")
            if word.lower() in self.spellings[name]
        }
        if "hardware" in built_in:
            built_in = {name: value for name, value in built_in.items() if name not in ("family", "vendor")}
        if built_in.get("framework") in self.axes or built_in.get("hardware") in self.axes.get("hardware", ()):
            return found | built_in
        return found or built_in

    def remedy_for_word(self, word: str) -> str | None:
        """What to write for a word that belongs to the language, though it cannot stand alone."""
        if word.lower() in KEYWORDS:
            return f"write '{word.lower()}' in lower case"
        if self.is_planned(self.axis_name(word)):
            return f"it needs a value, so write '{word} = VALUE'"
        name = next((name for name in ("gfx", "feature") if word.lower() in self.spellings[name]), None)
        return name and f"write '{name} = {word}'"

    def declared_words(self) -> list[str]:
        values = [value for values in self.axes.values() for value in values]
        cards = self.axes.get("hardware", ())
        kinds = self._hardware_values("family", cards) + self._hardware_values("vendor", cards)
        frameworks = [name for name in self.axes if name in self.recipes]
        return [*self.suites, *self.tiers, *frameworks, *values, *kinds]

    def built_in_words(self) -> list[str]:
        return [word for name in ("framework", "hardware", "family", "vendor") for word in self.spellings[name]]
