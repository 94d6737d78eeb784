"""What the pile-up job works out for a chunk, and the columns that it saves of that."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from jetsieve.kernels.arrays import Array, Floats, Integers, Mask
from jetsieve.kernels.counts import Count
from jetsieve.kernels.device import store_soon, to_host
from jetsieve.kernels.jagged import Lists
from jetsieve.models.protocols import Estimate
from jetsieve.processors.loaded import Loaded
from jetsieve.processors.pileup_histograms import CLASSES
from jetsieve.processors.sums import Weights


@dataclass(frozen=True)
class TrackSummary:
    """What each jet's selected tracks say without a network."""

    baselines: Floats
    """(BASELINES, jets): estimates of z, in mm."""
    multiplicity: Floats
    scales: Mapping[str, Floats]
    """The sizes by which wrong units show. They mean nothing for a jet without tracks."""

    def take(self, jets: Integers) -> "TrackSummary":
        baselines = np.stack([estimate.take(jets) for estimate in self.baselines])
        scales = {name: column.take(jets) for name, column in self.scales.items()}
        return TrackSummary(baselines, self.multiplicity.take(jets), scales)


@dataclass(frozen=True)
class PileupEvaluation:
    """The arrays are on the device, and have an entry for each event unless they say otherwise."""

    loaded: Loaded
    counts: Mapping[str, Count]
    weights: Weights
    selected: Mask
    pileup: Floats | None
    event_class: Integers
    """An index into `CLASSES`."""
    jets: Lists
    """The selected ones, in falling pT."""
    estimate: Estimate
    """For each of those jets."""
    tracks: TrackSummary | None
    """None if the jets' z was stored in the file."""
    scores: Mapping[str, Floats]
    """By discriminant; -inf for an event with too few jets."""
    baseline_scores: Mapping[str, Floats]
    passes_trigger: Mask | None

    def rows(self) -> dict[str, Any]:
        """A row for each event that was read."""
        events, jets = self.loaded.events, self.jets
        entry = np.arange(len(self.loaded.chunk)) + self.loaded.chunk.first_entry
        per_jet: dict[str, Array] = {
            "true_z": jets.columns.get("true_z", np.full_like(jets["pt"], np.nan)),
            **{name: jets[name] for name in ("index", "pt", "eta")},
            "z": self.estimate.z,
            "sigma": self.estimate.sigma,
        }
        store_soon(*per_jet.values(), self.event_class)
        classes = to_host(self.event_class).astype(np.int32)
        rows = {
            "entry": entry,
            "event": events.get("event", entry).astype(np.uint64),
            "weight": events["weight"],
            "selected": self.loaded.selected,
            "class": pa.DictionaryArray.from_arrays(classes, CLASSES),
        }
        offsets = to_host(jets.offsets)
        for name, column in per_jet.items():
            rows[f"jet_{name}"] = pa.LargeListArray.from_arrays(offsets, to_host(column))
        rows |= {name: to_host(score) for name, score in self.scores.items()}
        if self.passes_trigger is not None:
            rows["trigger"] = to_host(self.passes_trigger)
        return rows
