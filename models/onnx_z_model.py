"""A z model from an ONNX file that takes one jet at a time, as Athena runs it."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import awkward as ak
import numpy as np

from jetsieve.errors import InputError
from jetsieve.kernels.arrays import Floats
from jetsieve.kernels.jagged import Lists
from jetsieve.models import storage
from jetsieve.models.dipz.features import JET_FEATURES, TRACK_FEATURES, Feature
from jetsieve.models.dipz.output import evidence
from jetsieve.models.estimate import Estimate
from jetsieve.models.exchange import athena
from jetsieve.models.onnx_session import OnnxGraph
from jetsieve.models.prediction import Prediction, predict
from jetsieve.models.track_selection import TrackSelection

_MIXTURE = ("weight", "mean", "width")
"""Our exports number these. Those of release 0.1.0 have one output for each, in the plural."""


class _Input(NamedTuple):
    """The network is given `ours × scale + offset`. `ours` is a feature or a track's field."""

    ours: str
    scale: float = 1.0
    offset: float = 0.0


class OnnxZModel:
    """Your own network for each jet's z, such as one from Salt or from `jetsieve model export`.

    It takes the jet as (1, features) and then its tracks as (tracks, features). A file with a
    `gnn_config` says what those are, in Athena's names and units. A track variable that is none of
    Athena's is the layout's track field of that name, as it is.

    Args:
        path: The ONNX file.
        jet_inputs: For a file without `gnn_config`: any of `pt` (GeV), `log_pt` and `eta`.
        track_inputs: The same for the tracks: fields of the layout, in mm and GeV, or `log_pt`,
            `log_z_error` and `delta_r`.
        z: The name of the output that is z. By default `z`, or the one beside Salt's `…_stddev`.
        sigma: The same for its error. A name that ends in `negLogSigma2` is -ln σ².
        z_unit: Of those outputs, in mm. It must be given for -ln σ², which is often in 50 mm.
        track_selection: The tracks that it sees. By default those that the file says, or else all.

    Example:
        >>> js.PileupProcessor("net.onnx")
        >>> js.PileupProcessor(js.OnnxZModel("net.onnx", track_inputs=["z", "z_error", "n_hits"]))
    """

    def __init__(
        self,
        path: str | Path,
        *,
        jet_inputs: Sequence[str] = (),
        track_inputs: Sequence[str] = (),
        z: str | None = None,
        sigma: str | None = None,
        z_unit: float | None = None,
        track_selection: TrackSelection | None = None,
    ) -> None:
        self._graph = OnnxGraph.load(path)
        metadata = self._graph.metadata
        config = json.loads(metadata.get("gnn_config", "{}"))
        if bool(config) == bool(jet_inputs or track_inputs):
            says = "says itself" if config else "has no gnn_config, so it does not say"
            cure = "Leave them out." if config else "Name them, with js.OnnxZModel's track_inputs."
            raise InputError(f"{path} {says} what its inputs are. {cure}")
        self._jet, self._track = list(map(_Input, jet_inputs)), list(map(_Input, track_inputs))
        if config:
            self._jet = _declared(config["inputs"], athena.JET_VARIABLES)
            self._track = _declared(config["input_sequences"], athena.TRACK_VARIABLES)
        self._check_inputs()
        ours = json.loads(metadata.get("jetsieve", "{}"))
        self.training = ours.get("training", {})
        if track_selection is None and "track_selection" in ours:
            track_selection = TrackSelection(**ours["track_selection"])
        elif track_selection is None and config and "dipz" not in config.get("outputs", ()):
            is_known = config["input_sequences"][0]["name"] == athena.TRACK_INPUT
            track_selection = athena.TRACKS if is_known else None
        self.track_selection = track_selection
        self._outputs = self._find_outputs(z, sigma, z_unit)
        self._z_unit = z_unit or 1.0

    @property
    def track_fields(self) -> tuple[str, ...]:
        fields = list(self.track_selection.fields if self.track_selection else ())
        for given in self._track:
            fields += _track_feature(given.ours).track_fields or ["pt"]
        return tuple(dict.fromkeys(fields))

    @property
    def digest(self) -> str:
        selection = self.track_selection and self.track_selection.model_dump()
        about = [self._graph.digest, self._jet, self._track, self._outputs, self._z_unit, selection]
        return storage.digest(about, {})

    def predict(self, jets: ak.Array) -> Prediction:
        """Predict each jet's z, as `Dipz.predict` does."""
        return predict(self, jets, "cpu")

    def estimate(self, jets: Mapping[str, Floats], tracks: Lists) -> Estimate:
        """The network runs on the CPU, since a GPU is slower for one jet at a time."""
        session = self._graph.session()
        *jet_name, track_name = (given.name for given in session.get_inputs())
        jet_x = _matrix(self._jet, [JET_FEATURES[x.ours].compute({}, jets, np) for x in self._jet])
        features = [_track_feature(x.ours).compute(tracks.columns, {}, np) for x in self._track]
        track_x, offsets = _matrix(self._track, features), tracks.offsets.tolist()
        rows = []
        for jet in range(len(tracks)):
            feed = {track_name: track_x[offsets[jet] : offsets[jet + 1]]}
            if jet_name:
                feed[jet_name[0]] = jet_x[jet : jet + 1]
            rows.append(session.run(self._outputs, feed))
        if not rows:
            return Estimate.gaussian(np.empty(0, "f4"), np.empty(0, "f4"))
        z, sigma, *mixture = (
            np.ascontiguousarray(np.array(output, "f4").reshape(len(rows), -1).T)
            for output in zip(*rows, strict=True)
        )
        if len(z) > 1 or len(sigma) > 1:
            raise InputError(
                f"{self._graph.name} gives several numbers as a jet's z or σ. Give one."
            )
        if self._outputs[1].endswith("negLogSigma2"):
            sigma = np.exp(-0.5 * sigma)
        if not mixture:
            return Estimate.gaussian(self._z_unit * z[0], self._z_unit * sigma[0])
        weights, means, widths = np.split(np.concatenate(mixture), len(_MIXTURE))
        return Estimate(z[0], sigma[0], weights, means, widths, np.stack(evidence(list(weights))))

    def _check_inputs(self) -> None:
        name, given = self._graph.name, self._graph.session().get_inputs()
        if unknown := [x.ours for x in self._jet if x.ours not in athena.JET_VARIABLES]:
            raise InputError(
                f"{name} asks for the jet's {unknown[0]}. A z model gets its pt, log_pt and eta."
            )
        expected = [names for names in (self._jet, self._track) if names]
        if not self._track or len(given) != len(expected):
            raise InputError(
                f"{name} has the inputs {', '.join(x.name for x in given)}. A z model takes any "
                "features of the jet, and then those of its tracks. Name each."
            )
        for own, names in zip(given, expected, strict=True):
            width = own.shape[-1] if own.shape else None
            if len(own.shape) != 2 or (isinstance(width, int) and width != len(names)):
                raise InputError(
                    f"The input {own.name} of {name} has the shape {own.shape}, and would get "
                    f"{len(names)} columns: {', '.join(x.ours for x in names)}. Check that list."
                )

    def _find_outputs(self, z: str | None, sigma: str | None, z_unit: float | None) -> list[str]:
        names = [output.name for output in self._graph.session().get_outputs()]
        parts = [[x for x in names if re.fullmatch(rf"{part}(s|\d+)", x)] for part in _MIXTURE]
        is_ours = all(parts) and {"z", "sigma"} <= set(names)
        if is_ours and (z, sigma, z_unit) == (None, None, None):
            return ["z", "sigma", *(name for own in parts for name in own)]
        pairs = [(x, f"{x}_stddev") for x in names] + [("z", "sigma")]
        pairs += [
            (x, f"{x[:-1]}negLogSigma2") for x in names if x.endswith("z") and "sigma" not in names
        ]
        pairs = (
            [(z, sigma)]
            if z and sigma
            else [x for x in pairs if z in (None, x[0]) and sigma in (None, x[1])]
        )
        found = [pair for pair in pairs if set(pair) <= set(names)]
        if len(found) != 1:
            raise InputError(
                f"{self._graph.name} has the outputs {', '.join(names)}. Say which are z and "
                "sigma, with js.OnnxZModel."
            )
        if z_unit is None and found[0][1].endswith("negLogSigma2"):
            raise InputError(
                f"{self._graph.name} does not say in which unit it gives z. Give js.OnnxZModel "
                "that in mm, as z_unit."
            )
        if z_unit is not None and not 0 < z_unit < math.inf:
            raise InputError(f"z_unit is a length in mm, and cannot be {z_unit}.")
        return list(found[0])


def _track_feature(name: str) -> Feature:
    if name in athena.TRACK_VARIABLES:
        return TRACK_FEATURES[name]
    return Feature(lambda track, jet, xp: track[name], (name,))


def _declared(
    groups: Sequence[Mapping[str, Any]], known: Mapping[str, athena.Variable]
) -> list[_Input]:
    """Return the inputs of a `gnn_config`. Athena passes each on as it is, in its own units."""
    ours = {x.name: _Input(name, 1 / x.scale, -x.offset) for name, x in known.items()}
    names = [variable["name"] for group in groups for variable in group["variables"]]
    return [ours.get(name, _Input(name)) for name in names]


def _matrix(inputs: Sequence[_Input], columns: Sequence[Floats]) -> Floats:
    scaled = [x * given.scale + given.offset for given, x in zip(inputs, columns, strict=True)]
    return np.stack(scaled, axis=1).astype("f4") if scaled else np.empty((0, 0), "f4")
