"""A result's histograms as ROOT histograms, for fitting tools."""

import itertools
import re
from pathlib import Path

import uproot

from jetsieve.atomic import replacing
from jetsieve.errors import InputError
from jetsieve.execution.result import Result


def export_root(result: Result, path: str | Path) -> list[str]:
    """Write each filled histogram, scaled, as `dataset/name/label/…`, and return those names.

    Each axis of labels becomes a folder. A histogram that has only such axes keeps its last.
    """
    written: dict[str, object] = {}
    for name, histogram in result.histograms.items():
        labelled = [axis for axis in histogram.axes if axis.traits.discrete][: histogram.ndim - 1]
        for labels in itertools.product(*labelled):
            part = histogram[
                {axis.name: axis.index(label) for axis, label in zip(labelled, labels, strict=True)}
            ]
            key = "/".join(
                re.sub(r"[^\w.+-]", "_", text) for text in (labels[0], name, *labels[1:])
            )
            if key in written:
                raise InputError(
                    f"Two datasets or variations would both be called {key} in ROOT. Rename one."
                )
            if part.variances(flow=True).any():
                written[key] = part
    with replacing(Path(path)) as scratch, uproot.recreate(scratch) as file:
        for key, part in written.items():
            file[key] = part
        if not result.complete:
            file["INCOMPLETE"] = "Some of the input was skipped or not processed."
    return list(written)
