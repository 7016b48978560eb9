import re

import jsonschema
import pytest
import yaml
from support import reference
from support.matrices import load

from orchestrator.plan.settings.merge import KEYS
from orchestrator.spec.model import Layer, Spec
from orchestrator.spec.recipe import Recipe
from orchestrator.spec.schema import json_schema
from orchestrator.spec.types import fields_of
from orchestrator.util import paths

PAGE = reference.PAGE.read_text(encoding="utf-8")
EXAMPLES = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)


def errors(root, text):
    schema = json_schema(root)
    jsonschema.Draft202012Validator.check_schema(schema)
    return list(jsonschema.Draft202012Validator(schema).iter_errors(yaml.safe_load(text)))


def test_the_tables_of_keys_are_fresh():
    assert "| `exclusive` |" in PAGE
    assert reference.refreshed(PAGE) == PAGE, "run: python tests/support/reference.py"


def test_every_setting_that_can_be_written_is_planned():
    assert set(fields_of(Layer)) == set(KEYS)


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_examples_have_cells_and_fit_the_schema(tmp_path, example):
    assert load(tmp_path, example).select().cells
    assert errors(Spec, example) == []


@pytest.mark.parametrize(
    "text",
    ["suites: {a: {execlusive: true}}", "backend: podman", "defaults: {retry: {attempts: 0}}", "rules: [{until: 5}]"],
)
def test_the_schema_refuses_mistakes(text):
    assert errors(Spec, text)


def test_the_built_in_recipes_fit_their_schema():
    recipes = list(paths.IMAGES.glob("*.yaml"))
    assert recipes
    for path in recipes:
        assert errors(Recipe, path.read_text(encoding="utf-8")) == [], path
