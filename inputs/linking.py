"""The five ways in which files tie tracks or constituents to jets, brought to one form."""

import numpy as np

from jetsieve.inputs.columns import Collection
from jetsieve.inputs.layout import Link
from jetsieve.kernels.arrays import Integers, Mask
from jetsieve.kernels.cone import group_by_owner, repeats_a_track
from jetsieve.kernels.device import first_true, maybe
from jetsieve.kernels.jagged import Spread, compact, offsets_from, parents


def link_tracks(
    link: Link,
    jets: Collection,
    tracks: Collection,
    word: str = "tracks",
    empty_jets: Mask | None = None,
    empty_tracks: Mask | None = None,
) -> tuple[Integers, Integers | None]:
    """Tie tracks to jets, by any link but the cone.

    Args:
        link: How the file does it.
        jets: All of the chunk's jets.
        tracks: All of its tracks or constituents.
        word: What messages call them.
        empty_jets: Padding, whose count of tracks may be anything but positive.
        empty_tracks: Padding, which a count may leave out and whose index may be anything.

    Returns:
        Each jet's (jets + 1,) offsets into an index of tracks, and that index. It is None where
        the tracks are stored in that order already.
    """
    chunk = jets.chunk
    if len(tracks.levels) != (len(jets.levels) + 1 if link.by == "nested" else 1):
        raise chunk.error(
            f"the {word}' branches have {len(tracks.levels)} levels of lists, which does not suit "
            f"a link by {link.by}",
            cure="A list for each jet is 'nested'; the other links take one list for each event.",
        )
    if link.by == "nested":
        jets.require_fitting(f"the {word}", tracks.levels[:-1])
        return jets.device.put(tracks.levels[-1]), None
    if link.count:
        return _by_count(link.count, jets, tracks, word, empty_jets, empty_tracks)
    if link.track:
        return _by_table(link, jets, tracks, word)
    assert link.jet
    # A track with a NaN for its pT stays with its jet, so that it is counted as not finite.
    dead = None
    if empty_tracks is not None:
        n_jets = Spread(tracks.offsets, len(tracks))(np.diff(jets.offsets))
        dead = empty_tracks & ~(tracks.branch(link.jet) < n_jets)
    owner = _targets(tracks, link.jet, jets, dead)
    return group_by_owner(tracks.offsets, owner, jets.offsets, len(jets))


def _by_count(
    branch: str,
    jets: Collection,
    tracks: Collection,
    word: str,
    empty_jets: Mask | None,
    empty_tracks: Mask | None,
) -> tuple[Integers, Integers | None]:
    ignored = None if empty_jets is None else empty_jets & ~(jets.branch(branch) > 0)
    counts = _integers(jets, branch, ignored)
    offsets = offsets_from(counts)
    counted = np.diff(offsets.take(jets.offsets))
    wrong = counted != np.diff(tracks.offsets)
    index = None
    if empty_tracks is not None and maybe(wrong):
        # An event whose count is right may have a track without pT among the counted ones.
        before, index = compact(~(empty_tracks & Spread(tracks.offsets, len(tracks))(wrong)))
        wrong = counted != np.diff(before.take(tracks.offsets))
    negative = first_true(counts < 0)
    event = first_true(wrong) if negative is None else jets.event_of(negative)
    if event is not None:
        raise jets.chunk.error(f"{branch} does not add up to the number of {word}", event)
    return offsets, index


def _by_table(
    link: Link, jets: Collection, tracks: Collection, word: str
) -> tuple[Integers, Integers]:
    assert link.track
    rows = Collection(jets.chunk, link.track, jets.device)
    if len(rows.levels) != (1 if link.jet else 2):
        raise jets.chunk.error(
            f"{link.track} is neither one list for each event, with 'jet' beside it, nor one for "
            "each jet"
        )
    dead = rows.branch(link.live) == 0 if link.live else None
    track = _targets(rows, link.track, tracks, dead)
    if link.jet:
        owner = _targets(rows, link.jet, jets, dead)
    else:
        jets.require_fitting(link.track, rows.levels[:1])
        owner = parents(jets.device.put(rows.levels[1]), len(rows))
    owner = np.where(track < 0, -1, owner)
    offsets, order = group_by_owner(rows.offsets, owner, jets.offsets, len(jets))
    index = track.take(order)
    event = first_true(repeats_a_track(jets.offsets, (offsets, index), tracks.offsets, len(tracks)))
    if event is not None:
        raise jets.chunk.error(
            f"{link.track} gives a jet one of its {word} twice",
            event,
            "If the table is padded, pad it with -1, or name under 'live' a branch that is zero "
            "for the padding.",
        )
    return offsets, index


def _integers(rows: Collection, branch: str, ignored: Mask | None) -> Integers:
    """The branch as integers, with zero in the `ignored` rows."""
    flat = rows.branch(branch)
    if ignored is not None:
        flat = np.where(ignored, 0, flat)
    if flat.dtype.kind == "f":
        row = first_true(~np.isfinite(flat) | (flat != np.rint(flat)))
        if row is not None:
            raise rows.chunk.error(f"{branch} is not a whole number", rows.event_of(row))
    return flat.astype(np.int64)


def _targets(rows: Collection, branch: str, targets: Collection, dead: Mask | None) -> Integers:
    """Turn indices within the event into indices into the flat `targets`; -1 points nowhere."""
    local, spread = _integers(rows, branch, dead), Spread(rows.offsets, len(rows))
    points = local >= 0
    if dead is not None:
        points &= ~dead
    sizes = spread(np.diff(targets.offsets))
    if (row := first_true(points & (local >= sizes))) is not None:
        raise rows.chunk.error(
            f"the link {branch} is out of range: it is {local[row]}, and there are {sizes[row]} to "
            "point at",
            rows.event_of(row),
            "Were the collections filtered after the links were made? A link by cone needs none.",
        )
    return np.where(points, local + spread(targets.offsets[:-1]), -1)
