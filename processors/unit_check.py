"""Stop a run whose inputs are far from what its model was trained on, or from their truth."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from jetsieve.errors import InputError
from jetsieve.kernels.compile import Array
from jetsieve.models.dipz.typical import SCALES
from jetsieve.processors.pileup_book import SCALE_EDGES
from jetsieve.processors.tally import Tally

LHC_TYPICAL = {"jet_pt": 45.0, "track_pt": 8.0, "track_abs_z": 26.0, "track_z_error": 0.07}
"""For a model that does not record its own, such as an imported one."""
_ENERGY = "Is the layout's energy_unit right (MeV or GeV)?"
_LENGTH = "Is the layout's length_unit right (cm or mm)?"
_LIMITS = {
    "jet_pt": ("jets' pT", "GeV", 30, 50, _ENERGY),
    "track_pt": ("hardest tracks' pT", "GeV", 30, 50, _ENERGY),
    "track_abs_z": (
        "hardest tracks' |z|",
        "mm",
        4,
        4,
        f"{_LENGTH} And is z measured from the beam spot? From the primary vertex it gives the "
        "answer away: add the vertex's z, as in 'z: [PFCands_dz, PV_z]'.",
    ),
    "track_z_error": ("hardest tracks' z error", "mm", 30, 30, f"{_LENGTH} Is it a variance?"),
}
"""In words; the unit; the factors below and above the typical that pass; the likely cause."""
_ENOUGH_EVENTS = 40
"""All jets of an event may share one z. By chance, the median |z| of this many is under a quarter
of its true value less than once in a million. Fewer events get wider limits."""
_NEAR = 2.0
"""mm. Even at a pile-up of 200, two thirds of the jets have their hardest track this near to the
true z. With cm taken for mm or the reverse, about one in twenty does."""


def count_near_truth(true_z: Array, hardest_z: Array, has_tracks: Array) -> dict[str, int]:
    distance = abs(hardest_z - true_z)[has_tracks]
    limits = {"jets_to_check": np.inf, "jets_near_truth": _NEAR}
    return {name: int((distance < limit).sum()) for name, limit in limits.items()}


def check_truth(dataset: str, counts: Counter[str]) -> None:
    near, jets = counts["jets_near_truth"], counts["jets_to_check"]
    if jets >= 200 and near < 0.12 * jets:
        raise InputError(
            f"In {dataset}, only {near / jets:.1%} of the jets have their hardest track within "
            f"{_NEAR:g} mm of their true z. Are both in the layout's length_unit, and from one "
            "origin? A branch in another unit takes a factor, as in '{branch: NAME, times: 0.1}'."
        )


def check_units(dataset: str, tally: Tally, typical: Mapping[str, float]) -> None:
    counts = tally.counts
    if counts["jets_read"] >= 50 and not counts["jets_above_1_gev"]:
        raise InputError(f"No jet of {dataset} has a pT above 1 GeV. {_ENERGY}")
    if counts["jets_selected"] >= 20 and counts["tracks_selected"] < 0.1 * counts["jets_selected"]:
        raise InputError(
            f"Only {counts['tracks_selected']} tracks in the {counts['jets_selected']} jets of "
            f"{dataset} pass the model's track selection. {_ENERGY} {_LENGTH} Is its link?"
        )
    if "input_scales" not in tally.cells or counts["events_with_jets"] < 3:
        return
    spectra = tally.cells["input_scales"][:, 0].reshape(len(SCALES), -1)
    leeway = max(_ENOUGH_EVENTS / counts["events_with_jets"], 1) ** 1.5
    for name, spectrum in zip(SCALES, spectra, strict=True):
        if spectrum.sum() < 5:
            continue
        middle = np.searchsorted(np.cumsum(spectrum), spectrum.sum() / 2)
        median = SCALE_EDGES[min(middle, len(SCALE_EDGES) - 1)] / np.sqrt(
            SCALE_EDGES[1] / SCALE_EDGES[0]
        )
        words, unit, below, above, cause = _LIMITS[name]
        usual = typical.get(name, LHC_TYPICAL[name])
        if name == "track_abs_z":
            below, above = below * leeway, above * min(leeway, 2)
        if not usual / below < median < usual * above:
            raise InputError(
                f"In {dataset}, the median of the {words} is about {median:.2g} {unit}, and the "
                f"model was trained on {usual:.2g} {unit}. {cause} If the file is right, adapt the "
                "model with 'jetsieve train dipz --from'."
            )
