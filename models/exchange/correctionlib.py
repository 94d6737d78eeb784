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
from jetsieve.kernels.arrays import Array, Floats
from jetsieve.models.exchange.tagger_inputs import ExportedInput, exported_inputs
from jetsieve.models.taggers.analytical import DDT, KNN, Variable
from jetsieve.models.taggers.base import Tagger, orient
from jetsieve.models.taggers.css import CSS
from jetsieve.models.taggers.flat import Flat

Node = dict[str, Any]
_KNN_STEPS = 8
"""Grid steps in one of k-NN's cells. Its regression is not multilinear, so it is only sampled."""
_LARGEST = 1e300
"""JSON has no infinity."""
_LINE = "[0] + [1] * (x - [2])"
"""Measured from a point of its own, a steep line near x = 1 loses no digits."""
_BASE_SCORE = "base_score"


def to_correctionlib(tagger: Tagger[Any]) -> str:
    """One correction, named after the method, that gives the tagger's score.

    It gives NaN where an input is not measured.
    """
    if not isinstance(tagger, DDT | KNN | CSS | Flat):
        raise InputError(
            f"correctionlib holds maps of a few variables, and {tagger.title} is not one. Networks "
            "and trees export to ONNX; DDT, k-NN, CSS and flat export to correctionlib."
        )
    inputs = _inputs(tagger)
    names = [x.name for x in inputs]
    if isinstance(tagger, DDT):
        data, shared = _ddt(tagger, names)
    elif isinstance(tagger, KNN):
        data, shared = _knn(tagger, names)
    elif isinstance(tagger, CSS):
        data, shared = _css(tagger, names)
    else:
        data, shared = _flat(tagger, names)
    for described in inputs:
        data = _only_if_measured(described, data)
    correction = {
        "name": tagger.method,
        "description": f"{tagger.title}; signal is {tagger.signal_side}. Mass and pT are in GeV.",
        "version": 1,
        "inputs": [{"name": x.name, "type": "real", "description": x.description} for x in inputs],
        "output": {"name": "score", "type": "real", "description": "NaN if not measured"},
        "generic_formulas": shared,
        "data": data,
    }
    return json.dumps({"schema_version": 2, "corrections": [correction]}, separators=(",", ":"))


def _inputs(tagger: DDT | KNN | CSS | Flat) -> list[ExportedInput]:
    if tagger.base is None:
        return exported_inputs(tagger, tagger.inputs)
    kinematics = (
        (tagger.settings.mass, tagger.settings.pt)
        if isinstance(tagger, Flat)
        else tagger.mapped[1:]
    )
    if isinstance(tagger.base, Variable):
        return exported_inputs(tagger, (*tagger.base.inputs, *kinematics))
    score, *others = exported_inputs(tagger, (_BASE_SCORE, *kinematics))
    words = "The score before flattening; of a network, its ONNX export's logit"
    if not isinstance(tagger, Flat):
        words = f"The score of {tagger.base.title}"
    return [score._replace(description=words), *others]


def _only_if_measured(described: ExportedInput, content: Node) -> Node:
    """A sentinel becomes 0 / 0, and NaN or infinity falls outside the one bin."""
    conditions = [f"(x != ({sentinel!r}))" for sentinel in described.sentinels]
    if described.floor is not None:
        conditions.append(f"(x > ({described.floor!r}))")
    finite = {
        "nodetype": "binning",
        "input": described.name,
        "edges": [-_LARGEST, _LARGEST],
        "content": [content],
        "flow": _formula("0 / 0", [described.name]),
    }
    rule = _formula(f"x + 0 / ({' * '.join(conditions)})", [described.name])
    return _replacing(described.name, rule, finite)


def _formula(expression: str, variables: Sequence[str]) -> Node:
    return {
        "nodetype": "formula",
        "parser": "TFormula",
        "expression": expression,
        "variables": list(variables),
    }


def _shared(index: int, parameters: Sequence[float]) -> Node:
    return {"nodetype": "formularef", "index": index, "parameters": list(parameters)}


def _rounded(numbers: Floats) -> list[float]:
    return [float(f"{x:.11g}") for x in numbers]


def _replacing(name: str, rule: Node, content: Node) -> Node:
    return {"nodetype": "transform", "input": name, "rule": rule, "content": content}


def _piecewise(name: str, x: Floats, y: Array, slope_outside: float, index: int = 0) -> Node:
    """Linear between the points. The shared formula of that index must be `_LINE` of `name`."""
    slopes = np.concatenate([[slope_outside], np.diff(y) / np.diff(x), [slope_outside]])
    starts, heights = np.append(x[0], x).tolist(), np.append(y[0], y)
    lines = zip(_rounded(heights), _rounded(slopes), starts, strict=True)
    return {
        "nodetype": "binning",
        "input": name,
        "edges": [-_LARGEST, *x.tolist(), _LARGEST],
        "content": [_shared(index, line) for line in lines],
        "flow": "clamp",
    }


def _multilinear(names: Sequence[str], table: Floats, index: int) -> Node:
    """The cells of a table whose inputs are already its row numbers. See `_polynomial`."""
    corners = np.lib.stride_tricks.sliding_window_view(table.astype(float), (2,) * table.ndim)
    for axis in range(table.ndim):
        # Along this axis, the values at a cell's two ends become an intercept and a slope.
        low, high = np.split(corners, 2, axis=table.ndim + axis)
        start = np.arange(corners.shape[axis]).reshape(-1, *[1] * (corners.ndim - axis - 1))
        corners = np.concatenate([low - start * (high - low), high - low], axis=table.ndim + axis)
    return {
        "nodetype": "multibinning",
        "inputs": list(names),
        "edges": [list(map(float, range(size))) for size in table.shape],
        "content": [_shared(index, _rounded(cell)) for cell in corners.reshape(-1, 2**table.ndim)],
        "flow": "clamp",
    }


def _polynomial(letters: str) -> str:
    terms = itertools.product(*(("", f" * {letter}") for letter in letters))
    return " + ".join(f"[{k}]{''.join(term)}" for k, term in enumerate(terms))


def _row(expression: str, low: float, high: float, nodes: int) -> str:
    steps = float((nodes - 1) / (high - low))
    return f"min(max(({expression} - ({float(low)!r})) * {steps!r}, 0), {nodes - 1})"


def _ddt(tagger: DDT, names: list[str]) -> tuple[Node, list[Node]]:
    rho = f"log(y * y / z) - ({tagger.settings.rho_range[0]!r})"
    return _formula(f"x - ({tagger.slope!r}) * ({rho})", names), []


def _knn(tagger: KNN, names: list[str]) -> tuple[Node, list[Node]]:
    settings, (_, mass, pt) = tagger.settings, names
    # The grid spans the ranges of mass and pT, which reach further in ρ than the cells may.
    corners = tagger.unit_square(np.array(settings.mass_range), np.array(settings.pt_range[::-1]))
    centres, half = tagger.arrays["cells"][:, :2], 0.5 / settings.cells
    spanned = np.vstack([corners, [[0, 0], [1, 1]], centres - half, centres + half])
    steps = settings.cells * _KNN_STEPS
    u, v = (
        np.arange(math.floor(ends.min()), math.ceil(ends.max()) + 1) / steps
        for ends in (spanned.T * steps).round(6)
    )
    positions = np.stack(np.meshgrid(u, v, indexing="ij"), axis=-1).reshape(-1, 2)
    cuts = tagger.cut_at(positions).reshape(len(u), len(v))
    rho = settings.rho_range[0] + u * (settings.rho_range[1] - settings.rho_range[0])
    pts = settings.pt_range[0] + v * (settings.pt_range[1] - settings.pt_range[0])
    data = _multilinear([mass, pt], cuts, 0)
    data = _replacing(pt, _formula(_row("x", pts[0], pts[-1], len(v)), [pt]), data)
    rho_row = _formula(_row("2 * log(x / y)", rho[0], rho[-1], len(u)), [mass, pt])
    return _replacing(mass, rho_row, data), [_formula(f"x - ({_polynomial('yz')})", names)]


def _css(tagger: CSS, names: list[str]) -> tuple[Node, list[Node]]:
    maps = tagger.arrays["maps"].astype(float)
    x, step = np.linspace(*tagger.settings.variable_range, maps.shape[1], retstep=True)
    data = {
        "nodetype": "binning",
        "input": names[1],
        "edges": tagger.mass_edges.tolist(),
        "content": [_piecewise(names[0], x, x[0] + step * row, 1) for row in maps],
        "flow": "clamp",
    }
    return data, [_formula(_LINE, names[:1])]


def _flat(tagger: Flat, names: list[str]) -> tuple[Node, list[Node]]:
    table = tagger.table
    score, mass, pt = names
    data = _multilinear(names, table.logits, 1)
    # A shared formula names its variable, so each axis has a `_LINE` of its own.
    for index, (name, nodes) in enumerate(((mass, table.log_mass), (pt, table.log_pt)), 2):
        data = _replacing(name, _piecewise(name, nodes, np.arange(len(nodes)), 0, index), data)
    data = _replacing(pt, _formula("log(x)", [pt]), data)
    data = _replacing(mass, _formula(f"log(x) - {table.tilt[0]:g} * log(y)", [mass, pt]), data)
    scores = orient(table.thresholds, tagger.base.signal_side)
    order = np.argsort(scores)
    # correctionlib reads the last digits of a number loosely, and needs its edges to rise.
    order = order[np.diff(scores[order], prepend=-np.inf) > 16 * np.spacing(abs(scores[order]))]
    data = _replacing(score, _piecewise(score, scores[order], table.rows[order], 0), data)
    value = f"({_polynomial('xyz')})"
    logistic = _formula(f"1 / (1 + exp(-{value} - {table.bend[0]:g} * pow({value}, 3)))", names)
    return data, [
        _formula(_LINE, [score]),
        logistic,
        _formula(_LINE, [mass]),
        _formula(_LINE, [pt]),
    ]
