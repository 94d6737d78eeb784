"""The neural taggers. They share one classifier, and scoring it needs no PyTorch."""

from typing import Any, TypeVar

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from scipy.special import expit

from jetsieve.errors import require_extra
from jetsieve.kernels import device as devices
from jetsieve.kernels.compile import Array
from jetsieve.kernels.deep_sets import DeepSets
from jetsieve.kernels.dense import Layer, forward
from jetsieve.kernels.device import DeviceName
from jetsieve.kernels.substructure import VARIABLES
from jetsieve.kernels.threads import in_parallel
from jetsieve.models import storage
from jetsieve.models.taggers import constituents
from jetsieve.models.taggers.base import Sample, Tagger, TaggerSettings
from jetsieve.models.taggers.constituents import CONSTITUENTS
from jetsieve.models.taggers.table import Columns
from jetsieve.models.taggers.weights import Weighting

BLOCK_JETS = 2_000
"""Constituents are taken for this many jets at a time, so that they stay in the cache."""
LOG_FLOOR = 1e-6
"""An input is raised to this before its logarithm is taken."""


class NNSettings(TaggerSettings):
    inputs: tuple[str, ...] = Field(VARIABLES, min_length=1)
    """Columns of the table. With `constituents`, the network also sees the jet's pT."""
    constituent_layers: tuple[PositiveInt, ...] = Field((32, 32), min_length=1)
    """The ReLU layers that each constituent goes through, before they are summed."""
    logarithms: tuple[str, ...] = ()
    """The inputs of which the network sees the logarithm."""
    layers: tuple[PositiveInt, ...] = (64, 64, 64)
    """Each is a batch norm and then this many ReLU units."""
    weighting: Weighting = "flat_pt"
    use_weights: bool = True
    """Train with the jets' own weights. Without, all of positive weight start out alike."""
    learning_rate: PositiveFloat = 0.01
    batch_size: PositiveInt | None = None
    """By default a fiftieth of the sample, up to the paper's 8,192, or 512 with constituents."""
    epochs: PositiveInt | None = None
    """By default one for each 10,000 jets, from 20 up to the paper's 200; 16 with constituents."""
    seed: NonNegativeInt = 0
    device: DeviceName = "auto"
    """Where to train."""


class ANNSettings(NNSettings):
    strength: NonNegativeFloat = 10.0
    """λ, the weight of the adversary's loss."""
    adversary_units: PositiveInt = 64
    gaussians: PositiveInt = 20


class DisCoSettings(NNSettings):
    strength: NonNegativeFloat = 20.0
    """λ, the weight of the squared distance correlation."""


class MoDeSettings(NNSettings):
    strength: NonNegativeFloat = 30.0
    """λ, the weight of the mean squared departure of the distributions."""
    order: int = Field(0, ge=0, le=2)
    """Of the Legendre polynomials in mass by which the efficiency may vary."""


class PlaningSettings(NNSettings):
    weighting: Weighting = "planed"


N = TypeVar("N", bound=NNSettings)


class Neural(Tagger[N]):
    fewest = (100, 100)
    reads_constituents = True

    @property
    def title(self) -> str:
        strength = getattr(self.settings, "strength", None)
        return type(self).__name__ + ("" if strength is None else f" (λ = {strength:g})")

    @property
    def inputs(self) -> tuple[str, ...]:
        named = self.settings.inputs
        return tuple(dict.fromkeys((*named, self.settings.pt))) if CONSTITUENTS in named else named

    @property
    def jet_inputs(self) -> list[str]:
        return [name for name in self.inputs if name != CONSTITUENTS]

    @property
    def fit_inputs(self) -> tuple[str, ...]:
        plain = self.method == "nn" and self.settings.weighting != "planed"
        return self.inputs if plain else (*self.inputs, self.settings.mass)

    @property
    def layers(self) -> list[Layer]:
        return storage.layers_from_arrays("classifier", self.arrays)

    @property
    def constituent_layers(self) -> list[Layer]:
        return storage.layers_from_arrays(CONSTITUENTS, self.arrays)

    def constituent_features(self, columns: Columns, jets: slice) -> tuple[Array, Array]:
        return constituents.features(columns[CONSTITUENTS][jets], columns[self.settings.pt][jets])

    def features(self, columns: Columns) -> Array:
        """(jet inputs, jets) in float32."""
        x = np.stack([columns[name].astype(np.float32, copy=False) for name in self.jet_inputs])
        for row, name in zip(x, self.jet_inputs, strict=True):
            if name in self.settings.logarithms:
                np.log(np.maximum(row, LOG_FLOOR), out=row)
        return x

    def _fit(self, sample: Sample) -> None:
        require_extra("train", "torch")
        from jetsieve.models.taggers.neural_training import train_classifier

        stacks, record = train_classifier(self, sample)
        for name, layers in stacks.items():
            self.arrays |= storage.layers_to_arrays(name, layers)
        self.training |= record

    def logit(self, columns: Columns, device: DeviceName = "cpu") -> Array:
        xp: Any = devices.get_device(device).xp
        x = self.features(columns)
        if CONSTITUENTS not in self.inputs:
            return devices.to_host(forward(self.layers, xp.asarray(x))[0])
        network, logit = DeepSets(self.constituent_layers, [], self.layers), np.empty_like(x[0])

        def fill(start: int, stop: int) -> None:
            for first in range(start, stop, BLOCK_JETS):
                jets = slice(first, min(first + BLOCK_JETS, stop))
                own = np.ascontiguousarray(x[:, jets]), *self.constituent_features(columns, jets)
                logit[jets] = network(*own)[0]

        # Making the inputs costs more than the network, so a card would gain nothing.
        in_parallel(fill, len(logit), BLOCK_JETS)
        return logit

    def score(self, columns: Columns, device: DeviceName = "cpu") -> Array:
        return expit(self.logit(columns, device))


class NN(Neural[NNSettings]):
    """A plain classifier."""

    method = "nn"
    settings_class = NNSettings


class ANN(Neural[ANNSettings]):
    """A classifier trained against an adversary that infers the mass (arXiv:1611.01046)."""

    method = "ann"
    settings_class = ANNSettings


class DisCo(Neural[DisCoSettings]):
    """A classifier penalised by its distance correlation with the mass (arXiv:2001.05310)."""

    method = "disco"
    settings_class = DisCoSettings


class MoDe(Neural[MoDeSettings]):
    """A classifier whose CDF may vary with mass only as a polynomial (arXiv:2010.09745)."""

    method = "mode"
    settings_class = MoDeSettings


class Planing(Neural[PlaningSettings]):
    """A classifier trained with both classes reweighted to one mass spectrum."""

    method = "planing"
    settings_class = PlaningSettings
