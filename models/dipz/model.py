"""A trained DIPz: predict, save and load. None of this needs PyTorch."""

import functools
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np

from jetsieve.errors import InputError
from jetsieve.kernels import device as devices
from jetsieve.kernels.compile import Array
from jetsieve.kernels.deep_sets import DeepSets
from jetsieve.kernels.jagged import Lists, join, split
from jetsieve.kernels.threads import in_parallel
from jetsieve.models import storage
from jetsieve.models.dipz.features import Columns, Inputs
from jetsieve.models.dipz.output import COMPONENTS, Estimate, Output, decode

SHIPPED_MODELS = ("default", "paper")
STACKS = ("track", "jet", "head")
_BLOCK_JETS = 6_000
"""The CPU takes this many jets at a time, so that their features stay in its cache."""


@dataclass(frozen=True)
class Prediction:
    """Awkward arrays shaped like the jets, in mm."""

    z: ak.Array
    sigma: ak.Array
    mixture: ak.Array
    """Each jet's whole density in z, as a list of Gaussians with `weight`, `mean` and `width`."""


@dataclass(frozen=True, eq=False, repr=False)
class Dipz:
    inputs: Inputs
    network: DeepSets
    output: Output = "gaussian"
    training: Mapping[str, Any] = field(default_factory=dict)
    """Where the weights came from: the command, the samples and the losses."""

    def predict(self, jets: ak.Array, device: devices.DeviceName = "auto") -> Prediction:
        """Predict for events of jets, as from `js.read` or `js.jets`.

        The result lives where `jets` does. Tracks that are not finite are left out, with a warning.
        """
        home = devices.get_device("cuda" if ak.backend(jets) == "cuda" else "cpu").xp
        xp = devices.get_device(device).xp
        flat, tracks = flatten_jets(jets, self.inputs.track_fields)
        flat = flat.to(xp)
        bad = ~((flat["pt"] > 0) & xp.isfinite(flat["pt"]) & xp.isfinite(flat["eta"]))
        if bad.any():
            event = int((flat.offsets <= bad.argmax()).sum()) - 1
            raise InputError(
                f"A jet of event {event} has a pT that is not positive, or a pT or η that is not "
                "finite. Select jets first, as js.jets does."
            )
        tracks, not_finite = self.inputs.select(tracks.to(xp))
        if not_finite:
            warnings.warn(f"{not_finite} tracks are not finite and were left out.", stacklevel=2)
        move = devices.to_host if home is np else home.asarray
        z, sigma, *mixture = map(move, self.estimate(flat.columns, tracks))
        offsets = move(flat.offsets)
        parts = [ak.contents.NumpyArray(part.T.ravel()) for part in mixture]
        components = ak.contents.RecordArray(parts, ["weight", "mean", "width"])
        regular = ak.contents.RegularArray(components, COMPONENTS[self.output])
        return Prediction(join(offsets, z), join(offsets, sigma), join(offsets, regular))

    def estimate(self, jets: Columns, tracks: Lists) -> Estimate:
        """Predict for flat jets and their selected tracks; the mixture is (components, jets)."""
        xp, size = devices.module_of(tracks.offsets), len(tracks)
        point, mixture = (
            xp.empty((2, size), "f4"),
            xp.empty((3, COMPONENTS[self.output], size), "f4"),
        )
        block = _BLOCK_JETS if xp is np else max(size, 1)

        def fill(start: int, stop: int) -> None:
            for first in range(start, stop, block):
                rows = slice(first, min(first + block, stop))
                some = {name: jets[name][rows] for name in ("pt", "eta")}
                x = self.inputs.features(some, tracks.slice(rows.start, rows.stop))
                part = decode(self.output, self.network(x.jet_x, x.track_x, x.offsets), x.seeds, xp)
                point[0, rows], point[1, rows] = part.z, part.sigma
                for target, components in zip(mixture, part[2:], strict=True):
                    xp.stack(components, out=target[:, rows])

        in_parallel(fill, size, block)
        return Estimate(point[0], point[1], *mixture)

    @property
    def n_weights(self) -> int:
        return sum(layer.weight.size + layer.bias.size for layer in self.network.layers)

    @functools.cached_property
    def digest(self) -> str:
        return storage.digest([self.inputs.model_dump(), self.output], self._arrays())

    def save(self, path: str | Path) -> None:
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


def flatten_jets(jets: ak.Array, track_fields: tuple[str, ...]) -> tuple[Lists, Lists]:
    """Return events of jets, and jets of tracks, from the event record's `jets`."""
    flat = Lists.of(jets, ("pt", "eta"), "jets")
    if "tracks" not in jets.fields:
        raise InputError("The jets have no tracks. Build them with js.jets(pt=, eta=, tracks=).")
    return flat, Lists.of(split(jets["tracks"])[1], track_fields, "tracks")


def load_model(name: str | Path = "default") -> Dipz:
    """Load a shipped model, `default` or `paper`, or the model file at a path."""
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
    return Dipz(Inputs(**about["inputs"]), network, about["output"], about["training"])
