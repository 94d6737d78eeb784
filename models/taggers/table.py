"""A jet table: the columns of a DataFrame, an Awkward array, an Arrow table or a dict."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import awkward as ak
import numpy as np

from jetsieve.errors import InputError
from jetsieve.kernels.arrays import Floats, Integers, Mask
from jetsieve.kernels.counts import Count
from jetsieve.kernels.device import Device, count, gpu_of, maybe, to_host
from jetsieve.kernels.jagged import Lists
from jetsieve.kernels.missing import FAR_SENTINEL, is_measured, sentinels_of
from jetsieve.models.taggers.constituents import (
    CONSTITUENTS,
    are_measured,
    as_constituents,
    as_lists,
)

Columns = Mapping[str, Floats]
"""Flat and equally long. Only `constituents` has a list for each jet: as an Awkward array for
`score`, and as `Lists` for `compute`."""


def to_device(columns: Columns, device: Device) -> dict[str, Any]:
    """Return the columns as `compute` takes them."""
    return {
        name: as_lists(column).to(device) if name == CONSTITUENTS else device.put(column)
        for name, column in columns.items()
    }


def from_device(columns: Mapping[str, Any]) -> dict[str, Any]:
    """Return the columns as `score` takes them."""
    return {
        name: column.to_awkward() if isinstance(column, Lists) else to_host(column)
        for name, column in columns.items()
    }


def names_in(table: Any) -> list[str]:
    """Return the names of a table's columns."""
    for attribute in ("column_names", "fields", "columns"):
        if hasattr(type(table), attribute):
            return list(getattr(table, attribute))
    if isinstance(table, np.ndarray) and table.dtype.names:
        return list(table.dtype.names)
    if isinstance(table, Mapping):
        return list(table)
    raise InputError(
        "A jet table is a DataFrame, an Awkward array or a dict of arrays, not a "
        f"{type(table).__name__}."
    )


def flat_table(table: Any) -> tuple[Any, Integers | None]:
    """Return events × jets as a table and each event's number of jets; any other table as it is."""
    if isinstance(table, Mapping):
        lists = [x for name, x in table.items() if name != CONSTITUENTS and isinstance(x, ak.Array)]
        if not lists or min(x.ndim for x in lists) < 2:
            return table, None
        try:
            table = ak.zip(dict(table), depth_limit=2)
        except ValueError:
            raise InputError(f"The columns {', '.join(table)} must have the same jets.") from None
    if not isinstance(table, ak.Array) or table.ndim < 2 or not table.fields:
        return table, None
    return ak.flatten(table), ak.fill_none(ak.num(table), 0).to_numpy()


def spelling(name: str, present: Collection[str]) -> str | None:
    """Return a column's name as the table spells it: as given, or else in another letter case."""
    if name in present:
        return name
    found = [other for other in present if str(other).lower() == name.lower()]
    if len(found) > 1:
        raise InputError(
            f"In the table, '{name}' could be {' or '.join(found)}. Spell it as the table does in "
            "the tagger's settings, or remove the other."
        )
    return found[0] if found else None


def column_of(table: Any, name: str) -> Floats:
    """Return a column as flat floats, with NaN where a value is missing."""
    present = names_in(table)
    spelled = spelling(name, present)
    if spelled is None:
        raise InputError(
            f"The table has no column '{name}'. It has: {', '.join(map(str, present))}. "
            "Add it, or name another in the tagger's settings."
        )
    try:
        column = _as_floats(table[spelled])
    except (ValueError, TypeError):
        column = None
    if column is None or column.ndim != 1:
        raise InputError(
            f"The column '{spelled}' must hold one number for each jet. Flatten it first."
        )
    return column


def _as_floats(column: Any) -> Floats:
    array = np.asanyarray(
        ak.materialize(column).to_numpy() if isinstance(column, ak.Array) else to_host(column)
    )
    if array.dtype != np.float32:
        array = array.astype(float, copy=False)
    filled: Floats = np.ma.filled(array, np.nan)
    return filled


def constituents_of(table: Any, name: str = CONSTITUENTS) -> Any:
    """Return the column that holds each jet's list of constituents."""
    spelled = spelling(name, names_in(table))
    if spelled is None:
        raise InputError(
            f"The table has no column '{name}'. Add each jet's list of records with pt, eta and "
            "phi, or use a tagger without them, such as flat_shapes."
        )
    return as_constituents(table[spelled])


def columns_of(table: Any, names: Iterable[str]) -> dict[str, Floats]:
    """Return the named columns, which must be equally long."""
    columns = {
        name: constituents_of(table) if name == CONSTITUENTS else column_of(table, name)
        for name in dict.fromkeys(names)
    }
    require_one_length(columns)
    return columns


def require_one_length(columns: Columns) -> None:
    if len({len(column) for column in columns.values()}) > 1:
        raise InputError(f"The columns {', '.join(columns)} are not equally long.")


def usable_rows(columns: Columns, names: Iterable[str], keep: Mask) -> dict[str, Count]:
    """Clear `keep` where one of `names` is not measured; count each row by the first such."""
    left_out: dict[str, Count] = {}
    for name in dict.fromkeys(names):
        column = columns[name]
        if name == CONSTITUENTS:
            left_out |= leave_out(f"no_{name}", keep, are_measured(as_lists(column)))
        elif gpu_of(column) or not _is_clear_of_sentinels(name, column):
            left_out |= leave_out(f"no_{name}", keep, is_measured(name, column))
    return left_out


def _is_clear_of_sentinels(name: str, column: Floats) -> bool:
    """Most columns lie wholly above their sentinels, which two quick passes show. NaN fails."""
    highest = max((FAR_SENTINEL, *sentinels_of(name)))
    return len(column) == 0 or bool(column.min() > highest and column.max() < np.inf)


def leave_out(reason: str, keep: Mask, passing: Mask) -> dict[str, Count]:
    """Clear `keep` where `passing` is not true, and return the rows lost by it, if any may be."""
    lost = keep & ~passing
    if not maybe(lost):
        return {}
    keep &= passing
    return {reason: count(lost)}
