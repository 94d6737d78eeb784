"""Every public file runs each job that it can feed, and is refused clearly for the others."""

import awkward as ak
import numpy as np
import pytest
import uproot

import jetsieve as js
from support import assert_same_histograms, run

NO_TRACKS = "has no tracks"
FILES = {
    # The pile-up job's events or its refusal; the decorrelation job's taggers or its refusal.
    "cms/pfnano.root": (10, ["tau21", "ddt"]),
    "cms/pfnano_rntuple.root": (10, ["tau21", "ddt"]),
    "cms/nano_tt_v15.root": (NO_TRACKS, ["tau21", "ddt"]),
    "cms/nano_dy.root": (NO_TRACKS, ["tau21", "ddt"]),
    "cms/nano_dy.parquet": (NO_TRACKS, ["tau21", "ddt"]),
    "cms/nano_dy_empty.root": (NO_TRACKS, ["tau21", "ddt"]),
    "cms/nano_dimuon.root": (NO_TRACKS, ["tau21", "ddt"]),
    "atlas/PHYSLITE_example.root": (100, ["d2", "tau21", "ddt", "knn", "css"]),
    "atlas/simulated_dumper.h5": (40, "no large-radius jets"),
    "tables/dalitzdata.root": ("no built-in layout", "no large-radius jets"),
}


@pytest.mark.parametrize("name", FILES)
def test_each_job_runs_or_says_why_not(data, name):
    path, (pileup, taggers) = data / name, FILES[name]
    description = js.inspect(path)
    if isinstance(pileup, str):
        with pytest.raises(js.InputError, match=pileup):
            run(js.PileupProcessor(), path)
    else:
        columns = ak.from_arrow(run(js.PileupProcessor(save_columns=True), path).columns)
        assert len(columns) == pileup
        assert (
            np.nanmedian(ak.flatten(abs(columns.jet_z - columns.jet_true_z)).to_numpy(False)) < 0.15
        )
    assert ("--model default: yes" in description) == isinstance(pileup, int)
    if isinstance(taggers, str):
        with pytest.raises(js.InputError, match=taggers):
            run(js.DecorrelationProcessor(), path)
    else:
        assert list(js.summarise(run(js.DecorrelationProcessor(), path))["taggers"]) == taggers
        assert f"it can feed: {', '.join(taggers)}\n" in description


@pytest.mark.parametrize("processor", [js.PileupProcessor, js.DecorrelationProcessor])
def test_ttree_and_rntuple_give_identical_results(data, processor):
    paths = (str(data / f"cms/{name}.root") for name in ("pfnano", "pfnano_rntuple"))
    results = (run(processor(), {"tt": [path]}) for path in paths)
    assert_same_histograms(*results, rtol=0)


def test_pfnano_by_links_has_the_known_tracks_and_says_its_bias(data):
    jets = js.read(data / "cms/pfnano.root", "pfnano-links", min_pt=0, max_eta=9).jets
    counts = ak.flatten(ak.num(jets.tracks, axis=2))
    assert (len(counts), ak.sum(counts), ak.sum(counts > 0)) == (64, 786, 58)
    summary = js.summarise(run(js.PileupProcessor(layout="pfnano-links"), data / "cms/pfnano.root"))
    assert "biases" in summary["notes"][-1]


def test_the_paper_model_is_refused_where_its_inputs_do_not_exist(data):
    with pytest.raises(js.InputError, match="d0, chi2, ndof"):
        run(js.PileupProcessor("paper"), data / "cms/pfnano.root")


def test_ten_events_without_the_primary_vertex_or_in_the_wrong_unit_are_stopped(data, tmp_path):
    (tmp_path / "l.yaml").write_text("base: pfnano\ntracks: {z: PFCands_dz}")
    with pytest.raises(js.InputError, match="primary vertex"):
        run(js.PileupProcessor(layout=tmp_path / "l.yaml"), data / "cms/pfnano.root")
    (tmp_path / "l.yaml").write_text("base: pfnano\nlength_unit: mm")
    with pytest.raises(js.InputError, match="length_unit"):
        run(js.PileupProcessor(layout=tmp_path / "l.yaml"), data / "cms/pfnano.root")


def test_physlite_drops_dead_links_keeps_negative_weights_and_says_its_bias(data):
    path = data / "atlas/PHYSLITE_example.root"
    events, tree = js.read(path, min_pt=0, max_eta=9), uproot.open(path)["CollectionTree"]
    counts = ak.flatten(ak.num(events.jets.tracks, axis=2))
    assert (len(counts), ak.sum(counts > 0), ak.sum(events.weight < 0)) == (881, 346, 22)
    assert ak.sum(counts) == ak.sum(tree["AnalysisJetsAuxDyn.GhostTrack"].array().m_persKey != 0)
    assert np.median(ak.ravel(np.hypot(events.jets.tracks.deta, events.jets.tracks.dphi))) < 0.25
    assert any("biased" in note for note in js.summarise(run(js.PileupProcessor(), path))["notes"])
