"""Files as the field writes them are read, and any other gets its true cause."""

import gzip
import json
import shutil
from pathlib import Path

import awkward as ak
import h5py
import numpy as np
import pandas as pd
import pytest
import uproot
import vector
import yaml

import jetsieve as js
from support import (
    TTBAR,
    assert_same_histograms,
    branches,
    cli,
    own_score,
    run,
    toy_jets,
    write_table,
    write_tree,
)

FOUR_VECTORS = Path(__file__).with_name("four_vectors.root")


def layout_file(folder, **sections):
    (folder / "layout.yaml").write_text(yaml.safe_dump({"energy_unit": "GeV", **sections}))
    return folder / "layout.yaml"


def saved_jets(path, **settings):
    processor = js.DecorrelationProcessor({}, save_columns=True, device="cpu", **settings)
    return run(processor, path).columns.to_pandas()


@pytest.fixture
def plain(tmp_path):
    """Some jets, and their study from a plain table."""
    jets = toy_jets(600)
    return jets, run(own_score(), {"jets": [write_table(tmp_path / "plain.parquet", jets)]})


def test_delphes_columns_in_parquet(tmp_path):
    tau = np.random.default_rng(0).uniform(0.1, 1, (30, 1, 5)).astype("f4")
    columns = {"FatJet.PT": [[400.0]] * 30, "FatJet.Mass": [[80.0]] * 30, "FatJet.Tau[5]": tau}
    columns = {name: ak.from_regular(ak.Array(x)) for name, x in columns.items()}
    ak.to_parquet(ak.Array(columns), tmp_path / "delphes.parquet")
    found = saved_jets(tmp_path / "delphes.parquet", keep=["tau21"])
    np.testing.assert_allclose(found.tau21, tau[:, 0, 1] / tau[:, 0, 0], rtol=1e-6)


def test_z_errors_of_zero_are_named(tmp_path):
    arrays = branches()
    arrays["Track_z0Err"] = 0 * arrays["Track_z0Err"]
    with pytest.raises(js.InputError, match=r"z errors? of zero") as caught:
        run(js.PileupProcessor(), write_tree(tmp_path / "unsmeared.root", arrays))
    assert "length_unit" not in str(caught.value)


def test_cartesian_jets_and_padded_cartesian_constituents(tmp_path):
    rng = np.random.default_rng(0)
    polar = {"pt": rng.uniform(20, 90, (50, 8)), "eta": rng.normal(0.5, 0.3, (50, 8))}
    # Around φ = π, where an angle jumps.
    polar = ak.zip(polar | {"phi": rng.normal(3.1, 0.3, (50, 8))})
    parts = vector.zip({name: polar[name] for name in polar.fields} | {"mass": 0})
    jets = ak.sum(ak.from_regular(parts), axis=1)
    columns = {name: getattr(jets, name) for name in ("px", "py", "pz", "E")}
    columns |= {
        f"part_{x}": np.pad(getattr(parts, x).to_numpy(), [(0, 0), (0, 3)]) for x in columns
    }
    ak.to_parquet(ak.Array(columns), tmp_path / "jets.parquet")
    names = ("px", "py", "pz", "E")
    layout = layout_file(
        tmp_path, large_jets={x: x for x in names}, constituents={x: f"part_{x}" for x in names}
    )
    found = ak.flatten(js.read(tmp_path / "jets.parquet", layout).jets)
    for name in ("pt", "eta", "phi", "mass"):
        np.testing.assert_allclose(found[name], getattr(jets, name), rtol=1e-5)
    np.testing.assert_allclose(
        js.substructure(found.constituents).d2, js.substructure(polar).d2, rtol=1e-3
    )


@pytest.mark.parametrize("branch", ["whole", "parted", "polar", "cartesian", "many"])
def test_roots_own_four_vectors(tmp_path, branch):
    layout = layout_file(tmp_path, large_jets={"p4": branch})
    jets = ak.flatten(js.read(FOUR_VECTORS, layout).jets)
    i = np.arange(20)
    i = np.repeat(i, i % 3) if "many" in branch else i
    expected = {"pt": 300 + 10 * i, "eta": -1 + 0.1 * i, "phi": -3 + 0.3 * i, "mass": 60 + 5 * i}
    for name, values in expected.items():
        np.testing.assert_allclose(jets[name], values, rtol=1e-5, atol=1e-6)


def test_four_vectors_are_offered_by_inspect_and_by_the_error(tmp_path):
    offered = next(x for x in js.inspect(FOUR_VECTORS).splitlines() if "p4: BRANCH" in x)
    assert {"whole", "polar", "many"} <= set(offered.replace(",", "").split())
    layout = layout_file(tmp_path, large_jets={"pt": "whole", "mass": "tau21"})
    with pytest.raises(js.InputError, match=r"whole\[pt\]"):
        js.read(FOUR_VECTORS, layout)


def test_jetclass_needs_no_layout(data):
    path = data / "tables/JetClassII_example.parquet"
    table = ak.from_parquet(path)
    assert "Layout: jetclass" in js.inspect(path)
    wide = {"mass_range": (0.001, 2000), "pt_range": (1, 5000), "max_eta": 9}
    found = saved_jets(path, signal_labels=["0..14"], keep=["tau21"], **wide)
    table = table[found.entry.to_numpy()]
    assert len(table) > 90
    assert found.label.tolist() == (table.jet_label <= 14).tolist()
    np.testing.assert_allclose(found.tau21, table.jet_tau2 / table.jet_tau1, rtol=1e-5)
    parts = ak.flatten(js.read(path).jets).constituents[found.entry.to_numpy()]
    np.testing.assert_allclose(
        ak.flatten(parts.pt), ak.flatten(np.hypot(table.part_px, table.part_py)), rtol=1e-5
    )


@pytest.mark.parametrize("kind", ["parquet", "categorical", "csv", "h5", "classes"])
def test_labels_of_text_and_of_many_classes(tmp_path, plain, kind):
    jets, expected = plain
    which = 2 * jets.label + np.arange(len(jets)) % 2
    words = np.array(["QCD light", "QCD b", "Wqq", "Wcs"])[which]
    labelled, signal = jets.assign(label=words), ["W*"]
    path = tmp_path / f"jets.{kind if kind in ('csv', 'h5') else 'parquet'}"
    if kind == "csv":
        labelled.to_csv(path, index=False)
    elif kind == "h5":
        with h5py.File(path, "w") as file:
            file.update({name: jets[name] for name in ("pt", "mass", "score")})
            file["label"] = words.astype("S")
    elif kind == "classes":
        write_table(path, jets.assign(label=which))
        signal = ["2..3"]
    else:
        write_table(path, labelled.astype({"label": "category"} if kind != "parquet" else {}))
    assert_same_histograms(run(own_score(signal_labels=signal), {"jets": [path]}), expected)
    assert "--signal-labels" in js.inspect(path)
    with pytest.raises(js.InputError, match="--signal-labels"):
        run(own_score(), path)


def test_other_classes_can_be_left_out_and_a_mistyped_one_is_refused(tmp_path):
    jets = toy_jets(300).assign(label=["W", "top", "QCD"] * 100)
    path = write_table(tmp_path / "jets.parquet", jets)
    found = saved_jets(path, signal_labels=["W"], background_labels=["QCD"])
    assert found.entry.tolist() == list(np.flatnonzero(jets.label != "top"))
    assert found.label.tolist() == [1, 0] * 100
    with pytest.raises(js.InputError, match="No jet has the label w"):
        saved_jets(path, signal_labels=["w"])
    with pytest.raises(js.InputError, match="both signal and background"):
        saved_jets(path, signal_labels=["W"], background_labels=["*"])


def test_a_label_of_minus_999_is_no_background(tmp_path):
    path = write_table(tmp_path / "jets.parquet", toy_jets(300).assign(label=[10, -999, 2] * 100))
    assert saved_jets(path, signal_labels=["1*"]).label.tolist() == [1, 0] * 100


def test_a_text_label_of_roots_own(tmp_path):
    layout = layout_file(tmp_path, large_jets={"p4": "whole"})
    found = saved_jets(FOUR_VECTORS, layout=layout, label_column="kind", signal_labels=["W"])
    assert found.label.tolist() == [0, 1] * 10


@pytest.mark.parametrize("has_names", [False, True])
def test_a_matrix_of_jets_in_hdf5(tmp_path, plain, has_names):
    jets, expected = plain
    with h5py.File(tmp_path / "matrix.h5", "w") as file:
        file["jets"] = jets.to_numpy()
        if has_names:
            file["jetFeatureNames"] = jets.columns.to_numpy().astype("S")
    columns = {name: f"jets[{k}]" for k, name in enumerate(jets.columns)}
    layout = {} if has_names else {"layout": layout_file(tmp_path, large_jets=columns)}
    assert_same_histograms(run(own_score(**layout), {"jets": [tmp_path / "matrix.h5"]}), expected)


@pytest.mark.parametrize("is_cube", [False, True])
def test_padded_constituents_in_hdf5(tmp_path, is_cube):
    rng = np.random.default_rng(0)
    cube = rng.uniform(0.1, 1, (40, 10, 3)) * [100, 1, 1]
    counts = rng.integers(3, 11, 40)
    cube[np.arange(10) >= counts[:, None]] = 0
    fields = list(enumerate(("pt", "eta", "phi")))
    with h5py.File(tmp_path / "padded.h5", "w") as file:
        file.update({"pt": np.full(40, 400.0), "mass": np.full(40, 80.0)})
        file.update({"parts": cube} if is_cube else {f"c_{x}": cube[..., k] for k, x in fields})
    columns = {x: f"parts[{k}]" if is_cube else f"c_{x}" for k, x in fields}
    jets = js.read(tmp_path / "padded.h5", layout_file(tmp_path, constituents=columns)).jets
    parts = ak.flatten(jets).constituents
    assert ak.num(parts).tolist() == counts.tolist()
    np.testing.assert_allclose(ak.sum(parts.eta, axis=1), cube[..., 1].sum(axis=1), rtol=1e-5)


def test_a_score_in_a_friend_tree(tmp_path, plain):
    jets, expected = plain
    with uproot.recreate(tmp_path / "jets.root") as file:
        file.mktree("Events", {x: jets[x].to_numpy() for x in ("pt", "mass", "label")})
        file.mktree("Scores", {"score": jets.score.to_numpy()})
    fileset = {"jets": [tmp_path / "jets.root"]}
    with pytest.raises(js.InputError, match="add --friends Scores"):
        run(own_score(), fileset)
    assert_same_histograms(run(own_score(friends=["Scores"]), fileset), expected)


def test_a_file_with_only_runs_is_a_bad_file(tmp_path):
    good = write_tree(tmp_path / "n_1.root", branches(0, 20))
    with uproot.recreate(tmp_path / "n_2.root") as file:
        file.mktree("Runs", {"genEventCount": np.array([20])})
    fileset = {"tt": [good, tmp_path / "n_2.root"]}
    with pytest.raises(js.JetsieveError, match="has only Runs"):
        run(js.PileupProcessor("paper"), fileset)
    result = run(js.PileupProcessor("paper"), fileset, skip_bad_files=True)
    assert result.counts["tt"]["events_read"] == 20
    assert "n_2.root" in str(js.summarise(result))


def test_a_branch_that_only_some_eras_have(tmp_path):
    def select_events(events):
        return events.HLT_A | (events.HLT_B if hasattr(events, "HLT_B") else False)

    entry = np.arange(30)
    early = branches(0, 30) | {"HLT_A": entry < 5}
    late = branches(30, 60) | {"HLT_A": entry < 5, "HLT_B": entry > 26}
    fileset = [write_tree(tmp_path / f"{k}.root", x) for k, x in (("early", early), ("late", late))]
    processor = js.PileupProcessor("paper", select_events=select_events, save_columns=True)
    saved = run(processor, fileset).columns.to_pandas()
    assert saved.entry[saved.selected].tolist() == [*range(5), *range(5), 27, 28, 29]


@pytest.mark.parametrize("how", ["mask", "pad_none"])
def test_none_is_no_jet(events, how):
    jets = events.jets[:20]
    is_kept = jets.pt > (30 if how == "mask" else 0)
    masked = ak.mask(jets, is_kept) if how == "mask" else ak.pad_none(jets, 12)
    model = js.load_model("paper")
    found, expected = model.predict(masked), model.predict(jets[is_kept])
    assert ak.is_none(found.z, axis=1).tolist() == ak.is_none(masked, axis=1).tolist()
    assert ak.drop_none(found.z).tolist() == expected.z.tolist()
    best, plain = js.mlpl(found.z, found.sigma, 2), js.mlpl(expected.z, expected.sigma, 2)
    np.testing.assert_array_equal(best.value, plain.value)
    assert found.z[best.jets].tolist() == expected.z[plain.jets].tolist()
    np.testing.assert_array_equal(js.llr(found, n=2), js.llr(expected, n=2))
    np.testing.assert_allclose(js.associate(masked, 2).value, js.associate(jets[is_kept], 2).value)
    own = js.jets(pt=masked.pt, eta=masked.eta, tracks=masked.tracks)
    assert masked.pt[own.index].tolist() == own.pt.tolist() == jets.pt[is_kept].tolist()


def test_none_is_no_constituent_nor_large_jet():
    parts = ak.zip({"pt": [[90.0, 70, 5]], "eta": [[0, 0.4, 0.1]], "phi": [[0, 0.3, 0.2]]})
    assert js.substructure(ak.pad_none(parts, 5)).tolist() == js.substructure(parts).tolist()
    jets = js.read(js.sample("w"), entry_stop=20).jets
    score = js.taggers.load("ddt").predict(ak.pad_none(jets, 3))
    assert score[~np.isnan(score)].tolist() == js.taggers.load("ddt").predict(jets).tolist()


def test_older_physlite_has_the_whole_covariance_matrix(data, tmp_path):
    path = data / "atlas/PHYSLITE_example.root"
    tree, tracks = uproot.open(path)["CollectionTree"], "InDetTrackParticlesAuxDyn."
    names = [tracks + x for x in ("z0", "vz", "theta", "phi", "qOverP", "d0")]
    names += [f"AnalysisJetsAuxDyn.{x}" for x in ("pt", "eta", "phi", "GhostTrack")]
    names += [f"EventInfoAuxDyn.{x}" for x in ("eventNumber", "runNumber", "lumiBlock")]
    arrays = {name: tree[name].array() for name in names}
    diagonal = tree[tracks + "definingParametersCovMatrixDiag"].array()
    # The lower triangle, row by row: d0 with d0, z0 with d0, z0 with z0.
    arrays[tracks + "definingParametersCovMatrix"] = ak.concatenate(
        [diagonal[..., :1], 0 * diagonal[..., :1], diagonal[..., 1:2]], axis=2
    )
    with uproot.recreate(tmp_path / "old.root") as file:
        fields = {name.replace(".", ":"): ak.to_packed(x) for name, x in arrays.items()}
        file.mkrntuple("CollectionTree", fields)
    found, expected = (js.read(x).jets.tracks.z_error for x in (tmp_path / "old.root", path))
    assert ak.count(found) > 500
    assert found.tolist() == expected.tolist()


def test_read_gives_the_large_jets_of_a_file_without_others():
    jets, stored = js.read(js.sample("w")).jets, uproot.open(js.sample("w"))["Events"]
    assert jets.pt.tolist() == stored["FatJet_pt"].array().tolist()
    assert {"mass", "tau21", "d2"} <= set(jets.fields)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.root", b"version https://git-lfs.github.com/spec/v1\n", "a pointer of Git LFS"),
        ("a.root", b"<!DOCTYPE html><title>Sign in</title>", "a web page"),
        ("a.root", gzip.compress(b"root"), "compressed with gzip"),
        ("a.parquet", Path(TTBAR).read_bytes(), "a ROOT file"),
        ("a.h5", b"PAR1" + bytes(99), "a Parquet file"),
    ],
    ids=["lfs", "html", "gzip", "root", "parquet"],
)
def test_only_a_damaged_file_is_called_damaged(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(js.JetsieveError, match=cause) as caught:
        js.inspect(tmp_path / name)
    assert "damaged" not in str(caught.value).replace(str(tmp_path), "")
    (tmp_path / "cut.root").write_bytes(Path(TTBAR).read_bytes()[:9999])
    with pytest.raises(js.ReadError, match="truncated or damaged"):
        js.inspect(tmp_path / "cut.root")


def test_inspect_drafts_a_table_of_jets(tmp_path, plain):
    jets, expected = plain
    renamed = pd.DataFrame({"fj_pt": 1e3 * jets.pt, "fj_sdmass": 1e3 * jets.mass})
    renamed = renamed.join(jets[["label", "score"]])
    renamed = renamed.join(pd.DataFrame(np.zeros((len(jets), 300))).add_prefix("extra_"))
    path = write_table(tmp_path / "jets.parquet", renamed)
    (tmp_path / "draft.yaml").write_text(draft := cli("inspect", path).stdout)
    assert len(draft.splitlines()) < 20
    assert "and 288 more" in draft
    assert_same_histograms(
        run(own_score(layout=tmp_path / "draft.yaml"), {"jets": [path]}), expected
    )


def test_inspect_describes_a_folder(tmp_path):
    for name in ("tt_1.root", "tt_2.root", "other.root"):
        shutil.copy(TTBAR, tmp_path / name)
    lines = js.inspect(tmp_path).splitlines()
    assert lines[0].startswith("3 files in ")
    assert "Layout: simulation" in lines


def test_a_fileset_as_coffea_preprocesses_it(tmp_path):
    uuid = str(uproot.open(TTBAR).file.uuid)
    file = {
        "object_path": "Events",
        "steps": [[0, 40], [40, 90]],
        "num_entries": 1500,
        "uuid": uuid,
    }
    fileset = {"tt": {"files": {TTBAR: file}, "form": None, "metadata": None}}
    (tmp_path / "set_available.json.gz").write_bytes(gzip.compress(json.dumps(fileset).encode()))
    result = run(js.PileupProcessor("paper"), tmp_path / "set_available.json.gz")
    assert result.counts["tt"]["events_read"] == 90


def test_a_csv_whose_first_row_has_a_text_label_and_a_missing_value(tmp_path):
    (tmp_path / "jets.csv").write_text("pt,mass,label,score\n400,80,W,NA\n500,90,QCD,0.5\n")
    assert saved_jets(tmp_path / "jets.csv", signal_labels=["W"]).label.tolist() == [1, 0]
