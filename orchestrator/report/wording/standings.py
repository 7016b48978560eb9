"""Where a distinct failure stands, in a few lines for all of its tests and cells."""

from collections import defaultdict

from orchestrator.results.analysis.failures import FailureGroup
from orchestrator.results.analysis.shared_condition import Pattern
from orchestrator.util.text import abbreviated_list, one_line, shorten

_MOST_LINES = 5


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
