"""What is settled about each dataset before any chunk is read. After that, nothing is guessed."""

import fnmatch
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from jetsieve.errors import InputError
from jetsieve.inputs.fileset import Metadata
from jetsieve.inputs.layout import Column, Layout

Role = Literal["signal", "background", "unlabelled"]
Inputs = Mapping[str, str]
"""For each quantity that is read, its branches in words."""


@dataclass(frozen=True)
class DatasetRecord:
    """How a dataset is read. Its files may differ only in the letter case of their columns."""

    name: str
    is_simulation: bool
    is_presumed: bool
    """Nothing in it or in its metadata says whether it is simulation."""
    role: Role | None
    """Its class where the user named datasets. None where its truth decides."""
    layout: Layout
    """Without what the files lack."""
    columns: Mapping[str, Column]
    """The job's own: those of the jet table, or of jets and tracks."""
    metadata: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """The fileset's, as the user gave it."""
    process: str | None = None

    @property
    def users_metadata(self) -> dict[str, Any]:
        return {**self.metadata, "dataset": self.name}

    @property
    def inputs(self) -> dict[str, str]:
        events = {f"the event's {name}": x for name, x in self.layout.events.items()}
        return {name: ", ".join(x.branches) for name, x in (events | dict(self.columns)).items()}


def matches(patterns: Iterable[str], dataset: str, process: str | None) -> bool:
    """Whether any of the names or globs stands for the dataset or for its process.

    Each may also be a list with commas.
    """
    names = [dataset] if process is None else [dataset, process]
    parts = [part.strip() for pattern in patterns for part in (pattern, *pattern.split(","))]
    return any(x == name or fnmatch.fnmatchcase(name, x) for x in parts for name in names)


def is_simulation(metadata: Metadata, layout: Layout, has_truth: bool) -> bool | None:
    """The one definition of simulation, against collision data.

    The metadata's `is_mc` decides. Without it, simulation is what has weights, truth or a
    cross-section. Other events are data. For a table of jets without any of these, the answer is
    None, since tables seldom have them.
    """
    if metadata.is_mc is not None:
        return metadata.is_mc
    if has_truth or "weight" in layout.events:
        return True
    if "luminosity_block" in layout.events:
        return False
    if metadata.xsec is not None:
        return True
    return False if layout.events or layout.jets else None


def require_same_inputs(dataset: str, first: tuple[str, Inputs], other: tuple[str, Inputs]) -> None:
    """Refuse two parts of a dataset, each given with its name, that are not read alike."""
    cure = f"All files of {dataset} must have the same columns. Mend it, or make two datasets."
    for (has, inputs), (lacks, others) in ((first, other), (other, first)):
        for name, branches in inputs.items():
            if name not in others:
                raise InputError(f"{lacks} lacks {branches} ({name}), which {has} has. {cure}")
            if branches.lower() != others[name].lower():
                raise InputError(
                    f"For {name}, {has} has {branches} and {lacks} has {others[name]}. {cure}"
                )


def require_clear_roles(records: Iterable[DatasetRecord], named: Sequence[str]) -> None:
    """Refuse a bare table that would become background beside known simulation: it may be data."""
    others = [
        x for x in records if x.role == "background" and not matches(named, x.name, x.process)
    ]
    presumed = [record.name for record in others if record.is_presumed]
    if presumed and len(presumed) < len(others):
        raise InputError(
            f"{presumed[0]} has neither weights nor labels, as the other background does, so it "
            "may be collision data. Name all of the background with --background, or set 'is_mc' "
            "in its metadata."
        )
