"""What every command does with its options."""

import logging
import os
import pty
import subprocess
import sys

import click
import pytest

from jetsieve.cli import main
from support import TTBAR, cli

PILEUP = "run", "pileup", TTBAR


def commands(group=main, path=()):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from commands(command, (*path, name))
        else:
            yield (*path, name), command


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ((*PILEUP, "--model", "paper", "--model=default"), "--model"),
        ((*PILEUP, "--trigger", "HLT_A", "--trigger", "HLT_B"), "--trigger"),
        ((*PILEUP, "--output", "other"), "-o/--output"),
        ((*PILEUP, "--config", "a.yaml", "--config", "b.yaml"), "--config"),
        ((*PILEUP, "--figures", "--no-figures"), "--figures/--no-figures"),
        ((*PILEUP, "--variations", "up=nothing", "--variations", "up=genWeight"), "'up'"),
        (("run", "decorrelation", TTBAR, "--scores", "d2=high", "--scores", "d2=low"), "'d2'"),
        (("run", "decorrelation", TTBAR, "--window", "60,100", "--window", "70,90"), "--window"),
        (("train", "taggers", TTBAR, "--pt-range", "300", "--pt-range", "400"), "--pt-range"),
    ],
)
def test_what_is_given_twice_is_refused(tmp_path, monkeypatch, arguments, named):
    monkeypatch.chdir(tmp_path)
    outcome = cli(*arguments, "-o", "out")
    assert outcome.exit_code == 1
    assert named in outcome.stderr
    assert "twice" in outcome.stderr
    assert not list(tmp_path.iterdir())


def test_no_command_takes_a_single_value_twice():
    checked = 0
    for path, command in commands():
        for option in command.params:
            if isinstance(option, click.Option) and not (
                option.is_flag or option.multiple or option.count
            ):
                outcome = cli(*path, option.opts[0], "1", option.opts[-1], "2")
                assert "is given twice" in outcome.stderr, (path, option.name)
                checked += 1
    assert checked > 100


@pytest.fixture
def talkative(monkeypatch):
    """`jetsieve inspect`, made to log at each level."""

    def inspect(*_):
        for level in ("debug", "info"):
            getattr(logging.getLogger("jetsieve.analysis"), level)(f"said at {level}")
        return "the answer"

    monkeypatch.setattr("jetsieve.analysis.inspection.inspect", inspect)


@pytest.mark.usefixtures("talkative")
@pytest.mark.parametrize(
    ("before", "after", "levels"),
    [
        (["-v"], [], ["info"]),
        ([], ["--verbose"], ["info"]),
        ([], ["-vv"], ["debug", "info"]),
        (["-v"], ["-v"], ["debug", "info"]),
        ([], [], []),
    ],
)
def test_verbose_logs_on_stderr_for_that_command_only(before, after, levels):
    outcome = cli(*before, "inspect", "x.root", *after)
    assert outcome.stdout == "the answer\n"
    assert [line.split()[-1] for line in outcome.stderr.splitlines()] == levels
    assert cli("inspect", "x.root").stderr == ""


def test_every_command_and_group_takes_verbose():
    for path, _ in commands():
        for place in range(len(path) + 1):
            assert cli(*path[:place], "-v", *path[place:], "--help").exit_code == 0


def test_on_a_terminal_a_log_line_takes_the_place_of_the_bar_which_is_drawn_below():
    code = (
        "import logging; from jetsieve.progress import logging_to_stderr, progress_bar\n"
        "with logging_to_stderr('INFO'), progress_bar('Chunks', 2):\n"
        "    logging.getLogger('jetsieve').info('a message')"
    )
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "TTY_COMPATIBLE": "1", "TTY_INTERACTIVE": "1"}
    subprocess.run([sys.executable, "-c", code], stderr=terminal, env=environment, check=True)
    os.close(terminal)
    before, after = os.read(screen, 100_000).decode().split("a message")
    os.close(screen)
    erase_line = "\x1b[2K"
    assert "Chunks" not in before.rpartition(erase_line)[2]
    assert "Chunks" in after
