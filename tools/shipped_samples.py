"""Make the shipped QCD and Z′ samples from those of docs/simulation.md.

python tools/shipped_samples.py samples
"""

import json
import sys
from pathlib import Path

import awkward as ak
import numpy as np
import uproot
from scipy.optimize import brentq

from jetsieve.simulation.nanoaod import read_events, write_events

DATA = Path(__file__).parents[1] / "src/jetsieve/data"
QCD_EVENTS = 30_000


def read_without_constituents(paths: list[Path]) -> tuple[ak.Array, dict]:
    """They would make the files eight times as large."""
    parts = [ak.without_field(read_events(path), "Constituent") for path in paths]
    with uproot.open(paths[0]) as file:
        return ak.concatenate(parts), json.loads(file["jetsieve"])


def thinned(events: ak.Array) -> ak.Array:
    """Keep mostly the events that weigh most, and raise the others' weights to make up for it.

    A chance in proportion to the weight would give the most effective jets, but none at high pT.
    """
    weight = events.genWeight.to_numpy().astype(float)
    has_jet = ak.any((events.FatJet.pt > 200) & (events.FatJet.mass > 45), axis=1).to_numpy()
    wanted = weight**0.35 * np.where(has_jet, 1, 0.02)
    factor = brentq(lambda x: np.minimum(x * wanted, 1).sum() - QCD_EVENTS, 1e-9, 1e9)
    chance = np.minimum(factor * wanted, 1)
    # Even steps through the summed chances keep exactly that many.
    steps = np.random.default_rng(0).random() + np.arange(QCD_EVENTS)
    kept = np.searchsorted(np.cumsum(chance), steps)
    # The mean weight stays the cross-section.
    new = (weight / chance)[kept] * QCD_EVENTS / len(events)
    return ak.with_field(events[kept], new.astype(np.float32), "genWeight")


if __name__ == "__main__":
    samples = Path(sys.argv[1])
    events, about = read_without_constituents(sorted(samples.glob("qcd_test/*.root")))
    write_events(DATA / "qcd.root", [thinned(events)], json.dumps(about | {"kept": QCD_EVENTS}))
    for mass in (70, 100, 130):
        events, about = read_without_constituents([samples / f"zprime_{mass}.root"])
        write_events(DATA / f"zprime_{mass}.root", [events], json.dumps(about))
