"""A damaged model file is refused, and a whole one of any format opens."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import jetsieve as js
from jetsieve.models import storage
from jetsieve.models.exchange.export import load_any

VERSION_1 = Path(__file__).parents[1] / "stored/version_1"


def zeroed(content, start, size=4096):
    return content[:start] + bytes(len(content[start : start + size])) + content[start + size :]


@pytest.mark.parametrize("name", ["default", "adaboost", "flat", "knn"])
def test_any_block_of_zeros_is_refused(tmp_path, name):
    load_any(name).save(tmp_path / "whole")
    content = (tmp_path / "whole").read_bytes()
    for start in np.linspace(len(content) - 4096, 0, 12).astype(int):
        (tmp_path / "damaged").write_bytes(zeroed(content, start))
        with pytest.raises(js.InputError, match=r"is damaged|not a whole"):
            load_any(tmp_path / "damaged")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'max_tracks\\": 40', b'max_tracks\\": 10'),
        (b'version\\": 2', b'version\\": 1'),
        (b"checksum", b"checksun"),
        (b'"F32"', b'"I32"'),
    ],
)
def test_a_changed_description_is_refused(tmp_path, old, new):
    js.load_model().save(tmp_path / "m")
    (tmp_path / "m").write_bytes((tmp_path / "m").read_bytes().replace(old, new, 1))
    with pytest.raises(js.InputError, match="checksum"):
        js.load_model(tmp_path / "m")


@pytest.mark.parametrize("name", ["uboost", "flat", "knn"])
def test_format_1_shows_a_block_of_zeros_too(tmp_path, name):
    content = (VERSION_1 / f"taggers/{name}.safetensors").read_bytes()
    (tmp_path / "t").write_bytes(zeroed(content, len(content) - 4500))
    with pytest.raises(js.InputError, match="all zeros"):
        js.taggers.load(tmp_path / "t")


def test_imported_weights_of_format_1_may_be_zero(tmp_path):
    about, arrays = storage.load(VERSION_1 / "paper.safetensors")
    about["training"], arrays["unused"] = {"imported_from": "x.json"}, np.zeros(2000, "f4")
    safetensors.numpy.save_file(arrays, tmp_path / "m", {"jetsieve": json.dumps(about)})
    js.load_model(tmp_path / "m")


@pytest.mark.parametrize("path", sorted(VERSION_1.rglob("*.safetensors")), ids=lambda x: x.stem)
def test_format_1_opens_whole_and_saves_as_format_2(tmp_path, path):
    old = load_any(path)
    old.save(tmp_path / "new")
    new = load_any(tmp_path / "new")
    assert storage.load(tmp_path / "new")[0]["format_version"] == 2
    assert (new.digest, new.training) == (old.digest, storage.load(path)[0]["training"])


def test_the_shipped_models_have_checksums():
    for path in storage.SHIPPED.rglob("*.safetensors"):
        assert "checksum" in storage.load(path)[0]
