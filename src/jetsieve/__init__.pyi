# The public names. lazy_loader reads them from here, as editors and mypy do.
from . import plot, taggers
from .analysis.association_training import train_association
from .analysis.comparison import compare
from .analysis.dipz_training import train_dipz
from .analysis.friend_export import export_friends
from .analysis.inspection import inspect
from .analysis.root_export import export_root
from .analysis.search.export import export_search
from .analysis.search.limits import limits
from .analysis.summary import summarise
from .errors import InputError, JetsieveError, MissingExtraError, ReadError
from .execution.merging import merge
from .execution.result import Result
from .execution.store import load_result
from .inputs.events import jets, read
from .models.dipz.model import load_model
from .models.exchange.export import export_model
from .models.exchange.lwtnn import import_lwtnn
from .models.onnx_z_model import OnnxZModel
from .processors.association import associate
from .processors.decorrelation import DecorrelationProcessor
from .processors.discriminants import llr, mlpl
from .processors.jet_shapes import substructure
from .processors.pileup import PileupProcessor
from .processors.smearing import normal
from .running import run, train_taggers
from .samples import sample
from .simulation.production import simulate

__version__: str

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
