"""HDF5: the jets and tracks of ATLAS's dumper, and flat tables, pandas' own among them."""

import pickletools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import awkward as ak
import h5py
import numpy as np
import pyarrow as pa

from jetsieve.errors import InputError
from jetsieve.inputs.sources.base import Source
from jetsieve.inputs.sources.identity import SAMPLE_BYTES, hash_of_contents, hash_of_ends
from jetsieve.inputs.sources.remote import open_binary
from jetsieve.inputs.text_numbers import numbers_from
from jetsieve.kernels.arrays import Array, Integers
from jetsieve.kernels.jagged import join

_TRACKS = ("super_tracks", "tracks")
_REPEATS = 1e-3
"""Real samples do repeat an event number now and then. A shuffled file repeats most."""


class _Place(NamedTuple):
    """A column: a dataset, and where it has them, a field of it and a position in that."""

    dataset: str
    field: str | None = None
    position: int | None = None


class Hdf5Source(Source):
    def __init__(self, path: str, group: str | None, timeout: float) -> None:
        self.path, self.timeout = path, timeout
        self._handle = open_binary(path, timeout)
        ends = hash_of_ends(self._handle)
        self._file = h5py.File(self._handle)
        self._starts: Integers | None = None
        tracks = next((name for name in _TRACKS if _fields(self._file.get(name))), None)
        if tracks and _fields(self._file.get("jets")) and not group:
            self._open_dumper(tracks)
            table = ""
        else:
            table = self._open_table(group).strip("/")
        self.names = self._places
        datasets = sorted({position.dataset for position in self._places.values()})
        samples = (span for name in datasets for span in _first_bytes(self._file[name]))
        self.identity = f"{ends}-{table}+{hash_of_contents(self._handle, samples)}"

    def _open_dumper(self, tracks: str) -> None:
        self.container = "HDF5 jets and tracks"
        self._places = {
            f"{prefix}.{field}": _Place(name, field)
            for prefix, name in (("jets", "jets"), ("tracks", tracks))
            for field in _fields(self._file[name])
        }
        jets = self._rows()
        # An event is a run of jets with one number, so a chunk of events never ends inside one.
        if "jets.eventNumber" in self._places:
            numbers = self._file["jets"].fields("eventNumber")[:]
            self._starts = np.flatnonzero(np.append(jets > 0, numbers[1:] != numbers[:-1]))
            runs, distinct = len(self._starts), len(np.unique(numbers[self._starts]))
            self.shuffled = runs - distinct > _REPEATS * runs or runs > max(0.9 * jets, 20)
        else:
            self._starts, self.shuffled = np.arange(jets), True
        self.entries = len(self._starts)
        self._starts = np.append(self._starts, jets)

    def _open_table(self, group: str | None) -> str:
        """Return the table's name, which the user need not give if there is only one."""
        self.container = "HDF5 table"
        tables = {
            name: positions
            for name, node in _nodes(self._file)
            if (positions := dict(_columns(node)))
        }
        chosen = [name for name in tables if group is None or name == f"/{group.strip('/')}"]
        if len(chosen) != 1:
            raise InputError(
                f"{self.path} has {'no table ' + group if group else 'no one table of jets'}. Its "
                f"tables are: {', '.join(tables) or 'none'}. Name one as {self.path}:TABLE, or "
                "under 'tree' in the layout."
            )
        self._places = tables[chosen[0]]
        self.entries = self._rows()
        return chosen[0]

    def _rows(self) -> int:
        lengths = {
            position.dataset: len(self._file[position.dataset])
            for position in self._places.values()
        }
        if len(set(lengths.values())) > 1:
            raise InputError(
                f"The datasets of {self.path} have unequal lengths: {lengths}. Write it again."
            )
        return next(iter(lengths.values()))

    def _read(self, names: Sequence[str], start: int, stop: int) -> dict[str, ak.Array]:
        rows = (
            slice(start, stop)
            if self._starts is None
            else slice(self._starts[start], self._starts[stop])
        )
        positions, blocks, arrays = {name: self._places[name] for name in names}, {}, {}
        for dataset in {place.dataset for place in positions.values()}:
            # All of a row's fields are compressed together, so they are asked for together.
            fields = list(
                {p.field: None for p in positions.values() if p.dataset == dataset and p.field}
            )
            blocks[dataset] = _rows_of(self._file[dataset], fields, rows)
        for name, (dataset, field, position) in positions.items():
            column = blocks[dataset][field] if field else blocks[dataset]
            column = column if position is None else column[..., position]
            if column.dtype.kind in "SO":
                text = pa.chunked_array([column.tolist()], pa.binary())
                arrays[name] = numbers_from(text, name, self.path, start)
                continue
            native = np.float32 if column.dtype == np.float16 else column.dtype.newbyteorder("=")
            arrays[name] = ak.from_numpy(np.ascontiguousarray(column, native), regulararray=True)
            if self._starts is not None:
                arrays[name] = join(self._starts[start : stop + 1] - rows.start, arrays[name])
        return arrays

    def close(self) -> None:
        self._file.close()
        self._handle.close()


def _first_bytes(dataset: Any) -> Iterator[tuple[int, int]]:
    """Where in the file the dataset's values begin, if it has any there."""
    if dataset.chunks and dataset.size:
        start = dataset.id.get_chunk_info_by_coord((0,) * dataset.ndim).byte_offset
    else:
        start = dataset.id.get_offset()
    if start is not None:
        yield start, start + SAMPLE_BYTES


def _rows_of(dataset: Any, fields: list[str], rows: slice) -> Array:
    if "pandas_type" not in dataset.parent.attrs:
        return np.asarray((dataset.fields(fields) if fields else dataset)[rows])
    # pandas stores booleans as bit fields, which h5py can only copy and not convert.
    block = np.empty((rows.stop - rows.start, *dataset.shape[1:]), dataset.dtype)
    wanted = dataset.id.get_space()
    wanted.select_hyperslab((rows.start, *[0] * (block.ndim - 1)), block.shape)
    dataset.id.read(h5py.h5s.create_simple(block.shape), wanted, block, dataset.id.get_type())
    return block


def _fields(node: Any) -> tuple[str, ...]:
    return tuple(node.dtype.names or ()) if isinstance(node, h5py.Dataset) else ()


def _nodes(group: Any) -> Iterator[tuple[str, Any]]:
    yield group.name, group
    if isinstance(group, h5py.Group) and "pandas_type" not in group.attrs:
        for node in group.values():
            yield from _nodes(node)


def _plain_columns(group: Any) -> Iterator[tuple[str, _Place]]:
    """A group's datasets with a row for each jet. A matrix's columns may be named in another."""
    members = {
        name: x
        for name, x in group.items()
        if isinstance(x, h5py.Dataset) and x.ndim and not _fields(x)
    }
    headers = [members.pop(name) for name in list(members) if name.lower().endswith("names")]
    for name, member in members.items():
        yield name, _Place(member.name)
        fitting = [x for x in headers if member.ndim > 1 and x.shape == member.shape[-1:]]
        if (
            len(fitting) == 1
            and sum(x.shape[-1:] == fitting[0].shape for x in members.values()) == 1
        ):
            for position, column in enumerate(fitting[0].asstr()[:]):
                yield column, _Place(member.name, None, position)


def _columns(node: Any) -> Iterator[tuple[str, _Place]]:
    """The columns of a compound dataset, of a pandas frame, or of a group of plain datasets."""
    if isinstance(node, h5py.Dataset):
        yield from ((field, _Place(node.name, field)) for field in _fields(node))
    elif "pandas_type" not in node.attrs:
        yield from _plain_columns(node)
    elif "table" in node:
        table = node["table"]
        for field in _fields(table)[1:]:
            # pandas pickles the names. Reading the pickle's strings runs none of it.
            opcodes = pickletools.genops(bytes(table.attrs[f"{field}_kind"]))
            for k, name in enumerate(text for _, text, _ in opcodes if isinstance(text, str)):
                yield name, _Place(table.name, field, k if table.dtype[field].shape else None)
    else:
        for block in range(node.attrs.get("nblocks", 0)):
            if (values := node[f"block{block}_values"]).ndim == 2:
                for k, name in enumerate(node[f"block{block}_items"][:]):
                    yield (
                        name.decode() if isinstance(name, bytes) else str(name),
                        _Place(values.name, None, k),
                    )
