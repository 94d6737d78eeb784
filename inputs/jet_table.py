"""Large-radius jets as a flat table, from events that hold lists of them or from a flat file."""

import difflib
from collections.abc import Iterable, Mapping
from contextlib import suppress

import awkward as ak
import numpy as np

from jetsieve.errors import InputError
from jetsieve.inputs.chunk import Chunk
from jetsieve.inputs.columns import Collection
from jetsieve.inputs.layout import Column, Layout
from jetsieve.inputs.linking import link_tracks
from jetsieve.inputs.sources.base import Source
from jetsieve.kernels.compile import Array
from jetsieve.kernels.jagged import join, record


def find_column(source: Source, layout: Layout, name: str) -> Column:
    """The layout's column of that name, or else that branch, with or without the prefix."""
    if name == "constituents":
        if not layout.constituents:
            raise InputError(
                f"{source.path} has no constituents that its layout ({layout.name}) knows of. Name "
                "them in a layout of your own, or use a tagger without them, such as flat_shapes."
            )
        own = (branch for column in layout.constituents.values() for branch in column.branches)
        return Column(branch=(*own, *layout.constituent_link.branches))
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
    """Return the jets, and their columns in GeV: flat, but for the `constituents`.

    The first column decides how many there are.
    """
    chunk.load(branch for column in columns.values() for branch in column.branches)
    jets = Collection(chunk, next(iter(columns.values())).branch[0])
    if len(jets.levels) > 1:
        raise chunk.error(
            f"{next(iter(columns))} is a list of lists, and not one number for each jet"
        )
    table = {
        name: _constituents(jets, layout)
        if name == "constituents"
        else _as_floats(jets.column(column, layout.scale(name)), name)
        for name, column in columns.items()
    }
    return jets, table


def _as_floats(flat: Array, name: str) -> Array:
    return flat.astype(np.result_type(flat, "f8" if name == "weight" else "f4"), copy=False)


def _constituents(jets: Collection, layout: Layout) -> ak.Array:
    rows = Collection(jets.chunk, layout.constituents["pt"].branch[0])
    offsets, index = link_tracks(layout.constituent_link, jets, rows, "constituents")
    fields: dict[str, Array] = {
        name: rows.column(column, layout.scale(name)).astype(np.float32, copy=False)
        for name, column in layout.constituents.items()
    }
    flat = record(fields, len(rows))
    return join(offsets, flat if index is None else flat[index])
