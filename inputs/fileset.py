"""Files, folders, globs and coffea filesets, brought to one list of datasets."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jetsieve.errors import InputError
from jetsieve.inputs.files import File, expand, read_file_entry, split_tree
from jetsieve.inputs.grouping import group_files
from jetsieve.inputs.metadata import Metadata, read_metadata
from jetsieve.inputs.sources.remote import DEFAULT_TIMEOUT
from jetsieve.settings import read_mapping

__all__ = [
    "Dataset",
    "File",
    "Fileset",
    "Metadata",
    "read_metadata",
    "refuse_repeats",
    "resolve",
    "split_tree",
]

logger = logging.getLogger(__name__)
Fileset = str | os.PathLike[str] | Mapping[str, Any] | Iterable[str | os.PathLike[str]]
_FILESET_SUFFIXES = (".json", ".json.gz", ".yaml", ".yml")
_DATASET_KEYS = {"files", "treename", "metadata"}
_COFFEAS_KEYS = {"preload", "format", "form", "compressed_form", "did"}
"""These help coffea to read a dataset, and do not say what is in it."""


@dataclass
class Dataset:
    files: list[File] = field(default_factory=list)
    metadata: Metadata = field(default_factory=Metadata)
    named: bool = True
    """True if the user named it in a fileset, and False if it was grouped from bare paths."""
    given_metadata: Mapping[str, Any] = field(default_factory=dict)
    """All of the fileset's, for the user's functions."""


def resolve(fileset: Fileset, timeout: float = DEFAULT_TIMEOUT) -> dict[str, Dataset]:
    """Return the datasets by name, with absolute paths. No event file is opened.

    Args:
        fileset: A coffea fileset, or one or more files, folders, globs, URLs, and filesets in
            JSON or YAML.
        timeout: Seconds that a server may take to list a folder.

    Raises:
        InputError: For a file that is listed twice, or an entry that cannot be used as given.
    """
    fileset = _as_plain(fileset)
    if isinstance(fileset, Mapping):
        datasets = _named_datasets(fileset, Path(), timeout)
    else:
        inputs = [fileset] if isinstance(fileset, str | os.PathLike) else fileset
        paths = [os.fspath(path) for path in inputs]
        listings = [path for path in paths if path.lower().endswith(_FILESET_SUFFIXES)]
        datasets = _grouped_datasets([path for path in paths if path not in listings], timeout)
        for listing in listings:
            datasets += _named_datasets(read_mapping(listing), Path(listing).parent, timeout)
    if not datasets:
        raise InputError("No input was given. Name a file, a folder, a glob or a fileset.")
    name, count = Counter(name for name, _ in datasets).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"Two inputs make a dataset called {name}. Name them apart in one fileset."
        )
    refuse_repeats(
        ((os.path.realpath(file.path), file.tree or ""), name, file.path)
        for name, dataset in datasets
        for file in dataset.files
    )
    for name, dataset in datasets:
        metadata = dataset.metadata.model_dump(exclude_none=True)
        logger.info("Dataset %s: %d files, metadata %s", name, len(dataset.files), metadata)
    return dict(datasets)


def refuse_repeats(entries: Iterable[tuple[Any, str, str]]) -> None:
    """Refuse two (identity, dataset, path) entries with one identity."""
    seen: dict[Any, str] = {}
    for identity, dataset, path in entries:
        entry = f"{path} in dataset {dataset}"
        if identity in seen:
            raise InputError(
                f"The same file is listed twice, and would be counted twice: as {seen[identity]}, "
                f"and as {entry}. Remove one."
            )
        seen[identity] = entry


def _as_plain(value: Any) -> Any:
    """coffea's pydantic specs may stand for a fileset, a dataset, its files or one of them."""
    return value.model_dump() if hasattr(value, "model_dump") else value


def _grouped_datasets(paths: list[str], timeout: float) -> list[tuple[str, Dataset]]:
    files = [file for path in paths for file in expand(path, timeout)]
    given = {Path(path).expanduser().absolute() for path in paths}
    remote = {Path(path) for path in paths if "://" in path}
    groups = group_files(files, {path for path in given if path.is_dir()} | remote)
    return [(name, Dataset(group, named=False)) for name, group in groups]


def _named_datasets(
    fileset: Mapping[Any, Any], beside: Path, timeout: float
) -> list[tuple[str, Dataset]]:
    return [
        (str(name), _dataset(str(name), entry, beside, timeout)) for name, entry in fileset.items()
    ]


def _dataset(name: str, entry: Any, beside: Path, timeout: float) -> Dataset:
    """Take any of coffea's forms: a list, files with their trees, or `files` with `metadata`."""
    keys = _dataset_keys(name, _as_plain(entry))
    listed, tree = _as_plain(keys["files"]), keys.get("treename") or ""
    metadata = _as_plain(keys.get("metadata")) or {}
    if isinstance(listed, str | os.PathLike):
        listed = [listed]
    if not listed or not isinstance(listed, Iterable):
        raise InputError(f"Dataset {name} must be a list of files, or have one under 'files'.")
    if not isinstance(metadata, Mapping) or not isinstance(tree, str):
        raise InputError(
            f"The 'metadata' of dataset {name} must be 'key: value' entries, and its 'treename' "
            "one name."
        )
    files = []
    for path in listed:
        if not isinstance(path, str | os.PathLike):
            raise InputError(
                f"Dataset {name} has the entry {path!r}, which is not a file and its tree."
            )
        details = _as_plain(listed[path]) if isinstance(listed, Mapping) else None
        try:
            files += read_file_entry(
                os.fspath(path), details, tree.strip() or None, beside, timeout
            )
        except InputError as error:
            raise InputError(f"The entry {path} of dataset {name} is not valid: {error}") from None
    return Dataset(files, read_metadata(name, metadata), given_metadata=dict(metadata))


def _dataset_keys(name: str, entry: Any) -> dict[str, Any]:
    if not isinstance(entry, Mapping) or "files" not in (str(key).lower() for key in entry):
        return {"files": entry}
    keys = {str(key).lower(): value for key, value in entry.items()}
    if len(keys) < len(entry):
        raise InputError(f"Dataset {name} has a key twice, in different letter case. Keep one.")
    unknown = keys.keys() - _DATASET_KEYS - _COFFEAS_KEYS
    if unknown:
        raise InputError(
            f"Dataset {name} has the unknown key '{min(unknown)}'. It takes 'files', "
            "'treename' and 'metadata'; a cross-section goes under 'metadata' as 'xsec'."
        )
    return keys
