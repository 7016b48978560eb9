"""The keys for compiled projects and monorepos keep their meaning."""

from pathlib import Path

from orchestrator.project import open_project


def test_their_meaning():
    [cell] = open_project(Path(__file__).parent / "data" / "release-2-monorepo").select().cells
    settings = cell.settings
    assert (settings.source.root, settings.workdir) == ("../..", "libs/core")
    assert settings.install_from == ("libs/core/csrc", "!*.md")
    assert settings.cache == 2 << 30
    assert settings.env["JOB"].forwarded == "CI_JOB_NAME"
    assert (settings.canary, settings.min_tests) == (("./device_query",), 20)
