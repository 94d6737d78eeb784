"""Athena's names and units for DIPz's inputs. It works in mm and MeV."""

import math
from typing import NamedTuple

from jetsieve.models.track_selection import TrackSelection


class Variable(NamedTuple):
    """Ours is (Athena's + offset) × scale, which is also how lwtnn transforms an input."""

    name: str
    offset: float = 0.0
    scale: float = 1.0


JET_VARIABLES = {
    "eta": Variable("eta"),
    "pt": Variable("pt", scale=1e-3),
    "log_pt": Variable("log_pt", offset=-math.log(1e3)),
}
TRACK_VARIABLES = {
    "z": Variable("z0RelativeToBeamspot"),
    "z_error": Variable("z0RelativeToBeamspotUncertainty"),
    "log_z_error": Variable("log_z0RelativeToBeamspotUncertainty"),
    "pt": JET_VARIABLES["pt"],
    "log_pt": JET_VARIABLES["log_pt"],
    "d0": Variable("d0"),
    "deta": Variable("deta"),
    "dphi": Variable("dphi"),
    "delta_r": Variable("dr"),
    "chi2": Variable("chiSquared"),
    "ndof": Variable("numberDoF"),
    "q_over_p": Variable("qOverP", scale=1e3),
}
JET_INPUT = "btagging"
TRACK_INPUT = "tracks_loose202102NoIpCuts_absD0DescendingSort"
"""Athena picks the tracks by this name. It stands for `TRACKS`."""
TRACKS = TrackSelection(
    min_pt=0.5, max_abs_z=None, max_abs_eta=2.5, hit_cuts=True, max_tracks=None, rank_by="d0"
)
