"""Fit a set of taggers to the jets of some files."""

import logging
import math
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from jetsieve.analysis.tagger_folder import TaggerFolder
from jetsieve.analysis.tagger_study import TaggerStudy
from jetsieve.analysis.training_jets import TrainingJets
from jetsieve.errors import require_extra
from jetsieve.execution.folder import locked
from jetsieve.execution.resolving import resolve_here
from jetsieve.execution.result import Result
from jetsieve.inputs.fileset import Fileset, resolve
from jetsieve.inputs.jet_table import find_columns
from jetsieve.inputs.layout import Column, Layout
from jetsieve.inputs.sources.base import Source
from jetsieve.models import storage
from jetsieve.models.taggers.analytical import Variable
from jetsieve.models.taggers.base import Kinematics, Tagger
from jetsieve.models.taggers.flat import FURTHER_INPUTS, Flat
from jetsieve.models.taggers.neural import Neural
from jetsieve.processors.decorrelation import DecorrelationProcessor
from jetsieve.processors.decorrelation_settings import JetTableSettings
from jetsieve.processors.user_code import FOR_TRAINING
from jetsieve.progress import progress_bar

logger = logging.getLogger(__name__)
Runner = Callable[[DecorrelationProcessor, Fileset, Path | None], Result]
"""Runs a job, and stores its result in the folder if there is one."""
_JETS_FOR_THE_SIDE = 250_000
"""Of each class. Of a stream, only these measure the signal's side and its cut."""


def fit_taggers(
    fileset: Fileset,
    output: Path | None,
    run: Runner,
    settings: dict[str, Any],
    *,
    overwrite: bool,
    command: str | None,
    progress: bool,
) -> dict[str, Tagger[Any]]:
    """Do the work of `js.train_taggers`."""
    functions = {name: settings.pop(name) for name in FOR_TRAINING if name in settings}
    study = TaggerStudy(**settings)
    fileset = list(fileset) if isinstance(fileset, Iterator) else fileset
    selection = study.model_dump(include=set(JetTableSettings.model_fields), exclude_unset=True)
    selection |= functions
    further: set[str] = set()
    if "flat" in study.methods and study.variable is None:
        shared = resolve_here(_FurtherInputs({}, **selection), resolve(fileset)).shared_columns
        further = set(shared.intersection(FURTHER_INPUTS))
    taggers = dict(study.taggers(further))
    bases = [getattr(tagger, "base", None) or tagger for tagger in taggers.values()]
    if any(isinstance(base, Neural) for base in bases):
        require_extra("train", "torch")
    can_stream = all(isinstance(base, Variable) for base in bases)
    with ExitStack() as held:
        folder = None
        if output is not None:
            held.enter_context(locked(output))
            folder = TaggerFolder(output, overwrite)
            folder.refuse_users_files(taggers)
        on_disk = None
        if can_stream and output:
            # It outlives an interruption, so the same command goes on reading.
            on_disk = output / ".jets"
        elif can_stream:
            on_disk = Path(held.enter_context(tempfile.TemporaryDirectory()))
        keep = list(dict.fromkeys(name for x in taggers.values() for name in x.fit_inputs))
        reader = _JetReader({}, keep=keep, save_columns=True, **selection)
        jets = TrainingJets(run(reader, fileset, on_disk), keep)
        if output and on_disk:
            held.callback(shutil.rmtree, on_disk)
        most = _JETS_FOR_THE_SIDE if can_stream else math.inf
        return _fit(study, taggers, jets, most, command, folder, progress)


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
    study: TaggerStudy,
    taggers: dict[str, Tagger[Any]],
    jets: TrainingJets,
    most_in_memory: float,
    command: str | None,
    folder: TaggerFolder | None,
    progress: bool,
) -> dict[str, Tagger[Any]]:
    """Fit and save those that the folder lacks."""
    checksums, origin = jets.checksums(), jets.result.origin
    files = jets.result.ledger.files
    used = {*jets.result.members("signal"), *jets.result.members("background")}
    record: dict[str, Any] = {
        "files": {x.identity: Path(x.path).name for x in files if x.dataset in used},
        "command": command,
        "jets_digest": _jets_digest(study, checksums),
    }
    fingerprints = {name: _fingerprint(tagger, checksums) for name, tagger in taggers.items()}
    reused = folder.reusable(fingerprints, record["jets_digest"]) if folder else {}
    taggers = taggers | reused
    table, has_all = jets.at_most(most_in_memory)
    with progress_bar("Taggers", len(taggers), progress) as advance:
        for name, tagger in taggers.items():
            if name in reused:
                logger.info("%s is fitted already", name)
            else:
                logger.info("Fitting %s", name)
                if isinstance(tagger, Flat) and not has_all:
                    _fit_to_stream(tagger, jets, table)
                else:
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


def _fit_to_stream(tagger: Flat, jets: TrainingJets, first_jets: Any) -> None:
    """The first jets measure the signal's side and its cut, if there is any signal."""
    origin = jets.result.origin
    if not jets.result.members("signal"):
        tagger.fit(iter(jets), origin)
        return
    tagger.fit(first_jets, origin)
    of_the_signal = {k: x for k, x in tagger.training.items() if k == "cut"}
    tagger.fit_map_to(jets, origin)
    tagger.training |= of_the_signal


def _jets_digest(study: TaggerStudy, checksums: dict[str, int]) -> str:
    """A hash of the selection and the selected jets, whichever taggers are fitted to them."""
    selection = study.model_dump(mode="json", include={*Kinematics.model_fields, "max_eta"})
    jets = [checksums[name] for name in (study.pt, study.mass, "label", "weight")]
    return storage.digest([selection, jets], {})


def _fingerprint(tagger: Tagger[Any], checksums: dict[str, int]) -> str:
    """A hash of all that a tagger's fit depends on: its settings and the columns that it reads."""
    parts = [tagger]
    if isinstance(tagger, Flat) and isinstance(tagger.base, Tagger):
        parts.append(tagger.base)
    settings = [[x.method, x.settings.model_dump(mode="json", exclude={"device"})] for x in parts]
    jets = [checksums[name] for name in (*tagger.fit_inputs, "label", "weight")]
    return storage.digest([settings, jets], {})
