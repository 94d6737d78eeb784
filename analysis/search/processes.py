"""One working point's templates, added up by process."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jetsieve.analysis.variations import sources
from jetsieve.errors import InputError
from jetsieve.execution.result import Result, require_result
from jetsieve.kernels.arrays import Floats
from jetsieve.processors.decorrelation_histograms import BACKGROUND, SIGNAL, UNLABELLED
from jetsieve.processors.histograms import choose
from jetsieve.processors.templates import PASS, TEMPLATES, working_point


@dataclass(frozen=True)
class Process:
    """Each array is (region, pT, mass)."""

    name: str
    nominal: Floats
    variance: Floats
    """From the size of the simulation."""
    variations: dict[str, tuple[Floats, Floats]]
    """Up and down, for each source that changes anything."""

    @classmethod
    def of(cls, name: str, sums: Floats, labels: tuple[str, ...]) -> Self:
        """Take (variation, region, pT, mass, 2) sums. A source with one side is mirrored."""
        value = dict(zip(labels, sums[..., 0], strict=True))
        nominal, variations = sums[0, ..., 0], {}
        for source, sides in sources(labels).items():
            mirrored = 2 * nominal - value[next(iter(sides.values()))]
            up, down = (value[sides[x]] if x in sides else mirrored for x in ("up", "down"))
            if not np.allclose([up, down], nominal, rtol=1e-9, atol=0):
                variations[source] = up, down
        return cls(name, nominal, sums[0, ..., 1], variations)

    def scaled(self, factor: float) -> Self:
        variations = {k: (factor * up, factor * down) for k, (up, down) in self.variations.items()}
        return replace(
            self,
            nominal=factor * self.nominal,
            variance=factor**2 * self.variance,
            variations=variations,
        )


@dataclass(frozen=True)
class Processes:
    tagger: str
    working_point: str
    pt_edges: Floats
    mass_edges: Floats
    signals: dict[str, Process]
    backgrounds: dict[str, Process]
    members: dict[str, list[str]]
    """The datasets of each process."""
    data: Floats | None
    """(region, pT, mass). A blind pass region has NaN."""
    unused: list[str]
    """Simulated datasets that are neither signal nor background."""


def choose_tagger(result: Result, tagger: str | None) -> str:
    """Return the tagger that was named, or the only one with templates."""
    known = require_result(result, "decorrelation").templates.taggers
    if not known or (tagger in result.settings["taggers"] and tagger not in known):
        raise InputError(
            f"The result has no templates{f' of {tagger}' if tagger else ''}. Run again with "
            "--background-efficiency, --pt-bins or --mass-bins."
        )
    if tagger is None and len(known) > 1:
        raise InputError(f"Say with --tagger which is meant: {', '.join(known)}.")
    return choose("tagger", tagger, known)[0]


def choose_point(result: Result, efficiency: float | str | None) -> str:
    """Return the label of the working point that was named, or of the run's first."""
    known = require_result(result, "decorrelation").templates.working_points
    if not known:
        raise InputError("This result has no working points. Run it again with this version.")
    label = working_point(efficiency) if isinstance(efficiency, float) else efficiency
    return choose("working point", None if label is None else str(label), known)[0]


def read_processes(result: Result, tagger: str | None, efficiency: float | str | None) -> Processes:
    """Return the scaled templates within the bins' edges."""
    tagger, point = choose_tagger(result, tagger), choose_point(result, efficiency)
    if point not in result.templates.cuts(tagger):
        raise InputError(
            f"{tagger} has no cut that keeps about {point} of the background. Choose another "
            "working point, or run with more background."
        )
    binning = result.binning(f"{tagger}:{TEMPLATES}")
    signals, backgrounds, data = {}, {}, None
    for name, datasets in result.processes.items():
        total = 0 * result.templates.read(tagger, datasets[0], point)[..., 1:-1, 1:-1, :]
        for dataset in datasets:
            own = result.templates.read(tagger, dataset, point)[..., 1:-1, 1:-1, :]
            total += own
            if dataset in result.collision_data:
                data = own[0, UNLABELLED, ..., 0] + (0 if data is None else data)
        has_signal, has_background = (
            any(result.counts[x][f"jets_{kind}"] for x in datasets)
            for kind in ("signal", "background")
        )
        if has_signal:
            signals[name] = Process.of(name, total[:, SIGNAL], binning.variations)
        if has_background:
            # Labels can put both classes in one dataset.
            own_name = f"{name}_background" if has_signal else name
            backgrounds[name] = Process.of(own_name, total[:, BACKGROUND], binning.variations)
    if data is not None and result.blinded:
        data[PASS] = np.nan
    edges = binning.bins("pt").edges, binning.bins("mass").edges
    unused = [x for x in result.members("unlabelled") if x not in result.collision_data]
    return Processes(tagger, point, *edges, signals, backgrounds, result.processes, data, unused)
