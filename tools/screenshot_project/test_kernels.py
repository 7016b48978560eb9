"""No kernel runs here. The stand-in for one refuses bfloat16 before Ampere, as the real ones do."""

import os


def dot(left: list[float], right: list[float]) -> float:
    capability = os.environ.get("MATRIX_CC")
    if os.environ["DTYPE"] == "bf16" and capability and float(capability) < 8.0:
        raise NotImplementedError("the matmul kernel has no bfloat16 version for this GPU")
    return sum(a * b for a, b in zip(left, right, strict=True))


def test_matmul() -> None:
    assert dot([1, 2], [3, 4]) == 11
