"""The five ways in which files tie tracks or constituents to jets, brought to one form."""

import numpy as np

from jetsieve.inputs.columns import Collection
from jetsieve.inputs.layout import Link
from jetsieve.kernels.compile import Array
from jetsieve.kernels.cone import group_by_owner
from jetsieve.kernels.jagged import offsets_from, parents


def link_tracks(
    link: Link, jets: Collection, tracks: Collection, word: str = "tracks"
) -> tuple[Array, Array | None]:
    """Return each jet's offsets into an index of tracks, for every link but the cone.

    The index is None where the tracks are stored in that order already.
    """
    chunk = jets.chunk
    if len(tracks.levels) != (len(jets.levels) + 1 if link.by == "nested" else 1):
        raise chunk.error(
            f"the {word}' branches have {len(tracks.levels)} levels of lists, which does not suit "
            f"a link by {link.by}",
            cure="A list for each jet is 'nested'; the other links take one list for each event.",
        )
    if link.by == "nested":
        jets.fit(f"the {word}", tracks.levels[:-1], np.empty(0))
        return tracks.levels[-1], None
    if link.count:
        counts = _integers(jets, link.count)
        offsets = offsets_from(counts)
        wrong = offsets[jets.offsets[1:]] != tracks.offsets[1:]
        wrong[parents(jets.offsets)[counts < 0]] = True
        if wrong.any():
            raise chunk.error(
                f"{link.count} does not add up to the number of {word}", int(wrong.argmax())
            )
        return offsets, None
    if link.track is None:
        assert link.jet
        return group_by_owner(_targets(tracks, link.jet, jets, True), len(jets))

    rows = Collection(chunk, link.track)
    if len(rows.levels) != (1 if link.jet else 2):
        raise chunk.error(
            f"{link.track} is neither one list for each event, with 'jet' beside it, nor one for "
            "each jet"
        )
    live = rows.branch(link.live) != 0 if link.live else True
    track = _targets(rows, link.track, tracks, live)
    if link.jet:
        owner = _targets(rows, link.jet, jets, live)
    else:
        jets.fit(link.track, rows.levels[:1], np.empty(0))
        owner = parents(rows.levels[1])
    offsets, index = group_by_owner(np.where(track < 0, -1, owner), len(jets))
    return offsets, track[index]


def _integers(rows: Collection, branch: str) -> Array:
    flat = rows.branch(branch)
    if flat.dtype.kind == "f" and (broken := ~np.isfinite(flat) | (flat != np.rint(flat))).any():
        raise rows.chunk.error(f"{branch} is not a whole number", rows.event_of(broken.argmax()))
    return flat.astype(np.int64)


def _targets(rows: Collection, branch: str, targets: Collection, live: Array) -> Array:
    """Turn indices within the event into indices into the flat `targets`; -1 points nowhere."""
    local, event = _integers(rows, branch), parents(rows.offsets)
    points = (local >= 0) & live
    sizes = np.diff(targets.offsets)[event]
    if (beyond := points & (local >= sizes)).any():
        row = beyond.argmax()
        raise rows.chunk.error(
            f"the link {branch} is out of range: it is {local[row]}, and there are {sizes[row]} to "
            "point at",
            int(event[row]),
            "Were the collections filtered after the links were made? A link by cone needs none.",
        )
    return np.where(points, local + targets.offsets[event], -1)
