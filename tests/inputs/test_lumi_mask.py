"""A golden JSON file certifies the union of its ranges."""

import pickle

import numpy as np
import pytest

import jetsieve as js
from jetsieve.inputs.lumi_mask import LumiMask


def mask_of(folder, text):
    (folder / "golden.json").write_text(text)
    return LumiMask(folder / "golden.json")


@pytest.mark.parametrize(
    "text",
    [
        '{"7": [[21, 30], [1, 10]]}',
        '{"7": [[1, 10], [2, 3], [21, 25], [24, 30]]}',
        '{"7": [[1, 10]], "9": [], "7": [[21, 30]]}',
        '\ufeff{"7": [[1, 5], [6, 10],\r\n [21, 30]]}',
    ],
)
def test_any_order_overlap_or_repeat_gives_the_union(tmp_path, text):
    mask = pickle.loads(pickle.dumps(mask_of(tmp_path, text)))
    run, block = np.repeat([6, 7, 9], 40).astype("u4"), np.tile(np.arange(40), 3)
    passes = mask.passes(run, block)
    assert block[passes].tolist() == [*range(1, 11), *range(21, 31)]
    assert set(run[passes]) == set(run[mask.has_run(run)]) == {7}
    assert mask.digest == mask_of(tmp_path, '{"7": [[1, 10], [21, 30]]}').digest
    assert mask.digest != mask_of(tmp_path, '{"7": [[1, 10], [21, 31]]}').digest


def test_a_range_does_not_reach_into_the_next_run(tmp_path):
    mask = mask_of(tmp_path, '{"1": [[5, 4294967295]], "2": [[3, 3]]}')
    assert mask.passes(np.array([1, 2, 2]), np.array([9, 1, 3])).tolist() == [True, False, True]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "{}",
        "[1]",
        '{"7": []}',
        '{"7": [1, 10]}',
        '{"7": [[10, 1]]}',
        '{"7": [[-1, 1]]}',
        '{"7": [[1.5, 2]]}',
        '{"7": [[1, 2, 3]]}',
        '{"run7": [[1, 2]]}',
        '{"7": [[1, 2]]',
    ],
)
def test_a_malformed_or_empty_file_is_refused(tmp_path, text):
    with pytest.raises(js.InputError, match=r"golden\.json"):
        mask_of(tmp_path, text)
