"""The pile-up job as a plain coffea processor: padded PyTorch and `ak.combinations`.

As a script it takes a file, so that its start can be timed too.
"""

import contextlib
import io
import sys

import awkward as ak
import hist
import numpy as np
import torch
from coffea import processor
from coffea.nanoevents import BaseSchema

import jetsieve as js
from benchmarks import peers

GROUPS = ((4, 6), (4, None))
_BATCH = 256


class PlainProcessor(processor.ProcessorABC):
    """It fills fewer histograms than ours: MLPL for signal and background, and the pulls."""

    def __init__(self, edges):
        self.module, self.edges = peers.PaddedDipz(js.load_model("paper").network), edges

    def process(self, events):
        names = "pt", "eta", "phi", "z0", "d0", "chi2", "ndof", "charge"
        tracks = ak.flatten(ak.zip({name: events[f"Track_{name}"] for name in names}))
        jets = ak.flatten(
            ak.zip(
                {name: events[f"Jet_{name}"] for name in ("pt", "eta", "phi", "trueZ", "nTracks")}
            )
        )
        t = ak.unflatten(tracks, jets.nTracks)
        jets["tracks"] = ak.zip(
            {
                **{name: t[name] for name in ("pt", "d0", "chi2", "ndof")},
                "z": t.z0,
                "deta": t.eta - jets.eta,
                "dphi": (t.phi - jets.phi + np.pi) % (2 * np.pi) - np.pi,
                "q_over_p": t.charge / (t.pt * np.cosh(t.eta)),
            }
        )
        jets = ak.unflatten(jets, ak.num(events.Jet_pt))
        jets = jets[(jets.pt > 20) & (abs(jets.eta) < 2.4)]
        batches = (
            torch.from_numpy(x).split(_BATCH) for x in peers.padded_paper_inputs(ak.flatten(jets))
        )
        with torch.inference_mode():
            out = torch.cat([self.module(*batch) for batch in zip(*batches, strict=True)]).numpy()
        z, sigma = (ak.unflatten(x, ak.num(jets)) for x in (out[:, 0], np.exp(-0.5 * out[:, 1])))
        signal = ak.any(ak.run_lengths(ak.sort(jets.trueZ)) >= 4, axis=1).to_numpy()
        enough, weight = ak.num(jets).to_numpy() >= 4, events.genWeight.to_numpy()
        pulls = hist.Hist.new.Reg(400, -10, 10).Weight()
        output = {
            "pull": pulls.fill(
                ak.flatten((z - jets.trueZ) / sigma), weight=np.repeat(weight, ak.num(jets))
            )
        }
        for n, m in GROUPS:
            scores = hist.Hist.new.Bool().Var(self.edges).Weight()
            value = peers.mlpl_by_combinations(z, sigma, n, m)
            output[f"mlpl_{n}_{m or 'all'}"] = scores.fill(
                signal[enough], value[enough], weight=weight[enough]
            )
        return output


def run(path, edges=(-1, 0, 1), chunk_size=25_000):
    executor = processor.IterativeExecutor(status=False)
    runner = processor.Runner(executor, schema=BaseSchema, chunksize=chunk_size, metadata_cache={})
    with contextlib.redirect_stdout(io.StringIO()):
        return runner({"sample": [path]}, PlainProcessor(edges), treename="Events")


if __name__ == "__main__":
    run(sys.argv[1])
