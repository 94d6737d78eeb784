"""Everything that is made from a stored result: the summary, the figures and the report."""

import base64
import csv
import functools
import importlib
import io
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import jinja2

from jetsieve.analysis.spectrum import NothingToShow
from jetsieve.analysis.summary import summarise, tables
from jetsieve.atomic import write_text
from jetsieve.errors import InputError
from jetsieve.execution.published import FIGURES, publishing
from jetsieve.execution.result import Result
from jetsieve.settings import Settings

_GALLERIES = {"pileup": "pileup_events", "decorrelation": "decorrelation"}
_OF_THE_SIGNAL = re.compile(
    r"roc|rates|turn_on|roc_window|rejection_vs_jsd|mass(_multivariate)?|efficiency_vs_(pt|pileup)"
)
"""The figures that each of several signals gets for itself."""


class Publishing(Settings):
    label: str | None = None
    """Text for the top left of each figure, such as your experiment's name. By default, none."""
    formats: tuple[Literal["png", "pdf", "svg"], ...] = ("png", "pdf")
    """Formats of the figures."""
    figures: bool = True
    """Draw the figures. Without them, a small run is several times quicker."""
    unblind: bool = False
    """Show the collision data that passes a tagger."""

    def require_job(self, job: str) -> None:
        if self.unblind and job != "decorrelation":
            raise InputError(f"A {job} result has nothing blind. Leave out --unblind.")


def template(name: str) -> jinja2.Template:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    return jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True).get_template(name)


def publish(result: Result, folder: Path, settings: Publishing) -> dict[str, Any]:
    """Replace what `folder` shows of its result, and return the summary."""
    result = result.unblinded() if settings.unblind else result
    summary = summarise(result)
    with publishing(folder) as new:
        write_text(new / "summary.json", json.dumps(summary, indent=2, allow_nan=False) + "\n")
        if "discriminants" in summary:
            write_text(new / "working_points.csv", _working_points(summary))
        page = template("report.html").render(
            summary=summary,
            tables=tables(summary),
            pictures=_draw(result, new / FIGURES, settings) if settings.figures else [],
            settings=json.dumps(summary["settings"], indent=2, ensure_ascii=False),
            files=result.ledger.files,
        )
        write_text(new / "report.html", page)
    return summary


def _draw(result: Result, folder: Path, settings: Publishing) -> list[tuple[str, str]]:
    """Save each figure that the result can give; return its caption and its PNG in base 64."""
    from jetsieve.analysis.figures.style import save_figure
    from jetsieve.analysis.figures.variations import variations

    gallery = importlib.import_module(f"jetsieve.analysis.figures.{_GALLERIES[result.job]}").gallery
    figures = {name: (words, draw, result) for name, (words, draw) in gallery(result).items()}
    figures["variations"] = "What the variations do", variations, result
    for number, (signal, own) in enumerate(result.signals.items()):
        plain = re.sub(r"[^\w.-]", "_", signal)[:80]
        plain += "" if plain == signal else f"_{number}"
        for name, (words, draw) in gallery(own).items():
            if _OF_THE_SIGNAL.fullmatch(name):
                figures[f"{name}-{plain}"] = f"{words}, for {signal}", _naming(draw, signal), own
    pictures = []
    for name, (words, draw, shown) in figures.items():
        # The report needs a PNG, whatever else is asked for.
        paths = [
            folder / f"{name}.{suffix}" for suffix in dict.fromkeys(("png", *settings.formats))
        ]
        try:
            save_figure(functools.partial(draw, shown, label=settings.label), paths)
        except NothingToShow:
            continue
        pictures.append((words, base64.b64encode(paths[0].read_bytes()).decode()))
    return pictures


def _naming(draw: Callable[..., Any], signal: str) -> Callable[..., None]:
    from jetsieve.analysis.figures.style import literal

    def named(result: Result, **options: Any) -> None:
        ax = draw(result, **options)
        ax.set_title(f"{literal(signal)}. {ax.get_title('right')}", loc="right", fontsize=11)

    return named


def _working_points(summary: dict[str, Any]) -> str:
    text = io.StringIO()
    names = (
        "discriminant",
        "efficiency",
        "cut",
        "rejection",
        "rejection_error",
        "rejection_is_lower_bound",
        "trigger",
        "signal_efficiency",
        "signal_efficiency_error",
        "trigger_efficiency",
        "is_biased",
    )
    writer = csv.DictWriter(text, names, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    for name, entry in summary["discriminants"].items():
        own = {"discriminant": name, "is_biased": summary["is_biased"]}
        writer.writerows(own | point for point in entry["working_points"])
    return text.getvalue()
