import awkward as ak
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jetsieve as js
from jetsieve.inputs.selection import JetSelection
from jetsieve.processors.trigger import parse_trigger, spell_trigger
from support import TTBAR, run


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Z120XX4c20", (-12.0, 4, None, 20, 2.4)),
        ("Z84MAXMULT6cXX3c25", (-8.4, 3, 6, 25, 2.4)),
        ("preselZ128XX2c30XX2c20b85", (-12.8, 4, None, 20, 2.4)),
        ("Z219XXc45XX5c20", (-21.9, 6, None, 20, 2.4)),
    ],
)
def test_atlas_names(name, expected):
    trigger = parse_trigger(name)
    assert (
        trigger.cut,
        trigger.n,
        trigger.m,
        trigger.jets.min_pt,
        trigger.jets.max_eta,
    ) == expected


@settings(max_examples=500)
@given(
    st.text(max_size=9)
    | st.lists(
        st.sampled_from(
            ["presel", "Z1", "Z", "XX", "XX4c20", "MAXMULT", "0", "6", "c", "a", "b85", "٣"]
        ),
        max_size=7,
    ).map("".join)
)
def test_any_name_gives_a_trigger_or_our_error(name):
    try:
        trigger = parse_trigger(name)
    except js.InputError:
        return
    assert trigger.cut <= 0
    assert 1 <= trigger.n <= (trigger.m or trigger.n)


@given(st.floats(-500, -1e-3), st.integers(1, 6), st.sampled_from([None, 6, 9]))
def test_a_spelled_cut_reads_back_a_little_looser(cut, n, m):
    trigger = parse_trigger(spell_trigger(cut, n, m, JetSelection()))
    assert cut - 0.1001 < trigger.cut <= cut + 1e-6
    assert (trigger.n, trigger.m) == (n, m)
    assert spell_trigger(-cut, n, m, JetSelection()) is None


@pytest.mark.parametrize(
    ("name", "pool_eta"),
    [("Z70XX4c25", None), ("Z70MAXMULT4cXX4c25", 2.4), ("Z70MAXMULT4XX4c25", 3.2)],
)
def test_efficiency_and_rate_are_those_counted_by_hand(name, pool_eta):
    summary = js.summarise(run(js.PileupProcessor("paper", trigger=name, input_rate=5000), TTBAR))[
        "trigger"
    ]
    jets = js.read(TTBAR, min_pt=25, max_eta=pool_eta or 2.4).jets[:, : 4 if pool_eta else None]
    prediction = js.load_model("paper").predict(jets[abs(jets.eta) < 2.4])
    passes = js.mlpl(prediction.z, prediction.sigma, 4).value >= -7
    signal = ak.any(ak.run_lengths(ak.sort(js.read(TTBAR, min_pt=25).jets.true_z)) >= 4, axis=1)
    assert summary["efficiency"]["value"] == pytest.approx(passes.mean())
    of_true = summary["efficiency_by_denominator"]["true_jets"]["value"]
    assert of_true == pytest.approx(passes[np.asarray(signal)].mean())
    assert summary["rate_hz"]["ttbar"]["value"] == pytest.approx(5000 * passes.mean())


def test_a_trigger_needs_its_model_and_owns_the_selection():
    with pytest.raises(js.InputError, match="--model"):
        js.PileupProcessor(trigger="Z120XX4c20")
    with pytest.raises(js.InputError, match="sets min_pt to 20"):
        js.PileupProcessor("paper", trigger="Z120XX4c20", min_pt=30)
