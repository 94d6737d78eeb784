"""What the pile-up job works out for a chunk, and the columns that it saves of that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from jetsieve.kernels.arrays import Array, Floats, Integers, Mask
from jetsieve.kernels.association import Associated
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
    hardest_deta: Floats
    """Δη of the hardest track from the jet, or 0 if the file has none."""
    scales: Mapping[str, Floats]
    """The sizes by which wrong units show. They mean nothing for a jet without tracks."""

    def take(self, jets: Integers) -> "TrackSummary":
        baselines = np.stack([estimate.take(jets) for estimate in self.baselines])
        scales = {name: column.take(jets) for name, column in self.scales.items()}
        multiplicity, deta = self.multiplicity.take(jets), self.hardest_deta.take(jets)
        return TrackSummary(baselines, multiplicity, deta, scales)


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
    associated: Associated | None
    jet_class: Integers
    """An index into `JET_CLASSES`."""
    scan: Mapping[tuple[str, int], Floats]
    """The scores by method and by the number of the threshold."""
    decisions: Sequence[Mask]
    """Of each cut, and last of the trigger."""
    reference_pt: Sequence[Floats]
    """For each of those, that of the n-th reference jet; or none, if the file has no such jets."""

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
        if self.associated:
            per_jet["association"] = self.associated.probability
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
        if self.associated:
            rows["vertex_z"] = to_host(self.associated.vertex)
        if self.passes_trigger is not None:
            rows["trigger"] = to_host(self.passes_trigger)
        return rows
