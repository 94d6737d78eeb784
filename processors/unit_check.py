"""Stop a run whose inputs are far from what its model was trained on, or from their truth."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from jetsieve.errors import InputError
from jetsieve.kernels.arrays import Floats, Mask
from jetsieve.kernels.counts import Count
from jetsieve.kernels.device import count
from jetsieve.kernels.sparse_histogram import FilledBins
from jetsieve.models.dipz.typical import ENERGY_CURE, FEWEST_ENTRIES, SCALES, check_units
from jetsieve.processors.pileup_histograms import INPUT_SIZE

_NEAR = 2.0
"""mm. Even at a pile-up of 200, two thirds of the jets have their hardest track this near to the
true z. With cm taken for mm or the reverse, about one in twenty does."""
_LOPSIDED = 0.3
"""An offset of 0.4 of the tracks' resolution puts this excess of the jets on one side."""


def count_near_truth(true_z: Floats, hardest_z: Floats, has_tracks: Mask) -> dict[str, Count]:
    distance = abs(hardest_z - true_z)
    return {
        "jets_to_check": count(has_tracks & (distance < np.inf)),
        "jets_near_truth": count(has_tracks & (distance < _NEAR)),
        "jets_just_above_truth": count(has_tracks & (distance < _NEAR) & (hardest_z > true_z)),
        "jets_just_below_truth": count(has_tracks & (distance < _NEAR) & (hardest_z < true_z)),
    }


def check_truth(where: str, counts: Counter[str]) -> None:
    near, jets = counts["jets_near_truth"], counts["jets_to_check"]
    if jets >= 200 and near < 0.12 * jets:
        raise InputError(
            f"In {where}, only {near / jets:.1%} of the jets have their hardest track within "
            f"{_NEAR:g} mm of their true z. Are both in the layout's length_unit, and from one "
            "origin? A branch in another unit takes a factor, as in '{branch: NAME, times: 0.1}'."
        )
    above, below = counts["jets_just_above_truth"], counts["jets_just_below_truth"]
    if abs(above - below) > max(_LOPSIDED * near, 6 * near**0.5):
        raise InputError(
            f"In {where}, {max(above, below) / near:.0%} of the jets have their hardest track on "
            "one side of their true z. Are both from one origin? The dumper's TruthJetPVz is from "
            "the detector's, and its tracks are from the beam spot: dump TruthJetPVzRelToBeamspot "
            "too."
        )


def check_energy_unit(where: str, counts: Counter[str]) -> None:
    if counts["jets_read"] >= 50 and not counts["jets_above_1_gev"]:
        raise InputError(f"No jet of {where} has a pT above 1 GeV. {ENERGY_CURE}")


def check_input_scales(
    where: str, counts: Counter[str], input_scales: FilledBins | None, typical: Mapping[str, float]
) -> None:
    """Make the model's check of units, with the medians from the histogram `input_scales`."""
    spectra = np.zeros((len(SCALES), INPUT_SIZE.size))
    if input_scales is not None:
        spectra.flat[input_scales.bins] = input_scales.sums[:, 0, 0]
    edges, medians = INPUT_SIZE.edges, {}
    for name, spectrum in zip(SCALES, spectra, strict=True):
        if spectrum.sum() >= FEWEST_ENTRIES:
            middle = np.searchsorted(np.cumsum(spectrum), spectrum.sum() / 2)
            upper_edge = edges[min(int(middle), len(edges) - 1)]
            medians[name] = float(upper_edge / np.sqrt(edges[1] / edges[0]))
    if counts["tracks_not_finite"] > max(9 * counts["tracks_selected"], 20):
        raise InputError(
            f"Nearly all tracks of {where} have a z error of zero, or a value that is not finite. "
            "Check the branch of their z error. In Delphes, write the tracks after TrackSmearing."
        )
    check_units(
        where,
        medians,
        events=counts["events_with_jets"],
        jets=counts["jets_selected"],
        tracks=counts["tracks_selected"],
        typical=typical,
    )
