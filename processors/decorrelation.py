"""The decorrelation job: score large-radius jets with any taggers, and fill their histograms."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
from pydantic import PositiveFloat

from jetsieve.errors import InputError, ReadError
from jetsieve.inputs.chunk import Chunk
from jetsieve.inputs.columns import Collection, unpack
from jetsieve.inputs.fileset import Dataset, Fileset, resolve
from jetsieve.inputs.jet_table import find_columns, read_table
from jetsieve.inputs.layout import Column, Layout, layout_for
from jetsieve.inputs.pilot import first_sources
from jetsieve.inputs.sources.base import Source
from jetsieve.inputs.sources.nanoevents import NanoEventsSource
from jetsieve.kernels.compile import Array
from jetsieve.kernels.jagged import parents
from jetsieve.models.taggers.analytical import Variable
from jetsieve.models.taggers.base import Kinematics, Range, Side, Tagger, score_edges
from jetsieve.models.taggers.catalogue import SHIPPED_TAGGERS, fed_by, load_folder
from jetsieve.models.taggers.table import usable_rows
from jetsieve.processors import decorrelation_book as axes
from jetsieve.processors.base import Events, Processor, ProcessorSettings
from jetsieve.processors.decorrelation_fills import fill_jets
from jetsieve.processors.tally import Entries, Tally
from jetsieve.processors.user_code import Function

Taggers = str | Path | Mapping[str, Tagger[Any]]
_OWN_COLUMNS = ("dataset", "file", "entry", "jet", "pt", "mass", "label", "weight")
_PILOT_FILES, _PILOT_SLICES, _PILOT_ENTRIES = 3, 4, 5_000
"""The pilot pass reads this many files of each dataset, each in this many places and this far."""


class JetTableSettings(ProcessorSettings, Kinematics):
    max_eta: PositiveFloat = 2.0
    """Jets need an |η| below this, where the file has one."""
    label_column: str = "label"
    """The column with 1 for signal and 0 for background. Without it, use --signal."""


class DecorrelationSettings(JetTableSettings):
    taggers: str | None = None
    """A folder from 'jetsieve train taggers'.

    By default, the shipped ones that the files can feed.
    """
    scores: dict[str, Side] = {}  # noqa: RUF012
    """COLUMN=high or COLUMN=low: also evaluate a score of the files', with its signal side."""
    window: Range = (60.0, 100.0)
    """LOW,HIGH of the mass window for the second ROC curve. It moves to the nearest bin edges."""


class DecorrelationProcessor(Processor):
    """Takes any field of `DecorrelationSettings`. `taggers` may also be a dict of fitted ones.

    Columns and ranges that are not given are those that the taggers were fitted with. `keep` names
    further columns to save. For the other arguments, see `PileupProcessor`.
    """

    job = "decorrelation"
    usual_layout = "table"
    settings: DecorrelationSettings

    def __init__(
        self,
        taggers: Taggers | None = None,
        *,
        layout: str | Path | Layout | None = None,
        select_events: Function | None = None,
        select_jets: Function | None = None,
        variations: Mapping[str, str | Function] | None = None,
        keep: Sequence[str] = (),
        **settings: Any,
    ) -> None:
        self._shipped = taggers is None
        source = SHIPPED_TAGGERS if taggers is None else taggers
        self._offered = dict(source) if isinstance(source, Mapping) else load_folder(source)
        for tagger in self._offered.values():
            tagger.require_fitted()
        fitted_with = [
            tagger.settings.model_dump(include=set(Kinematics.model_fields))
            for tagger in self._offered.values()
        ]
        if fitted_with and all(x == fitted_with[0] for x in fitted_with):
            settings = fitted_with[0] | settings
        super().__init__(
            DecorrelationSettings(**settings), layout, select_events, select_jets, variations
        )
        for name in (*self._offered, *self.settings.scores):
            if name in _OWN_COLUMNS or (
                name in self._offered and name in self.settings.scores and not self._shipped
            ):
                raise InputError(
                    f"A tagger cannot be called {name}, since another column is. Rename it."
                )
        self.keep = tuple(keep)
        self._use(self._offered)

    def _use(self, taggers: Mapping[str, Tagger[Any]]) -> None:
        self.taggers = dict(taggers)
        edges = {
            name: tagger.arrays["edges"] for name, tagger in self.taggers.items() if tagger.arrays
        }
        self.book = axes.decorrelation_book(edges, self.settings, self.variations)

    def pilot(self, fileset: Fileset) -> "DecorrelationProcessor":
        """Look at the files first, as `js.run` does. With `scores`, a coffea Runner needs this."""
        self.prepare(resolve(fileset))
        return self

    def prepare(self, datasets: Mapping[str, Dataset]) -> None:
        """Choose the shipped taggers that all datasets can feed, and bin the users' own scores."""
        usable, scores = dict(self._offered), self.settings.scores
        own = {name: Variable(variable=name, side=side) for name, side in scores.items()}
        if not self._shipped and not own:
            return
        self.taggers, tables = dict(own), []
        for dataset, source, layout in first_sources(
            datasets, self.layout, _PILOT_FILES if own else 1
        ):
            usable = self._fed_by(usable, source, layout)
            last = max(source.entries - _PILOT_ENTRIES, 0)
            for start in np.unique(np.linspace(0, last, _PILOT_SLICES * bool(own), dtype=int)):
                with suppress(ReadError):
                    chunk = Chunk(source, start, min(start + _PILOT_ENTRIES, source.entries))
                    tables.append(self._select(chunk, layout, dataset, None, {})[1])
        for name, tagger in own.items():
            score, kind, weight = (
                np.concatenate([t[k] for t in tables] or [[]]) for k in (name, "class", "weight")
            )
            if not len(score):
                raise InputError(
                    f"No selected jet with a {name} was found to bin it by. Check the selection."
                )
            tagger.arrays["edges"] = score_edges(tagger.orient(score), kind == axes.SIGNAL, weight)
        self._use(usable | own)

    def _fed_by(
        self, taggers: Mapping[str, Tagger[Any]], source: Source, layout: Layout
    ) -> dict[str, Tagger[Any]]:
        if not self._shipped:
            return dict(taggers)
        inputs = {name for tagger in taggers.values() for name in tagger.inputs}
        present = find_columns(source, layout, (self.settings.pt, self.settings.mass), inputs)
        fed = fed_by(taggers, present.keys())
        if not fed and not self.settings.scores:
            raise InputError(
                f"{source.path} can feed none of the shipped taggers, the simplest of which need "
                "tau21 or d2. Name your own score with --scores COLUMN=high, or fit taggers to "
                "your columns."
            )
        return fed

    def process(self, events: ak.Array) -> dict[str, Any]:
        if self.settings.scores.keys() - self.taggers.keys():
            raise InputError(
                "The binning of `scores` must be fixed first: use processor.pilot(fileset)."
            )
        if self._shipped and self.taggers.keys() == self._offered.keys():
            source = NanoEventsSource(events, "the events")
            self._use(
                self._fed_by(
                    self.taggers, source, layout_for(source, self.layout, self.usual_layout)
                )
            )
        return super().process(events)

    def describe(self) -> dict[str, Any]:
        about = {
            name: {
                "method": tagger.method,
                "title": tagger.title,
                "signal_side": tagger.signal_side,
                "cut": tagger.training.get("cut"),
                "digest": tagger.digest,
            }
            for name, tagger in self.taggers.items()
        }
        return super().describe() | {
            "taggers": about,
            "keep": list(self.keep),
            "shipped": self._shipped,
        }

    def fitted_on(self) -> dict[str, str]:
        return {
            k: x
            for tagger in self.taggers.values()
            for k, x in tagger.training.get("files", {}).items()
        }

    def is_simulation(self, layout: Layout) -> bool:
        # A flat table has no generator weights to tell by.
        return not layout.events or super().is_simulation(layout)

    def check(self, dataset: str, tally: Tally) -> None:
        read = tally.counts["jets_read"]
        if read >= 20 and tally.counts["jets_in_other_units"] > 0.9 * read:
            raise InputError(
                f"Nearly all jets of {dataset} have a pT far outside {self.settings.pt_range} GeV. "
                "Is it in MeV or TeV? Give a --layout with the right energy_unit, or set "
                "--pt-range."
            )

    def _needed(self) -> list[str]:
        inputs = (name for tagger in self.taggers.values() for name in tagger.inputs)
        return list(dict.fromkeys([self.settings.pt, self.settings.mass, *inputs, *self.keep]))

    def _columns(self, source: Source, layout: Layout, dataset: str) -> dict[str, Column]:
        label = [self.settings.label_column] * (self.role(dataset, layout) is None)
        asked = self.settings.label_column != "label"
        # A layout's event weight is applied already, and may well be called `weight`.
        weight = ["weight"] * ("weight" not in layout.events or "weight" in layout.large_jets)
        return find_columns(
            source, layout, [*self._needed(), *label * asked], ["eta", "npv", *weight, *label]
        )

    def branches(self, source: Source, layout: Layout, dataset: str) -> list[str]:
        return [
            branch
            for column in self._columns(source, layout, dataset).values()
            for branch in column.branches
        ]

    def _select(
        self, chunk: Chunk, layout: Layout, dataset: str, mask: Any, counts: dict[str, float]
    ) -> tuple[Collection, dict[str, Array]]:
        """Return all jets, and the selected ones' columns with `row`, `class` and `weight`."""
        settings = self.settings
        jets, table = read_table(chunk, layout, self._columns(chunk.source, layout, dataset))
        pt, mass = table[settings.pt], table[settings.mass]
        far = (pt > 10 * settings.pt_range[1]) | (pt < 0.02 * settings.pt_range[0])
        counts |= {"jets_read": len(jets), "jets_in_other_units": int(far.sum())}
        weight = table.setdefault("weight", np.ones(len(jets)))
        if (broken := ~np.isfinite(weight)).any():
            raise chunk.error(
                "a jet's weight is missing or not finite",
                jets.event_of(broken.argmax()),
                "Repair or remove it.",
            )
        if "weight" not in layout.events and not jets.levels:
            counts["sum_weights"] = float(weight.sum())

        keep = np.ones(len(jets), bool)
        left_out = usable_rows(table, [settings.pt, settings.mass], keep)
        cuts = {
            "user_selection": True
            if mask is None
            else jets.fit("the selection", *unpack(ak.Array(mask), "the selection")),
            "pt": (pt > settings.pt_range[0]) & (pt < settings.pt_range[1]),
            "eta": np.abs(table["eta"]) < settings.max_eta if "eta" in table else True,
            "mass": (mass > settings.mass_range[0]) & (mass < settings.mass_range[1]),
        }
        for reason, passing in cuts.items():
            left_out[reason] = int(np.count_nonzero(keep)) - int(
                np.count_nonzero(keep := keep & passing)
            )
        # Every tagger is judged on the same jets.
        left_out |= usable_rows(table, self._needed(), keep)
        counts |= {f"jets_left_out_{reason}": count for reason, count in left_out.items()}

        rows = np.flatnonzero(keep)
        table = {name: column[rows] for name, column in table.items()} | {"row": rows}
        role, label = self.role(dataset, layout), table.get(settings.label_column)
        if role or label is None:
            return jets, table | {
                "class": np.full(len(rows), axes.CLASSES.index(role or "unlabelled"))
            }
        if (odd := (label != 0) & (label != 1)).any():
            problem = f"a jet has the label {label[odd.argmax()]:g}"
            raise chunk.error(
                problem, jets.event_of(rows[odd.argmax()]), "Use 1 for signal and 0 for background."
            )
        return jets, table | {"class": np.where(label == 1, axes.SIGNAL, axes.BACKGROUND)}

    def analyse(
        self, chunk: Chunk, layout: Layout, dataset: str, events: Events, entries: Entries
    ) -> None:
        settings = self.settings
        jets, table = self._select(chunk, layout, dataset, events.jet_mask, entries.counts)
        event, kind = parents(jets.offsets).take(table["row"]), table["class"]
        nominal = events.columns["weight"].take(event) * table["weight"]
        weights = [nominal, *(nominal * factor.take(event) for factor in events.factors)]
        entries.counts |= {
            f"jets_{name}": int(np.count_nonzero(kind == k)) for k, name in enumerate(axes.CLASSES)
        }
        scores = {
            name: tagger.score(table, settings.device) for name, tagger in self.taggers.items()
        }
        for name, score in scores.items():
            if (broken := ~np.isfinite(score)).any():
                raise chunk.error(
                    f"{name} gave no finite score",
                    int(event[broken.argmax()]),
                    "One of its inputs is far out of range.",
                )
        fill_jets(self.taggers, settings, settings.window, table, scores, weights, entries)
        if settings.save_columns:
            entries.columns = {
                "entry": event + chunk.first_entry,
                "jet": table["row"] - jets.offsets.take(event),
                "pt": table[settings.pt],
                "mass": table[settings.mass],
                "label": np.array([0, -1, 1], np.int8).take(kind),
                "weight": nominal,
                **{name: _for_arrow(table[name]) for name in self.keep if name not in _OWN_COLUMNS},
                **scores,
            }


def _for_arrow(column: Array) -> Array:
    return ak.to_arrow(column, extensionarray=False) if isinstance(column, ak.Array) else column
