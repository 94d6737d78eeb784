"""Fit DIPz to a stream of jets that may be larger than memory."""

import copy
import logging
import math
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from jetsieve.errors import InputError
from jetsieve.kernels.arrays import Floats
from jetsieve.kernels.deep_sets import DeepSets
from jetsieve.kernels.jagged import Lists
from jetsieve.models import affine, storage
from jetsieve.models.dipz.checkpoint import State
from jetsieve.models.dipz.features import Columns
from jetsieve.models.dipz.model import Dipz
from jetsieve.models.dipz.module import DipzModule, initial_network, loss
from jetsieve.models.dipz.output import WIDTHS, Output
from jetsieve.models.dipz.settings import Training
from jetsieve.models.dipz.spill import Batch, Spill
from jetsieve.models.torch_layers import threads_for, torch_device
from jetsieve.progress import progress_bar

logger = logging.getLogger(__name__)
Stream = Iterable[tuple[Columns, Lists]]
"""Flat jets with `pt`, `eta` and `true_z`, any `weight`, and their tracks.

A true z of NaN or -999 leaves a jet out.
"""
Affine = tuple[Floats, Floats]
_Z_UNIT = 50.0
"""mm. A Gaussian output is learnt in this unit, in which the beam spot is about 1 wide."""
_MAX_GRADIENT = 10.0


@dataclass(frozen=True)
class Units:
    """The scales and shifts between a stored model's mm and GeV and the numbers being learnt."""

    jet: Affine
    track: Affine
    output: Affine

    @classmethod
    def of(cls, sample: Spill, output: Output) -> "Units":
        scale, shift = np.ones(WIDTHS[output]), np.zeros(WIDTHS[output])
        if output == "gaussian":
            scale[0], shift[1] = _Z_UNIT, -2 * math.log(_Z_UNIT)
        jet, track = sample.jet_moments.standardiser(), sample.track_moments.standardiser()
        return cls(jet, track, (scale, shift))

    def inverse(self) -> "Units":
        return Units(*((1 / scale, -shift / scale) for scale, shift in vars(self).values()))

    def fold(self, network: DeepSets) -> DeepSets:
        track, jet, head = list(network.track), list(network.jet), list(network.head)
        track[0] = affine.before(track[0], *self.track)
        takes_jets = jet or head
        takes_jets[0] = affine.before(takes_jets[0], *self.jet)
        head[-1] = affine.after(head[-1], *self.output)
        return DeepSets(track, jet, head)


def fit_dipz(
    training: Stream,
    validation: Stream,
    settings: Training,
    *,
    start: Dipz | None = None,
    checkpoint: Path | None = None,
    progress: bool = True,
) -> Dipz:
    """Train a new model, or fine-tune `start`, and return it at its lowest validation loss.

    Each stream is read once, and its features are kept in the temporary folder. The state is
    written to `checkpoint` after each epoch, and taken up again if that file exists.
    """
    architecture = settings.architecture()
    inputs, output = (start or architecture).inputs, (start or architecture).output
    with tempfile.TemporaryDirectory(prefix="jetsieve-") as folder:
        train = Spill(training, inputs, Path(folder, "training"))
        held_out = Spill(validation, inputs, Path(folder, "validation"))
        if not train.tracks or not held_out.jets:
            raise InputError(
                f"Training has {train.jets} jets with a true z, holding {train.tracks} selected "
                f"tracks, and validation has {held_out.jets}. Give more simulated events."
            )
        logger.info("Training DIPz on %d jets, and validating on %d.", train.jets, held_out.jets)
        units = Units.of(train, output)
        if start is None:
            network = initial_network(architecture, np.random.default_rng(settings.seed))
        else:
            network = units.inverse().fold(start.network)
        module, losses = _optimise(
            network, output, units, train, held_out, settings, checkpoint, progress
        )
    record = {
        "settings": settings.model_dump(mode="json"),
        "fine_tuned_from": None if start is None else start.digest,
        "jets": train.jets,
        "validation_jets": held_out.jets,
        "losses": losses,
        "typical": {k: float(np.median(np.concatenate(x))) for k, x in train.scales.items()},
    }
    return Dipz(inputs, units.fold(module.network()), output, record)


def batch_loss(
    module: DipzModule, output: Output, units: Units, device: torch.device
) -> Callable[[Batch], Tensor]:
    """Return the function that takes a batch in mm and GeV to its mean loss."""
    jet, track, out = (
        torch.tensor(np.array(x), dtype=torch.float32, device=device) for x in vars(units).values()
    )

    def evaluate(batch: Batch) -> Tensor:
        jet_x, track_x, owner, seeds, true_z, weight = (
            torch.from_numpy(x).to(device) for x in batch
        )
        raw = module(jet[1].addcmul(jet_x, jet[0]), track[1].addcmul(track_x, track[0]), owner)
        return loss(output, out[1].addcmul(raw, out[0]).T, seeds, true_z, weight)

    return evaluate


def _optimise(
    network: DeepSets,
    output: Output,
    units: Units,
    train: Spill,
    held_out: Spill,
    settings: Training,
    checkpoint: Path | None,
    progress: bool,
) -> tuple[DipzModule, dict[str, list[float]]]:
    device = torch_device(settings.device)
    module = DipzModule(network).to(device)
    evaluate = batch_loss(module, output, units, device)
    optimiser = torch.optim.Adam(module.parameters(), fused=True)
    state = State(module, optimiser, {}, {"training": [], "validation": []})
    # The standardisation is a fingerprint of the jets, and the first weights are one of the model.
    run = storage.digest(
        [settings.model_dump(mode="json", exclude={"device"}), train.jets, held_out.jets],
        {
            "jet": np.array(units.jet),
            "weights": np.array([train.total_weight, held_out.total_weight]),
            "track": np.array(units.track),
            "first": network.head[0].weight,
        },
    )
    if checkpoint and checkpoint.exists():
        state.restore(checkpoint, run)

    history = state.losses["validation"]
    with (
        threads_for(settings.batch_size),
        progress_bar("Training DIPz", settings.epochs, progress) as advance,
    ):
        advance(len(history))
        while len(history) < settings.epochs and not _stalled(history, settings.patience):
            rng = np.random.default_rng([settings.seed, len(history)])
            batches = train.batches(settings.batch_size, settings.shuffle_jets, rng)
            total, seen = torch.zeros((), device=device), 0
            for batch in batches:
                seen += len(batch.true_z)
                done = (len(history) + seen / train.rows) / settings.epochs
                # A linear warm-up over the first 2%, then half a cosine.
                rate = min(50 * done, 1) * 0.5 * (1 + math.cos(math.pi * min(done, 0.999)))
                optimiser.param_groups[0]["lr"] = settings.learning_rate * rate
                total += step(optimiser, evaluate(batch)) * len(batch.true_z)
            with torch.no_grad():
                batches = held_out.batches(4096, settings.shuffle_jets, rng)
                score = sum(evaluate(b).item() * len(b.true_z) for b in batches) / held_out.rows
            if not math.isfinite(score):
                raise InputError("The loss is no longer finite. Lower --learning-rate.")
            if score < min(history, default=math.inf):
                state.best = copy.deepcopy(module.state_dict())
            state.losses["training"].append(total.item() / seen)
            history.append(score)
            logger.info("Epoch %d has the validation loss %.4f.", len(history), score)
            if checkpoint:
                state.save(checkpoint, run)
            advance(1)
    module.load_state_dict(state.best)
    return module, state.losses


def step(optimiser: torch.optim.Optimizer, mean_loss: Tensor) -> Tensor:
    optimiser.zero_grad()
    mean_loss.backward()  # type: ignore[no-untyped-call]
    # One jet from another vertex, given a small σ, would otherwise undo many steps.
    torch.nn.utils.clip_grad_norm_(optimiser.param_groups[0]["params"], _MAX_GRADIENT, foreach=True)
    optimiser.step()
    return mean_loss.detach()


def _stalled(history: list[float], patience: int) -> bool:
    return bool(history) and len(history) - 1 - int(np.argmin(history)) >= patience
