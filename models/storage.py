"""The model file: safetensors, with a JSON description in its metadata. It holds no pickle."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from jetsieve.atomic import replacing
from jetsieve.errors import InputError
from jetsieve.kernels.compile import Array
from jetsieve.kernels.dense import Layer

FORMAT_VERSION = 1
SUFFIX = ".safetensors"
SHIPPED = Path(str(files("jetsieve"))) / "data"
"""The folder of the models and samples that come with the package."""


def save(
    path: str | Path, kind: str, about: Mapping[str, Any], arrays: Mapping[str, Array]
) -> None:
    header = {"format_version": FORMAT_VERSION, "kind": kind, "written_by": version("jetsieve")}
    tensors = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    content = safetensors.numpy.save(tensors, {"jetsieve": json.dumps({**header, **about})})
    with replacing(Path(path)) as scratch:
        scratch.write_bytes(content)


def load(path: str | Path, kind: str | None = None) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return the description and the arrays of a model of the given kind."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            about = json.loads(file.metadata()["jetsieve"])
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is not a whole jetsieve model ({error}). Give a file that 'jetsieve train' "
            "or 'jetsieve model import' wrote."
        ) from None
    if about["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} was written by jetsieve {about['written_by']}, in a newer format. "
            "Upgrade jetsieve to open it."
        )
    if kind and about["kind"] != kind:
        raise InputError(f"{path} holds a {about['kind']} model, and this needs a {kind} model.")
    return about, arrays


def digest(about: Any, arrays: Mapping[str, Array]) -> str:
    """A short hash of what a model computes, so that work done with another is never reused."""
    state = hashlib.sha256(json.dumps(about, sort_keys=True).encode())
    for name in sorted(arrays):
        state.update(name.encode() + np.ascontiguousarray(arrays[name]).tobytes())
    return state.hexdigest()[:16]


def layers_to_arrays(name: str, layers: Sequence[Layer]) -> dict[str, Array]:
    arrays = {f"{name}.relu": np.array([layer.relu for layer in layers], bool)}
    for index, layer in enumerate(layers):
        arrays[f"{name}.{index}.weight"] = np.asarray(layer.weight, np.float32)
        arrays[f"{name}.{index}.bias"] = np.asarray(layer.bias, np.float32)
    return arrays


def layers_from_arrays(name: str, arrays: Mapping[str, Array]) -> list[Layer]:
    return [
        Layer(arrays[f"{name}.{index}.weight"], arrays[f"{name}.{index}.bias"], bool(relu))
        for index, relu in enumerate(arrays[f"{name}.relu"])
    ]
