"""Losses that measure how much a background jet's score says about its mass."""

import math
from typing import Any

import torch
from torch import Tensor, nn


class ReverseGradient(torch.autograd.Function):
    """The identity, whose gradient is multiplied by -λ."""

    @staticmethod
    def forward(context: Any, x: Tensor, strength: float) -> Tensor:
        context.strength = strength
        return x.view_as(x)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return -context.strength * gradients[0], None


class Adversary(nn.Module):
    """The density of the scaled mass, as Gaussians truncated to [0, 1], given the score and
    ln pT.
    """

    def __init__(self, units: int, gaussians: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(2, units), nn.ReLU(), nn.Linear(units, 3 * gaussians))
        self.spread: Tensor
        self.register_buffer("spread", ((torch.arange(gaussians) + 0.5) / gaussians).logit())

    def forward(self, score: Tensor, log_pt: Tensor, mass: Tensor) -> Tensor:
        """Each jet's negative log-likelihood. All three inputs lie in [0, 1]."""
        odds, mean, width = self.layers(4 * torch.stack([score, log_pt], dim=1) - 2).chunk(3, dim=1)
        mean, width = (mean + self.spread).sigmoid(), nn.functional.softplus(width - 2) + 0.005
        scale = math.sqrt(0.5) / width
        inside = 0.5 * (((1 - mean) * scale).erf() + (mean * scale).erf())
        log_density = (
            odds.log_softmax(dim=1) - ((mass[:, None] - mean) * scale) ** 2 - (width * inside).log()
        )
        loss: Tensor = 0.5 * math.log(math.tau) - log_density.logsumexp(dim=1)
        return loss


def distance_correlation(x: Tensor, y: Tensor) -> Tensor:
    """The squared distance correlation of equally weighted samples."""

    def centred(v: Tensor) -> Tensor:
        distance = (v[:, None] - v).abs()
        means = distance.mean(dim=1)
        return (distance - (means - means.mean())[:, None] - means).flatten()

    a, b = centred(x), centred(y)
    return a @ b / ((a @ a) * (b @ b) + 1e-12).sqrt()


def moment_departure(logit: Tensor, mass: Tensor, order: int, bins: int = 16) -> Tensor:
    """The mean squared departure of each mass bin's CDF from a Legendre fit across the bins.

    The bins hold equally many jets, and the CDFs are smoothed so that they have a gradient.
    Departures count in units of their binomial spread: otherwise the tail, where analyses cut,
    is almost free to sculpt.
    """
    ordered = mass.argsort()[: len(mass) // bins * bins].view(bins, -1)
    # Standardised, or shrinking every score towards one value would look like progress.
    logit = (logit - logit.mean()) / (logit.std() + 1e-6)
    levels = torch.linspace(-4.6, 4.6, 24, device=logit.device).sigmoid()
    thresholds = logit.detach().quantile(levels)
    cdfs = ((thresholds - logit[ordered][..., None]) / 0.1).sigmoid().mean(dim=1)
    basis = torch.linalg.vander(2 * mass[ordered].mean(dim=1) - 1, N=3)[:, : order + 1]
    # Powers up to an order span the same curves as the Legendre polynomials do.
    fitted = basis @ torch.linalg.solve(
        basis.T @ basis + 1e-6 * torch.eye(order + 1, device=mass.device), basis.T @ cdfs
    )
    departure: Tensor = ((cdfs - fitted) ** 2 / (4 * levels * (1 - levels))).mean()
    return departure
