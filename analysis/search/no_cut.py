"""The search without any tagger, which has no fail region, and so fits QCD with a smooth curve."""

from dataclasses import replace

import numpy as np
from numpy.polynomial import legendre
from scipy.special import chdtrc

from jetsieve.analysis.search.model import SearchModel
from jetsieve.analysis.search.processes import Process
from jetsieve.analysis.search.workspace import Json, assemble, modifier, simulated_samples
from jetsieve.kernels.arrays import Floats

_ORDERS = range(2, 9)
_FITS_WELL = 0.01
"""The p-value from which a curve is taken to describe the simulation."""


def _together(process: Process) -> Process:
    def added(x: Floats) -> Floats:
        total: Floats = x.sum(axis=0, keepdims=True)
        return total

    variations = {k: (added(up), added(down)) for k, (up, down) in process.variations.items()}
    return Process(process.name, added(process.nominal), added(process.variance), variations)


def without_cut(model: SearchModel) -> SearchModel | None:
    """Return the model with one region, or None if it has no simulated QCD or too few bins."""
    if model.simulated_qcd is None or model.qcd.shape[1] < _ORDERS[0] + 3:
        return None
    return replace(
        model,
        signal=_together(model.signal),
        backgrounds=list(map(_together, model.backgrounds)),
        simulated_qcd=_together(model.simulated_qcd),
    )


def smooth_workspace(model: SearchModel) -> Json:
    """Return a workspace whose observations are the simulated background.

    In each bin of pT, QCD is the exponential of a polynomial in ln m, of the lowest order that
    describes its simulation. The fit can vary every coefficient, to first order.
    """
    assert model.simulated_qcd
    channels, parameters = {}, []
    for pt_bin, qcd in enumerate(model.simulated_qcd.nominal[0]):
        name = f"all_pt{pt_bin}"
        curve, basis = _fitted_curve(model.mass_edges, qcd, model.simulated_qcd.variance[0, pt_bin])
        samples = simulated_samples(model, (0, pt_bin), name)
        samples.append({"name": "qcd", "data": curve.tolist(), "modifiers": []})
        # These changes of the curve are independent, and each is one standard deviation.
        changes = np.linalg.qr(basis * np.sqrt(curve)[:, None])[0].T * np.sqrt(curve)
        for k, change in enumerate(changes):
            factor = f"{name}_change{k}"
            modifiers = [modifier(factor, "normfactor")]
            samples.append(
                {"name": f"qcd_change{k}", "data": change.tolist(), "modifiers": modifiers}
            )
            parameters.append({"name": factor, "inits": [0.0], "bounds": [[-1e4, 1e4]]})
        channels[name] = samples, qcd + model.others[0, pt_bin]
    return assemble(channels, parameters)


def _fitted_curve(edges: Floats, qcd: Floats, variance: Floats) -> tuple[Floats, Floats]:
    """Return the curve in each bin, and the (bins, terms) polynomials of its logarithm."""
    log_mass, widths = np.log(0.5 * (edges[1:] + edges[:-1])), np.diff(edges)
    x = 2 * (log_mass - log_mass[0]) / np.ptp(log_mass) - 1
    # A bin that was filled up has no variance of its own, and counts as one jet.
    jets = qcd**2 / np.where(variance > 0, variance, qcd**2)
    for order in _ORDERS[: len(qcd) - _ORDERS[0] - 2]:
        coefficients = legendre.legfit(x, np.log(qcd / widths), order, w=np.sqrt(jets))
        curve = widths * np.exp(legendre.legval(x, coefficients))
        if chdtrc(len(qcd) - order - 1, jets @ np.log(qcd / curve) ** 2) > _FITS_WELL:
            break
    return curve, legendre.legvander(x, order)
