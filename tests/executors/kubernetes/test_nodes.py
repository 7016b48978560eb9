"""Hardware by the labels that vendors and clouds use."""

import pytest

from orchestrator.executors.kubernetes.cluster.nodes import Node, selectors_for
from orchestrator.hardware.catalog import load_catalog

PRODUCT, GKE = "nvidia.com/gpu.product", "cloud.google.com/gke-accelerator"
LABELS = [
    {PRODUCT: "NVIDIA-A100-SXM4-80GB", GKE: "nvidia-a100-80gb"},
    {PRODUCT: "A100-SXM4-40GB-MIG-1g.5gb", GKE: "nvidia-tesla-a100"},
    {PRODUCT: "Tesla-T4-SHARED"},
    {PRODUCT: "NVIDIA-GH200-480GB"},
    {GKE: "nvidia-l4"},
    {"karpenter.k8s.aws/instance-gpu-name": "a10g"},
    {"gpu.nvidia.com/class": "H100SXM-80"},
    {"amd.com/gpu.device-id": "74a1"},
    {"amd.com/gpu.product-name": "AMD_Instinct_MI300X_OAM"},
    {},
]


def selectors(name, **options):
    catalog = load_catalog()
    return selectors_for(catalog[name], catalog, [Node(labels, {}) for labels in LABELS], **options)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("a100", ["NVIDIA-A100-SXM4-80GB"]),
        ("l4", ["nvidia-l4"]),
        ("a10g", ["a10g"]),
        ("h100", ["H100SXM-80"]),
        ("mi300x", ["74a1", "AMD_Instinct_MI300X_OAM"]),
        ("a10", []),
        ("h200", []),
        ("t4", []),
        ("mi300a", []),
    ],
)
def test_only_whole_cards_of_that_kind_are_chosen(name, values):
    assert [value for each in selectors(name, slices_serve=False) for [value] in each.values()] == values


def test_slices_serve_a_cell_that_names_its_resource():
    assert selectors("t4", slices_serve=True) == [{PRODUCT: ("Tesla-T4-SHARED",)}]
