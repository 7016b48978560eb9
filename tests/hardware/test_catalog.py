import pytest

from orchestrator.errors import InputError, Place
from orchestrator.hardware.catalog import identify, load_catalog
from orchestrator.spec.model import HardwareEntry


@pytest.mark.parametrize(
    ("model", "name"),
    [
        ("NVIDIA A10", "a10"),
        ("NVIDIA A10G", "a10g"),
        ("NVIDIA A100 80GB PCIe", "a100"),
        ("A100-SXM4-40GB", "a100"),
        ("NVIDIA RTX A1000", None),
        ("NVIDIA RTX A4000", None),
        ("NVIDIA L4", "l4"),
        ("NVIDIA L40S", "l40s"),
        ("NVIDIA L40", None),
        ("Tesla T4", "t4"),
        ("NVIDIA T400", None),
        ("Tesla V100S-PCIE-32GB", "v100"),
        ("NVIDIA H200 NVL", "h200"),
        ("NVIDIA GH200 480GB", "gh200"),
        ("NVIDIA B200", "b200"),
        ("NVIDIA GB200", "gb200"),
        ("NVIDIA RTX PRO 6000 Blackwell Server Edition", "rtxpro6000"),
        ("NVIDIA RTX 6000 Ada Generation", None),
        ("", None),
    ],
)
def test_cards_are_known_by_whole_words(model, name):
    assert identify(load_catalog(), "nvidia", model) == name


def test_built_in_entries_are_complete_and_each_owns_its_names():
    catalog = load_catalog()
    assert load_catalog({name: HardwareEntry() for name in catalog}) == catalog
    for card in (hardware for hardware in catalog.values() if hardware.name != "cpu"):
        assert all((card.family, card.first_toolkit, card.cc or card.gfx, card.match)), card
        assert {identify(catalog, card.vendor, match) for match in card.match} == {card.name}
    assert (catalog["b200"].cc, catalog["a100"].first_toolkit) == ("10.0", "11.0")


def test_an_entry_inherits_everything_but_the_names_of_cards():
    catalog = load_catalog(
        {
            "second": HardwareEntry(like="lab", features=()),
            "lab": HardwareEntry(like="rtx4090", match=("RTX 4080",)),
        }
    )
    assert (catalog["lab"].cc, catalog["second"].family, catalog["second"].features) == ("8.9", "ada", ())
    assert identify(catalog, "nvidia", "NVIDIA GeForce RTX 4080") == "lab"
    assert identify(catalog, "nvidia", "NVIDIA GeForce RTX 4090") == "rtx4090"


def test_the_users_entry_wins_and_leaves_the_built_in_table_alone():
    catalog = load_catalog(
        {"big": HardwareEntry(like="a100", match=("A100 80GB",)), "t4": HardwareEntry(last_toolkit="12.9")}
    )
    assert identify(catalog, "nvidia", "NVIDIA A100 80GB PCIe") == "big"
    assert identify(catalog, "nvidia", "NVIDIA A100-PCIE-40GB") == "a100"
    assert (catalog["t4"].cc, catalog["t4"].last_toolkit, catalog["t4"].match) == ("7.5", "12.9", ("T4",))
    assert load_catalog()["t4"].last_toolkit is None


def test_every_bad_entry_is_reported_with_its_place():
    entries = {
        "typo": ({"like": "a1OO"}, "did you mean 'a100'"),
        "bare": ({}, "or give its `vendor`"),
        "sm": ({"like": "a100", "cc": "80"}, "such as 8.9"),
        "mixed": ({"like": "a100", "gfx": "gfx942"}, "`gfx` is for vendor amd"),
        "turned": ({"like": "a100", "vendor": "amd"}, "that of 'a100' is nvidia"),
        "greedy": ({"like": "a100", "match": ("*",)}, "expected words of the model"),
        "a/b": ({"like": "a100"}, "a name is made of"),
        "cpu": ({"like": "a100"}, "reserved for the CPU"),
        "hen": ({"like": "egg"}, "hen -> egg -> hen"),
        "egg": ({"like": "hen"}, "egg -> hen -> egg"),
    }
    with pytest.raises(InputError) as caught:
        load_catalog({name: HardwareEntry(**fields, place=Place(name, 1)) for name, (fields, _) in entries.items()})
    found = {problem.place.file: problem.message for problem in caught.value.problems}
    for name, (_, words) in entries.items():
        assert words in found[name]


@pytest.mark.parametrize(
    ("fields", "family", "features"),
    [
        ({"vendor": "nvidia", "cc": "12.1"}, "blackwell", "bf16 tf32 fp8 fp4"),
        ({"vendor": "nvidia", "cc": "8.7"}, "ampere", "bf16 tf32"),
        ({"vendor": "nvidia", "cc": "6.1"}, "pascal", ""),
        ({"vendor": "nvidia", "cc": "11.0"}, None, "bf16 tf32 fp8 fp4"),
        ({"like": "a100", "cc": "8.9"}, "ada", "bf16 tf32 fp8"),
        ({"vendor": "nvidia", "cc": "9.0", "features": ("bf16",)}, "hopper", "bf16"),
        ({"vendor": "amd", "gfx": "gfx942"}, "cdna", "bf16 tf32 fp8"),
        ({"vendor": "amd", "gfx": "gfx1151"}, "navi", "bf16"),
        ({"vendor": "amd", "gfx": "gfx906"}, None, ""),
    ],
)
def test_a_card_outside_the_catalog_has_what_its_architecture_implies(fields, family, features):
    card = load_catalog({"lab": HardwareEntry(**fields)})["lab"]
    assert (card.family, " ".join(card.features)) == (family, features)
