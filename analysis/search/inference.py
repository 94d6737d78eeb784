"""Limits and fitted signals of one workspace, by pyhf's fits and the asymptotic formulae."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyhf
from scipy.optimize import brentq
from scipy.special import log_ndtr, ndtr, ndtri

from jetsieve.analysis.search.workspace import POI, Json
from jetsieve.kernels.arrays import Floats

BANDS = (-2, -1, 0, 1, 2)
"""Of the expected limit, in standard deviations."""
_CLS = 0.05
_NEGLIGIBLE = 0.002
"""A bin's simulation gets no parameter if its variance is less than this part of the data's."""
_MOST_FITS = 8


class NoLimitError(Exception):
    """A fit failed, or no strength of the signal is excluded."""


@contextmanager
def fitting() -> Iterator[None]:
    """Set pyhf up for `Fits`, and give the user's own back end back afterwards."""
    before = pyhf.get_backend()
    optimiser = pyhf.optimize.scipy_optimizer(tolerance=1e-5, solver_options={"eps": 1e-4})
    pyhf.set_backend("numpy", optimiser)
    try:
        # The minimiser may try a step to negative yields, and then takes it back.
        with np.errstate(all="ignore"):
            yield
    except pyhf.exceptions.FailedMinimization as error:
        raise NoLimitError(f"pyhf's fit failed ({error})") from None
    finally:
        pyhf.set_backend(*before)


class _InStandardDeviations:
    """A pyhf model whose free parameters all have errors near 1. It is its own `config`.

    QCD's are known to 10⁻³, and others hardly at all. As they are, a fit takes 100 times as long.
    """

    def __init__(self, model: Any, start: Floats, strength_error: float) -> None:
        self._model, self._start, self.config = model, start, self
        self._free = np.flatnonzero(~np.array(model.config.suggested_fixed()))
        self.npars = len(self._free)
        self.poi_index = int(np.searchsorted(self._free, model.config.poi_index))
        self.par_names = [model.config.par_names[k] for k in self._free]
        asimov = model.expected_data(start)
        self.units = np.ones(self.npars)
        for position, step in enumerate(1e-3 * np.eye(len(start))[self._free]):
            change = model.expected_data(start + step) - asimov
            information = np.sum(change**2 / self._variances(asimov)) / 1e-6
            self.units[position] = max(information, 1e-2) ** -0.5
        self.units[self.poi_index] = strength_error
        bounds = np.array(model.config.suggested_bounds())[self._free]
        self._bounds = (bounds - start[self._free, None]) / self.units[:, None]

    def _variances(self, asimov: Floats) -> Floats:
        config = self._model.config
        widths = [config.param_set(name).width() for name in config.auxdata_order]
        return np.concatenate([asimov[: config.nmaindata].clip(1), *map(np.square, widths)])

    def _plain(self, parameters: Floats) -> Floats:
        plain = self._start.copy()
        plain[self._free] += np.asarray(parameters) * self.units
        return plain

    def logpdf(self, parameters: Floats, data: Floats) -> Floats:
        value: Floats = np.nan_to_num(self._model.logpdf(self._plain(parameters), data), nan=-1e30)
        return value

    def expected_data(self, parameters: Floats) -> Floats:
        data: Floats = self._model.expected_data(self._plain(parameters))
        return data

    def suggested_init(self) -> list[float]:
        return [0.0] * self.npars

    def suggested_fixed(self) -> list[bool]:
        return [False] * self.npars

    def suggested_bounds(self, lowest_strength: float = 0.0) -> list[tuple[float, float]]:
        bounds = [(low, high) for low, high in self._bounds]
        bounds[self.poi_index] = lowest_strength, 1e4
        return bounds


class Fits:
    """Use it within `fitting()`.

    Args:
        workspace: The model and its observations.
        strength_error: A rough error of the signal's strength.
    """

    def __init__(self, workspace: Json, strength_error: float) -> None:
        pruned = pyhf.Workspace(_without_negligible_errors(workspace), validate=False)
        plain = pruned.model(validate=False)
        start = np.array(plain.config.suggested_init())
        start[plain.config.poi_index] = 0
        self._model, self._unit = (
            _InStandardDeviations(plain, start, strength_error),
            strength_error,
        )
        self._channels, self._auxiliary = plain.config.channels, plain.config.auxdata
        self._observed = np.array(pruned.data(plain))
        self._asimov = plain.expected_data(start)
        one = np.eye(self._model.npars)[self._model.poi_index]
        signal = (self._model.expected_data(one) - self._asimov)[: plain.config.nmaindata]
        room = self._asimov[: len(signal)][signal > 0] / signal[signal > 0]
        self._lowest = -0.9 * float(room.min())
        """Below this, a signal would take a bin's yield below zero."""

    def _distance(self, strength: float) -> float:
        """Return √q on the Asimov data of background alone, whose best fit is known."""
        model = self._model
        best = pyhf.infer.mle.twice_nll(model.suggested_init(), self._asimov, model)[0]
        fitted = pyhf.infer.mle.fixed_poi_fit(
            strength, self._asimov, model, return_fitted_val=True, do_stitch=True
        )[1]
        return float(np.sqrt(max(fitted - best, 1e-12)))

    def expected(self) -> tuple[Floats, float]:
        """Return the 95% CLs limits at `BANDS`, and the error of the strength."""
        from scipy.interpolate import PchipInterpolator

        # Cowan et al., arXiv:1007.1727: each band lies where √q of the Asimov data has this value.
        targets = np.array([n - ndtri(_CLS * ndtr(n)) for n in BANDS])
        strengths, distances = [0.0], [0.0]
        for target in targets[[0, 2, 4]]:
            for _ in range(_MOST_FITS):
                known = sorted(
                    zip(distances, strengths, strict=True), key=lambda x: abs(x[0] - target)
                )
                distance, strength = next((x for x in known if x[0]), (1.0, 1.0))
                if len(known) > 1 and abs(distance / target - 1) < 0.1:
                    break
                strengths.append(min(strength * target / distance, 1e4))
                distances.append(self._distance(strengths[-1]))
            else:
                raise NoLimitError("the uncertainties leave any strength of the signal possible")
        rising, order = np.unique(distances, return_index=True)
        curve = PchipInterpolator(rising, self._unit * np.array(strengths)[order])
        return curve(targets), float(curve(1.0))

    def fitted_strength(self, observations: dict[str, Floats] | None = None) -> float:
        """Return the best strength, which may be negative, for other observations by channel."""
        data = self._observed
        if observations:
            data = np.concatenate([*(observations[x] for x in self._channels), self._auxiliary])
        bounds = self._model.suggested_bounds(self._lowest)
        best = pyhf.infer.mle.fit(data, self._model, par_bounds=bounds)
        return float(best[self._model.poi_index] * self._unit)

    def observed_limit(self, expected: float) -> float:
        """As pyhf's `hypotest` gives it, but without repeating the fits that need no strength."""
        model, data, fit = self._model, self._observed, pyhf.infer.mle
        best, lowest = fit.fit(data, model, return_fitted_val=True)
        background = fit.fixed_poi_fit(0.0, data, model, do_stitch=True)
        asimov = model.expected_data(background)

        def distance(strength: float, events: Floats, least: float) -> float:
            fitted = fit.fixed_poi_fit(
                strength, events, model, return_fitted_val=True, do_stitch=True
            )[1]
            return float(np.sqrt(max(fitted - least, 1e-12)))

        def excess(strength: float) -> float:
            """Cowan et al., arXiv:1007.1727, equations 65 and 66. In σ, it is nearly linear."""
            usual = distance(strength, asimov, fit.twice_nll(background, asimov, model)[0])
            seen = distance(strength, data, lowest) if strength > best[model.poi_index] else 0.0
            beyond = seen - usual if seen <= usual else (seen**2 - usual**2) / (2 * usual)
            log_cls = log_ndtr(-beyond - usual) - log_ndtr(-beyond)
            return float(np.sqrt(-np.log(_CLS)) - np.sqrt(max(-log_cls, 0)))

        low = expected / self._unit / 10
        high = 3 * expected / self._unit + 1.5 * best[model.poi_index]
        try:
            return float(brentq(excess, low, high, rtol=0.005) * self._unit)
        except ValueError:
            raise NoLimitError("the observed limit lies far from the expected one") from None


def _without_negligible_errors(workspace: Json) -> Json:
    """Each bin's error is a parameter, and most of a signal's bins hold next to nothing."""
    workspace = copy.deepcopy(workspace)
    for channel, observed in zip(workspace["channels"], workspace["observations"], strict=True):
        for sample in channel["samples"]:
            names = [x["name"] for x in sample["modifiers"]]
            for modifier in sample["modifiers"]:
                if modifier["type"] != "staterror":
                    continue
                errors, data = np.array(modifier["data"]), np.array(observed["data"]) + 1
                # At its limit, a signal is no more than a few standard deviations of any bin.
                factor = 3 / np.max(sample["data"] / np.sqrt(data)) if POI in names else 1
                matters = (factor * errors) ** 2 > _NEGLIGIBLE * data
                modifier["data"] = np.where(matters, errors, 0).tolist()
    return workspace
