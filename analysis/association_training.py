"""Train the association on event files."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from jetsieve.analysis.truth_sample import TruthStudy, read_truth
from jetsieve.atomic import refuse_existing
from jetsieve.errors import require_extra
from jetsieve.inputs.fileset import Fileset
from jetsieve.kernels.jagged import Lists
from jetsieve.models.association.model import TRACK_FIELDS, TRACK_SELECTION, AssociationModel
from jetsieve.models.association.settings import AssociationTraining
from jetsieve.models.track_selection import apply_selection
from jetsieve.processors.user_code import FOR_TRAINING, UserCode
from jetsieve.settings import takes_settings


class AssociationStudy(TruthStudy, AssociationTraining):
    """All settings of `train association`."""


@takes_settings(AssociationStudy)
def train_association(
    fileset: Fileset,
    output: str | Path | None = None,
    *,
    overwrite: bool = False,
    command: str | None = None,
    progress: bool = True,
    **settings: Any,
) -> AssociationModel:
    """Train the association of jets with vertices, on simulation with pile-up.

    It takes `select_events`, `select_jets`, `weight` and `columns` as `train_dipz` does. The
    events are held in memory, at about 2 kB each.

    Args:
        fileset: Files, folders, globs or a coffea fileset. Mix signal and background.
        output: The model's file.
        overwrite: Replace `output`.
        command: A command line to record in the model.
        progress: Show a progress bar.

    Returns:
        The model at its lowest validation loss.

    Example:
        >>> model = js.train_association(js.sample("ttbar"), epochs=2)
    """
    require_extra("train", "torch")
    from jetsieve.models.association.training import fit_association

    functions = {name: settings.pop(name) for name in FOR_TRAINING if name in settings}
    study = AssociationStudy(**settings)
    path = Path(output) if output else None
    if path:
        refuse_existing(path, overwrite)
    sample = read_truth(fileset, study, UserCode(study.selection, **functions), TRACK_FIELDS)
    fit_on, held_out = map(_with_selected_tracks, (sample.training, sample.validation))
    model = fit_association(fit_on, held_out, study, progress)
    model = replace(model, training={**model.training, "command": command, "files": sample.files})
    if path:
        model.save(path)
    return model


def _with_selected_tracks(chunks: Iterator[tuple[Lists, Lists]]) -> Iterator[tuple[Lists, Lists]]:
    return ((jets, apply_selection(TRACK_SELECTION, tracks)[0]) for jets, tracks in chunks)
