"""A search's model as a pyhf workspace. Writing one needs no pyhf."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from jetsieve.analysis.search.model import SearchModel, normalisation_and_shape
from jetsieve.analysis.search.processes import Process
from jetsieve.errors import InputError
from jetsieve.kernels.arrays import Floats
from jetsieve.processors.templates import PASS, REGIONS

POI = "mu"
Json = dict[str, Any]


def channel_name(region: str, pt_bin: int) -> str:
    return f"{region}_pt{pt_bin}"


def require_distinct(what: str, names: Iterable[str]) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise InputError(f"Two {what} would both be called {name} in the export. Rename one.")
        seen.add(name)


def rough_error(signal: Floats, background: Floats) -> float:
    """Return the error of the signal's strength, if the background were known."""
    return float(np.sum(signal**2 / (background + 1)) ** -0.5)


def highest_strength(model: SearchModel) -> float:
    """Return a bound on the signal's strength that no limit comes near."""
    return float(f"{max(10, 100 * rough_error(model.signal.nominal, model.expected)):.1g}")


def modifier(name: str, kind: str, data: Any = None) -> Json:
    return {"name": name, "type": kind, "data": data}


def simulated_sample(process: Process, position: tuple[int, int], channel: str) -> Json:
    """Return a process in the channel at (region, pT bin), with its uncertainties."""
    nominal = process.nominal[position]
    errors = np.where(nominal > 0, np.sqrt(process.variance[position]), 0)
    modifiers = [modifier(f"statistics_{channel}", "staterror", errors.tolist())]
    for source, sides in process.variations.items():
        (high, up), (low, down) = (normalisation_and_shape(nominal, x[position]) for x in sides)
        # Modifiers of one name share their parameter.
        modifiers.append(modifier(source, "normsys", {"hi": high, "lo": low}))
        if not np.allclose([up, down], nominal, rtol=1e-9, atol=0):
            shapes = {"hi_data": up.tolist(), "lo_data": down.tolist()}
            modifiers.append(modifier(source, "histosys", shapes))
    return {"name": process.name, "data": nominal.tolist(), "modifiers": modifiers}


def simulated_samples(model: SearchModel, position: tuple[int, int], channel: str) -> list[Json]:
    """Return the signal and the simulated backgrounds that have any jets in a channel."""
    samples = []
    for process in (model.signal, *model.backgrounds):
        if process.nominal[position].any():
            samples.append(simulated_sample(process, position, channel))
            if process is model.signal:
                samples[-1]["modifiers"].append(modifier(POI, "normfactor"))
    return samples


def assemble(channels: dict[str, tuple[list[Json], Floats]], parameters: list[Json]) -> Json:
    """Return a workspace, from each channel's samples and observations."""
    return {
        "version": "1.0.0",
        "channels": [{"name": name, "samples": x[0]} for name, x in channels.items()],
        "observations": [{"name": name, "data": x[1].tolist()} for name, x in channels.items()],
        "measurements": [{"name": "search", "config": {"poi": POI, "parameters": parameters}}],
    }


def to_workspace(model: SearchModel) -> Json:
    processes = [model.signal, *model.backgrounds]
    of_terms = {name: name.replace("transfer", "qcd") for name in model.terms}
    require_distinct("processes", [*(x.name for x in processes), *{"qcd", *of_terms.values()}])
    sources = {source for process in processes for source in process.variations}
    require_distinct("parameters", [*sources, POI, *model.terms])
    channels = {}
    for pt_bin, region in np.ndindex(len(model.qcd), len(REGIONS)):
        name, qcd = channel_name(REGIONS[region], pt_bin), model.qcd[pt_bin]
        samples = simulated_samples(model, (region, pt_bin), name)
        free = modifier(f"qcd_pt{pt_bin}", "shapefactor")
        if region == PASS:
            # pyhf has no polynomial modifier, so each term is a sample with a free factor.
            for coefficient, term in model.terms.items():
                values = (model.transfer * term[pt_bin] * qcd).tolist()
                modifiers = [free, modifier(coefficient, "normfactor")]
                samples.append(
                    {"name": of_terms[coefficient], "data": values, "modifiers": modifiers}
                )
        else:
            samples.append({"name": "qcd", "data": qcd.tolist(), "modifiers": [free]})
        channels[name] = samples, model.observed[region, pt_bin]
    parameters = [{"name": POI, "inits": [1.0], "bounds": [[0.0, highest_strength(model)]]}]
    parameters += [{"name": x, "inits": [1.0], "bounds": [[0.0, 50.0]]} for x in model.terms]
    return assemble(channels, parameters)
