"""What can be checked without a pool."""

import shlex
import subprocess

import pytest

from jetsieve.condor.collecting import collecting_script
from support import TTBAR, cli

HOSTILE = 'it\'s a "$(touch owned)" `x`,\nqueue'


def submit(tmp_path, *options):
    return cli("condor", "submit", "pileup", *options, "--dry-run", "-o", tmp_path / "out")


def test_users_text_is_in_no_submit_file_and_is_quoted_in_the_script(tmp_path):
    (path := tmp_path / f"{HOSTILE}.root").symlink_to(TTBAR)
    assert (
        submit(
            tmp_path,
            path,
            "--python",
            HOSTILE,
            "--transfer-inputs",
            "--job-entries",
            500,
            "--chunk-size",
            250,
        ).exit_code
        == 0
    )
    folder = tmp_path / "out/condor"
    assert len(list(folder.glob("job*.sub"))) == 3
    assert not any(
        "owned" in file.read_text() for file in (*folder.glob("*.sub"), folder / "run.dag")
    )
    assert f"python={HOSTILE}" in shlex.split((folder / "job.sh").read_text(), comments=True)
    assert "holds a batch already" in submit(tmp_path, path).stderr


@pytest.mark.parametrize(
    ("options", "lines"),
    [
        (
            ["--gpus", 1, "--image", "docker://a/b:1"],
            ["request_gpus = 1", "container_image = docker://a/b:1"],
        ),
        (["--site", "lxplus"], ["x509userproxy = proxy.pem", 'MY.SingularityImage = "/cvmfs/']),
        (["--site", "lpc"], ['MY.ApptainerImage = "/cvmfs/', "input0.root"]),
    ],
)
def test_sites_images_and_cards(tmp_path, options, lines):
    assert submit(tmp_path, TTBAR, *options).exit_code == 0
    assert all(line in (tmp_path / "out/condor/job00000.sub").read_text() for line in lines)


def test_an_image_cannot_carry_commands(tmp_path):
    assert "image" in submit(tmp_path, TTBAR, "--image", "a\nexecutable = b").stderr
    assert not (tmp_path / "out").exists()


def test_collecting_twice_keeps_the_new_result(tmp_path):
    batch = tmp_path / "condor"
    for folder in ("final", "logs"):
        (batch / folder).mkdir(parents=True)
    (tmp_path / "result.zip").write_text("old")
    (batch / "final/result.zip").write_text("new")
    for _ in range(2):
        script = collecting_script("final", ["result.zip"])
        subprocess.run(["sh", "-c", script, "sh", "0"], cwd=batch, check=True)
        assert (tmp_path / "result.zip").read_text() == "new"
