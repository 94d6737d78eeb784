"""The association of jets with vertices, on users' own arrays."""

import warnings
from dataclasses import dataclass
from pathlib import Path

import awkward as ak
import numpy as np

from jetsieve.errors import InputError
from jetsieve.kernels.arrays import Floats
from jetsieve.kernels.association import event_scores
from jetsieve.kernels.device import DeviceName, first_true, for_user, get_device
from jetsieve.kernels.jagged import join, parents
from jetsieve.kernels.masked import Masked
from jetsieve.models.association.model import AssociationModel, load_association
from jetsieve.models.prediction import checked_jets
from jetsieve.processors.discriminants import parse_group


@dataclass(frozen=True)
class Association:
    """Which jets come from the event's vertex. The arrays live where the input did."""

    value: Floats
    """(events,) The log odds that n or more jets share a vertex; -inf with fewer than n jets."""
    z: Floats
    """(events,) The vertex from which the most jet pT comes, in mm; NaN without tracks."""
    probability: ak.Array
    """Events × jets: that the jet comes from that vertex, and so is no pile-up."""
    rpt: ak.Array
    """Events × jets: the usual baseline, RpT at the vertex of highest Σ pT²."""


def associate(
    jets: ak.Array,
    n: int = 4,
    m: int | None = None,
    *,
    threshold: float = 0.0,
    model: str | Path | AssociationModel = "default",
    device: DeviceName = "auto",
) -> Association:
    """Find how likely each jet is to come from each of its event's candidate vertices.

    Args:
        jets: Events × jets in falling pT, as from `js.read` or `js.jets`. Their tracks need `z`,
            `z_error`, `pt`, `deta` and `dphi`, in mm and GeV.
        n: The least number of jets from one vertex, for the event's `value`.
        m: Count only each event's first m jets. By default, all.
        threshold: Count only the jets above this pT in GeV. The others still help to find vertices.
        model: `default`, a file, or what `js.train_association` returned.
        device: Where to compute. `auto` takes a GPU if there is one.

    Example:
        >>> jets = js.read(js.sample("ttbar")).jets
        >>> found = js.associate(jets)
        >>> jets[found.probability > 0.5][found.value > 0]
    """
    (n, m), network = parse_group((n, m)), load_association(model)
    if not 0 <= threshold < np.inf:
        raise InputError(f"The threshold is a pT in GeV, and cannot be {threshold}.")
    masked = Masked(jets)
    offsets, flat, tracks, not_finite = checked_jets(network, masked.drop(jets), get_device(device))
    if not_finite:
        warnings.warn(f"{not_finite} tracks are not finite and were left out.", stacklevel=2)
    pt, event = flat["pt"], parents(flat.offsets, flat["pt"])
    if len(pt) > 1 and first_true((pt[1:] > pt[:-1]) & (event[1:] == event[:-1])) is not None:
        raise InputError("The jets are not in falling pT. Sort them, as js.jets does.")
    found = network.apply(flat, tracks)
    value = event_scores(flat.offsets, found.odds, flat["pt"], n, m, threshold)
    value, z, probability, rpt = for_user(offsets, value, *found[1:])
    return Association(value, z, *(masked.restore(join(offsets, x)) for x in (probability, rpt)))
