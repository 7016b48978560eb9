"""The condition language: its terms, what they mean, and its parser."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain, repeat
from typing import NamedTuple

from msgspec import Struct

from orchestrator.spec import versions

FactValues = Mapping[str, Sequence[str]]

#: Facts that have no order, and match only as written.
NAME_FACTS = frozenset({"hardware", "framework", "suite", "vendor", "family", "feature", "gfx", "firmware", "name"})
RUN_TIME_FACTS = ("driver", "firmware")
MAX_NESTING = 50

_ORDERS = {"<": (-1,), "<=": (-1, 0), ">": (1,), ">=": (0, 1)}
KEYWORDS = ("and", "or", "not")
#: Among those that a word cannot hold are what word processors make of operators and quotes.
_WORD = r"""[^\s()=<>!,"'&|\u2260\u2264\u2265\u201c\u201d]+"""
_TOKEN = re.compile(rf"""(?P<op>[=<>!]=|[=<>])|(?P<mark>[(),])|(?P<quoted>"[^"]*"|'[^']*')|(?P<word>{_WORD})|\S""")


def is_run_time(name: str) -> bool:
    return name in RUN_TIME_FACTS or name.startswith("pip.")


class Condition(Struct, frozen=True):
    """A parsed `when` or selection, which holds or not for some facts."""

    def holds(self, facts: FactValues) -> bool:
        raise NotImplementedError

    def terms(self, positive: bool = True) -> Iterator[tuple["Term", bool]]:
        """Each term, and whether it stands under an even number of `not`s."""
        raise NotImplementedError

    def given(self, facts: FactValues, undecided: Collection[str]) -> "Condition | bool":
        """What is left to decide once all but the `undecided` facts are known."""
        raise NotImplementedError

    def names(self) -> frozenset[str]:
        return frozenset(term.name for term, _ in self.terms())

    def run_time_names(self) -> frozenset[str]:
        return frozenset(filter(is_run_time, self.names()))


class Term(Condition, frozen=True):
    """One comparison, such as `cc >= 8.0`."""

    name: str
    op: str
    values: tuple[str, ...]

    def holds(self, facts: FactValues) -> bool:
        present = facts.get(self.name)
        if not present:
            return False
        for value in present:
            for written in self.values:
                if matches(self.name, self.op, value, written):
                    return self.op != "!="
        return self.op == "!="

    def terms(self, positive: bool = True) -> Iterator[tuple["Term", bool]]:
        yield self, positive

    def given(self, facts: FactValues, undecided: Collection[str]) -> Condition | bool:
        return self if self.name in undecided else self.holds(facts)

    def __str__(self) -> str:
        return f"{self.name} {self.op} {','.join(map(quote, self.values))}"


class OneOf(Term, frozen=True):
    """A term that matches exactly, and as fast for thousands of values as for one."""

    members: frozenset[str]

    @classmethod
    def of(cls, name: str, values: Sequence[str]) -> "OneOf":
        return cls(name, "=", tuple(values), frozenset(values))

    def holds(self, facts: FactValues) -> bool:
        return not self.members.isdisjoint(facts.get(self.name, ()))


class Not(Condition, frozen=True):
    part: Condition

    def holds(self, facts: FactValues) -> bool:
        return not self.part.holds(facts)

    def terms(self, positive: bool = True) -> Iterator[tuple[Term, bool]]:
        return self.part.terms(not positive)

    def given(self, facts: FactValues, undecided: Collection[str]) -> Condition | bool:
        rest = self.part.given(facts, undecided)
        return not rest if isinstance(rest, bool) else Not(rest)

    def __str__(self) -> str:
        return f"not ({self.part})" if isinstance(self.part, _Group) else f"not {self.part}"


class _Group(Condition, frozen=True):
    parts: tuple[Condition, ...]

    def holds(self, facts: FactValues) -> bool:
        decisive = isinstance(self, Or)
        for part in self.parts:
            if part.holds(facts) is decisive:
                return decisive
        return not decisive

    def terms(self, positive: bool = True) -> Iterator[tuple[Term, bool]]:
        for part in self.parts:
            yield from part.terms(positive)

    def given(self, facts: FactValues, undecided: Collection[str]) -> Condition | bool:
        decisive = isinstance(self, Or)
        results = [part.given(facts, undecided) for part in self.parts]
        if any(result is decisive for result in results):
            return decisive
        rest = [result for result in results if not isinstance(result, bool)]
        return (any_of if decisive else all_of)(rest) if rest else not decisive


class And(_Group, frozen=True):
    def __str__(self) -> str:
        return " and ".join(f"({part})" if isinstance(part, Or) else str(part) for part in self.parts)


class Or(_Group, frozen=True):
    def __str__(self) -> str:
        return " or ".join(map(str, self.parts))


ALWAYS = And(())


def all_of(parts: Sequence[Condition]) -> Condition:
    return parts[0] if len(parts) == 1 else And(tuple(parts))


def any_of(parts: Sequence[Condition]) -> Condition:
    return parts[0] if len(parts) == 1 else Or(tuple(parts))


def conjuncts(condition: Condition) -> list[Condition]:
    """The smallest conditions that must all hold for this one to."""
    parts: Iterable[Condition]
    match condition:
        case And(parts):
            return [each for part in parts for each in conjuncts(part)]
        case Not(Or(parts)):
            return [each for part in parts for each in conjuncts(Not(part))]
        case Not(Not(part)):
            return conjuncts(part)
    return [condition]


def quote(value: str) -> str:
    """A value as a condition must spell it."""
    if re.fullmatch(_WORD, value) and value not in KEYWORDS:
        return value
    return f"'{value}'" if '"' in value else f'"{value}"'


@lru_cache(maxsize=1 << 16)
def matches(name: str, op: str, value: str, written: str) -> bool:
    """Whether one value of a fact stands in relation `op` to a written one; `!=` asks for equality, as `=` does."""
    order = None if name in NAME_FACTS else _compare(name, value, written)
    if op in _ORDERS:
        return order in _ORDERS[op]
    return value == written or order == 0


def _compare(name: str, value: str, written: str) -> int | None:
    if name == "tier":
        return versions.compare(value.removeprefix("L"), written.removeprefix("L"))
    if name != "gpus":
        return versions.compare(value, written)
    try:
        ours, theirs = (float("inf" if text == "all" else text) for text in (value, written))
    except ValueError:
        return None
    return (ours > theirs) - (ours < theirs)


def _refuse_words(words: list[str]) -> Condition:
    raise ValueError(f"'{words[0]}' needs a name and an operator, as in 'NAME = {words[0]}'")


def parse_condition(
    text: str,
    *,
    term: Callable[[Term], Condition] = lambda term: term,
    words: Callable[[list[str]], Condition] = _refuse_words,
) -> Condition:
    """Text to a Condition. Raises ValueError for a mistake.

    `term` may check and respell each term. `words` gives a meaning to bare words that stand side by side.
    """
    return _Parser(text, term, words).parse()


class _Token(NamedTuple):
    kind: str
    text: str


def _tokens(text: str) -> Iterator[_Token]:
    for match in _TOKEN.finditer(text):
        found = match[0]
        if match.lastgroup is None:
            if found in "\"'":
                raise ValueError(f"a {found} is never closed")
            raise ValueError(
                f"unexpected '{found}'; a condition uses the words and, "
                f"or and not, straight quotes, and the operators = != < <= > >="
            )
        if match.lastgroup == "quoted":
            yield _Token("word", found[1:-1])
        else:
            yield _Token(found if match.lastgroup == "mark" or found in KEYWORDS else match.lastgroup, found)


class _Parser:
    def __init__(self, text: str, term: Callable[[Term], Condition], words: Callable[[list[str]], Condition]) -> None:
        # Read as they are needed, so that a long condition is refused where it first goes wrong.
        self.rest = chain(_tokens(text), repeat(_Token("end", "")))
        self.last: _Token | None = None
        self.token, self.following = next(self.rest), next(self.rest)
        self.term = term
        self.words = words

    def parse(self) -> Condition:
        condition = self.alternatives(0)
        self.expect("end", "'and', 'or' or the end")
        return condition

    def take(self, kind: str) -> bool:
        found = self.token.kind == kind
        if found:
            self.last, self.token, self.following = self.token, self.following, next(self.rest)
        return found

    def expect(self, kind: str, wanted: str) -> str:
        token = self.token
        if not self.take(kind):
            after = f" after '{self.last.text}'" if self.last else ""
            found = "nothing" if token.kind == "end" else f"'{token.text}'"
            raise ValueError(f"expected {wanted}{after}, found {found}")
        return token.text

    def alternatives(self, depth: int) -> Condition:
        parts = [self.conjunction(depth)]
        while self.take("or"):
            parts.append(self.conjunction(depth))
        return any_of(parts)

    def conjunction(self, depth: int) -> Condition:
        parts = self.side_by_side(depth)
        while self.take("and"):
            parts += self.side_by_side(depth)
        return all_of(parts)

    def side_by_side(self, depth: int) -> list[Condition]:
        parts: list[Condition] = []
        bare: list[str] = []
        while not (parts or bare) or self.token.kind in ("word", "not", "("):
            if self.at_bare_word():
                bare += self.values()
            else:
                parts.append(self.operand(depth))
        return [self.words(bare), *parts] if bare else parts

    def at_bare_word(self) -> bool:
        return self.token.kind == "word" and self.following.kind != "op"

    def operand(self, depth: int) -> Condition:
        if depth > MAX_NESTING:
            raise ValueError(f"the condition is nested more than {MAX_NESTING} deep")
        if self.take("not"):
            return Not(self.operand(depth + 1))
        if self.take("("):
            inner = self.alternatives(depth + 1)
            self.expect(")", "')'")
            return inner
        if self.at_bare_word():
            return self.words(self.values())
        name = self.expect("word", "a term such as 'hardware = a100'")
        op = self.expect("op", "an operator").replace("==", "=")
        values = self.values()
        if op in _ORDERS and name in NAME_FACTS:
            raise ValueError(f"'{name}' has no order, and takes only = and !=")
        if op in _ORDERS and len(values) > 1:
            raise ValueError(f"'{op}' takes one value; join terms with 'and' or 'or'")
        if name.startswith("pip."):
            name = "pip." + re.sub(r"[-_.]+", "-", name.removeprefix("pip.")).lower()
        return self.term(Term(name, op, tuple(values)))

    def values(self) -> list[str]:
        values = [self.expect("word", "a value")]
        while self.take(","):
            values.append(self.expect("word", "a value"))
        return values
