"""Every command line and YAML block in the manual and in --help is one that the product accepts."""

import re
import shlex
from pathlib import Path

import pytest
import yaml
from nox._options import options as nox_options
from support.matrices import load

from orchestrator.cli.main import COMMANDS, parse, parser_of, split_command
from orchestrator.errors import InputError
from orchestrator.hardware.catalog import load_catalog
from orchestrator.hardware.discovery.inventory import read_inventory
from orchestrator.spec.model import Layer, Spec
from orchestrator.spec.recipe import Recipe, load_recipes
from orchestrator.spec.types import fields_of

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), *sorted(ROOT.glob("examples/**/*.md"))]
FENCED = re.compile(r"(?ms)^ *```(\w*)\n(.*?)^ *```")
#: Where a shell would start a command.
CALL = re.compile(r"(?m)(?:^ *(?:[$-] )?(?:run: )?|\$\(|[|&;] )(?:\w+=\S+ )*(?:\S+/bin/)?((?:hwmatrix|nox) [-a-z].*)")
#: What ends one: a comment, a column of explanation, a pipe or a redirection.
END = re.compile(r" {2,}| [#|]| &&| \d?>|\)\"?(?: |$)")
#: A block of YAML that is a CI system's; only its commands are ours to check.
FOREIGN = re.compile(r"(?m)^ *(jobs|steps|stages|script|services):")


def calls_in(text):
    return [cut(call) for call in CALL.findall(text.replace("\\\n", ""))]


def cut(call):
    unquoted = re.sub(r"'[^']*'|\"[^\"]*\"", lambda quoted: "x" * len(quoted[0]), call)
    end = END.search(unquoted)
    return call[: end.start()] if end else call


def examples():
    """Calls in blocks of code, calls in running text, and YAML blocks; each with its page."""
    whole, mentioned, blocks = [], [], []
    for page in PAGES:
        text, name = page.read_text(encoding="utf-8"), str(page.relative_to(ROOT))
        for language, block in FENCED.findall(text):
            if language == "yaml" and not FOREIGN.search(block):
                blocks.append(pytest.param(block, id=f"{name}:{len(blocks)}"))
            elif language in ("sh", "bash", "console", "yaml", ""):
                typed = re.findall(r"(?m)^ *\$ (?:.*\\\n)*.*", block) if language == "console" else [block]
                whole += [pytest.param(call, id=f"{name}: {call}") for call in calls_in("\n".join(typed))]
        for code in re.findall(r"`([^`]+)`", FENCED.sub("", text)):
            mentioned += [pytest.param(call, id=f"{name}: {call}") for call in calls_in(" ".join(code.split()))]
    return whole, mentioned, blocks


WHOLE, MENTIONED, BLOCKS = examples()


def hwmatrix_words(call):
    """For a call of nox, those that its session passes on; none if the session is not hwmatrix's."""
    program, *words = shlex.split(call)
    if program == "hwmatrix":
        return words
    parsed = nox_options.parser().parse_args(words)
    session = (getattr(parsed, "sessions", None) or [""])[0]
    command = "repro" if session == "repro" else "run" if re.match(r"cpu|gpu|.*\d.*-", session) else None
    return [command, *parsed.posargs[1:]] if command else []


def check(call):
    if (words := hwmatrix_words(call)) and not {"--help", "--version"}.intersection(words):
        name, rest = split_command(words)
        parse(parser_of(name), rest)


def test_the_examples_are_found_and_a_wrong_one_fails():
    assert min(map(len, (WHOLE, MENTIONED, BLOCKS))) >= 10
    for wrong in calls_in("$ A=b hwmatrix lst\nx | hwmatrix list --prune  why\nnox -s cpu -- --dryrun # why"):
        with pytest.raises(InputError, match="did you mean"):
            check(wrong)


@pytest.mark.parametrize("call", WHOLE)
def test_a_command_line_parses(call):
    check(call)


@pytest.mark.parametrize("call", MENTIONED)
def test_running_text_names_only_real_commands_and_options(call):
    """It may leave out what is required, and write N or [SEL] for a value."""
    words = hwmatrix_words(call)
    if words and words[0] not in ("COMMAND", "--version", "--help"):
        name, rest = split_command(words)
        own = " ".join(rest).partition(" -- ")[0]
        assert set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", own)) <= set(parser_of(name)._option_string_actions)


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_examples_that_parse(name):
    calls = calls_in(parser_of(name).format_help().partition("\nexamples:\n")[2])
    assert any(call.startswith(f"hwmatrix {name}") for call in calls)
    for call in calls:
        check(call)


@pytest.mark.parametrize("block", BLOCKS)
def test_a_yaml_block_loads(tmp_path, block):
    content = yaml.safe_load(block)
    keys = {key for key in content if not key.startswith("x-")}
    if keys <= set(fields_of(Spec)):
        assert load(tmp_path, block if "suites" in keys else block + "suites: {unit: pytest}\n").select().cells
    elif isinstance(content.get("gpus"), list):
        (tmp_path / "inventory.yaml").write_text(block, encoding="utf-8")
        assert read_inventory(tmp_path / "inventory.yaml", load_catalog(), remote=True).gpus
    elif keys <= set(fields_of(Recipe)) and not keys <= set(fields_of(Layer)):
        (tmp_path / "images").mkdir()
        (tmp_path / "images" / "example.yaml").write_text(block, encoding="utf-8")
        assert "example" in load_recipes(tmp_path, {"example"})
    else:
        indented = "".join(f"  {line}" for line in block.splitlines(keepends=True))
        assert load(tmp_path, f"defaults:\n{indented}suites: {{unit: pytest}}\n").select().cells
