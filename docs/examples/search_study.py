"""The study of docs/search.md. Run it beside the `samples` of docs/simulation.md."""

import uproot

import jetsieve as js

MASSES, POINTS = (70, 100, 130, 170, 220), (0.26, 0.05, 0.01)
RANGES = {"pt_range": (500, 2000), "mass_range": (50, 300)}

# Every map is fitted on the same jets, and the networks stay as they were trained.
networks = js.taggers.load_folder("samples/mixed_taggers")
reader = js.DecorrelationProcessor(
    {}, keep=networks["flat"].base.inputs, save_columns=True, **RANGES
)
jets = js.run(reader, "samples/qcd_map").columns
taggers = {"ann": networks["ann"], "flat_d2": js.taggers.Flat("d2", side="low", **RANGES).fit(jets)}
for name in ("flat", "flat_shapes"):
    taggers[name] = js.taggers.Flat(networks[name].base, **RANGES).fit(jets)
for point in POINTS:
    taggers[f"knn_{point}"] = js.taggers.KNN(efficiency=point, side="low", **RANGES).fit(jets)

weights = uproot.concatenate("samples/qcd_search/*.root:Events", "genWeight").genWeight.to_numpy()
fileset = {"QCD": {"files": ["samples/qcd_search"], "metadata": {"xsec": float(weights.mean())}}}
for mass in MASSES:
    fileset[f"Z′ {mass}"] = {"files": [f"samples/zprime_{mass}"], "metadata": {"xsec": 10.0}}
processor = js.DecorrelationProcessor(
    taggers, signal="Z′*", background_efficiency=POINTS, mass_bins=range(50, 301, 10), **RANGES
)
result = js.run(processor, fileset, luminosity=0.01, output="search", overwrite=True)

common = {"masses": {f"Z′ {mass}": mass for mass in MASSES}}
js.limits(result, "search/constant", tagger=["flat", "flat_shapes", "flat_d2", "ann"], **common)
js.limits(result, "search/polynomial", tagger=["flat", "ann"], transfer_order=(2, 0), **common)
for point in POINTS:
    name = f"knn_{point}"
    js.limits(result, f"search/{name}", tagger=name, background_efficiency=point, **common)
