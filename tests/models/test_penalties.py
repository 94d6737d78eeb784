import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from scipy.stats import energy_distance

from jetsieve.models.taggers.penalties import distance_correlation, moment_departure


def test_mode_is_the_cramer_distance_less_its_noise():
    """SciPy's energy distance is √(2 ∫ (F - G)²), and with equal bins F̃ is the pooled CDF."""
    rng = np.random.default_rng(0)
    mass = np.sort(rng.random(4 * 50))
    logit = rng.normal(3 * mass, 1 + mass)
    expected = [
        energy_distance(own, logit) ** 2 / 2 - 0.75 * abs(own[:, None] - own).mean() / 2 / 49
        for own in logit.reshape(4, 50)
    ]
    found = moment_departure(*(torch.tensor(x, dtype=torch.float32) for x in (logit, mass)), 0, 4)
    assert found.item() == pytest.approx(np.mean(expected), rel=1e-4)


@pytest.mark.parametrize("order", [0, 1, 2])
def test_mode_allows_a_polynomial_of_its_order_and_no_more(order):
    generator = torch.Generator().manual_seed(order)

    def mean_departure(power):
        """Jets fall into one of two peaks, with a chance that is a polynomial in the mass."""
        mass, chance, noise = torch.rand(3, 40, 2048, generator=generator)
        logit = (chance < 0.5 + 0.4 * (2 * mass - 1) ** power * bool(power)) + 0.1 * noise
        return np.mean([moment_departure(*pair, order) for pair in zip(logit, mass, strict=True)])

    # Chance alone would give about 2e-3.
    assert abs(mean_departure(order)) < 3e-4
    assert mean_departure(order + 1) > 2e-3


def test_distance_correlation_follows_its_definition():
    x = np.random.default_rng(0).normal(size=(200, 1))
    y, centre = x**2, np.eye(200) - 1 / 200
    a, b = (centre @ cdist(v, v) @ centre for v in (x, y))
    expected = (a * b).sum() / np.linalg.norm(a) / np.linalg.norm(b)
    assert distance_correlation(torch.tensor(x[:, 0]), torch.tensor(y[:, 0])) == pytest.approx(
        expected
    )
