"""The decorrelation job's histograms.

Their score axes rise towards signal, whatever the tagger's side.
"""

from collections.abc import Mapping

import numpy as np

from jetsieve.kernels.arrays import Floats
from jetsieve.models.protocols import JetTagger
from jetsieve.models.taggers.analytical import KNN
from jetsieve.models.taggers.flat import Flat
from jetsieve.models.taggers.weights import PT_BINS, factors_towards
from jetsieve.processors.axes import Binning, Bins, Categories, score_axis
from jetsieve.processors.decorrelation_settings import DecorrelationSettings
from jetsieve.processors.templates import TEMPLATES, working_point

CLASSES = ("background", "unlabelled", "signal")
BACKGROUND, UNLABELLED, SIGNAL = range(len(CLASSES))
STEPS = ("kinematics", "user_selection", "pt", "eta", "mass", "inputs", "other_label", "label")
"""Of the jets' selection, in order."""
MASS_BINS = 50
PT_RANGES = 6
"""Of the study against pT. The signal's finer bins, for its reweighting, divide them evenly."""
SCORE_BITS, COARSE_SCORE_BITS = 9, 5
"""A doubling of a score's distance from 0 or ±1 has 512 bins; 32 in a range of pT or vertices."""
CUT_BITS = 7
"""Of the axis on which a working point's cut is found. Its efficiency is then met to about 1%."""
_RHO_STEP = 0.5
NPV = Bins("npv", "Vertices", np.array([0, 10, 20, 30, 40, 60, 100, 250]))
_DOUBLINGS = 2.0 ** np.arange(-64, 65)
WEIGHT = Bins(
    "jet_weight", "Weight, unscaled", np.concatenate([-_DOUBLINGS[::-1], [0], _DOUBLINGS])
)


def decorrelation_binnings(
    taggers: Mapping[str, JetTagger], settings: DecorrelationSettings, variations: tuple[str, ...]
) -> dict[str, Binning]:
    mass = Bins("mass", "Jet mass [GeV]", np.linspace(*settings.mass_range, MASS_BINS + 1))
    pt = Bins("pt", "Jet $p_T$ [GeV]", np.geomspace(*settings.pt_range, PT_BINS + 1))
    pt_range = Bins(pt.name, pt.label, pt.edges[:: PT_BINS // PT_RANGES])
    not_signal = Categories("class", CLASSES[:SIGNAL])
    window = Categories("window", ("outside", "inside"))
    binnings = {
        "jets": Binning(Categories("class", CLASSES), pt, mass, variations=variations),
        "left_out": Binning(Categories("step", STEPS)),
        "weights_vs_pt": Binning(pt_range, mass, WEIGHT),
        "weights_vs_npv": Binning(NPV, mass, WEIGHT),
    }
    wide_mass = Bins(mass.name, mass.label, mass.edges[::2])
    lowest, highest = rho_of(mass.edges[[0, -1]], pt.edges[[-1, 0]]) / _RHO_STEP
    rho = Bins("rho", "ρ", _RHO_STEP * np.arange(np.floor(lowest), np.ceil(highest) + 1))
    of_templates = (
        Categories("class", CLASSES),
        Bins(pt.name, pt.label, np.array(settings.pt_bins or settings.pt_range)),
        Bins(mass.name, mass.label, np.array(settings.mass_bins or wide_mass.edges)),
    )
    for name, tagger in taggers.items():
        score, coarse = score_axis(SCORE_BITS), score_axis(COARSE_SCORE_BITS)
        binnings |= {
            f"{name}:mass": Binning(not_signal, mass, score, variations=variations),
            f"{name}:signal": Binning(pt, window, score, variations=variations),
            f"{name}:window": Binning(score),
            f"{name}:mass_vs_pt": Binning(pt_range, mass, coarse),
            f"{name}:mass_vs_npv": Binning(NPV, mass, coarse),
            f"{name}:signal_vs_npv": Binning(NPV, pt, coarse),
        }
        cuts: Bins = score_axis(CUT_BITS)
        if isinstance(tagger, Flat):
            cuts = Bins(score.name, score.label, np.sort([*fixed_cuts(tagger, settings).values()]))
        binnings[f"{name}:closure"] = Binning(pt_range, wide_mass, rho, cuts)
        if isinstance(tagger, Flat) or settings.asks_for_templates:
            binnings[f"{name}:{TEMPLATES}"] = Binning(
                *of_templates, cuts, variations=variations, stays_fine=True
            )
    return binnings


def fixed_cuts(tagger: JetTagger, settings: DecorrelationSettings) -> dict[str, float]:
    """Return the working points at which a tagger was made flat, and their cuts."""
    efficiencies = settings.background_efficiency
    if isinstance(tagger, Flat):
        return {working_point(x): round(1 - x, 12) for x in efficiencies}
    if isinstance(tagger, KNN):
        return {working_point(x): 0.0 for x in efficiencies if x == tagger.training["efficiency"]}
    return {}


def rho_of(mass: Floats, pt: Floats) -> Floats:
    """Return ρ = 2 ln(m / pT), on either device."""
    rho: Floats = 2 * np.log(mass / pt)
    return rho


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
