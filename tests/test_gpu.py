"""Whole features on a real GPU, against the CPU."""

import awkward as ak
import numpy as np
import pytest

import jetsieve as js
from support import TTBAR, assert_same_histograms, run

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("name", ["paper", "default"])
def test_dipz_is_within_a_micron_or_a_hundredth_of_sigma(events, name):
    model = js.load_model(name)
    gpu, host = (model.predict(events.jets, device=device) for device in ("cuda", "cpu"))
    assert ak.all(abs(gpu.z - host.z) <= np.maximum(0.001, 0.01 * host.sigma))
    assert ak.all(abs(gpu.sigma / host.sigma - 1) < 1e-3)


def test_arrays_on_the_gpu_stay_there(events):
    import cupy

    prediction = js.load_model().predict(ak.to_backend(events.jets, "cuda"))
    best, expected = (
        js.mlpl(prediction.z, prediction.sigma),
        js.load_model().predict(events.jets, "cpu"),
    )
    assert isinstance(best.value, cupy.ndarray)
    assert ak.backend(prediction.z) == ak.backend(best.jets) == "cuda"
    np.testing.assert_allclose(
        best.value.get(), js.mlpl(expected.z, expected.sigma).value, rtol=1e-3, atol=0.01
    )
    np.testing.assert_allclose(js.llr(prediction).get(), js.llr(expected), atol=0.01)


def test_rectangular_cupy_arrays_and_bad_values():
    import cupy

    z = np.random.default_rng(0).normal(size=(3, 300))
    found = js.mlpl(cupy.asarray(z), cupy.ones(z.shape), 12)
    assert found.value.get() == pytest.approx(js.mlpl(z, np.ones(z.shape), 12).value)
    with pytest.raises(js.InputError, match="event 0"):
        js.mlpl(cupy.asarray(z), cupy.zeros(z.shape))


@pytest.mark.parametrize("workers", [1, 2])
def test_the_job_gives_the_cpus_result(result, workers):
    found = run(
        js.PileupProcessor(device="cuda", save_columns=True),
        {"ttbar": [TTBAR]},
        workers=workers,
        chunk_size=400,
    )
    assert found.counts == result.counts
    for name, histogram in result.histograms.items():
        # A value within rounding of an edge may change its bin.
        moved = np.abs(found.histograms[name].values(flow=True) - histogram.values(flow=True)).sum()
        assert moved <= 0.01 * histogram.sum(flow=True).value, name
    np.testing.assert_allclose(
        found.columns["mlpl_4_all"], result.columns["mlpl_4_all"], rtol=1e-3, atol=0.01
    )


def test_a_chunk_too_large_for_the_gpu_is_split():
    import cupy

    processor, pool = js.PileupProcessor(device="cuda"), cupy.get_default_memory_pool()
    pool.free_all_blocks()
    whole = run(processor, TTBAR)
    needed = pool.total_bytes()
    pool.free_all_blocks()
    pool.set_limit(size=int(0.9 * needed))
    try:
        assert_same_histograms(run(processor, TTBAR), whole)
    finally:
        pool.set_limit(size=0)


def test_dipz_trains(tmp_path):
    model = js.train_dipz(
        TTBAR, tmp_path / "m.safetensors", epochs=4, batch_size=128, device="cuda", progress=False
    )
    on_cpu = js.train_dipz(TTBAR, epochs=4, batch_size=128, device="cpu", progress=False)
    assert model.training["losses"]["validation"] == pytest.approx(
        on_cpu.training["losses"]["validation"], abs=0.05
    )


@pytest.mark.parametrize("kind", ["NN", "ANN", "DisCo", "MoDe"])
def test_neural_taggers_train_and_score(table, kind):
    from sklearn.metrics import roc_auc_score

    jets = table.drop(columns="weight")
    tagger = getattr(js.taggers, kind)(epochs=5, device="cuda").fit(jets)
    np.testing.assert_allclose(tagger.predict(jets, "cuda"), tagger.predict(jets, "cpu"), atol=1e-4)
    assert roc_auc_score(jets.label, tagger.predict(jets)) > 0.65
