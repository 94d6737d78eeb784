"""Everything that is made from a stored result: the summary, the figures and the report."""

import base64
import csv
import functools
import importlib
import io
import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

import jinja2
from pydantic import Field, PositiveFloat

from jetsieve.analysis.spectrum import NothingToShow
from jetsieve.analysis.summary import summarise, tables
from jetsieve.atomic import write_text
from jetsieve.errors import InputError
from jetsieve.execution.published import FIGURES, publishing
from jetsieve.execution.result import Result
from jetsieve.settings import Settings

_GALLERIES = {"pileup": "pileup_events", "decorrelation": "decorrelation"}
_MAIN_FIGURES = re.compile(
    r"rates|roc|turn_on|efficiency_vs_pt|resolution_vs_pt|variations"
    r"|closure_mass|closure_pt|rejection_vs_jsd|mass|templates_(pass|fail)"
)
"""Those that a run draws, beside the answer's."""
_OF_THE_SIGNAL = re.compile(
    r"roc|rates|turn_on|roc_window|rejection_vs_jsd|mass(_multivariate)?|efficiency_vs_(pt|pileup)"
)
"""The figures that each of several signals gets for itself."""


class Labelled(Settings):
    label: str | None = None
    """For the figures. One that begins with CMS or ATLAS gets that experiment's mplhep style."""
    energy: PositiveFloat | None = Field(None, le=200)
    """The collision energy for the label, in TeV."""

    @property
    def labelling(self) -> Any:
        from jetsieve.analysis.figures.captions import Label

        return Label(self.label or "", self.energy) if self.energy else self.label


class Publishing(Labelled):
    formats: tuple[Literal["png", "pdf", "svg"], ...] = ("png", "pdf")
    """Formats of the figures."""
    figures: bool = True
    """Draw the main figures. Without them, a small run is several times quicker."""
    all_figures: bool = False
    """Draw every figure, as 'jetsieve plot' does."""
    unblind: bool = False
    """Show the collision data that passes a tagger."""

    def require_job(self, job: str) -> None:
        if self.unblind and job != "decorrelation":
            raise InputError(f"A {job} result has nothing blind. Leave out --unblind.")
        if self.all_figures and not self.figures:
            raise InputError("--all-figures and --no-figures conflict. Leave out one.")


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
        answer = summary["answer"]
        pictures = _draw(result, answer, new / FIGURES, settings) if settings.figures else {}
        page = template("report.html").render(
            summary=summary,
            tables=tables(summary),
            lead_picture=pictures.pop(answer["figure"], None),
            pictures=list(pictures.values()),
            has_all_figures=settings.all_figures,
            settings=json.dumps(summary["settings"], indent=2, ensure_ascii=False),
            files=result.ledger.files,
        )
        write_text(new / "report.html", page)
    return summary


def _draw(
    result: Result, answer: Mapping[str, Any], folder: Path, settings: Publishing
) -> dict[str, tuple[str, str]]:
    """Save the figures that the result can give; return each one's caption and PNG in base 64."""
    from jetsieve.analysis.figures.style import save_figure
    from jetsieve.analysis.figures.variations import variations

    gallery = importlib.import_module(f"jetsieve.analysis.figures.{_GALLERIES[result.job]}").gallery
    offered = gallery(result, answer["tagger"]) if answer["tagger"] else gallery(result)
    offered["variations"] = "What the variations do", variations
    figures = {
        name: (words, draw, result)
        for name, (words, draw) in offered.items()
        if settings.all_figures or name == answer["figure"] or _MAIN_FIGURES.fullmatch(name)
    }
    for number, (signal, own) in enumerate(result.signals.items() if settings.all_figures else ()):
        plain = re.sub(r"[^\w.-]", "_", signal)[:80]
        plain += "" if plain == signal else f"_{number}"
        for name, (words, draw) in gallery(own).items():
            if _OF_THE_SIGNAL.fullmatch(name):
                figures[f"{name}-{plain}"] = f"{words}, for {signal}", _naming(draw, signal), own
    pictures = {}
    for name, (words, draw, shown) in figures.items():
        # The report needs a PNG, whatever else is asked for.
        paths = [
            folder / f"{name}.{suffix}" for suffix in dict.fromkeys(("png", *settings.formats))
        ]
        try:
            save_figure(functools.partial(draw, shown), paths, settings.labelling)
        except NothingToShow:
            continue
        pictures[name] = words, base64.b64encode(paths[0].read_bytes()).decode()
    return pictures


def _naming(draw: Callable[..., Any], signal: str) -> Callable[..., None]:
    from jetsieve.analysis.figures.captions import add_to_caption

    def named(result: Result, **options: Any) -> None:
        add_to_caption(draw(result, **options), signal, options.get("label"))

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
