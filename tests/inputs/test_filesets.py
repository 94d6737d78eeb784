"""Nothing that a fileset says is ignored, and bare paths are grouped as the manual says."""

import uuid

import pytest
from coffea.dataset_tools import DataGroupSpec, max_chunks

import jetsieve as js
from jetsieve.inputs import fileset
from jetsieve.inputs.fileset import Metadata, resolve
from support import TTBAR, branches, run, write_tree


def metadata(**given):
    return resolve({"tt": {"files": ["a.root"], "metadata": given}})["tt"].metadata


def file_with(**details):
    return resolve({"tt": {"files": {"a.root": details}}})["tt"].files[0]


def test_pocket_coffeas_sum_of_weights_normalises_a_skim(tmp_path):
    path = write_tree(tmp_path / "skim.root", branches(0, 60))
    given = {"isMC": "True", "xsec": "2400", "nevents": "240", "sum_genweights": "240.0"}
    result = run(js.PileupProcessor(device="cpu"), {"qcd": {"files": [path], "metadata": given}})
    assert result.histograms["events"]["qcd", "nominal", ::sum].value == pytest.approx(600)


@pytest.mark.parametrize(
    ("key", "value", "field", "expected"),
    [
        ("genEventSumw", 5, "sumw", 5),
        ("sumOfWeights", "5e3", "sumw", 5000),
        ("xsection", 2, "xsec", 2),
        ("xsec_pb", " 2.5 ", "xsec", 2.5),
        ("isMC", "False", "is_mc", False),
        ("isData", "True", "is_mc", False),
        ("is_data", False, "is_mc", True),
        ("isSkim", "True", "skim", True),
        ("Process", "QCD", "process", "QCD"),
    ],
)
def test_each_spelling_is_used(key, value, field, expected):
    found = metadata(**{key: value})
    assert getattr(found, field) == expected
    assert Metadata(**found.model_dump()) == found


def test_stored_metadata_opens_and_users_keep_their_own_keys():
    assert Metadata(xsec=2.0, sumw=None, skim=False).xsec == 2
    own = ["year", "era", "nevents", "sumw2", "genEventSumw2", "sum_signOf_genweights", "xsec_err"]
    own += ["sample", "dataset", "filename", "treename", "entrystart", "size", "das_names", "lumi"]
    assert metadata(**dict.fromkeys(own, 3)) == Metadata()
    assert metadata(xsec=2, XS="2.0", xsec_lo=1, kfactor=1, isMC=True, isData=False).xsec == 2


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"xsec": 1, "xsection": 2}, "'xsec' is 1 and 'xsection' is 2"),
        ({"xsec": 1, "XSEC": 2}, "conflict"),
        ({"sumw": 1, "sum_genweights": "2"}, "conflict"),
        ({"isMC": "True", "isData": "True"}, "conflict"),
        ({"xsec_fb": 1}, "The key is 'xsec', in pb"),
        ({"xsce": 1}, "The key is 'xsec'"),
        ({"sumwieghts": 1}, "The key is 'sumw'"),
        ({"sum_of_mc_weights": 1}, "The key is 'sumw'"),
        ({"proces": "QCD"}, "The key is 'process'"),
        ({"skimmed": True}, "The key is 'skim'"),
        ({"xsec": 1, "genFiltEff": 0.5}, "Multiply it into 'xsec'"),
        ({"xsec": True}, "must be a number"),
        ({"xsec": "2 fb"}, "must be a number"),
        ({"isMC": "perhaps"}, "true or false"),
    ],
)
def test_metadata_that_would_be_ignored_is_refused(given, message):
    with pytest.raises(js.InputError, match=f"dataset tt.*{message}"):
        metadata(**given)


def test_metadata_can_be_read_alone():
    assert fileset.read_metadata("tt", {"xs": 2, 2024: "year"}) == Metadata(xsec=2)


@pytest.mark.parametrize("form", [dict, DataGroupSpec, lambda x: dict(DataGroupSpec(x).root)])
def test_the_steps_of_coffeas_max_chunks_are_kept(form):
    steps = [[0, 50], [50, 100], [100, 1500]]
    details = {"object_path": "Events", "steps": steps, "num_entries": 1500, "uuid": "0"}
    given = {"tt": {"files": {TTBAR: details}, "metadata": {}}}
    for trial in (form(max_chunks(given, 2)), max_chunks(DataGroupSpec(given), 2)):
        dataset = resolve(trial)["tt"]
        assert dataset.files == [(TTBAR, "Events", ((0, 100),), 1500)]
        assert dataset.named


def test_steps_are_sorted_and_joined():
    assert file_with(steps=[[30, 40], [5, 5], [10, 20], [0, 10]]).steps == ((0, 20), (30, 40))
    assert file_with(steps=[[0, 0]], num_entries=0).steps == ()
    assert file_with(steps=None).steps is None


@pytest.mark.parametrize(
    ("details", "message"),
    [
        ({"steps": [[0, 10], [5, 20]]}, "overlap"),
        ({"steps": [[-1, 10]]}, "steps"),
        ({"steps": [[10, 5]]}, "ends before it starts"),
        ({"steps": [0, 10]}, "steps"),
        ({"steps": [[0, 10]], "num_entries": 5}, "after its 5 entries"),
        ({"step": [[0, 10]]}, "unknown setting 'step'"),
        ({"metadata": {"xsec": 1}}, "unknown setting 'metadata'"),
    ],
)
def test_a_files_entry_that_cannot_be_followed_is_refused(details, message):
    with pytest.raises(js.InputError, match=rf"a\.root of dataset tt.*{message}"):
        file_with(**details)


def test_two_trees_for_one_file_are_refused():
    with pytest.raises(js.InputError, match="two trees, A and B"):
        resolve({"tt": {"a.root:A": "B"}})


def grouped(folder, names, given=None):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()
    datasets = resolve([folder / name for name in given or names])
    return {name: len(dataset.files) for name, dataset in datasets.items()}


UUIDS = [f"tt/{uuid.UUID(int=k * 7**40)}.root" for k in range(1, 4)]
SAMPLES = [f"{letter}.root" for letter in "abcdefghijkl"]


@pytest.mark.parametrize(
    ("names", "given", "expected"),
    [
        (
            ["mc20.100001.wprime.root", "mc20.100002.dijet.root"],
            None,
            {"mc20.100001.wprime": 1, "mc20.100002.dijet": 1},
        ),
        (
            [f"{folder}/part{k}.parquet" for folder in ("sig", "qcd") for k in (0, 1)],
            ["sig", "qcd"],
            {"sig": 2, "qcd": 2},
        ),
        (["part0.parquet", "part1.parquet", "z1000.root"], None, {"part": 2, "z1000": 1}),
        (["tt/nano_1_skim.root", "tt/nano_2_skim.root"], ["tt"], {"tt": 2}),
        (["tt/0.root", "tt/1.root"], None, {"tt": 2}),
        (UUIDS, None, {"tt": 3}),
        (SAMPLES, None, {name[0]: 1 for name in SAMPLES}),
        (
            [f"DAOD.{task}._00000{k}.pool.root.1" for task in (71, 72) for k in (1, 2)],
            None,
            {"DAOD.71": 2, "DAOD.72": 2},
        ),
        (["both.root"], ["both.root:sig/t", "both.root:qcd/t"], {"both:sig.t": 1, "both:qcd.t": 1}),
    ],
)
def test_bare_paths_are_grouped_as_the_manual_says(tmp_path, names, given, expected):
    assert grouped(tmp_path, names, given) == expected


def test_grouped_datasets_are_not_named():
    assert not resolve(TTBAR)["ttbar"].named


def test_a_table_beside_its_copy_in_another_format_is_refused(tmp_path):
    with pytest.raises(js.InputError, match="differ only in their ending"):
        grouped(tmp_path, ["w/jets.csv", "w/jets.parquet"], ["w"])
