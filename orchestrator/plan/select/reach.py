"""Which cells each word of a selection reached, so that a word which reached none is never passed over in silence."""

from collections.abc import Iterator, Sequence

from orchestrator.plan.cell import Cell, Pruned, Selection
from orchestrator.plan.planner import ID, Planner, describe
from orchestrator.plan.select.parser import Named
from orchestrator.spec.conditions import And, Condition, OneOf, Or, Term, any_of
from orchestrator.util.text import abbreviated_list, counted


def cells_by_word(condition: Condition, cells: Sequence[Cell]) -> dict[str, list[str]]:
    """The ids of the cells that each word, profile or comparison of the condition holds for."""
    with_value: dict[tuple[str, str], list[str]] = {}
    words = _words(condition)
    names = {term.name for terms in words.values() for term in terms if isinstance(term, OneOf)}
    for cell in cells:
        for name in names:
            for value in (cell.id,) if name == ID else cell.facts.get(name, ()):
                with_value.setdefault((name, value), []).append(cell.id)
    reached: dict[str, list[str]] = {word: [] for word in words}
    for word, meanings in words.items():
        for meaning in meanings:
            if isinstance(meaning, OneOf):  # A CI job has a word for each of its cells, so this must not walk them.
                reached[word] += with_value.get((meaning.name, word), ())
            else:
                reached[word] += (cell.id for cell in cells if meaning.holds(cell.facts | {ID: (cell.id,)}))
    return reached


def notices(planner: Planner, condition: Condition, selection: Selection) -> Iterator[str]:
    """What was asked for and is not among the selection's cells."""
    meanings = _words(condition)
    explained: list[Pruned] = []
    unexplained = []
    for word, ids in cells_by_word(condition, selection.cells).items():
        if ids:
            continue
        asked = any_of(meanings[word])
        rows = [row for row in selection.pruned if any(asked.holds(facts) for _, facts in planner.would_be(row.axes))]
        if rows:
            yield f"'{word}' selects no cell, since its rows were pruned: {rows[0].reason}"
            explained += rows
        else:
            unexplained.append(f"'{word}'")
    if unexplained:
        yield f"{abbreviated_list(unexplained, 20)} selected no cell; 'hwmatrix explain' says why"
    if others := [row for row in selection.pruned if row not in explained]:
        yield (
            f"{counted(len(others), 'row')} of the selection cannot work, and so did not run; 'hwmatrix list --pruned'"
            f" names each. The first is {describe(others[0].axes)}: {others[0].reason}"
        )


def _words(condition: Condition) -> dict[str, list[Condition]]:
    """What each stands for. That which is negated asks for nothing."""
    words: dict[str, list[Condition]] = {}
    left = [condition]
    while left:
        part = left.pop()
        if isinstance(part, Named):
            words.setdefault(part.name, []).append(part)
        elif isinstance(part, And | Or):
            left += reversed(part.parts)
        elif isinstance(part, OneOf):
            for value in part.values:
                words.setdefault(value, []).append(OneOf.of(part.name, [value]))
        elif isinstance(part, Term) and part.op != "!=":
            for value in part.values:
                term = Term(part.name, part.op, (value,))
                words[str(term)] = [term]
    return words
