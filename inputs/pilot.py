"""A look at each dataset's first files, for what must be settled before a run."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress

from jetsieve.errors import ReadError
from jetsieve.inputs.fileset import Dataset
from jetsieve.inputs.jet_table import find_columns
from jetsieve.inputs.layout import Layout, layout_for
from jetsieve.inputs.sources.base import Source
from jetsieve.inputs.sources.opening import open_source


def first_sources(
    datasets: Mapping[str, Dataset], layout: Layout | None, most: int = 1
) -> Iterator[tuple[str, Source, Layout]]:
    """Yield each dataset's files, open and with their layouts, until `most` had entries."""
    for name, dataset in datasets.items():
        opened = 0
        for path, tree, *_ in dataset.files:
            # The run itself retries and reports a file that cannot be read.
            with (
                suppress(ReadError),
                closing(open_source(path, tree or (layout.tree if layout else None))) as source,
            ):
                opened += bool(source.entries)
                yield name, source, layout_for(source, layout, "table")
            if opened == most:
                break


def common_columns(
    datasets: Mapping[str, Dataset], layout: Layout | None, names: Iterable[str]
) -> set[str]:
    """Those of the jet table's columns that every dataset has."""
    found = set(names)
    for _, source, fitted in first_sources(datasets, layout):
        found = set(find_columns(source, fitted, (), found))
    return found
