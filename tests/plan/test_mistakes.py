import re
from datetime import date

import pytest
from support.matrices import cells, load, mistakes

from orchestrator.plan import lint, planner

REFUSED = {
    "suites: {a: {run: x, execlusive: true}}": "did you mean 'exclusive'",
    "suites: {a: {run: x, tier: smoke}}": "L0, L1",
    "suites: {a: {timeout: 5}}": "has no 'run'",
    "suites: {a: ''}": "empty value",
    "suites: {}": "no suites",
    "suites: {a: {run: x, when: driver > 500}}": "only at run time",
    "backend: enroot": "cannot be 'enroot'",
    "matrix: {hardwre: [a100]}": "did you mean 'hardware'",
    "matrix: {pytoch: 2.1}": "did you mean 'pytorch'",
    "matrix: {jxa: 0.9}": "did you mean 'jax'",
    "matrix: {hardware: a1OO}": "did you mean 'a100'",
    "matrix: {hardware: []}": "no values",
    "matrix: {framework: {jaxx: 1}}": "did you mean 'jax'",
    "matrix: {framework: {jax: 1}, jax: 2}": "keep one",
    "matrix: {jax: lastest}": "did you mean 'latest'",
    "matrix: {torch: 2.1, pytorch: 2.2}": "another name",
    "matrix: {python: 311}": "such as 3.12",
    "matrix: {cuda: cu126}": "such as 12.6",
    "matrix: {vendor: amd}": "hwmatrix defines for conditions",
    "matrix: {a-b: 1, a_b: 2}": "MATRIX_A_B",
    "matrix: {mode: [a], exclude: [{mdoe: a}]}": "did you mean 'mode'",
    "matrix: {mode: [fast], exclude: [{mode: fsat}]}": "did you mean 'fast'",
    "matrix: {mode: [a], exclude: [suite = unit]}": "use a suite's 'when'",
    "matrix: {include: [{mxnet: 1.9.1, hardware: mi300x}]}": "included row .* cannot work",
    "matrix: {include: [{hardware: cpu, cuda: 12.6}]}": "'cuda' is for nvidia",
    "matrix: {a: [1, 2], include: [{name: same}]}": "two rows are named 'same'",
    "defaults: {slurm: {partiton: gpu}}": "did you mean 'partition'",
    "defaults: {slurm: {gres: 'gpu:a100:2'}}": "with no count",
    "defaults: {slurm: {options: -p gpu}}": "--name=value",
    "defaults: {slurm: {options: --arr=1-3}}": "hwmatrix decides --array",
    "defaults: {slurm: {options: --partition=gpu}}": "use the setting `slurm.partition`",
    "defaults: {gpus: 1.5}": "fraction below 1",
    "defaults: {timeout: soon}": "not a duration",
    "defaults: {mounts: /data}": "HOST:PATH",
    "defaults: {pass_env: A=b}": "cannot name a variable",
    "defaults: {source: {include: ../x}}": "inside the project",
    "defaults: {retry: {patterns: {'(': network}}}": "not a regular expression",
    "defaults: {retry: {patterns: [{pattern: 'a|', cause: network}]}}": "matches any output",
    "defaults: {install: 'make {{hardwar}}'}": "did you mean 'hardware'",
    "defaults: {install: 'make {{args}}'}": "only in run",
    "defaults: {image: '{{source}}'}": "no meaning in 'image'",
    "defaults: {docker: {privileged: true}}": "not allowed",
    "defaults: {docker: {cap_ad: [X]}}": "did you mean 'cap_add'",
    "defaults: {image: {entrypoint: true}}": "needs either `name` or `dockerfile`",
    "defaults: {image: {name: a, dockerfile: b}}": "needs either `name` or `dockerfile`",
    "defaults: {image: {name: a, target: b}}": "`target` needs `dockerfile`",
    "defaults: {docker: {pids_limit: many}}": "cannot be 'many'",
    "defaults: {docker: {volumes: ['/dev/dri:/dev/dri']}}": "GPU devices",
    "rules: [{when: a100, skip: x}]": "write 'hardware = a100'",
    "rules: [{when: cc < 80, skip: x}]": "write 'sm'",
    "rules: [{when: suite = unti, skip: x}]": "did you mean 'unit'",
    "rules: [{when: famly = navi, skip: x}]": "did you mean 'family'",
    "rules: [{when: null, skip: x}]": "no condition",
    "rules: [{when: driver < 500, timeout: 5}]": "no settings",
    "rules: [{skip: x, xfail: y}]": "at most one verdict",
    "rules: [{skip: false}]": "takes the reason",
    "rules: [{skp: x}]": "did you mean 'skip'",
    "rules: [{tests: a}]": "needs a verdict",
    "rules: [{skip: x, strict: true}]": "only with 'xfail'",
    "rules: [{when: cc < 8}]": "does nothing",
    "rules: [{tests: a, skip: x}]\nsuites: {a: 'echo pytest 2>&1 && ctest'}": "no cell of this rule runs pytest",
    "profiles: {pr: tier = L0 unti}": "did you mean 'unit'",
    "profiles: {pr: pr}": "refers to itself",
    "hardware: {mine: {like: a1000}}\nmatrix: {hardware: mine}": "did you mean 'a100'",
}


@pytest.mark.parametrize("text", REFUSED)
def test_one_mistake_gives_one_message(tmp_path, text):
    [(line, message)] = mistakes(tmp_path, text)
    assert line == 1
    assert re.search(REFUSED[text], message)


def test_mistakes_of_form_and_of_meaning_come_together(tmp_path):
    text = """
        matrix:
          hardware:
            - cpu
            - h1000
        suites:
          unit:
            run: pytest {{nope}}
            execlusive: true
        rules:
          - when: cc < 80
            timeout: soon
        profiles: {pr: untis}
    """
    assert [line for line, _ in mistakes(tmp_path, text)] == [4, 7, 8, 10, 11, 12]


@pytest.mark.parametrize(
    "text",
    [
        "matrix: {cython: 3, cudnn: 9, jaxlib: 1, pytest: 8, torch_version: 2, runner: a, backend: jax, arch: x}",
        "matrix: {pytoch: 1}\nsuites: {a: 'echo $MATRIX_PYTOCH'}",
        "rules: [{tests: a, skip: x}]\nsuites: {a: 'true', b: 'cd x; make test'}",
    ],
)
def test_what_only_looks_like_a_mistake_passes(tmp_path, text):
    assert cells(tmp_path, text)


@pytest.mark.parametrize("searching", [False, True])
def test_warnings(tmp_path, monkeypatch, searching):
    if searching:
        monkeypatch.setattr(planner, "QUICK_TO_LIST", 0)
    text = """
        matrix:
          hardware: [cpu, a100]
          rocm: 7.0
          unread: x
          used: x
          exclude: [hardware = h100]
        suites:
          unit: pytest {{used}}
          amd: {when: vendor = amd, run: x}
        rules:
          - {when: cc < 8.0, skip: x}
          - {when: driver < 500, skip: x, until: 2030-01-01}
          - {skip: x, until: 2030-01-02}
    """
    found = lint.warnings(load(tmp_path, text).planner, date(2030, 1, 2))
    assert sorted((each.place.line, each.message) for each in found) == [
        (3, "rocm=7.0 reaches no cell"),
        (4, "nothing in this file reads the axis 'unread', as {{unread}} or $MATRIX_UNREAD"),
        (6, "the exclude 'hardware = h100' matches no row"),
        (9, "the suite 'amd' reaches no cell"),
        (11, "this rule reaches no cell"),
        (12, "this skip expired after 2030-01-01, and no longer applies"),
    ]
