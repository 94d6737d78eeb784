"""What the network's last layer means, in mm.

Like the inputs, this is written once for both devices, PyTorch and the ONNX tracer.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from jetsieve.kernels.arrays import Floats
from jetsieve.kernels.tracks import NO_SEED_ERROR
from jetsieve.models.formulas import Library, Operand

Output = Literal["gaussian", "mixture"]
_COMPONENT_SEEDS = (0, 0, 1, 2, None)
"""The seed that each Gaussian of the mixture starts from. The best seed has a core and a tail;
the last Gaussian is the beam spot, for a jet whose vertex left no track in it."""
COMPONENTS: dict[Output, int] = {"gaussian": 1, "mixture": len(_COMPONENT_SEEDS)}
WIDTHS: dict[Output, int] = {"gaussian": 2, "mixture": 3 * len(_COMPONENT_SEEDS) + 1}
_DOUBT = 0.02
"""A seed that is this likely to be wrong counts half. It was chosen on validation events."""
_MAX_LOG = 12.0
"""Bounds every exponent, so that σ stays positive and finite on inputs unlike any in training."""


class Density(NamedTuple):
    """The parts of an `Estimate` that the network gives, with a list entry for each Gaussian."""

    z: Operand
    sigma: Operand
    weights: Sequence[Operand]
    means: Sequence[Operand]
    widths: Sequence[Operand]


def evidence(weights: Sequence[Floats]) -> list[Floats]:
    """Each Gaussian's weights as the likelihood ratio is to take them.

    A pile-up jet often has a seed at the hard vertex, from stray tracks, so such a match is less
    of a coincidence than the beam spot's width suggests. It counts only as far as the network
    believes in that seed. One Gaussian is left as it is.
    """
    if len(weights) == 1:
        return list(weights)
    # The first two are the core and the tail of one seed.
    beliefs = [weights[0] + weights[1]] * 2 + list(weights[2:])
    return [
        weight / (1 + np.maximum(1 - belief, 0) / _DOUBT)
        for weight, belief in zip(weights, beliefs, strict=True)
    ]


def decode(output: Output, raw: Operand, seeds: Operand, xp: Library) -> Density:
    """Turn the last layer's (outputs, jets) into each jet's density in z."""

    def exp(x: Operand) -> Operand:
        return xp.exp(xp.clip(x, -_MAX_LOG, _MAX_LOG))

    if output == "gaussian":
        sigma = exp(raw[1] * -0.5)
        return Density(raw[0], sigma, [sigma / sigma], [raw[0]], [sigma])

    odds, means, widths = [], [], []
    for k, seed in enumerate(_COMPONENT_SEEDS):
        odds.append(exp(raw[3 * k]))
        centre, error = (0.0, NO_SEED_ERROR) if seed is None else (seeds[0][seed], seeds[1][seed])
        means.append(raw[3 * k + 1] * error + centre)
        widths.append(exp(raw[3 * k + 2]) * error)
    total = sum(odds[1:], odds[0])
    # z is the likeliest seed's. The beam spot is never a better guess at the vertex than a seed.
    z, most = xp.where(odds[1] > odds[0], means[1], means[0]), odds[0] + odds[1]
    for k in (2, 3):
        z, most = xp.where(odds[k] > most, means[k], z), xp.maximum(odds[k], most)
    # One σ cannot describe a mixture, so the network learns it: 68% of jets lie within z ± σ.
    sigma = exp(raw[WIDTHS[output] - 1]) * seeds[1][0]
    return Density(z, sigma, [x / total for x in odds], means, widths)
