"""From the weights of the events that pass to a rate in hertz."""

from dataclasses import dataclass

import numpy as np

from jetsieve.analysis.spectrum import fraction, select
from jetsieve.execution.result import Result
from jetsieve.kernels.arrays import Floats
from jetsieve.processors.pileup_settings import RATE_SOURCES

BIASED = "BIASED: pile-up tracks were removed"
_CM2_IN_A_PB = 1e-36
_PB_IN_AN_INVERSE_FB = 1e3


def is_biased(result: Result) -> bool:
    """Whether any file has lost its pile-up tracks."""
    return result.job == "pileup" and any(file.caveat for file in result.ledger.files)


def _simulated(result: Result) -> set[str]:
    return {file.dataset for file in result.ledger.files if file.is_simulation}


def signal_datasets(result: Result) -> list[str]:
    """Those that were named. If no roles were given, a simulated process that is alone."""
    has_roles = result.settings["signal"] or result.settings["background"]
    if not has_roles and len(result.processes) == 1:
        return [x for x in result.datasets if x in _simulated(result)]
    return result.with_role("signal")


def background_datasets(result: Result) -> list[str]:
    """Those that make up the rate. If no roles were given, all."""
    has_roles = result.settings["signal"] or result.settings["background"]
    return result.with_role("background") if has_roles else result.datasets


def why_no_rate(result: Result) -> str | None:
    """Return the reason, if rates were asked for and cannot be given."""
    if not any(result.settings.get(name) for name in RATE_SOURCES):
        return None
    datasets, simulated = background_datasets(result), _simulated(result)
    if is_biased(result):
        return "There is no rate, since pile-up tracks were removed."
    if not datasets:
        return "There is no rate, since no dataset is background. Name one with --background."
    if result.settings.get("live_time") and not result.complete:
        return "There is no rate, since the live time is that of all events, and some are missing."
    unscaled = [x for x in datasets if result.metadata[x].xsec is None]
    kinds = {result.metadata[x].process or x if x in simulated else None for x in datasets}
    if unscaled and len(kinds) > 1:
        return (
            f"There is no rate, since nothing says how much of the background {unscaled[0]} is. "
            "Give cross-sections, or one 'process' to parts of one sample, or name the --signal."
        )
    return None


@dataclass(frozen=True)
class Rates:
    """Turns the background's scaled (…, 2) sums into a rate, or else into a fraction."""

    result: Result
    datasets: list[str]
    in_hertz: bool

    @classmethod
    def of(cls, result: Result) -> "Rates":
        is_wanted = any(result.settings.get(name) for name in RATE_SOURCES)
        return cls(result, background_datasets(result), is_wanted and not why_no_rate(result))

    def one_event(self, dataset: str) -> float:
        """Return the scaled weight that one more of the dataset's events would typically have."""
        total, squares = select(self.result, "events", dataset).sum(axis=0)
        return float(squares / total) if total > 0 else 0.0

    def __call__(
        self, passing: Floats, unseen: Floats | float = 0.0, datasets: list[str] | None = None
    ) -> tuple[Floats, Floats]:
        """Return the value and its error.

        Args:
            passing: The sums of what passes.
            unseen: The sum of `one_event`² over the datasets of which nothing passes. A soft slice
                with large weights may well hide more rate than all the others show.
            datasets: Those that the sums are of, if not the whole background.
        """
        result, settings = self.result, self.result.settings
        total, squares = np.moveaxis(passing, -1, 0)
        if not self.in_hertz or settings["input_rate"]:
            whole = select(result, "events", self.datasets).sum(axis=0)
            value, error = fraction(passing, whole)
            hidden = np.sqrt(unseen) / whole[0] if whole[0] > 0 else np.nan
            factor = settings["input_rate"] if self.in_hertz else 1
            return factor * value, factor * np.hypot(np.where(squares > 0, error, 0), hidden)
        if settings.get("live_time"):
            factor, variance = 1 / settings["live_time"], squares
        else:
            integrated = result.luminosity * _PB_IN_AN_INVERSE_FB if result.luminosity else 1
            factor = settings["instantaneous_luminosity"] * _CM2_IN_A_PB / integrated
            # The cross-section fixes the sum of all weights, so the error is binomial.
            xsec = sum(result.metadata[x].xsec or 0 for x in datasets or self.datasets)
            variance = squares * (1 - total / (xsec * integrated)).clip(0, 1)
        return factor * total, factor * np.sqrt(variance + unseen)
