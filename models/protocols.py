"""The door through which every model comes in, ours and users' alike."""

import inspect
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, Protocol, cast, runtime_checkable

from jetsieve.errors import InputError
from jetsieve.kernels.arrays import Floats
from jetsieve.kernels.device import DeviceName
from jetsieve.models.dipz.model import load_model
from jetsieve.models.estimate import Estimate
from jetsieve.models.onnx_z_model import OnnxZModel
from jetsieve.models.track_selection import TrackSelection
from jetsieve.models.z_model import ZModel, checked_estimate, select_tracks, training_record

__all__ = [
    "Estimate", "JetTagger", "TrackSelection", "ZModel", "as_tagger", "as_z_model",
    "checked_estimate", "select_tracks", "training_record",
]  # fmt: skip

_Z_MODEL_MEMBERS = ("track_fields", "digest", "estimate")
_TAGGER_MEMBERS = ("inputs", "signal_side", "title", "digest", "score")


@runtime_checkable
class JetTagger(Protocol):
    """Anything that gives each large-radius jet a score. This is all that a study needs."""

    @property
    def inputs(self) -> tuple[str, ...]:
        """The columns that `score` reads."""

    @property
    def signal_side(self) -> Literal["high", "low"]:
        """Which scores are signal-like."""

    @property
    def title(self) -> str:
        """Its name in figures and tables."""

    @property
    def digest(self) -> str:
        """Text that changes whenever the scores would, so that old work is never reused."""

    def score(self, columns: Mapping[str, Any], device: DeviceName, /) -> Floats:
        """Return (jets,) scores, from flat columns in which every value is measured."""


def as_z_model(given: object) -> ZModel:
    """Return the z model that a shipped model's name, a file's path or an object stands for.

    Raises:
        InputError: If the object does not follow `ZModel`.
    """
    if isinstance(given, str | Path):
        return OnnxZModel(given) if Path(given).suffix.lower() == ".onnx" else load_model(given)
    what = f"The model, a {type(given).__name__},"
    if lacking := _lacking(given, _Z_MODEL_MEMBERS):
        raise InputError(
            f"{what} is no z model: it lacks {', '.join(lacking)}. Give 'default', 'paper', a "
            "model file, or an object with track_fields, digest and estimate(jets, tracks)."
        )
    model = cast(ZModel, given)
    _check_members(what, model, names="track_fields", method="estimate")
    selection = getattr(model, "track_selection", None)
    if selection is None:
        return model
    if not isinstance(selection, TrackSelection):
        raise InputError(f"{what} has a track_selection that is no TrackSelection. Make it one.")
    if unread := [name for name in selection.fields if name not in model.track_fields]:
        raise InputError(f"{what} selects tracks by {', '.join(unread)}. Add to its track_fields.")
    return model


def as_tagger(name: str, given: object) -> JetTagger:
    """Return `given` as a tagger that is ready to score. Messages call it `name`.

    Raises:
        InputError: If the object does not follow `JetTagger`, or has yet to be fitted.
    """
    what = f"The tagger '{name}', a {type(given).__name__},"
    if lacking := _lacking(given, _TAGGER_MEMBERS):
        raise InputError(
            f"{what} is no jet tagger: it lacks {', '.join(lacking)}. Give one of js.taggers, or "
            "an object with inputs, signal_side, title, digest and score(columns, device)."
        )
    if getattr(given, "needs_fit", True) and not getattr(given, "is_fitted", True):
        raise InputError(f"{what} has not been fitted. Call fit first.")
    tagger = cast(JetTagger, given)
    _check_members(what, tagger, names="inputs", method="score")
    if tagger.signal_side not in ("high", "low"):
        raise InputError(f"{what} has the signal_side {tagger.signal_side!r}. Use 'high' or 'low'.")
    return tagger


def _lacking(given: object, members: Iterable[str]) -> list[str]:
    if isinstance(given, type):
        raise InputError(f"{given.__name__} is a class. Give an instance of it.")
    # A property is not evaluated here, since that of an unfitted tagger may raise.
    return [
        name
        for name in members
        if inspect.getattr_static(given, name, None) is None and not hasattr(given, name)
    ]


def _check_members(what: str, model: ZModel | JetTagger, *, names: str, method: str) -> None:
    listed = getattr(model, names)
    is_sequence = isinstance(listed, tuple | list) and len(listed) > 0
    if not is_sequence or not all(isinstance(name, str) for name in listed):
        raise InputError(f"{what} has {names} = {listed!r}. Make that a tuple of names.")
    if not isinstance(model.digest, str):
        raise InputError(f"{what} has a digest that is no text. Make it a str.")
    if not callable(getattr(model, method)):
        raise InputError(f"{what} has no method {method}. Make that a method.")
