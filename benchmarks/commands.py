"""Each further command, on a small and on a large input, from the shell and from Python."""

import functools
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import jetsieve as js
from benchmarks import inputs
from benchmarks.harness import rounded, seconds

TRIGGER = {"signal": "a", "input_rate": 1e5, "cut": "llr_4_all>=1 & 2c40", "thresholds": "30"}


def _shell(*arguments):
    command = [sys.executable, "-m", "jetsieve", *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True)


def _flags(settings):
    return [x for name, value in settings.items() for x in (f"--{name.replace('_', '-')}", value)]


def _work(folder, events):
    """Yield what is done, the command's arguments without its output, and the Python call."""
    files = [inputs.event_file(folder / f"{name}.root", events // 2) for name in "ab"]
    run = functools.partial(js.run, progress=False)
    stored = [folder / name for name in ("both", "a", "b")]
    for own, path in zip((files, files[:1], files[1:]), stored, strict=True):
        run(js.PileupProcessor(save_columns=True), own, output=path, figures=False)
    js.export_friends(js.load_result(stored[0]), folder / "friends")
    qcd = inputs.jet_file(folder / "qcd.root", events)
    flat = {"methods": "flat", "variable": "d2", "side": "low", "folds": 5}

    yield "`inspect`", None, lambda _: js.inspect(files[0])
    yield (
        "`run pileup` with rates, a cut and a threshold",
        ("run", "pileup", *files, *_flags(TRIGGER)),
        lambda out: run(js.PileupProcessor(**TRIGGER), files, output=out),
    )
    friends = {"friends": str(folder / "friends")}
    yield (
        "`run pileup` with friends",
        ("run", "pileup", *files, *_flags(friends)),
        lambda out: run(js.PileupProcessor(**friends), files, output=out),
    )
    yield (
        "`run decorrelation`",
        ("run", "decorrelation", qcd),
        lambda out: run(js.DecorrelationProcessor(), qcd, output=out),
    )
    yield (
        "`train taggers`, a map in five folds",
        ("train", "taggers", qcd, *_flags(flat)),
        lambda out: js.train_taggers(qcd, out, progress=False, **flat),
    )
    yield "`compare`", ("compare", *stored[1:]), lambda out: js.compare(stored[1:], out)
    yield (
        "`export`",
        ("export", stored[0]),
        lambda out: js.export_root(js.load_result(stored[0]), out),
    )
    yield (
        "`export --format friend`",
        ("export", stored[0], "--format", "friend"),
        lambda out: js.export_friends(js.load_result(stored[0]), out),
    )


def _times(events):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        outputs = (folder / f"out{k}" / "new" for k in range(999))
        for words, arguments, call in _work(folder, events):
            in_python = seconds(lambda call=call: call(next(outputs)), 0, warm_up=events < 1000)
            arguments = (
                (*arguments, "-o", next(outputs)) if arguments else ("inspect", folder / "a.root")
            )
            yield words, seconds(functools.partial(_shell, *arguments), 0, False), in_python
            for path in folder.glob("out*"):
                shutil.rmtree(path)


def rows():
    for (words, *small), (_, *large) in zip(list(_times(500)), _times(300_000), strict=True):
        shell, python = (f"{rounded(a)}; {rounded(b)} s" for a, b in zip(small, large, strict=True))
        yield [words, shell, "the same from Python", python]
