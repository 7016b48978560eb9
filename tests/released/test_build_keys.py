"""The keys that steer a row's build keep their meaning. Change neither the files nor what is expected of them."""

from pathlib import Path

from orchestrator.project import open_project


def test_the_keys_for_drivers_and_builds():
    cpu, gpu, amd = open_project(Path(__file__).parent / "data" / "release-2-builds").select().cells
    assert (cpu.builds[0].hosts, gpu.builds[0].hosts) == (("x86_64",), ())
    assert (gpu.id, gpu.toolkit) == ("gadget1.0.0-a100-unit", "12.6")
    assert (amd.python, amd.builds[0].preferred) == ("3.12", ("runtime==7.1.*",))
    assert gpu.builds[0].companions == ("gadget-vision",)
