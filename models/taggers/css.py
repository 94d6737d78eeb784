"""Convolved substructure (arXiv:1710.06859)."""

import numpy as np
from pydantic import PositiveFloat, PositiveInt
from scipy import ndimage, special

from jetsieve.errors import InputError
from jetsieve.kernels.compile import Array
from jetsieve.kernels.device import DeviceName
from jetsieve.models.taggers.analytical import OneVariable, VariableSettings
from jetsieve.models.taggers.base import Range, Sample
from jetsieve.models.taggers.table import Columns

_BINS = 500
_SHAPES = np.geomspace(0.5, 64, 15)
_MEANS = np.linspace(0, 0.5, 101)
"""The values of Ω that are tried, as shares of the variable's range."""
_FEWEST = 30
"""Jets that a mass bin needs. One with fewer borrows the shape of the nearest that has them."""


class CSSSettings(VariableSettings):
    variable: str = "d2"
    variable_range: Range = (0.0, 5.0)
    mass_bins: PositiveInt = 25
    smoothing: PositiveFloat = 0.03
    """Width of the smoothing, as a share of the variable's range: 0.15 for D2."""
    shape: PositiveFloat | None = None
    """The gamma kernel's α. By default the best of a scan."""


class CSS(OneVariable[CSSSettings]):
    """Moves the variable's shape in each mass bin towards that in the lowest, by a convolution."""

    method = "css"
    settings_class = CSSSettings
    fewest = (0, 3 * _FEWEST)
    _suffix = "CSS"

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.settings.variable, self.settings.mass

    def _places(self, x: Array, mass: Array) -> tuple[Array, Array]:
        """The variable in units of its bins, and the mass bin. Masses outside take the nearest."""
        (low, high), (lightest, heaviest) = self.settings.variable_range, self.settings.mass_range
        bins = (mass.astype(float) - lightest) / (heaviest - lightest) * self.settings.mass_bins
        return (x.astype(float) - low) / (high - low) * _BINS, bins.clip(
            0, self.settings.mass_bins - 1
        ).astype(int)

    def _fit(self, sample: Sample) -> None:
        self._measure_side(sample)
        settings = self.settings
        x, mass, weight = sample.background(*self.inputs)
        place, mass_bin = self._places(x, mass)
        inside = (
            (place >= 0)
            & (place < _BINS)
            & (mass >= settings.mass_range[0])
            & (mass <= settings.mass_range[1])
        )
        cell, size = (mass_bin * _BINS + place.astype(int))[inside], settings.mass_bins * _BINS
        counts, sums, squares = (
            np.bincount(cell, w, size).reshape(-1, _BINS)
            for w in (None, weight[inside], weight[inside] ** 2)
        )
        filled = np.flatnonzero((counts.sum(axis=1) >= _FEWEST) & (sums.sum(axis=1) > 0))
        if len(filled) < 3 or filled[0] != 0:
            raise InputError(
                f"CSS needs {_FEWEST} background jets in the lowest mass bin and in two others, "
                f"with {settings.variable} in {settings.variable_range}. Give it more jets, or "
                "fewer mass_bins."
            )
        shapes = ndimage.gaussian_filter1d(
            sums[filled].astype(float), settings.smoothing * _BINS, axis=1
        ).clip(0)
        shapes /= shapes.sum(axis=1, keepdims=True)
        sizes = sums[filled].sum(axis=1) ** 2 / squares[filled].sum(axis=1)

        def mismatch(alpha: float) -> Array:
            """χ² against the reference shape, as (filled bins, means)."""
            moved = _convolve(shapes[:, None], alpha, _MEANS)[..., :_BINS]
            return ((moved - shapes[0]) ** 2 / (moved + shapes[0] + 1e-6)).sum(axis=-1)

        scan = {
            alpha: mismatch(alpha) for alpha in ([settings.shape] if settings.shape else _SHAPES)
        }
        alpha = min(scan, key=lambda a: sizes @ scan[a].min(axis=1))
        best = _MEANS[scan[alpha].argmin(axis=1)]
        edges = np.linspace(*settings.mass_range, settings.mass_bins + 1)
        centres = 0.5 * (edges[1:] + edges[:-1])
        terms = np.stack([1 / centres[0] - 1 / centres, np.log(centres / centres[0])], axis=1)
        scale = np.sqrt(sizes)
        means = (terms @ np.linalg.lstsq(terms[filled] * scale[:, None], best * scale)[0]).clip(
            0, 1
        )

        before = shapes[np.abs(np.arange(settings.mass_bins)[:, None] - filled).argmin(axis=1)]
        # A trace everywhere keeps both distributions strictly rising, so the map has no steps.
        before = (before + 1e-7) / (1 + 1e-7 * _BINS)
        after = _convolve(before, alpha, means)
        cdfs = [np.pad(np.cumsum(shape, axis=1), ((0, 0), (1, 0))) for shape in (before, after)]
        levels = np.arange(after.shape[1] + 1)
        maps = np.array([np.interp(f * g[-1], g, levels) for f, g in zip(*cdfs, strict=True)])
        # The ends of a convolved shape are all tail. There the map is the mean shift.
        maps[:, 0], maps[:, -1] = np.minimum(maps[:, 1], means * _BINS), maps[:, -2] + 1
        self.arrays |= {
            "maps": maps.astype("f4"),
            "before": before.astype("f4"),
            "after": after[:, :_BINS].astype("f4"),
        }
        span = settings.variable_range[1] - settings.variable_range[0]
        self.training |= {"shape": float(alpha), "means": (means * span).tolist()}

    def score(self, columns: Columns, device: DeviceName = "cpu") -> Array:
        place, mass_bin = self._places(*(columns[name] for name in self.inputs))
        inside, maps = place.clip(0, _BINS), self.arrays["maps"]
        below = np.minimum(inside.astype(int), _BINS - 1)
        left, right = maps[mass_bin, below], maps[mass_bin, below + 1]
        # Outside its range the variable keeps its distance from the range's end.
        moved = left + (inside - below) * (right - left) + (place - inside)
        low, high = self.settings.variable_range
        return (low + moved * (high - low) / _BINS).astype(np.float32)


def _convolve(shapes: Array, alpha: float, means: Array) -> Array:
    """Convolve (…, bins) shapes with gamma kernels of these means, onto four times the range."""
    steps = np.arange(3 * _BINS + 1).clip(0.5) - 0.5
    kernels = np.diff(
        special.gammainc(alpha, alpha * steps / np.maximum(means * _BINS, 1e-9)[..., None])
    )
    spectra = (np.fft.rfft(x, 4 * _BINS) for x in (shapes, kernels))
    return np.fft.irfft(next(spectra) * next(spectra), 4 * _BINS).clip(0)
