"""What jobs and trainings do alike: settle how each file is read, and load its chunks."""

import abc
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from jetsieve.errors import InputError
from jetsieve.inputs.chunk import Chunk, require_branches
from jetsieve.inputs.events import read_event_columns
from jetsieve.inputs.fileset import Metadata
from jetsieve.inputs.layout import Column, Layout, load_layout, recognise
from jetsieve.inputs.lumi_mask import LumiMask
from jetsieve.inputs.sources.base import Source
from jetsieve.inputs.sources.friends import friend_of
from jetsieve.kernels.arrays import Integers
from jetsieve.kernels.device import DeviceName
from jetsieve.processors import study
from jetsieve.processors.axes import NOMINAL
from jetsieve.processors.event_keys import event_keys
from jetsieve.processors.loaded import Loaded, load_chunk
from jetsieve.processors.study import DatasetRecord, Role
from jetsieve.processors.user_calls import UserCalls
from jetsieve.processors.user_code import UserCode
from jetsieve.settings import Settings


class ProcessorSettings(Settings):
    layout: str | None = None
    """A built-in layout or a YAML file. By default each file's own is recognised."""
    signal: tuple[str, ...] = ()
    """Datasets or processes that are signal, whatever their truth says. Globs will do."""
    background: tuple[str, ...] = ()
    """The same for background. With --signal alone, all other simulation is."""
    selection: str | None = None
    """A Python file with select_events, select_jets, weight, columns, variations or shifts."""
    friends: tuple[str, ...] = ()
    """Further branches of each input: a tree in it, a folder of friends, or a path.

    In a path, {folder}, {name}, {stem} and {dataset} stand for the input's.
    """
    lumi_mask: str | None = None
    """A golden JSON file, applied to collision data."""
    variations: dict[str, str] = Field(default_factory=dict)
    """NAME=BRANCH: a weight variation, as a branch of factors on simulation's nominal weight."""
    save_columns: bool = False
    """Also write every event's or jet's scores, as Parquet."""
    device: DeviceName = "auto"
    """Where to compute. With auto, each worker uses a GPU if it has one."""


class Reader(abc.ABC):
    """It never changes once it is made, so workers can share it."""

    usual_layout: ClassVar[str | None] = None
    """For a file that no layout recognises."""
    event_fields: ClassVar[tuple[str, ...]] = ("event", "run", "luminosity_block", "weight")

    def __init__(
        self, settings: ProcessorSettings, layout: str | Path | Layout | None, user: UserCode
    ) -> None:
        if both := set(settings.signal) & set(settings.background):
            raise InputError(f"{min(both)} is both signal and background. Choose one.")
        self.settings, self.user = settings, user
        self.layout = load_layout(layout) if layout else None
        self.variations = (NOMINAL, *user.variations, *user.shifts)
        self.lumi_mask = LumiMask(settings.lumi_mask) if settings.lumi_mask else None

    def check_datasets(self, processes: Mapping[str, str | None], cure: str = "") -> None:
        """Refuse a signal or a background that stands for no dataset, given each one's process."""
        known = dict.fromkeys([*processes, *filter(None, processes.values())])
        for given in (*self.settings.signal, *self.settings.background):
            for pattern in [given] if given in known else given.split(","):
                if not any(study.matches([pattern], *pair) for pair in processes.items()):
                    raise InputError(
                        f"There is no dataset {pattern}. The datasets are: {', '.join(known)}. "
                        f"{cure}".strip()
                    )
            if given in known and "," in given and known.keys() & set(given.split(",")):
                raise InputError(f"{given} is a dataset, and also a list of others. Rename it.")
        for dataset, process in processes.items():
            self._role(dataset, process, True)
            if process and process in processes and (processes[process] or process) != process:
                raise InputError(
                    f"{process} is the process of {dataset}, and also a dataset of another "
                    "process. Rename one."
                )

    def friends_of(self, path: str, dataset: str) -> list[str]:
        return [friend_of(pattern, path, dataset) for pattern in self.settings.friends]

    def resolve_file(
        self,
        source: Source,
        dataset: str,
        metadata: Metadata,
        given_metadata: Mapping[str, Any] | None = None,
    ) -> DatasetRecord:
        """Return what one file says of its dataset, or refuse a file that cannot feed this job."""
        # A user's own labels cannot show that a file is simulation, and data has none.
        truth = [name for name in self.user.columns if self.is_truth(name)]
        layout = self._layout_for(source, [x for x in self.user.columns if x not in truth])
        columns = self.find_columns(source, layout)
        known = study.is_simulation(metadata, layout, self.has_truth(layout, columns))
        simulated = bool(truth) or self.presumes_simulation() if known is None else known
        if simulated and truth:
            layout = self._layout_for(source, self.user.columns)
            columns = self.find_columns(source, layout)
        role = self._role(dataset, metadata.process, simulated)
        record = DatasetRecord(
            dataset,
            simulated,
            known is None,
            role,
            layout,
            columns,
            given_metadata or {},
            metadata.process,
        )
        self.check_file(source, record, metadata)
        require_branches(source, self.all_branches(record))
        if self.lumi_mask:
            _check_masked(self.lumi_mask, source, record, metadata)
        return record

    def _layout_for(self, source: Source, users_columns: Collection[str]) -> Layout:
        layout = self.layout or recognise(source, self.usual_layout)
        if users_columns:
            layout = self.with_columns(layout, users_columns)
        layout = layout.fitted_to(source)
        events = {name: x for name, x in layout.events.items() if name in self.event_fields}
        return layout.model_copy(update={"events": events})

    def _role(self, dataset: str, process: str | None, is_simulation: bool) -> Role | None:
        signal, background = self.settings.signal, self.settings.background
        is_signal, is_background = (
            study.matches(x, dataset, process) for x in (signal, background)
        )
        if is_signal and is_background:
            raise InputError(f"{dataset} is both signal and background. Choose one.")
        if is_signal:
            return "signal"
        if is_background:
            return "background"
        if not signal and not background:
            return None
        return "background" if is_simulation and not background else "unlabelled"

    def shared_columns(self, records: Sequence[DatasetRecord]) -> frozenset[str]:
        """Return the columns that all datasets have, given a record of each."""
        study.require_clear_roles(records, self.settings.background)
        if not records:
            return frozenset()
        # Real data is known by its luminosity blocks, and may well be run by itself.
        if len(self.variations) > 1 and not any(
            x.is_simulation or "luminosity_block" in x.layout.events for x in records
        ):
            raise InputError(
                "Variations are for simulation, and no dataset has weights or truth. Set "
                "'is_mc: true' in the metadata of those that are simulation."
            )
        self.check_study(records)
        self._require_classes(records)
        return frozenset(records[0].columns).intersection(*(x.columns for x in records))

    def _require_classes(self, records: Sequence[DatasetRecord]) -> None:
        """Refuse simulation that would drop out of the comparison for want of truth."""
        simulated = [x for x in records if x.is_simulation and not x.is_presumed and not x.role]
        without = [x.name for x in simulated if not self.has_classes(x)]
        if 0 < len(without) < len(simulated):
            raise InputError(
                f"{without[0]} is simulation without the truth or labels that other datasets have, "
                "so it would count as neither signal nor background. Name the classes with "
                "--signal and --background, or run it by itself."
            )

    def check_study(self, records: Sequence[DatasetRecord]) -> None:  # noqa: B027
        """Refuse datasets that cannot be compared, given a record of each."""

    def narrow(self, record: DatasetRecord, shared: frozenset[str]) -> DatasetRecord:
        """Return the record with only the columns that the whole study reads."""
        return record

    def all_branches(self, record: DatasetRecord) -> list[str]:
        """The branches that `load` reads, besides those that the user's functions ask for."""
        events = [branch for x in record.layout.events.values() for branch in x.branches]
        factors = self.user.branches if record.is_simulation else []
        return [*self.branches(record), *events, *factors]

    def load(self, chunk: Chunk, record: DatasetRecord) -> Loaded:
        """The first stage: read the branches, and call the user's functions."""
        return load_chunk(chunk, record, self.all_branches(record), self.user, self.lumi_mask)

    def event_keys(self, chunk: Chunk, record: DatasetRecord) -> Integers:
        """Return a hash of each event with jets, or none if the files have no event numbers."""
        if "event" not in record.layout.events:
            return np.zeros(0, np.int64)
        first_two = [column.branch[0] for column in list(record.columns.values())[:2]]
        events = [branch for x in record.layout.events.values() for branch in x.branches]
        with self.user.running():
            calls = UserCalls(self.user, chunk, record.users_metadata)
            chunk = calls.with_columns([*first_two, *events])
        return event_keys(chunk, read_event_columns(chunk, record.layout), first_two)

    def find_events(self, chunk: Chunk, record: DatasetRecord, sought: Integers) -> set[int]:
        """Return those of the `sought` keys whose events are in the chunk."""
        if not len(sought):
            return set()
        keys = self.event_keys(chunk, record)
        return set(keys[np.isin(keys, sought)].tolist())

    @abc.abstractmethod
    def with_columns(self, layout: Layout, names: Collection[str]) -> Layout:
        """Return the layout with the user's columns of these names."""

    @abc.abstractmethod
    def is_truth(self, column: str) -> bool:
        """Whether only simulation can have the user's column of this name."""

    def presumes_simulation(self) -> bool:
        """What a table of jets is taken for if nothing says."""
        return True

    def check_file(self, source: Source, record: DatasetRecord, metadata: Metadata) -> None:  # noqa: B027
        """Refuse a file that lacks what its dataset's role calls for."""

    def caveat(self, source: Source, layout: Layout) -> str | None:
        """What a result from such a file must say about it."""
        return None

    @abc.abstractmethod
    def find_columns(self, source: Source, layout: Layout) -> dict[str, Column]:
        """Return the columns of the file that the job can use. The first two are of its jets."""

    def has_classes(self, record: DatasetRecord) -> bool:
        """Whether the dataset itself says what is signal."""
        return self.has_truth(record.layout, record.columns)

    @abc.abstractmethod
    def has_truth(self, layout: Layout, columns: Mapping[str, Column]) -> bool:
        """Whether the file has what only simulation can."""

    @abc.abstractmethod
    def branches(self, record: DatasetRecord) -> list[str]:
        """The branches that `evaluate` needs."""


def _check_masked(
    mask: LumiMask, source: Source, record: DatasetRecord, metadata: Metadata
) -> None:
    """Refuse data to which the mask cannot be applied, or that would escape it as simulation."""
    events = record.layout.events
    if not record.is_simulation:
        if not {"run", "luminosity_block"} <= events.keys():
            raise InputError(
                f"{source.path} is collision data without a run and a luminosity block, which the "
                "luminosity mask needs. Name them under 'events' in a layout."
            )
        return
    may_be_data = record.is_presumed
    if metadata.is_mc is None and "run" in events and source.entries:
        run = read_event_columns(Chunk(source, 0, 1), record.layout)["run"]
        # Simulation is commonly all in run 1.
        may_be_data = bool(run[0] > 1 and mask.has_run(run)[0])
    if may_be_data:
        raise InputError(
            f"{source.path} may be collision data, but would escape the luminosity mask as "
            f"simulation. Set 'is_mc' in the metadata of {record.name}."
        )


def check_lumi_mask(dataset: str, counts: Mapping[str, float]) -> None:
    """Refuse a whole dataset of which the golden JSON file lists no run."""
    if counts.get("events_read") and counts.get("events_in_listed_runs") == 0:
        raise InputError(
            f"The luminosity mask lists none of the runs that were read of {dataset}, so it would "
            "remove every event. Is it the golden JSON file of another year?"
        )
