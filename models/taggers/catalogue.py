"""Taggers by the name of their method, and from their files."""

from collections.abc import Mapping, Set
from pathlib import Path
from typing import Any

from jetsieve.errors import InputError
from jetsieve.kernels.compile import Array
from jetsieve.models import storage
from jetsieve.models.taggers.analytical import DDT, KNN, Variable
from jetsieve.models.taggers.base import Tagger
from jetsieve.models.taggers.boosting import AdaBoost, UBoost
from jetsieve.models.taggers.css import CSS
from jetsieve.models.taggers.flat import Flat
from jetsieve.models.taggers.neural import ANN, NN, DisCo, MoDe, Planing

_KINDS: tuple[type[Tagger[Any]], ...] = (
    Variable,
    DDT,
    KNN,
    CSS,
    NN,
    ANN,
    AdaBoost,
    UBoost,
    Planing,
    DisCo,
    MoDe,
    Flat,
)
METHODS = {kind.method: kind for kind in _KINDS}
SHIPPED_TAGGERS = storage.SHIPPED / "taggers"
_FLAT = ("flat", "flat_count", "flat_shapes")
"""In falling strength. Each does without an input of the one before."""


def load(path: str | Path) -> Tagger[Any]:
    """Load a tagger's file, or a shipped one by its name, such as `flat` or `ddt`."""
    shipped = SHIPPED_TAGGERS / f"{path}{storage.SUFFIX}"
    by_name = (
        isinstance(path, str)
        and not Path(path).is_file()
        and Path(path).name == path
        and shipped.is_file()
    )
    return _rebuild(*storage.load(shipped if by_name else path, "tagger"))


def load_folder(folder: str | Path) -> dict[str, Tagger[Any]]:
    """Load a folder's taggers, or one file's.

    Each is named after its file, and ordered by method.
    """
    folder = Path(folder)
    paths = [folder] if folder.is_file() else sorted(folder.glob(f"*{storage.SUFFIX}"))
    if not paths:
        raise InputError(
            f"{folder} holds no taggers. Give the folder that 'jetsieve train taggers' wrote."
        )
    taggers = {path.name.removesuffix(storage.SUFFIX): load(path) for path in paths}
    return dict(sorted(taggers.items(), key=lambda item: list(METHODS).index(item[1].method)))


def _rebuild(about: Mapping[str, Any], arrays: dict[str, Array]) -> Tagger[Any]:
    settings = dict(about["settings"])
    if "base" in about:
        own = {
            name.removeprefix("base/"): x for name, x in arrays.items() if name.startswith("base/")
        }
        settings["base"] = _rebuild(about["base"], own)
    tagger = METHODS[about["method"]](**settings)
    tagger.arrays, tagger.training = arrays, about["training"]
    return tagger


def fed_by(shipped: Mapping[str, Tagger[Any]], columns: Set[str]) -> dict[str, Tagger[Any]]:
    """The shipped taggers that need only these columns. `flat` is the strongest of its kind."""
    fed = {name: tagger for name, tagger in shipped.items() if set(tagger.inputs) <= columns}
    if strongest := next((name for name in _FLAT if name in fed), None):
        fed["flat"] = fed.pop(strongest)
    return fed
