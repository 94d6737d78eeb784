"""The pile-up job: a z for each jet, then the discriminants for each event."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from jetsieve.errors import InputError
from jetsieve.inputs.events import ReadJets, jet_branches, read_jets
from jetsieve.inputs.fileset import Metadata
from jetsieve.inputs.layout import Column, Layout, load_layout
from jetsieve.inputs.reference_jets import read_reference_jets, reference_branches
from jetsieve.inputs.removed_pileup import pileup_caveat
from jetsieve.inputs.sources.base import Source
from jetsieve.inputs.tracks import available_fields
from jetsieve.inputs.user_columns import with_jet_and_track_columns
from jetsieve.kernels.arrays import Floats, Integers, Mask
from jetsieve.kernels.association import Associated
from jetsieve.kernels.counts import Count
from jetsieve.kernels.device import Device, count, first_true, length
from jetsieve.kernels.jagged import Lists, Spread, gather
from jetsieve.kernels.mlpl import best_groups
from jetsieve.kernels.reductions import nth_highest
from jetsieve.models import protocols
from jetsieve.models.association.model import TRACK_FIELDS, AssociationModel, load_association
from jetsieve.models.protocols import Estimate, ZModel
from jetsieve.models.z_model import optional_fields
from jetsieve.processors import pileup_histograms as axes
from jetsieve.processors import unit_check
from jetsieve.processors.axes import Binnings
from jetsieve.processors.base import Processor
from jetsieve.processors.cuts import Discriminant
from jetsieve.processors.event_scores import EventScores
from jetsieve.processors.job import HistogramReader, Job
from jetsieve.processors.loaded import Loaded
from jetsieve.processors.pileup_estimates import estimate_jets
from jetsieve.processors.pileup_evaluation import PileupEvaluation, TrackSummary
from jetsieve.processors.pileup_fills import fill_events, fill_jets
from jetsieve.processors.pileup_settings import PileupSettings
from jetsieve.processors.study import DatasetRecord
from jetsieve.processors.sums import Fills
from jetsieve.processors.trigger import Trigger, parse_trigger
from jetsieve.processors.trigger_fills import fill_trigger_study
from jetsieve.processors.user_code import Function, UserCode
from jetsieve.settings import takes_settings

STORED = "stored"


class PileupProcessor(Processor[PileupEvaluation]):
    """Give each jet its z, and each event its MLPL and likelihood ratio, and fill histograms.

    Run it with `js.run`, or under a coffea `Runner`.

    Example:
        >>> processor = js.PileupProcessor("paper", mlpl=["4,6"], min_pt=25)
        >>> result = js.run(processor, js.sample("ttbar"))
    """

    job = "pileup"
    event_fields = (*Job.event_fields, "pileup")
    settings: PileupSettings

    @takes_settings(PileupSettings)
    def __init__(
        self,
        model: str | Path | ZModel | None = None,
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
        """Check the settings, and load the model.

        Args:
            model: `default`, `paper`, a model's or an ONNX file, a loaded model or any other
                `ZModel`; or `stored` for the z and σ that the layout names.
            layout: A built-in layout or a YAML file. By default each file's own is recognised.
            select_events: Takes a chunk's branches and gives a mask over its events, as does
                `lambda events: events.MET_pt > 50`.
            select_jets: The same over the file's jets.
            weight: Such a function for a factor on simulation's nominal weight.
            columns: By name, functions for new or replaced columns of the jets or the tracks.
            variations: By name, factors on simulation's weight: a branch, or a function.
            shifts: By name, the branches that each replaces, with a function for each.
        """
        given = PileupSettings(**settings)
        self.trigger = parse_trigger(given.trigger) if given.trigger else None
        has_stored_z = layout is not None and "z" in load_layout(layout).jets
        if self.trigger and model is None and not has_stored_z:
            raise InputError(
                "A trigger's cut belongs to the network that it was tuned for. Name that one "
                "with --model; 'jetsieve model import' reads ATLAS's."
            )
        resolved = given.resolved(self.trigger)
        user = UserCode(
            resolved.selection,
            select_events=select_events,
            select_jets=select_jets,
            weight=weight,
            columns=columns,
            variations=variations,
            shifts=shifts,
        )
        super().__init__(resolved, layout, user)
        if model is None:
            model = STORED if has_stored_z else "default"
        is_stored = isinstance(model, str) and model == STORED
        self.model = None if is_stored else protocols.as_z_model(model)
        self._model_name = Path(model).name if isinstance(model, str | Path) else "custom"
        self._signal_jets = resolved.signal_jets or 1
        self._cuts = resolved.cuts
        self._choose_discriminants(resolved)

    def _choose_discriminants(self, settings: PileupSettings) -> None:
        signal, has_tracks = (self._signal_jets, None), self.model is not None
        in_cuts = [term.discriminant for cut in self._cuts for term in cut.terms]
        asked = [
            Discriminant(kind, group)
            for kind in ("mlpl", "llr", "association")
            for group in getattr(settings, kind) or ()
        ]
        needs = {x.kind for x in (*asked, *in_cuts)} & {"association", "rpt", "median_mlpl"}
        if settings.association_model:
            needs.add("association")
        if needs and not has_tracks:
            raise InputError(f"{min(needs)} needs tracks, which a stored model does not read.")
        self._needs_association = bool(needs - {"median_mlpl"})
        if settings.association is None and has_tracks:
            asked.append(Discriminant("association", signal))
        self._discriminants = asked
        self.association = None
        if self._needs_association or any(x.kind == "association" for x in asked):
            self.association = load_association(settings.association_model or "default")

        self._baselines = [Discriminant("median_mlpl", signal)] if has_tracks else []
        simple = ["rpt", "pt", "truth"] if self.association else ["pt", "truth"]
        self._methods = [*asked, *self._baselines, *(Discriminant(x, signal) for x in simple)]
        cuts = (*settings.cut, *([self.trigger.name] if self.trigger else []))
        self._binnings = axes.pileup_binnings(
            [x.name for x in (*asked, *self._baselines)], self.variations, bool(self.trigger)
        ) | axes.trigger_binnings(
            [x.name for x in self._methods], settings.scanned, cuts, self.variations
        )

    def binnings(self, shared: frozenset[str]) -> Binnings:
        return self._binnings

    def describe(self, shared: frozenset[str]) -> dict[str, Any]:
        digest = None if self.model is None else self.model.digest
        return super().describe(shared) | {
            "model": self._model_name,
            "model_digest": digest,
            "association_model": self.association and self.association.digest,
        }

    def fitted_on(self, shared: frozenset[str]) -> Iterable[str]:
        records = map(protocols.training_record, (self.model, self.association))
        return [file for record in records for file in record.get("files", ())]

    def find_columns(self, source: Source, layout: Layout) -> dict[str, Column]:
        if source.shuffled:
            raise InputError(
                f"The jets of {source.path} are shuffled, so its events cannot be put together and "
                "MLPL would be wrong. It can train DIPz; for this job use the dumper's own output."
            )
        if self.model is None and "z" not in layout.jets:
            raise InputError(
                "The stored model needs a layout that names the jets' 'z' and 'sigma'."
            )
        columns = jet_columns(layout, self._track_fields(layout), source.path)
        if self._cuts or self.trigger:
            # A file without them would drop out of its dataset's turn-on curves.
            columns |= {f"reference jet {name}": x for name, x in layout.reference_jets.items()}
        return columns

    def with_columns(self, layout: Layout, names: Collection[str]) -> Layout:
        fields = () if self.model is None else self.model.track_fields
        return with_jet_and_track_columns(layout, names, fields)

    def is_truth(self, column: str) -> bool:
        return column in ("true_z", "true_vertex")

    def caveat(self, source: Source, layout: Layout) -> str | None:
        return pileup_caveat(source, layout)

    def check_study(self, records: Sequence[DatasetRecord]) -> None:
        without = [x.name for x in records if not self._association_for(x.layout)]
        if 0 < len(without) < len(records):
            raise InputError(
                f"The tracks of {without[0]} lack one of {', '.join(TRACK_FIELDS)}, so the "
                "association would reject all of it. Name those, or set 'association: []'."
            )

    def check_file(self, source: Source, record: DatasetRecord, metadata: Metadata) -> None:
        settings, layout = self.settings, record.layout
        if settings.wants_rates and (caveat := self.caveat(source, layout)):
            raise InputError(f"{source.path} can give no rate. {caveat} Leave the rate out.")
        if record.role in (None, "background"):
            settings.check_normalisation(record.name, metadata.xsec)
        needs_truth = any(x.discriminant.kind == "truth" for cut in self._cuts for x in cut.terms)
        needs_truth |= settings.denominator == "true_jets" and record.role in (None, "signal")
        if needs_truth and "true_z" not in layout.jets:
            raise InputError(
                f"{source.path} has no true z, which the cut or the denominator needs. Choose "
                "another."
            )

    def has_truth(self, layout: Layout, columns: Mapping[str, Column]) -> bool:
        return "true_z" in layout.jets

    def branches(self, record: DatasetRecord) -> list[str]:
        branches = jet_branches(record.layout, self._track_fields(record.layout), record.name)
        return branches + (reference_branches(record.layout) if self._cuts or self.trigger else [])

    def _association_for(self, layout: Layout) -> AssociationModel | None:
        """Unless it was asked for, it is left out where the tracks lack a field."""
        can_run = set(TRACK_FIELDS) <= set(available_fields(layout))
        return self.association if can_run or self._needs_association else None

    def _track_fields(self, layout: Layout) -> list[str] | None:
        if self.model is None:
            return None
        # The baselines need z and pT, and weigh tracks by their errors if the file has any.
        fields = [*self.model.track_fields, "z", "pt"]
        optional = ("z_error", *optional_fields(self.model))
        fields += [name for name in optional if name in available_fields(layout)]
        if self._association_for(layout):
            fields += TRACK_FIELDS
        return list(dict.fromkeys(fields))

    def evaluate(self, loaded: Loaded, device: Device) -> list[PileupEvaluation]:
        branches = self.branches(loaded.record)
        differing = [
            x for x in loaded.shifted if x.changes(branches) or x.selects_otherwise(loaded)
        ]
        selected = [(x, self._select(x, device)) for x in (loaded, *differing)]
        estimates: Sequence[tuple[Estimate, TrackSummary | None, Associated | None]]
        if self.model is None:
            estimates = [
                (Estimate.gaussian(x.jets["z"], x.jets["sigma"]), None, None) for _, x in selected
            ]
        else:
            fields = self._track_fields(loaded.record.layout) or []
            association = self._association_for(loaded.record.layout)
            estimates = estimate_jets(self.model, association, fields, selected)
        found = {
            own.shift: self._judge(own, read, *estimate, device)
            for (own, read), estimate in zip(selected, estimates, strict=True)
        }
        # A shift of what the job does not read changes at most the weights.
        return [
            found.get(x.shift) or replace(found[None], weights=x.weights(device))
            for x in (loaded, *loaded.shifted)
        ]

    def _select(self, loaded: Loaded, device: Device) -> ReadJets:
        layout, is_nominal = loaded.record.layout, loaded.shift is None
        return read_jets(
            loaded.chunk, layout, self.settings, None, loaded.jet_mask, device, is_nominal
        )

    def _judge(
        self,
        loaded: Loaded,
        read: ReadJets,
        estimate: Estimate,
        summary: TrackSummary | None,
        associated: Associated | None,
        device: Device,
    ) -> PileupEvaluation:
        """Go from the jets' z to each event's discriminants and class."""
        jets, counts, median = read.jets, read.counts, None
        if summary is not None:
            hardest_z, *_, median = summary.baselines
            if "true_z" in jets.columns:
                counts |= unit_check.count_near_truth(
                    jets["true_z"], hardest_z, summary.multiplicity > 0
                )

        score_of = EventScores(jets, read.most_jets, estimate, median, associated, self.settings)
        scores = {x.name: score_of(x) for x in self._discriminants if score_of.has(x)}
        for score in scores.values():
            if (event := first_true(np.isnan(score))) is not None:
                cure = "An input is far out of range: check the layout's 'missing' values."
                raise loaded.chunk.error("the network's output is not finite", event, cure)
        selected, jet_class = device.put(loaded.selected), self._jet_classes(jets, score_of)
        event_class = _classes(jet_class, loaded.record)
        counts |= _count_selected(jets, event_class, selected)
        if associated:
            counts["jets_associated"] = counts["jets_selected"]
        pileup, passes_trigger = loaded.events.get("pileup"), None
        decisions = [score_of.passes(cut) for cut in self._cuts]
        if self.trigger:
            passes_trigger = _decide(self.trigger, loaded, read, estimate, device)
            passes_trigger &= score_of.passes(self.trigger.legs)
            decisions.append(passes_trigger)
        for number, passes in enumerate(decisions):
            counts[f"events_passing_cut_{number}"] = count(selected & passes)
        scan = {
            (method.name, number): score_of(method, threshold)
            for method in self._methods
            for number, threshold in enumerate(self.settings.scanned)
            if score_of.has(method) and loaded.shift is None
        }
        return PileupEvaluation(
            loaded=loaded,
            counts=counts,
            weights=loaded.weights(device),
            selected=selected,
            pileup=None if pileup is None else device.put(pileup).astype(np.float64),
            event_class=event_class,
            jets=jets,
            estimate=estimate,
            tracks=summary,
            scores=scores,
            baseline_scores={x.name: score_of(x) for x in self._baselines},
            passes_trigger=passes_trigger,
            associated=associated,
            jet_class=jet_class,
            scan=scan,
            decisions=decisions,
            reference_pt=self._reference_pt(loaded, device),
        )

    def _jet_classes(self, jets: Lists, score_of: EventScores) -> Integers:
        classes: Integers = np.where(np.diff(jets.offsets) >= self._signal_jets, 1, 0)
        truth = Discriminant("truth", (self._signal_jets, None))
        return np.where(score_of(truth) > 0, 2, classes) if score_of.has(truth) else classes

    def _reference_pt(self, loaded: Loaded, device: Device) -> list[Floats]:
        cuts = [*self._cuts, self.trigger.legs] if self.trigger else self._cuts
        layout = loaded.record.layout
        if not cuts or not layout.reference_jets:
            return []
        jets = read_reference_jets(loaded.chunk, layout, device)
        pt = np.where(abs(jets["eta"]) < self.settings.max_eta, jets["pt"], np.nan)
        return [nth_highest(jets.offsets, pt, cut.n) for cut in cuts]

    def fill(self, evaluation: PileupEvaluation, sums: Fills) -> None:
        if evaluation.weights.shift is None:
            fill_jets(evaluation, sums)
        fill_events(evaluation, self._signal_jets, sums)
        fill_trigger_study(evaluation, sums)

    def rows(self, evaluation: PileupEvaluation) -> dict[str, Any]:
        return evaluation.rows()

    def check(self, where: str, counts: Counter[str], read: HistogramReader) -> None:
        unit_check.check_energy_unit(where, counts)
        if self.model is not None:
            typical = protocols.training_record(self.model).get("typical", {})
            unit_check.check_input_scales(where, counts, read("input_scales"), typical)
            unit_check.check_truth(where, counts)


def jet_columns(layout: Layout, track_fields: Sequence[str] | None, path: str) -> dict[str, Column]:
    """Return the layout's columns that go into jets with these track fields, or refuse it."""
    read = set(jet_branches(layout, track_fields, path))
    columns = {f"jet {name}": layout.jets[name] for name in ("pt", "eta", *layout.jets)}
    for name, column in layout.tracks.items():
        if read.issuperset(column.branches):
            columns[f"track {name}"] = column
    return columns


def _classes(jet_class: Integers, record: DatasetRecord) -> Integers:
    with_jets: Integers | int = axes.CLASSES.index(record.role or "unlabelled")
    if record.role is None and "true_z" in record.layout.jets:
        is_true = jet_class == axes.JET_CLASSES.index("true_jets")
        with_jets = np.where(is_true, axes.SIGNAL, axes.BACKGROUND)
    return np.where(jet_class == axes.JET_CLASSES.index("few_jets"), axes.FEW_JETS, with_jets)


def _count_selected(jets: Lists, event_class: Integers, selected: Mask) -> dict[str, Count]:
    counts = {
        "jets_selected": length(jets["pt"]),
        "events_with_jets": count(np.diff(jets.offsets) > 0),
    }
    if "true_z" in jets.columns:
        counts["jets_with_truth"] = count(np.isfinite(jets["true_z"]))
    for number, name in enumerate(axes.CLASSES):
        counts[f"events_{name}"] = count(selected & (event_class == number))
    return counts


def _decide(
    trigger: Trigger, loaded: Loaded, read: ReadJets, estimate: Estimate, device: Device
) -> Mask:
    """Return whether each event passes the trigger."""
    jets = read.jets
    candidates = Lists(jets.offsets, {"z": estimate.z, "sigma": estimate.sigma})
    if trigger.m:
        # The m hardest are counted among jets that may reach further in η than the selected ones.
        layout = loaded.record.layout
        pool = read_jets(
            loaded.chunk, layout, trigger.pool, None, loaded.jet_mask, device, False
        ).jets
        last = np.minimum(pool.offsets[:-1] + trigger.m, pool.offsets[1:]) - 1
        spread = Spread(jets.offsets, jets["pt"])
        last_pt, last_index = (spread(gather(pool[name], last)) for name in ("pt", "index"))
        # Of two jets with one pT, the earlier in the file counts as the harder.
        tied = (jets["pt"] == last_pt) & (jets["index"] <= last_index)
        in_pool = abs(jets["eta"]) < trigger.pool.max_eta
        candidates = candidates.select(in_pool & ((jets["pt"] > last_pt) | tied))
    z, sigma = candidates["z"], candidates["sigma"]
    value, _, _ = best_groups(candidates.offsets, z, sigma, trigger.n, None, read.most_jets)
    return value >= trigger.cut
