"""Digests of users' functions, so that work done with others is never reused.

A function's behaviour lies in its code, in the values and helpers that it reaches, and in the files
that it reads. What these digests cannot see, a resumed run checks by the functions' output.
"""

import contextvars
import functools
import hashlib
import io
import os
import pickle
import site
import sys
import sysconfig
import traceback
import types
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_LIBRARY_FOLDERS = tuple(
    f"{folder}{os.sep}"
    for folder in (
        *site.getsitepackages(),
        site.getusersitepackages(),
        sysconfig.get_path("stdlib"),
        Path(__file__).parents[1],
        *("/dev", "/etc", "/proc", "/sys", "/usr/share"),
    )
)
_READ_NATIVELY = (".parquet", ".arrow", ".feather", ".h5", ".hdf5", ".onnx", ".root", ".json.gz")
"""Libraries open these without Python's knowing, so a name of one stands for its content."""
_LARGEST_HASHED = 2**27


def is_users_file(path: str | None) -> bool:
    """False for what is installed, and for the system's own files."""
    return bool(path) and not str(path).startswith((*_LIBRARY_FOLDERS, "<frozen"))


def place_of(error: Exception) -> str:
    """Return the user's own file and line that are nearest to the error, in brackets."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if is_users_file(frame.filename)]
    return f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""


def file_digest(path: str | Path) -> str | None:
    """Return a digest of the file's content, or None if there is no such file."""
    if not Path(path).is_file():
        return None
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def digest(value: object) -> str:
    """Return a digest that is the same in every process, for any value or function."""
    return _digest(value, [])


def _digest(value: object, visiting: list[int]) -> str:
    if id(value) in visiting:
        return "itself"
    stream = io.BytesIO()
    try:
        _Describer(stream, value, [*visiting, id(value)]).dump(value)
    except Exception:
        # An open file, say. Pickling runs the object's own code, which can raise anything.
        return type(value).__qualname__
    return hashlib.sha256(stream.getvalue()).hexdigest()[:16]


class _Describer(pickle.Pickler):
    """Pickles by content what pickle would write by name, or in an order that changes."""

    def __init__(self, stream: io.BytesIO, root: object, visiting: list[int]) -> None:
        super().__init__(stream, protocol=4)
        # Otherwise the bytes depend on which equal strings happen to be one object.
        self.fast = True
        self._root, self._visiting = root, visiting

    def persistent_id(self, value: Any) -> str | None:
        visiting = self._visiting if value is self._root else [*self._visiting, id(value)]
        if value is not self._root and id(value) in self._visiting:
            return "itself"
        parts = _parts(value)
        if parts is None:
            return None
        digests = [_digest(part, visiting) for part in parts]
        return " ".join(sorted(digests) if isinstance(value, set | frozenset) else digests)


def _parts(value: Any) -> Iterable[object] | None:
    """What decides a value, or None if pickle describes it well enough."""
    if isinstance(value, set | frozenset):
        return value
    if isinstance(value, str | Path) and str(value).endswith(_READ_NATIVELY):
        return _file_parts(Path(value))
    if isinstance(value, types.CodeType):
        return value.co_code, value.co_consts, value.co_names
    if isinstance(value, types.ModuleType):
        path = getattr(value, "__file__", None)
        return value.__name__, file_digest(path) if path and is_users_file(path) else None
    if isinstance(value, types.FunctionType):
        return _function_parts(value)
    if isinstance(value, types.MethodType):
        return value.__func__, value.__self__
    if isinstance(value, property):
        return (value.fget,)
    if isinstance(value, staticmethod | classmethod | functools._lru_cache_wrapper):
        return (value.__wrapped__,)
    if isinstance(value, type):
        return _class_parts(value)
    return None


def _file_parts(path: Path) -> list[object] | None:
    if not os.path.isfile(path):  # noqa: PTH113 - Unlike pathlib, it takes a text of any length.
        return None
    size = path.stat().st_size
    return [os.fsencode(path), file_digest(path) if size <= _LARGEST_HASHED else size]


def _function_parts(function: types.FunctionType) -> list[object]:
    captured = [cell.cell_contents for cell in function.__closure__ or ()]
    if not is_users_file(function.__code__.co_filename):
        return [function.__module__, function.__qualname__, *captured]
    names = sorted(_names_in(function.__code__))
    reached = list(_values_named(function.__globals__, names, set()))
    for module in captured:
        if _is_users_module(module):
            reached += _values_named(vars(module), names, set())
    return [function.__code__, function.__defaults__, function.__kwdefaults__, *captured, *reached]


def _class_parts(kind: type) -> list[object]:
    members = {k: x for k, x in vars(kind).items() if callable(x) or not k.startswith("_")}
    module = sys.modules.get(kind.__module__)
    if module is not None and module.__name__ != "__main__" and not _is_users_module(module):
        return [kind.__module__, kind.__qualname__]
    return [kind.__qualname__, kind.__bases__, *members.items()]


def _is_users_module(value: object) -> bool:
    return isinstance(value, types.ModuleType) and is_users_file(getattr(value, "__file__", None))


def _names_in(code: types.CodeType) -> set[str]:
    inner = (_names_in(x) for x in code.co_consts if isinstance(x, types.CodeType))
    return set(code.co_names).union(*inner) - {"__file__", "__name__"}


def _values_named(namespace: dict[str, Any], names: list[str], seen: set[int]) -> Iterator[object]:
    """Yield the globals of these names, and likewise those of the user's modules among them."""
    seen.add(id(namespace))
    for name in names:
        if name in namespace:
            yield namespace[name]
            if _is_users_module(namespace[name]) and id(vars(namespace[name])) not in seen:
                yield from _values_named(vars(namespace[name]), names, seen)


_opened: contextvars.ContextVar[dict[str, bool] | None] = contextvars.ContextVar(
    "opened", default=None
)


@contextmanager
def noting_files_read(paths: set[str]) -> Iterator[None]:
    """Add to `paths` the user's files that this thread reads and does not write."""
    _listen()
    only_read: dict[str, bool] = {}
    token = _opened.set(only_read)
    try:
        yield
    finally:
        _opened.reset(token)
    paths.update(
        path
        for path, unchanged in only_read.items()
        if unchanged and is_users_file(path) and "__pycache__" not in path and Path(path).is_file()
    )


@functools.cache
def _listen() -> None:
    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or (only_read := _opened.get()) is None:
            return
        name, _, flags = arguments
        if not isinstance(name, int):
            path = str(Path(os.fsdecode(name)).absolute())
            only_read[path] = only_read.get(path, True) and flags & os.O_ACCMODE == os.O_RDONLY

    sys.addaudithook(note)
