"""A job's variables: hwmatrix's own, under what the matrix file says."""

from collections.abc import Mapping

from msgspec.structs import replace

from orchestrator.plan.cell import EnvChange


def overlaid(ours: Mapping[str, str], written: Mapping[str, EnvChange]) -> dict[str, EnvChange]:
    """A change that only edits words applies to our value, where there is one, and otherwise to the image's."""
    changes = {name: EnvChange(value=value) for name, value in ours.items()}
    for name, change in written.items():
        edits_ours = name in ours and change.value is None and not change.unset
        changes[name] = replace(change, value=ours[name]) if edits_ours else change
    return changes
