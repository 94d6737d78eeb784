"""Taggers made from one variable: as it is, DDT, and fixed-efficiency k-NN."""

import copy
import functools
from dataclasses import replace
from typing import Any, ClassVar, TypeVar

import numpy as np
import scipy
from pydantic import Field, PositiveFloat, PositiveInt

from jetsieve.errors import InputError
from jetsieve.kernels.arrays import Floats, Mask
from jetsieve.kernels.device import gpu_of
from jetsieve.kernels.neighbours import LEAST_DISTANCE, Neighbours
from jetsieve.models.protocols import JetTagger, as_tagger
from jetsieve.models.taggers.base import BASE_SCORE, Tagger, base_score_of, require_finite
from jetsieve.models.taggers.sample import Sample, covering
from jetsieve.models.taggers.settings import Range, Side, TaggerSettings
from jetsieve.models.taggers.table import Columns
from jetsieve.models.taggers.weights import weighted_quantile
from jetsieve.settings import takes_settings

_TITLES = {"tau21": "τ21", "d2": "D2"}
"""The paper's variables, which two-pronged jets have low by construction."""


class VariableSettings(TaggerSettings):
    variable: str = "tau21"
    """The column that tells signal from background."""
    side: Side | None = None
    """Which side of the variable is signal. If not given, it is measured on the sample."""


V = TypeVar("V", bound=VariableSettings)


class OneVariable(Tagger[V]):
    """A tagger whose score is one column, or a function of it and of mass and pT."""

    _suffix: ClassVar[str] = ""
    base: JetTagger | None = None
    """The tagger whose score takes the place of the column, if any does."""

    def _take_base(self, base: JetTagger | str | None, settings: dict[str, Any]) -> dict[str, Any]:
        """Return the settings, with the variable that `base` stands for."""
        if base is None and not isinstance(settings.get("variable", ""), str):
            base = settings.pop("variable")
        if base is None:
            return settings
        if settings.get("variable", BASE_SCORE) != BASE_SCORE:
            raise InputError("Give a base or a variable, and not both.")
        if isinstance(base, str):
            return settings | {"variable": base}
        self.base = as_tagger("base", copy.copy(base))
        if settings.get("side") not in (None, self.base.signal_side):
            raise InputError("`side` is for a column. A tagger knows its own.")
        return settings | {"variable": BASE_SCORE, "side": self.base.signal_side}

    @property
    def mapped(self) -> tuple[str, ...]:
        """The variable, and the columns that the map takes it by."""
        return self.settings.variable, self.settings.mass, self.settings.pt

    @property
    def inputs(self) -> tuple[str, ...]:
        if self.base is None:
            return self.mapped
        return tuple(dict.fromkeys((*self.base.inputs, *self.mapped[1:])))

    def base_score(self, columns: Columns) -> Floats:
        return base_score_of(self.base, columns)

    def _mapped_columns(self, columns: Columns) -> list[Floats]:
        if self.base is not None and BASE_SCORE not in columns:
            columns = {**columns, BASE_SCORE: self.base_score(columns)}
        return [columns[name] for name in self.mapped]

    def _check_settings(self) -> None:
        if self.base is None:
            super()._check_settings()

    def _prepare(self, sample: Sample) -> Sample:
        """Return the sample with the variable in it, and note which side of that is signal."""
        if self.base is not None:
            score = self.base_score(sample.columns)
            require_finite(self.base, score)
            sample = replace(sample, columns={**sample.columns, BASE_SCORE: score})
        if isinstance(self.base, Tagger):
            self.arrays |= {f"base/{name}": array for name, array in self.base.arrays.items()}
        self._measure_side(sample)
        return sample

    @property
    def signal_side(self) -> Side:
        variable = self.settings.variable
        if self.settings.side:
            return self.settings.side
        if variable in _TITLES:
            return "low"
        if "side" not in self.training:
            raise InputError(
                f"Without signal jets it is not known which side of {variable} is signal. "
                "Say so with side='high' or side='low' (--side)."
            )
        measured: Side = self.training["side"]
        return measured

    @property
    def title(self) -> str:
        variable = self.settings.variable if self.base is None else self.base.title
        return f"{_TITLES.get(variable, variable)} {self._suffix}".strip()

    def _measure_side(self, sample: Sample) -> None:
        if not sample.has_signal:
            return
        x = sample.columns[self.settings.variable]
        rank = np.searchsorted(np.sort(x), x)
        signal = np.average(rank[sample.signal], weights=sample.evaluation[sample.signal])
        background = np.average(rank[~sample.signal], weights=sample.evaluation[~sample.signal])
        self.training["side"] = "high" if signal > background else "low"


class Variable(OneVariable[VariableSettings]):
    """A column as it is, such as τ21 or a score of your own.

    It needs no fit, except to measure a `side` that is not given. Double precision is kept.

    Example:
        >>> js.taggers.Variable(variable="particleNet_WvsQCD", side="high").predict(table)
    """

    method = "variable"
    settings_class = VariableSettings
    needs_fit = False

    @takes_settings(VariableSettings)
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)

    @property
    def mapped(self) -> tuple[str, ...]:
        return (self.settings.variable,)

    def _fit(self, sample: Sample) -> None:
        self._measure_side(sample)

    def compute(self, columns: Columns) -> Floats:
        column = columns[self.settings.variable]
        # Scores crowd at 1, where single precision would tie them.
        return column.astype(np.result_type(column, np.float32))


class DDTSettings(VariableSettings):
    rho_range: Range = (1.5, 4.0)
    """Of ρ_DDT = ln(m² / (pT × 1 GeV)), where the line is fitted."""
    bin_width: PositiveFloat = 0.25
    """Of the bins in ρ_DDT whose means the line is fitted to."""


class DDT(OneVariable[DDTSettings]):
    """The variable less a line in ρ_DDT, fitted to the background's mean (arXiv:1603.00027).

    Example:
        >>> ddt = js.taggers.DDT(variable="tau21").fit(table)
        >>> ddt.slope, ddt.predict(table)
    """

    method = "ddt"
    settings_class = DDTSettings
    fewest = (0, 50)
    maps_kinematics = True
    _suffix = "DDT"

    @takes_settings(DDTSettings)
    def __init__(self, base: JetTagger | str | None = None, **settings: Any) -> None:
        """`base` is the variable's column, or a fitted tagger whose score takes its place."""
        super().__init__(**self._take_base(base, settings))

    @property
    def slope(self) -> float:
        """Of the fitted line."""
        self.require_fitted()
        return float(self.arrays["line"][0])

    def _fit(self, sample: Sample) -> None:
        sample = self._prepare(sample)
        x, mass, pt, weight = sample.background(*self.mapped)
        low, high = self.settings.rho_range
        width = self.settings.bin_width
        rho = np.log(mass.astype(float) ** 2 / pt)
        bins = np.floor((rho - low) / width)
        profile = []
        for k in np.unique(bins):
            inside = bins == k
            total = weight[inside].sum()
            if inside.sum() >= 5 and total > 0:
                mean = weight[inside] @ x[inside] / total
                error = np.linalg.norm(weight[inside] * (x[inside] - mean)) / total
                profile.append((low + (k + 0.5) * width, mean, max(float(error), 1e-9)))
        self.arrays["profile"] = np.array(profile).reshape(-1, 3)
        centres, means, errors = self.arrays["profile"].T
        fitted = (centres > low) & (centres < high)
        if fitted.sum() < 2:
            raise InputError(
                f"DDT needs background jets in at least two bins of ρ_DDT from {low} to {high}, "
                f"and these lie from {rho.min():.1f} to {rho.max():.1f}. Are mass and pT in GeV? "
                "Or set rho_range."
            )
        line = np.polyfit(centres[fitted] - low, means[fitted], 1, w=1 / errors[fitted])
        self.arrays["line"] = line

    def compute(self, columns: Columns) -> Floats:
        x, mass, pt = self._mapped_columns(columns)
        mass = mass.astype(float)
        rho = np.log(mass * mass / pt)
        score: Floats = x - self.slope * (rho - self.settings.rho_range[0])
        return score.astype(np.float32)


class KNNSettings(VariableSettings):
    variable: str = "d2"
    """The column that tells signal from background."""
    efficiency: float | None = Field(None, gt=0, lt=1)
    """The fraction of background that passes. By default, that at 50% signal efficiency."""
    rho_range: Range = (-7.0, -1.0)
    """Of ρ = ln(m² / pT²). Background outside is left out and counted, unless this is not given
    and the jets reach beyond the ranges of mass or pT. Then more cells cover them all."""
    cells: PositiveInt = 20
    """The number of cells along ρ, and along pT."""
    neighbours: PositiveInt = 5
    """k, the number of cells whose cuts are averaged for a jet."""
    min_jets: PositiveInt = 20
    """A cell with no more jets than this is not used."""


@functools.lru_cache(maxsize=16)
def _index_cells(cells: bytes, k: int) -> Neighbours:
    """The index is too large to send with each task, and too slow to build for each."""
    return Neighbours.of(np.frombuffer(cells).reshape(-1, 3), k)


class KNN(OneVariable[KNNSettings]):
    """The variable less the cut that keeps a fixed fraction of background at the jet's ρ and pT.

    The cut is measured in cells, and regressed on the k nearest of them. The score is flat in
    mass at 0, and only there.

    Example:
        >>> passes = js.taggers.KNN(variable="d2", efficiency=0.05).fit(table).predict(table) < 0
    """

    method = "knn"
    settings_class = KNNSettings
    fewest = (0, 100)
    maps_kinematics = True
    _suffix = "k-NN"

    @takes_settings(KNNSettings)
    def __init__(self, base: JetTagger | str | None = None, **settings: Any) -> None:
        """`base` is the variable's column, or a fitted tagger whose score takes its place."""
        super().__init__(**self._take_base(base, settings))

    def unit_square(self, mass: Floats, pt: Floats) -> Floats:
        """Return (jets, 2): ρ and pT, scaled so that their ranges run from 0 to 1."""
        return np.stack(self._scaled(mass, pt)).T

    def _scaled(self, mass: Floats, pt: Floats) -> tuple[Floats, Floats]:
        rho_low, rho_high = self.settings.rho_range
        pt_low, pt_high = self.settings.pt_range
        pt = pt.astype(float)
        rho = 2 * np.log(mass / pt)
        across = (rho - rho_low) / (rho_high - rho_low)
        return across, (pt - pt_low) / (pt_high - pt_low)

    def _fit(self, sample: Sample) -> None:
        sample = self._prepare(sample)
        settings = self.settings
        efficiency = settings.efficiency or self._usual_efficiency(sample)
        self.training["efficiency"] = efficiency
        level = efficiency if self.signal_side == "low" else 1 - efficiency

        x, mass, pt, weight = sample.background(*self.mapped)
        cell = np.floor(self.unit_square(mass, pt) * settings.cells)
        on_grid = self._on_grid(sample, cell)
        occupied, owner = np.unique(cell[on_grid], axis=0, return_inverse=True)
        in_cells = np.flatnonzero(on_grid)[np.argsort(owner, kind="stable")]
        members = np.split(in_cells, np.cumsum(np.bincount(owner))[:-1])
        found = []
        for corner, jets in zip(occupied, members, strict=False):
            if len(jets) > settings.min_jets and weight[jets].sum() > 0:
                centre = (corner + 0.5) / settings.cells
                found.append((*centre, weighted_quantile(x[jets], weight[jets], level)))
        if len(found) < settings.neighbours:
            raise InputError(
                f"k-NN needs {settings.neighbours} cells with over {settings.min_jets} background "
                f"jets, and there are {len(found)}. Give it more jets or fewer cells, and check "
                "pt_range and rho_range."
            )
        self.arrays["cells"] = np.array(found)

    def _usual_efficiency(self, sample: Sample) -> float:
        if not sample.has_signal:
            raise InputError(
                "Without signal jets, k-NN must be told its background `efficiency`, such as 0.16."
            )
        oriented = self.orient(sample.columns[self.settings.variable])
        passing = sample.background_fraction(oriented >= sample.cut(oriented))
        return float(np.clip(passing, 1e-3, 0.999))

    def _on_grid(self, sample: Sample, cell: Floats) -> Mask:
        """Return the background jets that the cells take, and count the others as left out."""
        settings = self.settings
        mass, pt, _ = sample.background(settings.mass, settings.pt)
        ranges = covering(settings.mass_range, mass), covering(settings.pt_range, pt)
        beyond_ranges = ranges != (settings.mass_range, settings.pt_range)
        if beyond_ranges and not settings.is_given("rho_range"):
            return np.ones(len(cell), bool)
        on_grid: Mask = (cell[:, 0] >= 0) & (cell[:, 0] < settings.cells)
        if not on_grid.all():
            self.training["left_out"]["outside_rho_range"] = int(np.count_nonzero(~on_grid))
            used = sample.signal.copy()
            used[~sample.signal] = on_grid
            self._count(sample, used)
        return on_grid

    def cut_at(self, positions: Floats) -> Floats:
        """Return the fitted cut at (jets, 2) places, as from `unit_square`."""
        return self._cut(*np.ascontiguousarray(positions.T, float))

    def _cut(self, x: Floats, y: Floats) -> Floats:
        neighbours = _index_cells(self.arrays["cells"].tobytes(), self.settings.neighbours)
        # A rounded pT can lie midway between two cells, of which either is a k-th nearest. The
        # CPU lets SciPy's tree choose, as scikit-learn would, and a GPU takes the earlier.
        if gpu_of(x):
            return neighbours.regress(x, y)
        cut = neighbours.regress(x, y, ties_as_nan=True)
        tied = np.isnan(cut) & np.isfinite(x + y)
        if tied.any():
            positions = np.stack([x[tied], y[tied]], axis=1)
            cells, ranks = self.arrays["cells"], np.arange(self.settings.neighbours) + 1
            distance, nearest = scipy.spatial.KDTree(cells[:, :2]).query(positions, ranks)
            weights = 1 / np.maximum(distance, LEAST_DISTANCE)
            cut[tied] = np.average(cells[nearest, 2], axis=1, weights=weights)
        return cut

    def compute(self, columns: Columns) -> Floats:
        x, mass, pt = self._mapped_columns(columns)
        return (x - self._cut(*self._scaled(mass, pt))).astype(np.float32)
