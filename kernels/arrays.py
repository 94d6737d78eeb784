"""The types of arrays.

They are written as NumPy's. Where a function says that it runs on either device, a `GpuArray` of
the same dtype will do.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
"""Of any dtype, such as a branch as it is stored."""
Floats: TypeAlias = NDArray[np.floating[Any]]
Integers: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
