"""DIPz as ONNX, for one jet at a time as Athena runs it. The track selection is in the graph."""

import json
import math
from typing import Any

import numpy as np

from jetsieve.kernels.tracks import NO_SEED_ERROR, REACH, SEEDS, SLACK
from jetsieve.models.dipz.features import JET_FEATURES, TRACK_FEATURES, seed_columns
from jetsieve.models.dipz.model import Dipz
from jetsieve.models.dipz.output import COMPONENTS, WIDTHS, decode
from jetsieve.models.exchange import athena
from jetsieve.models.exchange.tracer import Graph
from jetsieve.models.track_selection import TrackSelection

_JET_FIELDS = ("pt", "eta")


def dipz_to_onnx(model: Dipz) -> bytes:
    """Inputs are Athena's variables in mm and MeV, in the order of the `gnn_config` entry."""
    graph, fields = Graph(), model.inputs.track_fields
    variables = (
        [athena.JET_VARIABLES[x] for x in _JET_FIELDS],
        [athena.TRACK_VARIABLES[x] for x in fields],
    )
    jets = graph.input("jet_features", (1, len(_JET_FIELDS))) * [x.scale for x in variables[0]]
    tracks = graph.input("track_features", ("tracks", len(fields))) * [
        x.scale for x in variables[1]
    ]
    tracks = _select(graph, tracks, fields, model.inputs.selection)
    jet, track = (
        dict(zip(names, graph.columns(x, len(names)), strict=True))
        for names, x in ((_JET_FIELDS, jets), (fields, tracks))
    )
    seeds = _seeds(graph, track) if model.inputs.seeded else None
    jet |= seed_columns(seeds) if seeds else {}

    track_x = graph.stack(
        [TRACK_FEATURES[name].compute(track, jet, graph) for name in model.inputs.track]
    )
    jet_x = graph.stack([JET_FEATURES[name].compute({}, jet, graph) for name in model.inputs.jet])
    pooled = graph.sum(graph.dense(model.network.track, track_x))
    raw = graph.dense(
        model.network.head,
        graph.op("Concat", graph.dense(model.network.jet, jet_x), pooled, axis=1),
    )
    estimate = decode(model.output, graph.columns(raw, WIDTHS[model.output]), seeds, graph)

    scalars = {
        "z": estimate.z,
        "sigma": estimate.sigma,
        "negLogSigma2": graph.log(estimate.sigma) * -2,
    }
    outputs: dict[str, Any] = {name: (x, (1,)) for name, x in scalars.items()}
    for name, parts in zip(("weights", "means", "widths"), estimate[2:], strict=True):
        outputs[name] = graph.stack(parts), (1, COMPONENTS[model.output])
    # The graph converts the units itself, so Athena is to pass its variables on as they are.
    listed = [[athena.Variable(x.name)._asdict() for x in own] for own in variables]
    config = {
        "inputs": [{"name": "jet_var", "variables": listed[0]}],
        "input_sequences": [{"name": athena.TRACK_INPUT, "variables": listed[1]}],
        "outputs": {"dipz": {"labels": list(scalars), "node_index": 0}},
        "units": {"length": "mm", "momentum": "MeV"},
    }
    return graph.serialise(outputs, {"gnn_config": json.dumps(config)})


def _select(graph: Graph, tracks: Any, fields: tuple[str, ...], selection: TrackSelection) -> Any:
    track = dict(zip(fields, graph.columns(tracks, len(fields)), strict=True))
    keep = (track["pt"] > selection.min_pt) & (abs(track["z"]) < (selection.max_abs_z or math.inf))
    keep = keep & (graph.sum(abs(tracks), 1, keep=False) < math.inf)
    keep = keep & (track["z_error"] > 0) if "z_error" in track else keep
    size = abs(graph.op("Compress", track[selection.rank_by], keep, axis=0))
    count = graph.op("Min", graph.op("Shape", size), np.array([selection.max_tracks]))
    return graph.op(
        "Gather",
        graph.op("Compress", tracks, keep, axis=0),
        graph.op("TopK", size, count, results=2),
    )


def _seeds(graph: Graph, track: dict[str, Any]) -> list[list[Any]]:
    """`kernels.tracks.find_seeds` on whole arrays, since ONNX has no loops worth using."""
    # One more track, without pT, keeps every reduction defined for a jet that has none.
    z, error, pt = (
        graph.op("Concat", track[k], [x], axis=0) for k, x in (("z", 0), ("z_error", 1), ("pt", 0))
    )
    variance = error * error + SLACK**2

    def closeness(distance: Any, both: Any) -> Any:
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
