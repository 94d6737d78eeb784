"""What a file is, and what it can feed."""

import functools
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

import awkward as ak
import numpy as np

from jetsieve.analysis.layout_draft import draft_layout, grouped
from jetsieve.errors import InputError
from jetsieve.inputs.chunk import Chunk, require_branches
from jetsieve.inputs.events import read_jets
from jetsieve.inputs.fileset import File, Metadata, resolve
from jetsieve.inputs.jet_table import find_columns, read_table
from jetsieve.inputs.layout import Layout, layout_for, load_layout
from jetsieve.inputs.selection import JetSelection
from jetsieve.inputs.sources.opening import open_source
from jetsieve.inputs.tracks import available_fields
from jetsieve.models.dipz.model import SHIPPED_MODELS
from jetsieve.models.taggers.catalogue import SHIPPED_TAGGERS, fed_by, load_folder
from jetsieve.processors.pileup import STORED, PileupProcessor

_SAMPLE = 10_000
_MOST_DATASETS = 30
_NO_LARGE_JETS = "  No large-radius jets with a pt and a mass."


def inspect(path: str | Path, layout: str | Path | Layout | None = None) -> str:
    """Say what a file is, and which jobs and models it can feed.

    Args:
        path: A file or URL. Of a folder, a glob or a fileset, the datasets are listed, and the
            first file is described.
        layout: A built-in layout's name or a YAML file. By default it is recognised.

    Returns:
        A few lines. For a file that no layout fits, they are a layout to start from.
    """
    datasets = resolve(path)
    files = [file for dataset in datasets.values() for file in dataset.files]
    description = _describe(files[0], load_layout(layout) if layout else None)
    if len(files) == 1:
        return description
    lines = [f"{len(files):,} files in {len(datasets):,} dataset{'s' * (len(datasets) > 1)}:"]
    for name, dataset in list(datasets.items())[:_MOST_DATASETS]:
        lines.append(f"  {' '.join(name.split())}: {len(dataset.files):,}")
    if len(datasets) > _MOST_DATASETS:
        lines.append(f"  and {len(datasets) - _MOST_DATASETS:,} more")
    mark = "# " if description.startswith("#") else ""
    return "\n".join([*(mark + line for line in (*lines, "", "The first is")), description])


def _describe(listed: File, given: Layout | None) -> str:
    file, tree = listed.path, listed.tree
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
            return "\n".join([f"# {lines[0]}", *draft_layout(chunk)])
        decorrelation = _decorrelation(chunk, fitted)
        if not given and fitted.name == "table" and decorrelation == [_NO_LARGE_JETS]:
            return "\n".join([f"# {lines[0]}", *draft_layout(chunk)])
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
            *decorrelation,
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

    models = [*SHIPPED_MODELS, STORED] if "z" in layout.jets else SHIPPED_MODELS
    lines += [
        _verdict(f"--model {name}", functools.partial(feed, name), chunk.source.path)
        for name in models
    ]
    lines.append(
        "  Training DIPz: "
        f"{'yes' if fields and 'true_z' in layout.jets else 'no. It needs tracks and truth.'}"
    )
    return lines + ([f"  Note: {layout.caveat}"] if layout.caveat else [])


def _labels(labels: ak.Array) -> str:
    distinct = sorted(
        set(ak.flatten(labels, axis=None).tolist() if labels.ndim > 1 else labels.tolist()) - {None}
    )
    if set(distinct) <= {0, 1}:
        return "  Truth: labels"
    some = ", ".join(map(str, distinct[:12])) + (", …" if len(distinct) > 12 else "")
    return f"  Truth: the labels {some}. Say which are signal with --signal-labels."


def _decorrelation(chunk: Chunk, layout: Layout) -> list[str]:
    taggers = load_folder(SHIPPED_TAGGERS)
    inputs = dict.fromkeys(name for tagger in taggers.values() for name in tagger.inputs)
    try:
        columns = find_columns(chunk.source, layout, ("pt", "mass"), [*inputs, "label"])
        require_branches(chunk.source, [b for column in columns.values() for b in column.branches])
    except InputError:
        return [_NO_LARGE_JETS]
    labelled = columns.pop("label", None)
    jets, _ = read_table(chunk, layout, columns)
    fed = fed_by(taggers, columns.keys())
    lines = [
        f"  Large-radius jets: {len(jets):,}",
        _labels(chunk[labelled.branch[0]])
        if labelled
        else "  Truth: none. Name datasets with --signal.",
        f"  Shipped taggers that it can feed: {', '.join(fed) or 'none'}",
    ]
    missing = [name for name in inputs if name not in columns]
    if missing:
        lines.append(f"  Missing for the others: {', '.join(missing)}")
    used = {branch for column in columns.values() for branch in column.branches}
    prefix = layout.large_jet_prefix
    own = [x for x in chunk.source.names if x.startswith(prefix) and x not in used]
    if own:
        lines.append(
            "  Further columns, for --scores or 'train taggers --methods flat --variable':"
        )
        lines += [f"    {line}" for line in grouped(own)]
    return lines
