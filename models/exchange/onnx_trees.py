"""Boosted trees as ONNX's own operator for a forest."""

from collections import defaultdict
from typing import Any

import numpy as np

from jetsieve.kernels.trees import SIGNAL
from jetsieve.models.exchange.tracer import ML_DOMAIN, Graph, Value
from jetsieve.models.taggers.boosting import UBoost


def forest_votes(graph: Graph, tagger: UBoost, features: Value) -> Value:
    """Return the (jets,) sums of the votes, for (jets, inputs) features. See `kernels/trees.py`."""
    splits, offsets = tagger.arrays["splits"], tagger.arrays["offsets"]
    edges = np.pad(tagger.arrays["thresholds"], ((0, 0), (0, 1)), constant_values=np.inf)
    # An input is below an edge exactly if it is below the next number of single precision.
    rounded = edges.astype(np.float32)
    rounded = np.where(rounded < edges, np.nextafter(rounded, np.float32(np.inf)), rounded)
    lists: dict[str, list[Any]] = defaultdict(list)

    def add(prefix: str, **attributes: Any) -> None:
        for name, value in attributes.items():
            lists[f"{prefix}_{name}"].append(value)

    def add_node(tree: int, child: int, number: int) -> int:
        """Add a subtree with its root first, as ONNX wants it. Return the next free number."""
        position = len(lists["nodes_nodeids"])
        add("nodes", treeids=tree, nodeids=number, truenodeids=0, falsenodeids=0)
        if child <= SIGNAL:
            add("nodes", modes="LEAF", featureids=0, values=0.0)
            vote = float(tagger.arrays["strengths"][tree]) * (1 if child == SIGNAL else -1)
            add("target", treeids=tree, nodeids=number, ids=0, weights=vote)
            return number + 1
        feature, last_bin, low, high = map(int, splits[offsets[tree] + child - SIGNAL - 1])
        add(
            "nodes", modes="BRANCH_LT", featureids=feature, values=float(rounded[feature, last_bin])
        )
        after_low = add_node(tree, low, number + 1)
        lists["nodes_truenodeids"][position], lists["nodes_falsenodeids"][position] = (
            number + 1,
            after_low,
        )
        return add_node(tree, high, after_low)

    for tree, size in enumerate(np.diff(offsets)):
        add_node(tree, SIGNAL + int(size), 0)
    attributes: dict[str, Any] = {"domain": ML_DOMAIN, "n_targets": 1, **lists}
    votes = graph.op("TreeEnsembleRegressor", features, **attributes)
    return graph.columns(votes, 1)[0]
