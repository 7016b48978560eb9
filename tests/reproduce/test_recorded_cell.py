import pytest

from orchestrator.reproduce.recorded_cell import plain_versions


def test_names_and_versions_are_written_anew():
    packages = {"Typing_Extensions": "v4.12\n", "torch": "2.13.0+cu126", "jax": "0.11.0.dev20261224"}
    assert plain_versions(packages) == {"typing-extensions": "4.12", "torch": "2.13.0", "jax": "0.11.0.dev20261224"}


@pytest.mark.parametrize("text", ["", "-r x", "--pre", "a\n", "a[b]", "a b", "../a", "a @ file:///x", "$(a)", "1.*"])
def test_nothing_else_is_a_name_or_a_version(text):
    assert plain_versions({text: "1.0"}) == plain_versions({"a": text}) == {}
