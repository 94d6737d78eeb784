"""The neural taggers as ONNX, with the flat map in the graph where there is one."""

import json
from typing import Any

import numpy as np

from jetsieve.errors import InputError
from jetsieve.models.exchange.tracer import Graph
from jetsieve.models.taggers.base import Tagger
from jetsieve.models.taggers.constituents import CONSTITUENTS, FIELDS, formulas
from jetsieve.models.taggers.flat import Flat
from jetsieve.models.taggers.neural import LOG_FLOOR, Neural


def tagger_to_onnx(tagger: Tagger[Any]) -> bytes:
    """`features` is (jets, inputs) in GeV, in the order of the `inputs` entry.

    Gives `score` and `logit`. A network with `constituents` takes one jet at a time, and those as
    (constituents, 3): pT, η and φ.
    """
    network = tagger.base if isinstance(tagger, Flat) else tagger
    if not isinstance(network, Neural):
        raise InputError(
            f"{tagger.title} is no network, so it has no ONNX form. DDT, k-NN, CSS and flat maps "
            "export to correctionlib."
        )
    graph, names = Graph(), [name for name in tagger.inputs if name != CONSTITUENTS]
    jets: int | str = 1 if CONSTITUENTS in tagger.inputs else "jets"
    columns = dict(
        zip(
            names,
            graph.columns(graph.input("features", (jets, len(names))), len(names)),
            strict=True,
        )
    )
    logged = network.settings.logarithms
    x = [
        graph.log(graph.maximum(columns[k], LOG_FLOOR)) if k in logged else columns[k]
        for k in network.jet_inputs
    ]
    row = graph.stack(x)
    if CONSTITUENTS in tagger.inputs:
        row = graph.op("Concat", row, _sums(graph, network, columns[network.settings.pt]), axis=1)
    (logit,) = graph.columns(graph.dense(network.layers, row), 1)
    final = _flatten(graph, tagger, logit, columns) if isinstance(tagger, Flat) else logit
    outputs = {"score": (graph.op("Sigmoid", final), (jets,)), "logit": (logit, (jets,))}
    return graph.serialise(
        outputs, {"inputs": json.dumps(names), "signal_side": tagger.signal_side}
    )


def _sums(graph: Graph, network: Neural[Any], jet_pt: Any) -> Any:
    given = graph.columns(graph.input(CONSTITUENTS, (CONSTITUENTS, len(FIELDS))), len(FIELDS))
    pt, eta, phi = (graph.op("Compress", x, given[0] > 0, axis=0) for x in given)

    def at_highest(key: Any, *columns: Any) -> list[Any]:
        place = graph.op("Expand", graph.op("ArgMax", key), graph.op("Shape", key))
        return [graph.op("Gather", x, place) for x in columns]

    x = formulas(pt * (jet_pt / graph.sum(pt)), eta, phi, at_highest, graph)
    return graph.sum(graph.dense(network.constituent_layers, graph.stack(x)))


def _flatten(graph: Graph, tagger: Flat, logit: Any, columns: dict[str, Any]) -> Any:
    """Linear interpolation in the table, as a product with one triangular weight for each axis."""
    thresholds, logits, ranges = tagger.table
    steps = graph.clip((graph.expand(logit) - thresholds[:-1]) / np.diff(thresholds), 0, 1)
    places = [graph.sum(steps, 1)]
    for name, (low, high), nodes in zip(
        (tagger.settings.mass, tagger.settings.pt), np.log(ranges), logits.shape[1:], strict=True
    ):
        places.append(
            graph.expand(
                graph.clip((graph.log(columns[name]) - low) / (high - low), 0, 1) * (nodes - 1)
            )
        )
    weights = [
        graph.op("Relu", 1 - abs(x - np.arange(n, dtype=float)))
        for x, n in zip(places, logits.shape, strict=True)
    ]
    return graph.op("Einsum", weights[0], logits, *weights[1:], equation="jk,kmp,jm,jp->j")
