"""Train the taggers' classifier, alone or against a penalty."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from jetsieve.errors import InputError
from jetsieve.kernels.arrays import Array, Floats
from jetsieve.kernels.layers import Layer
from jetsieve.models.taggers.classifier import Classifier
from jetsieve.models.taggers.neural_inputs import NetworkInputs
from jetsieve.models.taggers.neural_settings import (
    ANNSettings,
    DisCoSettings,
    MoDeSettings,
    NNSettings,
)
from jetsieve.models.taggers.penalties import (
    Adversary,
    ReverseGradient,
    distance_correlation,
    moment_departure,
)
from jetsieve.models.taggers.sample import Sample, covering
from jetsieve.models.taggers.settings import Bounds
from jetsieve.models.taggers.weights import effective_size, training_weights
from jetsieve.models.torch_layers import threads_for, torch_device

_CLASSIFIER_RATE = 0.05
"""The classifier learns this much slower than alone, so that the adversary can keep up."""
_DISCO_JETS, _MODE_JETS = 1024, 4096
"""The most background jets that a penalty sees in one step."""
_STRAYS = 1e-3
"""This fraction of the jets at either end does not stretch the scale of mass or pT."""
Losses = Callable[[Tensor], Mapping[str, Tensor]]
"""From a batch's rows to the terms of its loss."""


def _scaled(x: Floats, bounds: Bounds) -> Floats:
    """Map a range onto [0, 1], after widening it to hold the jets."""
    low, high = covering(bounds, np.quantile(x, [_STRAYS, 1 - _STRAYS]))
    scaled: Floats = ((x - low) / (high - low)).clip(0, 1)
    return scaled


class _Trainer:
    def __init__(self, settings: NNSettings, sample: Sample) -> None:
        self.device = torch_device(settings.device)
        pt, mass = (sample.columns.get(name) for name in (settings.pt, settings.mass))
        own = sample.weight if settings.use_weights else np.sign(sample.weight)
        weight = training_weights(settings.weighting, sample.signal, own, pt, mass)
        used = weight > 0
        self.effective = {
            "signal": effective_size(weight[sample.signal]),
            "background": effective_size(weight[~sample.signal]),
        }
        if min(self.effective.values()) < 10:
            raise InputError(
                "Signal and background hardly overlap in mass and pT, so they cannot be "
                "reweighted alike."
            )
        # Both classes count alike, whatever their sizes.
        weight = weight / np.where(
            sample.signal, weight[sample.signal].sum(), weight[~sample.signal].sum()
        )

        def tensor(x: Array) -> Tensor:
            return torch.tensor(x[used], dtype=torch.float32, device=self.device)

        self.label = tensor(sample.signal)
        self.weight = tensor(weight / weight[used].mean())
        self.mass = self.log_pt = tensor(np.zeros(len(used)))
        if mass is not None:
            self.mass = tensor(_scaled(mass, settings.mass_range))
        if pt is not None:
            low, high = settings.pt_range
            self.log_pt = tensor(_scaled(np.log(pt), (math.log(low), math.log(high))))
        self.background_weight = tensor(sample.weight * ~sample.signal)
        inputs = NetworkInputs(settings)
        columns = {name: sample.columns[name][used] for name in inputs.names}
        self.classifier = Classifier(inputs, columns, self.device)
        self.size = len(self.label)
        # A jet's constituents are some fifty rows, which fill the cache and the time.
        most, usual = (512, (16, 16)) if self.classifier.sums else (8192, (20, 200))
        self.batch_size = settings.batch_size or int(np.clip(self.size // 50, 128, most))
        self.epochs = settings.epochs or int(np.clip(self.size // 10_000, *usual))
        self.losses: dict[str, list[float | None]] = {}
        """After each epoch. A term has None for the epochs before its stage."""

    def cross_entropy(self, logit: Tensor, rows: Tensor) -> Tensor:
        return nn.functional.binary_cross_entropy_with_logits(
            logit, self.label[rows], self.weight[rows]
        )

    def classify(self, rows: Tensor) -> dict[str, Tensor]:
        return {"classifier": self.cross_entropy(self.classifier(rows), rows)}

    def stage(self, epochs: int, losses: Losses, rates: Sequence[tuple[nn.Module, float]]) -> None:
        """Minimise the sum of the losses, with an optimiser for each module."""
        optimisers = [
            torch.optim.Adam(module.parameters(), rate, fused=True) for module, rate in rates
        ]
        steps = max(self.size // self.batch_size, 1)
        for epoch in range(epochs):
            sums: dict[str, Tensor] = {}
            for step, rows in enumerate(
                torch.randperm(self.size, device=self.device).tensor_split(steps)
            ):
                terms = losses(rows)
                torch.stack(list(terms.values())).sum().backward()  # type: ignore[no-untyped-call]
                decay = 0.5 * (1 + math.cos(math.pi * (epoch + step / steps) / epochs))
                for optimiser, (_, rate) in zip(optimisers, rates, strict=True):
                    optimiser.param_groups[0]["lr"] = rate * decay
                    optimiser.step()
                    optimiser.zero_grad()
                sums = {name: term.detach() + sums.get(name, 0) for name, term in terms.items()}
            done = len(self.losses.get("classifier", ()))
            for name, total in sums.items():
                mean = total.item() / steps
                if not math.isfinite(mean):
                    raise InputError("The loss is no longer finite. Lower the learning_rate, or λ.")
                self.losses.setdefault(name, [None] * done).append(mean)

    def against_adversary(self, settings: ANNSettings) -> None:
        """The paper's second and third stages: the adversary alone, and then both."""
        adversary = Adversary(settings.adversary_units, settings.gaussians).to(self.device)

        def losses(rows: Tensor, both: bool) -> dict[str, Tensor]:
            with torch.set_grad_enabled(both):
                logit = self.classifier(rows)
            background = (self.label[rows] == 0).nonzero()[:, 0]
            own = rows[background]
            score = ReverseGradient.apply(logit[background].sigmoid(), settings.strength)
            inferred = adversary(score, self.log_pt[own], self.mass[own]) @ self.weight[own]
            return {
                "classifier": self.cross_entropy(logit, rows),
                "adversary": inferred / self.weight[own].sum().clamp(min=1e-9),
            }

        rate = settings.learning_rate
        self.stage(max(self.epochs // 4, 1), lambda rows: losses(rows, False), [(adversary, rate)])
        rates = [(adversary, rate), (self.classifier, _CLASSIFIER_RATE * rate)]
        self.stage(2 * self.epochs, lambda rows: losses(rows, True), rates)

    def penalised(self, settings: DisCoSettings | MoDeSettings) -> Losses:
        """The penalty sees background drawn by its own weights: that is the spectrum to keep flat.

        It falls so steeply that hard jets would never be seen, so four steps in five draw only
        from above a random cut in pT.
        """
        most = _MODE_JETS if isinstance(settings, MoDeSettings) else _DISCO_JETS
        jets = min(most, 2 * max(self.batch_size, 128))
        background = self.background_weight.nonzero()[:, 0]
        background = background[self.log_pt[background].argsort(descending=True)]
        cdf = self.background_weight[background].double().cumsum(dim=0)
        fewest = min(4 * jets, len(cdf) - 1)

        def losses(rows: Tensor) -> dict[str, Tensor]:
            last = min(int(torch.randint(fewest, len(cdf) * 5 // 4, ())), len(cdf) - 1)
            quantiles = torch.rand(jets, dtype=torch.float64, device=self.device)
            drawn = background[torch.searchsorted(cdf, quantiles * cdf[last])]
            logit, own = self.classifier(torch.cat([rows, drawn])).split([len(rows), jets])
            if isinstance(settings, MoDeSettings):
                penalty = moment_departure(own, self.mass[drawn], settings.order)
            else:
                penalty = distance_correlation(own.sigmoid(), self.mass[drawn])
            return {
                "classifier": self.cross_entropy(logit, rows),
                "penalty": settings.strength * penalty,
            }

        return losses


def train_classifier(
    settings: NNSettings, sample: Sample
) -> tuple[dict[str, list[Layer]], dict[str, Any]]:
    """Return the stacks of layers, which give a logit, and a record of the training."""
    on_gpu = torch_device(settings.device).type == "cuda"
    # The user's own random numbers are left as they were.
    with torch.random.fork_rng([torch.cuda.current_device()] if on_gpu else []):
        torch.manual_seed(settings.seed)
        trainer = _Trainer(settings, sample)
        with threads_for(trainer.batch_size):
            losses: Losses = trainer.classify
            if isinstance(settings, DisCoSettings | MoDeSettings):
                losses = trainer.penalised(settings)
            trainer.stage(trainer.epochs, losses, [(trainer.classifier, settings.learning_rate)])
            if isinstance(settings, ANNSettings):
                trainer.against_adversary(settings)
    record = {
        "losses": trainer.losses,
        "effective_training_jets": trainer.effective,
        "batch_size": trainer.batch_size,
    }
    return trainer.classifier.stacks(), record
