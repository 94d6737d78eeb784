"""DIPz as ONNX, for one jet at a time as Athena runs it. The track selection is in the graph."""

import json
import math

import numpy as np

from jetsieve.kernels.tracks import NO_SEED_ERROR, REACH, SEEDS, SLACK
from jetsieve.models.dipz.features import JET_FEATURES, TRACK_FEATURES, seed_columns
from jetsieve.models.dipz.model import Dipz
from jetsieve.models.dipz.output import WIDTHS, decode
from jetsieve.models.exchange import athena
from jetsieve.models.exchange.tracer import Graph, Value
from jetsieve.models.formulas import wrap_angle
from jetsieve.models.prediction import are_physical
from jetsieve.models.track_selection import TrackSelection, are_finite

_JET_FIELDS = ("pt", "eta")


def dipz_to_onnx(model: Dipz) -> bytes:
    """Inputs are Athena's variables in mm and MeV, in the order of the `gnn_config` entry.

    A jet that `predict` would refuse, such as one with a sentinel as its pT, gets NaN.
    """
    graph = Graph()
    jet_variables = {name: athena.JET_VARIABLES[name] for name in _JET_FIELDS}
    track_variables = {name: athena.TRACK_VARIABLES[name] for name in model.track_fields}
    jet = _input(graph, "jet_features", 1, jet_variables)
    track = _input(graph, "track_features", "tracks", track_variables)
    track = _select(graph, track, jet["eta"], model.track_selection)
    if "dphi" in track:
        track["dphi"] = wrap_angle(track["dphi"], graph)
    physical = are_physical(jet, graph)
    seeds = _seeds(graph, track) if model.inputs.seeded else None
    if seeds:
        jet |= seed_columns(seeds)

    inputs, network = model.inputs, model.network
    track_x = graph.stack([TRACK_FEATURES[x].compute(track, jet, graph) for x in inputs.track])
    jet_x = graph.stack([JET_FEATURES[x].compute({}, jet, graph) for x in inputs.jet])
    pooled = graph.sum(graph.dense(network.track, track_x))
    joined = graph.op("Concat", graph.dense(network.jet, jet_x), pooled, axis=1)
    raw = graph.columns(graph.dense(network.head, joined), WIDTHS[model.output])
    density = decode(model.output, raw, seeds, graph)

    scalars = {
        "z": density.z,
        "sigma": density.sigma,
        "negLogSigma2": graph.log(density.sigma) * -2,
    }
    # Athena takes one number from each output, so each Gaussian has outputs of its own.
    mixture = {"weight": density.weights, "mean": density.means, "width": density.widths}
    scalars |= {f"{name}{k}": x for name, parts in mixture.items() for k, x in enumerate(parts)}
    outputs = {name: (graph.where(physical, x, math.nan), (1,)) for name, x in scalars.items()}
    config = {
        "inputs": [{"name": "jet_var", "variables": _listed(jet_variables)}],
        "input_sequences": [{"name": athena.TRACK_INPUT, "variables": _listed(track_variables)}],
        "outputs": {"dipz": {"labels": list(scalars), "node_index": 0}},
        "units": {"length": "mm", "momentum": "MeV"},
    }
    ours = {
        "track_selection": model.track_selection.model_dump(),
        "training": {k: x for k, x in model.training.items() if k in ("typical", "files")},
    }
    return graph.serialise(
        outputs, {"gnn_config": json.dumps(config), "jetsieve": json.dumps(ours)}
    )


def _input(
    graph: Graph, name: str, rows: int | str, variables: dict[str, athena.Variable]
) -> dict[str, Value]:
    """Add an input of Athena's variables, and return its columns in our units."""
    scaled = graph.input(name, (rows, len(variables))) * [x.scale for x in variables.values()]
    return dict(zip(variables, graph.columns(scaled, len(variables)), strict=True))


def _listed(variables: dict[str, athena.Variable]) -> list[dict[str, object]]:
    # The graph converts the units itself, so Athena is to pass its variables on as they are.
    return [athena.Variable(variable.name)._asdict() for variable in variables.values()]


def _select(
    graph: Graph, track: dict[str, Value], jet_eta: Value, selection: TrackSelection
) -> dict[str, Value]:
    """`apply_selection` for one jet."""
    keep = are_finite(track, graph) & selection.passes(track, jet_eta)
    track = {name: graph.compress(keep, column) for name, column in track.items()}
    if selection.max_tracks is None:
        return track
    key, tie_break = selection.ranking(track)
    # TopK takes the earlier of two equal values, so the tracks are first put in the order of ties.
    count = graph.op("Shape", key)
    order = graph.op("TopK", tie_break, count, results=2, largest=0)
    most = graph.op("Min", count, np.array([selection.max_tracks]))
    highest = graph.op("TopK", graph.op("Gather", key, order), most, results=2)
    kept = graph.op("Gather", order, highest)
    return {name: graph.op("Gather", column, kept) for name, column in track.items()}


def _seeds(graph: Graph, track: dict[str, Value]) -> list[list[Value]]:
    """`kernels.tracks.find_seeds` on whole arrays, since ONNX has no loops worth using."""
    # One more track, without pT, keeps every reduction defined for a jet that has none.
    z, error, pt = (
        graph.op("Concat", track[k], [x], axis=0) for k, x in (("z", 0), ("z_error", 1), ("pt", 0))
    )
    variance = error * error + SLACK**2

    def closeness(distance: Value, both: Value) -> Value:
        return graph.op("Relu", 1 - distance * distance / (both * REACH**2))

    votes = graph.sum(
        closeness(graph.expand(z) - z, graph.expand(variance) + variance) * pt, 1, keep=False
    )
    votes, seeds = graph.where(pt > 0, votes, -1), []
    for _ in range(SEEDS):
        most = graph.op("ReduceMax", votes)
        winner = graph.op("ArgMin", graph.where(votes < most, math.inf, z))
        centre, spread = (graph.op("Gather", x, winner) for x in (z, variance))
        near = graph.where(votes > 0, closeness(z - centre, variance + spread), 0)
        weight = near * near / variance
        total = graph.maximum(graph.sum(weight), 1e-30)
        found = (
            centre + graph.sum(weight * (z - centre)) / total,
            graph.op("Reciprocal", graph.sqrt(total)),
            graph.sum(near * pt),
        )
        seeds.append(
            [
                graph.where(most > 0, x, empty)
                for x, empty in zip(found, (0, NO_SEED_ERROR, 0), strict=True)
            ]
        )
        votes = graph.where(near > 0, -1, votes)
    return [list(column) for column in zip(*seeds, strict=True)]
