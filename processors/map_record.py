"""What a result keeps of a flat map, so that its closure can be tested without the tagger."""

import base64
from collections.abc import Mapping
from typing import Any

import safetensors.numpy

from jetsieve.models.taggers.flat import Flat
from jetsieve.models.taggers.flat_map.errors import MapErrors


def map_record(tagger: Flat) -> dict[str, Any]:
    """Return the map's statistical errors, and the files that it was fitted on, as plain JSON."""
    record: dict[str, Any] = {"files": list(tagger.training.get("files", ()))}
    if errors := MapErrors.among(tagger.arrays):
        arrays = {name: array.copy() for name, array in errors._asdict().items()}
        record["errors"] = base64.b64encode(safetensors.numpy.save(arrays)).decode()
    return record


def errors_in(record: Mapping[str, Any]) -> MapErrors | None:
    if "errors" not in record:
        return None
    return MapErrors(**safetensors.numpy.load(base64.b64decode(record["errors"])))
