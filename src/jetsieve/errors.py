"""The errors that jetsieve raises on purpose. Each message names the cause and the cure."""

import importlib.util


class JetsieveError(Exception):
    """A problem that the user can fix. The command line prints it without a traceback."""


class InputError(JetsieveError, ValueError):
    """A file, an array or a setting cannot be used as given."""


class ReadError(JetsieveError):
    """A file could not be opened, or its bytes could not be decoded."""


class MissingExtraError(JetsieveError, ImportError):
    """An optional dependency is not installed."""


def require_extra(extra: str, *modules: str) -> None:
    """Raise, with the install command, unless all of the extra's `modules` can be imported."""
    missing = [name for name in modules if importlib.util.find_spec(name) is None]
    if missing:
        raise MissingExtraError(
            f"This needs {' and '.join(missing)}, from jetsieve's '{extra}' extra. "
            f'In the jetsieve checkout, run: pip install ".[{extra}]"'
        )
