"""The libraries whose models `js.taggers.Model` can wrap, behind one way of calling them."""

import abc
import copy
import inspect
import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jetsieve.errors import InputError, JetsieveError
from jetsieve.kernels.arrays import Array, Floats
from jetsieve.models.fingerprint import digest, place_of
from jetsieve.models.onnx_session import DTYPES, OnnxGraph


class Batch(NamedTuple):
    """What a model is given for some jets."""

    columns: Mapping[str, Floats]
    """Those of its inputs that have one number for each jet, in order."""
    constituents: Floats | None
    """(jets, constituents, 3): pT, η and φ, in falling pT and padded with zeros."""

    def matrix(self, dtype: Any = np.float32) -> Floats:
        """Return the columns as (jets, columns)."""
        return np.stack(list(self.columns.values()), axis=1, dtype=dtype)

    def arguments(self) -> list[Floats]:
        matrices = [self.matrix()] if self.columns else []
        return matrices if self.constituents is None else [*matrices, self.constituents]


class Runtime(abc.ABC):
    batch_jets = 65_536
    """The most that it is given at once on a CPU, where a network is fastest within the cache."""
    constituents: int | None = None
    """The number that the model takes, if it says."""
    usual_output: int | None = None
    """The one that is signal, if the model says."""

    def __init__(self, model: Any) -> None:
        self.model = model

    @property
    def name(self) -> str:
        return str(getattr(self.model, "__name__", type(self.model).__name__)).strip("<>")

    @property
    def digest(self) -> str:
        return digest(self.model)

    def check_inputs(self, names: Sequence[str], has_constituents: bool) -> None:  # noqa: B027
        """Refuse inputs that the model is known not to take."""

    @abc.abstractmethod
    def __call__(self, batch: Batch, use_gpu: bool) -> Any:
        """Return an array with a row for each jet, or several in a sequence or by name."""

    def _require_names(
        self, own: Sequence[str] | None, count: int | None, names: Sequence[str]
    ) -> None:
        if count is not None and count != len(names):
            takes = f": {', '.join(own)}" if own else ""
            raise InputError(
                f"{self.name} takes {count} columns{takes}. It would get {len(names)}: "
                f"{', '.join(names)}. Correct its inputs."
            )
        # Other names may be other words for the same, but a known one in another place is a slip.
        if own and any(
            name in own and name != theirs for name, theirs in zip(names, own, strict=True)
        ):
            raise InputError(
                f"{self.name} takes {', '.join(own)}, and would get {', '.join(names)}. Give its "
                "inputs in its own order."
            )


def runtime_of(model: Any) -> Runtime:
    """Return the runtime for a user's model."""
    if isinstance(model, str | Path):
        return Onnx(OnnxGraph.load(model))
    if isinstance(model, OnnxGraph):
        return Onnx(model)
    if "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module):
        return _Torch(model)
    if hasattr(model, "inplace_predict"):
        return _XGBoost(model)
    if hasattr(model, "predict"):
        return _ScikitLearn(model)
    if callable(model):
        return _Function(model)
    raise InputError(
        f"A {type(model).__name__} is no model. Give an ONNX file, a PyTorch module, a "
        "scikit-learn or XGBoost model, or a function."
    )


class _Function(Runtime):
    def __call__(self, batch: Batch, use_gpu: bool) -> Any:
        parameters = inspect.signature(self.model).parameters.values()
        required = [
            x for x in parameters if x.default is x.empty and x.kind <= x.POSITIONAL_OR_KEYWORD
        ]
        separate = [*batch.columns.values(), *batch.arguments()[bool(batch.columns) :]]
        takes_each = len(batch.columns) > 1 and len(required) == len(separate)
        return self.model(*(separate if takes_each else batch.arguments()))


class _ScikitLearn(Runtime):
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        names = getattr(model, "feature_names_in_", None)
        self._names = None if names is None else list(names)
        if hasattr(model, "predict_proba") and list(getattr(model, "classes_", ())) in (
            [0, 1],
            [-1, 1],
        ):
            self.usual_output = 1

    def check_inputs(self, names: Sequence[str], has_constituents: bool) -> None:
        if has_constituents:
            raise InputError(f"{self.name} takes no constituents. Wrap it in a function.")
        self._require_names(self._names, getattr(self.model, "n_features_in_", None), names)

    def __call__(self, batch: Batch, use_gpu: bool) -> Any:
        x: Any = batch.matrix(np.result_type(*batch.columns.values()))
        if self._names:
            import pandas as pd

            x = pd.DataFrame(x, columns=self._names, copy=False)
        methods = ("predict_proba", "decision_function", "predict")
        return next(getattr(self.model, name) for name in methods if hasattr(self.model, name))(x)


class _XGBoost(Runtime):
    """A `Booster`. XGBoost's other classes are scikit-learn's. Its own `device` is respected."""

    @property
    def digest(self) -> str:
        return digest(bytes(self.model.save_raw()))

    def check_inputs(self, names: Sequence[str], has_constituents: bool) -> None:
        if has_constituents:
            raise InputError(f"{self.name} takes no constituents. Wrap it in a function.")
        self._require_names(self.model.feature_names, self.model.num_features(), names)

    def __call__(self, batch: Batch, use_gpu: bool) -> Any:
        return self.model.inplace_predict(batch.matrix(), validate_features=False)


class _Torch(Runtime):
    batch_jets = 2_000

    def __init__(self, model: Any) -> None:
        # In training mode, dropout and batch norm would make a score depend on its batch.
        super().__init__(copy.deepcopy(model).eval().cpu())
        self._on_gpu: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_on_gpu": None}

    @property
    def digest(self) -> str:
        weights = {name: x.double().numpy() for name, x in self.model.state_dict().items()}
        return digest([type(self.model), repr(self.model), weights])

    def __call__(self, batch: Batch, use_gpu: bool) -> Any:
        import torch

        model, device = self.model, "cpu"
        if use_gpu and torch.cuda.is_available():
            if self._on_gpu is None:
                self._on_gpu = copy.deepcopy(model).cuda()
            model, device = self._on_gpu, "cuda"
        dtype = next((x.dtype for x in model.parameters()), torch.float32)
        with torch.inference_mode():
            out = model(*(torch.from_numpy(x).to(device, dtype) for x in batch.arguments()))
        if isinstance(out, Mapping):
            return {name: x.numpy(force=True) for name, x in out.items()}
        return (
            [x.numpy(force=True) for x in out]
            if isinstance(out, Sequence)
            else out.numpy(force=True)
        )


class Onnx(Runtime):
    """Inputs are told apart by their shapes: columns, constituents, and a mask of those."""

    batch_jets = 4_000

    def __init__(self, model: OnnxGraph) -> None:
        super().__init__(model)
        for given in model.session().get_inputs():
            if given.shape and isinstance(given.shape[0], int):
                if given.shape[0] != 1:
                    raise InputError(
                        f"{self.name} takes exactly {given.shape[0]} jets at a time. Export it "
                        "with a dynamic first axis."
                    )
                self.batch_jets = 1
            if len(given.shape) == 3 and isinstance(given.shape[1], int):
                self.constituents = given.shape[1]

    @property
    def name(self) -> str:
        return str(self.model.name)

    @property
    def digest(self) -> str:
        return str(self.model.digest)

    def check_inputs(self, names: Sequence[str], has_constituents: bool) -> None:
        inputs = self.model.session().get_inputs()
        kinds = [self._kind(given, names) for given in inputs]
        described = ", ".join(f"{given.name} {given.shape}" for given in inputs)
        fits = kinds.count("constituents") == has_constituents and "unknown" not in kinds
        fits &= (kinds.count("matrix"), kinds.count("column")) in ((1, 0), (0, len(names)))
        if not fits or ("mask" in kinds and not has_constituents):
            given = [*names, *["constituents [jets, constituents, 3]"] * has_constituents]
            raise InputError(
                f"{self.name} takes {described}, and would get {', '.join(given)}. Correct its "
                "inputs, or wrap it in a function."
            )
        if "matrix" in kinds:
            width = inputs[kinds.index("matrix")].shape[1]
            own = (
                self.model.metadata.get("inputs") if "signal_side" in self.model.metadata else None
            )
            self._require_names(
                own and json.loads(own), width if isinstance(width, int) else None, names
            )

    def _kind(self, given: Any, names: Sequence[str]) -> str:
        shape = given.shape
        if given.type not in DTYPES:
            return "unknown"
        if given.name in names and shape[1:] in ([], [1]):
            return "column"
        if given.name == "constituents" or len(shape) == 3:
            return "constituents" if shape[-1] == 3 else "unknown"
        if len(shape) != 2:
            return "unknown"
        return "mask" if "mask" in given.name.lower() else "matrix"

    def __call__(self, batch: Batch, use_gpu: bool) -> Any:
        session = self.model.session(use_gpu)
        feed: dict[str, Array] = {}
        for given in session.get_inputs():
            kind, dtype = self._kind(given, list(batch.columns)), DTYPES[given.type]
            if kind == "matrix":
                x: Array = batch.matrix(dtype)
            elif kind == "column":
                x = batch.columns[given.name].reshape(-1, *given.shape[1:])
            else:
                assert batch.constituents is not None
                x = batch.constituents[..., 0] > 0 if kind == "mask" else batch.constituents
                # Our own export takes one jet's constituents, without an axis for the jets.
                x = x[0] if x.ndim > len(given.shape) else x
            feed[given.name] = x.astype(dtype, copy=False)
        outputs = zip(session.get_outputs(), session.run(None, feed), strict=True)
        # Converted from scikit-learn, a classifier gives a dict of probabilities for each jet.
        return {
            output.name: [list(row.values()) for row in x] if isinstance(x, list) else x
            for output, x in outputs
        }


def outputs_of(runtime: Runtime, batch: Batch, jets: int, use_gpu: bool) -> dict[str, Floats]:
    """Return a column for each output, as `name` or `name[0]`, or as `0` if it has no name."""
    try:
        out = runtime(batch, use_gpu)
    except (JetsieveError, MemoryError):
        raise
    except Exception as error:
        given = [*batch.columns, *(["constituents"] if batch.constituents is not None else [])]
        raise InputError(
            f"{runtime.name} raised {type(error).__name__}: {error}{place_of(error)}. It was given "
            f"{', '.join(given)}: are those its inputs?"
        ) from error
    if (
        isinstance(out, tuple | list)
        and len(out)
        and np.ndim(out[0])
        and len(out[0]) == jets != len(out)
    ):
        out = {str(k): x for k, x in enumerate(out)}
    columns = {}
    for name, array in (out if isinstance(out, Mapping) else {"": out}).items():
        array = np.asarray(array)
        if (array.shape[:1] != (jets,) and jets > 1) or array.dtype.kind not in "fiub":
            raise InputError(
                f"For {jets} jets, {runtime.name} gave {array.dtype} of the shape {array.shape}. "
                "It must give a row of numbers for each jet."
            )
        rows = array.reshape(jets, -1)
        for k in range(rows.shape[1]):
            label = str(k) if not name else name if rows.shape[1] == 1 else f"{name}[{k}]"
            columns[label] = rows[:, k]
    return columns
