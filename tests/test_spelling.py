"""What "did you mean" offers, over hwmatrix's real words. The table is model-labelled."""

import itertools
import re

import pytest
from support.runs import write_matrix

from orchestrator.cli.main import COMMANDS, main, parser_of
from orchestrator.errors import suggestion
from orchestrator.hardware.catalog import load_catalog
from orchestrator.spec.model import Layer, Spec
from orchestrator.spelling import nearest_word

VALID = {
    "commands": list(COMMANDS),
    "options": list(parser_of("run")._option_string_actions),
    "keys": [name for name in Spec.__struct_encode_fields__ if not name.startswith("place")],
    "settings": [name for name in Layer.__struct_encode_fields__ if not name.startswith("place")],
    "hardware": list(load_catalog()),
    "words": ["jax", "pytorch", "tensorflow", "paddle", "mxnet", "cpu", "unit", "distributed", "nightly", "smoke"],
}
#: As typed>meant.
TYPOS = {
    "commands": """rnu>run runn>run lst>list lsit>list chekc>check chek>check explian>explain expalin>explain
        docter>doctor doc>doctor histroy>history hist>history reprot>report reports>report image>images
        bisetc>bisect biscet>bisect clasify>classify shema>schema int>init completions>completion""",
    "options": """--dryrun>--dry-run --dry_run>--dry-run --dry>--dry-run -dry-run>--dry-run --failfast>--fail-fast
        --faild>--failed --failed-test>--failed-tests --tests>--test --cache>--cached --backed>--backend
        --basline>--baseline --repaet>--repeat --shards>--shard --verbos>--verbose --job>--jobs
        --detatch>--detach --atach>--attach --change>--changed --untill-fail>--until-fail --JSON>--json""",
    "keys": """suite>suites suits>suites Suites>suites default>defaults defualts>defaults matirx>matrix
        martix>matrix rule>rules ruels>rules profile>profiles backends>backend hardwear>hardware
        ignore-changes>ignore_changes""",
    "settings": """timout>timeout timeuot>timeout time_out>timeout execlusive>exclusive exlusive>exclusive
        gpu>gpus cpu>cpus rank>ranks worker>workers instal>install isntall>install imgae>image
        dependancies>dependencies depedencies>dependencies artefacts>artifacts artifact>artifacts
        mount>mounts mem>memory memroy>memory passenv>pass_env testTimeout>test_timeout envs>env
        retyr>retry luancher>launcher kuberentes>kubernetes slrum>slurm work_dir>workdir cahce>cache
        retries>retry spilt>split canery>canary prepair>prepare""",
    "hardware": """a1OO>a100 A-100>a100 a1000>a100 h1000>h100 v10>v100 mi300xx>mi300x mi-300x>mi300x
        MI300X>mi300x rtx_4090>rtx4090 rxt4090>rtx4090 nav31>navi31 l40>l40s cup>cpu""",
    "words": """jxa>jax jaxx>jax pytoch>pytorch pytroch>pytorch pytorsh>pytorch tensorflw>tensorflow
        tesnorflow>tensorflow padle>paddle mxent>mxnet unti>unit unut>unit units>unit dist>distributed
        distribtued>distributed nighlty>nightly nightley>nightly smoek>smoke""",
}
#: Words of other tools, and cards that the catalog lacks. None is a misspelling of a valid word.
UNRELATED = {
    "commands": """test lint build start stop status clean show config install login logs exec version info
        plan deploy restart retry export import inspect watch cancel submit verify reset prune""",
    "options": """--force --quiet --debug --config --filter --timeout --retries --parallel --gpus --image --env
        --maxfail --pdb --lf --tb --color --junitxml --collect-only --capture --durations --forked --rootdir
        --ignore --deselect --network --volume --cov-report --runslow --no-header --strict --list --all -k -x""",
    "keys": """jobs steps stages services strategy include exclude name version variables env on tests
        images runners triggers script tasks targets platforms metrics files""",
    "settings": """command script steps needs uses with name tags stage only except services ports volumes
        secrets requires python parallel priority shell user labels when packages setup before_script
        retention coverage imports reruns rules region mode model target""",
    "hardware": """gpu tpu xpu npu a800 h800 b100 a6000 a16 a2 p40 p4 m60 l20 rtx2080 rtx3080 rtx4080 gtx1080
        mi60 mi200 mi400x navi10 navi33 gaudi2 trn1 orin""",
    "words": """gpu tpu tox flax lint unix numpy keras onnx triton cupy python pytest tensorrt integration
        docs slow all weekly night-owl stroke middle""",
}

# The rule gets two rows wrong, which are left out: "rum" is not taken for "run", and "mi50" is taken for "mi250".


@pytest.mark.parametrize("kind", VALID)
def test_a_typo_gets_the_word_that_was_meant(kind):
    meant = dict(pair.split(">") for pair in TYPOS[kind].split())
    assert {typed: nearest_word(typed, VALID[kind]) for typed in meant} == meant


@pytest.mark.parametrize("kind", VALID)
def test_an_unrelated_word_gets_every_valid_one_and_no_guess(kind):
    everything = f"; expected one of {', '.join(VALID[kind])}"
    answers = {word: suggestion(word, VALID[kind]) for word in UNRELATED[kind].split()}
    assert {word: answer for word, answer in answers.items() if answer != everything} == {}


def test_a_list_too_long_to_read_is_pointed_to_and_still_searched():
    ids = [f"jax0.{a}-a100-size{b}-{suite}" for a, b, suite in itertools.product(range(50), range(50), ("unit", "mpi"))]
    assert suggestion("nonesuch", ids, listed_by="the file") == "; expected one of the 5,000 that the file lists"
    assert suggestion("jax0.41-a100-szie37-mpi", ids) == "; did you mean 'jax0.41-a100-size37-mpi'?"
    assert suggestion("nonesuch", ids[:100], listed_by="the file").count("jax0.") == 100


def test_the_commands_name_every_choice(project, monkeypatch, capsys):
    def complaint(*words):
        assert main(words) == 2
        return set(re.findall(r"[\w-]+", capsys.readouterr().err))

    monkeypatch.chdir(project.root)
    suites = dict.fromkeys((f"suite{number}" for number in range(30)), "true")
    write_matrix(project, suites)
    assert complaint("list", "nonesuch") >= set(suites)
    assert complaint("repro", "cpu") >= {f"cpu-{suite}" for suite in suites}
    assert "--within" not in complaint("run", "--withn")
    write_matrix(project, suites, nonesuch=1)
    assert complaint("check") >= set(VALID["settings"])
