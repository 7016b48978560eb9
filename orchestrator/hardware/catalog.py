"""The kinds of hardware: the built-in table, the user's additions, and which of them a card is."""

import re
from collections.abc import Collection, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import yaml

from orchestrator.errors import InputError, Problem, suggestion
from orchestrator.hardware.model import Hardware, Vendor

if TYPE_CHECKING:
    from orchestrator.spec.model import HardwareEntry

_TOOLKIT = (r"\d+(\.\d+){0,2}", "a version such as 12.8")
_FORMS = {
    "cc": (r"\d{1,2}\.\d", "a compute capability such as 8.9"),
    "gfx": (r"gfx[0-9a-f]{3,4}", "a target such as gfx942"),
    "first_toolkit": _TOOLKIT,
    "last_toolkit": _TOOLKIT,
    "driver": (r"\d{3,4}(\.\d{1,4}){0,2}", "a driver's version such as 535 or 535.216.03"),
}
_VENDOR_FIELDS = {"cc": "nvidia", "driver": "nvidia", "gfx": "amd"}
_MAX_LIKE_DEPTH = 100


def load_catalog(additions: Mapping[str, "HardwareEntry"] = {}) -> dict[str, Hardware]:
    """The user's entries come last. One with a built-in name and no `like` amends the built-in entry."""
    additions = {as_spelt(name, _built_in()): entry for name, entry in additions.items()}
    catalog = {name: hardware for name, hardware in _built_in().items() if name not in additions}
    problems: list[Problem] = []
    for name, entry in additions.items():
        try:
            catalog[name] = _resolve(name, additions)
        except InputError as error:
            problems += error.problems
        else:
            problems += (Problem(f"hardware '{name}': {text}", entry.place) for text in _mistakes(catalog[name]))
    if problems:
        raise InputError(*problems)
    return catalog


def as_spelt(name: str, known: Collection[str]) -> str:
    """People write A100."""
    return name if name in known else next((each for each in known if each.lower() == name.lower()), name)


def identify(catalog: Mapping[str, Hardware], vendor: Vendor, model: str) -> str | None:
    """The last entry that matches, so that the user's win. Whole words only: an A10 is not an A100."""
    words = _words(model)
    for hardware in reversed(list(catalog.values())):
        if hardware.vendor == vendor and any(_words(match) in words for match in hardware.match):
            return hardware.name
    return None


@cache
def _built_in() -> dict[str, Hardware]:
    text = Path(__file__).with_name("catalog.yaml").read_bytes()
    vendors = yaml.load(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    return {
        name: msgspec.convert({"name": name, "vendor": vendor, **fields}, Hardware)
        for vendor, entries in vendors.items()
        for name, fields in entries.items()
    }


def _resolve(name: str, additions: Mapping[str, "HardwareEntry"], heirs: tuple[str, ...] = ()) -> Hardware:
    entry = additions[name]

    def refuse(text: str) -> InputError:
        return InputError(Problem(f"hardware '{name}': {text}", entry.place))

    if name in heirs:
        raise refuse(f"`like` goes round in a circle ({' -> '.join((*heirs[heirs.index(name) :], name))})")
    if len(heirs) > _MAX_LIKE_DEPTH:
        message = f"hardware: `like` leads through more than the limit of {_MAX_LIKE_DEPTH} entries; shorten the chain"
        raise InputError(Problem(message, additions[heirs[0]].place))
    like = as_spelt(entry.like or name, [*_built_in(), *additions])
    if like != name and like in additions:
        base = _resolve(like, additions, (*heirs, name))
    elif like in _built_in():
        base = _built_in()[like]
    elif entry.like:
        known = [other for other in (*_built_in(), *additions) if other != name]
        raise refuse(f"unknown hardware '{like}' in `like`{suggestion(like, known)}")
    elif entry.vendor is None:
        raise refuse("say which card it is `like`, or give its `vendor`")
    else:
        base = Hardware(name=name, vendor=entry.vendor)
    if entry.vendor not in (None, base.vendor):
        raise refuse(f"its vendor is {entry.vendor}, but that of '{like}' is {base.vendor}")
    given = {field: value for field in Hardware.__struct_fields__ if (value := getattr(entry, field, None)) is not None}
    # Inheriting `match` would take the other entry's cards away from it.
    match = _built_in()[name].match if name in _built_in() else ()
    return msgspec.structs.replace(base, **{"name": name, "match": match, **_implied(base, given), **given})


def _implied(base: Hardware, given: Mapping[str, object]) -> dict[str, object]:
    """What follows from a compute capability or a gfx target that is not that of the entry's base."""
    cc, gfx = str(given.get("cc") or ""), str(given.get("gfx") or "")
    cards = [card for card in _built_in().values() if card.vendor == base.vendor]
    kin: list[Hardware] = []
    if re.fullmatch(_FORMS["cc"][0], cc) and cc != base.cc:
        older = [card for card in cards if card.cc and float(card.cc) <= float(cc)]
        kin = sorted(older, key=lambda card: float(card.cc or 0))
    elif gfx and gfx != base.gfx and "family" not in given:
        # The digits before the last two are the generation. That of Instinct cards says too little.
        kin = [card for card in cards if card.gfx == gfx or (len(gfx) == 7 and (card.gfx or "")[:-2] == gfx[:-2])]
    if not kin:
        return {}
    nearest = kin[-1]
    implied: dict[str, object] = {"features": nearest.features}
    if not cc or int(float(cc)) == int(float(nearest.cc or 0)):
        implied["family"] = nearest.family
    return implied


def _mistakes(hardware: Hardware) -> Iterator[str]:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]*", hardware.name):
        yield "a name is made of letters, digits, '.', '_' and '-'"
    if hardware.name == "cpu" and hardware.vendor != "cpu":
        yield "this name is reserved for the CPU; give the card another"
    for field, (form, example) in _FORMS.items():
        value = getattr(hardware, field)
        if value is not None and not re.fullmatch(form, value):
            yield f"`{field}` is '{value}'; expected {example}"
    for field, vendor in _VENDOR_FIELDS.items():
        if hardware.vendor != vendor and getattr(hardware, field) is not None:
            yield f"`{field}` is for vendor {vendor}, not {hardware.vendor}"
    for match in hardware.match:
        if not _words(match).strip():
            yield f"`match` is '{match}'; expected words of the model that 'hwmatrix doctor' prints"


def _words(text: str) -> str:
    return f" {' '.join(re.findall(r'[a-z0-9]+', text.lower()))} "
