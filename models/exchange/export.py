"""Write any model in the format asked for, or say why that format cannot hold it."""

import gzip
import logging
from pathlib import Path
from typing import Any, Literal

from jetsieve.atomic import replacing
from jetsieve.errors import InputError
from jetsieve.models import storage
from jetsieve.models.association.model import AssociationModel, load_association
from jetsieve.models.dipz.model import SHIPPED_MODELS, Dipz, load_model
from jetsieve.models.exchange.correctionlib import to_correctionlib
from jetsieve.models.exchange.lwtnn import to_lwtnn
from jetsieve.models.exchange.onnx_association import association_to_onnx
from jetsieve.models.exchange.onnx_dipz import dipz_to_onnx
from jetsieve.models.exchange.onnx_tagger import tagger_to_onnx
from jetsieve.models.protocols import JetTagger, ZModel, as_tagger
from jetsieve.models.taggers import catalogue
from jetsieve.models.taggers.base import Tagger
from jetsieve.models.taggers.flat import Flat

logger = logging.getLogger(__name__)
Format = Literal["lwtnn", "onnx", "correctionlib"]


Model = Dipz | AssociationModel | Tagger[Any]


def load_any(name: str | Path) -> Model:
    """A shipped model or tagger by its name, or a file of either."""
    if name in SHIPPED_MODELS:
        return load_model(name)
    if name == "association":
        return load_association()
    kind = storage.load(name)[0]["kind"] if Path(name).is_file() else None
    if kind in ("dipz", "association"):
        return load_model(name) if kind == "dipz" else load_association(name)
    return catalogue.load(name)


def export_model(model: Model | str | Path, format: Format, path: str | Path) -> None:
    """Write a model or a tagger for other tools.

    Where `predict` would give NaN or refuse a jet, as for a sentinel, ONNX and correctionlib give
    NaN, which fails every cut.

    Args:
        model: DIPz, an association or a fitted tagger; or its file; or a shipped one's name.
        format: `lwtnn` for DIPz without seeds, `onnx` for any network or trees, or
            `correctionlib` for DDT, k-NN, CSS and flat maps.
        path: The file to write. It is compressed if the name ends in `.gz`.

    Example:
        >>> js.export_model("ddt", "correctionlib", "ddt.json.gz")
    """
    content = _serialise(load_any(model) if isinstance(model, str | Path) else model, format)
    with replacing(Path(path)) as scratch:
        scratch.write_bytes(gzip.compress(content) if Path(path).suffix == ".gz" else content)
    logger.info("Wrote %s as %s.", path, format)


def _serialise(model: object, format: Format) -> bytes:
    if isinstance(model, Dipz):
        if format == "lwtnn":
            return to_lwtnn(model).encode()
        if format == "onnx":
            return dipz_to_onnx(model)
        raise InputError(
            f"DIPz sums over a jet's tracks, which jetsieve cannot write as {format}. Choose "
            "lwtnn or onnx."
        )
    if isinstance(model, AssociationModel):
        if format == "onnx":
            return association_to_onnx(model)
        raise InputError(f"jetsieve cannot write the association as {format}. Choose onnx.")
    if isinstance(model, Tagger):
        as_tagger(model.title, model)
        if isinstance(model, Flat) and model.settings.folds > 1:
            raise InputError(
                f"{model.title} is cross-validated, so it holds {model.settings.folds} maps. For "
                "other tools, fit one without folds."
            )
        if format == "onnx":
            return tagger_to_onnx(model)
        if format == "correctionlib":
            return to_correctionlib(model).encode()
        raise InputError(
            f"This is a jet tagger, which jetsieve cannot write as {format}. Choose onnx or "
            "correctionlib."
        )
    is_users_own = isinstance(model, ZModel | JetTagger)
    raise InputError(
        f"A {type(model).__name__} is {'your own code' if is_users_own else 'no model or tagger'}, "
        "so jetsieve cannot export it. Give DIPz, a fitted one of js.taggers, or a file of either."
    )
