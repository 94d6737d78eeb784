"""Numbers and booleans that a table holds as text."""

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

WHY_NOT_NUMBERS = "why it is not numbers"
"""A parameter of a column that stays text. It is the error for any use of it as numbers."""
_WORDS = dict.fromkeys(("true", "yes"), "1") | dict.fromkeys(("false", "no"), "0")
_WORDS |= dict.fromkeys(("", "na", "n/a", "#n/a", "null", "none"), "nan")


def numbers_from(
    column: pa.ChunkedArray, name: str, path: str, first_row: int, decimal_comma: bool = False
) -> ak.Array:
    """An empty cell is NaN. If any other is not clearly a number, the column stays text."""
    text = pc.replace_substring(
        pc.utf8_lower(pc.utf8_trim_whitespace(column.cast(pa.string()))), "−", "-"
    )
    if decimal_comma:
        # A point beside decimal commas separates thousands or is a slip, so it must not parse.
        text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
    text = pc.coalesce(
        pc.take(pa.array(_WORDS.values()), pc.index_in(text, pa.array(_WORDS.keys()))), text
    )
    try:
        return ak.Array(np.asarray(pc.cast(text, pa.float64()).to_numpy()))
    except pa.ArrowInvalid:
        row = pc.index(
            pc.match_substring_regex(text, r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf)$"), False
        ).as_py()
    problem = (
        f"In {path}, row {first_row + row + 1} of the data has '{column[row]}' for {name}, which "
        "is not clearly a number. Use one decimal mark throughout, and no units or thousands "
        "separators. If it is a label, say which are signal with --signal-labels."
    )
    words = ak.from_arrow(column.cast(pa.string()).fill_null("").combine_chunks(), highlevel=False)
    return ak.with_parameter(
        words.project() if words.is_option else words, WHY_NOT_NUMBERS, problem
    )
