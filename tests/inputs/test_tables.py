"""Jet tables and filesets give the same result however they were saved."""

import json

import h5py
import pytest

import jetsieve as js
from jetsieve.inputs.fileset import File, resolve
from support import assert_same_histograms, run

pytestmark = pytest.mark.filterwarnings("ignore:serializing objects with pickle")


@pytest.fixture(scope="module")
def jets(table):
    return table[:400][["pt", "mass", "tau21", "label", "weight"]].astype(float).round(4)


def study(path):
    return run(js.DecorrelationProcessor(device="cpu"), path, chunk_size=150)


@pytest.fixture(scope="module")
def expected(jets, tmp_path_factory):
    path = tmp_path_factory.mktemp("clean") / "jets.parquet"
    jets.to_parquet(path)
    return study(path)


CSV = {
    "clean": lambda t: t.to_csv(index=False),
    "with an index": lambda t: t.to_csv(),
    "semicolons and decimal commas": lambda t: t.to_csv(sep=";", decimal=",", index=False),
    "tabs": lambda t: t.to_csv(sep="\t", index=False),
    "other case and spaces": lambda t: (
        t.rename(columns=str.upper).to_csv(index=False).replace(",", " , ")
    ),
    "mark and CRLF": lambda t: "\ufeff" + t.to_csv(index=False, lineterminator="\r\n"),
    "blank rows": lambda t: t.to_csv(index=False).replace("\n", "\n\n,,,,\n \n", 9),
    "a title": lambda t: "Jets for the W study,,,,\nMade on, Monday\n\n" + t.to_csv(index=False),
    "quoted, with booleans": lambda t: t.assign(label=t.label == 1, note="a, b").to_csv(
        index=False, quoting=1
    ),
}


@pytest.mark.parametrize("form", CSV)
def test_csv(jets, expected, tmp_path, form):
    (tmp_path / "jets.csv").write_bytes(CSV[form](jets).encode())
    assert_same_histograms(study(tmp_path / "jets.csv"), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pt;mass;tau21\n1,234;80;1\n", "row 1 of the data has '1,234' for pt"),
        ("pt;mass;tau21\n300,5;80;0,3\n1.300;80;0,3\n", "row 2 of the data has '1.300'"),
        ("pt,mass,tau21\n300,80,0.3\n300 GeV,80,0.3\n", "row 2 of the data has '300 GeV'"),
        ("pt,mass,tau21\n300,80,0.3\n300,8", "has 2 values"),
        ("pt,mass,pt\n300,80,0.3\n", "two columns called 'pt'"),
        ("Pt,PT,mass,tau21\n300,300,80,0.3\n", "could be Pt or PT"),
        ("300,80,0.3\n", "no header"),
        ("pt,mass,tau21\nMeV,MeV,\n300,80,0.3\n", "two rows that could be its header"),
        ("pt,mass,tau21,weight\n300,80,0.3,\n", "weight is missing"),
    ],
)
def test_ambiguous_csv_says_why(tmp_path, text, message):
    (tmp_path / "jets.csv").write_text(text)
    with pytest.raises(js.InputError, match=message):
        study(tmp_path / "jets.csv")


@pytest.mark.parametrize("form", ["fixed", "table", "compound", "columns"])
def test_hdf5(jets, expected, tmp_path, form):
    path, jets = tmp_path / "jets.h5", jets.assign(label=jets.label == 1)
    if form in ("fixed", "table"):
        jets.assign(note="text").to_hdf(path, key="frame", format=form, data_columns=["pt"])
    else:
        with h5py.File(path, "w") as file:
            file.update(
                {"jets": jets.to_records(index=False)}
                if form == "compound"
                else {k: x.to_numpy() for k, x in jets.items()}
            )
    assert_same_histograms(study(path), expected)


def test_numbers_and_booleans_as_strings_in_parquet(jets, expected, tmp_path):
    jets.assign(label=jets.label == 1).astype(str).to_parquet(tmp_path / "jets.parquet")
    assert_same_histograms(study(tmp_path / "jets.parquet"), expected)


@pytest.mark.parametrize(
    "entry",
    [
        ["a.root:T", "b.root:T"],
        "*.root:T",
        {"a.root": "T", "b.root": "T"},
        {"treename": "T", "files": ["a.root", "b.root"]},
        {
            "Files": {"a.root": "T", "b.root": {"object_path": "T", "steps": [[0, 5]]}},
            "Metadata": {"XSEC": "2.5", "skim": "False", "year": 2024},
        },
    ],
)
def test_each_of_coffeas_forms_of_fileset(tmp_path, entry):
    for name in "ab":
        (tmp_path / f"{name}.root").touch()
    (tmp_path / "set.json").write_text(
        "\ufeff" + json.dumps({"tt": entry}, indent="\t").replace("\n", "\r\n")
    )
    dataset = resolve(tmp_path / "set.json")["tt"]
    assert dataset.files == [
        File(str(tmp_path / "a.root"), "T"),
        File(str(tmp_path / "b.root"), "T", ((0, 5),) if "Metadata" in entry else None),
    ]
    assert (dataset.metadata.xsec, dataset.metadata.skim) == (
        (2.5, False) if "Metadata" in entry else (None, None)
    )


def test_a_dataset_given_twice_or_a_misplaced_key_is_refused(tmp_path):
    (tmp_path / "set.yaml").write_text("tt: [a.root]\ntt: [b.root]")
    with pytest.raises(js.InputError, match="'tt' is given twice"):
        resolve(tmp_path / "set.yaml")
    with pytest.raises(js.InputError, match="unknown key 'xsec'"):
        resolve({"tt": {"files": ["a.root"], "xsec": 1}})


def test_bare_files_are_grouped_by_folder_and_name(tmp_path):
    names = (
        "sig/out_1.root",
        "sig/out_2.root",
        "bkg/out_1.root",
        "mixed/w.root",
        "mixed/qcd_07.root",
    )
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    sizes = {
        name: len(dataset.files)
        for name, dataset in resolve([tmp_path / "sig", tmp_path / "mixed"]).items()
    }
    assert sizes == {"sig": 2, "qcd": 1, "w": 1}
    assert list(resolve(str(tmp_path / "*/out*.root"))) == ["bkg/out", "sig/out"]
