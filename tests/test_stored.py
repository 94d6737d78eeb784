"""Files that a release has written must keep opening, and giving the same numbers.

Never rewrite a file in `stored/`: add one for each new format version.
"""

import json
import re
import shutil
import zipfile
from pathlib import Path

import awkward as ak
import hist
import numpy as np
import pytest
import uhi.io.zip

import jetsieve as js
from support import cli

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize("folder", sorted(STORED.iterdir()), ids=lambda path: path.name)
def test_they_give_what_they_gave(folder):
    record = json.loads((folder / "expected.json").read_text())
    for name, z in record["z"].items():
        prediction = js.load_model(folder / f"{name}.safetensors").predict(ak.Array(record["jets"]))
        np.testing.assert_allclose(ak.flatten(prediction.z), z, atol=1e-3)
    for name, tagger in js.taggers.load_folder(folder / "taggers").items():
        np.testing.assert_allclose(
            tagger.predict(record["table"]), record["scores"][name], atol=1e-4
        )
    for job, (events, path, value) in record["results"].items():
        found = js.summarise(js.load_result(folder / f"{job}.zip"))
        assert found["events_read"] == events
        for key in path:
            found = found[key]
        assert found == pytest.approx(value)


@pytest.mark.parametrize("name", ["pileup.zip", "decorrelation.zip", "part_a/result.zip"])
def test_format_1_opens_with_every_bin_of_every_histogram(name):
    path = STORED / "version_1" / name
    result = js.load_result(path)
    with zipfile.ZipFile(path) as archive:
        names = json.loads(archive.read("jetsieve.json"))["histograms"]
        for number, histogram in enumerate(names):
            stored = hist.Hist(uhi.io.zip.read(archive, f"histogram_{number}"))
            found = result.histograms[histogram]
            assert [list(axis) for axis in found.axes] == [list(axis) for axis in stored.axes]
            for dataset, scale in result.scales.items():
                own, expected = (x[dataset, ...].view(flow=True) for x in (found, stored))
                np.testing.assert_allclose(own.value, scale * expected.value)
                np.testing.assert_allclose(own.variance, scale**2 * expected.variance)


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_format_1_as_uhi_before_1_2_wrote_it(tmp_path):
    path = STORED / "version_1/pileup.zip"
    with zipfile.ZipFile(path) as new, zipfile.ZipFile(tmp_path / "old.zip", "w") as old:
        for name in new.namelist():
            content = new.read(name)
            if name.endswith(".json"):
                content = re.sub(rb"_axis_\d+_", b"_axis_", content)
            old.writestr(re.sub(r"_axis_\d+_", "_axis_", name), content)
        assert len(set(old.namelist())) < len(new.namelist())
    found, expected = (js.load_result(x).histograms for x in (tmp_path / "old.zip", path))
    assert all(found[name] == expected[name] for name in expected)


def test_format_1_merges_with_its_columns_and_variations(tmp_path):
    parts = [STORED / "version_1" / name for name in ("part_a", "part_b")]
    assert cli("merge", *parts, "--no-figures", "-o", tmp_path).exit_code == 0
    merged = js.load_result(tmp_path)
    totals = merged.histograms["events"].project("dataset", "variation").values()
    np.testing.assert_allclose(totals, [[60, 90], [3, 4.5]])
    assert sorted(merged.columns["event"].to_pylist()) == list(range(1, 61))
    assert merged.columns["weight"].to_numpy().sum() == pytest.approx(63)


@pytest.mark.parametrize("job", ["pileup", "decorrelation"])
def test_format_1_is_drawn(tmp_path, job):
    shutil.copy(STORED / "version_1" / f"{job}.zip", tmp_path / "result.zip")
    assert cli("plot", tmp_path, "--formats", "png").exit_code == 0
    assert (tmp_path / "figures/roc.png").exists()
