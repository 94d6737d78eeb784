"""The pile-up job, from files to histograms."""

import cProfile
import functools
import itertools
import os
import pstats
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import uproot

import jetsieve as js
from benchmarks import inputs, plain_script
from benchmarks.harness import seconds, versus, versus_time
from jetsieve.inputs.fileset import Metadata
from jetsieve.inputs.sources.opening import open_source
from jetsieve.processors.pileup_histograms import SCORE

run = functools.partial(js.run, progress=False)


def branches_of(processor, path):
    record = processor.resolve_file(open_source(path), "", Metadata())
    return list(dict.fromkeys(processor.all_branches(record)))


def read_only(path, branches, start=None, stop=None, tree="Events"):
    with uproot.open(path, array_cache=None) as file:
        for _ in file[tree].iterate(branches, step_size=25_000, entry_start=start, entry_stop=stop):
            pass


def profile(call):
    """A call's seconds in all, in reading branches, in making jets of them, and in the network."""
    profiler = cProfile.Profile()
    profiler.runcall(call)
    stats = pstats.Stats(profiler)
    spent = {(Path(file).name, name): row[3] for (file, _, name), row in stats.stats.items()}
    return (
        stats.total_tt,
        spent["root.py", "_read"] + spent["opening.py", "open_source"],
        spent["events.py", "read_jets"] + spent["tracks.py", "read_tracks"],
        spent["model.py", "estimate_each"],
    )


def command(*arguments, environment=None):
    return lambda: subprocess.run(
        [sys.executable, "-m", *map(str, arguments)],
        check=True,
        capture_output=True,
        env=environment,
    )


def rows():
    like_peer = js.PileupProcessor(
        "paper", mlpl=plain_script.GROUPS, llr=(), association=(), device="cpu"
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        large, medium, tiny = (
            inputs.event_file(folder / f"{n}.root", n) for n in (1_000_000, 100_000, 10)
        )
        found, expected = (
            plain_script.run(medium, SCORE.edges)[None],
            run(like_peer, medium).histograms["mlpl_4_all"],
        )
        cumulative = (
            np.cumsum(x.values()) for x in (found[True, :], expected[0, "nominal", "signal", :])
        )
        np.testing.assert_allclose(*cumulative, atol=200)

        tries = itertools.product((10_000, 25_000), (256, 1024))
        calls = (functools.partial(plain_script.run, medium, SCORE.edges, *x) for x in tries)
        peer = 100_000 / min(seconds(call, 0, False) for call in calls)
        ours = seconds(lambda: run(like_peer, large), 0)
        yield versus(
            "A million events, `paper`, two MLPLs",
            "events",
            1e6 / ours,
            "the plain script",
            peer,
        )
        total, *parts = profile(lambda: run(like_peer, large))
        yield [
            "Its time in reading branches, making jets and tracks of them, the network and "
            "the rest",
            ", ".join(f"{x / total:.0%}" for x in (*parts, total - sum(parts))),
        ]
        yield [
            "Its time for 10 times the events",
            f"{ours / seconds(lambda: run(like_peer, medium)):.1f} times",
        ]
        default = js.PileupProcessor(device="cpu")
        yield versus(
            "The same with all defaults",
            "events",
            1e6 / seconds(lambda: run(default, large), 0, False),
        )

        wide = inputs.wide_file(folder / "wide.root", 100_000)
        network = profile(lambda: run(like_peer, wide, chunk_size=5000))[-1]
        ours = seconds(lambda: run(like_peer, wide, chunk_size=5000), 0) - network
        theirs = seconds(functools.partial(read_only, wide, branches_of(like_peer, wide)), 0)
        yield versus_time(
            "1,800 branches, 20 chunks, network aside",
            ours,
            "uproot reading the columns once",
            theirs,
        )

        yield versus_time("`jetsieve --help`", seconds(command("jetsieve", "--help")))
        cold = os.environ | {"NUMBA_CACHE_DIR": str(folder / "kernels")}
        first = ["jetsieve", "run", "pileup", tiny, "--no-figures", "-o", folder / "first"]
        yield versus_time(
            "The first run of all, 10 events, without figures",
            seconds(command(*first, environment=cold), 1e-9, False),
        )
        theirs = seconds(command("benchmarks.plain_script", tiny), 0)
        for words, options in (("without figures", ["--no-figures"]), ("with figures", [])):
            ours = seconds(
                command(
                    "jetsieve", "run", "pileup", tiny, "--overwrite", "-o", folder / "out", *options
                ),
                0,
            )
            yield versus_time(
                f"`jetsieve run pileup`, 10 events, {words}",
                ours,
                "the plain script, which draws none",
                theirs,
            )
