"""Where a distinct failure stands, in a few lines for all of its tests and cells."""

from collections import defaultdict

from orchestrator.results.analysis.failures import FailureGroup
from orchestrator.results.analysis.shared_condition import Pattern
from orchestrator.results.record import FAILING, Results, Standing
from orchestrator.util.text import abbreviated_list, one_line, shorten

_MOST_LINES = 5
_HEADINGS: dict[Standing | None, str] = {
    "new": "New in this change",
    "unknown": "Failing, with no result at the base",
    None: "Failing, with no test to blame",
    "already-failing": "Already failing at the base",
    "known-flaky": "Known to be flaky",
}


def is_new(distinct: FailureGroup) -> bool:
    wanted = set(distinct.tests)
    return any(test.standing == "new" and test.id in wanted for cell in distinct.cells for test in cell.tests)


def news_of(results: Results) -> list[tuple[str, str]]:
    """Empty where no failure was compared with a baseline."""
    names: dict[Standing | None, dict[str, None]] = defaultdict(dict)
    for cell in results.cells:
        if cell.status in FAILING:
            weighed = [test for test in cell.tests if test.status == "failed" and test.standing]
            for test in weighed:
                names[test.standing][test.id] = None
            if not weighed:
                names[None][cell.id] = None
    if not any(names):
        return []
    news = [(heading, abbreviated_list(list(names[each]), 10)) for each, heading in _HEADINGS.items() if each in names]
    is_all_known = all(cell.excused for cell in results.cells if cell.status in FAILING)
    return [(_HEADINGS["new"], "nothing"), *news] if is_all_known else news


def standing_lines(distinct: FailureGroup, pattern: Pattern | None) -> list[str]:
    """One for each kind of standing, with the evidence of the first that has it. New failures come first."""
    kinds: dict[tuple[str, str], list[tuple[str, str, str]]] = defaultdict(list)
    wanted = set(distinct.tests)
    for cell in distinct.cells:
        notes = [(test.id, test.history) for test in cell.tests if test.id in wanted and test.status == "failed"]
        for test, text in notes or [("", cell.history)]:
            if text:
                standing, _, objection = text.partition("; not excused")
                kinds[standing.partition(":")[0].partition(" (")[0], objection].append((cell.id, test, text))
    lines = []
    for alike in kinds.values():
        cells, tests, texts = (list(dict.fromkeys(column)) for column in zip(*alike, strict=True))
        text = shorten(one_line(texts[0]), 600)
        if len(kinds) == 1 and text.startswith("new") and pattern and not pattern.thin and len(cells) > 1:
            text = text.replace(":", f", only where {pattern.condition}:", 1)
        where = [abbreviated_list(tests, 2)] if len(tests) < len(wanted) else []
        where += [f"in {abbreviated_list(cells, 2)}"] if len(cells) < len(distinct.cells) else []
        if not where and len(texts) > 1:
            where = [f"in {cells[0]}; the others are alike"]
        lines.append(f"{text} [{' '.join(where)}]" if where else text)
    lines.sort(key=lambda line: not line.startswith("new"))
    return lines[:_MOST_LINES] + (["… results.json has the rest"] if len(lines) > _MOST_LINES else [])
