"""Files that a release has written must keep opening, and giving the same numbers.

Never rewrite a file in `stored/`: add one for each new format version.
"""

import json
from pathlib import Path

import awkward as ak
import numpy as np
import pytest

import jetsieve as js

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
