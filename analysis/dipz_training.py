"""Train DIPz on event files."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from jetsieve.analysis.truth_sample import TruthStudy, read_truth
from jetsieve.atomic import refuse_existing
from jetsieve.errors import InputError, require_extra
from jetsieve.inputs.fileset import Fileset
from jetsieve.kernels.arrays import Array
from jetsieve.kernels.jagged import Lists
from jetsieve.models.dipz.model import Dipz, load_model
from jetsieve.models.dipz.settings import Training
from jetsieve.processors.user_code import FOR_TRAINING, UserCode
from jetsieve.settings import takes_settings


class DipzStudy(TruthStudy, Training):
    """All settings of `train dipz`."""


@takes_settings(DipzStudy)
def train_dipz(
    fileset: Fileset,
    output: str | Path | None = None,
    *,
    start: str | Path | None = None,
    overwrite: bool = False,
    command: str | None = None,
    progress: bool = True,
    **settings: Any,
) -> Dipz:
    """Train DIPz on simulated jets. Every jet counts once, whatever its generator weight.

    It takes `select_events`, `select_jets`, `weight` and `columns` as the processors do. A jet's
    loss is multiplied by that `weight`.

    Args:
        fileset: Files, folders, globs or a coffea fileset.
        output: The model's file. Its loss curves are drawn beside it, and an interrupted training
            carries on from its last epoch.
        start: Fine-tune this model: `default`, `paper` or a file.
        overwrite: Replace `output`.
        command: A command line to record in the model.
        progress: Show a progress bar.

    Returns:
        The model at its lowest validation loss.

    Example:
        >>> model = js.train_dipz(js.sample("ttbar"), start="default", epochs=2)
    """
    require_extra("train", "torch")
    from jetsieve.models.dipz.training import fit_dipz

    functions = {name: settings.pop(name) for name in FOR_TRAINING if name in settings}
    study = DipzStudy(**settings)
    path = Path(output) if output else None
    if path:
        refuse_existing(path, overwrite)
    base = load_model(start) if start else None
    if base and (shape := study.model_fields_set & Training.ARCHITECTURE):
        raise InputError(
            f"A fine-tuned model keeps its layers and inputs, so drop {', '.join(sorted(shape))}."
        )
    fields = (base or study.architecture()).inputs.track_fields
    sample = read_truth(fileset, study, UserCode(study.selection, **functions), fields)
    fit_on, held_out = map(_single_jets, (sample.training, sample.validation))
    checkpoint = path.with_name(f"{path.name}.checkpoint") if path else None
    plain = study.model_copy(
        update={"layout": None, "validation": (), "selection": None, "friends": ()}
    )
    model = fit_dipz(fit_on, held_out, plain, start=base, checkpoint=checkpoint, progress=progress)
    model = replace(model, training={**model.training, "command": command, "files": sample.files})
    if path and checkpoint:
        from jetsieve.analysis.figures.style import save_figure
        from jetsieve.analysis.figures.training import loss_curves

        model.save(path)
        checkpoint.unlink()
        save_figure(lambda ax: loss_curves(model, ax=ax), [path.with_suffix(".loss.png")])
    return model


def _single_jets(
    chunks: Iterator[tuple[Lists, Lists]],
) -> Iterator[tuple[Mapping[str, Array], Lists]]:
    return ((jets.columns, tracks) for jets, tracks in chunks)
