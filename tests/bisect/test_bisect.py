"""`hwmatrix bisect` over tiny packages on a loopback index, and over NumPy's real releases."""

import json
import shlex
import sys

import pytest
from support.releases import publish
from support.runs import write_matrix

BREAKS = "raise SystemExit('gone')"


def bisect(project, good, bad, *more, package="gear", **options):
    return project.hwmatrix("bisect", "cpu-unit", "--package", package, "--good", good, "--bad", bad, *more, **options)


def test_finds_the_release_past_every_pin_and_over_those_that_cannot_serve(project, index):
    index.publish("gear", "1.0", "1.1", "1.2")
    index.publish("gear", "1.3", requires=["nowhere"])
    index.publish("gear", "1.4rc1", "1.4", "1.5", "1.6", "1.7", code=BREAKS)
    index.yanked.add("1.4")
    wheel = publish(index.folder / "gear", "gear", "1.4.1", code=BREAKS)
    wheel.rename(wheel.with_name("gear-1.4.1-cp27-cp27m-win32.whl"))
    index.publish("machine", "1.0", requires=["gear<1.2"])
    project.write("constraints.txt", "gear==1.1")
    rules = [{"xfail": "known"}]
    pip = ["machine", "gear<1.2", "-c constraints.txt"]
    write_matrix(project, {"unit": "python -c 'import gear'"}, backend="venv", pip=pip, rules=rules)

    *lines, last = bisect(project, "1.0", "1.7").stdout.splitlines()

    assert last == "1.5"
    assert "5 releases of gear between 1.0 and 1.7" in lines
    assert any(line.startswith("skipped gear 1.3: does not install") for line in lines)
    assert "The cause may be in one between them that could not be tested: 1.3" in lines
    command = shlex.split(lines[-1].removeprefix("To see it fail: hwmatrix"))
    [again] = json.loads(project.hwmatrix(*command, "--json").stdout)["cells"]
    assert (again["status"], again["packages"]["gear"]) == ("xfailed", "1.5")
    assert "no earlier run" in project.hwmatrix("run", "--failed", code=2).stderr


def test_two_results_files_give_the_package_and_then_its_release(project, index, tmp_path):
    for name in ("axle", "gear", "wheelnut"):
        index.publish(name, "1.0")
    write_matrix(project, {"unit": "python -c 'import gear'"}, backend="venv", pip=["axle", "gear", "wheelnut"])
    project.hwmatrix("run", "--out", tmp_path / "monday")
    index.publish("axle", "2.0")
    index.publish("wheelnut", "2.0")
    index.publish("gear", "1.1")
    index.publish("gear", "1.2", "1.3", code=BREAKS)
    project.hwmatrix("run", "--rebuild", "--out", tmp_path / "tuesday", code=1)
    index.publish("gear", "1.4")

    done = project.hwmatrix("bisect", "unit", "--good", tmp_path / "monday", "--bad", tmp_path / "tuesday")

    assert "3 packages changed: axle, gear, wheelnut" in done.stdout
    assert done.stdout.splitlines()[-1] == "gear==1.2"
    same = project.hwmatrix("bisect", "unit", "--good", tmp_path / "monday", "--bad", tmp_path / "monday", code=2)
    assert "same packages" in same.stderr


def test_a_framework_keeps_its_extras_and_a_build_that_breaks_is_found(project, index):
    project.write("images/toy.yaml", "package: gear[gpu]\nmodule: gear\nplatforms: [cpu]\n")
    for version, code in (("1.0", ""), ("1.1", ""), ("1.2", BREAKS), ("1.3", BREAKS)):
        index.publish("gear", version, requires=[f'plugin=={version}; extra == "gpu"'], code=code)
        index.publish("plugin", version)
    index.publish("gear", "1.0.1", requires=["nowhere"])
    install = "python -c 'import gear, plugin; assert gear.version == plugin.version'"
    write_matrix(project, {"unit": "true"}, backend="venv", matrix={"toy": "1.0"}, install=install)

    done = project.hwmatrix("bisect", "unit", "--package", "toy", "--good", "1.0", "--bad", "1.3", "--json")

    answer = json.loads(done.stdout)
    assert (answer["package"], answer["last_good"], answer["first_bad"]) == ("gear", "1.1", "1.2")


def test_repeat_finds_a_failure_that_comes_and_goes(project, index, tmp_path):
    index.publish("gear", "1.0", "1.1", "1.2")
    project.env["STATE"] = tmp_path
    every_third = """
        import gear, os
        with open(os.path.join(os.environ["STATE"], gear.version), "a") as runs:
            runs.write("x")
            assert gear.version == "1.0" or runs.tell() % 3
        """
    project.write("check.py", every_third)
    write_matrix(project, {"unit": "python check.py"}, backend="venv", pip="gear")

    assert "passes at the bad end" in bisect(project, "1.0", "1.2", code=1).stderr
    assert bisect(project, "1.0", "1.2", "--repeat", "3", "-j", "1").stdout.splitlines()[-1] == "1.1"


def test_wrong_ends_and_trouble_with_the_machine_give_no_answer(project, index):
    index.publish("gear", "1.0", "1.1")
    index.publish("gear", "1.2", "1.3", code=BREAKS)
    write_matrix(project, {"unit": "python -c 'import gear'"}, backend="venv", pip="gear", retry={"attempts": 1})

    assert "fails at the good end too" in bisect(project, "1.2", "1.3", code=1).stderr
    assert "The bad end, gear 9.9, cannot be tested" in bisect(project, "1.0", "9.9", code=1).stderr
    # Both ends are built by now, so the index is needed only for the list and for the release between them.
    for broken, message in (("gear/", "cannot be listed"), ("gear-1.1-py3-none-any.whl", "comes from the machine")):
        index.broken = {broken}
        stopped = bisect(project, "1.0", "1.2", code=3)
        assert message in stopped.stderr
        assert "skipped" not in stopped.stdout


def test_mistakes_in_the_arguments(project):
    write_matrix(project, {"unit": "true"})
    wrong = bisect(project, "one", "monday/results.json", package="a b", code=2).stderr
    assert [line.partition(":")[0] for line in wrong.splitlines()] == ["--package", "--good", "--bad"]
    assert "same version" in bisect(project, "1.0", "1.0.0", code=2).stderr
    assert "with --package" in project.hwmatrix("bisect", "unit", "--good", "1", "--bad", "2", code=2).stderr
    assert "host backend installs nothing" in bisect(project, "1", "2", code=3).stderr


@pytest.mark.frameworks
def test_numpy_1_24_0_is_the_first_to_break_mxnet(project):
    python = "3.11" if sys.version_info >= (3, 11) else "3.10"
    matrix = {"mxnet": "1.9.1", "python": python}
    write_matrix(project, {"import": "python -c 'import mxnet'"}, backend="venv", matrix=matrix)

    done = project.hwmatrix("bisect", "import", "--package", "numpy", "--good", "1.23.2", "--bad", "1.26.4", "--json")

    answer = json.loads(done.stdout)
    assert (answer["last_good"], answer["first_bad"], answer["skipped"]) == ("1.23.5", "1.24.0", [])
    assert len(answer["steps"]) - 2 <= 5
