"""Work as bytes for another process, with one plain message for what cannot make the journey."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import cloudpickle

from jetsieve.errors import InputError


def to_bytes(work: object) -> bytes:
    """Pickle a processor or a function, with the user's functions and models in it."""
    try:
        pickled: bytes = cloudpickle.dumps(work)
    except (pickle.PickleError, TypeError, AttributeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"One of your functions or models cannot be sent to another process ({error}). Have "
            "the function create that object when it is called, or run without workers."
        ) from error
    return pickled


def from_bytes(pickled: bytes, place: str) -> Any:
    """Undo `to_bytes`. `place` starts a message, as in "The worker at tcp://…"."""
    with naming_missing_modules(place):
        try:
            return cloudpickle.loads(pickled)
        except ModuleNotFoundError:
            raise
        except Exception as error:
            raise InputError(
                f"{place} cannot load one of your functions or models ({type(error).__name__}: "
                f"{error}). Give it the same Python, and the same version of your modules, as the "
                "process that sent them."
            ) from error


@contextmanager
def naming_missing_modules(place: str) -> Iterator[None]:
    """Turn a failed import in `place` into a message with the cure."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name is None:
            raise
        raise InputError(
            f"{place} has no module '{error.name}', which one of your functions or models needs. "
            "Install it there. If it is a file of your own, you can send it along instead: call "
            f"cloudpickle.register_pickle_by_value({error.name}) after importing it."
        ) from error
