"""Each jet's tracks, with the fields of the event record."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, get_args

import numpy as np

from jetsieve.errors import InputError
from jetsieve.inputs.columns import Collection
from jetsieve.inputs.layout import Column, Layout, TrackField
from jetsieve.inputs.linking import link_tracks
from jetsieve.inputs.physical import checked
from jetsieve.kernels.arrays import Floats, Integers, Mask
from jetsieve.kernels.cone import group_by_owner, nearest_jet, wrap_phi
from jetsieve.kernels.counts import Count
from jetsieve.kernels.device import count, first_true
from jetsieve.kernels.jagged import Lists, Spread, gather, select_in_lists, take_lists

TRACK_FIELDS = ("z", "z_error", "pt", "deta", "dphi", "d0", "chi2", "ndof", "q_over_p")
MAX_TRACKS = 5_000
"""Tracks in a jet. At a pile-up of 200 a jet has under 200."""


def _q_over_p(charge: Floats, pt: Floats, eta: Floats) -> Floats:
    # NumPy's cosh is several times slower than its exp.
    momentum: Floats = np.exp(eta)
    momentum += 1 / momentum
    momentum *= pt
    return 2 * charge / momentum


def _good_hits(
    hits: Floats, holes: Floats, pixel_holes: Floats, pixel_shared: Floats, strip_shared: Floats
) -> Floats:
    """Athena's loose202102 cuts. It halves the strips' shared hits as whole numbers."""
    is_good = (
        (hits >= 7) & (holes <= 2) & (pixel_holes <= 1) & (pixel_shared + strip_shared // 2 <= 1)
    )
    return is_good.astype(np.float32)


_HIT_COUNTS = ("silicon_hits", "silicon_holes", "pixel_holes", "pixel_shared", "strip_shared")
_DERIVED: dict[str, tuple[tuple[str, ...], Callable[..., Floats]]] = {
    "z_error": (("z_variance",), np.sqrt),
    "eta": (("theta",), lambda theta: -np.log(np.tan(theta / 2))),
    "pt": (("theta", "q_over_p"), lambda theta, q_over_p: np.sin(theta) / np.abs(q_over_p)),
    "q_over_p": (("charge", "pt", "eta"), _q_over_p),
    "good_hits": (_HIT_COUNTS, _good_hits),
    "deta": (("eta", "jet.eta"), np.subtract),
    "dphi": (("phi", "jet.phi"), lambda phi, jet_phi: wrap_phi(phi - jet_phi)),
}
"""How to make a field that a layout does not name, and from what."""


def ingredients(layout: Layout, field: str, making: Sequence[str] = ()) -> set[str] | None:
    """The layout's track columns that go into `field`, or None if it cannot be made."""
    if field.startswith("jet."):
        return set() if field[4:] in layout.jets else None
    if field in layout.tracks:
        return {field}
    if field not in _DERIVED or field in making:
        return None
    parts = [ingredients(layout, part, [*making, field]) for part in _DERIVED[field][0]]
    return None if None in parts else {name for part in parts for name in part or ()}


def available_fields(layout: Layout) -> list[str]:
    """The fields of the event record that the layout's tracks have, or that can be made."""
    further = [field for field in layout.tracks if field not in get_args(TrackField)]
    return [
        field
        for field in (*TRACK_FIELDS, "good_hits", *further)
        if ingredients(layout, field) is not None
    ]


def _marks_padding(layout: Layout) -> list[Column]:
    """The column that is zero only in an empty slot, if the layout has one."""
    return [layout.tracks[name] for name in ("pt", "theta") if name in layout.tracks][:1]


def track_branches(layout: Layout, fields: Iterable[str], path: str) -> list[str]:
    """The branches to read for `fields`. Refuses a layout that cannot give them all."""
    if not layout.tracks or layout.link is None:
        use = "Plain NanoAOD does not store them: use" if layout.name == "nanoaod" else "Use"
        raise InputError(
            f"{path} has no tracks, and DIPz needs each track's z. {use} a file with "
            "PFCands_dz (PFNano, BTV nano), or describe your own branches with --layout FILE."
        )
    fields = list(fields)
    if layout.link.by == "cone":
        fields += ["eta", "phi"]
    lacking = [field for field in fields if ingredients(layout, field) is None]
    if lacking:
        raise InputError(
            f"{path} (layout {layout.name}) does not give the tracks' {', '.join(lacking)}. "
            "Name the branches in a layout of your own, or use a model that does without them: "
            "the default one needs only z, z_error, pt, deta and dphi."
        )
    needed = {name for field in fields for name in ingredients(layout, field) or ()}
    columns = [c for name, c in layout.tracks.items() if name in needed or c.missing]
    columns += _marks_padding(layout)
    branches = [branch for column in columns for branch in column.branches]
    return [*branches, *layout.link.branches, *(c.branch for c in layout.keep_tracks)]


def read_tracks(
    layout: Layout,
    jets: Collection,
    jet_columns: Mapping[str, Floats],
    chosen: Integers,
    fields: Sequence[str],
) -> tuple[Lists, Count]:
    """Return the tracks of the `chosen` flat jets, and the number with no finite direction.

    `jet_columns` holds all jets, since a track belongs to its nearest one, selected or not.
    They are NaN for padding.
    """
    assert layout.link
    chunk = jets.chunk
    branches = track_branches(layout, fields, chunk.source.path)
    own = [branch for branch in branches if branch not in layout.link.branches]
    deepest = max(own, key=lambda branch: len(chunk.unpacked(branch)[0]))
    tracks = Collection(chunk, deepest, jets.device)
    usable = _usable(layout, tracks)

    lost: Count = 0
    linked: Integers | None
    if layout.link.by == "cone" and len(tracks.levels) == 1:
        row_offsets, rows = tracks.offsets, jets.device.arange(len(tracks))
        if usable is not None:
            row_offsets, rows = select_in_lists(tracks.offsets, usable)
        eta, phi = (_make(field, layout, tracks, rows, {}) for field in ("eta", "phi"))
        lost = count(~np.isfinite(eta + phi))
        directions = jet_columns["eta"], jet_columns["phi"]
        owner = nearest_jet(jets.offsets, *directions, row_offsets, eta, phi, layout.link.radius)
        offsets, order = group_by_owner(row_offsets, owner, jets.offsets, len(jets))
        linked, usable = rows.take(order), None
    else:
        empty_jets = jets.empty(layout.jets["pt"])
        empty_tracks = next(map(tracks.empty, _marks_padding(layout)), None)
        offsets, linked = link_tracks(layout.link, jets, tracks, "tracks", empty_jets, empty_tracks)

    offsets, index = take_lists(offsets, chosen, len(tracks if linked is None else linked))
    if linked is not None:
        index = linked.take(index)
    if usable is not None:
        offsets, kept = select_in_lists(offsets, usable.take(index))
        index = index.take(kept)
    counts = np.diff(offsets)
    if (jet := first_true(counts > MAX_TRACKS)) is not None:
        raise chunk.error(
            f"a jet has {counts[jet]} tracks, and the limit is {MAX_TRACKS}",
            jets.event_of(chosen[jet]),
            "Check the layout's link.",
        )
    spread = Spread(offsets, index)
    angles = (name for name in ("eta", "phi") if name in jet_columns)
    made = {f"jet.{name}": spread(jet_columns[name].take(chosen)) for name in angles}
    columns = {field: _make(field, layout, tracks, index, made) for field in fields}
    return Lists(offsets, columns), lost


def _usable(layout: Layout, tracks: Collection) -> Mask | None:
    """The tracks that meet the conditions, and are neither padding nor marked as missing."""
    unusable = [
        *map(tracks.missing, layout.tracks.values()),
        *map(tracks.padding, _marks_padding(layout)),
    ]
    masks = [tracks.holds(condition) for condition in layout.keep_tracks]
    masks += [~mask for mask in unusable if mask is not None]
    return functools.reduce(np.logical_and, masks) if masks else None


def _make(
    field: str, layout: Layout, tracks: Collection, index: Integers, made: dict[str, Any]
) -> Floats:
    """Return a field of the tracks at `index`. `made` keeps it, for the fields made from it."""
    if field not in made and field in layout.tracks:
        column, scale = layout.tracks[field], layout.scale(field)
        flat = gather(tracks.column(column, scale), index)
        made[field] = checked(field, flat, tracks.refusal(column, index), scale * column.times)
    elif field not in made:
        parts, formula = _DERIVED[field]
        with np.errstate(all="ignore"):
            made[field] = formula(*(_make(part, layout, tracks, index, made) for part in parts))
    values: Floats = made[field]
    return values
