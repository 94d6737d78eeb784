"""The one factor by which a dataset's histograms are scaled, at the very end."""

from jetsieve.errors import InputError
from jetsieve.execution.ledger import Ledger
from jetsieve.inputs.fileset import Metadata


def check_normalisable(name: str, metadata: Metadata, ledger: Ledger) -> None:
    """Refuse, before any work is done, a cross-section that has no clear sum of weights."""
    if metadata.xsec is None:
        return
    files = [file for file in ledger.of(name) if not file.error]
    if metadata.sumw is not None:
        if len(files) < len(ledger.of(name)) or ledger.left_out.get(name):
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


def scale_of(
    name: str, metadata: Metadata, ledger: Ledger, sum_weights: float, luminosity: float | None
) -> float:
    """Cross-section × luminosity over the weights of the entries that were summed.

    Without a luminosity the result is in pb, and without a cross-section the scale is 1.
    """
    files = ledger.of(name)
    done, entries = sum(file.done for file in files), sum(file.entries for file in files)
    if metadata.xsec is None or not done:
        return 1.0
    if metadata.sumw is not None:
        sum_weights = metadata.sumw * done / entries
    elif metadata.skim:
        # A file that the skim emptied still stands for all of its generated events.
        shares = (
            (f.generated[1], f.done / f.entries if f.entries else 1) for f in files if f.generated
        )
        sum_weights = sum(total * share for total, share in shares)
    if sum_weights <= 0:
        raise InputError(
            f"The weights of {name} add up to {sum_weights:g}, so it cannot be normalised. Use "
            "more events."
        )
    return metadata.xsec * (1.0 if luminosity is None else 1000 * luminosity) / sum_weights
