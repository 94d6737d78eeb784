"""The jet taggers. Each has `fit(table)`, `predict(table)`, `save(path)` and `signal_side`.

`help` on any of the classes lists its settings.

Example:
    >>> tagger = js.taggers.Flat("tau21").fit(table)
    >>> passes = tagger.predict(table) > 0.95  # keeps 5% of the background at every mass and pT
"""

from jetsieve.models.taggers.analytical import DDT, KNN, Variable
from jetsieve.models.taggers.base import Tagger, TaggerSettings
from jetsieve.models.taggers.boosting import AdaBoost, UBoost
from jetsieve.models.taggers.catalogue import load, load_folder
from jetsieve.models.taggers.css import CSS
from jetsieve.models.taggers.flat import Flat
from jetsieve.models.taggers.neural import ANN, NN, DisCo, MoDe, Planing
from jetsieve.models.taggers.wrapped import Model

__all__ = [
    "ANN", "CSS", "DDT", "KNN", "NN", "AdaBoost", "DisCo", "Flat", "MoDe", "Model",
    "Planing", "Tagger", "TaggerSettings", "UBoost", "Variable", "load", "load_folder",
]  # fmt: skip
