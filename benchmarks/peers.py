"""What a careful user would write without jetsieve. Each gives the same answers as we do."""

import itertools
import math

import awkward as ak
import numba
import numpy as np
import torch

from jetsieve.models.dipz.module import DipzModule

MOST_TRACKS = 40


def mlpl_by_combinations(z, sigma, n, m=None):
    jets = ak.zip({"z": z, "w": sigma**-2, "height": -np.log(sigma)})[:, :m]
    group = ak.unzip(ak.combinations(jets, n))
    vertex = sum(j.w * j.z for j in group) / sum(j.w for j in group)
    values = sum(j.height - 0.5 * j.w * (j.z - vertex) ** 2 for j in group)
    return ak.max(values, axis=1, mask_identity=False) - 0.5 * n * math.log(math.tau)


@numba.njit(error_model="numpy", cache=True)
def mlpl_4_over_all_groups(offsets, z, sigma, m=1000):
    best = np.full(len(offsets) - 1, -np.inf)
    w, height = 1 / sigma.astype(np.float64) ** 2, -np.log(sigma.astype(np.float64))
    for event in range(len(best)):
        stop = min(offsets[event + 1], offsets[event] + m)
        for a in range(offsets[event], stop):
            for b in range(a + 1, stop):
                for c in range(b + 1, stop):
                    for d in range(c + 1, stop):
                        vertex = (w[a] * z[a] + w[b] * z[b] + w[c] * z[c] + w[d] * z[d]) / (
                            w[a] + w[b] + w[c] + w[d]
                        )
                        value = 0.0
                        for j in (a, b, c, d):
                            value += height[j] - 0.5 * w[j] * (z[j] - vertex) ** 2
                        best[event] = max(best[event], value)
    return best - 2 * math.log(math.tau)


def mlpl_4_over_padded_groups(xp, z, w, height):
    """On (events, jets) arrays, in which padding has a height of -inf."""
    groups = xp.asarray(list(itertools.combinations(range(z.shape[1]), 4))).T
    z, w, height = ([x[:, member] for member in groups] for x in (z, w, height))
    vertex = sum(a * b for a, b in zip(w, z, strict=True)) / sum(w)
    values = sum(h - 0.5 * b * (a - vertex) ** 2 for a, b, h in zip(z, w, height, strict=True))
    return values.max(axis=1) - 2 * math.log(math.tau)


class UnpaddedDipz(DipzModule):
    def forward(self, jet_x, track_x, owner):
        """`owner` is each track's jet."""
        latent = self.track(track_x)
        pooled = latent.new_zeros(len(jet_x), latent.shape[1]).index_add_(0, owner, latent)
        return self.head(torch.cat([self.jet(jet_x), pooled], dim=1))


def batches(jet_x, track_x, offsets, size):
    """Yield the arguments of `UnpaddedDipz` for `size` jets at a time."""
    owner = torch.repeat_interleave(offsets.diff())
    firsts = range(0, len(jet_x), size)
    ends = offsets[[*firsts, len(jet_x)]].tolist()
    for first, (start, stop) in zip(firsts, itertools.pairwise(ends), strict=True):
        yield jet_x[first : first + size], track_x[start:stop], owner[start:stop] - first


@torch.inference_mode()
def in_batches(module, jet_x, track_x, offsets, size):
    return torch.cat([module(*batch) for batch in batches(jet_x, track_x, offsets, size)])


def as_tensors(jet_x, track_x, offsets, device="cpu"):
    """From our (features, rows) inputs."""
    arrays = np.ascontiguousarray(jet_x.T), np.ascontiguousarray(track_x.T), offsets
    return [torch.tensor(array, device=device) for array in arrays]


def paper_inputs(jets):
    """The paper's inputs for flat jets, by Awkward."""
    t = jets.tracks[(jets.tracks.pt > 1) & (abs(jets.tracks.z) < 250)]
    if ak.any(ak.num(t) > MOST_TRACKS):
        t = t[ak.argsort(-abs(t.d0))][:, :MOST_TRACKS]
    offsets, t = np.append(0, np.cumsum(ak.num(t).to_numpy())), ak.flatten(t)
    columns = t.z, np.log(t.pt), t.d0, t.deta, t.dphi, t.chi2, t.ndof, t.q_over_p
    jet_x = np.stack([jets.eta.to_numpy(), np.log(jets.pt.to_numpy())])
    return as_tensors(jet_x, np.stack([x.to_numpy() for x in columns], dtype="f4"), offsets)
