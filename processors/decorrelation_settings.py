"""The decorrelation job's settings, and those that it inherits from its taggers."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Any

from pydantic import AfterValidator, ConfigDict, Field, NonNegativeFloat, PositiveFloat

from jetsieve.errors import InputError
from jetsieve.models.protocols import JetTagger, training_record
from jetsieve.models.taggers.base import Kinematics, Range, Side
from jetsieve.processors.reader import ProcessorSettings

_MOST_BINS = {"pt_bins": 20, "mass_bins": 400}
_MOST_WORKING_POINTS = 20


def _distinct_fractions(efficiencies: tuple[float, ...]) -> tuple[float, ...]:
    if not all(0 < x < 1 for x in efficiencies):
        raise ValueError("give fractions between 0 and 1, such as 0.05 for 5%")
    if len(set(efficiencies)) < len(efficiencies):
        raise ValueError("one is given twice; keep one")
    if len(efficiencies) > _MOST_WORKING_POINTS:
        raise ValueError(f"give no more than {_MOST_WORKING_POINTS}")
    return efficiencies


def _rising_edges(edges: tuple[float, ...]) -> tuple[float, ...]:
    if len(edges) == 1 or any(low >= high for low, high in pairwise(edges)):
        raise ValueError("give the bins' edges, two or more, each higher than the one before")
    return edges


Efficiencies = Annotated[tuple[float, ...], AfterValidator(_distinct_fractions)]
Edges = Annotated[tuple[NonNegativeFloat, ...], AfterValidator(_rising_edges)]


class JetTableSettings(ProcessorSettings, Kinematics):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    max_eta: PositiveFloat = 2.0
    """Jets need an |η| below this, where the files have one."""
    label_column: str = "label"
    """The column with 1 for signal and 0 for background.

    If it is given beside --signal, only those datasets' jets with a 1 are signal.
    """

    signal_labels: tuple[str, ...] = ()
    """For a label of text or of many classes: its values for signal. Globs and 0..14 will do."""
    background_labels: tuple[str, ...] = ()
    """The same for background, which leaves out the other jets. By default, all others are."""

    @property
    def maps_labels(self) -> bool:
        return bool(self.signal_labels or self.background_labels)

    @property
    def names_a_label(self) -> bool:
        return self.maps_labels or "label_column" in self.model_fields_set

    @property
    def label_selects_signal(self) -> bool:
        return bool(self.signal) and self.names_a_label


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
    background_efficiency: Efficiencies = Field((0.05, 0.26, 0.005), min_length=1)
    """The working points, as fractions of the background that pass."""
    pt_bins: Edges = Field((), max_length=_MOST_BINS["pt_bins"] + 1)
    """The templates' edges in pT, in GeV. By default they have one bin."""
    mass_bins: Edges = Field((), max_length=_MOST_BINS["mass_bins"] + 1)
    """The templates' edges in mass, in GeV. By default they have 25 bins."""

    @property
    def asks_for_templates(self) -> bool:
        """Only then do taggers without fixed cuts get any, since theirs are large."""
        return bool({"background_efficiency", *_MOST_BINS} & self.model_fields_set)


def with_ranges_for_bins(given: Mapping[str, Any]) -> DecorrelationSettings:
    """Return the settings. A range that nobody chose is widened to hold the templates' bins."""
    settings, widened = DecorrelationSettings(**given), {}
    for name, edges, (low, high) in (
        ("pt", settings.pt_bins, settings.pt_range),
        ("mass", settings.mass_bins, settings.mass_range),
    ):
        if not edges or low <= edges[0] < edges[-1] <= high:
            continue
        if f"{name}_range" in given or edges[0] == 0:
            raise InputError(
                f"--{name}-bins reach from {edges[0]:g} to {edges[-1]:g} GeV, but the jets, and "
                f"any tagger's fit, only from {low:g} to {high:g}. Narrow them, or widen "
                f"--{name}-range."
            )
        widened[f"{name}_range"] = min(low, edges[0]), max(high, edges[-1])
    return DecorrelationSettings(**given, **widened)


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
