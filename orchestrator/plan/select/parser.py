"""Reads a selection: a condition that may also use bare words, profiles and cells' ids."""

import re
from collections.abc import Sequence
from functools import cached_property, partial
from typing import NamedTuple

from orchestrator.agent.plugin.hwmatrix_pytest.dealing import MOST_CHUNKS, Deal
from orchestrator.errors import InputError, Place, Problem, one_of
from orchestrator.plan.cell import Cut, Part
from orchestrator.plan.matrix.vocabulary import HARDWARE_FACTS
from orchestrator.plan.planner import ID, Planner
from orchestrator.spec.conditions import ALWAYS, And, Condition, OneOf, Or, all_of, any_of, is_run_time
from orchestrator.spec.model import Profile
from orchestrator.spec.types import Text
from orchestrator.spelling import nearest_word
from orchestrator.util.text import shorten

_PLACE = Place("selection")
_PART = re.compile(r"(?<!\S)part:\S*")
_CHUNK = re.compile(r"(?<!\S)chunk:\S*")
_CHUNK_FORM = re.compile(r"chunk:([0-9]{1,9})/([0-9]{1,9})(?::([\w-]+))?", re.ASCII)
_PART_FORM = re.compile(r"part:([0-9]{1,9})/([0-9]{1,9}):(\w+)")
#: Comparing a word with every id is slow, and a stale job may bring thousands.
_MAX_SUGGESTIONS = 5
#: How many times one profile may name others, counting those that they name.
_MAX_PROFILE_USES = 100
_MAX_PROFILE_DEPTH = 10


class Named(And, frozen=True):
    """A profile."""

    name: str
    cover: int | None


class Request(NamedTuple):
    """A selection as it was read, before any cell is looked at."""

    condition: Condition
    cover: int | None
    part: Part | None
    cut: Cut | None = None

    @property
    def picks_hardware(self) -> bool:
        return any(
            term.name in (ID, *HARDWARE_FACTS) and positive == (term.op != "!=")
            for term, positive in self.condition.terms()
        )


class SelectionParser:
    """Reads selections and profiles, and collects their mistakes."""

    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._profiles = planner.spec.profiles
        self._open_profiles: list[str] = []
        self._profile_uses = 0
        self.problems: list[Problem] = []

    def read(self, words: Sequence[str], within: str | None = None) -> Request:
        texts = [" ".join(words), within or ""]
        parts = [self._part(word) for word in dict.fromkeys(_PART.findall(" ".join(texts)))]
        if len(parts) > 1:
            self.problems.append(Problem("there can be only one 'part:' word", _PLACE))
        cuts = [self._cut(word) for word in dict.fromkeys(_CHUNK.findall(" ".join(texts)))]
        if len(cuts) > 1:
            self.problems.append(Problem("there can be only one 'chunk:' word", _PLACE))
        texts = [_CHUNK.sub("", _PART.sub("", text)).strip() for text in texts]
        condition = all_of([self._condition(Text.at(text, _PLACE)) for text in texts])
        if self.problems:
            raise InputError(*self.problems)
        return Request(condition, _cover_of(condition), parts[0] if parts else None, cuts[0] if cuts else None)

    def profile(self, name: str, place: Place | None = None) -> Condition:
        if name in self._open_profiles:
            self.problems.append(Problem(f"the profile '{name}' refers to itself", place))
            return ALWAYS
        self._profile_uses = self._profile_uses + 1 if self._open_profiles else 0
        if self._profile_uses > _MAX_PROFILE_USES or len(self._open_profiles) > _MAX_PROFILE_DEPTH:
            limit = f"{_MAX_PROFILE_USES} profiles, {_MAX_PROFILE_DEPTH} deep"
            outermost = next(each for each in self._profiles if each == self._open_profiles[0])
            message = f"the profile '{outermost}' is built from more than the limit of {limit}"
            raise InputError(*self.problems, Problem(message, outermost.place))
        written = self._profiles[Text(name)]
        profile = written if isinstance(written, Profile) else Profile(select=written)
        self._open_profiles.append(name)
        condition = self._condition(profile.select or Text(""))
        self._open_profiles.pop()
        return Named((condition,), str(name), profile.cover)

    def _part(self, word: str) -> Part | None:
        match = _PART_FORM.fullmatch(word)
        if match and 1 <= int(match[1]) <= int(match[2]):
            return Part(int(match[1]), int(match[2]), match[3])
        self.problems.append(Problem(f"'{word}' is not of the form part:I/N:DIGEST", _PLACE))
        return None

    def _cut(self, word: str) -> Cut | None:
        match = _CHUNK_FORM.fullmatch(word)
        if not (match and 1 <= int(match[1]) <= int(match[2]) <= MOST_CHUNKS):
            form = f"chunk:I/N, with I from 1 to N and N up to {MOST_CHUNKS}"
            self.problems.append(Problem(f"'{shorten(word, 40)}' is not of the form {form}", _PLACE))
            return None
        index, count, deal = int(match[1]), int(match[2]), match[3] or ""
        try:
            if deal:
                Deal.from_text(count, deal)
        except ValueError:
            remedy = f"copy the word whole from 'hwmatrix ci', or write chunk:{index}/{count} in every job"
            self.problems.append(Problem(f"the end of '{shorten(word, 40)}' is damaged; {remedy}", _PLACE))
        return Cut(count=count, deal=deal, index=index if count > 1 else None)

    def _condition(self, text: Text) -> Condition:
        if not text:
            return ALWAYS
        return self._planner.vocabulary.condition(
            text,
            self.problems,
            refuse=lambda name: (
                "is known only at run time, so a selection cannot use it" if is_run_time(name) else None
            ),
            words=partial(self._side_by_side, text.place),
        )

    def _side_by_side(self, place: Place | None, words: list[str]) -> Condition:
        """Words of one kind are alternatives, and the kinds intersect."""
        profiles: list[Condition] = []
        kinds: list[dict[str, list[str]]] = []
        for word in dict.fromkeys(words):
            meanings = self._planner.vocabulary.meanings(word)
            # In a profile, its own name can only mean something else that is called the same.
            if word in self._profiles and not (meanings and word in self._open_profiles):
                profiles.append(self.profile(word, place))
            elif meanings or self._is_id(word):
                _add_to_its_kind(kinds, meanings or {ID: word})
            else:
                self.problems.append(Problem(f"unknown word '{word}'{self._nearest(word)}", place))
        parts = [any_of([OneOf.of(name, values) for name, values in kind.items()]) for kind in kinds]
        return all_of([*parts, any_of(profiles)] if profiles else parts)

    @cached_property
    def listed_ids(self) -> set[str]:
        planner = self._planner
        if not planner.is_sound:
            return set()
        plan = planner.included if planner.is_huge else planner.everything
        return {cell.id for cell in plan.cells}

    def _is_id(self, word: str) -> bool:
        """The id of a combination that is not a cell is a valid word too, so that `explain` can say why."""
        if not self._planner.is_sound:
            return "-" in word and not nearest_word(word, self._words())
        return word in self.listed_ids or bool(self._planner.locate(word))

    def declared_words(self) -> list[str]:
        """The bare words, ids aside, that come from the file."""
        return list(dict.fromkeys((*self._profiles, *self._planner.vocabulary.declared_words())))

    def _words(self) -> list[str]:
        return [*self.declared_words(), *self._planner.vocabulary.built_in_words()]

    def _nearest(self, word: str) -> str:
        if len(self.problems) >= _MAX_SUGGESTIONS and "-" in word:
            return ""
        if remedy := self._planner.vocabulary.remedy_for_word(word):
            return f"; {remedy}"
        ids = sorted(self.listed_ids) if "-" in word else []
        if nearest := nearest_word(word, self._words()) or nearest_word(word, ids):
            return f"; did you mean '{nearest}'?"
        words = one_of(self.declared_words(), listed_by="the matrix file")
        return f"; expected {words}, or a cell's id as 'hwmatrix list' prints it"


def _add_to_its_kind(kinds: list[dict[str, list[str]]], meanings: dict[str, str]) -> None:
    """A word with several meanings stands for any of them, and so joins their kinds."""
    same = [kind for kind in kinds if not kind.keys().isdisjoint(meanings)]
    if not same:
        kinds.append({name: [value] for name, value in meanings.items()})
        return
    for other in same[1:]:
        kinds.remove(other)
        same[0].update(other)
    for name, value in meanings.items():
        same[0].setdefault(name, []).append(value)


def _cover_of(condition: Condition) -> int | None:
    """A profile's `cover` holds for what it is narrowed to, but not for what is joined to it."""
    if isinstance(condition, Named) and condition.cover:
        return condition.cover
    if not isinstance(condition, And | Or):
        return None
    covers = [_cover_of(part) or 0 for part in condition.parts]
    return None if isinstance(condition, Or) and 0 in covers else max(covers, default=0) or None
