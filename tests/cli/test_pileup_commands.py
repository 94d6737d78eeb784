import json
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

import jetsieve as js
from support import TTBAR, assert_same_histograms, branches, cli, write_tree


def test_a_run_writes_its_folder_and_plot_redraws_it(tmp_path):
    out = tmp_path / "out"
    options = "--mlpl", "4,6", "--mlpl", "3,all", "--save-columns", "--no-figures"
    assert cli("run", "pileup", TTBAR, *options, "-o", out).exit_code == 0
    summary = json.loads((out / "summary.json").read_text())
    assert (summary["events_read"], summary["complete"]) == (1500, True)
    efficiencies = [p["efficiency"] for p in summary["discriminants"]["mlpl_4_6"]["working_points"]]
    assert efficiencies == [0.8, 0.9, 0.95, 0.97, 0.98, 0.99]
    table = pq.read_table(out / "columns")
    assert {
        "event",
        "file",
        "entry",
        "jet_pt",
        "jet_z",
        "jet_sigma",
        "mlpl_4_6",
        "mlpl_3_all",
        "llr_4_all",
    } <= set(table.column_names)
    assert len(table) == 1500
    expected = js.run(js.PileupProcessor(mlpl=[(4, 6), (3, None)]), TTBAR, progress=False)
    assert_same_histograms(js.load_result(out), expected)

    assert cli("plot", out, "--label", "My $cut$ <b>", "--formats", "svg").exit_code == 0
    assert "My $cut$" in (out / "figures/roc.svg").read_text()
    assert (
        (out / "report.html").read_text().count("data:image/png")
        == len(list(out.glob("figures/*.png")))
        >= 13
    )


def test_settings_come_from_a_file_and_options_win(tmp_path):
    config = tmp_path / "settings.yaml"
    config.write_text('\ufeffMin-PT: "30"\r\nmlpl: 2,all\r\nmax_eta: 1\r\nfigures: "no"\r\n')
    assert (
        cli(
            "run", "pileup", TTBAR, "--config", config, "--max-eta", 2, "-o", tmp_path / "out"
        ).exit_code
        == 0
    )
    settings = js.load_result(tmp_path / "out").settings
    assert (settings["min_pt"], settings["max_eta"], settings["mlpl"]) == (30, 2, [[2, None]])
    config.write_text("minpt: 30")
    assert "'minpt'" in cli("run", "pileup", TTBAR, "--config", config, "-o", tmp_path / "x").stderr


def without(name):
    return {key: array for key, array in branches().items() if not key.startswith(name)}


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        (None, (), "does not exist"),
        (lambda: without("Track_eta"), (), "no branch Track_eta"),
        (lambda: without("Track"), (), "has no tracks"),
        (branches, ("--mlpl", "5,4"), "n must be at least 1 and at most m"),
        (branches, ("--model", "best"), "no model best"),
        (branches, ("--chunk-size", "0"), "chunk_size"),
    ],
)
def test_bad_input_gives_one_message_and_writes_nothing(tmp_path, arrays, options, message):
    path = write_tree(tmp_path / "in.root", arrays()) if arrays else tmp_path / "in.root"
    outcome = cli("run", "pileup", path, *options, "-o", tmp_path / "out")
    assert outcome.exit_code == 1
    assert message in outcome.stderr
    assert len(outcome.stderr.strip().splitlines()) == 1
    assert not (tmp_path / "out").exists()


def test_help_imports_nothing_heavy():
    code = (
        "import sys; from jetsieve.cli import main;main(['-h'], standalone_mode=False); "
        "print('numpy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("False\n")
