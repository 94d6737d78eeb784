"""A result's histograms as ROOT histograms, for fitting tools."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import hist
import uproot

from jetsieve.atomic import replacing
from jetsieve.errors import InputError
from jetsieve.execution.result import Result, require_result
from jetsieve.processors.templates import PASS, TEMPLATES


def export_root(result: Result, path: str | Path) -> list[str]:
    """Write a result's filled histograms, scaled, for ROOT.

    Args:
        result: From `js.run`, `js.merge` or `js.load_result`.
        path: The ROOT file.

    Returns:
        The names written, as `dataset/name/label/…`. Each axis of labels becomes a folder, but a
        histogram that has only such axes keeps its last. The data's pass region is left out,
        unless the result is `unblinded()`.
    """
    written: dict[str, None] = {}
    require_result(result)
    with replacing(Path(path)) as scratch, uproot.recreate(scratch) as file:
        for dataset, name in itertools.product(result.datasets, result.histograms):
            is_blind = dataset in result.blinded
            # `templates` stands for the first two. Any other would give the pass region away.
            if name.endswith((":closure", f":{TEMPLATES}")) or (is_blind and name != TEMPLATES):
                continue
            histogram = result.histogram(name, dataset)
            if is_blind and name == TEMPLATES:
                for sums in (histogram.view(flow=True).value, histogram.view(flow=True).variance):
                    sums[..., PASS, :, :] = 0
            for key, part in _slices(name, histogram):
                if key in written:
                    raise InputError(
                        f"Two datasets or variations would both be called {key} in ROOT. "
                        "Rename one."
                    )
                file[key], written[key] = part, None
        if not result.complete:
            file["INCOMPLETE"] = "Some of the input was skipped or not processed."
    return list(written)


def _slices(name: str, histogram: hist.Hist) -> Iterator[tuple[str, hist.Hist]]:
    labelled = [axis for axis in histogram.axes if axis.traits.discrete][: histogram.ndim - 1]
    for labels in itertools.product(*labelled):
        position = {
            axis.name: axis.index(label) for axis, label in zip(labelled, labels, strict=True)
        }
        part = histogram[position]
        if (part.variances(flow=True) > 0).any():
            folders = (re.sub(r"[^\w.+-]", "_", text) for text in (labels[0], name, *labels[1:]))
            yield "/".join(folders), part
