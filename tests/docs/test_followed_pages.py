"""The pages that a reader types in: their commands run as they stand, in order, and print what is shown."""

from pathlib import Path

import pytest
from support import needs
from support.pages import first_missing_line, follow
from support.runs import write_counter, write_inventory

DOCS = Path(__file__).parents[2] / "docs"


def test_the_tutorial(project):
    write_inventory(project)  # No GPU, whatever this machine has.
    assert follow(DOCS / "tutorial.md", project) == {
        "hwmatrix run": 1,
        "hwmatrix repro cpu-py3.11-numpy1.25-unit --test tests/test_similar.py::test_cosine": 1,
    }


def test_coverage_is_whole_across_chunks_and_a_retry(project):
    needs.program("coverage")
    project.env["HWMATRIX_BACKEND"] = "venv"
    state = write_counter(project)
    project.write("mylib/__init__.py", "".join(f"def {name}():\n    pass\n" for name in "abc"))
    project.write("tests/test_a.py", "import mylib\ndef test_a(): mylib.a()")
    project.write(
        "tests/test_b.py",
        """
        import mylib
        def test_b(): mylib.b()
        def test_c(runs):
            if runs == 1:
                raise OSError("Temporary failure in name resolution")
            mylib.c()
        """,
    )
    assert follow(DOCS / "how-to" / "coverage.md", project) == {}
    assert {path.name: path.read_text() for path in state.iterdir()} == {"test_a": "x", "test_b": "x", "test_c": "xx"}


@pytest.mark.parametrize(
    ("shown", "missing"),
    [("a 1\n\nc…", None), ("… 3", None), ("a", "a"), ("b 2\na 1", "a 1"), ("a 1\na 1", "a 1"), ("a .", "a .")],
)
def test_stale_output_is_found(shown, missing):
    assert first_missing_line(shown, "a 1\nb 2\nc 3\n") == missing
