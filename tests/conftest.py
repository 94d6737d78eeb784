import os
from pathlib import Path

import hypothesis
import matplotlib
import pytest

import jetsieve as js
from jetsieve.kernels.device import get_device
from jetsieve.kernels.substructure import MULTIPLICITY, VARIABLES
from support import BOOSTED, TTBAR

matplotlib.use("agg")
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and get_device("auto").name == "cpu":
        pytest.skip("needs a GPU")
    if item.get_closest_marker("slow") and not os.environ.get("CI"):
        pytest.skip("is slow: set CI=true")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """CI has everything but a GPU, so any other skip there hides a test."""
    report = yield
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("gpu"):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session")
def data():
    """The folder of public CMS and ATLAS test files."""
    folder = Path(os.environ.get("JETSIEVE_TEST_DATA", Path(__file__).parents[2] / "shared/data"))
    if not folder.is_dir():
        pytest.skip(f"the public test files are not in {folder}; set JETSIEVE_TEST_DATA")
    return folder.resolve()


@pytest.fixture(scope="session")
def events():
    return js.read(TTBAR)


@pytest.fixture(scope="session")
def result():
    processor = js.PileupProcessor(save_columns=True, device="cpu")
    return js.run(processor, {"ttbar": [TTBAR]}, progress=False)


@pytest.fixture(scope="session")
def table():
    """The shipped W and QCD jets as a shuffled DataFrame, with their generator weights."""
    processor = js.DecorrelationProcessor({}, keep=[*VARIABLES, MULTIPLICITY], save_columns=True)
    columns = js.run(processor, BOOSTED, progress=False).columns
    frame = columns.drop_columns(["dataset", "file", "entry", "jet"]).to_pandas()
    return frame.sample(frac=1, random_state=0).reset_index(drop=True)


@pytest.fixture(scope="session")
def study():
    """The shipped taggers on the shipped jets."""
    return js.run(
        js.DecorrelationProcessor(save_columns=True, device="cpu"), BOOSTED, progress=False
    )


@pytest.fixture(autouse=True)
def _quick_retries(monkeypatch):
    monkeypatch.setattr("jetsieve.execution.opening.FIRST_WAIT", 0.001)
