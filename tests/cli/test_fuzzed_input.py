"""Whatever comes in, a command ends with an exit code of its own, and never with a traceback."""

import copy
import io
import json
from contextlib import redirect_stderr, redirect_stdout

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.cli.main import main

MATRIX = """
backend: [docker, venv]
matrix:
  - framework: {jax: [0.10.2, latest], lib: 1.0}
    hardware: [cpu, lab, mi300x]
    cuda: 12.6
    n: [1, 2]
    exclude: [{hardware: cpu, n: 1}, jax < 0.10 and cc >= 9.0]
    include: [{framework: {mxnet: 1.9.1}, hardware: v100, python: 3.11, name: old, n: 1}, {n: 2, extra: x}]
defaults:
  timeout: 20m
  image: {dockerfile: Dockerfile, args: {A: "{{n}}"}}
  source: {path: /src, include: [.git], exclude: [docs]}
  retry: {attempts: 2, wait: 1s, causes: [network], patterns: {busy: contention}}
  docker: {cap_add: [SYS_PTRACE]}
  slurm: {partition: gpu, options: [--exclusive]}
suites:
  unit: pytest {{args}}
  wide: {tier: L1, when: vendor = nvidia, gpus: "{{n}}", ranks: per-gpu, mounts: ["/a:/b"], run: [pytest]}
rules:
  - {when: n = 1 and driver > 500, tests: ["*a*"], xfail: why, strict: true, until: 2027-03-31}
  - {when: gpus > 1, env: {A: {append: b}, C: null}, runner: [big], memory: 2G, prune: false}
  - {when: hardware = mi300x and n = 2, skip: why}
hardware:
  lab: {like: a100, match: Lab, cc: 8.0, first_toolkit: 11.0}
profiles:
  pr: {select: unit, cover: 2}
"""
RECIPE = """
package: lib
aliases: [l]
cuda: {package: "lib-cu{{major}}", base: {builtin: cuda, args: {A: "{{toolkit}}"}}, pip_below_cc: {8.0: [old]}}
nightly: {cpu: {index: there}}
releases:
  1.0-1.2: {python: 3.10+, bundles: {blas: 1.0}, cuda: {12: {built_with: 12.3, kernels: [sm_80], min_driver: 525}}}
"""
ATTEMPT = {"exit_code": 1, "cause": "test", "started": 1, "seconds": 4.1, "gpus": ["GPU-0"], "log": "a.log"}
RESULTS = {
    "format": 1,
    "complete": True,
    "cells": [
        {
            "id": f"n{n}-unit",
            "axes": {"n": str(n), "hardware": "a100", "suite": "unit"},
            "status": status,
            "cause": "test" if n else None,
            "backend": "docker",
            "repro": "hwmatrix repro x",
            "attempts": [ATTEMPT],
            "tests": [{"id": "a.py::test_b", "status": status}],
        }
        for n, status in enumerate(["passed", "failed"])
    ],
}

TOKENS = """
and or not ( ) , = == != < >= " ' [ ] {{ }} {{n}} {{cuda}} * - . / : ` part:1/2:a jax lib mxnet latest nightly
preinstalled framework hardware cuda rocm python name suite tier gpus cc sm gfx feature driver pip.a blas n cpu a100
lab mi300x unit wide pr all L1 0 1 0.5 12.6 13 3.13t 1.0rc1 1e999 ٣ ² old-unit jax_latest-cpu-n2-unit
"""
# Each example loads a project. A profile with more examples makes this a long run.
fuzz = settings(max_examples=settings().max_examples // 2)
token = st.sampled_from(TOKENS.split())
phrase = st.builds(str.join, st.sampled_from([" ", " ", ""]), st.lists(token | st.text(max_size=2), max_size=6))
term = st.builds("{} {} {}".format, token, st.sampled_from(["=", "!=", "<", ">="]), token)
scalar = token | term | phrase | st.sampled_from([None, True, 0, -1, 2**70, 1e308, "", "9" * 5000])
value = st.recursive(
    scalar, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(token, inner, max_size=2), max_leaves=3
)


def slots(node):
    keys = list(node) if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    return [slot for key in keys for slot in ((node, key), *slots(node[key]))]


@st.composite
def mutated(draw, original):
    """With a value or two replaced, removed, or put under another key."""
    document = copy.deepcopy(original)
    for _ in range(draw(st.integers(1, 2))):
        parent, key = draw(st.sampled_from(slots(document)))
        change = draw(st.sampled_from(["replace", "replace", "replace", "remove", "rename"]))
        if change == "replace":
            parent[key] = draw(value)
        elif change == "rename" and isinstance(parent, dict):
            parent[draw(token)] = parent.pop(key)
        else:
            del parent[key]
    return json.dumps(document, ensure_ascii=False).encode(errors="replace")


@st.composite
def damaged(draw, text):
    content = text.encode()
    start = draw(st.integers(0, len(content)))
    inserted = draw(
        st.binary(max_size=3) | st.sampled_from(["&a ", "*a", "<<: ", "? ", "!!set ", "\t", "\n"]).map(str.encode)
    )
    return content[:start] + inserted + content[start + draw(st.sampled_from([0, 1, 9, 9999])) :]


def spoilt(text):
    return mutated(yaml.safe_load(text.replace("2027-03-31", "'2027-03-31'"))) | damaged(text)


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzzed")
    (folder / "images").mkdir()
    clean = {"matrix.yaml": MATRIX, "images/lib.yaml": RECIPE, "results.json": json.dumps(RESULTS)}

    def command(name, *words, files=None):
        for file, text in clean.items():
            (folder / file).write_bytes((files or {}).get(file, text.encode()))
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as errors:
            code = main([name, "-f", str(folder), *(word.replace("FOLDER", str(folder)) for word in words)])
        assert code != 2 or errors.getvalue().strip()
        return code

    return command


def test_the_clean_files_are_accepted(command):
    assert (command("check"), command("report", "FOLDER")) == (0, 1)


@fuzz
@given(st.lists(term | token | phrase, max_size=3), st.sampled_from(["list", "explain"]))
def test_selections(command, words, name):
    assert command(name, "--", " ".join(words)) in (0, 2)


@fuzz
@given(st.sampled_from(["/ci ", "/ci", "!build ", "@a-bot run ci [", "```\n", "<!--", ""]), term | phrase, phrase)
def test_comments(command, start, middle, end):
    assert command("ci", "github", f"--comment={start}{middle}\n{end}") in (0, 2, 5)


@fuzz
@given(spoilt(MATRIX), st.sampled_from([["check"], ["explain"], ["list", "pr"], ["ci", "gitlab"]]))
def test_matrix_files(command, content, words):
    assert command(*words, files={"matrix.yaml": content}) in (0, 2, 5)


@fuzz
@given(spoilt(RECIPE))
def test_recipes(command, content):
    assert command("explain", files={"images/lib.yaml": content}) in (0, 2)


@fuzz
@given(
    spoilt(json.dumps(RESULTS)),
    st.sampled_from([["report", "FOLDER", "--out", "FOLDER/out"], ["diff", "FOLDER", "FOLDER"]]),
)
def test_results(command, content, words):
    assert command(*words, files={"results.json": content}) in (0, 1, 2, 3, 5)
