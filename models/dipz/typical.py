"""The typical size of a model's inputs, by which wrong units and wrong references show."""

from jetsieve.kernels.compile import Array
from jetsieve.kernels.jagged import Lists
from jetsieve.kernels.tracks import baselines

SAMPLE_JETS = 200_000
"""Training takes its medians from about this many jets."""
SCALES = ("jet_pt", "track_pt", "track_abs_z", "track_z_error")


def scale_columns(jet_pt: Array, tracks: Lists, hardest: Array = None) -> dict[str, Array]:
    """Return the jets' pT, and the pT, |z| and z error of each jet's hardest track.

    The hardest track mostly comes from the jet's own vertex, so its |z| is as wide as the beam spot
    unless z was measured from the primary vertex. `hardest` is its index, if already known.
    """
    if hardest is None:
        _, hardest = baselines(tracks.offsets, tracks["z"], tracks["pt"], tracks["pt"])
    index = hardest[hardest >= 0]
    columns = {
        "jet_pt": jet_pt,
        "track_pt": tracks["pt"][index],
        "track_abs_z": abs(tracks["z"][index]),
    }
    if "z_error" in tracks.columns:
        columns["track_z_error"] = tracks["z_error"][index]
    return columns
