"""Results of format 1, a zip of dense UHI histograms, brought to today's form."""

import json
import zipfile
from pathlib import Path
from typing import Any

import hist
import numpy as np

from jetsieve.execution.archive import Archive
from jetsieve.execution.columns import COLUMNS, OUR_NAMES
from jetsieve.execution.totals import InMemory
from jetsieve.kernels.arrays import Floats
from jetsieve.kernels.sparse_histogram import FilledBins
from jetsieve.processors.axes import (
    NOMINAL,
    Axis,
    Binning,
    Bins,
    Categories,
    binnings_to_json,
)
from jetsieve.processors.decorrelation_histograms import BACKGROUND
from jetsieve.processors.sums import Contents


def migrate(old: dict[str, Any], archive: Archive) -> tuple[dict[str, Any], InMemory]:
    """Return the record in today's format, and the histograms."""
    binnings: dict[str, Binning] = {}
    datasets: dict[str, Contents] = {name: {} for name in old["counts"]}
    settings = dict(old["settings"])

    def enter(name: str, binning: Binning, names: list[str], sums: Floats) -> None:
        """`sums` is (datasets, variations, the other axes, 2)."""
        binnings[name] = binning
        for dataset, own in zip(names, sums, strict=True):
            rows = own.reshape(len(own), -1, 2).swapaxes(0, 1)
            for block in binning.blocks:
                part = rows[:, :1] if block == NOMINAL else rows[:, 1:]
                bins = np.flatnonzero(part.any(axis=(1, 2)))
                datasets[dataset][name, block] = FilledBins(bins.astype(np.int32), part[bins])

    for number, name in enumerate(old["histograms"]):
        histogram = _read_histogram(archive.zip, f"histogram_{number}")
        names, binning, sums = _unpack(histogram)
        enter(name, binning, names, sums)
        if old["job"] == "decorrelation" and name.endswith(":mass"):
            # The window moved to the nearest edges, and the background in it was not kept apart.
            edges = binning.bins("mass").edges
            first, last = (int(abs(edges - end).argmin()) for end in old["settings"]["window"])
            settings["window"] = [float(edges[first]), float(edges[last])]
            inside = sums[:, :1, BACKGROUND, first + 1 : last + 1].sum(axis=2)
            enter(f"{name.removesuffix(':mass')}:window", Binning(binning.axes[-1]), names, inside)

    record = old | {
        "settings": settings,
        "inputs": {},
        "origin": None,
        "first_format": 1,
        "ledger": old["ledger"] | {"files": [_file(fields) for fields in old["ledger"]["files"]]},
        "binnings": binnings_to_json(binnings),
        "columns": _column_files(archive.path.parent) if settings["save_columns"] else {},
    }
    return record, InMemory(datasets)


def _read_histogram(archive: zipfile.ZipFile, name: str) -> hist.Hist:
    """Before 1.2, uhi gave the edges of all axes one name, and could not read them back. They are
    all in the zip, in the order of the axes.
    """
    described = json.loads(archive.read(f"{name}.json"))
    members = [x for x in archive.infolist() if x.filename.startswith(f"{name}_")]
    for part in (described["storage"], *described["axes"]):
        for key in ("values", "variances", "edges"):
            if isinstance(part.get(key), str):
                member = next(x for x in members if x.filename == part[key])
                members.remove(member)
                part[key] = np.load(archive.open(member))
    return hist.Hist(described)


def _unpack(histogram: hist.Hist) -> tuple[list[str], Binning, Floats]:
    datasets, *axes = histogram.axes
    view = histogram.view(flow=True)
    sums = np.stack([view.value, view.variance], axis=-1)[: len(datasets)]
    variations: tuple[str, ...] = ()
    if axes[0].name == "variation":
        variations = tuple(axes.pop(0))
    else:
        sums = sums[:, None]
    return list(datasets), Binning(*map(_axis, axes), variations=variations), sums


def _axis(axis: Any) -> Axis:
    if axis.traits.discrete:
        return Categories(axis.name, tuple(axis))
    return Bins(axis.name, axis.label, axis.edges)


def _file(old: dict[str, Any]) -> dict[str, Any]:
    fields = old | {"is_simulation": old["weighted"], "planned": [(0, old["planned"])]}
    del fields["weighted"]
    return fields


def _column_files(folder: Path) -> dict[str, None]:
    """Format 1 did not list them, and has no digests of them."""
    names = sorted(path.name for path in (folder / COLUMNS).glob("*.parquet"))
    return {f"{COLUMNS}/{name}": None for name in names if OUR_NAMES.fullmatch(name)}
