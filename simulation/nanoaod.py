"""Write simulated events as NanoAOD-style ROOT trees."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import awkward as ak
import numpy as np
import uproot

from jetsieve.atomic import replacing
from jetsieve.kernels.arrays import Array, Integers
from jetsieve.kernels.jagged import offsets_from

_EVENTS_PER_BASKET = 5_000


def collection(columns: Mapping[str, Array], offsets: Integers) -> ak.Array:
    """Return one list of records for each event, with floats in single precision."""
    narrow = {k: x.astype(np.float32) if x.dtype.kind == "f" else x for k, x in columns.items()}
    return ak.unflatten(ak.zip(narrow), np.diff(offsets))


def write_events(path: Path, batches: Iterable[ak.Array], description: str) -> None:
    """Write the `Events` tree, a `Runs` tree with the weight sums, and the `description`."""
    with replacing(path) as scratch, uproot.recreate(scratch, compression=uproot.ZSTD(5)) as file:
        tree, weights = None, []
        for batch in batches:
            if tree is None:
                tree = file.mktree("Events", {k: batch[k].type.content for k in batch.fields})
            for start in range(0, len(batch), _EVENTS_PER_BASKET):
                basket = ak.to_packed(batch[start : start + _EVENTS_PER_BASKET])
                tree.extend({name: basket[name] for name in basket.fields})
            weights.append(batch.genWeight.to_numpy().astype(np.float64))
        weight = np.concatenate(weights)
        sums = {"genEventCount": len(weight), "genEventSumw": weight.sum()}
        runs = {name: np.array([value]) for name, value in sums.items()}
        file.mktree("Runs", {name: x.dtype for name, x in runs.items()}).extend(runs)
        file["jetsieve"] = description


def read_events(path: Path) -> ak.Array:
    """Read back what `write_events` wrote."""
    with uproot.open(path) as file:
        flat = file["Events"].arrays(how=dict)
    for name in [key[1:] for key in flat if key.startswith("n")]:
        members = [key for key in flat if key.startswith(f"{name}_")]
        columns = {key[len(name) + 1 :]: ak.flatten(flat.pop(key)).to_numpy() for key in members}
        flat[name] = collection(columns, offsets_from(flat.pop(f"n{name}").to_numpy()))
    return ak.Array(flat)
