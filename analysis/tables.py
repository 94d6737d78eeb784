"""Tables of text, which the terminal and the report both show."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

MISSING = "–"


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    """What follows a line break in a cell is small print."""
    text_columns: int = 1
    """So many of the first columns hold names, and the others numbers."""


def by_process(summary: Mapping[str, Any], figures: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """Of a summary's figures for each dataset and each process, return those that tables show."""
    return [(name, figures[name]) for name in summary["processes"] if name in figures]


def number(value: float | None, digits: int = 3) -> str:
    if value is None or math.isnan(value):
        return MISSING
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e9 else f"{value:.{digits}g}"


def with_error(value: float | None, error: float | None) -> str:
    if value is None or not error or not math.isfinite(error):
        return number(value)
    decimals = max(1 - math.floor(math.log10(error)), 0)
    return f"{value:,.{decimals}f} ± {error:,.{decimals}f}"


def percent(value: float | None, error: float | None) -> str:
    """A fraction and its error, in percent but without the sign."""
    return MISSING if value is None else with_error(100 * value, error and 100 * error)


def rejection(point: Mapping[str, Any]) -> str:
    """With its error or, if little or no background passes, as its 90% interval."""
    if point["rejection"] is None:
        return MISSING
    low, high = point["rejection_interval"]
    if point["rejection_is_lower_bound"] or high is None:
        return f"> {number(low)}"
    if point["rejection_error"] is None or point["rejection_error"] > 0.6 * point["rejection"]:
        return f"{number(low)} to {number(high)}"
    return with_error(point["rejection"], point["rejection_error"])
