"""The event record: events hold `jets`, and jets hold `tracks`, in mm and GeV."""

import functools
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import awkward as ak
import numpy as np

from jetsieve.errors import InputError
from jetsieve.inputs.chunk import Chunk
from jetsieve.inputs.columns import Collection
from jetsieve.inputs.fileset import split_tree
from jetsieve.inputs.jet_table import all_large_jets
from jetsieve.inputs.layout import Layout, layout_for, load_layout
from jetsieve.inputs.own_jets import jets
from jetsieve.inputs.physical import checked, refuse_false_vertex
from jetsieve.inputs.reference_jets import read_reference_jets, reference_branches
from jetsieve.inputs.selection import JetSelection, in_falling_pt
from jetsieve.inputs.sources.opening import open_source
from jetsieve.inputs.tracks import available_fields, read_tracks, track_branches
from jetsieve.kernels.arrays import Array, Floats, Integers, Mask
from jetsieve.kernels.cone import nearest_jet
from jetsieve.kernels.counts import Count
from jetsieve.kernels.device import CPU, Device, check_on_host, count
from jetsieve.kernels.jagged import Lists, Spread, record, unpack
from jetsieve.settings import takes_settings

__all__ = ["MAX_JETS", "jet_branches", "jets", "read", "read_event_columns", "read_jets"]

MAX_JETS = 1_000
"""Jets in an event. At a pile-up of 200 an event has under 100."""


class ReadJets(NamedTuple):
    """A chunk's selected jets, in mm and GeV."""

    jets: Lists
    """Each event's, in falling pT."""
    tracks: Lists | None
    """Each jet's."""
    most_jets: int
    """No event has more."""
    counts: dict[str, Count]
    """For the cut flow."""
    rows: Collection
    """All of the file's jets."""
    columns: dict[str, Floats]
    """Of those."""
    kept: Mask
    """Which of those were selected."""
    chosen: Integers
    """The index of the selected ones among those."""

    def to_awkward(self) -> ak.Array:
        nested = {} if self.tracks is None else {"tracks": self.tracks.to_awkward()}
        return self.jets.to_awkward(**nested)


@takes_settings(JetSelection)
def read(
    path: str | Path,
    layout: str | Path | Layout | None = None,
    *,
    entry_start: int | None = None,
    entry_stop: int | None = None,
    large_jets: bool = False,
    **selection: Any,
) -> ak.Array:
    """Read a file into the event record, with its jets selected and in falling pT.

    Args:
        path: A file or URL. Name a tree as `file.root:Tree` if there are several.
        layout: A built-in layout's name or a YAML file. By default it is recognised.
        entry_start: The first event to read.
        entry_stop: The event to stop before.
        large_jets: Read the large-radius jets, as for a file that has no others. They come in the
            file's order, with all of their columns, and are selected only by cuts that you give.

    Returns:
        Events, in mm and GeV. They have `jets`, `weight` and, where the file does, `event`, `run`,
        `luminosity_block` and `pileup`. Each jet has `tracks`, and an `index` into the file's own
        collection. Its `true_z` is NaN where it is not known. Padding is dropped, and angles are
        in [-π, π].

    Raises:
        InputError: For a missing branch, a broken link, or a value that cannot be physical.
        ReadError: If the file cannot be opened or decoded.

    Example:
        >>> events = js.read(js.sample("ttbar"), min_pt=30, entry_stop=100)
        >>> events.jets.tracks.z
    """
    given = load_layout(layout) if layout else None
    file, tree = split_tree(str(path))
    with closing(open_source(file, tree or (given and given.tree) or None)) as source:
        fitted = layout_for(source, given)
        start, stop, _ = slice(entry_start, entry_stop).indices(source.entries)
        chunk = Chunk(source, start, max(start, stop))
        if large_jets or not fitted.jets:
            cuts = {"min_pt": 0, "max_eta": 1e3} | selection if selection else None
            large = all_large_jets(chunk, fitted, JetSelection(**cuts) if cuts else None)
            return record({**read_event_columns(chunk, fitted), "jets": large}, len(chunk))
        fields = available_fields(fitted) if fitted.tracks or "z" not in fitted.jets else None
        selected = read_jets(chunk, fitted, JetSelection(**selection), fields).to_awkward()
        return record({**read_event_columns(chunk, fitted), "jets": selected}, len(chunk))


def read_event_columns(chunk: Chunk, layout: Layout) -> dict[str, Array]:
    """Return the columns with one value an event. Without generator weights, `weight` is 1."""
    chunk.load(branch for column in layout.events.values() for branch in column.branches)
    rows = Collection(chunk)
    columns: dict[str, Array] = {name: rows.column(c) for name, c in layout.events.items()}
    columns["weight"] = columns.get("weight", np.ones(len(chunk))).astype(np.float64)
    broken = ~np.isfinite(columns["weight"])
    if broken.any():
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
    if layout.matched_within and "true_z" in layout.jets:
        branches += reference_branches(layout)
    return [*(branch for column in layout.jets.values() for branch in column.branches), *branches]


def read_jets(
    chunk: Chunk,
    layout: Layout,
    selection: JetSelection,
    track_fields: Sequence[str] | None,
    mask: Any = None,
    device: Device = CPU,
    check_truth: bool = True,
) -> ReadJets:
    """Read the small-radius jets of a chunk.

    Args:
        chunk: The entries to read.
        layout: Their layout, fitted to the file.
        selection: The cuts on pT and η.
        track_fields: The tracks' fields to read, or None for no tracks.
        mask: A further selection, with one value for each event or for each jet in the file.
        device: Where to select and link, and where the result is.
        check_truth: False if this true z has been checked before.
    """
    chunk.load(jet_branches(layout, track_fields, chunk.source.path))
    rows, most_jets = _jet_rows(chunk, layout, device)
    padding = rows.padding(layout.jets["pt"])
    n_padding = 0 if padding is None else count(padding)
    columns = _jet_columns(rows, layout, padding)

    usable = np.ones_like(columns["pt"], bool)
    for name, column in columns.items():
        if not name.startswith("true_"):
            usable &= np.isfinite(column)
    if "sigma" in columns:
        usable &= columns["sigma"] > 0
    counts = {
        "jets_read": len(rows) - n_padding,
        "jets_not_finite": count(~usable) - n_padding,
        "jets_above_1_gev": count(columns["pt"] > 1),
    }
    if mask is not None:
        usable &= rows.fit("the selection", *unpack(ak.Array(mask), "the selection"))
    kept = usable & selection.passes(columns["pt"], columns["eta"])
    offsets, chosen = in_falling_pt(rows.offsets, columns["pt"], kept)
    fields: dict[str, Any] = {name: column.take(chosen) for name, column in columns.items()}
    if check_truth and "true_z" in fields and not layout.fixed_vertex:
        truth = layout.jets["true_z"]
        advice = " If the simulation does put a vertex there, add 'fixed_vertex: true'."
        refusal, scale = rows.refusal(truth, chosen, advice), layout.scale("z") * truth.times
        check = functools.partial(refuse_false_vertex, refusal=refusal, scale=scale)
        check_on_host(check, offsets, fields["true_z"])
    fields["index"] = chosen - Spread(offsets, chosen)(rows.offsets[:-1])
    tracks = None
    if track_fields is not None:
        tracks, counts["tracks_not_finite"] = read_tracks(
            layout, rows, columns, chosen, track_fields
        )
    return ReadJets(Lists(offsets, fields), tracks, most_jets, counts, rows, columns, kept, chosen)


def _jet_rows(chunk: Chunk, layout: Layout, device: Device) -> tuple[Collection, int]:
    """Return all of the file's jets, and the most that an event has."""
    reference = layout.jets["pt"].branch[0]
    rows = Collection(chunk, reference, device)
    if len(rows.levels) != 1:
        raise chunk.error(f"{reference} is not one list of jets for each event")
    sizes = np.diff(rows.levels[0])
    most = int(sizes.max(initial=0))
    if most > MAX_JETS:
        problem = f"the event has {most} jets, and the limit is {MAX_JETS}"
        raise chunk.error(problem, int(sizes.argmax()), "Check the layout's jet branches.")
    return rows, most


def _jet_columns(rows: Collection, layout: Layout, padding: Mask | None) -> dict[str, Floats]:
    """Padding is NaN in all of them, so that it passes no cut and takes no track."""
    columns: dict[str, Floats] = {}
    for name, column in layout.jets.items():
        scale = layout.scale(name)
        flat = rows.column(column, scale).astype(np.float32, copy=False)
        if padding is not None:
            flat = np.where(padding, np.nan, flat)
        columns[name] = checked(name, flat, rows.refusal(column), scale * column.times)
    if "neg_log_sigma2" in columns:
        unit = layout.scale("z") * layout.jets["z"].times
        columns["sigma"] = unit * np.exp(-0.5 * columns.pop("neg_log_sigma2"))
    if layout.matched and "true_z" in columns:
        columns["true_z"] = np.where(rows.holds(layout.matched), columns["true_z"], np.nan)
    if layout.matched_within and "true_z" in columns:
        true = read_reference_jets(rows.chunk, layout, rows.device)
        own = rows.offsets, columns["eta"], columns["phi"]
        match = nearest_jet(true.offsets, true["eta"], true["phi"], *own, layout.matched_within)
        columns["true_z"] = np.where(match >= 0, columns["true_z"], np.nan)
    return columns
