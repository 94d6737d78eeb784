"""The one factor by which a dataset's histograms are scaled, at the very end."""

from jetsieve.errors import InputError
from jetsieve.execution.ledger import FileRecord
from jetsieve.inputs.fileset import Metadata


def check_normalisable(
    name: str, metadata: Metadata, listed: list[FileRecord], left_out: int
) -> None:
    """Refuse, before any work is done, a cross-section that has no clear sum of weights.

    `listed` are the dataset's files that were tried, and `left_out` counts the others.
    """
    if metadata.xsec is None:
        return
    files = [file for file in listed if not file.error]
    if metadata.sumw is not None:
        if len(files) < len(listed) or left_out:
            raise InputError(
                f"The 'sumw' of {name} stands for all of its files, and some are left out or "
                "cannot be opened. Use 'skim: true' instead, which takes each file's own from its "
                "Runs tree."
            )
        return
    for file in files:
        if metadata.skim and file.generated is None:
            raise InputError(
                f"{name} is marked as a skim, but {file.path} has no Runs tree. Give 'sumw'."
            )
        if metadata.skim is None and file.generated and file.generated[0] != file.entries:
            raise InputError(
                f"{file.path} has {file.entries} events, and its Runs tree speaks of "
                f"{file.generated[0]}. In the metadata of {name}, set 'skim: true' if a selection "
                "removed the others, or 'skim: false' if these are a fair part of them."
            )


def require_one_scale(kind: str, members: dict[str, Metadata]) -> None:
    """Refuse a class that would add pb, or events, to a sum of generator weights."""
    unscaled = [name for name, metadata in members.items() if metadata.xsec is None]
    if 0 < len(unscaled) < len(members):
        raise InputError(
            f"{unscaled[0]} has no cross-section, and is part of the {kind} beside datasets that "
            "have one. Give its 'xsec', or run it by itself."
        )


def scale_of(
    name: str,
    metadata: Metadata,
    files: list[FileRecord],
    sum_weights: float,
    luminosity: float | None,
) -> float:
    """Cross-section × luminosity over the weights of the entries that were summed.

    Without a luminosity the result is in pb, and without a cross-section the scale is 1.
    """
    done, entries = sum(file.done for file in files), sum(file.entries for file in files)
    if metadata.xsec is None or not done:
        return 1.0
    if metadata.sumw is not None:
        sum_weights = metadata.sumw * done / entries
    elif metadata.skim:
        sum_weights = 0.0
        for file in files:
            if file.generated:
                # A file that the skim emptied counts as far as the others were read.
                part = file.done / file.entries if file.entries else done / entries
                sum_weights += file.generated[1] * part
    if sum_weights <= 0:
        raise InputError(
            f"The weights of {name} add up to {sum_weights:g}, so it cannot be normalised. Use "
            "more events."
        )
    return metadata.xsec * (1.0 if luminosity is None else 1000 * luminosity) / sum_weights
