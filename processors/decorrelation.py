"""The decorrelation job: score large-radius jets with any taggers, and fill their histograms."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np

from jetsieve.errors import InputError
from jetsieve.inputs.chunk import ChangedChunk, Chunk, as_branch
from jetsieve.inputs.class_labels import map_labels
from jetsieve.inputs.fileset import Metadata
from jetsieve.inputs.jet_table import find_column, find_columns
from jetsieve.inputs.layout import Column, Layout
from jetsieve.inputs.sources.base import Source
from jetsieve.inputs.user_columns import with_large_jet_columns
from jetsieve.kernels.arrays import Floats
from jetsieve.kernels.counts import Count
from jetsieve.kernels.device import Device, store_soon
from jetsieve.models.protocols import JetTagger, as_tagger, training_record
from jetsieve.models.taggers.analytical import Variable
from jetsieve.models.taggers.base import orient
from jetsieve.models.taggers.catalogue import SHIPPED_TAGGERS, fed_by, load_folder
from jetsieve.models.taggers.flat import Flat
from jetsieve.models.taggers.table import from_device
from jetsieve.processors.axes import Binnings
from jetsieve.processors.base import Processor
from jetsieve.processors.decorrelation_fills import fill_jets, fill_left_out
from jetsieve.processors.decorrelation_histograms import decorrelation_binnings, fixed_cuts
from jetsieve.processors.decorrelation_scores import score_jets
from jetsieve.processors.decorrelation_settings import (
    DecorrelationSettings,
    inherited_settings,
    with_ranges_for_bins,
)
from jetsieve.processors.jet_selection import SelectedJets, select_jets, uses_label
from jetsieve.processors.job import HistogramReader
from jetsieve.processors.loaded import Loaded
from jetsieve.processors.map_record import map_record
from jetsieve.processors.origin import origin_of, require_fitted_columns
from jetsieve.processors.study import DatasetRecord
from jetsieve.processors.sums import Fills, Weights
from jetsieve.processors.user_code import Function, UserCode
from jetsieve.settings import takes_settings

_OWN_COLUMNS = (
    "dataset", "file", "entry", "jet", "pt", "mass", "label",
    "weight", "generator_weight", "study_weight",
)  # fmt: skip
_MAPPED_LABEL = as_branch("the label's class")
_LABELS = np.array([0, -1, 1], np.int8)
"""Of the saved columns, for each of the classes."""


@dataclass(frozen=True)
class ScoredJets:
    loaded: Loaded
    jets: SelectedJets
    weights: Weights
    taggers: Mapping[str, JetTagger]
    scores: Mapping[str, Floats]

    @property
    def counts(self) -> Mapping[str, Count]:
        return self.jets.counts


class DecorrelationProcessor(Processor[ScoredJets]):
    """Compare jet taggers by their rejection, and by how they sculpt the jet mass.

    Run it with `js.run`, or under a coffea `Runner`. Columns and cuts that are not given are those
    that the taggers were fitted with.

    Example:
        >>> processor = js.DecorrelationProcessor(scores={"c2": "low"}, signal="w")
        >>> result = js.run(processor, [js.sample("w"), js.sample("qcd")])
    """

    job = "decorrelation"
    usual_layout = "table"
    settings: DecorrelationSettings

    @takes_settings(DecorrelationSettings)
    def __init__(
        self,
        taggers: str | Path | Mapping[str, JetTagger] | None = None,
        *,
        layout: str | Path | Layout | None = None,
        select_events: Function | None = None,
        select_jets: Function | None = None,
        weight: Function | None = None,
        columns: Mapping[str, Function] | None = None,
        variations: Mapping[str, str | Function] | None = None,
        shifts: Mapping[str, Mapping[str, Function]] | None = None,
        **settings: Any,
    ) -> None:
        """Check the settings, and load the taggers.

        Args:
            taggers: A folder from `js.train_taggers`, or fitted taggers by name. By default, the
                shipped ones that all datasets can feed.
            layout: A built-in layout or a YAML file. By default each file's own is recognised.
            select_events: Takes a chunk's branches and gives a mask over its events, as does
                `lambda events: events.MET_pt > 50`.
            select_jets: The same over the file's jets.
            weight: Such a function for a factor on simulation's nominal weight.
            columns: By name, functions for new or replaced columns of the jets.
            variations: By name, factors on simulation's weight: a branch, or a function.
            shifts: By name, the branches that each replaces, with a function for each.
        """
        # The selection file comes first, since it may define the class of a stored tagger.
        user = UserCode(
            settings.get("selection"),
            select_events=select_events,
            select_jets=select_jets,
            weight=weight,
            columns=columns,
            variations=variations,
            shifts=shifts,
        )
        self._shipped = load_folder(SHIPPED_TAGGERS) if taggers is None else {}
        given = {} if taggers is None else _taggers_of(taggers)
        resolved = with_ranges_for_bins(inherited_settings(given, settings) | settings)
        super().__init__(resolved, layout, user)
        self._cuts_on_eta = "max_eta" in settings
        self._label_was_named = resolved.maps_labels or "label_column" in settings
        if resolved.maps_labels and resolved.label_column in user.columns:
            raise InputError("--signal-labels is for a label in the files. Have yours give 1 or 0.")
        scores = {name: Variable(variable=name, side=x) for name, x in resolved.scores.items()}
        for name in (*given, *scores):
            if name in _OWN_COLUMNS or (name in given and name in scores):
                raise InputError(
                    f"A tagger cannot be called {name}, since another column is. Rename it."
                )
        self._own: dict[str, JetTagger] = {**given, **scores}
        _check_settings(resolved, given)

    def taggers(self, columns: Iterable[str]) -> dict[str, JetTagger]:
        """Return the taggers of a study whose datasets all have these columns."""
        return {**fed_by(self._shipped, set(columns)), **self._own}

    def _needed(self, taggers: Mapping[str, JetTagger]) -> list[str]:
        settings = self.settings
        inputs = (name for tagger in taggers.values() for name in tagger.inputs)
        return list(dict.fromkeys([settings.pt, settings.mass, *inputs, *settings.keep]))

    def binnings(self, shared: frozenset[str]) -> Binnings:
        return decorrelation_binnings(self.taggers(shared), self.settings, self.variations)

    def describe(self, shared: frozenset[str]) -> dict[str, Any]:
        taggers = {}
        for name, tagger in self.taggers(shared).items():
            training = training_record(tagger)
            selection = training.get("origin", {}).get("selection", {})
            own_columns = selection.get("own_columns", {})
            taggers[name] = {
                "method": getattr(tagger, "method", "custom"),
                "title": tagger.title,
                "signal_side": tagger.signal_side,
                "cut": training.get("cut"),
                "selection": selection.get("code"),
                "own_columns": {k: x for k, x in own_columns.items() if k in tagger.inputs},
                "digest": tagger.digest,
                "fixed_cuts": fixed_cuts(tagger, self.settings),
            }
        return super().describe(shared) | {
            "taggers": taggers,
            "shipped": bool(self._shipped),
            "max_eta": self.settings.max_eta if "eta" in shared else None,
            "label_selects_signal": self.settings.label_selects_signal,
        }

    def fitted_on(self, shared: frozenset[str]) -> Iterable[str]:
        # A cross-validated map scores no jet that it was fitted on, but its base may.
        fitted = (
            x.base if isinstance(x, Flat) and x.settings.folds > 1 else x
            for x in self.taggers(shared).values()
            if not isinstance(x, Variable)
        )
        return {identity for x in fitted for identity in training_record(x).get("files", ())}

    def maps(self, shared: frozenset[str]) -> dict[str, Any]:
        taggers = self.taggers(shared)
        return {name: map_record(x) for name, x in taggers.items() if isinstance(x, Flat)}

    def origin(self, records: Sequence[DatasetRecord]) -> dict[str, Any] | None:
        return origin_of(records, self.settings, self.user)

    def find_columns(self, source: Source, layout: Layout) -> dict[str, Column]:
        required = self._needed(self._own)
        if self._cuts_on_eta:
            required.append("eta")
        optional = [*self._needed(self._shipped), "eta", "npv", self.settings.label_column]
        # A layout's event weight is applied already, and may well be called `weight`.
        if "weight" not in layout.events or "weight" in layout.large_jets:
            optional.append("weight")
        units = {self.settings.pt: "pt", self.settings.mass: "mass"}
        return find_columns(source, layout, required, optional, units)

    def with_columns(self, layout: Layout, names: Collection[str]) -> Layout:
        return with_large_jet_columns(layout, names)

    def is_truth(self, column: str) -> bool:
        return any(
            column == x or column.endswith(f"Jet_{x}")
            for x in ("weight", self.settings.label_column)
        )

    def has_truth(self, layout: Layout, columns: Mapping[str, Column]) -> bool:
        return "weight" in columns or self.settings.label_column in columns

    def has_classes(self, record: DatasetRecord) -> bool:
        return self.settings.label_column in record.columns

    def presumes_simulation(self) -> bool:
        # Simulation would have the label that the user named.
        return not self._label_was_named

    def check_file(self, source: Source, record: DatasetRecord, metadata: Metadata) -> None:
        if self._shipped and not self.taggers(record.columns):
            raise InputError(
                f"{source.path} can feed none of the shipped taggers, the simplest of which need "
                "tau21 or d2. Name your own score with --scores COLUMN=high, or fit taggers to "
                "your columns."
            )
        needs_label = record.role == "signal" or (record.role is None and record.is_simulation)
        if needs_label and self._label_was_named:
            find_column(source, record.layout, self.settings.label_column)
        require_fitted_columns(self._own, source, record)

    def check_study(self, records: Sequence[DatasetRecord]) -> None:
        without_eta = [record.name for record in records if "eta" not in record.columns]
        if 0 < len(without_eta) < len(records):
            raise InputError(
                f"The jets of {without_eta[0]} have no eta, so they would escape the cut that the "
                "other datasets get. Give all datasets that column, or none."
            )
        label = self.settings.label_column
        if self._label_was_named and not any(
            label in record.columns and uses_label(self.settings, record) for record in records
        ):
            raise InputError(
                f"No dataset has a column '{label}' that would be used as its label. Check the "
                "name. Beside --background, a label also needs --signal."
            )
        shared = set(records[0].columns).intersection(*(record.columns for record in records))
        if self._shipped and not self.taggers(shared):
            raise InputError(
                "No shipped tagger can be fed by all datasets. Give them tau21 or d2 in common, or "
                "name your own score with --scores COLUMN=high."
            )

    def narrow(self, record: DatasetRecord, shared: frozenset[str]) -> DatasetRecord:
        names = [*self._needed(self.taggers(shared)), *shared & {"eta", "npv"}, "weight"]
        if uses_label(self.settings, record):
            names.append(self.settings.label_column)
        columns = {name: column for name, column in record.columns.items() if name in names}
        return replace(record, columns=columns)

    def load(self, chunk: Chunk, record: DatasetRecord) -> Loaded:
        settings = self.settings
        label = record.columns.get(settings.label_column)
        if not settings.maps_labels or label is None:
            return super().load(chunk, record)
        classes, matched, both = map_labels(
            chunk[label.branch[0]], settings.signal_labels, settings.background_labels
        )
        if both:
            raise InputError(f"The label {both[0]} is both signal and background. Choose one.")
        columns = {**record.columns, settings.label_column: Column(branch=(_MAPPED_LABEL,))}
        loaded = super().load(
            ChangedChunk(chunk, {_MAPPED_LABEL: classes}), replace(record, columns=columns)
        )
        counts = {f"jets_with_label_{pattern}": jets for pattern, jets in matched.items()}
        return replace(loaded, counts={**loaded.counts, **counts}, given_record=record)

    def branches(self, record: DatasetRecord) -> list[str]:
        return [branch for column in record.columns.values() for branch in column.branches]

    def evaluate(self, loaded: Loaded, device: Device) -> list[ScoredJets]:
        taggers = self.taggers(loaded.record.columns)
        selected = [
            (own, select_jets(own, self.settings, self._needed(taggers), device))
            for own in (loaded, *loaded.shifted)
        ]
        found = []
        for (own, jets), scores in zip(selected, score_jets(taggers, selected), strict=True):
            of_events = own.weights(device).take(jets.event)
            weights = replace(of_events, nominal=of_events.nominal * jets.weight)
            found.append(ScoredJets(own, jets, weights, taggers, scores))
        return found

    def fill(self, evaluation: ScoredJets, sums: Fills) -> None:
        oriented = {
            name: orient(score, evaluation.taggers[name].signal_side)
            for name, score in evaluation.scores.items()
        }
        fill_jets(evaluation.jets, evaluation.weights, oriented, self.settings, sums)
        if evaluation.weights.shift is None:
            fill_left_out(evaluation.jets, evaluation.loaded.events["weight"], sums)

    def rows(self, evaluation: ScoredJets) -> dict[str, Any]:
        jets, settings = evaluation.jets, self.settings
        own = {
            "entry": jets.event,
            "jet": jets.position,
            "pt": jets.columns[settings.pt],
            "mass": jets.columns[settings.mass],
            "label": jets.jet_class,
            "weight": evaluation.weights.nominal,
        }
        store_soon(*own.values(), *evaluation.scores.values())
        kept = {name: jets.columns[name] for name in settings.keep if name not in own}
        rows = from_device(own | kept | dict(evaluation.scores))
        rows["entry"] = rows["entry"] + evaluation.loaded.chunk.first_entry
        rows["label"] = _LABELS.take(rows["label"])
        return {
            name: ak.to_arrow(column, extensionarray=False)
            if isinstance(column, ak.Array)
            else column
            for name, column in rows.items()
        }

    def check(self, where: str, counts: Counter[str], read: HistogramReader) -> None:
        if counts["jets_read"] >= 20 and counts["jets_in_other_units"] > 0.9 * counts["jets_read"]:
            raise InputError(
                f"Nearly all jets of {where} have a pT far outside {self.settings.pt_range} GeV. "
                "Is it in MeV or TeV? Give a --layout with the right energy_unit, or set "
                "--pt-range."
            )


def _taggers_of(given: object) -> dict[str, JetTagger]:
    if isinstance(given, str | Path):
        return dict(load_folder(given))
    if not isinstance(given, Mapping):
        raise InputError(
            f"taggers is a {type(given).__name__}. Give a folder, or a dict such as "
            "{'mine': tagger}."
        )
    return {str(name): as_tagger(name, tagger) for name, tagger in given.items()}


def _check_settings(settings: DecorrelationSettings, taggers: Mapping[str, JetTagger]) -> None:
    (low, high), (lightest, heaviest) = settings.window, settings.mass_range
    if "window" in settings.model_fields_set and not lightest <= low < high <= heaviest:
        raise InputError(
            f"The window from {low:g} to {high:g} GeV reaches beyond the jets' masses, from "
            f"{lightest:g} to {heaviest:g}. Narrow it, or widen --mass-range."
        )
    if settings.keep and not settings.save_columns:
        raise InputError("keep names columns to save. Add save_columns=True (--save-columns).")
    saved_as = {"pt": settings.pt, "mass": settings.mass, "label": settings.label_column}
    for name in settings.keep:
        is_taken = name in _OWN_COLUMNS and name != "weight" and saved_as.get(name) != name
        if is_taken or (name in taggers and taggers[name].inputs != (name,)):
            raise InputError(
                f"The saved column {name} holds something else, so it cannot be kept. Give it "
                "another name under 'large_jets' in a layout."
            )
