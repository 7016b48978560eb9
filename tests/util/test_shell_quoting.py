"""A template's value stays text wherever it stands, by the word of real shells."""

import json
import subprocess

import pytest
from support import needs
from support.matrices import cells

from orchestrator.backends.command_line import Places, launch
from orchestrator.backends.job import Environment, Job
from orchestrator.errors import InputError
from orchestrator.util.shell_quoting import Slot

VALUES = ["plain", "", "-O2  -g *", "$(echo ran) `echo ran` $HOME", 'it\'s "so"', "a\\ \\\\ \\n \\", "a\nb}) #;c"]
#: Each prints the value, which stands at the @, in square brackets.
PLACES = [
    "printf '[%s]' @",
    "printf %s '[@]'",
    'printf %s "[@]"',
    'printf %s "it\'s" >/dev/null; printf %s \\[@\\]',
    ": \\' \\\" '\\'; printf %s \"[@]\"",
    "# it's @\nprintf '[%s]' @",
    "x=a; : ${x%% #*} a#b; printf '[%s]' @",
    "printf %s \"$(printf '[%s]' @)\"",
    'printf %s "$(printf %s "[@]")"',
    'printf %s "$(:)[@]"',
    "printf %s \"$(case a in a) printf '[%s]' @;; esac)\"",
    "x=`printf '[%s]' @`; printf %s \"$x\"",
    'x=`printf %s "[@]"`; printf %s "$x"',
    'printf %s "[${UNSET:-@}]"',
    "x=${UNSET:-@}; printf '[%s]' \"$x\"",
    ": $(((1 << 2) + 1))\nprintf '[%s]' @",
    "cat <<END\n[@]\nEND",
    "cat <<-'END' # it's\n[@]\n\tEND",
    "cat <<END\n$(printf '[%s]' @)\nEND",
    ": <<A <<\\B\nit's\nA\n\"\nB\nprintf '[%s]' @",
    "sh -c 'printf \"[%s]\" @'",
    'sh -e -c "printf %s \\"[@]\\""',
]
OF_BASH = ["printf %s $'[@]'", ": $'\\''; cat <<< \"[@]\""]


@pytest.mark.parametrize(
    ("shell", "place"), [*(("dash", place) for place in PLACES), *(("bash", place) for place in PLACES + OF_BASH)]
)
def test_a_value_arrives_as_it_was_written(tmp_path, shell, place):
    pieces = place.split("@")
    slots = [Slot("x".join(pieces[:end])) for end in range(1, len(pieces))]
    for value in VALUES:
        command = pieces[0] + "".join(slot.text(value) + after for slot, after in zip(slots, pieces[1:], strict=True))
        done = subprocess.run([needs.program(shell), "-c", command], cwd=tmp_path, capture_output=True, text=True)
        assert (done.stdout.rstrip("\n"), done.stderr) == (f"[{value}]", ""), command


def test_a_value_cannot_end_its_document():
    with pytest.raises(InputError, match="ends its document"):
        Slot("cat <<END\n").text("a\nEND\nb")


def test_facts_paths_and_arguments_are_all_filled_in_to_suit_their_quotes(tmp_path):
    run = """printf '[%s]' "F={{flags}}" '{{source}}/a' "{{out}}" {{args}} "{{args}}" """
    [cell] = cells(tmp_path, json.dumps({"matrix": {"flags": "-O2 $(x)"}, "suites": {"unit": run}}))
    job = Job(cell="", environment=Environment(name="", id=""), commands=cell.settings.run, args=("-k", "a b"))
    command = launch(job, Places(agent="", source="/it's", out="/$o t"), in_container=False).words[-1]
    printed = subprocess.run(["sh", "-c", command], capture_output=True, text=True, check=True).stdout
    assert printed == "[F=-O2 $(x)][/it's/a][/$o t][-k][a b][-k 'a b']"
