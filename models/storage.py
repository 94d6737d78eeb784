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
from jetsieve.kernels.arrays import Array
from jetsieve.kernels.layers import Layer

FORMAT_VERSION = 2
"""Version 2 has a checksum. `models/taggers/migration.py` says what else changed."""
SUFFIX = ".safetensors"
SHIPPED = Path(str(files("jetsieve"))) / "data"
"""The folder of the models and samples that come with the package."""
_ZERO_RUN = 64
"""No fit of ours gives this many exact zeros in a row, except in `_MAY_BE_ZERO`."""
_MAY_BE_ZERO = ("after", "relu")
"""CSS's convolved shapes, and the flags of linear layers."""


def save(
    path: str | Path, kind: str, about: Mapping[str, Any], arrays: Mapping[str, Array]
) -> None:
    """Write a model of that kind, with a checksum over its description and arrays."""
    header = {"format_version": FORMAT_VERSION, "kind": kind, "written_by": version("jetsieve")}
    # The checksum is of the description as it will be read, with lists for tuples.
    description = json.loads(json.dumps({**about, **header}))
    tensors = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    description["checksum"] = _checksum(description, tensors)
    content = safetensors.numpy.save(tensors, {"jetsieve": json.dumps(description)})
    with replacing(Path(path)) as scratch:
        scratch.write_bytes(content)


def load(path: str | Path, kind: str | None = None) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return the description and the arrays of a model of the given kind, or refuse the file."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            about = json.loads(file.metadata()["jetsieve"])
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        is_newer, writer = about["format_version"] > FORMAT_VERSION, about["written_by"]
    except (OSError, safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is not a whole jetsieve model ({error}). Give a file that 'jetsieve train' "
            "or 'jetsieve model import' wrote."
        ) from None
    if is_newer:
        raise InputError(
            f"{path} was written by jetsieve {writer}, in a newer format. "
            "Upgrade jetsieve to open it."
        )
    if damage := _damage(about, arrays):
        raise InputError(f"{path} is damaged: {damage}. Copy it again, or fit the model anew.")
    if kind and about["kind"] != kind:
        raise InputError(f"{path} holds a {about['kind']} model, and this needs a {kind} model.")
    return about, arrays


def _checksum(about: Mapping[str, Any], arrays: Mapping[str, Array]) -> str:
    described = {key: value for key, value in about.items() if key != "checksum"}
    layout = {name: [array.dtype.name, array.shape] for name, array in arrays.items()}
    return _sha256([described, layout], arrays)


def _damage(about: Mapping[str, Any], arrays: Mapping[str, Array]) -> str | None:
    """Say in words what is wrong with a file's content, if anything."""
    if about["format_version"] != 1 or "checksum" in about:
        is_whole = about.get("checksum") == _checksum(about, arrays)
        return None if is_whole else "its content does not match its checksum"
    # Format 1 has no checksum, but a lost block of a disk or of a copy reads as zeros. Imported
    # weights, and an optimiser's state, may be zero by right.
    training = about.get("training", {})
    is_our_dipz = "losses" in training and not training.get("fine_tuned_from")
    if about.get("kind") != "tagger" and not is_our_dipz:
        return None
    for name, array in arrays.items():
        if not name.endswith(_MAY_BE_ZERO) and _longest_zero_run(array) >= _ZERO_RUN:
            return f"a block of its array '{name}' is all zeros"
    return None


def _longest_zero_run(array: Array) -> int:
    nonzero = np.flatnonzero(np.concatenate([[True], array.ravel() != 0, [True]]))
    return int(np.diff(nonzero).max()) - 1


def digest(about: Any, arrays: Mapping[str, Array]) -> str:
    """A short hash of what a model computes, so that work done with another is never reused."""
    return _sha256(about, arrays)[:16]


def _sha256(about: Any, arrays: Mapping[str, Array]) -> str:
    state = hashlib.sha256(json.dumps(about, sort_keys=True).encode())
    for name in sorted(arrays):
        state.update(name.encode() + np.ascontiguousarray(arrays[name]).tobytes())
    return state.hexdigest()


def layers_to_arrays(name: str, layers: Sequence[Layer]) -> dict[str, Array]:
    arrays: dict[str, Array] = {f"{name}.relu": np.array([layer.relu for layer in layers], bool)}
    for index, layer in enumerate(layers):
        arrays[f"{name}.{index}.weight"] = np.asarray(layer.weight, np.float32)
        arrays[f"{name}.{index}.bias"] = np.asarray(layer.bias, np.float32)
    return arrays


def layers_from_arrays(name: str, arrays: Mapping[str, Array]) -> list[Layer]:
    return [
        Layer(arrays[f"{name}.{index}.weight"], arrays[f"{name}.{index}.bias"], bool(relu))
        for index, relu in enumerate(arrays[f"{name}.relu"])
    ]
