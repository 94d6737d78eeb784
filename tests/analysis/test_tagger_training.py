"""`train taggers`: its folder, and its settings."""

import inspect
import shutil

import numpy as np
import pandas as pd
import pytest

import jetsieve as js
from support import cli


def make_jets(seed=0, count=3000):
    rng = np.random.default_rng(seed)
    label = rng.integers(0, 2, count)
    shapes = {name: rng.beta(5 - 2 * label, 4) for name in ("tau21", "d2", "c2", "flat")}
    kinematics = {"pt": rng.uniform(200, 1000, count), "mass": rng.uniform(50, 300, count)}
    return pd.DataFrame(shapes | kinematics | {"eta": rng.uniform(-2, 2, count), "label": label})


@pytest.fixture
def jets(tmp_path):
    make_jets().to_parquet(tmp_path / "jets.parquet")
    return tmp_path / "jets.parquet"


@pytest.fixture
def train(jets, tmp_path, monkeypatch):
    """The command, with figures that are quick to draw."""

    def save_figure(draw, paths):
        for path in paths:
            path.parent.mkdir(exist_ok=True)
            path.write_text("ours")

    monkeypatch.setattr("jetsieve.analysis.figures.style.save_figure", save_figure)
    return lambda *options: cli("train", "taggers", jets, *options, "-o", tmp_path / "taggers")


@pytest.fixture
def folder(train, tmp_path):
    assert train("--methods", "ddt").exit_code == 0
    return tmp_path / "taggers"


def contents(folder):
    """The files that a user sees."""
    files = {str(path.relative_to(folder)): path for path in folder.rglob("*") if path.is_file()}
    return {name: path.read_bytes() for name, path in files.items() if not name.startswith(".")}


OTHERS = "--methods", "flat,adaboost", "--variable", "d2", "--features", "d2,c2", "--n-trees", 2
OTHER_FILES = {
    *(f"{name}.safetensors" for name in ("d2", "flat", "adaboost")),
    *(f"figures/{name}.png" for name in ("flat", "adaboost")),
}


def test_overwrite_leaves_only_the_new_taggers_and_the_users_own_files(train, folder):
    before = contents(folder)
    js.taggers.DDT(variable="c2").fit(make_jets()).save(folder / "mine.safetensors")
    js.taggers.Variable(variable="c2").fit(make_jets()).save(folder / "c2.safetensors")
    shutil.copy(folder / "ddt.safetensors", folder / "ddt_monday.safetensors")
    for name in ("other.safetensors", "notes.txt", "figures/mine.png", "figures/tau21.png"):
        (folder / name).write_text("the user's")
    users = {name: data for name, data in contents(folder).items() if name not in before}

    assert train(*OTHERS, "--pt-range", "300,900", "--overwrite").exit_code == 0
    after = contents(folder)
    assert after.keys() == OTHER_FILES | users.keys()
    assert {name: after[name] for name in users} == users
    assert js.taggers.load(folder / "flat.safetensors").settings.pt_range == (300, 900)
    assert not [path for path in folder.glob(".*") if path.is_dir()]


@pytest.mark.parametrize("name", ["flat.safetensors", "figures/flat.png"])
@pytest.mark.parametrize("overwrite", [(), ("--overwrite",)])
def test_a_users_file_of_a_name_that_we_need_is_not_replaced(train, folder, name, overwrite):
    js.taggers.Flat("c2").fit(make_jets()).save(folder / name)
    before = contents(folder)
    outcome = train(*OTHERS, *overwrite)
    assert name in outcome.stderr
    assert "Move it away" in outcome.stderr
    assert contents(folder) == before


def interrupt(*_, **__):
    raise KeyboardInterrupt


def test_an_interrupted_overwrite_keeps_the_old_taggers_and_resumes(train, folder, monkeypatch):
    before = contents(folder)
    with monkeypatch.context() as patch:
        patch.setattr(js.taggers.AdaBoost, "fit", interrupt)
        assert train(*OTHERS, "--overwrite").exit_code == 130
    assert contents(folder) == before

    monkeypatch.setattr(js.taggers.Flat, "fit", interrupt)
    with monkeypatch.context() as patch:
        patch.setattr("shutil.copyfile", interrupt)
        assert train(*OTHERS, "--overwrite").exit_code == 130
    monkeypatch.setattr(js.taggers.AdaBoost, "fit", interrupt)
    assert train(*OTHERS, "--overwrite").exit_code == 0
    assert contents(folder).keys() == OTHER_FILES


def test_what_an_interrupted_overwrite_fitted_otherwise_is_not_used(train, folder, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(js.taggers.AdaBoost, "fit", interrupt)
        assert train(*OTHERS, "--overwrite").exit_code == 130
    assert train("--methods", "flat", "--variable", "c2", "--overwrite").exit_code == 0
    taggers = js.taggers.load_folder(folder)
    assert taggers.keys() == {"c2", "flat"}
    assert "c2" in taggers["flat"].inputs


def test_a_method_can_be_added_for_the_same_jets(train, folder):
    before = contents(folder)
    assert train(*OTHERS).exit_code == 0
    after = contents(folder)
    assert after.keys() == OTHER_FILES | before.keys()
    assert {name: after[name] for name in before} == before


@pytest.mark.parametrize(
    ("seed", "options"), [(1, ()), (0, ("--mass-range", "40,300")), (0, ("--max-eta", 2.4))]
)
def test_a_method_cannot_be_added_for_other_jets(train, folder, jets, seed, options):
    make_jets(seed).to_parquet(jets)
    before = contents(folder)
    assert "other jets" in train(*OTHERS, *options).stderr
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"lambdas": [1]}, "--lambdas .* for ann"),
        ({"alphas": [1]}, "--alphas .* for uboost"),
        ({"epochs": 1}, "--epochs"),
        ({"seed": 0}, "--seed"),
        ({"n_trees": 1}, "--n-trees"),
        ({"features": ["d2"]}, "--features"),
        ({"methods": ["d2"], "variable": "c2"}, "--variable"),
        ({"methods": ["d2"], "side": "high"}, "--side"),
        ({"methods": ["flat_shapes"], "variable": "c2"}, "--variable"),
        ({"methods": ["flat"], "variable": "c2", "epochs": 1}, "flat fits no network"),
        ({"methods": ["flat"], "variable": "c2", "options": {"flat": {"epochs": 1}}}, "'epochs'"),
        ({"methods": ["d2"], "options": {"d2": {"n_trees": 1}}}, "'n_trees'"),
        ({"variable": "c2", "options": {"ddt": {"variable": "d2"}}}, "options of ddt set it too"),
        ({"options": {"knn": {"efficiency": 0.1}}}, "options for knn"),
        ({"variations": {"up": "c2"}}, "variations"),
        ({"save_columns": True}, "save_columns"),
        ({"methods": ["flat"], "variable": "flat"}, "would be called flat"),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(jets, settings, message):
    with pytest.raises(js.InputError, match=message):
        js.train_taggers(jets, progress=False, **{"methods": ["ddt"]} | settings)


def test_each_setting_reaches_the_methods_that_it_is_for():
    from jetsieve.analysis.tagger_training import TaggerStudy

    study = TaggerStudy(
        methods=["ddt", "d2", "ann", "uboost", "flat", "flat_count"],
        variable="d2",
        side="high",
        features=["c2"],
        lambdas=[1, 10],
        alphas=[0.1],
        epochs=3,
        n_trees=4,
        options={"flat": {"mass_range": (60, 200)}},
    )
    taggers = dict(study.taggers(set()))
    scans = {"ann_lambda1", "uboost_alpha0.1"}
    assert taggers.keys() == {*study.methods, *scans}
    assert taggers["d2"].signal_side == taggers["ddt"].signal_side == "high"
    ann, uboost = taggers["ann_lambda1"].settings, taggers["uboost_alpha0.1"].settings
    assert (ann.strength, ann.epochs, ann.inputs) == (1, 3, ("c2",))
    assert (uboost.alpha, uboost.n_trees, uboost.inputs) == (0.1, 4, ("c2",))
    assert taggers["flat"].inputs == ("d2", "mass", "pt")
    assert taggers["flat"].settings.mass_range == (60, 200)
    assert "n_constituents" in taggers["flat_count"].inputs
    assert taggers["flat_count"].base.settings.epochs == 3


def test_help_shows_the_settings():
    assert {"methods", "pt_range"} <= inspect.signature(js.train_taggers).parameters.keys()
