"""The neural taggers. They share one classifier, and scoring it needs no PyTorch."""

from typing import Any, TypeVar

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from scipy.special import expit

from jetsieve.errors import require_extra
from jetsieve.kernels import device as devices
from jetsieve.kernels.compile import Array
from jetsieve.kernels.dense import Layer, forward
from jetsieve.kernels.device import Device
from jetsieve.kernels.substructure import VARIABLES
from jetsieve.models import storage
from jetsieve.models.taggers.base import Sample, Tagger, TaggerSettings
from jetsieve.models.taggers.table import Columns
from jetsieve.models.taggers.weights import Weighting

LOG_FLOOR = 1e-6
"""An input is raised to this before its logarithm is taken."""


class NNSettings(TaggerSettings):
    inputs: tuple[str, ...] = Field(VARIABLES, min_length=1)
    logarithms: tuple[str, ...] = ()
    """The inputs of which the network sees the logarithm."""
    layers: tuple[PositiveInt, ...] = (64, 64, 64)
    """Each is a batch norm and then this many ReLU units."""
    weighting: Weighting = "flat_pt"
    use_weights: bool = True
    """Train with the jets' own weights. Without, all of positive weight start out alike."""
    learning_rate: PositiveFloat = 0.01
    batch_size: PositiveInt | None = None
    """By default a fiftieth of the sample, up to the paper's 8,192."""
    epochs: PositiveInt | None = None
    """By default one for each 10,000 jets, from 20 up to the paper's 200."""
    seed: NonNegativeInt = 0
    device: Device = "auto"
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

    @property
    def title(self) -> str:
        strength = getattr(self.settings, "strength", None)
        return type(self).__name__ + ("" if strength is None else f" (λ = {strength:g})")

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.settings.inputs

    @property
    def fit_inputs(self) -> tuple[str, ...]:
        plain = self.method == "nn" and self.settings.weighting != "planed"
        return self.inputs if plain else (*self.inputs, self.settings.mass)

    @property
    def layers(self) -> list[Layer]:
        return storage.layers_from_arrays("classifier", self.arrays)

    def features(self, columns: Columns) -> Array:
        """(inputs, jets) in float32."""
        x = np.stack([columns[name].astype(np.float32, copy=False) for name in self.inputs])
        for row, name in zip(x, self.inputs, strict=True):
            if name in self.settings.logarithms:
                np.log(np.maximum(row, LOG_FLOOR), out=row)
        return x

    def _fit(self, sample: Sample) -> None:
        require_extra("train", "torch")
        from jetsieve.models.taggers.neural_training import train_classifier

        layers, record = train_classifier(self, sample)
        self.arrays |= storage.layers_to_arrays("classifier", layers)
        self.training |= record

    def logit(self, columns: Columns, device: Device = "cpu") -> Array:
        xp: Any = devices.module_for(device)
        return devices.to_host(forward(self.layers, xp.asarray(self.features(columns)))[0])

    def score(self, columns: Columns, device: Device = "cpu") -> Array:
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
