"""TTrees and RNTuples."""

from collections.abc import Sequence
from typing import Any

import awkward as ak
import uproot

from jetsieve.errors import InputError
from jetsieve.inputs.sources.base import Source

_USUAL_TREES = ("Events", "CollectionTree", "EventData")
_TREE_CLASSES = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")


class RootSource(Source):
    def __init__(self, path: str, tree: str | None) -> None:
        self.path = path
        # Each basket is read once, so uproot's cache of arrays would only hold memory.
        # A local file is read directly, which saves a hand-over between threads for each basket.
        local = {"handler": uproot.MultithreadedFileSource, "use_threads": False}
        self._file = uproot.open({path: None}, array_cache=None, **({} if "://" in path else local))
        self._tree = self._file[self._choose(tree)]
        self._is_ttree = isinstance(self._tree, uproot.TTree)
        self.container = f"ROOT {'TTree' if self._is_ttree else 'RNTuple'} '{self._tree.name}'"
        self.entries = self._tree.num_entries
        self.identity = f"{self._file.file.uuid.hex}-{self._file.file.fEND}-{self._tree.name}"
        if self._is_ttree:
            self.names = {branch.name: branch for branch in self._tree.itervalues()}
        else:
            # A field's name cannot hold a dot, so ATLAS writes a colon in its place.
            self.names = {name.replace(":", "."): name for name in _field_paths(self._tree)}

    def _choose(self, tree: str | None) -> str:
        classes = self._file.classnames(cycle=False)
        trees = [name for name, kind in classes.items() if kind in _TREE_CLASSES]
        usual = [name for name in trees if name in _USUAL_TREES] or trees
        if tree is None and len(usual) == 1:
            return str(usual[0])
        if tree is not None and tree.strip("/").split(";")[0] in trees:
            return tree
        problem = f"no tree '{tree}'" if tree else "no tree that is clearly the events"
        raise InputError(
            f"{self.path} has {problem}. Its trees are: {', '.join(trees) or 'none'}. "
            f"Name one as {self.path}:TREE, or under 'tree' in the layout."
        )

    def _read(self, names: Sequence[str], start: int, stop: int) -> dict[str, ak.Array]:
        assert isinstance(self.names, dict)
        span = {"entry_start": start, "entry_stop": stop}
        if not self._is_ttree:
            return {name: self._tree[self.names[name]].array(**span) for name in names}
        if "://" not in self.path:
            return {name: self.names[name].array(**span) for name in names}
        # Over a network, one request for all the baskets is worth a search through the branches.
        wanted = {id(self.names[name]) for name in names}
        arrays = self._tree.arrays(filter_branch=lambda b: id(b) in wanted, how=dict, **span)
        return {name: arrays[name] for name in names}

    def generated(self) -> tuple[int, float] | None:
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


def _field_paths(ntuple: Any) -> list[str]:
    """As uproot's `keys`, which takes five seconds on a full NanoAOD."""
    paths: list[list[str]] = []
    for number, field in enumerate(ntuple.field_records):
        above = [] if field.parent_field_id == number else paths[field.parent_field_id]
        # `_0` is the element of a list.
        paths.append(above if field.field_name == "_0" else [*above, field.field_name])
    return [".".join(path) for path in paths]
