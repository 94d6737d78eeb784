"""What the formulas share that are written once for both devices, PyTorch and the ONNX tracer."""

import math
from collections.abc import Mapping
from typing import Any, TypeAlias

Operand: TypeAlias = Any
"""An array of any of those libraries. They have operators in common, but no type."""
Library: TypeAlias = Any
"""The module of its functions, or the tracer's `Graph`. Formulas call it `xp`."""
Operands: TypeAlias = Mapping[str, Operand]
MAX_ABS_ETA = 20.0
"""No detector reaches half as far, so a value beyond it is a sentinel."""


def wrap_angle(angle: Operand, xp: Library) -> Operand:
    """Bring an angle into [-π, π]. One that lies there keeps every bit."""
    return angle - xp.rint(angle / math.tau) * math.tau
