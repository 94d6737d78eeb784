"""Write a search's model for pyhf or for Combine."""

import json
from pathlib import Path
from typing import Any, Literal

import uproot
from pydantic import Field

from jetsieve.analysis.search.datacard import plain_name, to_datacard
from jetsieve.analysis.search.model import ModelSettings, build_model
from jetsieve.analysis.search.processes import read_processes
from jetsieve.analysis.search.workspace import to_workspace
from jetsieve.analysis.summary import input_notes
from jetsieve.atomic import refuse_existing, replacing, write_text
from jetsieve.errors import InputError
from jetsieve.execution.result import Result
from jetsieve.settings import takes_settings


class ExportSettings(ModelSettings):
    tagger: str | None = None
    """Whose templates to take, if several taggers have some."""
    signal: str | None = None
    """The signal's process, if there are several."""
    background_efficiency: float | None = Field(None, gt=0, lt=1)
    """The working point. By default, the run's first."""


@takes_settings(ExportSettings)
def export_search(
    result: Result,
    format: Literal["pyhf", "combine"],
    path: str | Path,
    *,
    overwrite: bool = False,
    **settings: Any,
) -> list[str]:
    """Write one working point's templates as a statistical model. `docs/search.md` describes it.

    Args:
        result: Of a decorrelation run with a signal.
        format: `pyhf` for a workspace in JSON, or `combine` for a datacard.
        path: The workspace, or the datacard. The card's shapes go beside it, as `NAME_shapes.root`.
            For a folder, the names are `workspace.json` and `datacard.txt`.
        overwrite: Replace files that exist.

    Returns:
        Notes on what was chosen, on empty and negative bins, and on what was written.

    Example:
        >>> js.export_search(result, "pyhf", "workspace.json", tagger="flat", signal="zprime_100")
    """
    if format not in ("pyhf", "combine"):
        raise InputError(f"There is no format {format}. Choose pyhf or combine.")
    chosen, path = ExportSettings(**settings), Path(path)
    result = chosen.applied_to(result)
    found = read_processes(result, chosen.tagger, chosen.background_efficiency)
    model = build_model(found, chosen.signal, chosen)
    model.notes.extend(input_notes(result))
    if path.is_dir() or not path.suffix:
        path /= "workspace.json" if format == "pyhf" else "datacard.txt"
    refuse_existing(path, overwrite)
    if format == "pyhf":
        write_text(path, json.dumps(to_workspace(model), indent=1, allow_nan=False) + "\n")
        return [*model.notes, f"Wrote {path}"]
    shapes_path = path.with_name(f"{plain_name(path.stem)}_shapes.root")
    refuse_existing(shapes_path, overwrite)
    text, shapes = to_datacard(model, shapes_path.name)
    with replacing(shapes_path) as scratch, uproot.recreate(scratch) as file:
        file.update(shapes)
    write_text(path, text)
    return [*model.notes, f"Wrote {path} and {shapes_path}"]
