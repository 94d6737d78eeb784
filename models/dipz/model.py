"""A trained DIPz: predict, save and load. None of this needs PyTorch."""

import functools
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np

from jetsieve.errors import InputError
from jetsieve.kernels.arrays import Array
from jetsieve.kernels.deep_sets import DeepSets
from jetsieve.kernels.device import DeviceName, gpu_of
from jetsieve.kernels.jagged import Lists
from jetsieve.kernels.threads import in_parallel
from jetsieve.models import storage
from jetsieve.models.dipz.features import Columns, Inputs
from jetsieve.models.dipz.output import COMPONENTS, Output, decode, evidence
from jetsieve.models.estimate import Estimate
from jetsieve.models.prediction import Prediction, predict
from jetsieve.models.track_selection import TrackSelection

logger = logging.getLogger(__name__)
SHIPPED_MODELS = ("default", "paper")
STACKS = ("track", "jet", "head")
_BLOCK_JETS = 6_000
"""The CPU takes this many jets at a time, so that their features stay in its cache."""


@dataclass(frozen=True, eq=False, repr=False)
class Dipz:
    """A Deep Sets network that finds each jet's z along the beam from its tracks.

    Get one from `js.load_model`, `js.train_dipz` or `js.import_lwtnn`.
    """

    inputs: Inputs
    network: DeepSets
    output: Output = "gaussian"
    training: Mapping[str, Any] = field(default_factory=dict)
    """Where the weights came from: the command, the samples and the losses."""

    @property
    def track_fields(self) -> tuple[str, ...]:
        """The fields that the tracks must have."""
        return self.inputs.track_fields

    @property
    def track_selection(self) -> TrackSelection:
        """The tracks that the network sees."""
        return self.inputs.selection

    def predict(self, jets: ak.Array, device: DeviceName = "auto") -> Prediction:
        """Predict each jet's z.

        The model's own track selection is applied, and `dphi` is wrapped. Tracks that are not
        finite are left out, with a warning.

        Args:
            jets: Events × jets with `pt`, `eta` and `tracks`, in mm and GeV, as from `js.read` or
                `js.jets`.
            device: Where to compute. `auto` takes a GPU if there is one.

        Returns:
            `z`, `sigma` and `mixture`, shaped like the jets and on their device.

        Raises:
            InputError: If the jets are far from those of the training, as in cm or MeV.

        Example:
            >>> events = js.read(js.sample("ttbar"))
            >>> prediction = js.load_model().predict(events.jets)
            >>> js.mlpl(prediction.z, prediction.sigma, n=4).value
        """
        return predict(self, jets, device)

    def estimate(self, jets: Columns, tracks: Lists) -> Estimate:
        """Predict for flat jets and their selected tracks, on their device and with no checks."""
        return self.estimate_each([jets], tracks)[0]

    def estimate_each(self, versions: Sequence[Columns], tracks: Lists) -> list[Estimate]:
        """The same for several versions of the same jets, which differ only in their pT."""
        if gpu_of(tracks.offsets):
            found = self._parts(versions, tracks)
            return [Estimate(z, sigma, *map(np.stack, mixture)) for z, sigma, *mixture in found]
        size = len(tracks)
        points = np.empty((len(versions), 2, size), "f4")
        mixtures = np.empty((len(versions), 4, COMPONENTS[self.output], size), "f4")

        def fill(start: int, stop: int) -> None:
            for first in range(start, stop, _BLOCK_JETS):
                rows = slice(first, min(first + _BLOCK_JETS, stop))
                some = [{name: jets[name][rows] for name in ("pt", "eta")} for jets in versions]
                found = self._parts(some, tracks.slice(first, rows.stop))
                for version, (z, sigma, *parts) in enumerate(found):
                    points[version, 0, rows], points[version, 1, rows] = z, sigma
                    for target, gaussians in zip(mixtures[version], parts, strict=True):
                        np.stack(gaussians, out=target[:, rows])

        in_parallel(fill, size, _BLOCK_JETS)
        return [Estimate(*point, *mixture) for point, mixture in zip(points, mixtures, strict=True)]

    def _parts(self, versions: Sequence[Columns], tracks: Lists) -> Iterator[tuple[Any, ...]]:
        """Yield the fields of an `Estimate` for each, with a list entry for each Gaussian."""
        x = None
        for jets in versions:
            x = self.inputs.features(jets, tracks, x)
            density = decode(self.output, self.network(x.jet_x, x.track_x, x.offsets), x.seeds, np)
            yield *density, evidence(density.weights)

    @property
    def n_weights(self) -> int:
        return sum(layer.weight.size + layer.bias.size for layer in self.network.layers)

    @functools.cached_property
    def digest(self) -> str:
        """A short hash of all that the estimates depend on."""
        return storage.digest([self.inputs.model_dump(), self.output], self._arrays())

    def save(self, path: str | Path) -> None:
        """Write the model as a safetensors file, which `js.load_model` opens."""
        about = {
            "units": {"length": "mm", "momentum": "GeV"},
            "inputs": self.inputs.model_dump(),
            "output": self.output,
            "training": dict(self.training),
        }
        storage.save(path, "dipz", about, self._arrays())

    def _arrays(self) -> dict[str, Array]:
        stacks = (storage.layers_to_arrays(name, getattr(self.network, name)) for name in STACKS)
        return {name: array for stack in stacks for name, array in stack.items()}

    def __repr__(self) -> str:
        jets = self.training.get("jets")
        return (
            f"DIPz with {self.n_weights:,} weights and a {self.output} output"
            + (f", trained on {jets:,} jets" if jets else "")
            + f"\n  track inputs: {', '.join(self.inputs.track)}"
            + f"\n  jet inputs: {', '.join(self.inputs.jet)}"
            + f"\n  tracks: {self.inputs.selection}"
        )


def load_model(name: str | Path = "default") -> Dipz:
    """Load a DIPz model.

    Args:
        name: `default`, which needs only what every experiment's tracks have; `paper`, the
            published architecture; or the path of a model file.

    Example:
        >>> js.load_model("paper").predict(js.read(js.sample("ttbar")).jets).z
    """
    if not isinstance(name, str | Path):
        raise InputError(f"Give a model's name or path, and not a {type(name).__name__}.")
    path = (
        storage.SHIPPED / f"dipz_{name}{storage.SUFFIX}" if name in SHIPPED_MODELS else Path(name)
    )
    if not path.is_file():
        raise InputError(
            f"There is no model {name}. Give the path of a model file, or one of "
            f"{', '.join(SHIPPED_MODELS)}."
        )
    about, arrays = storage.load(path, "dipz")
    network = DeepSets(*(storage.layers_from_arrays(stack, arrays) for stack in STACKS))
    model = Dipz(Inputs(**about["inputs"]), network, about["output"], about["training"])
    logger.info("Loaded DIPz with %d weights from %s.", model.n_weights, path)
    return model
