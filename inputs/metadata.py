"""A dataset's `metadata`, under any of the spellings that analysis frameworks use."""

import difflib
import math
import re
from collections.abc import Mapping
from typing import Any

from pydantic import ConfigDict, PositiveFloat, TypeAdapter, ValidationError, model_validator

from jetsieve.errors import InputError
from jetsieve.settings import Settings

_SPELLINGS = {
    "xsec": (
        "xsec", "xs", "xsect", "xsection", "crosssection",
        "xsecpb", "xspb", "xsectionpb", "crosssectionpb",
    ),
    "sumw": (
        "sumw", "sumweight", "sumweights", "sumofweights", "sumgenweight", "sumgenweights",
        "sumofgenweights", "geneventsumw", "gensumw", "sumgenw",
    ),
    "skim": ("skim", "isskim"),
    "process": ("process",),
    "is_mc": ("ismc", "isdata"),
}  # fmt: skip
"""Each field's keys, in lower case and without separators."""
_LOOKS_LIKE = {
    "xsec": re.compile(r"xsec|crosssec|^xs[fnum]b$"),
    "sumw": re.compile(r"sum.*(weight|wgt)|(weight|wgt)s?sum|sumw|^sow$"),
    "skim": re.compile(r"^(is)?skimmed$"),
}
_OTHER_QUANTITY = re.compile(r"(w|weights?|wgts?)2$|sq|err|unc|sign|pdf|scale|(up|down)$")
"""Marks keys such as `sumw2` and `xsec_err`, which look like ours and mean something else."""
_XSEC_FACTOR = re.compile(r"kfac(tor)?|(gen)?filt(er)?eff(iciency)?")
_NUMBER, _BOOLEAN = TypeAdapter(float), TypeAdapter(bool)


class Metadata(Settings):
    """What jetsieve reads of a dataset's `metadata`. Users keep other things there too."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    xsec: PositiveFloat | None = None
    """Cross-section in pb."""
    sumw: PositiveFloat | None = None
    """The sum of weights before a skim, for all of the dataset's files together."""
    skim: bool | None = None
    """Whether the `Runs` trees, and not the events, hold the sum of weights."""
    process: str | None = None
    """The physics process. Several datasets may share one, as the HT bins of QCD do."""
    is_mc: bool | None = None
    """Whether the dataset is simulation, if the user says."""

    @model_validator(mode="before")
    @classmethod
    def _from_any_spelling(cls, given: Any) -> Any:
        return _our_fields(given) if isinstance(given, Mapping) else given


def read_metadata(name: str, mapping: Mapping[Any, Any]) -> Metadata:
    """Return what jetsieve uses of a dataset's metadata.

    Args:
        name: The dataset's name, for messages.
        mapping: The `metadata` of a coffea fileset, or of NanoEvents.

    Raises:
        InputError: For two keys that conflict, or a key that is nearly one of ours.
    """
    try:
        return Metadata(**{str(key): value for key, value in mapping.items()})
    except InputError as error:
        raise InputError(f"The metadata of dataset {name} is not valid: {error}") from None


def has_cross_section(mapping: Mapping[Any, Any]) -> bool:
    """Whether the metadata gives one, whatever else it holds."""
    return any(_plain(str(k)) in _SPELLINGS["xsec"] and _as_number(x) for k, x in mapping.items())


def _our_fields(given: Mapping[str, Any]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    keys: dict[str, str] = {}
    others = {}
    for key, value in given.items():
        if value is None:
            continue
        field = next((name for name in _SPELLINGS if _plain(key) in _SPELLINGS[name]), None)
        if field is None:
            others[key] = value
            continue
        parsed = _parse(field, key, value)
        if field in fields and not _agree(fields[field], parsed):
            raise ValueError(
                f"'{keys[field]}' is {given[keys[field]]} and '{key}' is {value}, which conflict. "
                "Keep one."
            )
        fields[field], keys[field] = parsed, key
    for key, value in others.items():
        _refuse_near_miss(key, value, fields)
    return fields


def _plain(key: str) -> str:
    return re.sub(r"[\W_]", "", key.lower())


def _parse(field: str, key: str, value: Any) -> Any:
    """PocketCoffea writes numbers and booleans as text."""
    if isinstance(value, str):
        value = value.strip()
    if field == "process":
        return value
    if field in ("xsec", "sumw"):
        number = _as_number(value)
        if number is None:
            raise ValueError(f"'{key}' must be a number without a unit, not {value!r}.")
        return number
    try:
        answer = _BOOLEAN.validate_python(value)
    except ValidationError:
        raise ValueError(f"'{key}' must be true or false, not {value!r}.") from None
    return not answer if _plain(key) == "isdata" else answer


def _as_number(value: Any) -> float | None:
    try:
        return None if isinstance(value, bool) else _NUMBER.validate_python(value)
    except ValidationError:
        return None


def _agree(first: Any, second: Any) -> bool:
    if isinstance(first, float):
        return math.isclose(first, second, rel_tol=1e-7)
    return bool(first == second)


def _refuse_near_miss(key: str, value: Any, fields: Mapping[str, Any]) -> None:
    """Refuse a key that the user would expect to change the result."""
    plain = _plain(key)
    if "xsec" in fields and _XSEC_FACTOR.fullmatch(plain) and _as_number(value) != 1:
        raise ValueError(
            f"'{key}' would not be applied. Multiply it into 'xsec', and remove or rename it."
        )
    if _OTHER_QUANTITY.search(plain):
        return
    # Beside the right key, a similar one such as `xsec_lo` is the user's own.
    for field in _SPELLINGS:
        if field not in fields and _resembles(plain, field):
            unit = ", in pb" if field == "xsec" else ""
            raise ValueError(
                f"'{key}' would be ignored. The key is '{field}'{unit}. If yours means something "
                f"else, rename it or give '{field}' too."
            )


def _resembles(plain: str, field: str) -> bool:
    if field in _LOOKS_LIKE and _LOOKS_LIKE[field].search(plain):
        return True
    # One wrong letter in four is a slip in `xsec`, but makes another word of `skim`.
    cutoff = 0.75 if field in ("xsec", "sumw") else 0.8
    as_long = [spelling for spelling in _SPELLINGS[field] if abs(len(spelling) - len(plain)) <= 1]
    return bool(difflib.get_close_matches(plain, as_long, 1, cutoff))
