"""Large-radius jets' columns are the ones asked for, in GeV, without sentinels or padding."""

from contextlib import closing

import awkward as ak
import numpy as np
import pytest

import jetsieve as js
from jetsieve.inputs.chunk import Chunk
from jetsieve.inputs.jet_table import find_columns, read_table
from jetsieve.inputs.layout import Layout, layout_for
from jetsieve.inputs.sources.opening import open_source
from support import run, write_tree


def table_of(path, names, layout=None, **options):
    with closing(open_source(str(path))) as source:
        fitted = layout_for(source, layout)
        return read_table(Chunk(source), fitted, find_columns(source, fitted, names, **options))


def parquet(folder, **columns):
    ak.to_parquet(ak.Array(columns), folder / "jets.parquet")
    return folder / "jets.parquet"


def nanoaod(folder, **columns):
    """One event with three jets. A column of None is left out."""
    usual = {"pt": 400, "eta": 0, "mass": 120, "msoftdrop": 80, "tau1": 0.4, "tau2": 0.2}
    arrays = {
        f"FatJet_{name}": ak.from_regular(np.broadcast_to(np.float32(x), (1, 3)))
        for name, x in (usual | columns).items()
        if x is not None
    }
    return write_tree(folder / "nano.root", arrays)


def test_the_ungroomed_mass_never_stands_in_for_soft_drop(tmp_path):
    path = nanoaod(tmp_path, msoftdrop=None)
    with pytest.raises(js.InputError, match=r"nano\.root has no branch FatJet_msoftdrop"):
        run(js.DecorrelationProcessor(device="cpu"), path)
    assert table_of(path, ["pt", "FatJet_mass"])[1]["FatJet_mass"].tolist() == [120] * 3
    assert "mass" not in table_of(path, ["pt"], optional=["mass"])[1]


def test_an_ambiguous_optional_column_is_refused(tmp_path):
    path = parquet(tmp_path, pt=[400.0], mass=[80.0], tau21=[0.3], Weight=[1.0], WEIGHT=[2.0])
    with pytest.raises(js.InputError, match="'weight' could be Weight or WEIGHT"):
        run(js.DecorrelationProcessor(device="cpu"), path)


def test_a_branch_by_its_own_name_has_its_unit_and_sentinels(tmp_path):
    prefix = "AnalysisLargeRJetsAuxDyn."
    columns = {"pt": [[4e5, 3e5]], "m": [[8e4, -999]], "Split12": [[5e4, -999]]}
    path = write_tree(tmp_path / "lite.root", {prefix + k: x for k, x in columns.items()})
    _, table = table_of(path, [prefix + "pt", "m", prefix + "m", "split12"])
    expected = [[400, 300], [80, np.nan], [80, np.nan], [50, np.nan]]
    np.testing.assert_allclose(list(table.values()), expected)


def test_any_column_that_serves_as_the_mass_is_read_in_gev(tmp_path):
    path = parquet(tmp_path, PT=[4e5], msd=[8e4], other=[8e4])
    layout = Layout(energy_unit="MeV")
    _, table = table_of(path, ["PT", "msd", "other"], layout, units_of={"msd": "mass"})
    assert [column[0] for column in table.values()] == [400, 80, 8e4]
    layout = Layout(energy_unit="MeV", large_jets={"m2": {"branch": "msd", "unit_of": "mass"}})
    assert table_of(path, ["m2"], layout)[1]["m2"][0] == 80


@pytest.mark.parametrize(
    ("name", "stored", "expected"),
    [
        ("particleNet_XbbVsQCD", [0.5, -10, -1], [0.5, np.nan, np.nan]),
        ("particleNetWithMass_WvsQCD", [0, -10, 1], [0, np.nan, 1]),
        ("btagHbb", [-1, -10, 1], [-1, np.nan, 1]),
        ("n2b1", [0.25, -1, -99968], [0.25, np.nan, np.nan]),
        ("ownScore", [-10, -1, 1], [-10, np.nan, 1]),
        ("eta", [-1, 0, 1], [-1, 0, 1]),
        ("phi", [-1, 0, 1], [-1, 0, 1]),
        ("subJetIdx1", [-1, 0, 1], [-1, 0, 1]),
    ],
)
def test_each_of_nanoaods_columns_has_its_own_sentinels(tmp_path, name, stored, expected):
    _, table = table_of(nanoaod(tmp_path, **{name: stored}), ["pt", name, f"FatJet_{name}"])
    np.testing.assert_array_equal(table[name], expected)
    np.testing.assert_array_equal(table[f"FatJet_{name}"], expected)


def test_particlenets_skipped_jets_are_left_out_of_a_real_file(data):
    _, table = table_of(data / "cms/nano_tt_v15.root", ["pt", "particleNet_XbbVsQCD"])
    score = table["particleNet_XbbVsQCD"]
    assert (np.isnan(score).sum(), len(score), np.nanmin(score) >= 0) == (20, 64, True)


def test_two_sentinels_make_no_ratio(tmp_path):
    path = parquet(tmp_path, pt=[400.0, 400.0], t2=[0.2, -1], t1=[0.4, -1])
    layout = Layout(energy_unit="GeV", large_jets={"tau21": {"branch": "t2", "over": "t1"}})
    np.testing.assert_array_equal(table_of(path, ["tau21"], layout)[1]["tau21"], [0.5, np.nan])


def test_columns_keep_their_precision(tmp_path):
    columns = {
        "mass": np.float32([80.1]),
        "score": np.array([1 - 1e-12]),
        "number": np.array([2**40 + 1]),
        "hash": np.array([2**60 + 1]),
    }
    path = parquet(tmp_path, **columns)
    _, table = table_of(path, ["mass", "score", "number"])
    assert [column.dtype for column in table.values()] == ["f4", "f8", "f8"]
    assert (table["score"][0], int(table["number"][0])) == (1 - 1e-12, 2**40 + 1)
    with pytest.raises(js.InputError, match="hash reaches"):
        table_of(path, ["hash"])


@pytest.mark.parametrize("pad", [0.0, -999.0])
def test_padded_jets_and_constituents_are_dropped(tmp_path, pad):
    parts = [[300, 100, 200, pad], [pad] * 4, [500, pad, pad, pad]]
    path = parquet(
        tmp_path,
        pt=[[400, 200, pad], [pad] * 3, [500, pad, pad]],
        n=[[2, 1, pad], [pad] * 3, [1, pad, pad]],
        c_pt=parts,
        c_angle=ak.where(ak.Array(parts) > 0, 0.5, pad),
    )
    layout = Layout(
        energy_unit="GeV",
        constituents={"pt": "c_pt", "eta": "c_angle", "phi": "c_angle"},
        constituent_link={"by": "count", "count": "n"},
    )
    jets, table = table_of(path, ["pt", "n", "constituents"], layout)
    assert (jets.offsets.tolist(), table["pt"].tolist()) == ([0, 2, 2, 3], [400, 200, 500])
    assert table["constituents"].to_awkward().pt.tolist() == [[300, 100], [200], [500]]
    # A user's selection has a value for each slot of the file.
    assert jets.fit("a cut", [np.array([0, 3, 6, 9])], np.arange(9)).tolist() == [0, 1, 6]


def test_a_negative_pt_is_refused(tmp_path):
    with pytest.raises(js.InputError, match=r"entry 0: FatJet_pt is -312\.5, but"):
        table_of(nanoaod(tmp_path, pt=[400, -312.5, 300]), ["pt"])
