"""Both jobs through each layout and container, beside the container's library only reading."""

import contextlib
import functools
import io
import tempfile
from pathlib import Path

import awkward as ak
import h5py
import numpy as np
import pandas as pd
import uproot
from coffea import processor as coffea
from coffea.nanoevents import BaseSchema

import jetsieve as js
from benchmarks import inputs
from benchmarks.harness import rounded, seconds, versus
from benchmarks.pileup_job import branches_of, read_only, run
from jetsieve.inputs.chunk import branch_of
from jetsieve.inputs.layout import load_layout
from jetsieve.simulation.nanoaod import read_events, write_events

PHYSLITE = inputs.PUBLIC / "atlas/PHYSLITE_example.root"


def _events(count):
    sample = read_events(inputs.TTBAR)
    return ak.to_packed(sample[np.arange(count) % len(sample)])


def _branches(events):
    return {f"{k}_{f}": events[k][f] for k in ("Jet", "Track") for f in events[k].fields}


def _ttree(path, count, processor):
    inputs.event_file(path, count)
    return functools.partial(read_only, path, branches_of(processor, path))


def _rntuple(path, count, processor):
    with uproot.recreate(path, compression=uproot.ZSTD(5)) as file:
        for start in range(0, count, 10_000):
            part = _branches(_events(min(count - start, 10_000)))
            file["Events"].extend(part) if start else file.mkrntuple("Events", part)
    return functools.partial(read_only, path, branches_of(processor, path))


def _parquet(path, count, processor):
    ak.to_parquet(ak.Array(_branches(_events(count))), path, extensionarray=False)
    return functools.partial(ak.from_parquet, path, columns=branches_of(processor, path))


def _pfnano(path, count, processor):
    events = _events(count)
    jets, tracks = events.Jet, events.Track
    owner = np.repeat(ak.flatten(ak.local_index(jets)), ak.flatten(jets.nTracks))
    links = {"jetIdx": ak.unflatten(owner, ak.num(tracks)), "pFCandsIdx": ak.local_index(tracks)}
    candidates = {name: tracks[name] for name in ("pt", "eta", "phi", "charge")}
    candidates |= {"dz": tracks.z0 / np.float32(10), "dzErr": tracks.z0Err / np.float32(10)}
    nano = {
        "genWeight": events.genWeight,
        "PV_z": 0 * events.genWeight,
        "Jet": jets[["pt", "eta", "phi"]],
        "PFCands": ak.zip(candidates),
        "JetPFCands": ak.values_astype(ak.zip(links), np.int32),
    }
    write_events(Path(path), [ak.Array(nano)], "repeated events, for timing")
    return functools.partial(read_only, path, branches_of(processor, path))


def _dumper(path, count, processor):
    events = js.read(inputs.TTBAR)
    jets, names = ak.flatten(events.jets), load_layout("dumper").tracks
    padded = ak.pad_none(jets.tracks, 40, clip=True)
    tracks = {
        c.branch[0][7:]: ak.fill_none(padded[k], 0).to_numpy().astype("f4")
        for k, c in names.items()
        if k in padded.fields
    }
    tracks["valid"], tracks["pt"] = tracks["pt"] > 0, 1e3 * tracks["pt"]
    sizes = ak.num(events.jets).to_numpy()[np.arange(count) % len(events)]
    rows = np.arange(sizes.sum()) % len(jets)
    own = {"pt": 1e3 * jets.pt.to_numpy(), "eta": jets.eta.to_numpy()}
    own = {k: x[rows] for k, x in own.items()} | {"eventNumber": np.repeat(range(count), sizes)}
    with h5py.File(path, "w") as file:
        file["jets"] = np.rec.fromarrays(list(own.values()), names=list(own))
        tracks = np.rec.fromarrays(list(tracks.values()), names=list(tracks))[rows]
        file.create_dataset(
            "tracks", data=tracks, compression="lzf", chunks=(1, 40) if count < 100 else (1000, 40)
        )

    def read():
        with h5py.File(path) as file:
            for start in range(0, len(rows), 50_000):
                file["jets"][start : start + 50_000], file["tracks"][start : start + 50_000]

    return read


def _write_root(table, path):
    with uproot.recreate(path, compression=uproot.ZSTD(5)) as file:
        file.mktree("jets", {name: table[name].to_numpy() for name in table})


def _write_hdf5(table, path):
    with h5py.File(path, "w") as file:
        file["jets"] = table.to_records(index=False)


EVENT_FILES = {
    "`simulation`, TTree": (_ttree, "root", None, "uproot"),
    "`simulation`, RNTuple": (_rntuple, "root", None, "uproot"),
    "`simulation`, Parquet": (_parquet, "parquet", None, "Awkward"),
    "`pfnano`, by cone": (_pfnano, "root", None, "uproot"),
    "`pfnano-links`": (_pfnano, "root", "pfnano-links", "uproot"),
    "`dumper`, HDF5": (_dumper, "h5", None, "h5py"),
}
TABLES = {
    "parquet": (pd.DataFrame.to_parquet, pd.read_parquet, "pandas"),
    "root": (_write_root, lambda path: uproot.open(path)["jets"].arrays(library="np"), "uproot"),
    "h5": (_write_hdf5, lambda path: h5py.File(path)["jets"][:], "h5py"),
    "csv": (functools.partial(pd.DataFrame.to_csv, index=False), pd.read_csv, "pandas"),
}


def _row(work, unit, size, small, large, library, reading):
    row = versus(work, unit, size / large, f"{library}, only reading", size / reading)
    return [row[0], f"{row[1]}; {rounded(1e3 * small)} ms", *row[2:]]


def _under_coffea(processor, path):
    runner = coffea.Runner(
        coffea.IterativeExecutor(status=False), schema=BaseSchema, chunksize=10_000
    )
    with contextlib.redirect_stdout(io.StringIO()):
        runner({"sample": [path]}, processor, treename="Events")


def rows(events=60_000, jets=500_000):
    with tempfile.TemporaryDirectory() as folder:
        for k, (work, (write, suffix, layout, library)) in enumerate(EVENT_FILES.items()):
            processor = js.PileupProcessor(layout=layout, device="cpu")
            small, large = (f"{folder}/{k}_{n}.{suffix}" for n in (10, events))
            write(small, 10, processor)
            reading = seconds(write(large, events, processor), 0)
            ways = {work: run} | ({f"{work}, in a coffea `Runner`": _under_coffea} if not k else {})
            for words, way in ways.items():
                times = (seconds(functools.partial(way, processor, x), 0) for x in (small, large))
                yield _row(f"Pile-up: {words}", "events", events, *times, library, reading)

        processor = js.PileupProcessor(device="cpu")
        if PHYSLITE.exists():
            path = str(PHYSLITE)
            read = functools.partial(
                read_only,
                path,
                [branch_of(x) for x in branches_of(processor, path)],
                tree="CollectionTree",
            )
            ours, size = seconds(functools.partial(run, processor, path), 0), len(js.read(path))
            work = f"Pile-up: `physlite`, a real file of {size} events"
            yield versus(
                work, "events", size / ours, "uproot, only reading", size / seconds(read, 0)
            )

        table, processor = inputs.jet_table(jets), js.DecorrelationProcessor(device="cpu")
        for suffix, (write, read, library) in TABLES.items():
            small, large = (f"{folder}/table_{n}.{suffix}" for n in (10, jets))
            write(table[:10], small)
            write(table, large)
            times = (seconds(functools.partial(run, processor, x), 0) for x in (small, large))
            reading = seconds(functools.partial(read, large), 0)
            yield _row(f"Decorrelation: `table`, .{suffix}", "jets", jets, *times, library, reading)

        scored = table[["pt", "mass", "label", "tau21"]].sample(
            4_000_000, replace=True, random_state=0
        )
        scored["tau21"] *= np.random.default_rng(0).normal(1, 0.02, len(scored)).astype("f4")
        scored.to_parquet(path := f"{folder}/scored.parquet", index=False)
        processor = js.DecorrelationProcessor(
            {"flat": js.taggers.Flat("tau21").fit(table)}, device="cpu"
        )
        ours = len(scored) / seconds(functools.partial(run, processor, path), 0)
        theirs = len(scored) / seconds(
            functools.partial(pd.read_parquet, path, use_threads=False), 0
        )
        yield versus(
            "One `flat` map, 4 million jets, .parquet", "jets", ours, "pandas, only reading", theirs
        )
