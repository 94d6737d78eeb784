"""One entry of a dataset: a path, with its tree and the entries that are to be read."""

import glob
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import NonNegativeInt

from jetsieve.errors import InputError
from jetsieve.inputs.sources.base import reading
from jetsieve.inputs.sources.opening import container_of
from jetsieve.inputs.sources.remote import is_glob, list_files
from jetsieve.settings import Settings

Steps = tuple[tuple[int, int], ...]


class File(NamedTuple):
    path: str
    tree: str | None = None
    steps: Steps | None = None
    """Sorted ranges (start, stop) of the entries to read, none touching another. None is all."""
    entries: int | None = None
    """How many entries the fileset says that the file has."""


class _FileSpec(Settings):
    """What coffea's preprocessing writes about a file."""

    object_path: str | None = None
    steps: tuple[tuple[NonNegativeInt, NonNegativeInt], ...] | None = None
    num_entries: NonNegativeInt | None = None
    # The rest describe the file, and do not say what to read.
    format: str | None = None
    uuid: str | None = None
    lfn: str | None = None
    pfn: str | None = None
    num_selected_entries: int | None = None


def split_tree(text: str) -> tuple[str, str | None]:
    """Separate `file.root:Tree`, as uproot spells it, into the path and any tree."""
    match = re.fullmatch(
        r"(.+\.(?:root|h5|hdf5|hdf)(?:\.\d+)*):([^:]+)", text, re.DOTALL | re.IGNORECASE
    )
    if match and not os.path.lexists(text):
        return match[1], match[2]
    return text, None


def expand(text: str, timeout: float, beside: Path = Path()) -> list[File]:
    """Return the files that a path, folder, glob or URL stands for, with absolute paths."""
    text, tree = split_tree(text)
    if "://" in text:
        return [File(url, tree) for url in _expand_url(text, timeout)]
    # coffea starts relative paths from the working folder, and people from the fileset's own.
    for base in (Path(), beside):
        path = (base / Path(text).expanduser()).absolute()
        if path.is_dir():
            found = [str(p) for p in path.iterdir() if container_of(p.name) and p.name[0] != "."]
        elif path.exists():
            found = [str(path)]
        else:
            found = glob.glob(str(path), recursive=True)  # noqa: PTH207
        if found:
            return [File(name, tree) for name in sorted(found)]
    if glob.has_magic(text) or Path(text).expanduser().is_dir():
        raise InputError(f"{text} holds no event files. Check the path.")
    return [File(str(Path(text).expanduser().absolute()), tree)]


def _expand_url(url: str, timeout: float) -> list[str]:
    if container_of(url) and not is_glob(url):
        return [url]
    with reading(url, timeout):
        found = list_files(url, timeout)
    found = [x for x in found if container_of(x)]
    if not found:
        raise InputError(f"{url} holds no event files. Check the path, and that it can be listed.")
    return found


def read_file_entry(
    text: str, details: Any, usual_tree: str | None, beside: Path, timeout: float
) -> list[File]:
    """Return the files of one entry of a fileset.

    Args:
        text: A path, folder, glob or URL.
        details: None, the tree's name, or coffea's mapping with `object_path` and `steps`.
        usual_tree: The dataset's `treename`, for a file that names no tree of its own.
        beside: The folder of the fileset, where relative paths may start.
        timeout: Seconds that a server may take to list a folder.
    """
    if not isinstance(details, Mapping):
        details = {"object_path": details}
    spec = _FileSpec(**{str(key): value for key, value in details.items()})
    tree = (spec.object_path or "").strip() or None
    files = expand(text.strip(), timeout, beside)
    if tree and files[0].tree not in (None, tree):
        raise InputError(f"it names two trees, {files[0].tree} and {tree}. Keep one.")
    if len(files) > 1 and (spec.steps is not None or spec.num_entries is not None):
        raise InputError(
            f"it stands for {len(files)} files, but steps and num_entries belong to one. List each."
        )
    steps = None if spec.steps is None else _joined(spec.steps, spec.num_entries)
    return [
        File(file.path, file.tree or tree or usual_tree, steps, spec.num_entries) for file in files
    ]


def _joined(steps: Steps, entries: int | None) -> Steps:
    joined: list[tuple[int, int]] = []
    for start, stop in sorted(steps):
        if stop < start:
            raise InputError(f"the step [{start}, {stop}] ends before it starts. Correct it.")
        if start == stop:
            continue
        if entries is not None and stop > entries:
            raise InputError(
                f"the step [{start}, {stop}] ends after its {entries} entries. Preprocess it again."
            )
        if joined and start < joined[-1][1]:
            raise InputError(
                f"its steps overlap at entry {start}, which would be counted twice. Correct them."
            )
        if joined and start == joined[-1][1]:
            start = joined.pop()[0]
        joined.append((start, stop))
    return tuple(joined)
