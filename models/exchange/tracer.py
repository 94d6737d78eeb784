"""Array code that writes an ONNX graph in place of computing, so that formulas are written once."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from onnx import TensorProto, checker, helper, numpy_helper

from jetsieve.kernels.layers import Layer

_OPSET, _IR_VERSION = 17, 8
ML_DOMAIN = "ai.onnx.ml"


class Value:
    """A tensor of the graph."""

    def __init__(self, graph: "Graph", name: str) -> None:
        self.graph, self.name = graph, name

    def __add__(self, other: "Argument") -> "Value":
        return self.graph.op("Add", self, other)

    def __radd__(self, other: "Argument") -> "Value":
        return self.graph.op("Add", other, self)

    def __mul__(self, other: "Argument") -> "Value":
        return self.graph.op("Mul", self, other)

    def __rmul__(self, other: "Argument") -> "Value":
        return self.graph.op("Mul", other, self)

    def __sub__(self, other: "Argument") -> "Value":
        return self.graph.op("Sub", self, other)

    def __rsub__(self, other: "Argument") -> "Value":
        return self.graph.op("Sub", other, self)

    def __truediv__(self, other: "Argument") -> "Value":
        return self.graph.op("Div", self, other)

    def __gt__(self, other: "Argument") -> "Value":
        return self.graph.op("Greater", self, other)

    def __lt__(self, other: "Argument") -> "Value":
        return self.graph.op("Less", self, other)

    def __le__(self, other: "Argument") -> "Value":
        return self.graph.op("LessOrEqual", self, other)

    def __and__(self, other: "Argument") -> "Value":
        return self.graph.op("And", self, other)

    def __invert__(self) -> "Value":
        return self.graph.op("Not", self)

    def __abs__(self) -> "Value":
        return self.graph.op("Abs", self)


Argument: TypeAlias = Value | ArrayLike
"""A tensor, or a constant."""


class Graph:
    """Also stands in for the module `xp` of the functions that it traces."""

    def __init__(self) -> None:
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._inputs: list[Any] = []

    def input(self, name: str, shape: Sequence[int | str]) -> Value:
        self._inputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        return Value(self, name)

    def op(self, kind: str, *arguments: Argument, results: int = 1, **attributes: Any) -> Value:
        """Add a node, and return its last result.

        Numbers are float32 unless given as NumPy integers.
        """
        names = [f"{kind}_{len(self._nodes)}_{k}" for k in range(results)]
        self._nodes.append(
            helper.make_node(kind, list(map(self._name, arguments)), names, **attributes)
        )
        return Value(self, names[-1])

    def _name(self, argument: Argument) -> str:
        if isinstance(argument, Value):
            return argument.name
        whole = isinstance(argument, np.ndarray | np.generic) and argument.dtype.kind == "i"
        name = f"constant_{len(self._constants)}"
        self._constants.append(
            numpy_helper.from_array(np.asarray(argument, np.int64 if whole else np.float32), name)
        )
        return name

    def log(self, x: Argument) -> Value:
        return self.op("Log", x)

    def exp(self, x: Argument) -> Value:
        return self.op("Exp", x)

    def sqrt(self, x: Argument) -> Value:
        return self.op("Sqrt", x)

    def rint(self, x: Argument) -> Value:
        return self.op("Round", x)

    def clip(self, x: Argument, low: Argument, high: Argument) -> Value:
        return self.op("Clip", x, low, high)

    def where(self, condition: Argument, x: Argument, otherwise: Argument) -> Value:
        return self.op("Where", condition, x, otherwise)

    def maximum(self, x: Argument, y: Argument) -> Value:
        return self.op("Max", x, y)

    def isfinite(self, x: Value) -> Value:
        return abs(x) < math.inf

    def not_equal(self, x: Value, y: Argument) -> Value:
        return ~self.op("Equal", x, y)

    def compress(self, keep: Value, x: Value) -> Value:
        return self.op("Compress", x, keep, axis=0)

    def count(self, mask: Value) -> Value:
        return self.sum(self.where(mask, 1, 0))

    def sum(self, x: Value, axis: int = 0, keep: bool = True) -> Value:
        return self.op("ReduceSum", x, np.array([axis]), keepdims=keep)

    def expand(self, x: Value, axis: int = 1) -> Value:
        return self.op("Unsqueeze", x, np.array([axis]))

    def stack(self, columns: Sequence[Value]) -> Value:
        return self.op("Concat", *map(self.expand, columns), axis=1)

    def columns(self, x: Value, count: int) -> list[Value]:
        """Return all `count` columns of a matrix."""
        # ONNX Runtime up to 1.20 fails to load a graph that takes them with Gather.
        self.op("Split", x, results=count, axis=1)
        parts = [Value(self, name) for name in self._nodes[-1].output]
        return [self.op("Squeeze", part, np.array([1])) for part in parts]

    def dense(self, layers: Sequence[Layer], x: Value) -> Value:
        for weight, bias, relu in layers:
            x = self.op("MatMul", x, weight.T) + bias
            x = self.op("Relu", x) if relu else x
        return x

    def serialise(
        self, outputs: Mapping[str, tuple[Value, Sequence[int | str]]], metadata: Mapping[str, str]
    ) -> bytes:
        """`outputs` holds each output's value and shape."""
        nodes = [
            *self._nodes,
            *(helper.make_node("Identity", [x.name], [name]) for name, (x, _) in outputs.items()),
        ]
        described = [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
            for name, (_, shape) in outputs.items()
        ]
        graph = helper.make_graph(nodes, "jetsieve", self._inputs, described, self._constants)
        opsets = [helper.make_opsetid("", _OPSET)]
        if any(node.domain == ML_DOMAIN for node in nodes):
            opsets.append(helper.make_opsetid(ML_DOMAIN, 3))
        model = helper.make_model(
            graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="jetsieve"
        )
        helper.set_model_props(model, dict(metadata))
        checker.check_model(model)
        return bytes(model.SerializeToString())
