"""Recognise files from which the tracks of pile-up were removed."""

import awkward as ak

from jetsieve.inputs.chunk import Chunk
from jetsieve.inputs.layout import Layout, load_layout
from jetsieve.inputs.sources.base import Source

_EVENTS_TRIED, _FEWEST_TRACKS = 50, 100
_FAR = 0.3
"""cm from the primary vertex."""
_LEAST_FAR = 0.4
"""The fraction of the tracks that is so far. At a pile-up of 25 it is over 0.6 if all are kept."""
_LEAST_PILEUP = 15


def pileup_caveat(source: Source, layout: Layout) -> str | None:
    """Return why the file's pile-up rejection is biased, if it is."""
    is_pfnano = "z" in layout.tracks and "PFCands_dz" in layout.tracks["z"].branch
    if layout.caveat or not is_pfnano or not source.entries:
        return layout.caveat
    # By default, PFNano stores only the candidates that are in jets.
    chunk = Chunk(source, 0, min(source.entries, _EVENTS_TRIED))
    if "Pileup_nPU" in source.names and ak.mean(chunk["Pileup_nPU"]) < _LEAST_PILEUP:
        return None
    if not all(f"PFCands_{name}" in source.names for name in ("charge", "dzErr", "pt")):
        return None
    is_track = (chunk["PFCands_charge"] != 0) & (chunk["PFCands_dzErr"] > 0)
    distance = abs(ak.flatten(chunk["PFCands_dz"][is_track & (chunk["PFCands_pt"] > 1)]))
    if len(distance) < _FEWEST_TRACKS or ak.mean(distance > _FAR) > _LEAST_FAR:
        return None
    return load_layout("pfnano-links").caveat
