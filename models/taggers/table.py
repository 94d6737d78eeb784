"""A jet table: the columns of a DataFrame, an Awkward array, an Arrow table or a dict."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from jetsieve.errors import InputError
from jetsieve.kernels import device
from jetsieve.kernels.compile import Array
from jetsieve.kernels.substructure import MULTIPLICITY, VARIABLES
from jetsieve.models.taggers.constituents import CONSTITUENTS, are_measured, as_constituents

Columns = Mapping[str, Array]
_NEVER_MINUS_ONE = {
    *VARIABLES,
    MULTIPLICITY,
    "mass",
    "msoftdrop",
    "n2b1",
    "n3b1",
    "tau1",
    "tau2",
    "tau3",
    "tau32",
}


def names_in(table: Any) -> list[str]:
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


def columns_of(table: Any, names: Iterable[str]) -> dict[str, Array]:
    """Return the named columns as flat floats, with NaN where a value is missing.

    The constituents stay lists.
    """
    present, columns = names_in(table), {}
    for name in dict.fromkeys(names):
        if name not in present:
            raise InputError(
                f"The table has no column '{name}'. It has: {', '.join(map(str, present))}. "
                "Add it, or name another in the tagger's settings."
            )
        column = table[name]
        if name == CONSTITUENTS:
            columns[name] = as_constituents(column)
            continue
        try:
            column = column.to_numpy() if hasattr(column, "layout") else device.to_host(column)
            column = np.ma.asarray(column if isinstance(column, np.ndarray) else np.asarray(column))
            column = np.ma.filled(
                column if column.dtype == np.float32 else column.astype(float), np.nan
            )
        except (ValueError, TypeError):
            column = None
        if column is None or column.ndim != 1:
            raise InputError(
                f"The column '{name}' must hold one number for each jet. Flatten it first."
            )
        columns[name] = column
    if len({len(column) for column in columns.values()}) > 1:
        raise InputError(f"The columns {', '.join(columns)} are not equally long.")
    return columns


def is_measured(name: str, column: Array) -> Array:
    """False for NaN, infinity and the values by which frameworks mark a failure."""
    if name == CONSTITUENTS:
        return are_measured(column)
    if name in _NEVER_MINUS_ONE:
        return (column > -999) & (column < np.inf) & (column != -1)
    return np.isfinite(column) & (column != -999)


def usable_rows(columns: Columns, names: Iterable[str], keep: Array) -> dict[str, int]:
    """Clear `keep` where one of `names` is not measured; count each row by the first such."""
    left_out = {}
    for name in dict.fromkeys(names):
        if count := int(np.count_nonzero(lost := keep & ~is_measured(name, columns[name]))):
            left_out[f"no_{name}"] = count
            keep &= ~lost
    return left_out
