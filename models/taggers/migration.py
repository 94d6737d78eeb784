"""Bring the arrays of a tagger that an earlier release stored to today's form."""

import numpy as np

from jetsieve.kernels.arrays import Array


def from_format_1(method: str, stored: dict[str, Array]) -> dict[str, Array]:
    """Return the arrays of format 2, which give the same scores.

    In format 1, no map reached beyond its ranges, and each tagger held the edges of its own score
    axis. Studies now have one axis for all.
    """
    arrays = {name: array for name, array in stored.items() if name != "edges"}
    if method == "css":
        arrays["bins_below"] = np.array([0])
    if method == "flat":
        masses, pts = np.log(arrays.pop("ranges"))
        arrays["log_mass"] = np.linspace(masses[0], masses[1], arrays["logits"].shape[1])
        arrays["log_pt"] = np.linspace(pts[0], pts[1], arrays["logits"].shape[2])
    return arrays


def with_ranks(arrays: dict[str, Array]) -> dict[str, Array]:
    """Complete an earlier flat map, which had a row of plain logits for each threshold."""
    rows = np.arange(len(arrays["thresholds"]), dtype=float)
    return {"rows": rows, "bend": np.zeros(1), "tilt": np.zeros(1)} | arrays
