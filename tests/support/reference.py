"""The tables of keys in docs/reference/matrix-file.md. Run this file to write them again."""

import re
from pathlib import Path

from orchestrator.spec import model
from orchestrator.spec.types import OTHER_KEYS, fields_of

PAGE = Path(__file__).parents[2] / "docs" / "reference" / "matrix-file.md"
_TABLE = re.compile(r"(<!-- keys of (\w+) -->\n)(?:\|.*\n)*")


def table(struct):
    inherited = fields_of(model.Layer) if struct in (model.Suite, model.Rule) else {}
    lines = ["| key | meaning |", "|---|---|"]
    for key, field in fields_of(struct).items():
        if key not in inherited:
            lines.append(f"| {'any other' if key == OTHER_KEYS else f'`{key}`'} | {field.shape.meta('description')} |")
    return "\n".join(lines) + "\n"


def refreshed(text):
    return _TABLE.sub(lambda match: match[1] + table(getattr(model, match[2])), text)


if __name__ == "__main__":
    PAGE.write_text(refreshed(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
