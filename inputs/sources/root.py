"""TTrees and RNTuples."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import awkward as ak
import uproot

from jetsieve.errors import InputError, ReadError
from jetsieve.inputs.sources.base import BranchType, Source, reading, without_garbage_collection
from jetsieve.inputs.sources.remote import storage_options

_USUAL_TREES = ("Events", "CollectionTree", "EventData")
_BOOKKEEPING = ("Runs", "LuminosityBlocks", "MetaData", "ParameterSets")
_TREE_CLASSES = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")


class _Branches(Collection[str]):
    """A tree's branches. They are listed by name, and found by name or by a path like `jet/pt`."""

    def __init__(self, branches: Iterable[tuple[str, str, Any]]) -> None:
        """Take each branch's name, its path, and what reads it."""
        self._by_name: dict[str, list[tuple[str, Any]]] = defaultdict(list)
        by_path = defaultdict(list)
        for name, path, branch in branches:
            self._by_name[name].append((path, branch))
            by_path[path].append((path, branch))
        # A branch at the top has no other path than its name, so a path comes first.
        self._found = {**self._by_name, **by_path}
        self.repeated = {
            key: [path for path, _ in found] for key, found in self._found.items() if len(found) > 1
        }

    def __contains__(self, name: object) -> bool:
        return name in self._found

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self._by_name)

    def __getitem__(self, name: str) -> Any:
        return self._found[name][0][1]

    def is_only_one_called(self, name: str) -> bool:
        return len(self._by_name.get(name, ())) == 1


class RootSource(Source):
    names: _Branches

    def __init__(self, path: str, tree: str | None, timeout: float) -> None:
        self.path, self.timeout = path, timeout
        self._is_remote = "://" in path
        if self._is_remote:
            options = storage_options(path, timeout)
        else:
            # Reading directly saves a hand-over between threads for each basket.
            options = {"handler": uproot.MultithreadedFileSource, "use_threads": False}
        # Each basket is read once, so uproot's cache of arrays would only hold memory.
        self._file = uproot.open({path: None}, array_cache=None, **options)
        tree = self._choose(tree)
        with without_garbage_collection():
            self._tree = self._file[tree]
        self._is_ttree = isinstance(self._tree, uproot.TTree)
        self.container = f"ROOT {'TTree' if self._is_ttree else 'RNTuple'} '{self._tree.name}'"
        self.entries = self._tree.num_entries
        self.identity = f"{self._file.file.uuid.hex}-{self._file.file.fEND}-{self._tree.name}"
        # The tree's own name lacks its directory, and need not be the key that it is stored under.
        key = tree.strip("/").partition(";")[0]
        if key != self._tree.name:
            self.identity += f"+{key}"
        if self._is_ttree:
            self.names = _Branches(_branches_below(self._tree))
        else:
            # A field's name cannot hold a dot, so ATLAS writes a colon in its place.
            fields = {path.replace(":", "."): path for path in _field_paths(self._tree)}
            self.names = _Branches((name, name, path) for name, path in fields.items())
        self.repeated = self.names.repeated

    def _choose(self, tree: str | None) -> str:
        classes = self._file.classnames(cycle=False)
        trees = [name for name, kind in classes.items() if kind in _TREE_CLASSES]
        others = [name for name in trees if name not in _BOOKKEEPING]
        if not others and tree not in trees:
            # A job that crashed leaves such a file, and a run may skip it.
            has = f"only {', '.join(trees)}" if trees else "none at all"
            raise ReadError(
                f"{self.path} has no tree of events: it has {has}. Make it again, or leave it out."
            )
        usual = [name for name in trees if name in _USUAL_TREES] or others
        if tree is None and len(usual) == 1:
            tree = str(usual[0])
        if tree is not None and (chosen := tree.strip("/").split(";")[0]) in trees:
            self._other_trees: list[str] = [name for name in others if name != chosen]
            return tree
        problem = f"no tree '{tree}'" if tree else "no tree that is clearly the events"
        raise InputError(
            f"{self.path} has {problem}. Its trees are: {', '.join(trees) or 'none'}. "
            f"Name one as {self.path}:TREE, or under 'tree' in the layout."
        )

    def _read(self, names: Sequence[str], start: int, stop: int) -> dict[str, ak.Array]:
        span = {"entry_start": start, "entry_stop": stop}
        if not self._is_ttree:
            return {name: self._tree[self.names[name]].array(**span) for name in names}
        arrays = {}
        if self._is_remote:
            # Over a network, one request for all the baskets is worth a search through the
            # branches. Its answer goes by name, so it cannot hold branches that share one.
            wanted = {id(self.names[name]) for name in names if self.names.is_only_one_called(name)}
            if wanted:
                arrays = self._tree.arrays(
                    filter_branch=lambda b: id(b) in wanted, how=dict, **span
                )
        return {
            name: arrays[name] if name in arrays else self.names[name].array(**span)
            for name in names
        }

    def branch_types(self) -> dict[str, BranchType]:
        if not self._is_ttree:
            form = self._tree.to_akform()[0]
            found = {name: BranchType.of(form.content(name)) for name in form.fields}
            return {name: kind for name, kind in found.items() if kind and name in self.names}
        types = {}
        for name in self.names:
            interpretation = self.names[name].interpretation
            is_list = isinstance(interpretation, uproot.AsJagged)
            numbers = interpretation.content if is_list else interpretation
            if isinstance(numbers, uproot.interpretation.numerical.Numerical):
                dtype = numbers.to_dtype
                if dtype.kind in "fiub" and name not in self.repeated:
                    types[name] = BranchType(dtype, is_list)
        return types

    def tree_with(self, branches: Sequence[str]) -> str | None:
        for name in self._other_trees:
            tree = self._file[name]
            if tree.num_entries == self.entries and not set(branches).isdisjoint(tree.keys()):
                return name
        return None

    def generated(self) -> tuple[int, float] | None:
        with reading(self.path, self.timeout):
            if "Runs" not in self._file:
                return None
            runs = self._file["Runs"]
            for suffix in ("", "_"):
                names = [f"genEventCount{suffix}", f"genEventSumw{suffix}"]
                if set(names) <= set(runs.keys()):
                    sums = runs.arrays(names)
                    return int(ak.sum(sums[names[0]])), float(ak.sum(sums[names[1]]))
        return None

    def close(self) -> None:
        self._file.close()


def _branches_below(parent: Any, above: str = "") -> Iterator[tuple[str, str, Any]]:
    for branch in parent.branches:
        yield branch.name, above + branch.name, branch
        yield from _branches_below(branch, f"{above}{branch.name}/")


def _field_paths(ntuple: Any) -> list[str]:
    """As uproot's `keys`, which takes five seconds on a full NanoAOD."""
    paths: list[list[str]] = []
    for number, field in enumerate(ntuple.field_records):
        above = [] if field.parent_field_id == number else paths[field.parent_field_id]
        # `_0` is the element of a list.
        paths.append(above if field.field_name == "_0" else [*above, field.field_name])
    return [".".join(path) for path in paths]
