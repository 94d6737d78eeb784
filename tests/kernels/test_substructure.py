import itertools

import awkward as ak
import fastjet
import numpy as np
import pytest
import vector
from scipy.special import eval_legendre

import jetsieve as js
from jetsieve.kernels.substructure import VARIABLES


@pytest.fixture(scope="module")
def jets():
    """One- and two-pronged jets of massive particles, some of them across the seam in φ."""
    rng = np.random.default_rng(0)
    counts = rng.integers(3, 70, 150)
    owner = np.repeat(np.arange(150), counts)
    prong = (rng.random(len(owner)) < 0.4) * rng.uniform(0, 0.6, 150)[owner]
    spread = rng.exponential(0.08, len(owner))
    phi = np.linspace(-np.pi, np.pi, 150)[owner] + prong + spread * rng.normal(size=len(owner))
    columns = {
        "pt": np.exp(rng.normal(1.5, 1.3, len(owner))),
        "eta": rng.uniform(-2, 2, 150)[owner] + spread * rng.normal(size=len(owner)),
        "phi": (phi + np.pi) % (2 * np.pi) - np.pi,
        "mass": np.full(len(owner), 0.14),
    }
    return ak.unflatten(vector.zip(columns), counts)


def test_agrees_with_fastjet(jets):
    cartesian = ak.zip({"px": jets.px, "py": jets.py, "pz": jets.pz, "E": jets.E})
    found = js.substructure(cartesian)
    sequence = fastjet.ClusterSequence(cartesian, fastjet.JetDefinition(fastjet.kt_algorithm, 10.0))
    taus = sequence.njettiness(axes_definition="WTA_KT_Axes", njets=[1, 2], R0=1.0).to_numpy()
    np.testing.assert_allclose(found.tau21, taus[:, 1] / taus[:, 0], rtol=1e-8)
    for name in ("c2", "d2"):
        np.testing.assert_allclose(
            found[name],
            sequence.exclusive_jets_energy_correlator(njets=1, func=name, beta=1),
            rtol=1e-8,
        )
    np.testing.assert_allclose(
        found.sqrt_d12, 10 * np.sqrt(sequence.exclusive_dmerge(1)), rtol=1e-8
    )
    subjets = vector.zip({k: sequence.exclusive_jets(2)[k] for k in ("px", "py", "pz", "E")})
    np.testing.assert_allclose(
        found.kt_dr, subjets[:, 0].deltaRapidityPhi(subjets[:, 1]), rtol=1e-8
    )


def test_agrees_with_numpy(jets):
    for parts, found in zip(jets[:40], js.substructure(jets[:40]).tolist(), strict=True):
        p, energy = np.stack([parts.px, parts.py, parts.pz], axis=1).to_numpy(), parts.E.to_numpy()
        total = vector.obj(px=p[:, 0].sum(), py=p[:, 1].sum(), pz=p[:, 2].sum(), E=energy.sum())
        axis = p.sum(axis=0) / total.p
        cosine = p @ axis / np.linalg.norm(p, axis=1)
        across = p @ np.linalg.svd(axis[None])[2][1:].T
        inertia = across.T @ (across / energy[:, None])
        rest = parts.boostCM_of_p4(total)
        q = np.stack([rest.px, rest.py, rest.pz], axis=1).to_numpy()
        size, (i, j) = (
            np.linalg.norm(q, axis=1),
            np.array(list(itertools.combinations(range(len(q)), 2))).T,
        )
        angles = (q[i] * q[j]).sum(axis=1) / (size[i] * size[j])
        expected = {
            "mass": total.mass,
            "pt": total.pt,
            "angularity": (energy * (1 - cosine) ** 3 / (1 - cosine**2)).sum() / total.mass,
            "planar_flow": 4 * np.linalg.det(inertia) / np.trace(inertia) ** 2,
            "aplanarity": 1.5 * np.linalg.eigvalsh(q.T @ q)[0] / (size**2).sum(),
            "fox_wolfram20": np.average(eval_legendre(2, angles), weights=size[i] * size[j]),
            "zcut12": found["sqrt_d12"] ** 2 / (found["sqrt_d12"] ** 2 + total.mass**2),
        }
        assert {name: found[name] for name in expected} == pytest.approx(
            expected, rel=1e-6, abs=1e-9
        )


def test_events_of_jets_padding_and_too_few_constituents(jets):
    plain = ak.zip({name: getattr(jets, name) for name in ("pt", "eta", "phi")})
    padded = ak.concatenate([plain[:2], ak.zeros_like(plain[:2, :2])], axis=1)
    found = js.substructure(
        ak.unflatten(ak.concatenate([padded, plain[:1, :2], plain[:1, :0]]), [3, 0, 1])
    )
    assert ak.num(found).tolist() == [3, 0, 1]
    assert found[0, :2].tolist() == js.substructure(plain[:2]).tolist()
    assert ak.flatten(found.n_constituents).tolist() == [*ak.num(plain[:2]), 2, 0]
    assert all(np.isnan(ak.flatten(found[name])[2:]).tolist() == [True, True] for name in VARIABLES)
    with pytest.raises(js.InputError, match="jet 1 is not finite"):
        js.substructure(ak.with_field(plain[:2], plain.pt[:2] * [1, np.nan], "pt"))
    with pytest.raises(js.InputError, match="limit is 1000"):
        js.substructure(ak.flatten(plain)[None])
