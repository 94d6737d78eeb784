"""ONNX files as bytes, and their sessions, of which a process makes one for each."""

import hashlib
import threading
from pathlib import Path
from typing import Any

import numpy as np

from jetsieve.errors import InputError, require_extra
from jetsieve.kernels.threads import available_cores

DTYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(bool)": np.bool_}
_lock = threading.Lock()
_sessions: dict[tuple[str, bool], Any] = {}
_MOST_SESSIONS = 32


class OnnxGraph:
    """A whole model, which can be sent to workers."""

    def __init__(self, content: bytes, name: str) -> None:
        self.content, self.name = content, name
        self.digest = hashlib.sha256(content).hexdigest()[:16]

    @classmethod
    def load(cls, path: str | Path) -> "OnnxGraph":
        """Read a file, with any weights that lie in files beside it."""
        import onnx

        try:
            return cls(onnx.load(path).SerializeToString(), Path(path).name)
        except Exception as error:
            raise InputError(f"Cannot read {path} as ONNX ({error}). Check the file.") from None

    def session(self, use_gpu: bool = False) -> Any:
        """Return the ONNX Runtime session. A GPU is used if that runtime was built for one."""
        require_extra("onnx", "onnxruntime")
        import onnxruntime

        use_gpu = use_gpu and "CUDAExecutionProvider" in onnxruntime.get_available_providers()
        with _lock:
            if (self.digest, use_gpu) not in _sessions:
                if len(_sessions) >= _MOST_SESSIONS:
                    del _sessions[next(iter(_sessions))]
                _sessions[self.digest, use_gpu] = self._new_session(onnxruntime, use_gpu)
            return _sessions[self.digest, use_gpu]

    def _new_session(self, onnxruntime: Any, use_gpu: bool) -> Any:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = available_cores()
        providers = ["CUDAExecutionProvider"] if use_gpu else []
        try:
            return onnxruntime.InferenceSession(
                self.content, options, providers=[*providers, "CPUExecutionProvider"]
            )
        except Exception as error:
            raise InputError(
                f"ONNX Runtime cannot load {self.name} ({error}). Upgrade it, or export the model "
                "for an older opset."
            ) from None

    @property
    def metadata(self) -> dict[str, str]:
        return dict(self.session().get_modelmeta().custom_metadata_map)
