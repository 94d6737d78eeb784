"""Small-radius jets are checked where they enter, from a file or from a user's arrays."""

import awkward as ak
import numpy as np
import pytest
import yaml

import jetsieve as js
from support import branches, run, write_tree

JETS = {"pt": "Jet_pt", "eta": "Jet_eta", "phi": "Jet_phi", "true_z": "Jet_trueZ"}
TRACKS = {"z": "Track_z0", "z_error": "Track_z0Err", "pt": "Track_pt", "eta": "Track_eta"}
LINKS = {
    "count": {"by": "count", "count": "Jet_nTracks"},
    "index": {"by": "index", "jet": "Track_jet"},
    "cone": "cone",
}


@pytest.fixture
def arrays():
    given = branches(0, 200)
    counts = given["Jet_nTracks"]
    owner = np.repeat(ak.flatten(ak.local_index(counts)), ak.flatten(counts))
    return given | {"Track_jet": ak.unflatten(owner, ak.sum(counts, axis=1))}


def layout(folder, link="count", angle="phi", **more):
    content = {
        "length_unit": "mm",
        "energy_unit": "GeV",
        "events": {"weight": "genWeight"},
        "jets": JETS,
        "tracks": TRACKS | {angle: f"Track_{angle}"},
        "link": LINKS.get(link, link) if isinstance(link, str) else link,
    }
    (folder / "layout.yaml").write_text(yaml.safe_dump(content | more))
    return folder / "layout.yaml"


def read(folder, arrays, *arguments, **more):
    path = write_tree(folder / "in.root", arrays)
    return js.read(path, layout(folder, *arguments, **more)).jets


def assert_same(first, second):
    assert ak.almost_equal(first, second, atol=1e-5, dtype_exact=False, check_regular=False)


def unmatched_as(arrays, value):
    true_z = ak.where(arrays["Jet_trueVertex"] == 0, arrays["Jet_trueZ"], value)
    return arrays | {"Jet_trueZ": ak.values_astype(true_z, np.float32)}


def own_jets(jets, **changed):
    return js.jets(**{"pt": jets.pt, "eta": jets.eta, "tracks": jets.tracks} | changed)


@pytest.mark.parametrize("sentinel", [-999, -9999, 9999, np.finfo("f4").max])
def test_a_true_z_far_from_the_beam_spot_is_unknown(tmp_path, arrays, sentinel):
    expected = read(tmp_path, unmatched_as(arrays, np.nan)).true_z
    jets = read(tmp_path, unmatched_as(arrays, sentinel))
    np.testing.assert_array_equal(ak.flatten(jets.true_z), ak.flatten(expected))
    own = own_jets(jets, true_z=ak.nan_to_num(expected, nan=sentinel))
    np.testing.assert_array_equal(ak.flatten(own.true_z), ak.flatten(expected))


def test_unmatched_jets_make_no_signal_events(tmp_path, arrays):
    def signal_events(value):
        path = write_tree(tmp_path / "tt.root", unmatched_as(arrays, value))
        counts = run(js.PileupProcessor(layout=layout(tmp_path), device="cpu"), path).counts
        return counts["tt"]["events_signal"]

    assert signal_events(-999) == signal_events(np.nan) > 0


@pytest.mark.parametrize("sentinel", [-99, -1, 0, -999.9, 12.5])
def test_a_true_z_that_recurs_across_events_is_refused(tmp_path, arrays, sentinel):
    arrays = unmatched_as(arrays, sentinel)
    with pytest.raises(js.InputError, match=rf"Jet_trueZ is exactly {sentinel} in.*'missing'"):
        read(tmp_path, arrays)
    declared = JETS | {"true_z": {"branch": "Jet_trueZ", "missing": sentinel}}
    jets = read(tmp_path, arrays, jets=declared)
    assert ak.any(np.isnan(jets.true_z))
    with pytest.raises(js.InputError, match=f"true_z is exactly {sentinel} in"):
        own_jets(jets, true_z=ak.nan_to_num(jets.true_z, nan=sentinel))
    assert not ak.any(np.isnan(read(tmp_path, arrays, fixed_vertex=True).true_z))


def test_repeated_events_and_coarsely_stored_vertices_pass(tmp_path, arrays):
    tiled = {name: ak.concatenate([x[:20]] * 30 + [x[:7]]) for name, x in arrays.items()}
    coarse = arrays | {"Jet_trueZ": np.rint(arrays["Jet_trueZ"] * 16) / 16}
    for given in (tiled, coarse):
        assert not ak.any(np.isnan(read(tmp_path, given).true_z))


def test_an_unwrapped_dphi_is_wrapped(tmp_path, arrays):
    arrays["Track_dphi"] = arrays["Track_phi"] - arrays["Jet_phi"][arrays["Track_jet"]]
    assert ak.max(abs(arrays["Track_dphi"])) > 6
    expected = read(tmp_path, arrays)
    assert_same(read(tmp_path, arrays, angle="dphi"), expected)
    tracks = ak.with_field(expected.tracks, expected.tracks.dphi % (2 * np.pi), "dphi")
    assert_same(own_jets(expected, tracks=tracks).tracks, expected.tracks)


def padded(array, length, value, axis=1):
    filled = ak.fill_none(ak.pad_none(array, length, axis, clip=True), value, axis=axis)
    return ak.values_astype(filled, np.float32)


@pytest.mark.parametrize("value", [0, -1, -999])
@pytest.mark.parametrize("link", LINKS)
def test_padded_jets_and_tracks_are_dropped(tmp_path, arrays, link, value):
    expected = read(tmp_path, arrays, link)
    for prefix, length in (("Jet_", 30), ("Track_", 400)):
        arrays |= {k: padded(x, length, value) for k, x in arrays.items() if k.startswith(prefix)}
    assert_same(read(tmp_path, arrays, link), expected)


def test_padding_is_not_in_the_cut_flow(tmp_path, arrays):
    def counts(given):
        processor = js.PileupProcessor(layout=layout(tmp_path, "cone"), device="cpu")
        return run(processor, write_tree(tmp_path / "tt.root", given)).counts

    jets = {k: padded(x, 30, 0) for k, x in arrays.items() if k.startswith("Jet_")}
    assert counts(arrays | jets) == counts(arrays)


@pytest.mark.parametrize("value", [0, -999])
def test_padding_in_your_own_arrays_is_dropped(events, value):
    jets = events.jets[:50]

    def regular(array):
        lists = ak.fill_none(ak.pad_none(array, 30, clip=True), [], axis=1)
        return padded(lists, 60, value, axis=2).to_numpy()

    found = js.jets(
        pt=padded(jets.pt, 30, value).to_numpy(),
        eta=padded(jets.eta, 30, value).to_numpy(),
        tracks={name: regular(jets.tracks[name]) for name in jets.tracks.fields},
    )
    assert_same(found, own_jets(jets))


def test_a_link_table_padded_with_zeros_is_refused(tmp_path, arrays):
    arrays["Link_jet"] = padded(arrays["Track_jet"], 400, 0)
    arrays["Link_track"] = padded(ak.local_index(arrays["Track_jet"]), 400, 0)
    arrays = {name: x[ak.num(arrays["Track_pt"]) > 0] for name, x in arrays.items()}
    with pytest.raises(js.InputError, match="Link_track gives a jet one of its tracks twice"):
        read(tmp_path, arrays, {"by": "table", "jet": "Link_jet", "track": "Link_track"})


@pytest.mark.parametrize(
    ("branch", "factor", "message"),
    [
        ("Jet_pt", -1, "cannot be negative"),
        ("Jet_phi", 180 / np.pi, "radians"),
        ("Jet_eta", 100, "no η"),
        ("Track_pt", -1, "cannot be negative"),
        ("Track_phi", 180 / np.pi, "radians"),
        ("Track_z0Err", -1, "cannot be negative"),
    ],
)
def test_a_value_that_cannot_be_physical_is_refused(tmp_path, arrays, branch, factor, message):
    arrays[branch] = ak.concatenate([arrays[branch][:5], arrays[branch][5:] * factor])
    with pytest.raises(js.InputError, match=rf"in\.root, entry 5: {branch} is .*{message}"):
        read(tmp_path, arrays)


def test_your_own_unphysical_values_are_refused(events):
    jets = events.jets[:20]
    with pytest.raises(js.InputError, match=r"In event 0, pt is .*negative"):
        own_jets(jets, pt=-jets.pt)
    with pytest.raises(js.InputError, match=r"tracks\.dphi is .*radians"):
        own_jets(jets, tracks=ak.with_field(jets.tracks, jets.tracks.dphi * 180 / np.pi, "dphi"))
    with pytest.raises(js.InputError, match="'index'"):
        own_jets(jets, index=jets.pt)


def test_a_tracks_undeclared_sentinel_is_not_a_measurement(tmp_path, arrays):
    soft = arrays["Track_pt"] < 2
    tracks = read(tmp_path, arrays | {"Track_z0": ak.where(soft, -999, arrays["Track_z0"])}).tracks
    assert ak.all(np.isnan(tracks.z) == (tracks.pt < 2))
