"""Large-radius jets as a flat table, from events that hold lists of them or from a flat file."""

import difflib
from collections.abc import Iterable, Mapping
from contextlib import suppress

import numpy as np

from jetsieve.errors import InputError
from jetsieve.inputs.chunk import Chunk
from jetsieve.inputs.columns import Collection
from jetsieve.inputs.layout import Column, Layout
from jetsieve.inputs.sources.base import Source
from jetsieve.kernels.compile import Array


def find_column(source: Source, layout: Layout, name: str) -> Column:
    """The layout's column of that name, or else that branch, with or without the prefix."""
    if name in layout.large_jets:
        return layout.large_jets[name]
    spellings = [layout.large_jet_prefix + name, name]
    found = [branch for branch in spellings if branch in source.names][:1]
    if not found:
        found = [branch for branch in source.names if branch.lower() in map(str.lower, spellings)]
    if len(found) == 1:
        return Column(branch=found, missing=layout.large_jet_missing)
    if found:
        raise InputError(
            f"In {source.path}, '{name}' could be {' or '.join(found)}. Spell it as the file does."
        )
    close = difflib.get_close_matches(spellings[0], source.names, 3, 0.7)
    raise InputError(
        f"{source.path} has no large-radius jets with a column '{name}'."
        + (f" It has {', '.join(close)}." if close else "")
        + " Use a file that has it, or name your own branches with --layout FILE."
    )


def find_columns(
    source: Source, layout: Layout, required: Iterable[str], optional: Iterable[str] = ()
) -> dict[str, Column]:
    columns = {name: find_column(source, layout, name) for name in required}
    for name in optional:
        with suppress(InputError):
            columns[name] = find_column(source, layout, name)
    return columns


def read_table(
    chunk: Chunk, layout: Layout, columns: Mapping[str, Column]
) -> tuple[Collection, dict[str, Array]]:
    """Return the jets, and their flat columns in GeV.

    The first column decides how many there are.
    """
    chunk.load(branch for column in columns.values() for branch in column.branches)
    jets = Collection(chunk, next(iter(columns.values())).branch[0])
    if len(jets.levels) > 1:
        raise chunk.error(
            f"{next(iter(columns))} is a list of lists, and not one number for each jet"
        )
    table = {name: jets.column(column, layout.scale(name)) for name, column in columns.items()}
    return jets, {
        k: x.astype(np.float64 if k == "weight" else np.float32, copy=False)
        for k, x in table.items()
    }
