"""The event record: events hold `jets`, and jets hold `tracks`, in mm and GeV."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np

from jetsieve.errors import InputError
from jetsieve.inputs.chunk import Chunk
from jetsieve.inputs.columns import Collection, unpack
from jetsieve.inputs.fileset import split_tree
from jetsieve.inputs.layout import Layout, layout_for, load_layout
from jetsieve.inputs.selection import JetSelection
from jetsieve.inputs.sources.opening import open_source
from jetsieve.inputs.tracks import available_fields, read_tracks, track_branches
from jetsieve.kernels.compile import Array
from jetsieve.kernels.jagged import join, parents, record, split, values

MAX_JETS = 1_000
"""Jets in an event. At a pile-up of 200 an event has under 100."""


def read(
    path: str | Path,
    layout: str | Path | Layout | None = None,
    *,
    entry_start: int | None = None,
    entry_stop: int | None = None,
    **selection: Any,
) -> ak.Array:
    """Read a file into the event record, with its jets selected and in falling pT.

    `selection` may set `min_pt` (20 GeV) and `max_eta` (2.4). Events have `weight` and, where the
    file does, `event`, `run`, `luminosity_block` and `pileup`. Each jet's `index` is its position
    in the file's own collection, and its `true_z` is NaN where it is not known.
    """
    given = load_layout(layout) if layout else None
    file, tree = split_tree(str(path))
    with closing(open_source(file, tree or (given and given.tree) or None)) as source:
        fitted = layout_for(source, given)
        start, stop, _ = slice(entry_start, entry_stop).indices(source.entries)
        chunk = Chunk(source, start, max(start, stop))
        fields = available_fields(fitted) if fitted.tracks or "z" not in fitted.jets else None
        jets, _ = read_jets(chunk, fitted, JetSelection(**selection), fields)
        return record({**read_event_columns(chunk, fitted), "jets": jets}, len(chunk))


def read_event_columns(chunk: Chunk, layout: Layout) -> dict[str, Array]:
    """Return the columns with one value an event. Without generator weights, `weight` is 1."""
    chunk.load(branch for column in layout.events.values() for branch in column.branches)
    rows = Collection(chunk)
    columns: dict[str, Array] = {name: rows.column(c) for name, c in layout.events.items()}
    columns["weight"] = columns.get("weight", np.ones(len(chunk))).astype(np.float64)
    if (broken := ~np.isfinite(columns["weight"])).any():
        cure = "No sum of weights can include it: repair the file, or leave it out."
        raise chunk.error("the event's weight is not finite", int(broken.argmax()), cure)
    return columns


def jet_branches(layout: Layout, track_fields: Sequence[str] | None, path: str) -> list[str]:
    """The branches that `read_jets` needs. Refuses a layout that cannot give `track_fields`."""
    branches = [] if track_fields is None else track_branches(layout, track_fields, path)
    if not layout.jets:
        raise InputError(f"{path} (layout {layout.name}) has no small-radius jets.")
    if layout.matched and "true_z" in layout.jets:
        branches.append(layout.matched.branch)
    return [*(branch for column in layout.jets.values() for branch in column.branches), *branches]


def read_jets(
    chunk: Chunk,
    layout: Layout,
    selection: JetSelection,
    track_fields: Sequence[str] | None,
    mask: Any = None,
) -> tuple[ak.Array, dict[str, int]]:
    """Return the events' selected jets with their tracks, and counts of what was left out.

    `mask` is a further selection, with one value for each event or for each jet in the file.
    """
    chunk.load(jet_branches(layout, track_fields, chunk.source.path))
    jets = Collection(chunk, layout.jets["pt"].branch[0])
    if len(jets.levels) != 1:
        raise chunk.error(f"{layout.jets['pt'].branch[0]} is not one list of jets for each event")
    sizes = np.diff(jets.offsets)
    if sizes.max(initial=0) > MAX_JETS:
        problem = f"the event has {sizes.max()} jets, and the limit is {MAX_JETS}"
        raise chunk.error(problem, int(sizes.argmax()), "Check the layout's jet branches.")
    columns: dict[str, Array] = {
        name: jets.column(column, layout.scale(name)).astype(np.float32, copy=False)
        for name, column in layout.jets.items()
    }
    if "neg_log_sigma2" in columns:
        unit = layout.scale("z") * layout.jets["z"].times
        columns["sigma"] = unit * np.exp(-0.5 * columns.pop("neg_log_sigma2"))
    if layout.matched and "true_z" in columns:
        columns["true_z"] = np.where(jets.holds(layout.matched), columns["true_z"], np.nan)

    finite = np.isfinite(
        sum(columns[k] for k in ("pt", "eta", "phi", "z", "sigma") if k in columns)
    )
    if "sigma" in columns:
        finite &= columns["sigma"] > 0
    counts = {
        "jets_read": len(jets),
        "jets_not_finite": int(np.count_nonzero(~finite)),
        "jets_above_1_gev": int(np.count_nonzero(columns["pt"] > 1)),
    }
    if mask is not None:
        finite &= jets.fit("the selection", *unpack(ak.Array(mask), "the selection"))
    offsets, chosen = selection.apply(jets.offsets, columns["pt"], columns["eta"], finite)
    fields = {name: column.take(chosen) for name, column in columns.items()}
    fields["index"] = chosen - np.repeat(jets.offsets[:-1], np.diff(offsets))
    if track_fields is not None:
        tracks, counts["tracks_not_finite"] = read_tracks(
            layout, jets, columns, chosen, track_fields
        )
        fields["tracks"] = join(tracks.offsets, record(tracks.columns, int(tracks.offsets[-1])))
    return join(offsets, record(fields, len(chosen))), counts


def jets(
    *, pt: Any, eta: Any, tracks: Any, min_pt: float = 20.0, max_eta: float = 2.4, **more: Any
) -> ak.Array:
    """Make the record's `jets` from your own arrays: selected and in falling pT, as `read` does.

    `pt` (GeV), `eta` and any `more` fields are events × jets. `tracks` is events × jets × tracks,
    as records or a dict of arrays; the default model needs `z` and `z_error` (mm), `pt`, `deta`
    and `dphi` (track minus jet). Each jet's `index` is its position in the arrays given.
    """
    given = {
        "pt": pt,
        "eta": eta,
        **more,
        "tracks": ak.zip(tracks) if isinstance(tracks, dict) else tracks,
    }
    offsets, _ = split(pt, "pt")
    flat = {}
    for name, array in given.items():
        own, flat[name] = split(array, name)
        if not np.array_equal(own, offsets):
            raise InputError(
                f"{name} and pt must have the same number of events, and of jets in each."
            )
    flat_pt, flat_eta = values(flat["pt"], "pt"), values(flat["eta"], "eta")
    if (broken := ~np.isfinite(flat_pt + flat_eta)).any():
        event = parents(offsets)[broken.argmax()]
        raise InputError(
            f"A jet of event {event} has a pT or η that is not finite. Remove it first."
        )
    selected, chosen = JetSelection(min_pt=min_pt, max_eta=max_eta).apply(
        offsets, flat_pt, flat_eta
    )
    fields = {name: ak.to_packed(array[chosen]) for name, array in flat.items()}
    fields["index"] = chosen - np.repeat(offsets[:-1], np.diff(selected))
    return join(selected, record(fields, len(chosen)))
