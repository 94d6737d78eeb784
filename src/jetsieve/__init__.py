"""Columnar pile-up rejection and mass-decorrelated jet tagging.

Each name is imported on first use, so that `import jetsieve` and a worker's start stay quick.
"""

import importlib
from typing import TYPE_CHECKING, Any

from jetsieve.errors import InputError, JetsieveError, MissingExtraError, ReadError

if TYPE_CHECKING:
    from jetsieve import plot, taggers
    from jetsieve.analysis.association_training import train_association
    from jetsieve.analysis.comparison import compare
    from jetsieve.analysis.dipz_training import train_dipz
    from jetsieve.analysis.friend_export import export_friends
    from jetsieve.analysis.inspection import inspect
    from jetsieve.analysis.root_export import export_root
    from jetsieve.analysis.search.export import export_search
    from jetsieve.analysis.search.limits import limits
    from jetsieve.analysis.summary import summarise
    from jetsieve.execution.merging import merge
    from jetsieve.execution.result import Result
    from jetsieve.execution.store import load_result
    from jetsieve.inputs.events import jets, read
    from jetsieve.models.dipz.model import load_model
    from jetsieve.models.exchange.export import export_model
    from jetsieve.models.exchange.lwtnn import import_lwtnn
    from jetsieve.models.onnx_z_model import OnnxZModel
    from jetsieve.processors.association import associate
    from jetsieve.processors.decorrelation import DecorrelationProcessor
    from jetsieve.processors.discriminants import llr, mlpl
    from jetsieve.processors.jet_shapes import substructure
    from jetsieve.processors.pileup import PileupProcessor
    from jetsieve.processors.smearing import normal
    from jetsieve.running import run, train_taggers
    from jetsieve.samples import sample
    from jetsieve.simulation.production import simulate

_MODULES = ("plot", "taggers")
_HOMES = {
    "DecorrelationProcessor": "processors.decorrelation",
    "OnnxZModel": "models.onnx_z_model",
    "PileupProcessor": "processors.pileup",
    "Result": "execution.result",
    "associate": "processors.association",
    "compare": "analysis.comparison",
    "export_friends": "analysis.friend_export",
    "export_model": "models.exchange.export",
    "export_root": "analysis.root_export",
    "export_search": "analysis.search.export",
    "limits": "analysis.search.limits",
    "import_lwtnn": "models.exchange.lwtnn",
    "inspect": "analysis.inspection",
    "jets": "inputs.events",
    "llr": "processors.discriminants",
    "load_model": "models.dipz.model",
    "load_result": "execution.store",
    "merge": "execution.merging",
    "mlpl": "processors.discriminants",
    "normal": "processors.smearing",
    "read": "inputs.events",
    "run": "running",
    "sample": "samples",
    "simulate": "simulation.production",
    "substructure": "processors.jet_shapes",
    "summarise": "analysis.summary",
    "train_association": "analysis.association_training",
    "train_dipz": "analysis.dipz_training",
    "train_taggers": "running",
}
__all__ = [
    "DecorrelationProcessor",
    "InputError",
    "JetsieveError",
    "MissingExtraError",
    "OnnxZModel",
    "PileupProcessor",
    "ReadError",
    "Result",
    "associate",
    "compare",
    "export_friends",
    "export_model",
    "export_root",
    "export_search",
    "import_lwtnn",
    "inspect",
    "jets",
    "limits",
    "llr",
    "load_model",
    "load_result",
    "merge",
    "mlpl",
    "normal",
    "plot",
    "read",
    "run",
    "sample",
    "simulate",
    "substructure",
    "summarise",
    "taggers",
    "train_association",
    "train_dipz",
    "train_taggers",
]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version(__name__)
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
