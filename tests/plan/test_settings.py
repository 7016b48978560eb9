from datetime import date

import pytest
from support.matrices import cells

from orchestrator.errors import InputError
from orchestrator.plan.cell import Base, EnvChange, Mount, Retry, Source


def test_later_layers_win_merge_or_add_up(tmp_path):
    text = """
        matrix: {hardware: a100}
        defaults:
          timeout: 20m
          memory: 1G
          apt: git make
          pip: [a]
          artifacts: old
          env: {KEPT: 1, FLAGS: -a -b, GONE: x, ADDED: {append: -x -y}}
          retry: {attempts: 5, patterns: {"flaky mount": network}}
          mounts: ["${DATA}:/data", "a:/a"]
          docker: {cap_add: [SYS_PTRACE], pids_limit: 10}
        suites:
          unit:
            run: [one, two]
            memory: null
            pip: [b, a]
            artifacts: ["*.xml"]
            env: {FLAGS: {remove: -a}, GONE: null}
            retry: {wait: 0}
            source: {path: /src, include: .git}
            image: {dockerfile: ci/Dockerfile, args: {V: 1.10}}
        rules:
          - {timeout: 90, exclusive: yes, docker: {pids_limit: 20}, mounts: "b:/a:rw"}
          - {when: cc >= 8.0, env: {FLAGS: {append: -c}, ADDED: {remove: -x}}}
          - {when: cc < 8.0, timeout: 1}
    """
    [cell] = cells(tmp_path, text)
    settings = cell.settings
    assert (settings.run, settings.timeout, settings.memory, settings.exclusive) == (("one", "two"), 90, None, True)
    assert (settings.apt, settings.pip, settings.artifacts) == (("git", "make"), ("a", "b"), ("*.xml",))
    assert settings.env == {
        "KEPT": EnvChange(value="1"),
        "FLAGS": EnvChange(value="-a -b", remove=("-a",), append=("-c",)),
        "GONE": EnvChange(unset=True),
        "ADDED": EnvChange(remove=("-x",), append=("-y",)),
    }
    assert settings.retry == Retry(attempts=5, wait=0, patterns=(("flaky mount", "network"),))
    assert settings.mounts == (Mount(host="${DATA}", path="/data"), Mount(host="b", path="/a", writable=True))
    assert settings.docker == {"cap_add": ["SYS_PTRACE"], "pids_limit": 20}
    assert settings.source == Source(path="/src", include=(".git",))
    assert settings.image == Base(dockerfile="ci/Dockerfile", args=(("V", "1.10"),))
    assert {type(text) for text in (*settings.run, *settings.env, *cell.axes, *cell.axes.values())} == {str}


def test_templates(tmp_path):
    text = """
        matrix: {hardware: [a100, cpu], k: "not slow; rm x", n: 2}
        suites:
          unit:
            run: pytest -k {{ k }} --sm={{sm}} {{ args }} {{.Id}} ${{{{ x }}
            env: {K: "{{k}}:{{out}}"}
            gpus: "{{n}}"
            runner: ["{{hardware}}", "{{family}}"]
    """
    gpu, cpu = (cell.settings for cell in cells(tmp_path, text))
    assert gpu.run == ("pytest -k 'not slow; rm x' --sm=80 {{args}} {{.Id}} ${{ x }}",)
    assert "--sm='' " in cpu.run[0]
    assert gpu.env["K"].value == "not slow; rm x:{{out}}"
    assert (gpu.gpus, cpu.gpus, gpu.runner) == (2, 0, ("a100", "ampere"))


def test_a_template_that_gives_no_number_matters_only_for_cells(tmp_path):
    text = "matrix: {hardware: a100, n: [2, null]}\nsuites: {unit: {run: x, gpus: '{{n}}', when: %s}}"
    assert [cell.settings.gpus for cell in cells(tmp_path, text % "n > 0")] == [2]
    with pytest.raises(InputError, match=":2: gpus: cannot be ''"):
        cells(tmp_path, text % "vendor = nvidia")


def test_conditions_see_the_final_number_of_gpus(tmp_path):
    text = """
        matrix: {hardware: [cpu, v100, a100]}
        suites: {unit: {run: x, gpus: 8}}
        rules:
          - {when: gpus > 4, runner: big}
          - {when: hardware = v100 and gpus > 4, gpus: 4}
    """
    found = [(cell.facts["gpus"], cell.settings.gpus, cell.settings.runner) for cell in cells(tmp_path, text)]
    assert found == [(("0",), 0, ()), (("4",), 4, ()), (("8",), 8, ("big",))]


def test_verdicts_wait_for_run_time_facts_only_where_those_matter(tmp_path):
    text = """
        matrix: {hardware: [cpu, a100]}
        rules:
          - {when: vendor = nvidia and driver < 550, xfail: old, strict: true, tests: "*a*", until: 2020-01-31}
          - {when: vendor = cpu or pip.numpy >= 2, skip: new}
    """
    cpu, gpu = (cell.verdicts for cell in cells(tmp_path, text))
    assert [(each.kind, each.pending) for each in cpu] == [("skip", None)]
    assert [str(each.pending) for each in gpu] == ["driver < 550", "pip.numpy >= 2"]
    assert (gpu[0].tests, gpu[0].strict, gpu[0].until, gpu[0].place.line) == (("*a*",), True, date(2020, 1, 31), 3)
