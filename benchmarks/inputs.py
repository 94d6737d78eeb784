"""Inputs of any size, made from random numbers or by repeating the shipped samples."""

import functools
import os
import zlib
from pathlib import Path

import awkward as ak
import numpy as np
import uproot

import jetsieve as js
from jetsieve.kernels.jagged import join, offsets_from, record
from jetsieve.kernels.substructure import MULTIPLICITY, VARIABLES
from jetsieve.simulation.nanoaod import read_events, write_events

TTBAR = js.sample("ttbar")
PUBLIC = Path(os.environ.get("JETSIEVE_TEST_DATA", Path(__file__).parents[2] / "shared/data"))
_shipped_events = functools.cache(functools.partial(read_events, TTBAR))


def predictions(events, mean_jets, seed=0):
    """z and σ for about five jets from one vertex, among pile-up.

    σ says nothing about which jets agree, which is harder on our bounds than real events are.
    """
    rng = np.random.default_rng(seed)
    counts = rng.poisson(mean_jets, events)
    size = counts.sum()
    sigma = np.exp(rng.normal(0, 1.1, size))
    together = rng.random(size) < 5 / mean_jets
    vertex = np.where(
        together, np.repeat(rng.normal(0, 38, events), counts), rng.normal(0, 38, size)
    )
    return tuple(
        join(offsets_from(counts), x.astype("f4")) for x in (rng.normal(vertex, sigma), sigma)
    )


def jets(count, mean_tracks=12, seed=0):
    """Events of eight simulated jets, whose tracks are drawn anew to have the given mean number."""
    rng = np.random.default_rng(seed)
    real = ak.flatten(js.read(TTBAR).jets)
    real = real[(ak.num(real.tracks) > 0) & ak.all(abs(real.tracks.z) < 250, axis=1)]
    sizes, chosen = ak.num(real.tracks).to_numpy(), rng.integers(len(real), size=count)
    counts = rng.poisson(mean_tracks, count).clip(0, 40)
    owner = np.repeat(chosen, counts)
    index = offsets_from(sizes)[owner] + rng.integers(sizes[owner])
    tracks = {name: ak.flatten(real.tracks[name]).to_numpy()[index] for name in real.tracks.fields}
    columns = {name: real[name].to_numpy()[chosen] for name in ("pt", "eta")}
    columns["tracks"] = join(offsets_from(counts), record(tracks, len(index)))
    return join(np.append(np.arange(0, count, 8), count), record(columns, count))


def event_file(path, events):
    """A file in our simulation's layout, which repeats the shipped events in a run of its own."""
    sample = _shipped_events()
    sample = ak.with_field(sample, np.full(len(sample), zlib.crc32(os.fsencode(path)), "u4"), "run")
    batches = (
        sample[np.arange(start, min(start + 25_000, events)) % len(sample)]
        for start in range(0, events, 25_000)
    )
    write_events(Path(path), batches, "repeated events, for timing")
    return str(path)


def jet_file(path, events):
    """The same for the shipped QCD jets, each a little different, and with made-up constituents."""
    rng = np.random.default_rng(zlib.crc32(os.fsencode(path)))
    sample = read_events(js.sample("qcd"))

    def batch(size):
        some = ak.to_packed(sample[rng.integers(len(sample), size=size)])
        jets, per_event = ak.flatten(some.FatJet), ak.num(some.FatJet)
        for name in (*VARIABLES, "pt", "mass"):
            jets[name] = jets[name] * rng.normal(1, 0.02, len(jets)).astype("f4")
        sizes = ak.sum(some.FatJet.nConstituents, axis=1)
        eta, phi, log_pt = rng.normal(0, 0.4, (3, ak.sum(sizes)))
        # NanoAOD keeps ten bits of each.
        fields = {"pt": np.exp(2 + 3 * log_pt), "eta": eta, "phi": phi}
        parts = ak.zip({name: x.astype("f2").astype("f4") for name, x in fields.items()})
        some["FatJet"], some["Constituent"] = (
            ak.unflatten(jets, per_event),
            ak.unflatten(parts, sizes),
        )
        return some

    sizes = np.diff([*range(0, events, 25_000), events])
    write_events(Path(path), map(batch, sizes), "repeated events, for timing")
    return str(path)


def wide_file(path, events, branches=1800):
    """The same with as many other branches as a full NanoAOD has."""
    sample = read_events(TTBAR)
    sample = ak.to_packed(sample[np.arange(5000) % len(sample)])
    arrays = {name: sample[name] for name in sample.fields}
    arrays |= {f"HLT_Path{k}": ak.Array(np.zeros(len(sample), bool)) for k in range(branches)}
    with uproot.recreate(path, compression=uproot.ZSTD(5)) as file:
        tree = file.mktree("Events", {name: array.type.content for name, array in arrays.items()})
        for _ in range(events // len(sample)):
            tree.extend(arrays)
    return str(path)


def jet_table(count=None):
    """The shipped W and QCD jets, shuffled; or `count` of them, drawn again with a little noise."""
    processor = js.DecorrelationProcessor({}, keep=[*VARIABLES, MULTIPLICITY], save_columns=True)
    columns = js.run(processor, [js.sample("w"), js.sample("qcd")], progress=False).columns
    table = columns.select(["pt", "mass", "label", MULTIPLICITY, *VARIABLES]).to_pandas()
    if count is None:
        return table.sample(frac=1, random_state=0)
    table, rng = table.sample(count, replace=True, random_state=0), np.random.default_rng(0)
    noisy = {name: table[name] * rng.normal(1, 0.02, count).astype("f4") for name in VARIABLES}
    return table.assign(**noisy).reset_index(drop=True)
