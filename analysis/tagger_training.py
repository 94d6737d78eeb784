"""Fit a set of taggers to the jets of some files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import awkward as ak
import numpy as np
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt

from jetsieve.errors import InputError, require_extra
from jetsieve.execution.run import execute
from jetsieve.execution.settings import RunSettings
from jetsieve.inputs.fileset import Fileset, resolve
from jetsieve.inputs.layout import load_layout
from jetsieve.inputs.pilot import common_columns
from jetsieve.kernels.compile import Array
from jetsieve.kernels.substructure import MULTIPLICITY, VARIABLES
from jetsieve.models import storage
from jetsieve.models.taggers.analytical import OneVariable, Variable
from jetsieve.models.taggers.base import Kinematics, Side, Tagger
from jetsieve.models.taggers.catalogue import METHODS, load
from jetsieve.models.taggers.constituents import CONSTITUENTS, as_constituents
from jetsieve.models.taggers.flat import (
    FURTHER_INPUTS,
    Flat,
    strongest_classifier,
    strongest_inputs,
)
from jetsieve.models.taggers.neural import Neural
from jetsieve.processors.decorrelation import DecorrelationProcessor, JetTableSettings
from jetsieve.progress import progress_bar

Method = Literal[
    "tau21",
    "d2",
    "ddt",
    "knn",
    "css",
    "nn",
    "ann",
    "adaboost",
    "uboost",
    "planing",
    "disco",
    "mode",
    "flat",
    "flat_count",
    "flat_shapes",
]


class TaggerStudy(JetTableSettings):
    methods: tuple[Method, ...] = ("ddt", "knn", "css", "nn", "ann", "adaboost", "uboost", "flat")
    """Also tau21, d2, planing, disco, mode, flat_count and flat_shapes.

    The plain variable of ddt, knn and css comes along.
    """
    variable: str | None = None
    """The column that ddt, knn, css and flat decorrelate, such as n2b1, in place of their own."""
    side: Side | None = None
    """Which side of that column is signal. With signal jets it is measured."""
    features: tuple[str, ...] = VARIABLES
    """The inputs of networks and trees. Networks can also read constituents.

    By default flat adds those and n_constituents where the files have them.
    """
    lambdas: tuple[NonNegativeFloat, ...] = ()
    """Further values of λ for ann."""
    alphas: tuple[NonNegativeFloat, ...] = ()
    """Further values of α for uboost."""
    epochs: PositiveInt | None = None
    """Of each network. By default it suits the sample's size."""
    n_trees: PositiveInt | None = None
    """Of adaboost and uboost, in place of 500."""
    seed: NonNegativeInt = 0
    """Of the networks."""
    options: dict[Method, dict[str, Any]] = {}  # noqa: RUF012
    """Any of a method's own settings, by method. This is for the --config file."""

    def taggers(self, further: set[str]) -> Iterator[tuple[str, Tagger[Any]]]:
        """The taggers to fit, by name. `further` are the optional columns that the files have."""
        shared = self.model_dump(include=set(Kinematics.model_fields))
        offered: dict[str, Any] = {
            "variable": self.variable,
            "side": self.side,
            "inputs": self.features,
            "device": self.device,
        }
        offered |= {"epochs": self.epochs, "n_trees": self.n_trees, "seed": self.seed}

        def settings_of(kind: type[Tagger[Any]], method: Method) -> dict[str, Any]:
            taken = {
                k: x
                for k, x in offered.items()
                if x is not None and k in kind.settings_class.model_fields
            }
            return shared | taken | self.options.get(method, {})

        wanted = {"flat": further, "flat_count": {MULTIPLICITY}, "flat_shapes": set()}
        for method in self.methods:
            if method in ("tau21", "d2"):
                yield method, Variable(variable=method, **shared)
                continue
            if method in wanted:
                own = settings_of(METHODS["planing"], method)
                named = {*self.model_fields_set, *self.options.get(method, {})}
                if named.isdisjoint({"features", "inputs"}):
                    own["inputs"] = strongest_inputs(wanted[method])
                base = self.variable or strongest_classifier(own.pop("inputs"), **own)
                tagger: Tagger[Any] = Flat(base, self.side, **shared)
            else:
                tagger = METHODS[method](**settings_of(METHODS[method], method))
            plain = tagger.base if isinstance(tagger, Flat) else tagger
            if isinstance(plain, OneVariable):
                name = plain.settings.variable
                yield name, Variable(variable=name, side=plain.settings.side, **shared)
            yield method, tagger
            key, word, values = (
                ("strength", "lambda", self.lambdas)
                if method == "ann"
                else ("alpha", "alpha", self.alphas)
            )
            for value in values if method in ("ann", "uboost") else ():
                if value != getattr(tagger.settings, key):
                    yield (
                        f"{method}_{word}{value:g}",
                        type(tagger)(**tagger.settings.model_dump() | {key: value}),
                    )


def train_taggers(
    fileset: Fileset,
    output: str | Path | None = None,
    *,
    overwrite: bool = False,
    command: str | None = None,
    progress: bool = True,
    **settings: Any,
) -> dict[str, Tagger[Any]]:
    """Fit the taggers of a `TaggerStudy`, and return them by name. The jets are held in memory.

    With `output`, each is saved in that folder as soon as it is fitted, with its diagnostic figure,
    and the same call again fits only those that are missing.
    """
    study, folder = TaggerStudy(**settings), Path(output) if output else None
    fileset = list(fileset) if isinstance(fileset, Iterator) else fileset
    layout = load_layout(study.layout) if study.layout else None
    taggers = dict(study.taggers(common_columns(resolve(fileset), layout, FURTHER_INPUTS)))
    if any(isinstance(getattr(tagger, "base", tagger), Neural) for tagger in taggers.values()):
        require_extra("train", "torch")
    table, files = _read(fileset, study, taggers, progress)
    stored = {} if folder is None or overwrite else _reusable(folder, taggers, table)
    with progress_bar("Taggers", len(taggers), progress) as advance:
        for name, tagger in taggers.items():
            if name not in stored:
                tagger.fit(table)
                tagger.training |= {
                    "files": files,
                    "command": command,
                    "fingerprint": _fingerprint(tagger, table),
                }
                if folder:
                    _save(tagger, folder, name)
            advance(1)
    return taggers | stored


def _read(
    fileset: Fileset, study: TaggerStudy, taggers: dict[str, Tagger[Any]], progress: bool
) -> tuple[dict[str, Array], dict[str, str]]:
    """The labelled jets with their scaled weights, read by the job itself, and their files."""
    keep = dict.fromkeys(name for tagger in taggers.values() for name in tagger.fit_inputs)
    selection: dict[str, Any] = study.model_dump(include=set(JetTableSettings.model_fields)) | {
        "save_columns": True
    }
    reader = DecorrelationProcessor({}, keep=list(keep), **selection)
    result = execute(reader, fileset, RunSettings(), progress=progress)
    if not any(c.get("jets_signal") or c.get("jets_background") for c in result.counts.values()):
        unlabelled = any(c.get("jets_unlabelled") for c in result.counts.values())
        raise InputError(
            "No selected jet has a label. Give a label column, or name datasets with --signal and "
            "--background."
            if unlabelled
            else f"No jet passed the selection: {result.counts}. Check --pt-range and --mass-range."
        )
    columns = result.columns
    names = {"label": "label", "weight": "weight", study.pt: "pt", study.mass: "mass"}
    table = {
        name: as_constituents(columns[own]) if name == CONSTITUENTS else columns[own].to_numpy()
        for name, own in ({k: k for k in keep} | names).items()
    }
    datasets = columns["dataset"].combine_chunks()
    scales = np.array([result.scales[name] for name in datasets.dictionary.to_pylist()])
    table["weight"] = table["weight"] * scales[datasets.indices.to_numpy()]
    files = {file.identity: Path(file.path).name for file in result.ledger.files}
    return {name: column[table["label"] >= 0] for name, column in table.items()}, files


def _fingerprint(tagger: Tagger[Any], table: dict[str, Array]) -> str:
    parts = [tagger, *([tagger.base] if isinstance(tagger, Flat) else [])]
    settings = [[x.method, x.settings.model_dump(mode="json", exclude={"device"})] for x in parts]
    arrays = {name: table[name] for name in (*tagger.fit_inputs, "label", "weight")}
    if CONSTITUENTS in arrays:
        arrays[CONSTITUENTS] = ak.ravel(arrays[CONSTITUENTS]).to_numpy()
    return storage.digest(settings, arrays)


def _reusable(
    folder: Path, taggers: dict[str, Tagger[Any]], table: dict[str, Array]
) -> dict[str, Tagger[Any]]:
    """The taggers that an earlier call fitted alike. Any other of the same name is not replaced."""
    stored = {}
    for name, tagger in taggers.items():
        if (path := folder / f"{name}{storage.SUFFIX}").exists():
            stored[name] = load(path)
            if stored[name].training.get("fingerprint") != _fingerprint(tagger, table):
                raise InputError(
                    f"{path} was fitted to other jets or with other settings. Use another folder, "
                    "or --overwrite."
                )
    return stored


def _save(tagger: Tagger[Any], folder: Path, name: str) -> None:
    from jetsieve.analysis.figures.style import save_figure
    from jetsieve.analysis.figures.taggers import diagnostic

    tagger.save(folder / f"{name}{storage.SUFFIX}")
    if not isinstance(tagger, Variable):
        save_figure(lambda ax: diagnostic(tagger, ax=ax), [folder / "figures" / f"{name}.png"])
