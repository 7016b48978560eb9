import pytest

from orchestrator.ci.comments import selection_in
from orchestrator.errors import InputError


@pytest.mark.parametrize(
    ("comment", "selection"),
    [
        ("!build", ""),
        ("/te-ci jax", "jax"),
        ("/ci a100 L1", "a100 L1"),
        ("/CI all", ""),
        ("/ci cc >= 8.0 and suite = unit,slow", "cc >= 8.0 and suite = unit,slow"),
        ("@mxnet-bot run ci [edge, unix-cpu]", "(edge) or (unix-cpu)"),
        ("@mxnet-bot run ci [all]", ""),
        ("@mxnet-bot  run ci[edge,]", "edge"),
        ("[all]", ""),
        ("Looks right.\r\n\r\n/ci jax\r\nThanks!", "jax"),
        ("/ci jax\n/ci cpu", "(jax) or (cpu)"),
        ("```\n/ci jax\n```\n/ci cpu", "cpu"),
    ],
)
def test_commands(comment, selection):
    assert selection_in(comment) == selection


@pytest.mark.parametrize(
    "comment",
    [
        "",
        "LGTM",
        "You can type /ci to rerun it",
        "> /ci jax\nWhy that one?",
        "```\n/ci jax\n```",
        "    /ci jax",
        "<!--\n/ci\n-->",
        "/circle back later",
        "/ci/run.sh is wrong",
        "!builder",
        "@someone run ci again, please",
        "[all] of these are fine",
    ],
)
def test_prose_is_not_a_command(comment):
    assert selection_in(comment) is None


@pytest.mark.parametrize("comment", ["/ci []", "/ci [jax", "/ci [jax] cpu", "/ci jax\x1b[2J", "/ci j\u200bax"])
def test_a_malformed_command_is_an_error(comment):
    with pytest.raises(InputError, match=r"^comment: ") as raised:
        selection_in(comment)
    assert str(raised.value).isprintable()
