"""Taggers made from one variable: as it is, DDT, and fixed-efficiency k-NN."""

from typing import TypeVar

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt
from scipy.spatial import KDTree

from jetsieve.errors import InputError
from jetsieve.kernels.compile import Array
from jetsieve.kernels.cone import group_by_owner
from jetsieve.kernels.device import DeviceName
from jetsieve.kernels.threads import available_cores
from jetsieve.models.taggers.base import Range, Sample, Side, Tagger, TaggerSettings
from jetsieve.models.taggers.table import Columns
from jetsieve.models.taggers.weights import weighted_quantile

_TITLES = {"tau21": "τ21", "d2": "D2"}
"""The paper's variables, which two-pronged jets have low by construction."""


class VariableSettings(TaggerSettings):
    variable: str = "tau21"
    side: Side | None = None
    """Which side of the variable is signal. If not given, it is measured on the sample."""


V = TypeVar("V", bound=VariableSettings)


class OneVariable(Tagger[V]):
    @property
    def inputs(self) -> tuple[str, ...]:
        return self.settings.variable, self.settings.mass, self.settings.pt

    @property
    def variable_side(self) -> Side:
        settings = self.settings
        side: Side | None = settings.side or (
            "low" if settings.variable in _TITLES else self.training.get("side")
        )
        if side is None:
            raise InputError(
                f"Without signal jets it is not known which side of {settings.variable} is signal. "
                "Say so with side='high' or side='low' (--side)."
            )
        return side

    @property
    def signal_side(self) -> Side:
        return self.variable_side

    @property
    def title(self) -> str:
        return (
            f"{_TITLES.get(self.settings.variable, self.settings.variable)} {self._suffix}".strip()
        )

    _suffix = ""

    def _measure_side(self, sample: Sample) -> None:
        if sample.evaluation[sample.signal].sum() > 0:
            x = sample.columns[self.settings.variable]
            rank: Array = np.searchsorted(np.sort(x), x)
            signal, background = (
                np.average(rank[m], weights=sample.evaluation[m])
                for m in (sample.signal, ~sample.signal)
            )
            self.training["side"] = "high" if signal > background else "low"


class Variable(OneVariable[VariableSettings]):
    """A column as it is, such as τ21 or D2. Fitting only finds its working point."""

    method = "variable"
    settings_class = VariableSettings
    needs_fit = False

    @property
    def inputs(self) -> tuple[str, ...]:
        return (self.settings.variable,)

    def _fit(self, sample: Sample) -> None:
        self._measure_side(sample)

    def score(self, columns: Columns, device: DeviceName = "cpu") -> Array:
        column = columns[self.settings.variable]
        # Scores crowd at 1, where single precision would tie them.
        return column.astype(np.result_type(column, np.float32))


class DDTSettings(VariableSettings):
    rho_range: Range = (1.5, 4.0)
    """Of ln(m² / (pT × 1 GeV)), where the line is fitted."""
    bin_width: PositiveFloat = 0.25


class DDT(OneVariable[DDTSettings]):
    """The variable less a line in ρ_DDT, fitted to the background's mean (arXiv:1603.00027)."""

    method = "ddt"
    settings_class = DDTSettings
    fewest = (0, 50)
    _suffix = "DDT"

    def _fit(self, sample: Sample) -> None:
        self._measure_side(sample)
        x, mass, pt, weight = sample.background(*self.inputs)
        (low, high), width = self.settings.rho_range, self.settings.bin_width
        rho = np.log(mass.astype(float) ** 2 / pt)
        bins, profile = np.floor((rho - low) / width), []
        for k in np.unique(bins):
            inside = bins == k
            if inside.sum() >= 5 and (total := weight[inside].sum()) > 0:
                mean = weight[inside] @ x[inside] / total
                error = np.linalg.norm(weight[inside] * (x[inside] - mean)) / total
                profile.append((low + (k + 0.5) * width, mean, max(error, 1e-9)))
        self.arrays["profile"] = np.array(profile).reshape(-1, 3)
        centre, mean, error = self.arrays["profile"].T
        fitted = (centre > low) & (centre < high)
        if fitted.sum() < 2:
            raise InputError(
                f"DDT needs background jets in at least two bins of ρ_DDT from {low} to {high}, "
                f"and these lie from {rho.min():.1f} to {rho.max():.1f}. Are mass and pT in GeV? "
                "Or set rho_range."
            )
        self.arrays["line"] = np.polyfit(centre[fitted] - low, mean[fitted], 1, w=1 / error[fitted])

    @property
    def slope(self) -> float:
        return float(self.arrays["line"][0])

    def score(self, columns: Columns, device: DeviceName = "cpu") -> Array:
        x, mass, pt = (columns[name].astype(float) for name in self.inputs)
        return (x - self.slope * (np.log(mass * mass / pt) - self.settings.rho_range[0])).astype(
            np.float32
        )


class KNNSettings(VariableSettings):
    variable: str = "d2"
    efficiency: float | None = Field(None, gt=0, lt=1)
    """The share of background that passes. By default, that at 50% signal efficiency."""
    rho_range: Range = (-7.0, -1.0)
    """Of ln(m² / pT²)."""
    cells: PositiveInt = 20
    """Along ρ and along pT."""
    neighbours: PositiveInt = 5
    min_jets: PositiveInt = 20
    """A cell with no more jets than this is not used."""


class KNN(OneVariable[KNNSettings]):
    """The variable less the cut that keeps a fixed share of background at the jet's ρ and pT."""

    method = "knn"
    settings_class = KNNSettings
    fewest = (0, 100)
    _suffix = "k-NN"

    def unit_square(self, mass: Array, pt: Array) -> Array:
        ranges = np.array([self.settings.rho_range, self.settings.pt_range])
        place = np.stack([2 * np.log(mass.astype(float) / pt), pt], axis=1)
        return (place - ranges[:, 0]) / (ranges[:, 1] - ranges[:, 0])

    def _fit(self, sample: Sample) -> None:
        self._measure_side(sample)
        settings, efficiency = self.settings, self.settings.efficiency
        if efficiency is None:
            if sample.evaluation[sample.signal].sum() <= 0:
                raise InputError(
                    "Without signal jets, k-NN must be told its background `efficiency`, such "
                    "as 0.16."
                )
            oriented = self.orient(sample.columns[settings.variable])
            efficiency = float(
                np.clip(sample.background_share(oriented >= sample.cut(oriented)), 1e-3, 0.999)
            )
        self.training["efficiency"] = efficiency
        x, mass, pt, weight = sample.background(*self.inputs)
        cell = np.floor(self.unit_square(mass, pt) * settings.cells).astype(int)
        on_grid = ((cell >= 0) & (cell < settings.cells)).all(axis=1)
        offsets, index = group_by_owner(
            np.where(on_grid, cell @ [settings.cells, 1], -1), settings.cells**2
        )
        level, found = efficiency if self.signal_side == "low" else 1 - efficiency, []
        for number, jets in enumerate(np.split(index, offsets[1:-1])):
            if len(jets) > settings.min_jets and weight[jets].sum() > 0:
                centre = (np.array(divmod(number, settings.cells)) + 0.5) / settings.cells
                found.append((*centre, weighted_quantile(x[jets], weight[jets], level)))
        if len(found) < settings.neighbours:
            raise InputError(
                f"k-NN needs {settings.neighbours} cells with over {settings.min_jets} background "
                f"jets, and there are {len(found)}. Give it more jets or fewer cells, and check "
                "pt_range and rho_range."
            )
        self.arrays["cells"] = np.array(found)

    def cut_at(self, places: Array) -> Array:
        """The fitted cut at (jets, 2) points of the unit square."""
        cells, k = self.arrays["cells"], list(range(1, self.settings.neighbours + 1))
        workers = available_cores() if len(places) > 20_000 else 1
        distance, nearest = KDTree(cells[:, :2]).query(places, k, workers=workers)
        closeness = 1 / np.maximum(distance, 1e-12)
        return (closeness * cells[nearest, 2]).sum(axis=1) / closeness.sum(axis=1)

    def score(self, columns: Columns, device: DeviceName = "cpu") -> Array:
        x, mass, pt = (columns[name] for name in self.inputs)
        return (x - self.cut_at(self.unit_square(mass, pt))).astype(np.float32)
