"""Networks and boosted trees as ONNX, with the flat map in the graph where there is one."""

import json
import math
from typing import Any

import numpy as np

from jetsieve.errors import InputError
from jetsieve.kernels.missing import FAR_SENTINEL
from jetsieve.models.exchange.onnx_trees import forest_votes
from jetsieve.models.exchange.tagger_inputs import ExportedInput, exported_inputs
from jetsieve.models.exchange.tracer import Graph, Value
from jetsieve.models.taggers.base import Tagger
from jetsieve.models.taggers.boosting import UBoost
from jetsieve.models.taggers.constituents import CONSTITUENTS, FIELDS, formulas
from jetsieve.models.taggers.flat import Flat
from jetsieve.models.taggers.neural import Neural


def tagger_to_onnx(tagger: Tagger[Any]) -> bytes:
    """`features` is (jets, inputs) in GeV, in the order of the `inputs` entry.

    Gives `score` and `logit`, which are NaN where an input is not measured. A network with
    `constituents` takes one jet at a time, and those as (constituents, 3): pT, η and φ.
    """
    network = tagger.base if isinstance(tagger, Flat) else tagger
    if not isinstance(network, Neural | UBoost):
        raise InputError(
            f"{tagger.title} is neither a network nor trees, so it has no ONNX form. DDT, k-NN, "
            "CSS and flat maps export to correctionlib."
        )
    graph = Graph()
    inputs = exported_inputs(tagger, [name for name in tagger.inputs if name != CONSTITUENTS])
    jets: int | str = 1 if CONSTITUENTS in tagger.inputs else "jets"
    features = graph.columns(graph.input("features", (jets, len(inputs))), len(inputs))
    columns = {x.column: feature for x, feature in zip(inputs, features, strict=True)}
    measured = _is_measured(graph, inputs[0], features[0])
    for described in inputs[1:]:
        measured &= _is_measured(graph, described, columns[described.column])

    if isinstance(network, UBoost):
        logit = forest_votes(graph, network, graph.stack([columns[x] for x in network.inputs]))
    else:
        row = graph.stack(network.network_inputs.formulas(columns, graph))
        if CONSTITUENTS in tagger.inputs:
            sums, are_measured = _sums(graph, network, columns[network.settings.pt])
            row = graph.op("Concat", row, sums, axis=1)
            measured &= are_measured
        (logit,) = graph.columns(graph.dense(network.layers, row), 1)
    final = _flatten(graph, tagger, logit, columns) if isinstance(tagger, Flat) else logit
    score = final if isinstance(tagger, UBoost) else graph.op("Sigmoid", final)
    outputs = {
        name: (graph.where(measured, value, math.nan), (jets,))
        for name, value in (("score", score), ("logit", logit))
    }
    metadata = {
        "inputs": json.dumps([x.name for x in inputs]),
        "descriptions": json.dumps({x.name: x.description for x in inputs if x.description}),
        "signal_side": tagger.signal_side,
    }
    return graph.serialise(outputs, metadata)


def _is_measured(graph: Graph, described: ExportedInput, x: Value) -> Value:
    measured = graph.isfinite(x)
    if described.floor is not None:
        measured &= x > described.floor
    for sentinel in described.sentinels:
        measured &= graph.not_equal(x, sentinel)
    return measured


def _sums(graph: Graph, network: Neural[Any], jet_pt: Value) -> tuple[Value, Value]:
    """Return the sum over one jet's constituents, and whether those count as measured."""
    given = graph.columns(graph.input(CONSTITUENTS, (CONSTITUENTS, len(FIELDS))), len(FIELDS))
    is_real = ~(given[0] <= 0)
    sound = graph.isfinite(given[0])
    for angle in given[1:]:
        sound &= graph.isfinite(angle) & graph.not_equal(angle, FAR_SENTINEL)
    has_any = graph.count(is_real & sound) > 0
    measured = has_any & (graph.count(is_real & ~sound) < 1)
    # A jet without any gets a stand-in, since there is no highest of none.
    keep = graph.op("Concat", is_real & sound, ~has_any, axis=0)
    pt, eta, phi = (graph.compress(keep, graph.op("Concat", x, [1.0], axis=0)) for x in given)

    def at_highest(key: Value, *columns: Value) -> list[Value]:
        position = graph.op("Expand", graph.op("ArgMax", key), graph.op("Shape", key))
        return [graph.op("Gather", x, position) for x in columns]

    x = formulas(pt * (jet_pt / graph.sum(pt)), eta, phi, at_highest, graph)
    return graph.sum(graph.dense(network.constituent_layers, graph.stack(x))), measured


def _flatten(graph: Graph, tagger: Flat, logit: Value, columns: dict[str, Value]) -> Value:
    """Linear interpolation in the table, as a product with one triangular weight for each axis."""
    table, settings = tagger.table, tagger.settings
    log_pt = graph.log(columns[settings.pt])
    log_mass = graph.log(columns[settings.mass]) - float(table.tilt[0]) * log_pt
    axes = (
        (logit, table.thresholds, table.rows),
        (log_mass, table.log_mass, np.arange(len(table.log_mass))),
        (log_pt, table.log_pt, np.arange(len(table.log_pt))),
    )
    weights = []
    for (x, nodes, rows), size in zip(axes, table.logits.shape, strict=True):
        steps_passed = graph.clip((graph.expand(x) - nodes[:-1]) / np.diff(nodes), 0, 1)
        row = graph.sum(steps_passed * np.diff(rows).astype(float), 1)
        weights.append(graph.op("Relu", 1 - abs(row - np.arange(size, dtype=float))))
    value = graph.op("Einsum", weights[0], table.logits, *weights[1:], equation="jk,kmp,jm,jp->j")
    return value + float(table.bend[0]) * value * value * value
