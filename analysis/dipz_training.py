"""Train DIPz on event files."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from jetsieve.errors import InputError, require_extra
from jetsieve.inputs.chunk import Chunk
from jetsieve.inputs.events import jet_branches, read_jets
from jetsieve.inputs.fileset import File, Fileset, refuse_repeats, resolve
from jetsieve.inputs.layout import Layout, layout_for, load_layout
from jetsieve.inputs.selection import JetSelection
from jetsieve.inputs.sources.opening import open_source
from jetsieve.kernels.jagged import Lists, split
from jetsieve.kernels.tracks import baselines
from jetsieve.models.dipz.features import Columns
from jetsieve.models.dipz.model import Dipz, load_model
from jetsieve.models.dipz.settings import Training
from jetsieve.processors.unit_check import check_truth, count_near_truth

_CHUNK_EVENTS = 20_000
_VALIDATION_SHARE = 0.1


class DipzStudy(JetSelection, Training):
    layout: str | None = None
    """A built-in layout or a YAML file. By default each file's own is recognised."""
    validation: tuple[str, ...] = ()
    """Files to validate on. By default the last tenth of each dataset is held out."""


class _Part(NamedTuple):
    dataset: str
    file: File
    layout: Layout
    identity: str
    start: int
    stop: int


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
    """Train DIPz with the settings of `DipzStudy`, or fine-tune the model `start`.

    With `output`, the model is saved there and its loss curves beside it, and an interrupted
    training carries on from its last epoch. Every jet counts once, whatever its event's weight.
    """
    require_extra("train", "torch")
    from jetsieve.models.dipz.training import fit_dipz

    study = DipzStudy(**settings)
    path = Path(output) if output else None
    if path and (path.is_dir() or (path.exists() and not overwrite)):
        raise InputError(f"{path} exists already. Choose another name, or use --overwrite.")
    base = load_model(start) if start else None
    if base and (shape := study.model_fields_set & Training.ARCHITECTURE):
        raise InputError(
            f"A fine-tuned model keeps its layers and inputs, so drop {', '.join(sorted(shape))}."
        )
    fields = (base or study.architecture()).inputs.track_fields
    training = _parts(fileset, study, fields)
    validation = _parts(study.validation, study, fields) if study.validation else []
    refuse_repeats((p.identity, p.dataset, p.file.path) for p in [*training, *validation])
    if not validation:
        training, validation = _hold_out(training)

    checkpoint = path.with_name(f"{path.name}.checkpoint") if path else None
    fit_on, held_out = (_stream(parts, study, fields) for parts in (training, validation))
    plain = study.model_copy(update={"layout": None, "validation": ()})
    model = fit_dipz(fit_on, held_out, plain, start=base, checkpoint=checkpoint, progress=progress)
    files = {p.identity: Path(p.file.path).name for p in [*training, *validation]}
    model = replace(model, training={**model.training, "command": command, "files": files})
    if path and checkpoint:
        from jetsieve.analysis.figures.style import save_figure
        from jetsieve.analysis.figures.training import loss_curves

        model.save(path)
        checkpoint.unlink()
        save_figure(lambda ax: loss_curves(model, ax=ax), [path.with_suffix(".loss.png")])
    return model


def _parts(fileset: Fileset, study: DipzStudy, fields: tuple[str, ...]) -> list[_Part]:
    given = load_layout(study.layout) if study.layout else None
    parts = []
    for name, dataset in resolve(fileset).items():
        for file in dataset.files:
            file = File(file.path, file.tree or (given.tree if given else None))
            with closing(open_source(file.path, file.tree)) as source:
                layout = layout_for(source, given)
                jet_branches(layout, fields, file.path)
                if "true_z" not in layout.jets:
                    raise InputError(
                        f"{file.path} has no true z for its jets. Train on simulation."
                    )
                parts.append(_Part(name, file, layout, source.identity, 0, source.entries))
    return parts


def _hold_out(parts: list[_Part]) -> tuple[list[_Part], list[_Part]]:
    """Whole files where there are enough, since the events of one file may share their pile-up."""
    training, validation = [], []
    for dataset in dict.fromkeys(part.dataset for part in parts):
        own = [part for part in parts if part.dataset == dataset]
        if held := round(_VALIDATION_SHARE * len(own)):
            training += own[:-held]
            validation += own[-held:]
        else:
            last = own.pop()
            events = last.stop + sum(part.stop for part in own)
            edge = max(last.stop - math.ceil(_VALIDATION_SHARE * events), 0)
            training += [*own, last._replace(stop=edge)]
            validation.append(last._replace(start=edge))
    return training, validation


def _stream(
    parts: list[_Part], selection: JetSelection, fields: tuple[str, ...]
) -> Iterator[tuple[Columns, Lists]]:
    for part in parts:
        counts: Counter[str] = Counter()
        with closing(open_source(part.file.path, part.file.tree)) as source:
            for start in range(part.start, part.stop, _CHUNK_EVENTS):
                chunk = Chunk(source, start, min(start + _CHUNK_EVENTS, part.stop))
                jets, _ = read_jets(chunk, part.layout, selection, fields)
                flat = Lists.of(jets, ("pt", "eta", "true_z"), "jets")
                tracks = Lists.of(split(jets.tracks)[1], fields, "tracks")
                simple, hardest = baselines(tracks.offsets, tracks["z"], tracks["pt"], tracks["pt"])
                counts.update(count_near_truth(flat["true_z"], simple[0], hardest >= 0))
                check_truth(part.file.path, counts)
                yield flat.columns, tracks
