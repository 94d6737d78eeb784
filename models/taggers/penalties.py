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
    """The scaled mass's density given score and ln pT, as Gaussians truncated to [0, 1]."""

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
    """∫ (F - F̃)² d logit, averaged over equally full mass bins.

    F is a bin's CDF of the logit, and F̃ the Legendre fit across the bins. Logits keep the tails
    apart, where analyses cut. The CDFs are steps, so the integral is an exact sum over the gaps
    between sorted logits, and those carry its gradient.
    """
    members = mass.argsort()[: len(mass) // bins * bins].view(bins, -1)
    size = members.shape[1]
    ordered, origin = logit[members].flatten().sort()
    cdfs = nn.functional.one_hot(origin[:-1] // size, bins).cumsum(dim=0) / size
    # Powers up to an order span the same curves as the Legendre polynomials do.
    powers = torch.linalg.vander(2 * mass[members].mean(dim=1) - 1, N=3)[:, : order + 1]
    basis = torch.linalg.qr(powers).Q
    residuals = cdfs - cdfs @ basis @ basis.T
    # Less what chance alone gives, or shrinking all logits to one value would be the best move.
    noise = cdfs * (1 - cdfs) / (size - 1) * (1 - (basis**2).sum(dim=1))
    departure: Tensor = (residuals**2 - noise).mean(dim=1) @ ordered.diff()
    return departure
