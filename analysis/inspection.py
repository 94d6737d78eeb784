"""What a file is, and what it can feed."""

import functools
import json
import re
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

import awkward as ak
import numpy as np

from jetsieve.errors import InputError, JetsieveError
from jetsieve.inputs.chunk import Chunk, require_branches
from jetsieve.inputs.events import read_jets
from jetsieve.inputs.fileset import Metadata, split_tree
from jetsieve.inputs.jet_table import find_columns, read_table
from jetsieve.inputs.layout import Layout, layout_for, load_layout
from jetsieve.inputs.selection import JetSelection
from jetsieve.inputs.sources.base import Source
from jetsieve.inputs.sources.opening import open_source
from jetsieve.inputs.tracks import available_fields
from jetsieve.models.dipz.model import SHIPPED_MODELS
from jetsieve.models.taggers.catalogue import SHIPPED_TAGGERS, fed_by, load_folder
from jetsieve.processors.pileup import STORED, PileupProcessor

_SAMPLE = 10_000
_JET, _TRACK = "(?!.*(tr(ac)?k|cand|fat|large|gen|truth)).*jet.*", ".*(tr(ac)?k|cand).*"
_GUESSES = {
    "events": {
        "event": "(ev(en)?t_?(n(o|um(ber)?)|id)?)",
        "weight": "(gen|mc|event|evt)*_?w(eight)?",
        "pileup": "(n_?pu|mu|pileup)",
    },
    "jets": {
        "pt": f"{_JET}pt",
        "eta": f"{_JET}eta",
        "phi": f"{_JET}phi",
        "true_z": ".*(tru(e|th)|gen).*z",
    },
    "tracks": {
        "z": f"{_TRACK}[._]d?z0?",
        "z_error": f"{_TRACK}(z0?_?(err(or)?|sig(ma)?|unc\\w*)|(err|sig(ma)?)_?d?z0?)",
        **{name: f"{_TRACK}(?<!d){name}" for name in ("pt", "eta", "phi")},
    },
}
"""Patterns for the names that people give their branches. They only fill in a draft."""


def inspect(path: str | Path, layout: str | Path | Layout | None = None) -> str:
    """Describe a file in a few lines. For an unknown one, they end with a layout to start from."""
    given, (file, tree) = load_layout(layout) if layout else None, split_tree(str(path))
    with closing(open_source(file, tree or (given.tree if given else None))) as source:
        chunk = Chunk(source, 0, min(source.entries, _SAMPLE))
        lines = [
            f"{file}: {source.container}, {source.entries:,} entries, {len(source.names):,} "
            "branches"
        ]
        try:
            fitted = layout_for(source, given)
        except InputError as error:
            if "Event.ProcTime" in source.names:
                return f"{lines[0]}\n{error}"
            return "\n".join([f"# {lines[0]}", *_draft(chunk)])
        lines += [
            f"Layout: {fitted.name}",
            *(
                [f"Counts are for the first {_SAMPLE:,} entries."]
                if source.entries > _SAMPLE
                else []
            ),
        ]
        lines.append(f"Generator weights: {'yes' if 'weight' in fitted.events else 'none'}")
        lines += [
            "",
            "Pile-up job",
            *_pileup(chunk, fitted),
            "",
            "Decorrelation job",
            *_decorrelation(chunk, fitted),
        ]
    return "\n".join(lines)


def _verdict(name: str, attempt: Callable[[], object], path: str) -> str:
    try:
        attempt()
    except InputError as error:
        reason = str(error).replace(path, "the file")
        return f"  {name}: no. {reason[0].upper()}{reason[1:]}"
    return f"  {name}: yes"


def _pileup(chunk: Chunk, layout: Layout) -> list[str]:
    if not layout.jets:
        return ["  No small-radius jets."]
    fields, lines = available_fields(layout), []
    with suppress(InputError):
        read = read_jets(chunk, layout, JetSelection(), fields or None)
        jets, counts = read.to_awkward(), read.counts
        lines.append(
            f"  Jets: {counts['jets_read']:,}, of which {ak.sum(ak.num(jets)):,} have pT > 20 GeV "
            "and |η| < 2.4"
        )
        lines.append(
            f"  Their tracks: {ak.sum(ak.num(jets.tracks, axis=2)):,}, with {', '.join(fields)}"
            if fields
            else "  Tracks: none"
        )
        known = ak.sum(np.isfinite(jets.true_z)) if "true_z" in jets.fields else 0
        lines.append(f"  Truth: the z of {known:,} of those jets" if known else "  Truth: none")

    def feed(model: str) -> None:
        processor = PileupProcessor(model, layout=layout)
        processor.resolve_file(chunk.source, "", Metadata())
        read_jets(chunk, layout, JetSelection(), fields or None)

    models = [*SHIPPED_MODELS, *[STORED] * ("z" in layout.jets)]
    lines += [
        _verdict(f"--model {name}", functools.partial(feed, name), chunk.source.path)
        for name in models
    ]
    lines.append(
        "  Training DIPz: "
        f"{'yes' if fields and 'true_z' in layout.jets else 'no. It needs tracks and truth.'}"
    )
    return lines + ([f"  Note: {layout.caveat}"] if layout.caveat else [])


def _decorrelation(chunk: Chunk, layout: Layout) -> list[str]:
    taggers = load_folder(SHIPPED_TAGGERS)
    inputs = dict.fromkeys(name for tagger in taggers.values() for name in tagger.inputs)
    try:
        columns = find_columns(chunk.source, layout, ("pt", "mass"), [*inputs, "label"])
        require_branches(chunk.source, [b for column in columns.values() for b in column.branches])
    except InputError:
        return ["  No large-radius jets with a pt and a mass."]
    jets, _ = read_table(chunk, layout, columns)
    fed = fed_by(taggers, columns.keys())
    labelled = "label" in columns
    lines = [
        f"  Large-radius jets: {len(jets):,}",
        "  Truth: labels" if labelled else "  Truth: none. Name datasets with --signal.",
        f"  Shipped taggers that it can feed: {', '.join(fed) or 'none'}",
    ]
    missing = [name for name in inputs if name not in columns]
    return lines + ([f"  Missing for the others: {', '.join(missing)}"] if missing else [])


def _guess(source: Source, pattern: str) -> str | None:
    return min(
        (name for name in source.names if re.fullmatch(pattern, name, re.IGNORECASE)),
        key=len,
        default=None,
    )


def _draft(chunk: Chunk) -> list[str]:
    source = chunk.source
    found = {
        section: {k: _guess(source, p) for k, p in patterns.items()}
        for section, patterns in _GUESSES.items()
    }
    count, index = (
        _guess(source, p) for p in (r".*jet.*n_?(tr(ac)?k|cand)s?", f"{_TRACK}jet_?(i(n)?de?x|id)?")
    )
    link = (
        f"{{by: count, count: {json.dumps(count)}}}"
        if count
        else f"{{by: index, jet: {json.dumps(index)}}}"
        if index
        else "cone"
    )
    energy = "GeV"
    with suppress(JetsieveError, ValueError, TypeError):
        link = (
            "nested" if found["tracks"]["pt"] and chunk[found["tracks"]["pt"]].ndim == 3 else link
        )
        energy = (
            "MeV" if found["jets"]["pt"] and ak.mean(chunk[found["jets"]["pt"]]) > 2000 else energy
        )
    lines = [
        "# No built-in layout fits. Save this draft, check every line, and pass it with "
        "--layout FILE.",
        "length_unit: mm  # or cm",
        f"energy_unit: {energy}",
    ]
    for section, columns in found.items():
        lines.append(f"{section}:{'' if any(columns.values()) else ' {}'}")
        lines += [
            f"  {name}: {json.dumps(branch)}" if branch else f"  # {name}: BRANCH"
            for name, branch in columns.items()
        ]
    return [
        *lines,
        f"link: {link}  # nested, count, index, table or cone",
        "# For the decorrelation job: large_jets: {pt: BRANCH, mass: BRANCH, tau21: BRANCH}",
        f"# The branches: {' '.join(', '.join(list(source.names)[:200]).split())}",
    ]
