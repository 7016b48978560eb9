"""hwmatrix schema"""

import argparse
import json

from orchestrator.errors import Exit
from orchestrator.spec.model import Spec
from orchestrator.spec.recipe import Recipe
from orchestrator.spec.schema import json_schema

EXAMPLES = """\
examples:
  hwmatrix schema > matrix.schema.json
  hwmatrix schema recipe > recipe.schema.json

An editor with the YAML language server then needs this first line in matrix.yaml:
  # yaml-language-server: $schema=matrix.schema.json
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "kind",
        nargs="?",
        choices=("matrix", "recipe"),
        default="matrix",
        help="the schema of matrix.yaml (the default), or of a recipe",
    )
    parser.add_argument("--json", action="store_true", help="has no effect, since the output is always JSON")


def execute(options: argparse.Namespace) -> int:
    print(json.dumps(json_schema(Recipe if options.kind == "recipe" else Spec), indent=2))
    return Exit.OK
