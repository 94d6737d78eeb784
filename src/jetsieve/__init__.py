"""Columnar pile-up rejection and mass-decorrelated jet tagging.

Each name is imported on first use, so that `import jetsieve` and a worker's start stay quick.
"""

import importlib
from typing import TYPE_CHECKING, Any

from jetsieve.errors import InputError, JetsieveError, MissingExtraError, ReadError

if TYPE_CHECKING:
    from jetsieve import plot
    from jetsieve.analysis.dipz_training import train_dipz
    from jetsieve.analysis.summary import summarise
    from jetsieve.execution.merging import merge
    from jetsieve.execution.result import Result
    from jetsieve.execution.store import load_result
    from jetsieve.inputs.events import jets, read
    from jetsieve.models.dipz.model import load_model
    from jetsieve.processors.discriminants import llr, mlpl
    from jetsieve.processors.pileup import PileupProcessor
    from jetsieve.running import run
    from jetsieve.simulation.production import simulate

_MODULES = ("plot",)
_HOMES = {
    "PileupProcessor": "processors.pileup",
    "Result": "execution.result",
    "jets": "inputs.events",
    "llr": "processors.discriminants",
    "load_model": "models.dipz.model",
    "load_result": "execution.store",
    "merge": "execution.merging",
    "mlpl": "processors.discriminants",
    "read": "inputs.events",
    "run": "running",
    "simulate": "simulation.production",
    "summarise": "analysis.summary",
    "train_dipz": "analysis.dipz_training",
}
__all__ = [
    "InputError",
    "JetsieveError",
    "MissingExtraError",
    "PileupProcessor",
    "ReadError",
    "Result",
    "jets",
    "llr",
    "load_model",
    "load_result",
    "merge",
    "mlpl",
    "plot",
    "read",
    "run",
    "simulate",
    "summarise",
    "train_dipz",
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
