"""A result's scores as ROOT friends of its inputs."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import pyarrow as pa
import uproot

from jetsieve.analysis.pileup import discriminants
from jetsieve.atomic import replacing
from jetsieve.errors import InputError
from jetsieve.execution.columns import ColumnFile
from jetsieve.execution.ledger import FileRecord
from jetsieve.execution.opening import open_with_friends
from jetsieve.execution.result import Result, require_result
from jetsieve.inputs.chunk import Chunk, is_users_column
from jetsieve.inputs.sources.friends import exported_path
from jetsieve.kernels.arrays import Array, Integers
from jetsieve.kernels.jagged import join, offsets_from, parents, unpack
from jetsieve.kernels.mlpl import best_groups
from jetsieve.processors.study import Inputs

TREE = "Friends"
_EVENT_NUMBERS = {"run": "run", "luminosity_block": "luminosityBlock", "event": "event"}
_STEP = 100_000


def export_friends(result: Result, path: str | Path, overwrite: bool = False) -> list[Path]:
    """Write the scores as a ROOT friend of each input, entry for entry.

    The tree is `Friends`, and has the input's `run`, `luminosityBlock` and `event`. A jet that was
    not selected has NaN. `docs/your-analysis.md` lists the branches.

    Args:
        result: Of a run with `save_columns`. Its inputs must still be where they were.
        path: A folder, which gets `DATASET/NAME.root` for each input. With one input, a name that
            ends in `.root` is the file itself.
        overwrite: Replace files that exist.

    Returns:
        The files that were written.

    Example:
        >>> js.export_friends(js.load_result("out"), "friends")
    """
    files, path = require_result(result).ledger.files, Path(path)
    if not result.settings["save_columns"]:
        raise InputError("Friends are made from the saved scores. Run again with --save-columns.")
    if not result.complete:
        raise InputError(
            "A friend needs every entry, and this result is incomplete. Finish the run."
        )
    targets = [exported_path(path, file.path, file.dataset) for file in files]
    if path.suffix == ".root":
        targets = [path] * len(files)
    if len(set(targets)) < len(targets):
        raise InputError(
            "Two inputs would get the same friend. Give a folder, and put inputs of one name into "
            "different datasets."
        )
    inputs = {Path(x).resolve() for file in files for x in (file.path, *file.friends)}
    for target in targets:
        if target.resolve() in inputs or (target.exists() and not overwrite):
            cure = "" if target.resolve() in inputs else ", or use --overwrite"
            raise InputError(f"{target} exists already. Choose another name{cure}.")

    parts = defaultdict(list)
    for part in result.column_parts:
        table = _table_of(part)
        if len(table):
            parts[table["dataset"][0].as_py(), table["file"][0].as_py()].append(part)
    for file, target in zip(files, targets, strict=True):
        tables = [_table_of(part) for part in parts[file.dataset, file.path]]
        _write(result, file, tables, target)
    return targets


def _table_of(part: ColumnFile | pa.Table) -> pa.Table:
    return part.read() if isinstance(part, ColumnFile) else part


def _write(result: Result, file: FileRecord, tables: list[pa.Table], target: Path) -> None:
    rows = pa.concat_tables(tables, promote_options="permissive") if tables else None
    entries = np.zeros(0, int) if rows is None else rows["entry"].to_numpy()
    order, inputs = np.argsort(entries, kind="stable"), result.inputs[file.dataset]
    with closing(open_with_friends(file)) as source, replacing(target) as scratch:
        if source.identity != file.identity:
            raise InputError(f"{file.path} has changed since the run. Run again with --overwrite.")
        with uproot.recreate(scratch, compression=uproot.ZSTD(1)) as output:
            for start in range(0, max(file.entries, 1), _STEP):
                chunk = Chunk(source, start, min(start + _STEP, file.entries))
                first, last = np.searchsorted(entries[order], [chunk.start, chunk.stop])
                own = None if rows is None else rows.take(order[first:last])
                branches = _in_collections(_branches(result, inputs, chunk, own))
                if start == 0:
                    types = {name: ak.Array(x).type.content for name, x in branches.items()}
                    output.mktree(TREE, types)
                if len(chunk):
                    output[TREE].extend(branches)


def _in_collections(branches: Mapping[str, Any]) -> dict[str, Any]:
    """Zip the jets' branches, so that they share a counter such as `nJet`, as in NanoAOD."""
    others = {}
    collections: dict[str, dict[str, Any]] = defaultdict(dict)
    for name, array in branches.items():
        collection, _, field = name.partition("_")
        # A group's members are lists of another length.
        if array.ndim > 1 and not name.endswith("_jets"):
            collections[collection][field] = array
        else:
            others[name] = array
    return others | {name: ak.zip(fields) for name, fields in collections.items()}


def _branches(
    result: Result, inputs: Inputs, chunk: Chunk, rows: pa.Table | None
) -> dict[str, Array | ak.Array]:
    branches: dict[str, Array | ak.Array] = {
        name: chunk.unpacked(inputs[f"the event's {field}"])[1]
        for field, name in _EVENT_NUMBERS.items()
        if f"the event's {field}" in inputs
    }
    jets = _FileJets(chunk, inputs, result)
    if result.job == "pileup":
        return branches | _pileup_branches(result, jets, rows)
    event, position = (
        _column(rows, "entry").astype(int) - chunk.start,
        _column(rows, "jet").astype(int),
    )
    for name in result.settings["taggers"]:
        branches[f"{jets.prefix}{name}_score"] = jets.scatter(event, position, _column(rows, name))
    return branches


def _column(rows: pa.Table | None, name: str) -> Array:
    column: Array = np.zeros(0, np.float32) if rows is None else rows[name].to_numpy()
    return column


class _FileJets:
    """All jets of some entries, as the input stores them."""

    def __init__(self, chunk: Chunk, inputs: Mapping[str, str], result: Result) -> None:
        settings = result.settings
        names = ["jet pt", "jet eta"]
        if result.job == "decorrelation":
            names = [settings["pt"], "eta", settings["mass"], *inputs]
        stored = [inputs[name].split(", ")[0] for name in names if name in inputs]
        stored = [x for x in stored if not is_users_column(x)]
        if not stored or stored[0] == inputs.get("the event's event"):
            raise InputError(
                "All columns of the jets were your own, so a friend cannot match them."
            )
        self._levels, flat = chunk.unpacked(stored[0])
        self._size = len(flat)
        collection, separator, _ = stored[0].partition("_")
        is_named = bool(separator) and collection.isalnum()
        self.prefix = f"{collection}_" if is_named else "Jet_" if self._levels else ""

    def scatter(self, event: Integers, position: Integers, values: Array) -> Array | ak.Array:
        """Return the values at the jets' places in the file, and NaN for all other jets."""
        flat = np.full(self._size, np.nan, values.dtype)
        flat[(self._levels[0][event] if self._levels else event) + position] = values
        return join(self._levels[0], flat) if self._levels else flat


def _pileup_branches(
    result: Result, jets: _FileJets, rows: pa.Table | None
) -> dict[str, Array | ak.Array]:
    def lists(name: str) -> tuple[Integers, Array]:
        if rows is None:
            return np.zeros(1, np.int64), np.zeros(0, np.float32)
        levels, flat = unpack(ak.from_arrow(rows[name].combine_chunks()), name)
        return levels[0], flat

    (offsets, index), (_, z), (_, sigma) = map(lists, ("jet_index", "jet_z", "jet_sigma"))
    event, index = parents(offsets), index.astype(np.int32)
    branches = {
        "selected": _column(rows, "selected").astype(bool),
        f"{jets.prefix}dipz_z": jets.scatter(event, index, z),
        f"{jets.prefix}dipz_sigma": jets.scatter(event, index, sigma),
    }
    if any(name.startswith("association") for name in discriminants(result)):
        branches[f"{jets.prefix}association"] = jets.scatter(
            event, index, lists("jet_association")[1]
        )
        branches["vertex_z"] = _column(rows, "vertex_z")
    for name in discriminants(result):
        kind, n, m = name.rsplit("_", 2)
        if kind != "median_mlpl":
            branches[name] = _column(rows, name).astype(np.float64)
        if kind == "mlpl":
            value, vertex, members = best_groups(
                offsets, z, sigma, int(n), None if m == "all" else int(m)
            )
            found = value > -np.inf
            in_file = index[(offsets[:-1, None] + members)[found].ravel()]
            branches[f"{name}_z"] = vertex
            branches[f"{name}_jets"] = join(offsets_from(found * int(n)), in_file)
    if result.settings["trigger"]:
        branches["trigger"] = _column(rows, "trigger").astype(bool)
    return branches
