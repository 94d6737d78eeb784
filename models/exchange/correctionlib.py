"""DDT and the quantile maps as correctionlib JSON.

correctionlib cannot interpolate, but a map that is multilinear on a grid is a formula in each cell.
"""

import itertools
import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from jetsieve.errors import InputError
from jetsieve.kernels.compile import Array
from jetsieve.models.taggers.analytical import DDT, KNN, Variable
from jetsieve.models.taggers.base import Tagger
from jetsieve.models.taggers.css import CSS
from jetsieve.models.taggers.flat import Flat

Node = dict[str, Any]
_KNN_STEPS = 8
"""Grid steps in one of k-NN's cells. Its regression is not multilinear, so it is only sampled."""


def to_correctionlib(tagger: Tagger[Any]) -> str:
    """One correction, named after the method, that gives the tagger's score."""
    settings = tagger.settings
    shared: list[Node] = []
    names = list(tagger.inputs)
    if isinstance(tagger, DDT):
        data = _formula(
            f"x - ({tagger.slope!r}) * (log(y * y / z) - ({tagger.settings.rho_range[0]!r}))", names
        )
    elif isinstance(tagger, KNN):
        data, shared = _knn(tagger, names)
    elif isinstance(tagger, CSS):
        data, shared = _css(tagger, names), [_formula("[0] + [1] * x", names[:1])]
    elif isinstance(tagger, Flat):
        own = tagger.base.inputs[0] if isinstance(tagger.base, Variable) else "base_score"
        names = [own, settings.mass, settings.pt]
        data, shared = _flat(tagger, names)
    else:
        raise InputError(
            f"correctionlib holds maps of a few variables, and {tagger.title} is not one. Networks "
            "export to ONNX; DDT, k-NN, CSS and flat export to correctionlib."
        )
    words = {"base_score": "The score before flattening; of a network, its ONNX export's logit"}
    correction = {
        "name": tagger.method,
        "description": f"{tagger.title}; signal is {tagger.signal_side}. Mass and pT are in GeV.",
        "version": 1,
        "inputs": [
            {"name": name, "type": "real", "description": words.get(name)} for name in names
        ],
        "output": {"name": "score", "type": "real"},
        "generic_formulas": shared,
        "data": data,
    }
    return json.dumps({"schema_version": 2, "corrections": [correction]}, separators=(",", ":"))


def _formula(expression: str, variables: Sequence[str]) -> Node:
    return {
        "nodetype": "formula",
        "parser": "TFormula",
        "expression": expression,
        "variables": list(variables),
    }


def _shared(index: int, parameters: Array) -> Node:
    return {
        "nodetype": "formularef",
        "index": index,
        "parameters": [float(f"{x:.11g}") for x in parameters],
    }


def _replacing(name: str, rule: Node, content: Node) -> Node:
    return {"nodetype": "transform", "input": name, "rule": rule, "content": content}


def _piecewise(name: str, x: Array, y: Array, slope_outside: float) -> Node:
    """Linear between the points. It uses shared formula 0, which must be a line."""
    x, y = np.asarray(x, float), np.asarray(y, float)
    slopes = np.concatenate([[slope_outside], np.diff(y) / np.diff(x), [slope_outside]])
    lines = np.stack([np.append(y[0], y) - slopes * np.append(x[0], x), slopes], axis=1)
    edges = [x[0] - 1, *x.tolist(), x[-1] + 1]
    return {
        "nodetype": "binning",
        "input": name,
        "edges": edges,
        "content": [_shared(0, line) for line in lines],
        "flow": "clamp",
    }


def _multilinear(names: Sequence[str], table: Array, index: int) -> Node:
    """The cells of a table whose inputs are already its row numbers. See `_polynomial`."""
    corners = np.lib.stride_tricks.sliding_window_view(table.astype(float), (2,) * table.ndim)
    origin: Array
    for axis, origin in enumerate(np.indices(corners.shape[: table.ndim], sparse=True)):
        low, high = np.split(corners, 2, axis=table.ndim + axis)
        origin = origin.reshape(origin.shape + (1,) * table.ndim)
        corners = np.concatenate([low - origin * (high - low), high - low], axis=table.ndim + axis)
    return {
        "nodetype": "multibinning",
        "inputs": list(names),
        "edges": [list(map(float, range(size))) for size in table.shape],
        "content": [_shared(index, cell) for cell in corners.reshape(-1, 2**table.ndim)],
        "flow": "clamp",
    }


def _polynomial(letters: str) -> str:
    terms = itertools.product(*(("", f" * {letter}") for letter in letters))
    return " + ".join(f"[{k}]{''.join(term)}" for k, term in enumerate(terms))


def _row(expression: str, low: float, high: float, nodes: int) -> str:
    steps = float((nodes - 1) / (high - low))
    return f"min(max(({expression} - ({float(low)!r})) * {steps!r}, 0), {nodes - 1})"


def _knn(tagger: KNN, names: list[str]) -> tuple[Node, list[Node]]:
    settings, (_, mass, pt) = tagger.settings, names
    # ρ is sampled as far as the ranges of mass and pT let it go, which is beyond the fitted cells.
    reach = tagger.unit_square(np.array(settings.mass_range), np.array(settings.pt_range[::-1]))[
        :, 0
    ]
    steps = settings.cells * _KNN_STEPS
    u = (
        np.arange(math.floor(min(reach[0], 0) * steps), math.ceil(max(reach[1], 1) * steps) + 1)
        / steps
    )
    v = np.arange(steps + 1) / steps
    cuts = tagger.cut_at(
        np.stack(np.meshgrid(u, v, indexing="ij"), axis=-1).reshape(-1, 2)
    ).reshape(len(u), len(v))
    rho = settings.rho_range[0] + u * (settings.rho_range[1] - settings.rho_range[0])
    data = _replacing(
        pt, _formula(_row("x", *settings.pt_range, len(v)), [pt]), _multilinear([mass, pt], cuts, 0)
    )
    data = _replacing(
        mass, _formula(_row("2 * log(x / y)", rho[0], rho[-1], len(u)), [mass, pt]), data
    )
    return data, [_formula(f"x - ({_polynomial('yz')})", names)]


def _css(tagger: CSS, names: list[str]) -> Node:
    settings, maps = tagger.settings, tagger.arrays["maps"].astype(float)
    x, step = np.linspace(*settings.variable_range, maps.shape[1], retstep=True)
    edges = np.linspace(*settings.mass_range, settings.mass_bins + 1).tolist()
    content = [_piecewise(names[0], x, x[0] + step * row, 1) for row in maps]
    return {
        "nodetype": "binning",
        "input": names[1],
        "edges": edges,
        "content": content,
        "flow": "clamp",
    }


def _flat(tagger: Flat, names: list[str]) -> tuple[Node, list[Node]]:
    thresholds, logits, ranges = tagger.table
    data = _multilinear(names, logits, 1)
    for name, ends, nodes in zip(names[1:], np.log(ranges), logits.shape[1:], strict=True):
        data = _replacing(name, _formula(_row("log(x)", ends[0], ends[1], nodes), [name]), data)
    scores = tagger.base.orient(thresholds)
    order = np.argsort(scores)
    data = _replacing(names[0], _piecewise(names[0], scores[order], order, 0), data)
    return data, [
        _formula("[0] + [1] * x", names[:1]),
        _formula(f"1 / (1 + exp(-({_polynomial('xyz')})))", names),
    ]
