"""The small samples that come with the package, from its own simulation."""

from pathlib import Path

from jetsieve.errors import InputError

_NAMES = ("ttbar", "w", "qcd", "zprime_70", "zprime_100", "zprime_130")


def sample(name: str) -> Path:
    """Return the file of a shipped sample. No shipped model was fitted on any of them.

    Args:
        name: `ttbar`, with pile-up and tracks. Or, with large-radius jets: `w`, `qcd`, `zprime_70`,
            `zprime_100` or `zprime_130`.
    """
    if name not in _NAMES:
        raise InputError(f"There is no sample {name}. Choose from {', '.join(_NAMES)}.")
    return Path(__file__).parent / "data" / f"{name}.root"
