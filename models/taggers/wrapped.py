"""A user's own network or classifier, as a tagger."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, PositiveInt

from jetsieve.errors import InputError
from jetsieve.kernels.arrays import Array, Floats
from jetsieve.kernels.device import DeviceName, get_device
from jetsieve.kernels.jagged import Lists, parents
from jetsieve.models import storage
from jetsieve.models.onnx_session import OnnxGraph
from jetsieve.models.taggers.base import Tagger
from jetsieve.models.taggers.constituents import CONSTITUENTS, FIELDS, as_lists
from jetsieve.models.taggers.runtimes import Batch, Onnx, Runtime, outputs_of, runtime_of
from jetsieve.models.taggers.sample import Sample
from jetsieve.models.taggers.settings import Side, TaggerSettings
from jetsieve.models.taggers.table import Columns
from jetsieve.settings import takes_settings

Outputs = Annotated[
    tuple[int | str, ...], BeforeValidator(lambda x: (x,) if isinstance(x, int) else x)
]


class ModelSettings(TaggerSettings):
    inputs: tuple[str, ...] = Field(min_length=1)
    """The columns that it takes, in its order, and `constituents` if it takes those."""
    side: Side = "high"
    """Which side of the score is signal."""
    output: Outputs = ()
    """Of a model with several outputs, the one that is the score, by its number or its name.

    Several are added.
    """
    over: Outputs = ()
    """The outputs whose sum that is divided by."""
    max_constituents: PositiveInt | None = None
    """Each jet's hardest constituents are taken, and padded with zeros, to this number."""
    title: str | None = None
    """Its name in figures and tables."""


class Model(Tagger[ModelSettings]):
    """Your own model as a tagger. It can be studied, or be the base of `Flat`, `KNN` or `DDT`.

    It is given the columns as one (jets, columns) matrix and then, if they are among its inputs,
    the constituents as (jets, `max_constituents`, 3): pT, η and φ. A function with a parameter for
    each input, or an ONNX model with an input of each name, gets the columns one by one.

    Example:
        >>> net = js.taggers.Model("net.onnx", inputs=["tau21", "d2"], side="high")
        >>> xbb = js.taggers.Model(module, inputs=names, output=0, over=[0, 3])  # of many classes
        >>> js.taggers.Flat(net).fit(table).predict(events.FatJet)
    """

    method = "model"
    settings_class = ModelSettings
    needs_fit = False
    reads_constituents = True

    @takes_settings(ModelSettings)
    def __init__(self, model: Any, inputs: Sequence[str] = (), **settings: Any) -> None:
        """Wrap a model, which is used as it is.

        Args:
            model: An ONNX file, a PyTorch module, a scikit-learn or XGBoost model, or a function.
            inputs: The columns that it takes, in its order, and `constituents` if it takes those.
        """
        self._runtime = runtime_of(model)
        super().__init__(inputs=inputs, **settings)
        if len(set(self.inputs)) < len(self.inputs):
            raise InputError(f"An input is named twice in {list(self.inputs)}. Name each once.")
        self._runtime.check_inputs(self._column_names, CONSTITUENTS in self.inputs)
        own, given = self._runtime.constituents, self.settings.max_constituents
        self._width = own or given
        if (CONSTITUENTS in self.inputs) != bool(self._width) or given not in (None, self._width):
            takes = f"takes {own} constituents" if own else "does not say how many it takes"
            raise InputError(
                f"{self._runtime.name} {takes}. Give that number as max_constituents, if and only "
                f"if '{CONSTITUENTS}' is among the inputs."
            )

    @classmethod
    def from_stored(cls, settings: dict[str, Any], arrays: Mapping[str, Array]) -> Self:
        return cls(OnnxGraph(arrays["onnx"].tobytes(), settings["title"]), **settings)

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.settings.inputs

    @property
    def signal_side(self) -> Side:
        return self.settings.side

    @property
    def title(self) -> str:
        return self.settings.title or self._runtime.name.removesuffix(".onnx")

    @property
    def is_fitted(self) -> bool:
        return True

    @property
    def digest(self) -> str:
        about = self.settings.model_dump(mode="json", exclude={"title"})
        return storage.digest([about, self._runtime.digest], {})

    def restore(self, arrays: dict[str, Array], training: dict[str, Any]) -> None:
        super().restore({}, training)
        if isinstance(self._runtime, Onnx):
            self.arrays["onnx"] = np.frombuffer(self._runtime.model.content, np.uint8)

    def about(self) -> dict[str, Any]:
        if not isinstance(self._runtime, Onnx):
            raise InputError(
                f"A file cannot hold {self.title} without pickling it. Export it to ONNX, and wrap "
                "that file."
            )
        about = super().about()
        return about | {"settings": about["settings"] | {"title": self.title}}

    def __repr__(self) -> str:
        return f"{self.title} on {', '.join(self.inputs)}; signal is {self.signal_side}"

    def _fit(self, sample: Sample) -> None:
        """The model stays as it is. A fit only finds the cut that keeps half of the signal."""

    @property
    def _column_names(self) -> list[str]:
        return [name for name in self.inputs if name != CONSTITUENTS]

    def score(self, columns: Columns, device: DeviceName = "cpu") -> Floats:
        lists = as_lists(columns[CONSTITUENTS]) if self._width else None
        size, step = len(columns[self.inputs[0]]), self._runtime.batch_jets
        use_gpu = get_device(device).name != "cpu"
        if use_gpu and step > 1:
            step = Runtime.batch_jets
        scores = []
        for first in range(0, size, step):
            stop = min(first + step, size)
            some = {name: columns[name][first:stop] for name in self._column_names}
            padded = None
            if lists is not None and self._width:
                padded = _padded(lists.slice(first, stop), self._width)
            outputs = outputs_of(self._runtime, Batch(some, padded), stop - first, use_gpu)
            scores.append(self._combined(outputs))
        return np.concatenate(scores) if scores else np.empty(0, np.float32)

    def _combined(self, outputs: Mapping[str, Floats]) -> Floats:
        chosen = self.settings.output
        if not chosen and (len(outputs) == 1 or self._runtime.usual_output is not None):
            chosen = (self._runtime.usual_output or 0,)
        if not chosen and "score" in outputs:
            chosen = ("score",)
        if not chosen:
            raise InputError(
                f"{self.title} has the outputs {', '.join(outputs)}. Say which is the score with "
                "output=, and with over= any that it is divided by."
            )
        score = self._sum(outputs, chosen)
        if self.settings.over:
            with np.errstate(divide="ignore", invalid="ignore"):
                score = score.astype(float) / self._sum(outputs, self.settings.over)
        return score

    def _sum(self, outputs: Mapping[str, Floats], chosen: Sequence[int | str]) -> Floats:
        # Beside the classes' probabilities, a converted classifier also gives its verdict.
        numbered = [x for x in outputs.values() if x.dtype.kind == "f"] or list(outputs.values())
        for key in chosen:
            if key not in outputs and not (isinstance(key, int) and 0 <= key < len(numbered)):
                raise InputError(
                    f"{self.title} has no output {key!r}. It has: {', '.join(outputs)}."
                )
        parts = [numbered[key] if isinstance(key, int) else outputs[key] for key in chosen]
        if len(parts) == 1:
            return parts[0].astype(np.result_type(parts[0], np.float32), copy=False)
        total: Floats = np.sum(parts, axis=0, dtype=float)
        return total


def _padded(given: Lists, width: int) -> Floats:
    """Return (jets, width, 3): each jet's hardest constituents in falling pT, and then zeros."""
    lists = given.select(given["pt"] > 0)
    owner, pt = parents(lists.offsets), lists["pt"]
    position = np.arange(len(owner)) - lists.offsets[owner]
    is_sorted = not ((pt[1:] > pt[:-1]) & (position[1:] > 0)).any()
    order = np.arange(len(owner)) if is_sorted else np.lexsort((-pt, owner))
    padded, fits = np.zeros((len(lists) * width, len(FIELDS)), np.float32), position < width
    slots, order = (owner * width + position)[fits], order[fits]
    for column, field in enumerate(FIELDS):
        padded[slots, column] = lists[field][order]
    return padded.reshape(len(lists), width, len(FIELDS))
