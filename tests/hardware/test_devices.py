import pytest

from orchestrator.hardware.catalog import load_catalog
from orchestrator.hardware.devices import (
    placeholder_gpus,
    process_devices,
)
from orchestrator.hardware.drivers import driver_problem
from orchestrator.hardware.model import Gpu

NVIDIA = [Gpu(id=id, hardware="a100", vendor="nvidia") for id in ("GPU-a", "GPU-b")]


@pytest.mark.parametrize("vendor", ["cpu", "nvidia", "amd"])
def test_a_cell_with_no_gpu_sees_none(vendor):
    env = process_devices(vendor, ())
    assert env["CUDA_VISIBLE_DEVICES"] == env["ROCR_VISIBLE_DEVICES"] == ""


def test_a_process_gets_amd_gpus_by_index():
    gpu = Gpu(id="x", hardware="mi300x", vendor="amd", render="/dev/dri/renderD136", index=4)
    env = process_devices("amd", [gpu])
    assert (env["ROCR_VISIBLE_DEVICES"], env["CUDA_VISIBLE_DEVICES"], env["HIP_VISIBLE_DEVICES"]) == ("4", None, None)


def test_a_process_gets_nvidia_gpus_by_uuid_and_no_amd_gpu():
    env = process_devices("nvidia", NVIDIA)
    assert (env["CUDA_VISIBLE_DEVICES"], env["ROCR_VISIBLE_DEVICES"]) == ("GPU-a,GPU-b", "")


def test_placeholders_count_from_zero_and_need_no_device():
    catalog = load_catalog()
    assert [gpu.id for gpu in placeholder_gpus(catalog["a100"], 2)] == ["0", "1"]
    assert [len(placeholder_gpus(catalog["a100"], count)) for count in (0, 0.25, "all")] == [0, 1, 1]
    assert placeholder_gpus(catalog["cpu"], 1) == ()
    assert [gpu.render for gpu in placeholder_gpus(catalog["mi300x"], 2)] == [
        "/dev/dri/renderD128",
        "/dev/dri/renderD129",
    ]


@pytest.mark.parametrize(
    ("minimum", "driver", "too_old"),
    [
        ("580", "570.86.15", True),
        ("580", "580.65.06", False),
        ("525.60.13", "525.105.17", False),
        ("525.60.13", "525.60.11", True),
        (None, "470.1", False),
        ("580", None, False),
    ],
)
def test_drivers_compare_as_numbers(minimum, driver, too_old):
    problem = driver_problem(minimum, Gpu(id="GPU-a", hardware="a100", vendor="nvidia", driver=driver))
    assert f"needs driver {minimum} or later, and GPU-a has {driver}" in problem if too_old else problem is None
