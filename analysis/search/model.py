"""The statistical model of a search, which both exports and the limits are made from.

QCD is free in each bin of the fail region. In the pass region it is that times a transfer factor.
"""

import math
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from pydantic import Field, PositiveFloat

from jetsieve.analysis.closure import is_named_qcd
from jetsieve.analysis.search.processes import Process, Processes
from jetsieve.errors import InputError
from jetsieve.execution.result import Result, require_result
from jetsieve.kernels.arrays import Floats
from jetsieve.processors.decorrelation_histograms import rho_of
from jetsieve.processors.histograms import choose
from jetsieve.processors.study import matches
from jetsieve.processors.templates import FAIL, PASS
from jetsieve.settings import Settings

Order = Annotated[int, Field(ge=0, le=6)]
_LEAST_NORMALISATION = 1e-3
"""A variation that empties a process keeps this much of it, since its logarithm is taken."""


class ModelSettings(Settings):
    qcd: tuple[str, ...] = ()
    """The processes that come from the fail region. Globs will do.

    By default the backgrounds whose names begin with QCD, or else the largest.
    """
    transfer_order: tuple[Order, Order] = (0, 0)
    """RHO,PT: the orders of the transfer factor's Bernstein polynomial. 0,0 is a constant."""
    luminosity: PositiveFloat | None = None
    """In 1/fb, for a run that had none, or for a projection without data."""
    unblind: bool = False
    """Use the collision data in the pass region."""

    def applied_to(self, result: Result) -> Result:
        """Return the result in numbers of events, and unblinded if that was asked for."""
        require_result(result, "decorrelation")
        background = result.members("background")
        real = {x.dataset for x in result.ledger.files if not x.is_simulation and not x.error}
        if real.intersection(background) and not real.issuperset(background):
            raise InputError(
                f"{min(real.intersection(background))} is collision data that was named as "
                "background, and a fit would add it to the simulation. Run again without it in "
                "--background."
            )
        has_cross_sections = [x.xsec is not None for x in result.metadata.values()]
        if self.luminosity:
            simulated = {x.dataset for x in result.ledger.files if x.is_simulation}
            if unscaled := [x for x in simulated if result.metadata[x].xsec is None]:
                raise InputError(
                    f"{min(unscaled)} has no cross-section, so no luminosity can scale it. Give "
                    "its 'xsec' in the fileset."
                )
            if result.collision_data and result.luminosity not in (None, self.luminosity):
                raise InputError(
                    f"The data is that of {result.luminosity:g}/fb. Project to another luminosity "
                    "from a run without data."
                )
            result = replace(result, luminosity=self.luminosity)
        elif result.luminosity is None and any(has_cross_sections):
            raise InputError(
                "The templates are in pb, and a fit needs events. Give --luminosity, in 1/fb."
            )
        if self.unblind and not result.collision_data:
            raise InputError("The result has no collision data to unblind. Leave out --unblind.")
        return result.unblinded() if self.unblind else result


@dataclass(frozen=True)
class SearchModel:
    """No bin is negative."""

    pt_edges: Floats
    mass_edges: Floats
    signal: Process
    backgrounds: list[Process]
    """Those that come from simulation."""
    qcd: Floats
    """(pT, mass): where the fit of the fail region starts. No bin is empty."""
    transfer: float
    """Where the transfer factor starts."""
    terms: dict[str, Floats]
    """Its (pT, mass) Bernstein terms, by the names of their coefficients. They add up to 1."""
    simulated_qcd: Process | None
    """Scaled to `qcd`, and filled up where that is."""
    observed: Floats
    """(region, pT, mass)."""
    is_unblinded: bool
    notes: list[str]
    """What was chosen, and what was done about empty and negative bins."""

    @property
    def others(self) -> Floats:
        """The (region, pT, mass) sum of the backgrounds that come from simulation."""
        return sum((x.nominal for x in self.backgrounds), np.zeros_like(self.signal.nominal))

    @property
    def expected(self) -> Floats:
        """All background, before any fit."""
        total: Floats = self.others + np.stack([self.transfer * self.qcd, self.qcd])
        return total


def normalisation_and_shape(nominal: Floats, varied: Floats) -> tuple[float, Floats]:
    """Split one channel's variation into a factor, and a shape with the nominal's sum."""
    factor = float(varied.sum() / nominal.sum())
    if factor < _LEAST_NORMALISATION:
        return _LEAST_NORMALISATION, nominal
    return factor, varied / factor


def build_model(found: Processes, signal: str | None, settings: ModelSettings) -> SearchModel:
    if not found.signals:
        raise InputError("The result has no signal. Run with one, and name it with --signal.")
    if signal is None and len(found.signals) > 1:
        raise InputError(f"Say with --signal which is meant: {', '.join(found.signals)}.")
    chosen = found.signals[choose("signal", signal, found.signals)[0]]
    if not chosen.nominal.clip(0).any():
        raise InputError(
            f"{chosen.name} has no jets within the bins. Choose another signal, or other bins."
        )
    of_qcd = _qcd_names(found, settings.qcd)
    if not of_qcd and found.data is None:
        raise InputError("QCD needs simulation or data, and the result has neither. Add one.")
    notes = [f"{found.tagger} at a background efficiency of {found.working_point}."]
    if found.unused:
        notes.append(
            f"NOT IN THE MODEL, since named as neither signal nor background: "
            f"{', '.join(found.unused)}."
        )
    chosen = _without_negative_bins(chosen, notes)
    backgrounds = [
        _without_negative_bins(process, notes)
        for name, process in found.backgrounds.items()
        if name not in of_qcd
    ]
    others = sum((x.nominal for x in backgrounds), np.zeros_like(chosen.nominal))

    efficiency, simulated = float(found.working_point), None
    transfer = efficiency / (1 - efficiency)
    if of_qcd:
        parts = [found.backgrounds[name] for name in of_qcd]
        nominal, variance = np.sum([(x.nominal, x.variance) for x in parts], axis=0)
        simulated = Process("qcd", nominal, variance, {})
        passing, failing = simulated.nominal.sum(axis=(1, 2))
        if not failing > 0:
            raise InputError(f"{', '.join(of_qcd)} has no jets within the bins. Check their edges.")
        transfer = float(passing / failing) if passing > 0 else transfer
        notes.append(f"QCD, which the fail region gives, stands for {', '.join(of_qcd)}.")
        # Beside data, the simulated QCD is no part of the export, and needs no notes.
        simulated = _filled_up(simulated, transfer, notes if found.data is None else [])

    if found.data is None:
        assert simulated
        qcd, observed = simulated.nominal[FAIL], simulated.nominal + others
        notes.append("There is no data, so the observations are the simulated background.")
    else:
        qcd, observed = np.maximum(found.data[FAIL] - others[FAIL], 1), found.data.clip(0)
        if low := np.count_nonzero(found.data[FAIL] - others[FAIL] < 1):
            notes.append(
                f"In {low} fail bins the data leaves less than one event for QCD, and the "
                "fit starts from one."
            )
        if np.isnan(observed[PASS]).any():
            observed[PASS] = transfer * qcd + others[PASS]
            notes.append("The data's pass region is BLIND, and holds the expected background.")
        if simulated:
            ratio = qcd.sum() / simulated.nominal[FAIL].sum()
            simulated = simulated.scaled(ratio)
            notes.append(_about_the_normalisation(ratio))
    return SearchModel(
        pt_edges=found.pt_edges,
        mass_edges=found.mass_edges,
        signal=chosen,
        backgrounds=backgrounds,
        qcd=qcd,
        transfer=transfer,
        terms=_bernstein_terms(found, settings.transfer_order),
        simulated_qcd=simulated,
        observed=observed,
        is_unblinded=found.data is not None and not np.isnan(found.data).any(),
        notes=notes,
    )


def _about_the_normalisation(ratio: float) -> str:
    if 0.5 < ratio < 2:
        return f"The data's fail region has {ratio:.1f} times the simulated QCD."
    return (
        f"CHECK THE LUMINOSITY AND THE CROSS-SECTIONS: the data's fail region has {ratio:.2g} "
        "times the simulated QCD. If the signal is scaled as wrongly, so is every limit."
    )


def _qcd_names(found: Processes, patterns: tuple[str, ...]) -> list[str]:
    names = list(found.backgrounds)
    for pattern in patterns:
        if not any(matches([pattern], name, None) for name in names):
            raise InputError(f"There is no background {pattern}. Choose from: {', '.join(names)}.")
    if patterns:
        return [name for name in names if matches(patterns, name, None)]
    named = [name for name in names if is_named_qcd(name)]
    if named or not names:
        return named
    largest = max(names, key=lambda name: found.backgrounds[name].nominal[FAIL].sum())
    # Beside data, a minor background may be all that was simulated.
    simulated = found.backgrounds[largest].nominal[FAIL].sum()
    if found.data is not None and simulated < found.data[FAIL].sum() / 2:
        return []
    return [largest]


def _without_negative_bins(process: Process, notes: list[str]) -> Process:
    if negative := np.count_nonzero(process.nominal < 0):
        added = -process.nominal.clip(None, 0).sum()
        notes.append(
            f"{negative} negative bins of {process.name} are set to 0, which adds "
            f"{added:.3g} events."
        )
    variations = {k: (up.clip(0), down.clip(0)) for k, (up, down) in process.variations.items()}
    return replace(process, nominal=process.nominal.clip(0), variations=variations)


def _filled_up(qcd: Process, transfer: float, notes: list[str]) -> Process:
    """An empty bin of simulation is no promise that data would be free of background there."""
    typical = qcd.variance[FAIL].sum(axis=1) / qcd.nominal[FAIL].sum(axis=1).clip(1e-300)
    overall = qcd.variance[FAIL].sum() / qcd.nominal[FAIL].sum()
    one_jet = np.where(qcd.nominal[FAIL].sum(axis=1) > 0, typical, overall)[:, None]
    empty = qcd.nominal[FAIL] <= 0
    filled = np.where(empty, np.stack([transfer * one_jet, one_jet]), qcd.nominal)
    if empty.any():
        notes.append(
            f"{empty.sum()} empty or negative fail bins of QCD get one simulated jet's weight."
        )
    if negative := np.count_nonzero(filled < 0):
        notes.append(f"{negative} negative pass bins of QCD are set to 0.")
    return replace(qcd, nominal=filled.clip(0))


def _bernstein_terms(found: Processes, orders: tuple[int, int]) -> dict[str, Floats]:
    bins = len(found.mass_edges) - 1, len(found.pt_edges) - 1
    for axis, order, count in zip(("mass", "pt"), orders, bins, strict=True):
        if order >= count:
            raise InputError(
                f"A transfer factor of order {order} needs more than {count} bins. Lower "
                f"--transfer-order, or run with more --{axis}-bins."
            )
    # The spectrum falls steeply, so a bin's jets lie well below its middle.
    pt = (0.7 * found.pt_edges[:-1] + 0.3 * found.pt_edges[1:])[:, None]
    rho = rho_of(0.5 * (found.mass_edges[1:] + found.mass_edges[:-1]), pt)
    x, y = ((z - z.min()) / (np.ptp(z) or 1) for z in (rho, pt))

    def term(k: int, order: int, z: Floats) -> Floats:
        return math.comb(order, k) * z**k * (1 - z) ** (order - k)

    return {
        f"transfer_{i}_{j}" if any(orders) else "transfer": term(i, orders[0], x)
        * term(j, orders[1], y)
        for i, j in np.ndindex(orders[0] + 1, orders[1] + 1)
    }
