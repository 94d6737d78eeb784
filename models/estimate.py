"""What a z model gives for its jets."""

from dataclasses import dataclass

import numpy as np

from jetsieve.kernels.arrays import Floats, Integers


@dataclass(frozen=True, eq=False)
class Estimate:
    """Each jet's z along the beam, in mm.

    The density of z is Σ weight × Normal(mean, width), with the Gaussians in any order.

    Attributes:
        z: (jets,) The best single value.
        sigma: (jets,) Its error.
        weights: (Gaussians, jets) Each jet's add up to 1.
        means: (Gaussians, jets)
        widths: (Gaussians, jets)
        evidence: (Gaussians, jets) The weights as the likelihood ratio is to take them. A model
            lowers those of Gaussians that would match a vertex by chance too often.
    """

    z: Floats
    sigma: Floats
    weights: Floats
    means: Floats
    widths: Floats
    evidence: Floats

    def take(self, jets: Integers) -> "Estimate":
        """Return the estimate of some of the jets."""
        z, sigma, *mixture = vars(self).values()
        taken = (np.stack([gaussian.take(jets) for gaussian in part]) for part in mixture)
        return Estimate(z.take(jets), sigma.take(jets), *taken)

    @classmethod
    def gaussian(cls, z: Floats, sigma: Floats) -> "Estimate":
        """Return the estimate whose density is one Gaussian for each jet."""
        ones = np.stack([np.ones_like(z)])
        return cls(z, sigma, ones, np.stack([z]), np.stack([sigma]), ones)
