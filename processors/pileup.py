"""The pile-up job: DIPz for each jet, then the discriminants for each event."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from pydantic import BeforeValidator, PositiveFloat, PositiveInt

from jetsieve.errors import InputError
from jetsieve.inputs.chunk import Chunk
from jetsieve.inputs.events import jet_branches, read_jets
from jetsieve.inputs.layout import Layout
from jetsieve.inputs.selection import JetSelection
from jetsieve.inputs.sources.base import Source
from jetsieve.inputs.tracks import available_fields
from jetsieve.kernels import device
from jetsieve.kernels.binning import bin_index, most_equal
from jetsieve.kernels.compile import Array
from jetsieve.kernels.jagged import Lists, parents, split
from jetsieve.kernels.llr import log_odds
from jetsieve.kernels.mlpl import best_groups
from jetsieve.kernels.tracks import baselines
from jetsieve.models.dipz.model import Dipz, load_model
from jetsieve.models.dipz.output import Estimate, evidence
from jetsieve.models.dipz.typical import SCALES, scale_columns
from jetsieve.processors import pileup_book as axes
from jetsieve.processors.base import Events, Processor, ProcessorSettings
from jetsieve.processors.discriminants import Group, VertexPrior, group_name, parse_group
from jetsieve.processors.pileup_fills import fill_errors, fill_scores
from jetsieve.processors.tally import Entries, Tally
from jetsieve.processors.trigger import parse_trigger
from jetsieve.processors.unit_check import check_truth, check_units, count_near_truth
from jetsieve.processors.user_code import Function

STORED = "stored"
Groups = tuple[Annotated[Group, BeforeValidator(parse_group)], ...]


class PileupSettings(ProcessorSettings, VertexPrior, JetSelection):
    model: str | None = None
    """default, paper, a model file, or 'stored' for the z and sigma that the layout names."""
    mlpl: Groups = ((2, None), (3, None), (4, 5), (4, 6), (4, None))
    """N,M: compute MLPL for N jets among the M hardest, or among 'all'."""
    llr: Groups = ((4, None),)
    """N,M: the same for the likelihood ratio."""
    signal_jets: PositiveInt | None = None
    """Signal has this many jets from one vertex. By default, the largest N of MLPL."""
    trigger: str | None = None
    """An ATLAS preselection such as Z120XX4c20. It sets the jet selection, and needs --model."""
    input_rate: PositiveFloat | None = None
    """Rate in Hz of the events that the trigger is given."""


class PileupProcessor(Processor):
    """Takes any field of `PileupSettings`. `model` and `layout` may also be loaded objects.

    `select_events`, `select_jets` and the values of `variations` take a chunk's branches, as in
    `lambda events: events.Jet_jetId >= 2`, and give masks or factors on the weight.
    """

    job = "pileup"
    settings: PileupSettings

    def __init__(
        self,
        model: str | Path | Dipz | None = None,
        *,
        layout: str | Path | Layout | None = None,
        select_events: Function | None = None,
        select_jets: Function | None = None,
        variations: Mapping[str, str | Function] | None = None,
        **settings: Any,
    ) -> None:
        given = PileupSettings(**settings)
        self.trigger = parse_trigger(given.trigger) if given.trigger else None
        super().__init__(
            self._resolve(given, model), layout, select_events, select_jets, variations
        )
        if model is None and self.layout and "z" in self.layout.jets:
            model = STORED
        self.model = (
            model
            if isinstance(model, Dipz)
            else None
            if model == STORED
            else load_model(model or "default")
        )
        self._model_name = "custom" if isinstance(model, Dipz) else Path(model or "default").name
        kinds = {"mlpl": self.settings.mlpl, "llr": self.settings.llr}
        self.scores = {
            group_name(kind, g): (kind, *g) for kind, groups in kinds.items() for g in groups
        }
        self._signal_jets = self.settings.signal_jets or 1
        self._baseline = group_name("median_mlpl", (self._signal_jets, None))
        names = [*self.scores, *[self._baseline] * bool(self.model)]
        self.book = axes.pileup_book(names, self.variations, bool(self.trigger))

    def _resolve(self, given: PileupSettings, model: Any) -> PileupSettings:
        update: dict[str, Any] = {}
        if self.trigger:
            if model is None:
                raise InputError(
                    "A trigger's cut belongs to the network that it was tuned for. Name that one "
                    "with --model; 'jetsieve model import' reads ATLAS's."
                )
            update = self.trigger.jets.model_dump()
            for name in given.model_fields_set & update.keys():
                if getattr(given, name) != update[name]:
                    raise InputError(
                        f"{self.trigger.name} sets {name} to {update[name]}, so leave that out."
                    )
            if "mlpl" not in given.model_fields_set:
                update["mlpl"] = ((self.trigger.n, self.trigger.m),)
        elif given.input_rate:
            raise InputError("An input rate is used only with --trigger. Give both, or neither.")
        groups = update.get("mlpl", given.mlpl) or given.llr
        if not groups:
            raise InputError("There is no discriminant to compute. Give --mlpl or --llr.")
        most = self.trigger.n if self.trigger else max(n for n, _ in groups)
        return given.model_copy(update=update | {"signal_jets": given.signal_jets or most})

    def describe(self) -> dict[str, Any]:
        model = {"model": self._model_name, "model_digest": self.model and self.model.digest}
        return super().describe() | model

    def fitted_on(self) -> dict[str, str]:
        return dict(self.model.training.get("files", {})) if self.model else {}

    def check(self, dataset: str, tally: Tally) -> None:
        if self.model:
            check_units(dataset, tally, self.model.training.get("typical", {}))
            check_truth(dataset, tally.counts)

    def _track_fields(self, layout: Layout) -> list[str] | None:
        if self.model is None:
            return None
        # The baselines weigh tracks by their errors, if the file has any.
        extra = ["z_error"] * ("z_error" in available_fields(layout))
        return list(dict.fromkeys([*self.model.inputs.track_fields, *extra]))

    def branches(self, source: Source, layout: Layout, dataset: str) -> list[str]:
        if source.shuffled:
            raise InputError(
                f"The jets of {source.path} are shuffled, so its events cannot be put together and "
                "MLPL would be wrong. It can train DIPz; for this job use the dumper's own output."
            )
        if self.model is None and "z" not in layout.jets:
            raise InputError(
                "The stored model needs a layout that names the jets' 'z' and 'sigma'."
            )
        return jet_branches(layout, self._track_fields(layout), source.path)

    def analyse(
        self, chunk: Chunk, layout: Layout, dataset: str, events: Events, entries: Entries
    ) -> None:
        fields, target = self._track_fields(layout), device.get_device(self.settings.device)
        xp = target.xp
        record, counts = read_jets(chunk, layout, self.settings, fields, events.jet_mask)
        entries.counts |= counts
        # This is all that goes to the card.
        names = [name for name in ("pt", "eta", "true_z", "z", "sigma") if name in record.fields]
        jets = Lists.of(record, names, "jets").to(target)
        tracks = Lists.of(split(record.tracks)[1], fields, "tracks").to(target) if fields else None
        weights = xp.asarray(np.stack([events.columns["weight"] * f for f in (1, *events.factors)]))
        sizes = xp.diff(jets.offsets)
        entries.counts |= {
            "jets_selected": len(jets["pt"]),
            "events_with_jets": int((sizes > 0).sum()),
        }

        estimate, median = self._jets(jets, tracks, weights[0].take(parents(jets.offsets)), entries)
        scores = {
            name: self._score(*spec, jets.offsets, estimate) for name, spec in self.scores.items()
        }
        for score in scores.values():
            if (broken := xp.isnan(score)).any():
                cure = "An input is far out of range: check the layout's 'missing' values."
                raise chunk.error("the network's output is not finite", int(broken.argmax()), cure)
        kind, selected = (
            self._classes(jets, sizes, self.role(dataset, layout)),
            xp.asarray(events.selected),
        )
        for variation, weight in enumerate(weights):
            entries.fill("events", weight, variation, kind, where=selected)
        for name, count in zip(
            axes.CLASSES,
            xp.bincount(xp.where(selected, kind, 4), minlength=5).tolist(),
            strict=False,
        ):
            entries.counts[f"events_{name}"] = count
        pileup = xp.asarray(events.columns["pileup"], "f8") if "pileup" in events.columns else None
        compared = dict(scores)
        if median is not None:
            # A median has no error of its own, so this is the χ² of the tightest group.
            compared[self._baseline] = best_groups(
                jets.offsets,
                median,
                xp.full_like(median, 0.2),
                self._signal_jets,
                None,
            )[0]
        fill_scores(self._signal_jets, compared, jets, sizes, kind, weights, pileup, entries)

        if self.trigger:
            scores["trigger"] = self._trigger(chunk, layout, events, record, jets.offsets, estimate)
            for variation, weight in enumerate(weights):
                entries.fill("trigger", weight, variation, kind, scores["trigger"], where=selected)
        if self.settings.save_columns:
            entries.columns = _columns(chunk, events, record, estimate, kind, scores)

    def _jets(
        self, jets: Lists, tracks: Lists | None, weight: Array, entries: Entries
    ) -> tuple[Estimate, Array]:
        """Predict, and fill the jets' histograms. Also returns the best baseline's z, if any."""
        xp = device.module_of(weight)
        simple: Array = ()
        places = {"pt": jets["pt"], "eta": abs(jets["eta"])}
        if self.model is None or tracks is None:
            z, sigma = jets["z"], jets["sigma"]
            estimate = Estimate(z, sigma, xp.ones_like(z)[None], z[None], sigma[None])
        else:
            tracks, not_finite = self.model.inputs.select(tracks)
            entries.counts["tracks_not_finite"] += not_finite
            entries.counts["tracks_selected"] = len(tracks["z"])
            estimate = self.model.estimate(jets.columns, tracks)
            z_error = (
                tracks["z_error"] if "z_error" in tracks.columns else xp.ones_like(tracks["z"])
            )
            simple, hardest = baselines(tracks.offsets, tracks["z"], z_error, tracks["pt"])
            if "true_z" in jets.columns:
                entries.counts |= count_near_truth(jets["true_z"], simple[0], hardest >= 0)
            places["tracks"] = xp.diff(tracks.offsets).astype("f4")
            for name, column in scale_columns(jets["pt"], tracks, hardest).items():
                entries.fill(
                    "input_scales",
                    xp.ones(len(column)),
                    SCALES.index(name),
                    bin_index(axes.SCALE_EDGES, column),
                )
        entries.fill("jet_z", weight, bin_index(axes.Z_EDGES, estimate.z))
        entries.fill("jet_sigma", weight, bin_index(axes.ERROR_EDGES, estimate.sigma))
        if "true_z" in jets.columns:
            fill_errors(jets["true_z"], estimate, simple, places, weight, entries)
        return estimate, simple[-1] if len(simple) else None

    def _score(self, kind: str, n: int, m: int | None, offsets: Array, estimate: Estimate) -> Array:
        if kind == "mlpl":
            return best_groups(offsets, estimate.z, estimate.sigma, n, m)[0]
        return log_odds(
            offsets,
            evidence(estimate.weights),
            estimate.means,
            estimate.widths,
            n,
            m,
            *self.settings.constants(),
        )

    def _classes(self, jets: Lists, sizes: Array, role: str | None) -> Array:
        xp, needed = device.module_of(sizes), self._signal_jets
        if role is None and "true_z" in jets.columns:
            kind = xp.where(
                most_equal(jets.offsets, jets["true_z"]) >= needed, axes.SIGNAL, axes.BACKGROUND
            )
        else:
            kind = axes.CLASSES.index(role or "unlabelled")
        return xp.where(sizes >= needed, kind, axes.FEW_JETS)

    def _trigger(
        self,
        chunk: Chunk,
        layout: Layout,
        events: Events,
        record: Any,
        offsets: Array,
        estimate: Estimate,
    ) -> Array:
        assert self.trigger
        jets = Lists(offsets, {"z": estimate.z, "sigma": estimate.sigma})
        if self.trigger.m:
            pool, _ = read_jets(chunk, layout, self.trigger.pool, None, events.jet_mask)
            own, hardest = (
                Lists.of(x, ["index"], "jets") for x in (record, pool[:, : self.trigger.m])
            )
            keys = (parents(x.offsets) << 32 | x["index"] for x in (own, hardest))
            jets = jets.select(device.module_of(offsets).asarray(np.isin(*keys)))
        return (
            best_groups(jets.offsets, jets["z"], jets["sigma"], self.trigger.n, None)[0]
            >= self.trigger.cut
        )


def _columns(
    chunk: Chunk,
    events: Events,
    record: Any,
    estimate: Estimate,
    kind: Array,
    scores: Mapping[str, Array],
) -> dict[str, Any]:
    jets = Lists.of(
        record, [name for name in ("index", "pt", "eta", "true_z") if name in record.fields], "jets"
    )
    unknown = np.full(len(jets["pt"]), np.nan, np.float32)
    per_jet = {"true_z": unknown, **jets.columns, "z": estimate.z, "sigma": estimate.sigma}
    entry = np.arange(len(chunk)) + chunk.first_entry
    numbers = events.columns.get("event", entry)
    return {
        "entry": entry,
        "event": numbers.astype(np.uint64),
        "weight": events.columns["weight"],
        "selected": events.selected,
        "class": pa.DictionaryArray.from_arrays(
            device.to_host(kind).astype(np.int32), axes.CLASSES
        ),
        **{
            f"jet_{k}": pa.LargeListArray.from_arrays(jets.offsets, device.to_host(x))
            for k, x in per_jet.items()
        },
        **{name: device.to_host(score) for name, score in scores.items()},
    }
