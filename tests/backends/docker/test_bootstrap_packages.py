"""What the bootstrap image is asked to hold. The image itself is made once per machine, so it may be older."""

import os

import pytest

from orchestrator.backends.docker import layout
from orchestrator.backends.docker.building.bootstrap import bootstrap
from orchestrator.errors import MachineError


@pytest.mark.usefixtures("base_image")
def test_it_has_the_headers_that_an_extension_needs(project, monkeypatch):
    project.write("mmdebstrap", '#!/bin/sh\necho "$@"\nexit 25\n').chmod(0o755)
    monkeypatch.setattr(layout, "BOOTSTRAP_IMAGE", "hwmatrix-never-made:bookworm")
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("PATH", ".", prepend=os.pathsep)
    output = []
    with pytest.raises(MachineError, match="mmdebstrap failed with exit code 25"):
        bootstrap(output.append)
    assert b",libpython3-dev," in b"".join(output)
