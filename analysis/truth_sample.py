"""Simulated jets with their tracks and true z, split into a training and a validation part."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from jetsieve.errors import InputError
from jetsieve.execution.ledger import FileRecord, count
from jetsieve.execution.opening import open_with_friends
from jetsieve.execution.overlap import FirstEvents
from jetsieve.execution.resolving import resolve_here
from jetsieve.inputs.chunk import Chunk
from jetsieve.inputs.events import jet_branches, read_jets
from jetsieve.inputs.fileset import Fileset, refuse_repeats, resolve
from jetsieve.inputs.layout import Column, Layout
from jetsieve.inputs.selection import JetSelection
from jetsieve.inputs.sources.base import Source
from jetsieve.inputs.user_columns import with_jet_and_track_columns
from jetsieve.kernels.jagged import Lists, Spread
from jetsieve.kernels.tracks import baselines
from jetsieve.processors import unit_check
from jetsieve.processors.pileup import jet_columns
from jetsieve.processors.reader import ProcessorSettings, Reader
from jetsieve.processors.study import DatasetRecord
from jetsieve.processors.user_code import UserCode

_CHUNK_EVENTS = 20_000
_VALIDATION_FRACTION = 0.1


class TruthStudy(JetSelection):
    layout: str | None = None
    """A built-in layout or a YAML file. By default each file's own is recognised."""
    selection: str | None = None
    """A Python file with select_events, select_jets, weight or columns."""
    friends: tuple[str, ...] = ()
    """Further branches of each input, as for a run."""
    validation: tuple[str, ...] = ()
    """Files to validate on. By default the last tenth of each dataset is held out."""


class _TruthReader(Reader):
    """Reads jets with their tracks and true z. Their order does not matter, as it does for MLPL."""

    event_fields = ("event", "run", "luminosity_block")

    def __init__(self, study: TruthStudy, user: UserCode, track_fields: tuple[str, ...]) -> None:
        user.for_training()
        super().__init__(ProcessorSettings(friends=study.friends), study.layout, user)
        self.track_fields = track_fields

    def with_columns(self, layout: Layout, names: Collection[str]) -> Layout:
        return with_jet_and_track_columns(layout, names, self.track_fields)

    def is_truth(self, column: str) -> bool:
        return False

    def find_columns(self, source: Source, layout: Layout) -> dict[str, Column]:
        columns = jet_columns(layout, self.track_fields, source.path)
        if "true_z" not in layout.jets:
            raise InputError(f"{source.path} has no true z for its jets. Train on simulation.")
        return columns

    def has_truth(self, layout: Layout, columns: Mapping[str, Column]) -> bool:
        return True

    def branches(self, record: DatasetRecord) -> list[str]:
        return jet_branches(record.layout, self.track_fields, record.name)


class _Part(NamedTuple):
    """Consecutive entries of a file."""

    file: FileRecord
    record: DatasetRecord
    start: int
    stop: int


class TruthSample(NamedTuple):
    """Each part yields chunks of events' jets, with a `weight`, and of those jets' tracks."""

    training: Iterator[tuple[Lists, Lists]]
    validation: Iterator[tuple[Lists, Lists]]
    files: dict[str, str]
    """The name of each, by its identity."""


def read_truth(
    fileset: Fileset, study: TruthStudy, user: UserCode, track_fields: tuple[str, ...]
) -> TruthSample:
    reader = _TruthReader(study, user, track_fields)
    training = _parts(fileset, reader)
    validation = _parts(study.validation, reader) if study.validation else []
    files = list({id(part.file): part.file for part in [*training, *validation]}.values())
    refuse_repeats((file.identity, file.dataset, file.path) for file in files)
    if not validation:
        training, validation = _hold_out(training)
    # No event may come twice, be it in one dataset or in two.
    first_events = FirstEvents(files, {file.dataset for file in files})
    fit_on, held_out = (_stream(x, reader, study, first_events) for x in (training, validation))
    return TruthSample(fit_on, held_out, {file.identity: Path(file.path).name for file in files})


def _parts(fileset: Fileset, reader: _TruthReader) -> list[_Part]:
    study = resolve_here(reader, resolve(fileset))
    return [
        _Part(file, record, start, stop)
        for file, record in zip(study.ledger.files, study.records, strict=True)
        if record
        for start, stop in file.planned
    ]


def _hold_out(parts: list[_Part]) -> tuple[list[_Part], list[_Part]]:
    """Whole files where there are enough, since the events of one file may share their pile-up."""
    training, validation = [], []
    for dataset in dict.fromkeys(part.file.dataset for part in parts):
        own = [part for part in parts if part.file.dataset == dataset]
        if held := round(_VALIDATION_FRACTION * len(own)):
            training += own[:-held]
            validation += own[-held:]
        else:
            events, last = count((part.start, part.stop) for part in own), own.pop()
            edge = max(last.stop - math.ceil(_VALIDATION_FRACTION * events), last.start)
            training += [*own, last._replace(stop=edge)]
            validation.append(last._replace(start=edge))
    return training, validation


def _stream(
    parts: list[_Part], reader: _TruthReader, selection: JetSelection, first_events: FirstEvents
) -> Iterator[tuple[Lists, Lists]]:
    for file, record, first, last in parts:
        counts, sought = Counter[str](), first_events.sought_in(file)
        with closing(open_with_friends(file)) as source:
            for start in range(first, last, _CHUNK_EVENTS):
                chunk = Chunk(source, start, min(start + _CHUNK_EVENTS, last))
                first_events.refuse_others(file, reader.find_events(chunk, record, sought))
                loaded = reader.load(chunk, record)
                fields, weight = reader.track_fields, loaded.events["weight"]
                found = read_jets(loaded.chunk, record.layout, selection, fields, loaded.jet_mask)
                flat, tracks, read = found.jets, found.tracks, found.counts
                if (weight < 0).any():
                    cure = "A loss with such a weight has no minimum. Take its absolute value."
                    raise chunk.error("the weight is negative", int((weight < 0).argmax()), cure)
                assert tracks is not None
                simple, hardest = baselines(tracks.offsets, tracks["z"], tracks["pt"], tracks["pt"])
                counts.update(read)
                counts.update(unit_check.count_near_truth(flat["true_z"], simple[0], hardest >= 0))
                unit_check.check_energy_unit(file.path, counts)
                unit_check.check_truth(file.path, counts)
                jets = {name: flat[name] for name in ("pt", "eta", "true_z")}
                jets["weight"] = Spread(flat.offsets, flat["pt"])(weight)
                yield Lists(flat.offsets, jets), tracks
