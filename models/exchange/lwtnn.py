"""DIPz as lwtnn's graph JSON, which Athena loads."""

import json
import logging
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pydantic
from pydantic import Field, FiniteFloat, NonNegativeInt

from jetsieve.errors import InputError
from jetsieve.kernels.arrays import Floats
from jetsieve.kernels.deep_sets import DeepSets
from jetsieve.kernels.layers import Layer
from jetsieve.models import affine
from jetsieve.models.dipz.features import Inputs
from jetsieve.models.dipz.model import Dipz
from jetsieve.models.exchange import athena
from jetsieve.models.track_selection import TrackSelection

logger = logging.getLogger(__name__)
_OUTPUTS = ["z", "negLogSigma2"]


class _Variable(pydantic.BaseModel):
    name: str
    offset: FiniteFloat
    scale: FiniteFloat


class _Input(pydantic.BaseModel):
    name: str
    variables: list[_Variable] = Field(min_length=1)


class _Node(pydantic.BaseModel):
    type: Literal[
        "input", "input_sequence", "feed_forward", "time_distributed", "sum", "concatenate"
    ]
    sources: list[NonNegativeInt] = Field(min_length=1)
    layer_index: NonNegativeInt | None = None


class _Layer(pydantic.BaseModel):
    architecture: Literal["dense"]
    activation: Literal["rectified", "linear"]
    weights: list[FiniteFloat]
    bias: list[FiniteFloat] = Field(min_length=1)


class _Output(pydantic.BaseModel):
    labels: list[str]
    node_index: NonNegativeInt


class _Graph(pydantic.BaseModel):
    inputs: list[_Input] = Field(min_length=1, max_length=1)
    input_sequences: list[_Input] = Field(min_length=1, max_length=1)
    nodes: list[_Node]
    layers: list[_Layer]
    outputs: dict[str, _Output] = Field(min_length=1, max_length=1)
    track_selection: dict[str, Any] | None = None
    """Ours: lwtnn passes over it."""

    def node(self, index: int) -> _Node:
        if index >= len(self.nodes):
            raise InputError(f"it refers to node {index}, which it does not have")
        return self.nodes[index]

    def chain(self, index: int, kind: str) -> tuple[list[_Layer], _Node]:
        """Follow nodes of one kind back from `index`. Returns their layers, and what feeds them."""
        layers: list[_Layer] = []
        while (node := self.node(index)).type == kind:
            if (
                node.layer_index is None
                or node.layer_index >= len(self.layers)
                or len(layers) > len(self.nodes)
            ):
                raise InputError(f"its node {index} has no layer, or feeds itself")
            layers.insert(0, self.layers[node.layer_index])
            index = node.sources[0]
        return layers, node


def import_lwtnn(path: str | Path, z_unit: float) -> Dipz:
    """Read a DIPz network from the lwtnn JSON that Athena loads.

    Args:
        path: The file.
        z_unit: The mm in one unit of its outputs, which the file does not state: 50 for ATLAS's
            dipz20230223, and 1 for our own exports.

    Returns:
        A model that takes and gives mm and GeV.

    Example:
        >>> js.import_lwtnn("dipz20230223.json", z_unit=50).save("atlas.safetensors")
    """
    if not 0 < z_unit < math.inf:
        raise InputError("The unit of z must be a positive number of mm, such as 50 or 1.")
    try:
        graph = _Graph.model_validate_json(Path(path).read_text(encoding="utf-8-sig"))
        with np.errstate(all="ignore"):
            model = _convert(graph, z_unit, Path(path).name)
        logger.info("Imported DIPz with %d weights from %s.", model.n_weights, path)
        return model
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        reason = f"{'.'.join(map(str, first['loc'])) or 'its text'}: {first['msg']}"
    except (InputError, UnicodeDecodeError) as error:
        reason = str(error)
    raise InputError(
        f"{path} is not a DIPz network in lwtnn's graph JSON ({reason}). Give the file that "
        "Athena loads."
    )


def _dense(layers: Sequence[_Layer], width: int) -> tuple[list[Layer], int]:
    found = []
    for layer in layers:
        if len(layer.weights) != width * len(layer.bias):
            raise InputError(
                f"a layer of {len(layer.bias)} outputs for {width} inputs has "
                f"{len(layer.weights)} weights"
            )
        found.append(
            Layer(
                np.reshape(layer.weights, (-1, width)),
                np.array(layer.bias),
                layer.activation == "rectified",
            )
        )
        width = len(layer.bias)
    return found, width


def _our_inputs(
    given: _Input, known: Mapping[str, athena.Variable]
) -> tuple[tuple[str, ...], Floats, Floats]:
    """Our names for the variables, and the scale and shift from our values to the network's."""
    ours = {variable.name: (name, variable) for name, variable in known.items()}
    if unknown := [x.name for x in given.variables if x.name not in ours]:
        raise InputError(f"its input {unknown[0]} is not among {', '.join(ours)}")
    pairs = [(x, ours[x.name][1]) for x in given.variables]
    scale = np.array([x.scale / unit.scale for x, unit in pairs])
    shift = np.array([(x.offset - unit.offset) * x.scale for x, unit in pairs])
    return tuple(ours[x.name][0] for x in given.variables), scale, shift


def _convert(graph: _Graph, z_unit: float, name: str) -> Dipz:
    (output,) = graph.outputs.values()
    head_layers, joint = graph.chain(output.node_index, "feed_forward")
    summed = []
    if joint.type == "concatenate":
        summed = [graph.node(index).type == "sum" for index in joint.sources]
    if sorted(summed) != [False, True] or not head_layers:
        raise InputError("its head is not fed by the jet joined with a sum over tracks")
    track_layers, sequence = graph.chain(
        graph.node(joint.sources[summed.index(True)]).sources[0], "time_distributed"
    )
    jet_layers, plain = graph.chain(joint.sources[summed.index(False)], "feed_forward")
    if (sequence.type, plain.type) != ("input_sequence", "input") or not track_layers:
        raise InputError("its jet and its tracks do not each go through dense layers alone")
    jet_names, *jet_units = _our_inputs(graph.inputs[0], athena.JET_VARIABLES)
    track_names, *track_units = _our_inputs(graph.input_sequences[0], athena.TRACK_VARIABLES)
    jet, jet_width = _dense(jet_layers, len(jet_names))
    track, latent = _dense(track_layers, len(track_names))
    head, outputs = _dense(head_layers, jet_width + latent)
    if sorted(output.labels) != sorted(_OUTPUTS) or outputs != 2 or head[-1].relu:
        raise InputError(f"its outputs are {output.labels}, and not the linear {_OUTPUTS}")

    if summed[0]:
        head[0] = head[0]._replace(weight=np.roll(head[0].weight, -latent, axis=1))
    track[0] = affine.before(track[0], *track_units)
    takes_jets = jet or head
    takes_jets[0] = affine.before(takes_jets[0], *jet_units)
    order = [output.labels.index(label) for label in _OUTPUTS]
    head[-1] = _in_unit(Layer(head[-1].weight[order], head[-1].bias[order], False), z_unit)
    stacks = [
        [Layer(x.weight.astype("f4"), x.bias.astype("f4"), x.relu) for x in stack]
        for stack in (track, jet, head)
    ]
    if not all(
        np.isfinite(part).all() for stack in stacks for layer in stack for part in layer[:2]
    ):
        raise InputError("its weights do not fit single precision")
    if (
        graph.track_selection is None
        and "_loose202102NoIpCuts_" not in graph.input_sequences[0].name
    ):
        raise InputError(
            f"its tracks, {graph.input_sequences[0].name}, are not Athena's loose202102NoIpCuts"
        )
    selection = (
        athena.TRACKS if graph.track_selection is None else TrackSelection(**graph.track_selection)
    )
    inputs = Inputs(track=track_names, jet=jet_names, selection=selection)
    return Dipz(inputs, DeepSets(*stacks), "gaussian", {"imported_from": name, "z_unit": z_unit})


def _in_unit(last: Layer, factor: float) -> Layer:
    """Multiply z and σ by `factor`."""
    return affine.after(last, np.array([factor, 1]), np.array([0, -2 * math.log(factor)]))


def to_lwtnn(model: Dipz) -> str:
    """The network for Athena's variables, in mm and MeV, with its outputs in mm."""
    unknown = [x for x in model.inputs.track if x not in athena.TRACK_VARIABLES]
    unknown += [x for x in model.inputs.jet if x not in athena.JET_VARIABLES]
    if unknown:
        raise InputError(
            "lwtnn has only dense layers and sums, and cannot work out this model's input "
            f"{unknown[0]}. Export it as ONNX, or use a model of the paper preset."
        )
    nodes: list[dict[str, Any]] = []
    layers: list[dict[str, Any]] = []

    def add(kind: str, *sources: int, **more: int) -> int:
        nodes.append({"type": kind, "sources": sources, **more})
        return len(nodes) - 1

    def stack(kind: str, source: int, own: Sequence[Layer]) -> int:
        for weight, bias, relu in own:
            activation = "rectified" if relu else "linear"
            layers.append(
                {
                    "architecture": "dense",
                    "activation": activation,
                    "weights": weight.ravel().tolist(),
                    "bias": bias.tolist(),
                }
            )
            source = add(kind, source, layer_index=len(layers) - 1)
        return source

    jet = stack("feed_forward", add("input", 0, size=len(model.inputs.jet)), model.network.jet)
    track = stack(
        "time_distributed",
        add("input_sequence", 0, size=len(model.inputs.track)),
        model.network.track,
    )
    last = stack("feed_forward", add("concatenate", jet, add("sum", track)), model.network.head)
    graph = {
        "inputs": [
            {
                "name": athena.JET_INPUT,
                "variables": [athena.JET_VARIABLES[x]._asdict() for x in model.inputs.jet],
            }
        ],
        "input_sequences": [
            {
                "name": athena.TRACK_INPUT,
                "variables": [athena.TRACK_VARIABLES[x]._asdict() for x in model.inputs.track],
            }
        ],
        "nodes": nodes,
        "layers": layers,
        "outputs": {"dipz": {"labels": _OUTPUTS, "node_index": last}},
        "track_selection": model.inputs.selection.model_dump(),
    }
    return json.dumps(graph)
