"""Where to cut for an efficiency, as far as the bins can tell.

A cut is a bin's edge, so all that is said of it is exact, and its row is reproduced by applying it.
Where no edge is near enough, the cut goes inside a bin if both classes run smoothly through that.
Otherwise there is no cut, and so no number.
"""

import enum
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from jetsieve.analysis.spectrum import Spectrum
from jetsieve.kernels.arrays import Floats, Integers, Mask

ACCURACY = 0.01
"""A rejection is within this fraction of the unbinned one, or within a third of its error."""
_EFFICIENCY_ACCURACY = 0.002
_ROUGHNESS = 0.25
"""In a smooth spectrum, a bin's density is within this fraction of its neighbours' mean."""


class FullBins(enum.Enum):
    """What a bin means that holds too much for a cut to be placed in it."""

    UNKNOWN = enum.auto()
    """Equal scores if its neighbours are empty. Otherwise, scores too close to be told apart."""
    TIES = enum.auto()
    """Equal scores. The bins are far finer than the scale of the score, which is one of ours."""
    COARSE = enum.auto()
    """Bins of format 1, whose edges were never meant as cuts."""


def find_cut(
    first: Spectrum,
    efficiency: ArrayLike,
    second: Spectrum | None = None,
    full_bins: FullBins = FullBins.UNKNOWN,
) -> Floats:
    """Return the positions of the cuts that keep these fractions of `first`, or NaN.

    No cut can split equal scores, so there it keeps them all, and more than was asked for.

    Args:
        first: usually the signal.
        efficiency: one or several.
        second: the background, on the same edges, whose efficiency is to be accurate too.
        full_bins: how to take a bin that is too full.
    """
    target = np.atleast_1d(np.asarray(efficiency, float))
    ideal = first.position_for(target)
    reached = np.isfinite(ideal)
    ideal = np.where(reached, ideal, 0)
    own = np.minimum(np.floor(ideal).astype(int), len(first.sums) - 1)
    spectra = [first, second] if second else [first]
    kept = [spectrum.efficiency(ideal) for spectrum in spectra]
    tolerances = [np.maximum(_EFFICIENCY_ACCURACY, kept[0][1] / 3)]
    if second:
        tolerances.append(np.maximum(ACCURACY * kept[1][0], kept[1][1] / 3))

    def is_near(edge: Integers) -> Mask:
        near = (edge > 0) & (edge < len(first.sums))
        for spectrum, (value, _), tolerance in zip(spectra, kept, tolerances, strict=True):
            # Half, since the unbinned value itself scatters around the interpolated one.
            near &= abs(spectrum.efficiency(edge)[0] - value) <= 0.5 * tolerance
        return near

    # What the bin holds of each class, against what passes and against the error of that.
    held = [abs(spectrum.sums[own, 0]) / spectrum.whole[0] for spectrum in spectra]
    errors = [spectrum.efficiency(own)[1] for spectrum in spectra]
    within_noise = np.all([x <= 1.001 * error for x, error in zip(held, errors, strict=True)], 0)
    narrow = held[0] <= 0.5 * np.minimum(target, 1 - target)
    if second:
        # Interpolating an exponential over a step r errs by r²/8.
        narrow &= held[1] ** 2 <= 8 * tolerances[1] * kept[1][0]
    has_edges = (own > 0) & (own < len(first.edges))
    no_background = held[1] == 0 if second else np.zeros(len(own), bool)

    if full_bins is FullBins.COARSE:
        choices = [(narrow | within_noise | no_background, ideal)]
    else:
        few = np.all([_entries(spectrum, own) < 2.5 for spectrum in spectra[1:] or spectra], axis=0)
        choices = [
            (is_near(own), own),
            (is_near(own + 1), own + 1),
            (_is_isolated(spectra, own) & has_edges, own),
            (within_noise & few & has_edges, np.rint(ideal)),
            ((within_noise | (narrow & _is_smooth(spectra, own))) & has_edges, ideal),
            ((no_background | (full_bins is FullBins.TIES)) & (own > 0), own),
        ]
    found = np.select([x for x, _ in choices], [x.astype(float) for _, x in choices], np.nan)
    return np.where(reached, found, np.nan)


def _entries(spectrum: Spectrum, bins: Integers) -> Floats:
    total, squares = spectrum.sums[bins].T
    entries: Floats = total**2 / np.where(squares > 0, squares, np.inf)
    return entries


def _neighbours(spectrum: Spectrum, bins: Integers) -> Integers:
    return np.stack([bins - 1, bins, bins + 1]).clip(0, len(spectrum.sums) - 1)


def _is_isolated(spectra: Sequence[Spectrum], bins: Integers) -> Mask:
    """The bins beside it are empty, and it does not hold everything."""
    squares = np.sum([x.sums[_neighbours(x, bins), 1] for x in spectra], axis=0)
    everything = sum(spectrum.above[0, 1] for spectrum in spectra)
    isolated: Mask = (squares[0] == 0) & (squares[2] == 0) & (squares[1] < (1 - 1e-9) * everything)
    return isolated


def _is_smooth(spectra: Sequence[Spectrum], bins: Integers) -> Mask:
    smooth = np.ones(len(bins), bool)
    for spectrum in spectra:
        three = _neighbours(spectrum, bins)
        widths = np.diff(spectrum.edges, prepend=-np.inf, append=np.inf)[three]
        density, variance = spectrum.sums[three, 0] / widths, spectrum.sums[three, 1] / widths**2
        bump = abs(density[1] - 0.5 * (density[0] + density[2]))
        noise = np.sqrt(variance[1] + 0.25 * (variance[0] + variance[2]))
        smooth &= bump <= _ROUGHNESS * abs(density[1]) + 3 * noise
    return smooth


def printed_cut(edges: Floats, cut: float, sign: int = 1, strict: bool = False) -> str:
    """Return the cut with the fewest digits that give the same row.

    It is rounded towards the looser side, so that scores which equal it pass.

    Args:
        edges: of the histogram, whose scores rise towards signal.
        cut: on that axis.
        sign: -1 if the histogram holds minus the score.
        strict: the text follows > or <, so it must not equal the cut.
    """
    if not np.isfinite(cut):
        return "–"
    above = int(np.clip(np.searchsorted(edges, cut, "right"), 1, len(edges) - 1))
    leeway = float(np.diff(edges[max(above - 2, 0) : above + 1]).min()) / 50
    for digits in range(1, 18):
        for candidate in (cut, cut - 0.5 * leeway):
            rounded = float(f"{sign * candidate:.{digits}g}")
            looser_by = cut - sign * rounded
            if 0 < looser_by <= leeway or (looser_by == 0 and not strict):
                return repr(rounded + 0.0).removesuffix(".0")
    return repr(sign * float(np.nextafter(cut, -np.inf)))
