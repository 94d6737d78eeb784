"""A layout in which a user's own columns stand in for branches."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, get_args

from jetsieve.errors import InputError
from jetsieve.inputs.chunk import as_branch
from jetsieve.inputs.layout import Column, JetField, Layout

_TRACK = "track_"


def with_jet_and_track_columns(
    layout: Layout, names: Collection[str], track_fields: Collection[str]
) -> Layout:
    """For the pile-up job. A column is named after a branch, or after the field that it is.

    `pt` is the jets' and `track_pt` the tracks'. A field that only tracks have, or that is among
    the model's `track_fields`, needs no prefix.
    """
    jet_fields = get_args(JetField)
    of_tracks = {*layout.tracks, *track_fields}
    _refuse_other_case(names, [*jet_fields, *of_tracks, *(_TRACK + x for x in of_tracks)])
    fields = _replaced(layout.model_dump(), {name: as_branch(name) for name in names})
    for name in names:
        if name in jet_fields:
            fields["jets"][name] = as_branch(name)
        elif name.startswith(_TRACK) or name in of_tracks:
            fields["tracks"][name.removeprefix(_TRACK)] = as_branch(name)
    if "true_z" in names:
        fields["matched"] = fields["matched_within"] = None
    if "z" in names and not {"sigma", "neg_log_sigma2"} & fields["jets"].keys():
        raise InputError("The column z is the jets', and needs a sigma. The tracks' is track_z.")
    return Layout(**fields)


def with_large_jet_columns(layout: Layout, names: Collection[str]) -> Layout:
    """For the decorrelation job. A column is named as a branch is, with or without the prefix."""
    prefix = layout.large_jet_prefix
    _refuse_other_case(names, ["pt", "mass", "eta", "label", "weight", *layout.large_jets])
    spellings: dict[str, str] = {}
    for name in names:
        short = name.removeprefix(prefix)
        # On NanoAOD, `mass` is the soft-drop mass and `FatJet_mass` another.
        for spelling in [name] if short in layout.large_jets else [short, prefix + short]:
            if spellings.setdefault(spelling, as_branch(name)) != as_branch(name):
                raise InputError(f"The columns {short} and {prefix}{short} are one. Keep one.")
    fields = _replaced(layout.model_dump(), spellings)
    for spelling, branch in spellings.items():
        quantity = spelling.removeprefix(prefix)
        earlier = layout.large_jets.get(spelling)
        unit_of = earlier.unit_of if earlier else quantity if quantity in ("pt", "mass") else None
        fields["large_jets"][spelling] = Column(branch=(branch,), unit_of=unit_of)
    return Layout(**fields)


def _replaced(fields: dict[str, Any], branches: Mapping[str, str]) -> dict[str, Any]:
    """Return a layout's fields with other branches in its columns, conditions and links."""

    def rename(part: Any, key: str = "") -> Any:
        if isinstance(part, dict):
            return {name: rename(value, name) for name, value in part.items()}
        if isinstance(part, tuple):
            return tuple(rename(item, key) for item in part)
        is_branch = isinstance(part, str) and key in (
            "branch",
            "over",
            "count",
            "jet",
            "track",
            "live",
        )
        return branches.get(part, part) if is_branch else part

    renamed: dict[str, Any] = rename(fields)
    return renamed


def _refuse_other_case(names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known and name.lower() in known:
            raise InputError(f"The column {name} would not replace {name.lower()}. Spell it so.")
