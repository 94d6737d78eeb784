"""The decorrelation job's histograms.

Their score axes rise towards signal, whatever the tagger's side.
"""

from collections.abc import Iterable

import numpy as np

from jetsieve.kernels.arrays import Floats
from jetsieve.models.taggers.base import Kinematics
from jetsieve.models.taggers.weights import PT_BINS, factors_towards
from jetsieve.processors.axes import Binning, Bins, Categories, score_axis

CLASSES = ("background", "unlabelled", "signal")
BACKGROUND, UNLABELLED, SIGNAL = range(len(CLASSES))
MASS_BINS = 50
PT_RANGES = 6
"""Of the study against pT. The signal's finer bins, for its reweighting, divide them evenly."""
SCORE_BITS, COARSE_SCORE_BITS = 9, 5
"""A doubling of a score's distance from 0 or ±1 has 512 bins; 32 in a range of pT or vertices."""
NPV = Bins("npv", "Vertices", np.array([0, 10, 20, 30, 40, 60, 100, 250]))
_DOUBLINGS = 2.0 ** np.arange(-64, 65)
WEIGHT = Bins("weight", "Weight, unscaled", np.concatenate([-_DOUBLINGS[::-1], [0], _DOUBLINGS]))


def decorrelation_binnings(
    taggers: Iterable[str], kinematics: Kinematics, variations: tuple[str, ...]
) -> dict[str, Binning]:
    mass = Bins("mass", "Jet mass [GeV]", np.linspace(*kinematics.mass_range, MASS_BINS + 1))
    pt = Bins("pt", "Jet $p_T$ [GeV]", np.geomspace(*kinematics.pt_range, PT_BINS + 1))
    pt_range = Bins(pt.name, pt.label, pt.edges[:: PT_BINS // PT_RANGES])
    not_signal = Categories("class", CLASSES[:SIGNAL])
    window = Categories("window", ("outside", "inside"))
    binnings = {
        "jets": Binning(Categories("class", CLASSES), pt, mass, variations=variations),
        "weights_vs_pt": Binning(pt_range, mass, WEIGHT),
        "weights_vs_npv": Binning(NPV, mass, WEIGHT),
    }
    for name in taggers:
        score, coarse = score_axis(SCORE_BITS), score_axis(COARSE_SCORE_BITS)
        binnings |= {
            f"{name}:mass": Binning(not_signal, mass, score, variations=variations),
            f"{name}:signal": Binning(pt, window, score, variations=variations),
            f"{name}:window": Binning(score),
            f"{name}:mass_vs_pt": Binning(pt_range, mass, coarse),
            f"{name}:mass_vs_npv": Binning(NPV, mass, coarse),
            f"{name}:signal_vs_npv": Binning(NPV, pt, coarse),
        }
    return binnings


def signal_factors(jets: Floats) -> Floats:
    """Return the factor in each pT bin that gives the signal the background's pT spectrum.

    Args:
        jets: the (class, pT, mass, 2) sums of the histogram `jets`. Without background, all
            factors are 1.
    """
    signal, background = jets[SIGNAL].sum(axis=1), jets[BACKGROUND].sum(axis=1)
    if background[:, 0].sum() <= 0:
        return np.ones(len(signal))
    factors: Floats = factors_towards(signal, background[:, 0])
    return factors
