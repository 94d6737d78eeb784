"""One sample, written in every linking style and container, must give one result."""

import functools

import awkward as ak
import h5py
import numpy as np
import pytest
import uproot
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import jetsieve as js
from jetsieve.inputs.layout import load_layout
from support import TTBAR, assert_same_histograms, branches, cli, run, write_tree

TRACKS = {"z": "z0", "z_error": "z0Err", "pt": "pt", "eta": "eta", "phi": "phi"}
LINKS = {
    "nested": "nested",
    "count": {"by": "count", "count": "j_n"},
    "index": {"by": "index", "jet": "t_jet"},
    "table": {"by": "table", "jet": "l_jet", "track": "l_track"},
    "cone": "cone",
}


def ntuple(style):
    """Our events under other names, with the jets in rising pT, and a layout for them."""
    given = branches(0, 200)
    counts = given["Jet_nTracks"]
    owner = ak.unflatten(
        np.repeat(ak.flatten(ak.local_index(counts)), ak.flatten(counts)), ak.sum(counts, axis=1)
    )
    arrays = {f"j_{k}": given[f"Jet_{k}"][:, ::-1] for k in ("pt", "eta", "phi", "trueZ")}
    owner = ak.num(counts) - 1 - owner
    order = ak.argsort(owner, stable=True)
    tracks = {f"t_{k}": given[f"Track_{k}"] for k in TRACKS.values()}
    if style in ("nested", "count"):
        tracks = {k: x[order] for k, x in tracks.items()}
    if style == "nested":
        tracks = {
            k: ak.unflatten(
                ak.unflatten(ak.flatten(x), ak.flatten(counts[:, ::-1])), ak.num(counts)
            )
            for k, x in tracks.items()
        }
    arrays |= tracks | {
        "count": {"j_n": counts[:, ::-1]},
        "index": {"t_jet": owner},
        "table": {"l_jet": owner[order], "l_track": order},
    }.get(style, {})
    layout = {
        "length_unit": "mm",
        "energy_unit": "GeV",
        "events": {"pileup": "mu"},
        "jets": {"pt": "j_pt", "eta": "j_eta", "phi": "j_phi", "true_z": "j_trueZ"},
        "tracks": {field: f"t_{name}" for field, name in TRACKS.items()},
        "link": LINKS[style],
    }
    return arrays | {"mu": given["Pileup_nPU"]}, layout


def write(folder, arrays, container):
    arrays = {name: ak.to_packed(array) for name, array in arrays.items()}
    if container == "ttree":
        return write_tree(folder / "in.root", arrays, "mine")
    if container == "parquet":
        ak.to_parquet(ak.Array(arrays), folder / "in.parquet", row_group_size=70)
        return str(folder / "in.parquet")
    with uproot.recreate(folder / "in.root") as file:
        file.mkrntuple("mine", arrays)
    return str(folder / "in.root")


def run_with(folder, arrays, layout, container="ttree", **options):
    (folder / "layout.yaml").write_text(yaml.safe_dump(layout))
    processor = js.PileupProcessor(layout=folder / "layout.yaml", device="cpu", **options)
    return run(processor, write(folder, arrays, container), chunk_size=90)


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    arrays = branches(0, 200)
    del arrays["Jet_trueVertex"]
    path = write_tree(tmp_path_factory.mktemp("x") / "in.root", arrays)
    return run(js.PileupProcessor(device="cpu"), path)


# uproot cannot write lists of lists to a TTree. PHYSLITE's are read below.
@pytest.mark.parametrize(
    ("style", "container"),
    [
        (s, c)
        for s in LINKS
        for c in ("ttree", "rntuple", "parquet")
        if (s, c) != ("nested", "ttree")
    ],
)
def test_every_style_and_container_gives_the_same(tmp_path, expected, style, container):
    assert_same_histograms(run_with(tmp_path, *ntuple(style), container), expected)


def write_dumper(path, events, shuffle=False):
    jets = ak.flatten(events.jets)
    columns = {
        "pt": 1e3 * jets.pt.to_numpy().astype("f8"),
        "eta": jets.eta,
        "TruthJetPVz": jets.true_z,
    }
    for name, column in (
        ("eventNumber", events.event + 2**40),
        ("averageInteractionsPerCrossing", events.pileup),
    ):
        columns[name] = np.repeat(column, ak.num(events.jets))
    padded = ak.pad_none(jets.tracks, 40, clip=True)
    names = {
        "z": "z0RelativeToBeamspot",
        "z_error": "z0RelativeToBeamspotUncertainty",
        "deta": "deta",
        "dphi": "dphi",
        "pt": "pt",
    }
    tracks = {
        name: ak.fill_none(padded[k], np.nan).to_numpy() * (1e3 if k == "pt" else 1)
        for k, name in names.items()
    }
    tracks["valid"] = np.isfinite(tracks["pt"])
    order = np.random.default_rng(0).permutation(len(jets)) if shuffle else slice(None)
    with h5py.File(path, "w") as file:
        for name, fields in (("jets", columns), ("super_tracks", tracks)):
            file[name] = np.rec.fromarrays(
                [np.asarray(x)[order] for x in fields.values()], names=list(fields)
            )
    return path


def test_the_dumpers_hdf5_gives_the_same_and_a_shuffled_one_only_trains(tmp_path, events, expected):
    assert_same_histograms(
        run(
            js.PileupProcessor(device="cpu"),
            write_dumper(tmp_path / "in.h5", events[:200]),
            chunk_size=33,
        ),
        expected,
    )
    shuffled = write_dumper(tmp_path / "b.h5", events[:200], shuffle=True)
    with pytest.raises(js.InputError, match=r"b\.h5 are shuffled"):
        run(js.PileupProcessor(), shuffled)
    assert js.train_dipz(shuffled, epochs=1, progress=False).training["jets"] > 1000


def test_units_and_sentinels_are_applied(tmp_path, events):
    arrays, layout = ntuple("cone")
    arrays |= {k: arrays[k] * 1e3 for k in ("j_pt", "t_pt")} | {
        k: arrays[k] / 10 for k in ("j_trueZ", "t_z0", "t_z0Err")
    }
    arrays["t_z0"] = ak.where(arrays["t_pt"] < 2000, -1, arrays["t_z0"])
    layout |= {"length_unit": "CM", "energy_unit": "mev"}
    layout["tracks"]["z"] = {"branch": "t_z0", "missing": -1}
    (tmp_path / "l.yaml").write_text(yaml.safe_dump(layout))
    found, tracks = (
        js.read(write(tmp_path, arrays, "ttree"), tmp_path / "l.yaml").jets,
        events.jets.tracks[:200],
    )
    assert ak.almost_equal(
        found.tracks[["z", "pt"]], tracks[tracks.pt >= 2][["z", "pt"]], rtol=1e-6
    )
    assert ak.almost_equal(found.true_z, events.jets.true_z[:200], rtol=1e-6)


@pytest.mark.parametrize(
    ("factors", "message"),
    [
        ({"j_pt": 1e3, "t_pt": 1e3}, "energy_unit"),
        ({"j_pt": 1e-3, "t_pt": 1e-3}, "energy_unit"),
        ({"t_pt": 1e3}, "energy_unit"),
        ({"t_pt": 1e-3}, "energy_unit"),
        ({"t_z0": 0.1, "t_z0Err": 0.1}, "length_unit"),
        ({"t_z0": 10, "t_z0Err": 10}, "length_unit"),
        ({"j_trueZ": 10}, "of their true z"),
        ({"j_trueZ": 0.1}, "of their true z"),
        ({}, "primary vertex"),
    ],
)
def test_wrong_units_or_a_wrong_reference_stop_the_run(tmp_path, factors, message):
    arrays, layout = ntuple("index")
    arrays |= {name: arrays[name] * factor for name, factor in factors.items()}
    if not factors:
        arrays["t_z0"] = arrays["t_z0"] - arrays["j_trueZ"][:, -1]
    with pytest.raises(js.InputError, match=message):
        run_with(tmp_path, arrays, layout)


def test_a_truth_in_another_unit_stops_a_training(tmp_path):
    arrays = branches()
    path = write_tree(tmp_path / "x.root", arrays | {"Jet_trueZ": arrays["Jet_trueZ"] / 10})
    with pytest.raises(js.InputError, match="of their true z"):
        js.train_dipz(path, epochs=1, progress=False)


def test_stored_predictions_skip_the_network(tmp_path, events, result):
    prediction = js.load_model().predict(events.jets, "cpu")
    arrays = {
        "pt": events.jets.pt,
        "eta": events.jets.eta,
        "z": prediction.z / 50,
        "q": -2 * np.log(prediction.sigma / 50),
    }
    jets = {"pt": "pt", "eta": "eta", "z": {"branch": "z", "times": 50}, "neg_log_sigma2": "q"}
    found = run_with(
        tmp_path,
        arrays,
        {"length_unit": "mm", "energy_unit": "GeV", "jets": jets},
        "parquet",
        save_columns=True,
    )
    np.testing.assert_allclose(
        found.columns["mlpl_4_6"], result.columns["mlpl_4_6"], rtol=1e-3, atol=1e-2
    )


@pytest.mark.parametrize(
    ("style", "branch", "change", "message"),
    [
        ("table", "l_track", lambda x: x + 1, "entry 0: the link l_track is out of range"),
        ("index", "t_jet", lambda x: x + 1, "the link t_jet is out of range"),
        ("count", "j_n", lambda x: x + 1, "entry 0: j_n does not add up"),
        (
            "cone",
            "t_eta",
            lambda x: ak.concatenate([x[:95], x[95:, 1:]]),
            r"entry 95: t_\w+ and t_\w+ have unequal lengths",
        ),
        ("nested", "j_eta", lambda x: x[:, 1:], "j_eta and j_pt have unequal lengths"),
        (
            "cone",
            "j_pt",
            lambda x: ak.Array([[30.0] * 1001] * 200),
            "1001 jets, and the limit is 1000",
        ),
        ("cone", "j_eta", lambda x: ak.values_astype(x > 0, int)[:, :, None], "levels of lists"),
    ],
)
def test_inconsistent_files_are_refused_with_the_place(tmp_path, style, branch, change, message):
    arrays, layout = ntuple(style)
    with pytest.raises(js.InputError, match=rf"in\.parquet.*{message}"):
        run_with(tmp_path, arrays | {branch: change(arrays[branch])}, layout, "parquet")


def test_a_jet_with_too_many_tracks_is_refused(tmp_path):
    arrays = {
        k: ak.Array([[30.0 if k == "j_pt" else 0.0]]) for k in ("j_pt", "j_eta", "j_phi", "j_trueZ")
    }
    arrays |= {f"t_{k}": ak.Array([[[2.0] * 5001]]) for k in TRACKS.values()} | {
        "mu": ak.Array([1])
    }
    with pytest.raises(js.InputError, match="5001 tracks, and the limit is 5000"):
        run_with(tmp_path, arrays, ntuple("nested")[1], "parquet")


def test_a_missing_tree_is_named_with_those_that_exist():
    with pytest.raises(js.InputError, match=r"no tree 'Evnets'\. Its trees are: Events, Runs"):
        js.read(f"{TTBAR}:Evnets")


def test_only_the_needed_branches_are_read(monkeypatch):
    asked, array = set(), uproot.TBranch.array
    monkeypatch.setattr(
        uproot.behaviors.TBranch.TBranch,
        "array",
        lambda self, **k: asked.add(self.name) or array(self, **k),
    )
    run(js.PileupProcessor(), TTBAR)
    assert {name for name in asked if name.startswith("Track")} == {
        f"Track_{name}" for name in TRACKS.values()
    }


@pytest.mark.parametrize("style", ["nested", "count", "index", "cone"])
def test_inspect_drafts_a_layout_that_works(tmp_path, expected, style):
    names = {"j_n": "jet_ntrk", "t_jet": "trk_jetIndex", "j_trueZ": "jet_truthZ"}
    arrays = {
        names.get(k, k.replace("j_", "jet_").replace("t_", "trk_", k.startswith("t_"))): x
        for k, x in ntuple(style)[0].items()
    }
    path = write(tmp_path, arrays, "parquet")
    draft = cli("inspect", path).stdout
    assert "true_z" not in yaml.safe_load(draft)["jets"]
    assert "Perhaps among: jet_truthZ" in draft
    (tmp_path / "draft.yaml").write_text(draft.replace("# true_z: BRANCH", "true_z: jet_truthZ"))
    assert_same_histograms(
        run(js.PileupProcessor(layout=tmp_path / "draft.yaml", device="cpu"), path), expected
    )


def test_your_own_jets_are_selected_and_sorted(events):
    jets = events.jets[:50]
    own = js.jets(pt=jets.pt[:, ::-1] * 0.9, eta=jets.eta[:, ::-1], tracks=jets.tracks[:, ::-1])
    kept = jets.pt * 0.9 > 20
    assert own.tracks.tolist() == jets.tracks[kept].tolist()
    assert jets.eta[:, ::-1][own.index].tolist() == own.eta.tolist()
    with pytest.raises(js.InputError, match="eta and pt"):
        js.jets(pt=jets.pt, eta=jets.eta[:, 1:], tracks=jets.tracks)


scalars = (
    st.none()
    | st.booleans()
    | st.floats()
    | st.integers()
    | st.sampled_from(["j_pt", "t_z0", "mu", "j_n[0]", "mm", "cone", "table", "pfnano", ""])
)
keys = st.sampled_from(
    [
        "branch",
        "by",
        "pt",
        "z",
        "jet",
        "track",
        "count",
        "missing",
        "above",
        "over",
        "times",
        "weight",
    ]
)
anything = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=2),
    max_leaves=4,
)
sections = (
    "base",
    "events",
    "jets",
    "tracks",
    "link",
    "matched",
    "keep_tracks",
    "optional",
    "length_unit",
    "tree",
    "self",
)


@settings(max_examples=250, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(sections), anything, st.booleans())
def test_any_layout_gives_a_result_or_our_error(tmp_path, section, value, inside):
    if not (path := tmp_path / "in.root").exists():
        write(tmp_path, {name: array[:5] for name, array in ntuple("count")[0].items()}, "ttree")
    layout = _count_layout()
    both = inside and isinstance(layout.get(section), dict) and isinstance(value, dict)
    (tmp_path / "l.yaml").write_text(
        yaml.safe_dump(layout | {section: layout[section] | value if both else value})
    )
    try:
        assert len(js.read(path, tmp_path / "l.yaml")) == 5
    except js.JetsieveError as error:
        assert "l.yaml" in str(error) or "in.root" in str(error)  # noqa: PT017


@functools.cache
def _count_layout():
    return ntuple("count")[1]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.binary(max_size=30) | st.text("jets:{}[]&*!- \n\t?%01", max_size=30).map(str.encode))
def test_any_text_as_a_layout_gives_our_error(tmp_path, content):
    (tmp_path / "l.yaml").write_bytes(content)
    with pytest.raises(js.InputError, match=r"l\.yaml"):
        load_layout(tmp_path / "l.yaml")


@pytest.mark.parametrize("container", ["rntuple", "parquet"])
def test_nested_records_have_dotted_names(tmp_path, events, container):
    jets = ak.without_field(events.jets[:200], "index")
    tracks = {name: f"jets.tracks.{name}" for name in js.load_model().inputs.track_fields}
    layout = {"length_unit": "mm", "energy_unit": "GeV", "tracks": tracks, "link": "nested"}
    layout["jets"] = {"pt": "jets.pt", "eta": "jets.eta"}
    found = run_with(tmp_path, {"jets": jets}, layout, container, save_columns=True)
    assert found.columns["jet_z"].to_pylist() == js.load_model().predict(jets, "cpu").z.tolist()
