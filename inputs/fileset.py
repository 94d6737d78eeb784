"""Files, folders, globs and coffea filesets, brought to one list of datasets."""

import glob
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import AliasChoices, ConfigDict, Field, PositiveFloat

from jetsieve.errors import InputError
from jetsieve.inputs.sources.opening import container_of
from jetsieve.settings import Settings, read_mapping

Fileset = str | os.PathLike[str] | Mapping[str, Any] | Iterable[str | os.PathLike[str]]
_FILESET_SUFFIXES = (".json", ".yaml", ".yml")
_MOST_NAMES = 10
"""A folder with more different names than this, such as CMS's UUIDs, is one dataset."""


class Metadata(Settings):
    """What jetsieve reads of a dataset's `metadata`. Users keep other things there too."""

    model_config = ConfigDict(extra="ignore", populate_by_name=True)

    xsec: PositiveFloat | None = Field(
        None, validation_alias=AliasChoices("xsec", "xs", "cross_section", "crosssection")
    )
    """Cross-section in pb."""
    sumw: PositiveFloat | None = None
    """The sum of weights before a skim, for all of the dataset's files together."""
    skim: bool | None = None
    """Whether the `Runs` trees, and not the events, hold the sum of weights."""


class File(NamedTuple):
    path: str
    tree: str | None = None


@dataclass
class Dataset:
    files: list[File] = field(default_factory=list)
    metadata: Metadata = field(default_factory=Metadata)


def split_tree(text: str) -> File:
    """Separate `file.root:Tree`, as uproot spells it."""
    match = re.fullmatch(
        r"(.+\.(?:root|h5|hdf5|hdf)(?:\.\d+)*):([^:]+)", text, re.DOTALL | re.IGNORECASE
    )
    return File(match[1], match[2]) if match and not os.path.lexists(text) else File(text)


def resolve(fileset: Fileset) -> dict[str, Dataset]:
    """Return the datasets by name, with absolute paths. A file listed twice is refused."""
    if hasattr(fileset, "model_dump"):
        fileset = fileset.model_dump()
    if isinstance(fileset, Mapping):
        datasets = [_dataset(str(name), entry, Path()) for name, entry in fileset.items()]
    else:
        given = [
            os.fspath(x) for x in ([fileset] if isinstance(fileset, str | os.PathLike) else fileset)
        ]
        listings = [x for x in given if x.lower().endswith(_FILESET_SUFFIXES)]
        datasets = _group([x for x in given if x not in listings]) + [
            _dataset(name, entry, Path(listing).parent)
            for listing in listings
            for name, entry in read_mapping(listing).items()
        ]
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


def _dataset(name: str, entry: Any, beside: Path) -> tuple[str, Dataset]:
    """Take any of coffea's forms: a list, files with their trees, or `files` with `metadata`."""
    tree = None
    metadata: Any = {}
    if isinstance(entry, Mapping) and any(str(key).lower() == "files" for key in entry):
        keys = {str(key).lower(): value for key, value in entry.items()}
        known = {
            "files",
            "treename",
            "metadata",
            "preload",
            "format",
            "form",
            "compressed_form",
            "did",
        }
        if unknown := keys.keys() - known:
            raise InputError(
                f"Dataset {name} has the unknown key '{min(unknown)}'. It takes 'files', "
                "'treename' and 'metadata'; a cross-section goes under 'metadata' as 'xsec'."
            )
        entry, tree, metadata = keys["files"], keys.get("treename"), keys.get("metadata") or {}
    entries = [entry] if isinstance(entry, str | os.PathLike) else entry
    if not entries or not isinstance(entries, Iterable) or not isinstance(metadata, Mapping):
        raise InputError(f"Dataset {name} must be a list of files, or have one under 'files'.")
    files = []
    for path in entries:
        own = entries[path] if isinstance(entries, Mapping) else None
        own = own.get("object_path") if isinstance(own, Mapping) else own
        if not isinstance(path, str | os.PathLike) or not isinstance(own or tree, str | None):
            raise InputError(
                f"Dataset {name} has the entry {path!r}, which is not a file and its tree."
            )
        files += _expand(os.fspath(path).strip(), (own or tree or "").strip() or None, beside)
    try:
        return name, Dataset(files, Metadata(**{str(k).lower(): v for k, v in metadata.items()}))
    except InputError as error:
        raise InputError(f"The metadata of dataset {name} is not valid: {error}") from None


def _expand(text: str, tree: str | None = None, beside: Path = Path()) -> list[File]:
    """The files that a path, folder, glob or URL stands for."""
    text, own_tree = split_tree(text)
    tree = own_tree or tree
    if "://" in text:
        return [File(text, tree)]
    # coffea starts relative paths from the working folder, and people from the fileset's own.
    for base in (Path(), beside):
        path = (base / Path(text).expanduser()).absolute()
        if path.is_dir():
            found = [str(p) for p in path.iterdir() if container_of(p.name) and p.name[0] != "."]
        else:
            found = [str(path)] if path.exists() else glob.glob(str(path), recursive=True)  # noqa: PTH207
        if found:
            return [File(name, tree) for name in sorted(found)]
    if glob.has_magic(text) or Path(text).is_dir():
        raise InputError(f"{text} holds no event files. Check the path.")
    return [File(str(Path(text).expanduser().absolute()), tree)]


def _group(paths: list[str]) -> list[tuple[str, Dataset]]:
    """A folder is a dataset, and so are the files of one folder that differ only in a number."""
    groups: dict[tuple[Path, str], Dataset] = defaultdict(Dataset)
    found = [(Path(text).is_dir(), file) for text in paths for file in _expand(text)]
    stems: dict[Path, set[str]] = defaultdict(set)
    for _, file in found:
        stems[Path(file.path).parent].add(_stem(file))
    for whole_folder, file in found:
        folder = Path(file.path).parent
        as_one = len(stems[folder]) > _MOST_NAMES or (whole_folder and len(stems[folder]) == 1)
        groups[folder, "" if as_one else _stem(file)].files.append(file)
    for depth in (0, 1, 1000):
        names = [
            "/".join((*folder.parts[1:], *[stem] * bool(stem))[-1 - depth :])
            for folder, stem in groups
        ]
        if len(set(names)) == len(names):
            break
    return list(zip(names, groups.values(), strict=True))


def _stem(file: File) -> str:
    stem = Path(file.path).name.partition(".")[0]
    return re.sub(r"[-_]\d+$", "", stem) or stem
