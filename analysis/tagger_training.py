"""Fit a set of taggers to the jets of some files."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np

from jetsieve.analysis.tagger_folder import TaggerFolder
from jetsieve.analysis.tagger_study import ONLY_FOR_RUNS, TaggerStudy
from jetsieve.errors import InputError, require_extra
from jetsieve.execution.folder import locked
from jetsieve.execution.run import execute
from jetsieve.execution.settings import RunSettings
from jetsieve.inputs.fileset import Fileset, resolve
from jetsieve.inputs.layout import load_layout
from jetsieve.inputs.pilot import common_columns
from jetsieve.kernels.arrays import Array
from jetsieve.models import storage
from jetsieve.models.taggers.base import Kinematics, Tagger
from jetsieve.models.taggers.constituents import CONSTITUENTS, as_constituents
from jetsieve.models.taggers.flat import FURTHER_INPUTS, Flat
from jetsieve.models.taggers.neural import Neural
from jetsieve.processors.decorrelation import DecorrelationProcessor, JetTableSettings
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
    study = TaggerStudy(**settings)
    fileset = list(fileset) if isinstance(fileset, Iterator) else fileset
    layout = load_layout(study.layout) if study.layout else None
    taggers = dict(study.taggers(common_columns(resolve(fileset), layout, FURTHER_INPUTS)))
    if any(isinstance(getattr(tagger, "base", tagger), Neural) for tagger in taggers.values()):
        require_extra("train", "torch")
    with ExitStack() as held:
        folder = None
        if output is not None:
            held.enter_context(locked(Path(output)))
            folder = TaggerFolder(Path(output), overwrite)
            folder.refuse_users_files(taggers)
        table, files = _read(fileset, study, taggers, progress)
        origin = {"files": files, "command": command, "jets_digest": _jets_digest(study, table)}
        return _fit(taggers, table, origin, folder, progress)


def _fit(
    taggers: dict[str, Tagger[Any]],
    table: dict[str, Array],
    origin: dict[str, Any],
    folder: TaggerFolder | None,
    progress: bool,
) -> dict[str, Tagger[Any]]:
    """Fit and save those that the folder lacks. Each records `origin`."""
    fingerprints = {name: _fingerprint(tagger, table) for name, tagger in taggers.items()}
    reused = folder.reusable(fingerprints, origin["jets_digest"]) if folder else {}
    taggers = taggers | reused
    with progress_bar("Taggers", len(taggers), progress) as advance:
        for name, tagger in taggers.items():
            if name in reused:
                logger.info("%s is fitted already", name)
            else:
                logger.info("Fitting %s to %d jets", name, len(table["label"]))
                tagger.fit(table)
                tagger.training |= origin | {"fingerprint": fingerprints[name]}
                if folder:
                    folder.save(name, tagger)
            if folder:
                folder.draw(name, tagger)
            advance(1)
    if folder:
        folder.finish(taggers)
    return taggers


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
