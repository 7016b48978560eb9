from support.wheelhouse import make_wheel


def test_a_build_that_takes_its_toolkit_from_a_base_runs_with_a_notice(project):
    make_wheel(project.root / "wheels", "ours", "1.0")
    project.write("images/ours.yaml", "{package: ours, pip: -f wheels, base: {builtin: cuda, args: {CUDA: '11.2'}}}")
    project.write("matrix.yaml", "{backend: venv, matrix: {ours: 1.0}, suites: {a: python -c 'import ours'}}")
    project.run()
    [notice] = project.results()["notices"]
    assert "ours needs the libraries of CUDA 11.2, which the venv backend neither installs nor checks" in notice
