"""A search's model as a text datacard for Combine, with its file of shapes.

A bin of QCD that floats freely would need a RooParametricHist, and so ROOT. Here each mass bin is
a process of its own, with a `rateParam` that pass and fail share. The likelihood is the same.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import hist
import numpy as np

from jetsieve.analysis.search.model import SearchModel, normalisation_and_shape
from jetsieve.analysis.search.workspace import channel_name, highest_strength, require_distinct
from jetsieve.kernels.arrays import Floats
from jetsieve.processors.templates import PASS, REGIONS


class _Column(NamedTuple):
    """One process in one channel."""

    channel: str
    process: str
    number: int
    """0 is the signal."""
    rate: float
    sources: frozenset[str]


def plain_name(name: str) -> str:
    """Return a name that is one word to Combine and to ROOT, and does not begin with a digit."""
    word = re.sub(r"[^A-Za-z0-9_]", "_", name)
    return word if word[:1].isalpha() else f"x{word}"


def to_datacard(model: SearchModel, shapes_file: str) -> tuple[str, dict[str, hist.Hist]]:
    """Return the card's text, and the histograms by their paths in `shapes_file`."""
    processes = [model.signal, *model.backgrounds]
    of_qcd = [f"qcd_m{k}" for k in range(model.qcd.shape[1])]
    require_distinct("processes", [*(plain_name(x.name) for x in processes), *of_qcd, "data_obs"])
    sources = list(dict.fromkeys(name for process in processes for name in process.variations))
    require_distinct("parameters", [*map(plain_name, sources), "r", *model.terms])

    shapes: dict[str, hist.Hist] = {}
    columns, observations = [], {}

    def add(path: str, values: Floats, variances: Floats) -> None:
        require_distinct("histograms", [path, path] if path in shapes else [])
        axis = hist.axis.Variable(model.mass_edges, name="mass", label="Jet mass [GeV]")
        shapes[path] = hist.Hist(axis, storage=hist.storage.Weight())
        shapes[path][...] = np.stack([values, variances], axis=-1)

    for pt_bin, region in np.ndindex(len(model.qcd), len(REGIONS)):
        channel, position = channel_name(REGIONS[region], pt_bin), (region, pt_bin)
        observations[channel] = model.observed[position].sum()
        add(f"{channel}/data_obs", model.observed[position], model.observed[position])
        for number, process in enumerate(processes):
            nominal, name = process.nominal[position], plain_name(process.name)
            if not nominal.any():
                continue
            add(f"{channel}/{name}", nominal, np.where(nominal > 0, process.variance[position], 0))
            for source, sides in process.variations.items():
                for side, varied in zip(("Up", "Down"), sides, strict=True):
                    factor, shape = normalisation_and_shape(nominal, varied[position])
                    add(f"{channel}/{name}_{plain_name(source)}{side}", factor * shape, 0 * shape)
            columns.append(
                _Column(channel, name, number, nominal.sum(), frozenset(process.variations))
            )
        qcd = model.qcd[pt_bin] * (model.transfer if region == PASS else 1)
        for k, (name, values) in enumerate(zip(of_qcd, np.diag(qcd), strict=True)):
            add(f"{channel}/{name}", values, 0 * values)
            columns.append(_Column(channel, name, len(processes) + k, qcd[k], frozenset()))

    rule = "-" * 40
    lines = [
        *(f"# {' '.join(note.split())}" for note in model.notes),
        f"# Edges in pT [GeV]: {', '.join(f'{x:g}' for x in model.pt_edges)}",
        f"# Give Combine --rMax {highest_strength(model):g}.",
        f"imax {len(observations)}",
        f"jmax {len({x.process for x in columns}) - 1}",
        "kmax *",
        rule,
        f"shapes * * {shapes_file} $CHANNEL/$PROCESS $CHANNEL/$PROCESS_$SYSTEMATIC",
        rule,
        *_aligned([["bin", *observations], ["observation", *map(_number, observations.values())]]),
        rule,
    ]
    table = _aligned(
        [
            ["bin", *(x.channel for x in columns)],
            ["process", *(x.process for x in columns)],
            ["process", *(str(x.number) for x in columns)],
            ["rate", *(_number(x.rate) for x in columns)],
            *(
                [
                    f"{plain_name(source)} shape",
                    *("1" if source in x.sources else "-" for x in columns),
                ]
                for source in sources
            ),
        ]
    )
    lines += [*table[:4], rule, *table[4:], *_free_parameters(model), "* autoMCStats 0 1"]
    return "\n".join(lines) + "\n", shapes


def _free_parameters(model: SearchModel) -> Iterator[str]:
    is_constant = len(model.terms) == 1
    if is_constant:
        yield "transfer rateParam pass_pt* qcd_m* 1 [0,50]"
    else:
        yield from (f"{name} extArg 1 [0,50]" for name in model.terms)
    for pt_bin, k in np.ndindex(model.qcd.shape):
        for region in REGIONS:
            yield f"qcd_pt{pt_bin}_m{k} rateParam {channel_name(region, pt_bin)} qcd_m{k} 1 [0,10]"
        if not is_constant:
            terms = (f"{x[pt_bin, k]:.10f}*@{n}" for n, x in enumerate(model.terms.values()))
            yield (
                f"transfer_pt{pt_bin}_m{k} rateParam {channel_name('pass', pt_bin)} qcd_m{k} "
                f"({'+'.join(terms)}) {','.join(model.terms)}"
            )


def _number(value: float) -> str:
    return f"{value:.12g}"


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
