"""Which files make a dataset, and under what name, when no fileset says."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from jetsieve.errors import InputError
from jetsieve.inputs.files import File
from jetsieve.inputs.sources.opening import SUFFIXES

_ENDING = re.compile(
    rf"(\.pool|\.snappy)?({'|'.join(map(re.escape, SUFFIXES))})(\.\d+)*$", re.IGNORECASE
)
_GRID_COUNTER = re.compile(r"\._\d{6}(?=\.|$)")
"""ATLAS numbers the files of a dataset as in `user.name.123._000001.output.root`."""
_RANDOM_NAME = re.compile(
    r"[-_.]?([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32,})", re.IGNORECASE
)
"""A UUID or a hash, as CMS names its files."""


def group_files(files: Sequence[File], folders: Collection[Path]) -> list[tuple[str, list[File]]]:
    """Return each dataset's name and files.

    The files of one folder whose names differ only in a final number are a dataset. So is each of
    the `folders` that were given whole, unless its files' names differ in more than numbers, as
    `w.root` and `qcd.root` do. Two trees of one file are never one dataset.
    """
    in_folder: dict[Path, list[File]] = defaultdict(list)
    for file in files:
        in_folder[Path(file.path).parent].append(file)

    paths, groups = [], []
    for folder, members in in_folder.items():
        _refuse_two_formats(members)
        words = {re.sub(r"\d+", "", _stem(file)) for file in members}
        if folder in folders and len(words) == 1 and not any(file.tree for file in members):
            named = {"": members}
        else:
            named = _by_name(members)
        for name, group in named.items():
            paths.append((folder / name).parts[1:])
            groups.append(group)

    # Names take in as few of their folders as tell them apart.
    for depth in (1, 2, max(map(len, paths), default=0)):
        names = ["/".join(parts[-depth:]) for parts in paths]
        if len(set(names)) == len(names):
            break
    return list(zip(names, groups, strict=True))


def _by_name(files: Sequence[File]) -> dict[str, list[File]]:
    alike: dict[str, list[File]] = defaultdict(list)
    for file in files:
        alike[_stem(file)].append(file)
    named: dict[str, list[File]] = defaultdict(list)
    for stem, group in alike.items():
        names = {_name(file) for file in group}
        # The number in a lone `zprime1000.root` counts no files, so it stays in the name.
        if len(names) == 1 and re.fullmatch(rf"{re.escape(stem)}\d+", min(names)):
            stem = min(names)
        trees_differ = len({file.path for file in group}) < len(group)
        for file in group:
            tree = (file.tree or "").strip("/").replace("/", ".")
            named[f"{stem}:{tree}" if trees_differ and tree else stem].append(file)
    return named


def _name(file: File) -> str:
    path = file.path.partition("?")[0] if "://" in file.path else file.path
    return _ENDING.sub("", Path(path).name)


def _stem(file: File) -> str:
    """The file's name without what only tells it from the others of its dataset."""
    name = _name(file)
    if _GRID_COUNTER.search(name):
        return _GRID_COUNTER.sub("", name)
    return re.sub(r"[-_. ]?\d+$", "", _RANDOM_NAME.sub("", name))


def _refuse_two_formats(files: Sequence[File]) -> None:
    """`jets.csv` beside `jets.parquet` is most likely the same jets again."""
    seen: dict[str, str] = {}
    for file in files:
        other = seen.setdefault(_name(file), file.path)
        if Path(other).suffix != Path(file.path).suffix and "?" not in file.path:
            raise InputError(
                f"{other} and {file.path} differ only in their ending, so they may hold the same "
                "events. Give one, or list both in a fileset."
            )
