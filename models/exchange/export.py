"""Write any model in the format asked for, or say why that format cannot hold it."""

import gzip
from pathlib import Path
from typing import Any, Literal

from jetsieve.atomic import replacing
from jetsieve.errors import InputError
from jetsieve.models import storage
from jetsieve.models.dipz.model import SHIPPED_MODELS, Dipz, load_model
from jetsieve.models.exchange.correctionlib import to_correctionlib
from jetsieve.models.exchange.lwtnn import to_lwtnn
from jetsieve.models.exchange.onnx_dipz import dipz_to_onnx
from jetsieve.models.exchange.onnx_tagger import tagger_to_onnx
from jetsieve.models.taggers import catalogue
from jetsieve.models.taggers.base import Tagger

Format = Literal["lwtnn", "onnx", "correctionlib"]
_DIPZ = {"lwtnn": to_lwtnn, "onnx": dipz_to_onnx}
_TAGGERS = {"onnx": tagger_to_onnx, "correctionlib": to_correctionlib}


def load_any(name: str | Path) -> Dipz | Tagger[Any]:
    """A shipped model or tagger by its name, or a file of either."""
    is_dipz = name in SHIPPED_MODELS or (
        Path(name).is_file() and storage.load(name)[0]["kind"] == "dipz"
    )
    return load_model(name) if is_dipz else catalogue.load(name)


def export_model(model: Dipz | Tagger[Any] | str | Path, format: Format, path: str | Path) -> None:
    """Write `model` to `path`, compressed if that ends in `.gz`."""
    model = load_any(model) if isinstance(model, str | Path) else model
    writers: dict[str, Any] = _DIPZ if isinstance(model, Dipz) else _TAGGERS
    if format not in writers:
        what = (
            "DIPz sums over a jet's tracks" if isinstance(model, Dipz) else "This is a jet tagger"
        )
        raise InputError(
            f"{what}, which jetsieve cannot write as {format}. Choose {' or '.join(writers)}."
        )
    if isinstance(model, Tagger):
        model.require_fitted()
    content = writers[format](model)
    content = content.encode() if isinstance(content, str) else content
    with replacing(Path(path)) as scratch:
        scratch.write_bytes(gzip.compress(content) if Path(path).suffix == ".gz" else content)
