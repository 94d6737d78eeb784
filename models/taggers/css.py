"""Convolved substructure (arXiv:1710.06859)."""

from typing import Any, NamedTuple

import numpy as np
import scipy
from pydantic import PositiveFloat, PositiveInt

from jetsieve.errors import InputError
from jetsieve.kernels.arrays import Floats, Integers
from jetsieve.kernels.device import device_of
from jetsieve.kernels.interpolation import along_rows
from jetsieve.models.protocols import JetTagger
from jetsieve.models.taggers.analytical import OneVariable, VariableSettings
from jetsieve.models.taggers.sample import Sample
from jetsieve.models.taggers.settings import Range
from jetsieve.models.taggers.table import Columns
from jetsieve.settings import takes_settings

_BINS = 500
_SHAPES = np.geomspace(0.5, 64, 15)
_MEANS = np.linspace(0, 0.5, 101)
"""The values of Ω that are tried, as fractions of the variable's range."""
_FEWEST = 30
"""Jets that a mass bin needs. One with fewer borrows the shape of the nearest that has them."""
_SHARPER = 0.2
"""The factor on the smoothing in the bins beyond the mass range."""
_MOST_OUTSIDE = 0.2
"""The fraction of the background that may lie outside a `variable_range` that nobody chose."""


class CSSSettings(VariableSettings):
    variable: str = "d2"
    """The column that tells signal from background."""
    variable_range: Range = (0.0, 5.0)
    """Where the variable's shapes are measured. Values outside keep their distance from its end."""
    mass_bins: PositiveInt = 25
    """The number of bins in the mass range. Jets beyond it get further bins of that width."""
    smoothing: PositiveFloat = 0.03
    """Width of the smoothing, as a fraction of the variable's range: 0.15 for D2."""
    shape: PositiveFloat | None = None
    """The gamma kernel's α. By default the best of a scan."""


class _Shapes(NamedTuple):
    """The background's smoothed shapes, in those mass bins that have enough jets."""

    mass_bins: Integers
    """Counted from the lower end of the mass range, so negative below it."""
    densities: Floats
    """(mass bins, `_BINS`), each with a sum of 1."""
    effective_jets: Floats

    def nearest(self, mass_bins: Integers) -> Floats:
        """Return the shape of each of these bins, or of the nearest that has one."""
        densities = self.densities[np.abs(mass_bins[:, None] - self.mass_bins).argmin(axis=1)]
        # A trace everywhere keeps the distributions strictly rising, so the map has no steps.
        traced: Floats = (densities + 1e-7) / (1 + 1e-7 * _BINS)
        return traced


class CSS(OneVariable[CSSSettings]):
    """Moves the variable's shape in each mass bin towards that in the lowest, by a convolution.

    See arXiv:1710.06859. The reference is the lowest bin of `mass_range`. Bins beyond that range
    are mapped onto it quantile by quantile, since a convolution can only raise the variable.

    Example:
        >>> js.taggers.CSS(variable="d2").fit(table).predict(table)
    """

    method = "css"
    settings_class = CSSSettings
    fewest = (0, 3 * _FEWEST)
    maps_kinematics = True
    _suffix = "CSS"

    @takes_settings(CSSSettings)
    def __init__(self, base: JetTagger | str | None = None, **settings: Any) -> None:
        """`base` is the variable's column, or a fitted tagger whose score takes its place."""
        super().__init__(**self._take_base(base, settings))

    @property
    def mapped(self) -> tuple[str, ...]:
        return self.settings.variable, self.settings.mass

    @property
    def bins_below(self) -> int:
        """The number of fitted mass bins below the mass range. The next is the reference."""
        return int(self.arrays["bins_below"][0])

    @property
    def mass_edges(self) -> Floats:
        """The edges of the fitted mass bins, in GeV."""
        low, high = self.settings.mass_range
        steps = np.arange(len(self.arrays["maps"]) + 1) - self.bins_below
        edges: Floats = low + steps * (high - low) / self.settings.mass_bins
        return edges

    def _in_bins(self, x: Floats, mass: Floats) -> tuple[Floats, Floats]:
        """Return the variable and the mass in units of their bins, from their ranges' lower end."""
        low, high = self.settings.variable_range
        lightest, heaviest = self.settings.mass_range
        return (
            (x.astype(float) - low) / (high - low) * _BINS,
            (mass.astype(float) - lightest) / (heaviest - lightest) * self.settings.mass_bins,
        )

    def _fit(self, sample: Sample) -> None:
        sample = self._prepare(sample)
        settings = self.settings
        shapes = self._measure_shapes(sample, settings.smoothing)
        within = (shapes.mass_bins >= 0) & (shapes.mass_bins < settings.mass_bins)
        inner = _Shapes(
            shapes.mass_bins[within], shapes.densities[within], shapes.effective_jets[within]
        )
        if len(inner.mass_bins) < 3 or inner.mass_bins[0] != 0:
            raise InputError(
                f"CSS needs {_FEWEST} background jets in the lowest mass bin and in two others, "
                f"with {settings.variable} in {settings.variable_range}. Give it more jets, fewer "
                "mass_bins, or the mass_range that the jets fill."
            )
        alpha, means = self._fit_kernels(inner)
        before = inner.nearest(np.arange(settings.mass_bins))
        after = _convolve(before, alpha, means)
        maps = _quantile_maps(before, after, means * _BINS)

        # Smoothing widens a narrow shape more than a broad one, which would bias a direct map.
        sharp = self._measure_shapes(sample, settings.smoothing * _SHARPER)
        below = sharp.nearest(np.arange(sharp.mass_bins[0], 0))
        above = sharp.nearest(np.arange(settings.mass_bins, sharp.mass_bins[-1] + 1))
        reference = sharp.nearest(np.array([0]))
        reference_below = np.broadcast_to(reference, below.shape)
        reference_above = np.broadcast_to(reference, above.shape)
        maps_below = _quantile_maps(below, reference_below, np.zeros(len(below)))
        maps_above = _quantile_maps(above, reference_above, np.zeros(len(above)))
        self.arrays |= {
            "maps": np.vstack([maps_below, maps, maps_above], dtype="f4"),
            "before": np.vstack([below, before, above], dtype="f4"),
            "after": np.vstack([reference_below, after[:, :_BINS], reference_above], dtype="f4"),
            "bins_below": np.array([len(below)]),
        }
        low, high = settings.variable_range
        self.training |= {"shape": alpha, "means": (means * (high - low)).tolist()}

    def _measure_shapes(self, sample: Sample, smoothing: float) -> _Shapes:
        settings = self.settings
        x, mass, weight = sample.background(*self.mapped)
        position, mass_place = self._in_bins(x, mass)
        inside = (position >= 0) & (position < _BINS)
        if 1 - inside.mean() > _MOST_OUTSIDE and not settings.is_given("variable_range"):
            raise InputError(
                f"{1 - inside.mean():.0%} of the background has a {settings.variable} outside "
                f"{settings.variable_range}, which suits D2. Give CSS its variable_range."
            )
        # The upper end of the range belongs to its last bin.
        mass_bin = np.floor(mass_place) - (mass_place == settings.mass_bins)
        mass_bins, row = np.unique(mass_bin[inside].astype(int), return_inverse=True)
        weight, rows = weight[inside], len(mass_bins)
        cell = row * _BINS + position[inside].astype(int)
        sums = np.bincount(cell, weight, rows * _BINS).reshape(rows, _BINS)
        filled = (np.bincount(row, minlength=rows) >= _FEWEST) & (sums.sum(axis=1) > 0)
        sums = sums[filled]
        densities = scipy.ndimage.gaussian_filter1d(sums, smoothing * _BINS, axis=1).clip(0)
        densities /= densities.sum(axis=1, keepdims=True)
        effective_jets = sums.sum(axis=1) ** 2 / np.bincount(row, weight**2, rows)[filled]
        return _Shapes(mass_bins[filled], densities, effective_jets)

    def _fit_kernels(self, shapes: _Shapes) -> tuple[float, Floats]:
        """Return the kernels' α, and their mean in each bin of the mass range."""
        settings, reference = self.settings, shapes.densities[0]
        mismatch = {}
        for alpha in [settings.shape] if settings.shape else _SHAPES.tolist():
            moved = _convolve(shapes.densities[:, None], alpha, _MEANS)[..., :_BINS]
            # χ² against the reference, for each mass bin and each mean.
            mismatch[alpha] = ((moved - reference) ** 2 / (moved + reference + 1e-6)).sum(axis=-1)
        alpha = min(mismatch, key=lambda a: shapes.effective_jets @ mismatch[a].min(axis=1))
        best = _MEANS[mismatch[alpha].argmin(axis=1)]

        # The means follow a smooth curve in the mass, which is zero at the reference.
        edges = np.linspace(*settings.mass_range, settings.mass_bins + 1)
        centres = 0.5 * (edges[1:] + edges[:-1])
        terms = np.stack([1 / centres[0] - 1 / centres, np.log(centres / centres[0])], axis=1)
        scale = np.sqrt(shapes.effective_jets)
        coefficients = np.linalg.lstsq(terms[shapes.mass_bins] * scale[:, None], best * scale)[0]
        return float(alpha), (terms @ coefficients).clip(0, 1)

    def compute(self, columns: Columns) -> Floats:
        position, mass_place = self._in_bins(*self._mapped_columns(columns))
        maps = device_of(position).constant(self.arrays["maps"])
        moved = along_rows(maps, mass_place + self.bins_below, position)
        low, high = self.settings.variable_range
        return (low + moved * ((high - low) / _BINS)).astype(np.float32)


def _quantile_maps(before: Floats, after: Floats, shifts: Floats) -> Floats:
    """Return where each bin edge goes, in bins, if each row of `before` is to become `after`'s."""
    maps = np.empty((len(before), _BINS + 1))
    for row, (source, target) in enumerate(zip(before, after, strict=True)):
        source_cdf, target_cdf = np.append(0, source.cumsum()), np.append(0, target.cumsum())
        maps[row] = np.interp(source_cdf * target_cdf[-1], target_cdf, np.arange(len(target_cdf)))
    # The ends of a convolved shape are all tail. There the map is the mean shift.
    maps[:, 0] = np.minimum(maps[:, 1], shifts)
    maps[:, -1] = maps[:, -2] + 1
    return maps


def _convolve(shapes: Floats, alpha: float, means: Floats) -> Floats:
    """Convolve (…, bins) shapes with gamma kernels of these means, onto four times the range."""
    steps = np.arange(3 * _BINS + 1).clip(0.5) - 0.5
    cdfs = scipy.special.gammainc(alpha, alpha * steps / np.maximum(means * _BINS, 1e-9)[..., None])
    spectrum = np.fft.rfft(shapes, 4 * _BINS) * np.fft.rfft(np.diff(cdfs), 4 * _BINS)
    return np.fft.irfft(spectrum, 4 * _BINS).clip(0)
