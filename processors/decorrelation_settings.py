"""The decorrelation job's settings, and those that it inherits from its taggers."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field, PositiveFloat

from jetsieve.errors import InputError
from jetsieve.models.protocols import JetTagger, training_record
from jetsieve.models.taggers.base import Kinematics, Range, Side
from jetsieve.processors.reader import ProcessorSettings


class JetTableSettings(ProcessorSettings, Kinematics):
    max_eta: PositiveFloat = 2.0
    """Jets need an |η| below this, where the files have one."""
    label_column: str = "label"
    """The column with 1 for signal and 0 for background.

    If it is given beside --signal, only those datasets' jets with a 1 are signal.
    """

    @property
    def label_selects_signal(self) -> bool:
        return bool(self.signal) and "label_column" in self.model_fields_set


class DecorrelationSettings(JetTableSettings):
    taggers: str | None = None
    """A folder from 'jetsieve train taggers'.

    By default, the shipped ones that the files can feed.
    """
    scores: dict[str, Side] = Field(default_factory=dict)
    """COLUMN=high or COLUMN=low: also evaluate a score of the files', with its signal side."""
    window: Range = (60.0, 100.0)
    """LOW,HIGH of the mass window for the second ROC curve, in GeV."""
    keep: tuple[str, ...] = ()
    """Further columns to save. A jet without a value in one of them is left out."""


def inherited_settings(
    taggers: Mapping[str, JetTagger], given: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the columns and cuts that the taggers were fitted with, but for those `given`."""
    inherited: dict[str, Any] = {}
    first_with: dict[str, str] = {}
    for name, tagger in taggers.items():
        for key, value in _fitted_with(tagger).items():
            if key in given or (key == "label_column" and not given.get("signal")):
                continue
            first = first_with.setdefault(key, name)
            if inherited.setdefault(key, value) != value:
                raise InputError(
                    f"{first} was fitted with the {key} {inherited[key]}, and {name} with {value}. "
                    f"Say with --{key.replace('_', '-')} which the study is to use."
                )
    return inherited


def _fitted_with(tagger: JetTagger) -> dict[str, Any]:
    settings, training = getattr(tagger, "settings", None), training_record(tagger)
    if not training or not isinstance(settings, Kinematics):
        return {}
    found = settings.model_dump(include=set(Kinematics.model_fields))
    selection = training.get("origin", {}).get("selection", {})
    for key in ("mass_range", "pt_range"):
        # A tagger that was given no range of its own knows that of the jets it was fitted on.
        if key in selection and found[key] == Kinematics.model_fields[key].default:
            found[key] = tuple(selection[key])
    if selection.get("max_eta"):
        found["max_eta"] = selection["max_eta"]
    if selection.get("signal_label"):
        found["label_column"] = selection["signal_label"]
    return found
