"""Array code that writes an ONNX graph in place of computing, so that formulas are written once."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, checker, helper, numpy_helper

from jetsieve.kernels.dense import Layer

_OPSET, _IR_VERSION = 17, 8


class Value:
    """A tensor of the graph."""

    def __init__(self, graph: "Graph", name: str) -> None:
        self.graph, self.name = graph, name

    def _apply(self, kind: str, *others: Any) -> Any:
        return self.graph.op(kind, self, *others)

    __add__ = __radd__ = functools.partialmethod(_apply, "Add")
    __mul__ = __rmul__ = functools.partialmethod(_apply, "Mul")
    __sub__ = functools.partialmethod(_apply, "Sub")
    __truediv__ = functools.partialmethod(_apply, "Div")
    __gt__ = functools.partialmethod(_apply, "Greater")
    __lt__ = functools.partialmethod(_apply, "Less")
    __and__ = functools.partialmethod(_apply, "And")
    __abs__ = functools.partialmethod(_apply, "Abs")

    def __rsub__(self, other: float) -> Any:
        return self.graph.op("Sub", other, self)


class Graph:
    """Also stands in for the module `xp` of the functions that it traces."""

    def __init__(self) -> None:
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._inputs: list[Any] = []

    def input(self, name: str, shape: Sequence[int | str]) -> Any:
        self._inputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        return Value(self, name)

    def op(self, kind: str, *arguments: Any, results: int = 1, **attributes: Any) -> Any:
        """Add a node, and return its last result.

        Numbers are float32 unless given as NumPy integers.
        """
        names = [f"{kind}_{len(self._nodes)}_{k}" for k in range(results)]
        self._nodes.append(
            helper.make_node(kind, list(map(self._name, arguments)), names, **attributes)
        )
        return Value(self, names[-1])

    def _name(self, argument: Any) -> str:
        if isinstance(argument, Value):
            return argument.name
        whole = isinstance(argument, np.ndarray | np.generic) and argument.dtype.kind == "i"
        name = f"constant_{len(self._constants)}"
        self._constants.append(
            numpy_helper.from_array(np.asarray(argument, np.int64 if whole else np.float32), name)
        )
        return name

    log = functools.partialmethod(op, "Log")
    exp = functools.partialmethod(op, "Exp")
    sqrt = functools.partialmethod(op, "Sqrt")
    rint = functools.partialmethod(op, "Round")
    clip = functools.partialmethod(op, "Clip")
    where = functools.partialmethod(op, "Where")
    maximum = functools.partialmethod(op, "Max")

    def sum(self, x: Any, axis: int = 0, keep: bool = True) -> Any:
        return self.op("ReduceSum", x, np.array([axis]), keepdims=keep)

    def expand(self, x: Any, axis: int = 1) -> Any:
        return self.op("Unsqueeze", x, np.array([axis]))

    def stack(self, columns: Sequence[Any]) -> Any:
        return self.op("Concat", *map(self.expand, columns), axis=1)

    def columns(self, x: Any, count: int) -> list[Any]:
        return [self.op("Gather", x, np.int64(k), axis=1) for k in range(count)]

    def dense(self, layers: Sequence[Layer], x: Any) -> Any:
        for weight, bias, relu in layers:
            x = self.op("MatMul", x, weight.T) + bias
            x = self.op("Relu", x) if relu else x
        return x

    def serialise(
        self, outputs: Mapping[str, tuple[Any, Sequence[int | str]]], metadata: Mapping[str, str]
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
        model = helper.make_model(
            graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="jetsieve"
        )
        helper.set_model_props(model, dict(metadata))
        checker.check_model(model)
        return bytes(model.SerializeToString())
