"""The small samples that come with the package, from its own simulation."""

from pathlib import Path

from jetsieve.errors import InputError

_NAMES = ("ttbar", "w", "qcd")


def sample(name: str) -> Path:
    """The file of `ttbar`, for pile-up, or of `w` or `qcd`. No shipped model was fitted on them."""
    if name not in _NAMES:
        raise InputError(f"There is no sample {name}. Choose from {', '.join(_NAMES)}.")
    return Path(__file__).parent / "data" / f"{name}.root"
