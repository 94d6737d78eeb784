import awkward as ak
import numpy as np
import pytest
import uproot
from scipy import stats

import jetsieve as js
from jetsieve.simulation.generator import Particles, generate, start_pythia, visible_particles
from jetsieve.simulation.minimum_bias import deal, library
from jetsieve.simulation.overlay import overlay
from support import BOOSTED, TTBAR, branches, cli


def contents(*paths):
    return ak.concatenate([uproot.open({path: "Events"}).arrays() for path in paths])


def test_a_sample_resumes_and_depends_on_its_seed_alone(tmp_path):
    settings = {"events": 25, "pileup": 0, "shard_events": 10, "progress": False}
    files = js.simulate("hh4b", tmp_path / "a", workers=2, **settings)
    whole, written = contents(*files), files[0].stat().st_mtime_ns
    assert whole.event.tolist() == list(range(1, 26))
    files[1].unlink()
    js.simulate("hh4b", tmp_path / "a", workers=1, **settings)
    assert ak.array_equal(contents(*files), whole)
    assert files[0].stat().st_mtime_ns == written
    with pytest.raises(js.InputError, match="different seed"):
        js.simulate("hh4b", tmp_path / "a", seed=1, **settings)

    # Without a seed, two samples never share an event.
    (other,) = js.simulate("hh4b", tmp_path / "b.root", workers=1, **settings)
    assert len(contents(other)) == 25
    assert not set(ak.flatten(whole.Jet_pt).tolist()) & set(
        ak.flatten(contents(other).Jet_pt).tolist()
    )
    assert len(set(ak.flatten(whole.Jet_pt).tolist())) == ak.sum(whole.nJet)
    assert {p.name for p in tmp_path.iterdir()} == {"a", "b.root"}


def test_the_command_lays_pileup_over_dijets(tmp_path):
    path = tmp_path / "dijet.root"
    assert (
        cli("simulate", "dijet", "--events", 30, "--pileup", 40, "--seed", 5, "-o", path).exit_code
        == 0
    )
    events = js.read(path)
    assert ak.mean(events.pileup) == pytest.approx(40, abs=4)
    assert ak.max(ak.num(ak.run_lengths(ak.sort(events.jets.true_z)))) > 1
    assert (
        "less than or equal to 200"
        in cli("simulate", "dijet", "--events", 1, "--pileup", 201, "-o", tmp_path / "x").stderr
    )


def test_no_collision_is_used_twice_in_an_event_even_at_200(monkeypatch):
    def numbered(total, least_uses, most_uses, max_eta, rng):
        count = total // most_uses + 1
        particles = Particles(np.arange(count + 1), np.arange(count) + 1.0, *np.zeros((7, count)))
        return particles, np.full(count, most_uses)

    monkeypatch.setattr("jetsieve.simulation.overlay.library", numbered)
    hard = Particles(np.arange(51), -np.arange(50.0), *np.zeros((7, 50)))
    (crossings,) = overlay(hard, 200, np.random.default_rng(0))
    collisions = np.split(crossings.particles.pt, crossings.vertex_offsets[1:-1])
    assert [event[0] for event in collisions] == hard.pt.tolist()
    assert all(len(set(event)) == len(event) for event in collisions)
    assert (
        stats.kstest(
            crossings.particles.phi[crossings.particles.pt > 0],
            stats.uniform(-np.pi, 2 * np.pi).cdf,
        ).pvalue
        > 0.01
    )


def test_thinned_minimum_bias_is_pythias_own_mixture_and_hard_collisions_are_used_once():
    rng = np.random.default_rng(0)
    pythia = start_pythia(["SoftQCD:inelastic = on"], rng)
    plain = np.diff(visible_particles(pythia, pythia.nextBatch(1200, "skip")).offsets)
    collisions, uses = library(4000, 1, 40, 3.2, rng)
    sizes = np.diff(collisions.offsets)
    mean = np.average(sizes, weights=uses)
    error = np.hypot(np.linalg.norm(uses * (sizes - mean)) / uses.sum(), stats.sem(plain))
    assert abs(mean - plain.mean()) < 3 * error < 0.4 * (sizes.mean() - mean)
    assert (uses == 1).sum() / uses.sum() == pytest.approx(0.025, abs=0.009)

    dealt = deal(uses, np.arange(4000) // 20, rng)
    assert (np.bincount(dealt, minlength=len(uses)) <= uses).all()


def test_the_hl_lhc_detector_has_forward_tracks_and_jets_know_their_true_pt(tmp_path):
    settings = {"events": 40, "pileup": 2, "seed": 0, "progress": False}
    options = ("--events", 40, "--pileup", 2, "--seed", 0, "--detector", "hl-lhc")
    assert cli("simulate", "ttbar", *options, "-o", tmp_path / "a.root").exit_code == 0
    events = contents(tmp_path / "a.root")
    assert 3.5 < ak.max(abs(events.Track_eta)) < 4
    hard = (events.Jet_pt > 40) & (events.Jet_truePt > 0)
    assert ak.mean(events.Jet_pt[hard] / events.Jet_truePt[hard]) == (pytest.approx(0.9, abs=0.1))
    events = contents(*js.simulate("minbias", tmp_path / "b.root", **settings | {"pileup": 20}))
    assert ak.sum(events.nGenJet) == ak.sum(events.Jet_truePt) == 0 < ak.min(events.Jet_trueVertex)


def test_minimum_bias_needs_pileup(tmp_path):
    with pytest.raises(js.InputError, match="pileup above 0"):
        js.simulate("minbias", tmp_path, events=3, pileup=0)


def test_b_hadrons_give_displaced_tracks():
    shares = []
    for process in ("hh4b", "dijet"):
        particles = generate(process, 20, np.random.default_rng(0))
        tracks = (particles.charge != 0) & (particles.pt > 3) & (particles.radius < 50)
        shares.append((abs(particles.d0[tracks]) > 0.1).mean())
    assert shares[0] > 2 * shares[1] > 0


def test_the_shipped_sample_has_the_documented_detector():
    arrays = branches(0, 1500)
    jets = ak.flatten(ak.zip({k[4:]: x for k, x in arrays.items() if k.startswith("Jet_")}))
    tracks = ak.flatten(ak.zip({k[6:]: x for k, x in arrays.items() if k.startswith("Track_")}))
    assert ak.std(jets.trueZ) == pytest.approx(38, rel=0.06)
    assert ak.mean(tracks.isFake) == pytest.approx(0.02, abs=0.004)
    assert 0.1 < ak.mean(jets.trueVertex[jets.pt > 20] > 0) < 0.35
    pull = ((tracks.z0 - np.repeat(jets.trueZ, jets.nTracks)) / tracks.z0Err).to_numpy()
    prompt = (abs(tracks.d0) < 0.05).to_numpy()
    assert stats.median_abs_deviation(
        pull[prompt & (abs(pull) < 5)], scale="normal"
    ) == pytest.approx(1, abs=0.1)
    assert (
        ak.max(np.hypot(js.read(TTBAR).jets.tracks.deta, js.read(TTBAR).jets.tracks.dphi)) < 0.4001
    )


def test_w_jets_peak_at_the_w_mass_with_pileup_or_without(tmp_path):
    (path,) = js.simulate("w", tmp_path / "w.root", events=60, pileup=5, seed=0, progress=False)
    jets = contents(path)
    assert np.median(ak.flatten(jets.FatJet_mass)) == pytest.approx(80.4, abs=4)
    assert ak.all(jets.FatJet_label == 1)
    assert ak.mean(jets.PV_npvs) == pytest.approx(6, abs=1)


def test_weighted_qcd_has_pythias_own_cross_section_and_even_statistics(table, tmp_path):
    import pythia8mc

    pythia = pythia8mc.Pythia("", False)
    for line in (
        "Print:quiet = on",
        "Beams:eCM = 13600",
        "HardQCD:all = on",
        "PhaseSpace:pTHatMin = 160",
        "PartonLevel:all = off",
    ):
        pythia.readString(line)
    pythia.init()
    pythia.nextBatch(5000, "skip")
    assert ak.mean(contents(*BOOSTED["qcd"]).genWeight) == pytest.approx(
        1e9 * pythia.infoPython().sigmaGen(), rel=0.04
    )
    (path,) = js.simulate("qcd", tmp_path / "qcd.root", events=300, seed=0, progress=False)
    jets = ak.flatten(js.read(path).jets)
    for pt in (jets.pt[jets.mass > 50].to_numpy(), table.pt[table.label == 1]):
        counts = np.histogram(pt, np.geomspace(200, 2000, 4))[0]
        assert counts.max() < 3 * counts.min()
    # The shipped QCD is thinned so as to have many effective jets.
    weight = table.weight[table.label == 0]
    assert weight.sum() ** 2 / (weight**2).sum() > 10_000


def test_a_zprime_has_its_mass_or_a_flat_range_and_min_pt_gives_unit_weights(tmp_path):
    def made(name, **settings):
        options = {"events": 150, "seed": 1, "min_pt": 500, "workers": 1, "progress": False}
        (path,) = js.simulate("zprime", tmp_path / f"{name}.root", **options, **settings)
        return js.read(path)

    one, spread = made("one", mass=120), made("spread", mass=(50, 200))
    assert np.median(ak.flatten(one.jets.mass)) == pytest.approx(120, rel=0.1)
    assert np.median(ak.flatten(one.jets.pt)) > 480
    assert len(set(one.weight.tolist())) == 1
    quartiles = np.quantile(ak.flatten(spread.jets.mass), [0.25, 0.5, 0.75])
    np.testing.assert_allclose(quartiles, [87.5, 125, 162.5], rtol=0.2)
