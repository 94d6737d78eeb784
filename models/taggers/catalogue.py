"""Taggers by the name of their method, and from their files."""

import logging
from collections.abc import Mapping, Set
from pathlib import Path
from typing import Any

from jetsieve.errors import InputError
from jetsieve.kernels.arrays import Array
from jetsieve.models import storage
from jetsieve.models.taggers.analytical import DDT, KNN, Variable
from jetsieve.models.taggers.base import USERS_CLASSES, Tagger
from jetsieve.models.taggers.boosting import AdaBoost, UBoost
from jetsieve.models.taggers.css import CSS
from jetsieve.models.taggers.flat import Flat
from jetsieve.models.taggers.migration import from_format_1, with_ranks
from jetsieve.models.taggers.neural import ANN, NN, DisCo, MoDe, Planing
from jetsieve.models.taggers.wrapped import Model

logger = logging.getLogger(__name__)
_KINDS: tuple[type[Tagger[Any]], ...] = (
    Variable, DDT, KNN, CSS, NN, ANN, AdaBoost, UBoost, Planing, DisCo, MoDe, Model, Flat,
)  # fmt: skip
METHODS = {kind.method: kind for kind in _KINDS}
SHIPPED_TAGGERS = storage.SHIPPED / "taggers"
_FLAT = ("flat", "flat_count", "flat_shapes")
"""In falling strength. Each does without an input of the one before."""


def load(path: str | Path) -> Tagger[Any]:
    """Load a tagger.

    Args:
        path: Its file, or the name of a shipped one, such as `flat` or `ddt`.

    Example:
        >>> js.taggers.load("flat_shapes").predict(table)
    """
    if not isinstance(path, str | Path):
        raise InputError(f"Give a tagger's name or path, and not a {type(path).__name__}.")
    shipped = {file.stem: file for file in sorted(SHIPPED_TAGGERS.glob(f"*{storage.SUFFIX}"))}
    if not Path(path).is_file():
        if not isinstance(path, str) or path not in shipped:
            raise InputError(
                f"There is no tagger {path}. Give the path of a tagger's file, or one of "
                f"{', '.join(shipped)}."
            )
        path = shipped[path]
    about, arrays = storage.load(path, "tagger")
    tagger = _rebuild(about, arrays, about["format_version"])
    logger.info("Loaded the %s tagger from %s.", tagger.title, path)
    return tagger


def load_folder(folder: str | Path) -> dict[str, Tagger[Any]]:
    """Load a folder's taggers, or one file's.

    Args:
        folder: What `jetsieve train taggers` wrote.

    Returns:
        The taggers, named after their files and ordered by method.
    """
    folder = Path(folder)
    paths = [folder] if folder.is_file() else sorted(folder.glob(f"*{storage.SUFFIX}"))
    if not paths:
        raise InputError(
            f"{folder} holds no taggers. Give the folder that 'jetsieve train taggers' wrote."
        )
    taggers = {path.name.removesuffix(storage.SUFFIX): load(path) for path in paths}
    order = {method: position for position, method in enumerate(METHODS)}
    return dict(sorted(taggers.items(), key=lambda item: order.get(item[1].method, len(order))))


def _rebuild(about: Mapping[str, Any], arrays: dict[str, Array], version: int) -> Tagger[Any]:
    method, settings = about["method"], dict(about["settings"])
    kind = USERS_CLASSES.get(about["class"]) if "class" in about else METHODS.get(method)
    if kind is None and "class" in about:
        raise InputError(
            f"This tagger is a {about['class']}, which is a class of your own. Import that first, "
            "or define it in the --selection file."
        )
    if kind is None:
        raise InputError(
            f"This jetsieve knows no tagger of the method '{method}', only {', '.join(METHODS)}. "
            "Open the file with the code that wrote it."
        )
    arrays = dict(arrays)
    if "base" in about:
        nested = [name for name in arrays if name.startswith("base/")]
        of_base = {name.removeprefix("base/"): arrays.pop(name) for name in nested}
        settings["base"] = base = _rebuild(about["base"], of_base, version)
        arrays |= {f"base/{name}": array for name, array in base.arrays.items()}
    tagger = kind.from_stored(settings, arrays)
    if version == 1:
        arrays = from_format_1(method, arrays)
    tagger.restore(with_ranks(arrays) if isinstance(tagger, Flat) else arrays, about["training"])
    return tagger


def fed_by(shipped: Mapping[str, Tagger[Any]], columns: Set[str]) -> dict[str, Tagger[Any]]:
    """The shipped taggers that need only these columns. `flat` is the strongest of its kind."""
    fed = {name: tagger for name, tagger in shipped.items() if set(tagger.inputs) <= columns}
    if strongest := next((name for name in _FLAT if name in fed), None):
        fed["flat"] = fed.pop(strongest)
    return fed
