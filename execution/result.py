"""A run's sums, with all that is needed to trust them."""

import functools
import html
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import hist
import pyarrow as pa

from jetsieve.errors import InputError
from jetsieve.execution.ledger import Ledger
from jetsieve.execution.normalisation import scale_of
from jetsieve.inputs.fileset import Metadata
from jetsieve.processors.tally import Book, Tally, to_histograms

COLUMNS = "columns"


@functools.cache
def versions() -> dict[str, str]:
    return {
        name: version(name)
        for name in ("jetsieve", "coffea", "awkward", "uproot", "numba", "numpy")
    }


@dataclass(repr=False, eq=False)
class Result:
    job: str
    settings: dict[str, Any]
    """Everything that decided the histograms, resolved."""
    book: Book
    tallies: dict[str, Tally]
    """Unscaled, by dataset."""
    metadata: dict[str, Metadata]
    ledger: Ledger
    luminosity: float | None = None
    """fb⁻¹."""
    fitted_on: list[str] = field(default_factory=list)
    """Input files that a model was also fitted on."""
    command: str | None = None
    versions: dict[str, str] = field(default_factory=versions)
    folder: Path | None = None
    tables: list[pa.Table] = field(default_factory=list)

    @functools.cached_property
    def histograms(self) -> dict[str, hist.Hist]:
        """By name, each with a `dataset` axis, and scaled where a cross-section was given."""
        return to_histograms(self.book, self.tallies, self.scales)

    @property
    def scales(self) -> dict[str, float]:
        return {
            name: scale_of(
                name, self.metadata[name], self.ledger, tally.counts["sum_weights"], self.luminosity
            )
            for name, tally in self.tallies.items()
        }

    @property
    def counts(self) -> dict[str, dict[str, float]]:
        """By dataset: the events read, their sum of weights, and what was selected or left out."""
        return {name: dict(tally.counts) for name, tally in self.tallies.items()}

    @property
    def events_read(self) -> int:
        return sum(tally.counts["events_read"] for tally in self.tallies.values())

    @property
    def complete(self) -> bool:
        return self.ledger.complete

    @property
    def columns(self) -> pa.Table:
        """The rows that `save_columns` kept, as one Arrow table in memory."""
        import pyarrow.parquet as pq

        paths = sorted((self.folder / COLUMNS).glob("*.parquet")) if self.folder else []
        tables = self.tables or [pq.ParquetFile(path).read() for path in paths]
        if not tables:
            raise InputError("This result has no columns. Run with save_columns=True.")
        return pa.concat_tables(tables, promote_options="permissive")

    def __repr__(self) -> str:
        state = "complete" if self.complete else "INCOMPLETE"
        lines = [
            f"{self.job} result, {state}: {self.events_read:,} events in "
            f"{len(self.ledger.files)} files"
        ]
        lines += [
            f"  {name}: {tally.counts['events_read']:,} events"
            for name, tally in self.tallies.items()
        ]
        return "\n".join([*lines, f"  histograms: {', '.join(self.book)}"])

    def _repr_html_(self) -> str:
        return f'<pre style="white-space: pre-wrap">{html.escape(repr(self))}</pre>'
