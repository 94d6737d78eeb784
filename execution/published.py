"""The files that are made from a result: its summary, figures and report.

They are replaced all together, and nothing else in the folder is touched.
"""

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from jetsieve.atomic import uninterrupted, write_text

FIGURES = "figures"
TEXTS = ("summary.json", "report.html", "working_points.csv")
_LIST = ".figures.json"
_STAGING = ".publishing"
_UNLISTED = re.compile(
    r"(roc(_window)?|(mlpl|llr)_\d+_(\d+|all)|pass_fraction|efficiency_vs_(pileup|pt|mass)|pulls"
    r"|residuals|resolution_vs_(pt|eta|tracks)|jet_(z|sigma)|rejection_vs_(jsd|pt|npv)"
    r"|mass(_multivariate)?|jsd_vs_(efficiency|pt|npv))\.(png|pdf|svg)"
)
"""The figures beside a result of format 1, which kept no list of them."""


def published_files(folder: Path) -> list[Path]:
    """Return the files that are ours, if they exist."""
    figures = folder / FIGURES
    if (folder / _LIST).exists():
        names = json.loads((folder / _LIST).read_text(encoding="utf-8"))
    elif (folder / TEXTS[0]).exists():
        names = [path.name for path in figures.glob("*") if _UNLISTED.fullmatch(path.name)]
    else:
        names = []
    return [*(figures / Path(name).name for name in names), *(folder / x for x in (*TEXTS, _LIST))]


def remove_published(folder: Path) -> None:
    for path in published_files(folder):
        path.unlink(missing_ok=True)
    # It stays if the user has files of their own in it.
    with suppress(OSError):
        (folder / FIGURES).rmdir()


@contextmanager
def publishing(folder: Path) -> Iterator[Path]:
    """Yield a folder to write into. If all goes well, its files then replace the published ones."""
    staging = folder / _STAGING
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir()
    try:
        yield staging
        with uninterrupted():
            remove_published(folder)
            names = sorted(path.name for path in (staging / FIGURES).glob("*"))
            write_text(folder / _LIST, json.dumps(names))
            for name in (*(f"{FIGURES}/{name}" for name in names), *reversed(TEXTS)):
                if (staging / name).exists():
                    (folder / name).parent.mkdir(exist_ok=True)
                    (staging / name).replace(folder / name)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
