"""Every CUDA kernel, and both jobs whole, on small inputs and on either device.

As a script, this runs them in numba's simulator, which must be chosen before numba is imported.
"""

import pickle
import sys
import tempfile
import warnings
from pathlib import Path

import awkward as ak
import numpy as np

import jetsieve as js
from jetsieve.inputs.layout import load_layout
from jetsieve.kernels.binning import bin_index
from jetsieve.kernels.counts import now
from jetsieve.kernels.device import count, get_device, gpu_of, to_host, total
from jetsieve.kernels.interpolation import along_rows, piecewise_linear, trilinear
from jetsieve.kernels.jagged import Lists, Spread, compact, offsets_from
from jetsieve.kernels.llr import log_odds
from jetsieve.kernels.mlpl import best_groups
from jetsieve.kernels.neighbours import Neighbours
from jetsieve.kernels.reductions import count_equal
from jetsieve.kernels.score_bins import score_bin
from jetsieve.kernels.sparse_histogram import SparseHistogram
from jetsieve.kernels.substructure import substructure
from jetsieve.kernels.tracks import baselines, find_seeds, keep_highest
from jetsieve.models.protocols import Estimate
from support import BOOSTED, TTBAR, branches, filled_bins, random_network, run, write_tree


def array_code(move, rng, scale):
    special = [0, -0.0, 0.5, 1.5, -2.5, np.nan, np.inf, -np.inf, 1e30, 2.0**52 + 1]
    values = np.append(special, rng.normal(0, 9, 30 * scale))
    x, y, k = (
        move(values.astype("f4")),
        move(values[::-1].copy()),
        move(rng.integers(-9, 9, len(values))),
    )
    _, kept = compact(x > y)
    found = [
        *(f(x) for f in (np.rint, np.exp, np.log, np.sqrt, np.isfinite, np.isnan, abs)),
        *(f(x, y) for f in (np.maximum, np.minimum, np.divide, np.not_equal, np.arctan2)),
        np.arcsinh(x),
        *(np.rint(y), x * 3, x + k, k // 4, k / 4, np.clip(x, -1, 1), np.where(k > 0, x, np.nan)),
        *(np.diff(k), np.stack([x, y]), (x - 1).take(kept), bin_index(np.arange(-5.0, 5), x)),
        # These have too many arguments for one kernel.
        np.stack([move(np.full(3, row)) + 1 for row in range(90)]),
    ]
    return [*found, np.array([now(count(k > 0)), now(total(k.take(kept) * 0.5))])]


def lists(move, rng, scale):
    offsets, z, _, _ = _lists(rng, [0, 0, 30, *rng.poisson(3, 20 * scale), 0])
    given = Lists(move(offsets), {"z": move(z)})
    some = given.select(given["z"] > -10).take(move(np.array([5, 2, 0, 7])))
    return [some.offsets, some["z"], Spread(some.offsets, some["z"])(move(np.arange(4.0)))]


def _lists(rng, counts):
    offsets = offsets_from(np.array(counts))
    z = np.repeat(rng.normal(0, 30, len(counts)), counts) + rng.standard_cauchy(offsets[-1]) / 5
    return offsets, z.astype("f4"), *np.exp(rng.normal(-1, 1, (2, offsets[-1]))).astype("f4")


def mlpl(move, rng, scale):
    offsets, z, sigma, _ = _lists(rng, [0, 3, 40, *rng.poisson(8, 20 * scale)])
    # Evenly spaced and equal, these defeat the search and take the sweep.
    hard = np.array([0, 30]), np.arange(30, dtype="f4"), np.ones(30, "f4")
    arrays = list(map(move, (offsets, z, sigma)))
    return [
        *best_groups(*arrays, 4, None),
        *best_groups(*arrays, 3, 5),
        best_groups(*map(move, hard), 10, None)[0],
    ]


def llr(move, rng, scale):
    offsets, z, sigma, _ = _lists(rng, [0, 3, 26, *rng.poisson(6, 3 * scale)])
    parts = np.stack([0 * z + 0.8, 0 * z + 0.2]), np.stack([z, -z]), np.stack([sigma, 9 * sigma])
    return [log_odds(move(offsets), *map(move, parts), 4, None, 0, 38, 0.02, 1)]


def tracks(move, rng, scale):
    offsets, z, error, pt = map(move, _lists(rng, [0, 50, *rng.poisson(9, 10 * scale)]))
    kept, equal = keep_highest(offsets, pt, z, 8), count_equal(offsets, np.rint(z))[1]
    return [*baselines(offsets, z, error, pt), find_seeds(offsets, z, error, pt), kept, equal]


def jet_shapes(move, rng, scale):
    offsets = offsets_from(np.array([0, 2, *(3 + rng.poisson(10, 4 * scale))]))
    p = np.exp(rng.normal(2, 1, offsets[-1])) * (
        rng.normal(0, 0.2, (3, offsets[-1])) + np.array([[1], [0], [1]])
    )
    return list(substructure(*map(move, (offsets, *p, np.linalg.norm(p, axis=0)))).values())


def tagger_maps(move, rng, scale):
    points = tuple(map(move, rng.uniform(-1, 2, (3, 40 * scale))))
    nodes = tuple(move(np.sort(rng.uniform(size=size))) for size in (5, 2, 4))
    logits, rows = (move(rng.normal(size=shape).astype("f4")) for shape in ((5, 2, 4), (2, 3)))
    return [
        trilinear((2 + points[0], *points[1:]), nodes[1:], logits),
        piecewise_linear(points[0], nodes[0], move(rng.normal(size=5))),
        along_rows(rows, points[0], 2 * points[1]),
        Neighbours.of(rng.uniform(size=(12, 3)), 3).regress(*points[:2]),
    ]


def histogram(move, rng, scale):
    """One histogram has more bins than entries, and the other fewer."""
    size = 60 * scale
    score = move(rng.choice([-3, -1, 0, 0.25, 0.7, 1, 1.5, *rng.normal(size=20)], size))
    three, weights, factors = rng.integers(3, size=size), rng.normal(size=size), rng.random((5, 2))
    event, where = rng.integers(5, size=size), move(rng.random(size) < 0.8)
    shapes = {"hashed": (3, 2, 2100), "dense": (3, 2)}
    indices = {"hashed": [move(three), 1, score_bin(score, 2)], "dense": [move(three), where]}
    if gpu := gpu_of(score):
        from jetsieve.kernels.gpu.histograms import Fill, start_filling

        fills = {
            name: [Fill(own, move(weights), mask, move(event)) for mask in (where, None)]
            for name, own in indices.items()
        }
        contents = start_filling(gpu, shapes, fills, move(factors))()
    else:
        contents = {}
        for name, own in indices.items():
            sparse = SparseHistogram(shapes[name], 2)
            for mask in (where, None):
                sparse.fill(own, factors[event] * weights[:, None], mask)
            contents[name] = sparse.contents()
    return [part[np.argsort(filled.bins)] for filled in contents.values() for part in filled]


def _deep_sets(move, rng, counts, track, jet, head):
    offsets = offsets_from(np.array(counts))
    x = (rng.normal(size=s).astype("f4") for s in ((jet[0], len(counts)), (track[0], offsets[-1])))
    return [random_network(rng, track, jet, head)(*map(move, (*x, offsets)))]


def deep_sets(move, rng, scale):
    return _deep_sets(
        move, rng, [0, 270, *rng.poisson(0.5, 130 * scale)], [3, 4, 3], [2, 5], [6, 2]
    )


def deep_sets_without_jet_layers(move, rng, scale):
    return _deep_sets(move, rng, rng.poisson(2, 9 * scale), [2, 18], [3], [2])


def wide_deep_sets(move, rng, scale):
    return _deep_sets(move, rng, rng.poisson(1, 3 * scale), [2, 200, 3], [2, 5], [130, 2])


KERNELS = {
    case.__name__: case
    for case in (
        array_code,
        lists,
        mlpl,
        llr,
        tracks,
        jet_shapes,
        tagger_maps,
        histogram,
        deep_sets,
        deep_sets_without_jet_layers,
        wide_deep_sets,
    )
}


def _events(folder, scale, change=dict):
    return write_tree(folder / "events.root", change(branches(0, 8 * scale)))


def _jets(folder, name, scale):
    """Shipped jets, with a few made-up constituents."""
    arrays, rng = branches(0, 7 * scale, BOOSTED[name][0]), np.random.default_rng(0)
    counts = arrays["FatJet_nConstituents"] = arrays["FatJet_nConstituents"] // 8 + 2
    sizes = ak.sum(counts, axis=1)
    eta, phi, log_pt = rng.normal(0, 0.5, (3, ak.sum(sizes))).astype("f4")
    for field, values in {"pt": 50 * np.exp(log_pt), "eta": eta, "phi": phi}.items():
        arrays[f"Constituent_{field}"] = ak.unflatten(values, sizes)
    return write_tree(folder / f"{name}.root", arrays)


def pileup(device, folder, scale):
    """The default job, in two chunks."""
    processor = js.PileupProcessor(device=device, save_columns=True)
    return run(processor, _events(folder, scale), chunk_size=4 * scale)


def decorrelation(device, folder, scale):
    """The default job: all shipped taggers, one of them on constituents."""
    fileset = {name: [_jets(folder, name, scale)] for name in BOOSTED}
    return run(js.DecorrelationProcessor(device=device, save_columns=True), fileset)


def trigger_with_variations(device, folder, scale):
    def spoil(arrays):
        arrays["Track_z0"] = ak.where(arrays["Track_pt"] > 30, np.float32(-999), arrays["Track_z0"])
        arrays["Jet_phi"] = arrays["Jet_phi"] + np.float32(2 * np.pi)
        return arrays

    processor = js.PileupProcessor(
        "paper",
        trigger="Z120MAXMULT5XX3c20",
        llr=[],
        variations={"up": lambda events: 1 + events.Pileup_nPU / 100, "down": "genWeight"},
        select_events=lambda events: events.event % 4 != 0,
        select_jets=lambda events: events.Jet_nTracks != 7,
        device=device,
        save_columns=True,
    )
    return run(processor, _events(folder, scale, spoil))


class MeanOfTracks:
    track_fields = ("z", "pt", "deta", "dphi")
    digest = "mean"

    def estimate(self, jets, tracks):
        counts = np.diff(tracks.offsets)
        owner = np.repeat(np.arange(len(tracks)), counts)
        z = np.bincount(owner, tracks["z"] + tracks["deta"] + tracks["dphi"], len(tracks))
        return Estimate.gaussian(z / np.maximum(counts, 1), 1 + 1 / jets["pt"])


def _linked(link):
    def case(device, folder, scale):
        """A link of another kind, with a user's own model."""

        def add_links(arrays):
            jets, counts = ak.local_index(arrays["Jet_pt"]), arrays["Jet_nTracks"]
            owner = np.repeat(ak.flatten(jets), ak.flatten(counts))
            arrays["Track_jet"] = ak.unflatten(owner, ak.num(arrays["Track_pt"]))
            arrays["Link_jet"] = arrays["Track_jet"][:, ::-1]
            arrays["Link_track"] = ak.local_index(arrays["Track_pt"])[:, ::-1]
            arrays["Track_pt"] = ak.where(arrays["Track_pt"] > 1.2, arrays["Track_pt"], 0)
            return arrays

        layout = load_layout("simulation")
        layout = type(layout)(**layout.model_dump(exclude_defaults=True) | {"link": link})
        processor = js.PileupProcessor(
            MeanOfTracks(), layout=layout, mlpl=["3,all"], llr=[], device=device, save_columns=True
        )
        return run(processor, _events(folder, scale, add_links))

    return case


class OwnTagger:
    inputs, signal_side, title, digest = ("tau21", "constituents"), "low", "Own", "own"

    def score(self, columns, device):
        return columns["tau21"] + ak.num(columns["constituents"]).to_numpy()


def own_tagger(device, folder, scale):
    path = _jets(folder, "qcd", scale)
    taggers = {"own": OwnTagger(), "ddt": js.taggers.load("ddt")}
    variations = {"up": lambda events: 1 + events.event % 3}
    processor = js.DecorrelationProcessor(
        taggers, variations=variations, pt_range=(300, 900), device=device, save_columns=True
    )
    return run(processor, path)


def cartesian_jets(device, folder, scale):
    rng = np.random.default_rng(0)
    px, py, pz = rng.normal(300, 50, (3, 9 * scale))
    energy = np.sqrt(px**2 + py**2 + pz**2 + rng.uniform(60, 200, 9 * scale) ** 2)
    arrays = {"px": px, "py": py, "pz": pz, "E": energy, "tau21": rng.random(9 * scale)}
    (folder / "l.yaml").write_text("energy_unit: GeV\nlarge_jets: {px: px, py: py, pz: pz, E: E}")
    taggers = {"ddt": js.taggers.load("ddt")}
    processor = js.DecorrelationProcessor(
        taggers, layout=folder / "l.yaml", device=device, save_columns=True
    )
    return run(processor, write_tree(folder / "jets.root", arrays))


def cuts_and_shifts(device, folder, scale):
    arrays = branches(0, 3 * scale)
    arrays |= {"GenJet_pt": 1.1 * arrays["Jet_pt"], "GenJet_eta": arrays["Jet_eta"]}
    processor = js.PileupProcessor(
        "paper",
        mlpl=["2,all"],
        llr=[],
        thresholds=[40],
        cut=["association_2_all@30>=0 & 1c60"],
        shifts={"jes": {"Jet_pt": lambda events: 1.2 * events.Jet_pt}},
        device=device,
        save_columns=True,
    )
    return run(processor, write_tree(folder / "a.root", arrays))


JOBS = {
    "cuts_and_shifts": cuts_and_shifts,
    "cartesian_jets": cartesian_jets,
    **{x.__name__: x for x in (pileup, decorrelation, trigger_with_variations, own_tagger)},
    "link_by_cone": _linked({"by": "cone"}),
    "link_by_index": _linked({"by": "index", "jet": "Track_jet"}),
    "link_by_table": _linked({"by": "table", "jet": "Link_jet", "track": "Link_track"}),
}


def direct_calls(device, scale):
    jets = js.read(TTBAR, entry_stop=3 * scale).jets
    prediction = js.load_model("paper").predict(jets, device)
    best = js.mlpl(prediction.z, prediction.sigma, 2, device=device)
    parts = ak.zip({"pt": [[90, 70, 5]], "eta": [[0, 0.4, 0.1]], "phi": [[0, 0.3, 0.2]]})
    table = {"d2": [1.0, -1, 2], "mass": [80, 90, 100], "pt": [401.3, 500, 611.7]}
    return [
        *(ak.flatten(x).to_numpy() for x in (prediction.z, prediction.sigma, best.jets)),
        js.llr(prediction, n=2, device=device),
        js.associate(jets, 2, device=device).value,
        js.substructure(parts, device).d2.to_numpy(),
        js.taggers.load("knn").predict(table, device),
    ]


def evaluate(name, device="cpu", scale=1):
    """Return a case's arrays or, for a job, its counts, columns and filled bins."""
    if name == "direct_calls":
        return direct_calls(device, scale)
    if name in KERNELS:
        with np.errstate(all="ignore"):
            found = KERNELS[name](get_device(device).put, np.random.default_rng(0), scale)
            return list(map(to_host, found))
    with tempfile.TemporaryDirectory() as folder:
        result = JOBS[name](device, Path(folder), scale)
    table = result.columns.drop(["file", "dataset"]).to_pydict()
    columns = {name: np.hstack(column) for name, column in table.items()}
    return {"counts": result.counts, "columns": columns, "bins": filled_bins(result)[1]}


CASES = [*KERNELS, "direct_calls", *JOBS]


def assert_agree(found, expected, rtol=2e-5):
    if isinstance(expected, list):
        for a, b in zip(found, expected, strict=True):
            assert a.dtype == b.dtype
            np.testing.assert_allclose(a, b, rtol=rtol, atol=rtol)
        return
    assert found["counts"].keys() == expected["counts"].keys()
    for dataset, counts in expected["counts"].items():
        assert found["counts"][dataset].keys() == counts.keys()
        for name, number in counts.items():
            np.testing.assert_allclose(found["counts"][dataset][name], number, rtol=1e-12)
    assert list(found["columns"]) == list(expected["columns"])
    for name, column in expected["columns"].items():
        if column.dtype.kind == "f":
            # Networks round differently, and a discriminant magnifies that by 1 / σ².
            np.testing.assert_allclose(found["columns"][name], column, 1e-3, 2e-3, err_msg=name)
        else:
            np.testing.assert_array_equal(found["columns"][name], column, err_msg=name)
    assert found["bins"].keys() == expected["bins"].keys()
    same = filled = 0
    for key, (bins, sums) in expected["bins"].items():
        own = found["bins"][key]
        np.testing.assert_allclose(
            own.sums.sum(axis=0), sums.sum(axis=0), rtol=1e-9, err_msg=str(key)
        )
        _, mine, theirs = np.intersect1d(own.bins, bins, return_indices=True)
        agree = np.isclose(own.sums[mine], sums[theirs], rtol=1e-9, atol=0).all(axis=(1, 2)).sum()
        # A value within rounding of an edge may change its bin.
        assert agree >= 0.8 * len(bins), key
        same, filled = same + agree, filled + len(bins)
    assert same >= 0.99 * filled


def _refusals(folder):
    """What is said of faults that a GPU finds only when its chunk comes down."""
    faults = {
        "Jet_nTracks": lambda x: x + 3_000,
        "Track_z0Err": lambda x: ak.where(x > 0.2, np.float32(-0.5), x),
    }
    said = {}
    for name, fault in faults.items():
        arrays = branches(0, 2)
        arrays[name] = fault(arrays[name])
        path = write_tree(folder / f"{name}.root", arrays)
        for device in ("cpu", "cuda"):
            try:
                run(js.PileupProcessor(device=device), path)
            except js.InputError as error:
                said[name, device] = str(error)
    return said


def _simulate(folder):
    import fake_gpu

    warnings.simplefilter("ignore", RuntimeWarning)
    cupy = fake_gpu.install_with_simulator()

    def record(name, case):
        cupy.log, cupy.downloads = [], []
        fake_gpu.start_afresh()
        found = {"result": evaluate(case, "cuda"), "log": cupy.log, "downloads": cupy.downloads}
        (folder / name).write_bytes(pickle.dumps(found))

    for name in CASES:
        cupy.largest = 0
        record(name, name)
        if name == "link_by_index":
            cupy.most_bytes = 0.8 * cupy.largest
            record("split", name)
            cupy.most_bytes = np.inf
    (folder / "refusals").write_bytes(pickle.dumps(_refusals(folder)))


if __name__ == "__main__":
    _simulate(Path(sys.argv[1]))
