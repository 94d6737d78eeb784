"""Tables of text, which the terminal and the report both show."""

import math
from typing import NamedTuple


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def number(value: float | None, digits: int = 3) -> str:
    if value is None or math.isnan(value):
        return "–"
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e9 else f"{value:.{digits}g}"


def with_error(value: float | None, error: float | None, is_bound: bool = False) -> str:
    if is_bound:
        return f"> {number(value)}"
    if value is None or not error or not math.isfinite(error):
        return number(value)
    decimals = max(1 - math.floor(math.log10(error)), 0)
    return f"{value:,.{decimals}f} ± {error:,.{decimals}f}"


def percent(value: float | None) -> str:
    return "–" if value is None else f"{100 * value:.3g}%"
