"""The association as ONNX, for one event at a time. It follows `kernels/vertices.py`."""

import json
import math

import numpy as np
from onnx import TensorProto

from jetsieve.kernels.association import MOST_LOG_ODDS
from jetsieve.kernels.layers import Layer
from jetsieve.kernels.tracks import REACH, SLACK
from jetsieve.kernels.vertices import (
    CANDIDATES,
    CORE_RADIUS,
    FEATURES,
    MIN_TRACK_PT,
    WIDE_SLACK,
    features,
)
from jetsieve.models.association.model import TRACK_FIELDS, AssociationModel
from jetsieve.models.exchange.tracer import Graph, Value
from jetsieve.models.formulas import wrap_angle

_MOST_N = 8


def association_to_onnx(model: AssociationModel) -> bytes:
    """Inputs are `jets` (jets, 2), in falling pT, and their selected `tracks` (tracks, 6).

    The `inputs` entry names the columns, which are in mm and GeV. `value` has the event's score
    for n = 1 to 8, `z` its vertex, and `probability` each jet's at that vertex.
    """
    graph = Graph()
    jets, tracks = graph.input("jets", ("jets", 2)), graph.input("tracks", ("tracks", 6))
    # One more jet and track, which are nobody's, keep every reduction defined.
    jet_pt, jet_eta = graph.columns(graph.op("Concat", jets, [[1, 0]], axis=0), 2)
    tracks = graph.op("Concat", tracks, [[-1, 0, 1, 0, 0, 0]], axis=0)
    owner, z, error, pt, deta, dphi = graph.columns(tracks, 6)
    number = graph.op("CumSum", jet_pt * 0 + 1, np.int64(0)) - 1
    is_jet = number < graph.op("ReduceMax", number)
    # (jets, tracks). Products with it are sums over each jet's tracks.
    member = graph.where(graph.op("Equal", graph.expand(number), owner), 1, 0)
    counts = graph.where(pt > MIN_TRACK_PT, 1, 0)
    pt, dphi = pt * counts, wrap_angle(dphi, graph)

    def closeness(at: Value, slack: float) -> Value:
        """(places, tracks)"""
        distance = graph.expand(at) - z
        return graph.op(
            "Relu", counts - distance * distance / ((error * error + slack**2) * REACH**2)
        )

    def highest(x: Value, axis: int = 1) -> Value:
        return graph.op("ReduceMax", x, axes=[axis], keepdims=0)

    def transposed(x: Value) -> Value:
        return graph.op("Transpose", x)

    same_jet = graph.op("MatMul", transposed(member), member)
    votes = member * graph.sum(closeness(z, SLACK) * same_jet * pt, 1, keep=False)
    seed_pt = highest(votes)
    wins = graph.where(votes < graph.expand(seed_pt), 0, member)
    seed_z = 0 - highest(graph.where(wins > 0, 0 - z, -1e9))
    rival_pt = highest(graph.where(abs(z - graph.expand(seed_z)) < 1, 0, votes))

    has_seed = seed_pt > 0
    rank = graph.op("CumSum", graph.where(has_seed, 1, 0), np.int64(0))
    is_empty = graph.op("ReduceMax", rank) < 0.5
    # An event without tracks takes the spare jet's candidate, to which nothing is near.
    is_candidate = graph.op("Or", has_seed & (rank <= CANDIDATES), is_empty & ~is_jet)
    vertex = graph.compress(is_candidate, seed_z)
    near = closeness(vertex, SLACK)
    weight = near * near / (error * error + SLACK**2)
    shift = graph.sum(weight * (z - graph.expand(vertex)), 1, keep=False)
    vertex = vertex + shift / (graph.sum(weight, 1, keep=False) + 1e-20)

    def by_jet(x: Value) -> Value:
        """From (candidates, tracks) to (candidates, jets), or from tracks to jets."""
        return graph.op("MatMul", x, transposed(member))

    near, wide = closeness(vertex, SLACK), closeness(vertex, WIDE_SLACK)
    core = graph.op("Reciprocal", (deta * deta + dphi * dphi) / CORE_RADIUS**2 + 1)
    precise = graph.op("Div", 2 * SLACK**2, error * error + SLACK**2)
    own_pt, own_number = by_jet(near * pt), by_jet(near)
    hardest = highest(graph.expand(near * pt) * member, 2)
    narrow = own_pt, own_number, hardest, *(by_jet(near * x) for x in (precise, pt * core, core))
    anywhere = by_jet(pt), by_jet(pt * core), highest(member * pt), by_jet(counts)
    rival = graph.where(abs(graph.expand(vertex) - seed_z) < 1, rival_pt, seed_pt)
    totals = [graph.sum(x, 1) for x in (own_pt, own_number, own_pt / (own_pt + jet_pt * 0.3))]
    x = features(
        narrow, (by_jet(wide * pt), by_jet(wide)), anywhere, rival, totals, (jet_pt, abs(jet_eta))
    )
    units = model.weights[:-1]
    layers = [
        Layer(units[:, :FEATURES], units[:, FEATURES], True),
        Layer(units[None, :, -1], model.weights[-1, :1], False),
    ]
    stacked = graph.op("Concat", *(graph.expand(column, 2) for column in x), axis=2)
    logit = graph.sum(graph.dense(layers, stacked), 2, keep=False)
    odds = graph.where(is_jet, graph.exp(graph.clip(logit, -MOST_LOG_ODDS, MOST_LOG_ODDS)), 0)

    probability = odds / (odds + 1)
    best = graph.op("ArgMax", graph.sum(probability * jet_pt, 1, keep=False), keepdims=0)
    outputs: dict[str, tuple[Value, tuple[int | str, ...]]] = {
        "value": (graph.op("Concat", *_scores(graph, odds), axis=0), (_MOST_N,)),
        "z": (graph.where(is_empty, math.nan, graph.op("Gather", vertex, best)), (1,)),
        "probability": (graph.compress(is_jet, graph.op("Gather", probability, best)), ("jets",)),
    }
    about = {
        "inputs": json.dumps({"jets": ["pt", "eta"], "tracks": ["jet", *TRACK_FIELDS]}),
        "track_selection": model.track_selection.model_dump_json(),
    }
    return graph.serialise(outputs, about)


def _scores(graph: Graph, odds: Value) -> list[Value]:
    """Return the score for each n, from the odds of (candidates, jets).

    With e_k the sum over all groups of k jets of their odds' product, those of n or more jets are
    the sum over each jet of the groups in which it is the n-th. Running sums give both.
    """
    odds, one = (graph.op("Cast", x, to=TensorProto.DOUBLE) for x in (odds, 1))
    axis = np.int64(1)
    later = graph.exp(graph.op("CumSum", graph.log(odds + one), axis, exclusive=1, reverse=1))
    scores, earlier, too_few = [], one, one
    for _ in range(_MOST_N):
        ending_here = earlier * odds
        enough = graph.sum(ending_here * later, 1)
        score = graph.op("Cast", graph.log(enough / too_few), to=TensorProto.FLOAT)
        scores.append(graph.op("ReduceMax", score, axes=[0], keepdims=0))
        earlier = graph.op("CumSum", ending_here, axis, exclusive=1)
        too_few = too_few + graph.sum(ending_here, 1)
    return scores
