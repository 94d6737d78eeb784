"""Where a jet table's columns came from. A tagger remembers that, and a study holds it to it."""

from collections.abc import Mapping, Sequence
from typing import Any

from jetsieve.errors import InputError
from jetsieve.inputs.chunk import branch_of
from jetsieve.inputs.sources.base import Source
from jetsieve.models.protocols import JetTagger, training_record
from jetsieve.processors.decorrelation_settings import DecorrelationSettings
from jetsieve.processors.study import DatasetRecord
from jetsieve.processors.user_code import UserCode


def origin_of(
    records: Sequence[DatasetRecord], settings: DecorrelationSettings, user: UserCode
) -> dict[str, Any] | None:
    """Describe the saved columns that all datasets read alike, and the cuts on their jets.

    Args:
        records: one for each dataset.
        settings: the job's.
        user: the user's functions.
    """
    if not records:
        return None
    first, columns = records[0], {}
    read_as = {name: name for name in (*settings.keep, settings.pt, settings.mass)}
    for saved, name in (read_as | {"pt": settings.pt, "mass": settings.mass}).items():
        column = first.columns[name]
        is_plain = name != "constituents" and not column.component
        if is_plain and all(x.columns[name] == column for x in records):
            columns[saved] = {
                "branch": list(column.branch),
                "over": column.over,
                "scale": column.times * first.layout.scale(column.unit_of or name),
                "missing": list(column.missing),
            }
    selection: dict[str, Any] = {
        "max_eta": settings.max_eta if "eta" in first.columns else None,
        "mass_range": list(settings.mass_range),
        "pt_range": list(settings.pt_range),
        "signal_label": settings.label_column if settings.label_selects_signal else None,
        "code": user.selection_digest(),
    }
    if user.columns:
        selection["own_columns"] = user.column_digests()
    return {"columns": columns, "prefix": first.layout.large_jet_prefix, "selection": selection}


def require_fitted_columns(
    taggers: Mapping[str, JetTagger], source: Source, record: DatasetRecord
) -> None:
    """Refuse to feed a tagger another branch, if the file has the one that it was fitted on."""
    for name, tagger in taggers.items():
        training = training_record(tagger)
        if training.get("mass_is_not_msoftdrop") and "mass" in tagger.inputs:
            (branch, *_) = record.columns["mass"].branch
            if "msoftdrop" in branch:
                raise InputError(
                    f"{name} was fitted on a mass that is not the soft-drop one, and from "
                    f"{source.path} it would get {branch}. Give a --layout that names the right "
                    "one under 'large_jets'."
                )
        fitted = training.get("origin", {}).get("columns", {})
        for column in fitted.keys() & set(tagger.inputs):
            then, now = fitted[column]["branch"], list(record.columns[column].branch)
            if then != now and all(branch_of(x) in source.names for x in then):
                raise InputError(
                    f"{name} was fitted with {', '.join(then)} as its {column}, and from "
                    f"{source.path} it would get {', '.join(now)}. Give a --layout that names "
                    "the right one under 'large_jets'."
                )
