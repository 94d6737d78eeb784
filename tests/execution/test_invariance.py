"""A result depends on the events alone, and not on how they are ordered, stored or added."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy.special import logit

import jetsieve as js
from support import (
    assert_same_histograms,
    branches,
    own_score,
    quick_pileup,
    run,
    toy_jets,
    write_table,
    write_tree,
)

SIZE = 240
RNG = np.random.default_rng(0)
WEIGHTS = {"genWeight": RNG.normal(1, 1, SIZE), "up": RNG.uniform(0.5, 2, SIZE)}
JETS = toy_jets(SIZE, separation=1).assign(
    pt=RNG.uniform(200, 900, SIZE), weight=WEIGHTS["genWeight"], up=WEIGHTS["up"]
)


def write_events(path, rows):
    arrays = {name: x[rows] for name, x in (branches(0, SIZE) | WEIGHTS).items()}
    return write_tree(path.with_suffix(".root"), arrays)


def write_jets(path, rows):
    return write_table(path.with_suffix(".parquet"), JETS.iloc[rows])


def numbers(value):
    """All numbers of a part of a summary, in order."""
    if isinstance(value, dict):
        value = [value[key] for key in sorted(value)]
    if isinstance(value, list):
        return [x for item in value for x in numbers(item)]
    return [] if isinstance(value, str) else [np.nan if value is None else float(value)]


@pytest.mark.parametrize(
    ("make", "write", "section"),
    [(quick_pileup, write_events, "discriminants"), (own_score, write_jets, "taggers")],
    ids=["pileup", "decorrelation"],
)
@settings(max_examples=10, phases=[Phase.generate])
@given(seed=st.integers(0, 999), files=st.integers(1, 4), chunk_size=st.integers(7, 150))
def test_any_order_and_split_gives_the_same(make, write, section, seed, files, chunk_size):
    rng, processor = np.random.default_rng(seed), make(variations={"up": "up"})
    rows = {"a": np.arange(140), "b": np.arange(140, SIZE)}

    def fileset(parts):
        found = {}
        for name, path in parts:
            metadata = {"xsec": {"a": 2, "b": 30}[name], "skim": False}
            found.setdefault(name, {"files": [], "metadata": metadata})["files"].append(path)
        return found

    with tempfile.TemporaryDirectory() as folder:
        expected = run(processor, fileset((k, write(Path(folder, k), x)) for k, x in rows.items()))
        parts = []
        for name, own in rows.items():
            ends = np.sort(rng.choice(np.arange(10, len(own) - 10, 10), files - 1, replace=False))
            for k, part in enumerate(np.split(rng.permutation(own), ends)):
                parts.append((name, write(Path(folder, f"{name}{k}"), part)))
        rng.shuffle(parts)
        split = rng.integers(1, len(parts))
        at_once, *halves = (
            run(processor, fileset(x), chunk_size=chunk_size)
            for x in (parts, parts[:split], parts[split:])
        )
    for found in (at_once, js.merge(halves)):
        assert_same_histograms(found, expected, rtol=1e-9)
        figures = (numbers(js.summarise(x)[section]) for x in (found, expected))
        np.testing.assert_allclose(*figures, rtol=1e-6)


@settings(max_examples=15, phases=[Phase.generate])
@given(
    shape=st.sampled_from([np.asarray, np.log, logit, np.sqrt, lambda x: -1 / x]),
    factor=st.floats(-12, 12).map(np.exp),
    shift=st.floats(-3, 3),
    sign=st.sampled_from([1, -1]),
)
def test_a_monotonic_rescaling_of_a_score_changes_nothing(shape, factor, shift, sign):
    jets = toy_jets(60_000, separation=2.5)
    jets["other"] = sign * factor * (shape(jets.score) + shift)
    scores = {"score": "high", "other": "high" if sign > 0 else "low"}
    with tempfile.TemporaryDirectory() as folder:
        path = write_table(Path(folder, "jets.parquet"), jets)
        found = js.summarise(run(js.DecorrelationProcessor({}, scores=scores), path))["taggers"]
    for key in ("rejection", "jsd"):
        expected, error = found["score"][key], found["score"][f"{key}_error"]
        assert found["other"][key] == pytest.approx(expected, rel=0.01, abs=error / 3)
