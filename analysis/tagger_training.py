"""Fit a set of taggers to the jets of some files."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import awkward as ak

from jetsieve.analysis.tagger_folder import TaggerFolder
from jetsieve.analysis.tagger_study import ONLY_FOR_RUNS, TaggerStudy
from jetsieve.errors import InputError, require_extra
from jetsieve.execution.folder import locked
from jetsieve.execution.resolving import resolve_here
from jetsieve.execution.result import Result
from jetsieve.execution.run import execute
from jetsieve.execution.settings import RunSettings
from jetsieve.inputs.fileset import Fileset, resolve
from jetsieve.inputs.jet_table import find_columns
from jetsieve.inputs.layout import Column, Layout
from jetsieve.inputs.sources.base import Source
from jetsieve.kernels.arrays import Array
from jetsieve.models import storage
from jetsieve.models.taggers.base import Kinematics, Tagger
from jetsieve.models.taggers.constituents import CONSTITUENTS, as_constituents
from jetsieve.models.taggers.flat import FURTHER_INPUTS, Flat
from jetsieve.models.taggers.neural import Neural
from jetsieve.processors.decorrelation import DecorrelationProcessor
from jetsieve.processors.decorrelation_settings import JetTableSettings
from jetsieve.processors.user_code import FOR_TRAINING
from jetsieve.progress import progress_bar
from jetsieve.settings import takes_settings

logger = logging.getLogger(__name__)


@takes_settings(TaggerStudy, without=ONLY_FOR_RUNS)
def train_taggers(
    fileset: Fileset,
    output: str | Path | None = None,
    *,
    overwrite: bool = False,
    command: str | None = None,
    progress: bool = True,
    **settings: Any,
) -> dict[str, Tagger[Any]]:
    """Fit taggers to the labelled jets of some files. The jets are held in memory.

    It takes `select_events`, `select_jets`, `weight` and `columns` as the processors do.

    Args:
        fileset: Files, folders, globs or a coffea fileset.
        output: A folder for the taggers and their diagnostic figures. Each is saved as soon as it
            is fitted, and the same call again fits only those that are missing. Further methods
            can be added later, if the jets and their selection are the same.
        overwrite: Replace all taggers that an earlier training wrote in `output`, once the new
            ones are fitted. Your own files there are left alone.
        command: A command line to record in each tagger.
        progress: Whether to draw progress bars.

    Returns:
        The fitted taggers, by name.

    Example:
        >>> files = {"w": [js.sample("w")], "qcd": [js.sample("qcd")]}
        >>> taggers = js.train_taggers(files, "taggers", methods=["ddt", "flat"], variable="d2")
        >>> list(taggers)
        ['d2', 'ddt', 'flat']
    """
    functions = {name: settings.pop(name) for name in FOR_TRAINING if name in settings}
    study = TaggerStudy(**settings)
    fileset = list(fileset) if isinstance(fileset, Iterator) else fileset
    selection = study.model_dump(include=set(JetTableSettings.model_fields), exclude_unset=True)
    selection |= functions
    further: set[str] = set()
    if "flat" in study.methods:
        shared = resolve_here(_FurtherInputs({}, **selection), resolve(fileset)).shared_columns
        further = set(shared.intersection(FURTHER_INPUTS))
    taggers = dict(study.taggers(further))
    if any(isinstance(getattr(tagger, "base", tagger), Neural) for tagger in taggers.values()):
        require_extra("train", "torch")
    with ExitStack() as held:
        folder = None
        if output is not None:
            held.enter_context(locked(Path(output)))
            folder = TaggerFolder(Path(output), overwrite)
            folder.refuse_users_files(taggers)
        table, result = _read(fileset, selection, taggers, progress)
        record = {
            "files": {file.identity: Path(file.path).name for file in result.ledger.files},
            "command": command,
            "jets_digest": _jets_digest(study, table),
        }
        return _fit(taggers, table, result.origin, record, folder, progress)


class _JetReader(DecorrelationProcessor):
    """Leaves out the variations and shifts of a selection file that runs use too."""

    def __init__(self, taggers: dict[str, Any], **settings: Any) -> None:
        super().__init__(taggers, **settings)
        self.user.for_training()
        self.variations = self.variations[:1]


class _FurtherInputs(_JetReader):
    """Also looks for the columns that `flat` takes if all files have them."""

    def find_columns(self, source: Source, layout: Layout) -> dict[str, Column]:
        further = find_columns(source, layout, (), FURTHER_INPUTS)
        return super().find_columns(source, layout) | further


def _fit(
    taggers: dict[str, Tagger[Any]],
    table: dict[str, Array],
    origin: dict[str, Any] | None,
    record: dict[str, Any],
    folder: TaggerFolder | None,
    progress: bool,
) -> dict[str, Tagger[Any]]:
    """Fit and save those that the folder lacks. Each keeps `origin` and `record`."""
    fingerprints = {name: _fingerprint(tagger, table) for name, tagger in taggers.items()}
    reused = folder.reusable(fingerprints, record["jets_digest"]) if folder else {}
    taggers = taggers | reused
    with progress_bar("Taggers", len(taggers), progress) as advance:
        for name, tagger in taggers.items():
            if name in reused:
                logger.info("%s is fitted already", name)
            else:
                logger.info("Fitting %s to %d jets", name, len(table["label"]))
                tagger.fit(table, origin)
                tagger.training |= record | {"fingerprint": fingerprints[name]}
                if folder:
                    folder.save(name, tagger)
            if folder:
                folder.draw(name, tagger)
            advance(1)
    if folder:
        folder.finish(taggers)
    return taggers


def _read(
    fileset: Fileset, selection: dict[str, Any], taggers: dict[str, Tagger[Any]], progress: bool
) -> tuple[dict[str, Array], Result]:
    """Return the labelled jets with their scaled weights, and the run that read them."""
    keep = dict.fromkeys(name for tagger in taggers.values() for name in tagger.fit_inputs)
    reader = _JetReader({}, keep=list(keep), save_columns=True, **selection)
    result = execute(reader, fileset, RunSettings(), progress=progress)
    counts = sum(result.counts.values(), Counter[str]())
    if not counts["jets_signal"] and not counts["jets_background"]:
        if counts["jets_unlabelled"]:
            raise InputError(
                "No selected jet has a label. Give a label column, or name datasets with --signal "
                "and --background."
            )
        raise InputError(
            f"No jet passed the selection: {dict(counts)}. Check --pt-range and --mass-range."
        )
    columns, settings = result.columns, reader.settings
    saved_as = {name: name for name in (*keep, "label", "weight")}
    saved_as |= {settings.pt: "pt", settings.mass: "mass"}
    labelled = columns["label"].to_numpy() >= 0
    table = {}
    for name, saved in saved_as.items():
        column = columns[saved]
        table[name] = (as_constituents(column) if name == CONSTITUENTS else column.to_numpy())[
            labelled
        ]
    return table, result


def _jets_digest(study: TaggerStudy, table: dict[str, Array]) -> str:
    """A hash of the selection and the selected jets, whichever taggers are fitted to them."""
    selection = study.model_dump(mode="json", include={*Kinematics.model_fields, "max_eta"})
    jets = {name: table[name] for name in (study.pt, study.mass, "label", "weight")}
    return storage.digest(selection, jets)


def _fingerprint(tagger: Tagger[Any], table: dict[str, Array]) -> str:
    """A hash of all that a tagger's fit depends on: its settings and the columns that it reads."""
    parts = [tagger]
    if isinstance(tagger, Flat) and isinstance(tagger.base, Tagger):
        parts.append(tagger.base)
    settings = [[x.method, x.settings.model_dump(mode="json", exclude={"device"})] for x in parts]
    arrays = {name: table[name] for name in (*tagger.fit_inputs, "label", "weight")}
    if CONSTITUENTS in arrays:
        arrays[CONSTITUENTS] = ak.ravel(arrays[CONSTITUENTS]).to_numpy()
    return storage.digest(settings, arrays)
