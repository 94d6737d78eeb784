"""The manual's `sh` and `python` blocks are run, in order, beside the files that they speak of.

A block that begins with `# name.ext` is written to that file. `text` blocks need a pool or hours.
"""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import jetsieve as js
from support import BOOSTED, branches, cli, write_tree

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
OWN_NAMES = {
    "event": "eventNumber",
    "genWeight": "weight",
    "Pileup_nPU": "mu",
    "Jet_nTracks": "jet_ntrk",
    "Jet_trueZ": "jet_truthZ",
}


def blocks(page):
    return re.findall(
        r"^```(sh|python|yaml)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL
    )


@pytest.fixture
def readers_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("jetsieve.analysis.publish._draw", lambda *_: {})
    shutil.copy(js.sample("ttbar"), tmp_path)
    write_tree(
        "ntuple.root",
        {
            OWN_NAMES.get(k, k.replace("Jet_", "jet_").replace("Track_", "trk_")): x
            for k, x in branches().items()
        },
    )
    write_tree("hh4b.root", branches(300, 600))
    write_tree("dijet.root", branches(600, 900))
    shutil.copy(js.sample("zprime_100"), "zprime.root")
    for name, (path,) in BOOSTED.items():
        write_tree(f"{name}.root", branches(0, 5000, path))
        write_tree(f"other_{name}.root", branches(5000, 10_000, path))


@pytest.mark.usefixtures("readers_folder")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page)], ids=lambda page: page.stem
)
def test_the_examples_run(page):
    for kind, text in blocks(page):
        if named := re.match(r"# (\w+\.\w+)\n", text):
            Path(named[1]).write_text(text)
        elif kind == "python":
            exec(text, {})
        else:
            for line in text.splitlines():
                command, _, target = line.partition(" > ")
                program, *arguments = shlex.split(command, comments=True)
                outcome = cli(*arguments)
                assert (program, outcome.exit_code) == ("jetsieve", 0), outcome.output
                if target:
                    Path(target).write_text(outcome.stdout)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    targets = re.findall(r'(?:\]\(|src=")([^)"#]+)', page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_demo_draws_the_main_figures_and_plot_all(tmp_path):
    assert cli("demo", "-o", tmp_path).exit_code == 0
    for job, main, every in (("pileup", 3, 20), ("decorrelation", 7, 15)):
        assert js.load_result(tmp_path / job).complete
        assert len(list((tmp_path / job).glob("figures/*.pdf"))) == main
        assert cli("plot", tmp_path / job, "--formats", "png").exit_code == 0
        assert len(list((tmp_path / job).glob("figures/*.png"))) == every
