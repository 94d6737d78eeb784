"""Dense layers that are packed once and applied many times."""

from collections.abc import Sequence

import numpy as np

from jetsieve.kernels import device
from jetsieve.kernels.arrays import Floats
from jetsieve.kernels.dense import Layer, _forward, pack, plain_forward
from jetsieve.kernels.threads import in_parallel


class DenseStack:
    def __init__(self, layers: Sequence[Layer]) -> None:
        self._layers = layers
        self._packed = pack(layers)

    def __call__(self, x: Floats) -> Floats:
        """Map float32 (features, rows) to (outputs, rows), on the array's device."""
        if device.on_cuda(x):
            return plain_forward(self._layers, x)
        out = np.empty((len(self._layers[-1].bias), x.shape[1]), np.float32)
        in_parallel(_forward, x.shape[1], 20_000, *self._packed, x, out)
        return out
