"""The neural taggers. They share one classifier, and scoring it needs no PyTorch."""

from typing import Any, TypeVar

import numpy as np

from jetsieve.errors import InputError, require_extra
from jetsieve.kernels.arrays import Floats
from jetsieve.kernels.deep_sets import DeepSets
from jetsieve.kernels.dense import DenseStack
from jetsieve.kernels.device import gpu_of
from jetsieve.kernels.layers import Layer
from jetsieve.kernels.special import logistic
from jetsieve.kernels.threads import in_parallel
from jetsieve.models import storage
from jetsieve.models.taggers.base import Tagger
from jetsieve.models.taggers.constituents import CONSTITUENTS
from jetsieve.models.taggers.neural_inputs import BLOCK_JETS, NetworkInputs
from jetsieve.models.taggers.neural_settings import (
    ANNSettings,
    DisCoSettings,
    MoDeSettings,
    NNSettings,
    PlaningSettings,
)
from jetsieve.models.taggers.sample import Sample
from jetsieve.models.taggers.table import Columns
from jetsieve.settings import takes_settings

N = TypeVar("N", bound=NNSettings)


class Neural(Tagger[N]):
    """A dense network on a jet's columns, and optionally on a sum over its constituents."""

    fewest = (100, 100)
    reads_constituents = True

    @property
    def title(self) -> str:
        strength = getattr(self.settings, "strength", None)
        name = type(self).__name__
        return name if strength is None else f"{name} (λ = {strength:g})"

    @property
    def network_inputs(self) -> NetworkInputs:
        """How the columns become the network's inputs."""
        return NetworkInputs(self.settings)

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.network_inputs.names

    @property
    def fit_inputs(self) -> tuple[str, ...]:
        if self.method == "nn" and self.settings.weighting != "planed":
            return self.inputs
        return *self.inputs, self.settings.mass

    @property
    def layers(self) -> list[Layer]:
        """The fitted layers that give the logit."""
        return storage.layers_from_arrays("classifier", self.arrays)

    @property
    def constituent_layers(self) -> list[Layer]:
        """The fitted layers that each constituent goes through."""
        return storage.layers_from_arrays(CONSTITUENTS, self.arrays)

    def _check_settings(self) -> None:
        super()._check_settings()
        inputs = self.network_inputs
        if unread := [name for name in self.settings.logarithms if name not in inputs.jet_names]:
            raise InputError(
                f"'{unread[0]}' is among the logarithms, and no input with one number for each "
                f"jet. Choose from {', '.join(inputs.jet_names)}."
            )
        if self.settings.is_changed("constituent_layers") and not inputs.has_constituents:
            raise InputError(
                f"constituent_layers needs '{CONSTITUENTS}' as an input. Give both, or neither."
            )

    def _fit(self, sample: Sample) -> None:
        require_extra("train", "torch")
        from jetsieve.models.taggers.neural_training import train_classifier

        sample.require_pt_for_weighting(self.settings)
        stacks, record = train_classifier(self.settings, sample)
        for name, layers in stacks.items():
            self.arrays |= storage.layers_to_arrays(name, layers)
        self.training |= record

    def _dense_stack(self) -> DenseStack:
        return DenseStack(self.layers)

    def _deep_sets(self) -> DeepSets:
        return DeepSets(self.constituent_layers, [], self.layers)

    def logit(self, columns: Columns) -> Floats:
        """Return the (jets,) outputs before the sigmoid, on the device that holds the columns."""
        inputs = self.network_inputs
        x = inputs.of_jets(columns)
        if not inputs.has_constituents:
            return self._once(self._dense_stack)(x)
        network = self._once(self._deep_sets)
        if gpu_of(x[0]):
            logit: Floats = network(np.stack(x), *inputs.of_constituents(columns))[0]
            return logit
        logit = np.empty(len(x[0]), np.float32)

        def fill(start: int, stop: int) -> None:
            for first in range(start, stop, BLOCK_JETS):
                jets = slice(first, min(first + BLOCK_JETS, stop))
                parts, offsets = inputs.of_constituents(columns, jets)
                logit[jets] = network(np.stack([column[jets] for column in x]), parts, offsets)[0]

        in_parallel(fill, len(logit), BLOCK_JETS)
        return logit

    def compute(self, columns: Columns) -> Floats:
        return logistic(self.logit(columns))


class NN(Neural[NNSettings]):
    """A plain classifier, which sculpts the mass. Its score runs from 0 to 1.

    Example:
        >>> js.taggers.NN(inputs=["tau21", "d2"], epochs=10).fit(table).predict(table)
    """

    method = "nn"
    settings_class = NNSettings

    @takes_settings(NNSettings)
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)


class ANN(Neural[ANNSettings]):
    """A classifier trained against an adversary that infers the mass (arXiv:1611.01046).

    Example:
        >>> js.taggers.ANN(strength=3).fit(table).predict(table)
    """

    method = "ann"
    settings_class = ANNSettings

    @takes_settings(ANNSettings)
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)


class DisCo(Neural[DisCoSettings]):
    """A classifier penalised by its distance correlation with the mass (arXiv:2001.05310).

    Example:
        >>> js.taggers.DisCo(strength=50).fit(table).predict(table)
    """

    method = "disco"
    settings_class = DisCoSettings

    @takes_settings(DisCoSettings)
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)


class MoDe(Neural[MoDeSettings]):
    """A classifier whose CDF may vary with mass only as a polynomial (arXiv:2010.09745).

    Example:
        >>> js.taggers.MoDe(order=1).fit(table).predict(table)
    """

    method = "mode"
    settings_class = MoDeSettings

    @takes_settings(MoDeSettings)
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)


class Planing(Neural[PlaningSettings]):
    """A classifier trained with both classes reweighted to one mass spectrum.

    Example:
        >>> js.taggers.Planing().fit(table).predict(table)
    """

    method = "planing"
    settings_class = PlaningSettings

    @takes_settings(PlaningSettings)
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
