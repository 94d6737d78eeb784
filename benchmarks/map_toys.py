"""Background jets whose score has a known distribution, and so a cut a known efficiency."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from jetsieve.kernels.arrays import Floats


class Toy(NamedTuple):
    draw: Callable[[np.random.Generator, Floats, Floats], Floats]
    """Gives a score for each mass and pT."""
    above: Callable[[Floats, Floats, Floats], Floats]
    """Gives the fraction of jets at a mass and pT that lie above a score."""


def kinematics(rng: np.random.Generator, count: int) -> tuple[Floats, Floats]:
    """Return masses of 50 to 300 GeV and pT of 450 to 2000 GeV, both falling steeply."""
    pt = 450 * (1 - rng.random(count) * (1 - (450 / 2000) ** 4)) ** -0.25
    mass = 50 - 70 * np.log1p(-rng.random(count) * -np.expm1(-250 / 70))
    return mass, pt


def _coordinates(mass: Floats, pt: Floats) -> tuple[Floats, Floats]:
    return 2 * np.log(mass / pt) + 3.5, np.log(pt / 600)


def _normal(mass: Floats, pt: Floats) -> tuple[Floats, Floats]:
    rho, log_pt = _coordinates(mass, pt)
    mean = -2 + 0.7 * rho - 0.15 * rho**2 + 0.4 * np.sin(1.5 * rho) - 0.6 * log_pt
    return mean, 1.3 * np.exp(0.1 * rho + 0.15 * log_pt)


def _gamma(mass: Floats, pt: Floats) -> tuple[Floats, Floats]:
    rho, log_pt = _coordinates(mass, pt)
    peak = np.exp(-0.5 * (np.log(mass / 85) / 0.15) ** 2)
    return 3 * np.exp(0.25 * np.tanh(rho) - 0.2 * log_pt), np.exp(0.3 * peak - 0.12 * rho)


def _two_kinds(mass: Floats, pt: Floats) -> tuple[Floats, Floats]:
    rho, log_pt = _coordinates(mass, pt)
    return 0.4 * rho + 0.3 * rho * log_pt, 0.04 * special.expit(1.2 * rho + log_pt)


def _draw_normal(rng: np.random.Generator, mass: Floats, pt: Floats) -> Floats:
    return special.expit(2 * rng.normal(*_normal(mass, pt)))


def _above_normal(score: Floats, mass: Floats, pt: Floats) -> Floats:
    mean, width = _normal(mass, pt)
    return special.ndtr((mean - special.logit(score) / 2) / width)


def _above_gamma(score: Floats, mass: Floats, pt: Floats) -> Floats:
    shape, scale = _gamma(mass, pt)
    return special.gammaincc(shape, score / scale)


def _draw_two_kinds(rng: np.random.Generator, mass: Floats, pt: Floats) -> Floats:
    mean, rare = _two_kinds(mass, pt)
    is_rare = rng.random(len(mass)) < rare
    return np.where(is_rare, rng.normal(3, 0.8, len(mass)), rng.normal(mean))


def _above_two_kinds(score: Floats, mass: Floats, pt: Floats) -> Floats:
    mean, rare = _two_kinds(mass, pt)
    return (1 - rare) * special.ndtr(mean - score) + rare * special.ndtr((3 - score) / 0.8)


TOYS = {
    # A network's output, crowded at 0 and 1.
    "steep": Toy(_draw_normal, _above_normal),
    # A skewed score from a tagger that has learnt the W's mass.
    "peaked": Toy(lambda rng, mass, pt: rng.gamma(*_gamma(mass, pt)), _above_gamma),
    # A tail that does not follow the bulk, as from g → bb.
    "two kinds": Toy(_draw_two_kinds, _above_two_kinds),
}
