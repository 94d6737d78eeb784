"""Each selected jet's z. Shifts share all work on tracks with the nominal, where they can."""

import functools
from collections.abc import Sequence

import numpy as np

from jetsieve.inputs.events import ReadJets
from jetsieve.inputs.tracks import read_tracks, track_branches
from jetsieve.kernels.arrays import Integers, Mask
from jetsieve.kernels.association import Associated
from jetsieve.kernels.counts import Count
from jetsieve.kernels.device import count, length
from jetsieve.kernels.jagged import Lists, Spread, compact, gather
from jetsieve.kernels.tracks import baselines
from jetsieve.models.association.model import TRACK_FIELDS, AssociationModel
from jetsieve.models.dipz.typical import track_scales
from jetsieve.models.estimate import Estimate
from jetsieve.models.track_selection import are_finite
from jetsieve.models.z_model import ZModel, checked_estimates, select_tracks
from jetsieve.processors.loaded import Loaded
from jetsieve.processors.pileup_evaluation import TrackSummary

Selected = tuple[Loaded, ReadJets]
Estimated = tuple[Estimate, TrackSummary, Associated | None]


def estimate_jets(
    model: ZModel,
    association: AssociationModel | None,
    fields: Sequence[str],
    selected: Sequence[Selected],
) -> list[Estimated]:
    """Apply the model and the baselines, and add the tracks to the counts of the first.

    Args:
        model: Which gives the z.
        association: Which is applied too, if there is one.
        fields: Of the tracks, to be read.
        selected: The nominal chunk with its jets, and then the same under each shift.
    """
    nominal = selected[0][0]
    alike = [
        k for k, (loaded, _) in enumerate(selected) if _has_same_tracks(nominal, loaded, fields)
    ]
    groups = [alike, *([k] for k in range(len(selected)) if k not in alike)]
    found: dict[int, Estimated] = {}
    for group in groups:
        estimated = _together(model, association, fields, [selected[k] for k in group])
        found |= zip(group, estimated, strict=True)
    return [found[k] for k in range(len(selected))]


def _has_same_tracks(nominal: Loaded, loaded: Loaded, fields: Sequence[str]) -> bool:
    layout, pt = loaded.record.layout, loaded.record.layout.jets["pt"].branches
    angles = (layout.jets[name].branches for name in ("eta", "phi") if name in layout.jets)
    if loaded.changes(sum(angles, tuple(track_branches(layout, fields, "")))):
        return False
    # A jet's pT matters to the tracks only where it marks the jet as padding.
    return not loaded.changes(pt) or all(
        x.chunk.least(name) > 0 and not x.chunk.has_nan(name)
        for x in (nominal, loaded)
        for name in pt
    )


def _together(
    model: ZModel,
    association: AssociationModel | None,
    fields: Sequence[str],
    group: Sequence[Selected],
) -> list[Estimated]:
    """Work on every jet that any of the group selects, and give each its own of those."""
    loaded, first = group[0]
    layout, chosen = loaded.record.layout, first.chosen
    positions: list[Integers | None] = [None]
    if len(group) > 1:
        before, chosen = compact(functools.reduce(np.bitwise_or, (x.kept for _, x in group)))
        positions = [before.take(read.chosen) for _, read in group]

    given, lost = read_tracks(layout, first.rows, first.columns, chosen, fields)
    tracks, not_finite = select_tracks(model, given, first.columns["eta"].take(chosen))
    z_error = tracks["z_error"] if "z_error" in tracks.columns else np.ones_like(tracks["z"])
    simple, hardest = baselines(tracks.offsets, tracks["z"], z_error, tracks["pt"])
    multiplicity = np.diff(tracks.offsets).astype("f4")
    deta = gather(tracks["deta"], hardest) if "deta" in tracks.columns else 0 * multiplicity
    summary = TrackSummary(simple, multiplicity, deta, track_scales(tracks, hardest))
    first.counts["tracks_not_finite"] = lost + not_finite
    first.counts["tracks_selected"] = length(tracks["z"])
    if len(group) > 1:
        first.counts.update(_count_tracks(given, tracks, first.kept.take(chosen), lost))

    # The model runs again only where the jets' pT is another.
    differs = [own.changes(layout.jets["pt"].branches) for own, _ in group]
    runs = [0, *(k for k in range(1, len(group)) if differs[k])]
    inputs = [{x: group[k][1].columns[x].take(chosen) for x in ("pt", "eta")} for k in runs]
    estimates = dict(zip(runs, checked_estimates(model, inputs, tracks), strict=True))
    found = []
    for k, ((_, read), position) in enumerate(zip(group, positions, strict=True)):
        estimate, own_summary, associated = estimates.get(k, estimates[0]), summary, None
        if position is not None:
            estimate, own_summary = estimate.take(position), summary.take(position)
        if association is not None:
            own = Lists(tracks.offsets, {name: tracks[name] for name in TRACK_FIELDS})
            own = own if position is None else own.take(position)
            associated = association.apply(read.jets, own, read.most_jets)
        found.append((estimate, own_summary, associated))
    return found


def _count_tracks(given: Lists, tracks: Lists, is_own: Mask, lost: Count) -> dict[str, Count]:
    """Count only the tracks of those jets for which `is_own` is true."""
    single = {name: column.astype("f4", copy=False) for name, column in given.columns.items()}
    not_finite = ~are_finite(single, np) & Spread(given.offsets, given["z"])(is_own)
    return {
        "tracks_not_finite": lost + count(not_finite),
        "tracks_selected": count(Spread(tracks.offsets, tracks["z"])(is_own)),
    }
