"""The pile-up job as a careful user's script: uproot, NumPy, unpadded PyTorch, numba and hist.

It checks no input, and fills only MLPL for signal and background, and the pulls. Run with a file,
so that its start can be timed too.
"""

import sys

import awkward as ak
import hist
import numba
import numpy as np
import torch
import uproot

import jetsieve as js
from benchmarks import peers

GROUPS = ((4, 6), (4, None))
_JET = ("pt", "eta", "phi", "trueZ", "nTracks")
_TRACK = ("pt", "eta", "phi", "z0", "d0", "chi2", "ndof", "charge")


@numba.njit(cache=True)
def _has_four_alike(offsets, true_z):
    found = np.zeros(len(offsets) - 1, np.bool_)
    for event in range(len(found)):
        for jet in range(offsets[event], offsets[event + 1]):
            alike = 0
            for other in range(jet, offsets[event + 1]):
                alike += true_z[other] == true_z[jet]
            found[event] |= alike >= 4
    return found


def _inputs(jet, track, chosen):
    """The network's inputs for the `chosen` jets, and their tracks' offsets."""
    owner = np.repeat(np.arange(len(chosen), dtype="i4"), jet["nTracks"])
    keep = chosen.take(owner) & (track["pt"] > 1) & (abs(track["z0"]) < 250)
    rows = np.flatnonzero(keep)
    counts = np.bincount(owner.take(rows), minlength=len(chosen))
    ends = np.cumsum(counts)
    for crowded in np.flatnonzero(counts > peers.MOST_TRACKS):
        own = rows[ends[crowded] - counts[crowded] : ends[crowded]]
        keep[own[np.argsort(-abs(track["d0"][own]))[peers.MOST_TRACKS :]]] = False
    rows = np.flatnonzero(keep)
    t, owner = {name: x.take(rows) for name, x in track.items()}, owner.take(rows)
    dphi, turn = t["phi"] - jet["phi"].take(owner), np.float32(2 * np.pi)
    columns = (
        t["z0"], np.log(t["pt"]), t["d0"], t["eta"] - jet["eta"].take(owner),
        dphi - turn * np.rint(dphi / turn), t["chi2"], t["ndof"],
        t["charge"] / (t["pt"] * np.cosh(t["eta"])),
    )  # fmt: skip
    jet_x = np.stack([jet["eta"][chosen], np.log(jet["pt"][chosen])], axis=1)
    offsets = np.append(0, np.cumsum(counts[chosen].clip(max=peers.MOST_TRACKS)))
    return jet_x, np.stack(columns, dtype="f4").T, offsets


def run(path, edges=(-1, 0, 1), chunk_size=25_000, batch=1024):
    module = peers.UnpaddedDipz(js.load_model("paper").network)
    output = {"pull": hist.Hist.new.Reg(400, -10, 10).Weight()}
    output |= {m: hist.Hist.new.Bool().Var(edges).Weight() for _, m in GROUPS}
    names = ["genWeight", *(f"Jet_{x}" for x in _JET), *(f"Track_{x}" for x in _TRACK)]
    with uproot.open(path, array_cache=None) as file:
        for chunk in file["Events"].iterate(names, step_size=chunk_size, how=dict):
            jet = {name: ak.flatten(chunk[f"Jet_{name}"]).to_numpy() for name in _JET}
            track = {name: ak.flatten(chunk[f"Track_{name}"]).to_numpy() for name in _TRACK}
            chosen = (jet["pt"] > 20) & (abs(jet["eta"]) < 2.4)
            starts = np.append(0, np.cumsum(ak.num(chunk["Jet_pt"]).to_numpy()))
            offsets = np.append(0, np.cumsum(chosen))[starts]

            tensors = map(torch.from_numpy, _inputs(jet, track, chosen))
            out = peers.in_batches(module, *tensors, batch).numpy()
            z, sigma, true_z = out[:, 0].copy(), np.exp(-0.5 * out[:, 1]), jet["trueZ"][chosen]

            weight, sizes = chunk["genWeight"].to_numpy(), np.diff(offsets)
            output["pull"].fill((z - true_z) / sigma, weight=np.repeat(weight, sizes))
            signal, enough = _has_four_alike(offsets, true_z), sizes >= 4
            for _, m in GROUPS:
                value = peers.mlpl_4_over_all_groups(offsets, z, sigma, m or len(z))
                output[m].fill(signal[enough], value[enough], weight=weight[enough])
    return output


if __name__ == "__main__":
    run(sys.argv[1])
