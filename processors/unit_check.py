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


def count_near_truth(true_z: Floats, hardest_z: Floats, has_tracks: Mask) -> dict[str, Count]:
    distance = abs(hardest_z - true_z)
    return {
        "jets_to_check": count(has_tracks & (distance < np.inf)),
        "jets_near_truth": count(has_tracks & (distance < _NEAR)),
    }


def check_truth(where: str, counts: Counter[str]) -> None:
    near, jets = counts["jets_near_truth"], counts["jets_to_check"]
    if jets >= 200 and near < 0.12 * jets:
        raise InputError(
            f"In {where}, only {near / jets:.1%} of the jets have their hardest track within "
            f"{_NEAR:g} mm of their true z. Are both in the layout's length_unit, and from one "
            "origin? A branch in another unit takes a factor, as in '{branch: NAME, times: 0.1}'."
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
    check_units(
        where,
        medians,
        events=counts["events_with_jets"],
        jets=counts["jets_selected"],
        tracks=counts["tracks_selected"],
        typical=typical,
    )
