"""Large-radius jets as a flat table, from events that hold lists of them or from a flat file."""

import logging
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import awkward as ak
import numpy as np

from jetsieve.errors import InputError, JetsieveError
from jetsieve.inputs.chunk import Chunk, branch_of, how_to_find
from jetsieve.inputs.columns import Collection
from jetsieve.inputs.layout import DIMENSIONS, Column, Layout
from jetsieve.inputs.linking import link_tracks
from jetsieve.inputs.physical import checked
from jetsieve.inputs.selection import JetSelection
from jetsieve.inputs.sources.base import Source
from jetsieve.kernels.arrays import Array, Floats, Mask
from jetsieve.kernels.device import CPU, Device, first_true
from jetsieve.kernels.jagged import Lists, Spread, offsets_from, select_in_lists
from jetsieve.kernels.missing import can_be_minus_one, sentinels_of

logger = logging.getLogger(__name__)
_LARGEST_EXACT_INTEGER = 2**53


class MissingColumnError(InputError):
    """A file has no such column. Unlike an ambiguous one, an optional column may be missing."""


def find_column(source: Source, layout: Layout, name: str, unit_of: str | None = None) -> Column:
    """Return the layout's column of that name, or else that branch, with or without the prefix.

    Args:
        source: The open file.
        layout: Its layout.
        name: A column of the layout, or a branch in any letter case.
        unit_of: `pt` or `mass` if the column is used as that, so that it is read in GeV.

    Raises:
        MissingColumnError: If the file lacks it. No other column stands in.
        InputError: If several branches could be meant.
    """
    if name == "constituents":
        return _constituents_column(source, layout)
    if name in layout.large_jets:
        column = layout.large_jets[name]
        _require_optional_branches(source, layout, name, column)
    else:
        column = _column_of_branch(layout, _find_branch(source, layout, name))
    missing = column.missing
    # One term of a sum may well be -1.
    if len(column.branch) == 1:
        missing += sentinels_of(name) + sentinels_of(column.branch[0])
    missing = tuple(dict.fromkeys(missing))
    return column.model_copy(update={"missing": missing, "unit_of": column.unit_of or unit_of})


def find_columns(
    source: Source,
    layout: Layout,
    required: Iterable[str],
    optional: Iterable[str] = (),
    units_of: Mapping[str, str] | None = None,
) -> dict[str, Column]:
    """Return the `required` columns, and those of the `optional` ones that the file has.

    `units_of` gives `find_column`'s `unit_of` by name, such as `{"jet_m": "mass"}`.
    """
    units = units_of or {}
    columns = {name: find_column(source, layout, name, units.get(name)) for name in required}
    for name in optional:
        try:
            columns[name] = find_column(source, layout, name, units.get(name))
        except MissingColumnError:
            logger.debug("%s has no column %s, which is optional.", source.path, name)
    return columns


def _constituents_column(source: Source, layout: Layout) -> Column:
    if not layout.constituents:
        raise MissingColumnError(
            f"{source.path} has no constituents that its layout ({layout.name}) knows of. Name "
            "them in a layout of your own, or use a tagger without them, such as flat_shapes."
        )
    own = (branch for column in layout.constituents.values() for branch in column.branches)
    return Column(branch=(*own, *layout.constituent_link.branches))


def _require_optional_branches(source: Source, layout: Layout, name: str, column: Column) -> None:
    """The lack of any other branch of the layout is refused when it is read."""
    absent = layout.absent_from(source)
    for branch in map(branch_of, column.branches):
        if branch in absent:
            raise MissingColumnError(
                f"{source.path} has no branch {branch}, from which its layout ({layout.name}) "
                f"takes the large-radius jets' '{name}'. Use a file that has it, or ask for "
                "another branch by its full name."
            )


def _find_branch(source: Source, layout: Layout, name: str) -> str:
    spellings = [layout.large_jet_prefix + name, name]
    for branch in spellings:
        if branch in source.names:
            source.refuse_repeated(branch)
            return branch
    in_any_case = {spelling.lower() for spelling in spellings}
    found = [branch for branch in source.names if branch.lower() in in_any_case]
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError(
            f"In {source.path}, '{name}' could be {' or '.join(found)}. Spell it as the file does, "
            "or say which under 'large_jets' in a layout."
        )
    raise MissingColumnError(
        f"{source.path} has no large-radius jets with a column '{name}'. "
        f"{how_to_find(source, spellings)}"
    )


def _column_of_branch(layout: Layout, branch: str) -> Column:
    """A branch has the same unit and sentinels under its own name as under the layout's."""
    short = branch.removeprefix(layout.large_jet_prefix)
    missing = layout.large_jet_missing
    if can_be_minus_one(short):
        missing = tuple(sentinel for sentinel in missing if sentinel != -1)
    for name, column in layout.large_jets.items():
        if column.branches == (branch,):
            unit_of = column.unit_of or (name if name in DIMENSIONS else None)
            return column.model_copy(update={"unit_of": unit_of})
    for column in layout.large_jets.values():
        if branch in column.branches:
            missing += column.missing
    quantity = short.rpartition("/")[2].lower()
    unit_of = quantity if quantity in ("pt", "mass", "sqrt_d12") else None
    return Column(branch=(branch,), missing=missing, unit_of=unit_of)


def read_table(
    chunk: Chunk, layout: Layout, columns: Mapping[str, Column], device: Device = CPU
) -> tuple[Collection, dict[str, Any]]:
    """Read the large-radius jets of a chunk.

    Args:
        chunk: The entries to read.
        layout: Their layout.
        columns: From `find_columns`. The first decides how many jets there are. If it is the pT,
            the padding at the end of each event is dropped.
        device: Where the result is to be.

    Returns:
        The jets, and their (jets,) columns in GeV, with NaN for what was not measured. Each is of
        floats that hold its stored values exactly, and `weight` is float64. `constituents` is
        `Lists`, with one for each jet.
    """
    chunk.load(branch for column in columns.values() for branch in column.branches)
    first_name, first = next(iter(columns.items()))
    jets = Collection(chunk, first.branch[0], device)
    if len(jets.levels) > 1:
        raise chunk.error(f"{first_name} is a list of lists, and not one number for each jet")
    padding = jets.padding(first) if (first.unit_of or first_name) == "pt" else None
    real = jets
    if padding is not None and jets.levels:
        padding = _at_the_end(jets, padding)
        real = jets.without(padding)

    table: dict[str, Any] = {}
    for name, column in columns.items():
        if name == "constituents":
            constituents = _constituents(jets, layout, padding)
            table[name] = (
                constituents if real.stored_rows is None else constituents.take(real.stored_rows)
            )
            continue
        quantity = column.unit_of or name
        scale = layout.scale(quantity)
        flat = real.column(column, scale)
        # Other columns may be a network's inputs, which it must get as it was trained on them.
        if quantity in ("pt", "eta"):
            flat = checked(quantity, flat, real.refusal(column), scale * column.times)
        table[name] = _as_floats(chunk, name, flat)
    return real, table


def all_large_jets(chunk: Chunk, layout: Layout, selection: JetSelection | None) -> ak.Array:
    """Return events × jets, with the layout's columns and every other number of the jets."""
    source, prefix = chunk.source, layout.large_jet_prefix
    columns = find_columns(source, layout, ("pt", "mass"), [*layout.large_jets, "constituents"])
    levels = len(chunk.unpacked(columns["pt"].branch[0])[0])
    used = {branch for column in columns.values() if not column.over for branch in column.branches}
    for branch in source.names:
        name = branch.removeprefix(prefix)
        if branch.startswith(prefix) and branch not in used and name not in columns:
            with suppress(JetsieveError):
                if len(chunk.unpacked(branch)[0]) == levels:
                    Collection(chunk, columns["pt"].branch[0]).branch(branch)
                    columns[name] = find_column(source, layout, branch)
    jets, table = read_table(chunk, layout, columns)
    nested = (
        {"constituents": table.pop("constituents").to_awkward()} if "constituents" in table else {}
    )
    table["index"] = np.arange(len(jets)) - Spread(jets.offsets, len(jets))(jets.offsets[:-1])
    found = Lists(jets.offsets, table).to_awkward(**nested)
    if selection is None:
        return found
    return found[selection.passes(found.pt, found.eta if "eta" in table else 0 * found.pt)]


def _at_the_end(jets: Collection, padding: Mask) -> Mask:
    """Only padding that no jet follows is dropped, so that each jet keeps its position."""
    jets_before = offsets_from(~padding)
    before_next_event = Spread(jets.offsets, len(jets))(jets_before.take(jets.offsets[1:]))
    at_the_end: Mask = jets_before[:-1] == before_next_event
    return at_the_end


def _as_floats(chunk: Chunk, name: str, flat: Array) -> Floats:
    if flat.dtype.kind in "iu" and flat.dtype.itemsize == 8:
        too_large = flat > _LARGEST_EXACT_INTEGER
        if flat.dtype.kind == "i":
            too_large |= flat < -_LARGEST_EXACT_INTEGER
        if first_true(too_large) is not None:
            largest = max(-int(flat.min()), int(flat.max()))
            raise chunk.error(
                f"{name} reaches {largest}, which a float cannot hold exactly",
                cure="Leave the column out: the saved 'file' and 'entry' identify each jet.",
            )
    least = np.float64 if name == "weight" else np.float32
    return flat.astype(np.result_type(flat, least), copy=False)


def _constituents(jets: Collection, layout: Layout, empty_jets: Mask | None) -> Lists:
    pt = layout.constituents["pt"]
    rows = Collection(jets.chunk, pt.branch[0], jets.device)
    offsets, index = link_tracks(
        layout.constituent_link, jets, rows, "constituents", empty_jets, rows.empty(pt)
    )
    padding = rows.padding(pt)
    if padding is not None:
        offsets, kept = select_in_lists(
            offsets, ~(padding if index is None else padding.take(index))
        )
        index = kept if index is None else index.take(kept)
    fields: dict[str, Floats] = {}
    for name, column in layout.constituents.items():
        scale = layout.scale(name)
        flat = rows.column(column, scale).astype(np.float32, copy=False)
        if index is not None:
            flat = flat.take(index)
        fields[name] = checked(name, flat, rows.refusal(column, index), scale * column.times)
    return Lists(offsets, fields)
