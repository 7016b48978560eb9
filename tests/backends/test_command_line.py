import subprocess

import pytest

from orchestrator.backends.command_line import Places, launch
from orchestrator.backends.job import Environment, Job


@pytest.mark.parametrize(
    ("command", "printed"),
    [
        ("echo a # it's a note", "a -k b"),
        ("# first\necho a  # one\n# two\n\n", "a -k b"),
        ("echo a#b '# c' \" # d\" \\ #e", "a#b # c  # d  #e -k b"),
        ("line='a # b'; echo ${line%% #*}", "a -k b"),
        ('echo "$(echo a | sed "s/ #.*//")"', "a -k b"),
        ("echo $# ${#HWMATRIX_UNSET}", "0 0 -k b"),
    ],
)
def test_arguments_end_the_last_command_and_not_its_comment(command, printed):
    job = Job(cell="c", environment=Environment(name="", id=""), commands=(command,), args=("-k", "b"))
    words = launch(job, Places(agent="", source="", out=""), in_container=True).words
    assert subprocess.check_output(["bash", "-c", words[-1]], text=True) == f"{printed}\n"
