"""The Python file of `--selection`, with the modules that lie beside it."""

import ast
import difflib
import glob
import importlib
import re
import runpy
import shutil
import sys
import tempfile
import threading
import types
import weakref
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jetsieve.errors import InputError
from jetsieve.models.fingerprint import file_digest, noting_files_read

_import_lock = threading.RLock()
_LARGEST_CARRIED = 2**26
"""In bytes. A larger file must be where every worker can read it."""


@dataclass(frozen=True)
class SelectionFile:
    """What running the file gave.

    Its neighbours are kept out of `sys.modules`. They are therefore read afresh each time, and
    cloudpickle sends them to the workers whole, where it would otherwise send only their names.
    """

    path: Path
    defined: dict[str, Any]
    modules: dict[str, types.ModuleType]
    """The neighbours that it imports."""
    digests: tuple[str, ...]
    """Of the file, of those modules, and of any other file that they read as they ran."""
    carried: dict[str, bytes]
    """If the code names data files beside it: those and the code, by their path in the folder."""
    works_in_folder: bool
    """Whether its folder was the working one, so that its relative paths start there."""

    @classmethod
    def run(cls, given: str, names: Sequence[str]) -> "SelectionFile":
        """Run the file, and keep those of `names` that it defines."""
        path, read = Path(given).absolute(), set[str]()
        try:
            with _importing_from(path.parent) as modules, noting_files_read(read):
                namespace = runpy.run_path(str(path))
                _import_neighbours(path, path.parent, set())
        except Exception as error:
            raise InputError(f"Cannot run {given}: {type(error).__name__}: {error}") from error
        _refuse_near_misses(path, namespace, names)
        defined = {name: namespace[name] for name in names if name in namespace}
        if not defined:
            raise InputError(f"{given} must define at least one of {', '.join(names)}.")
        read.update(module.__file__ for module in modules.values() if module.__file__)
        code = [path, *(Path(x.__file__) for x in modules.values() if x.__file__)]
        data = _named_files(code, path.parent)
        read.update(map(str, data))
        digests = tuple(sorted(filter(None, map(file_digest, read))))
        carried = {str(x.relative_to(path.parent)): x.read_bytes() for x in (*code, *data) if data}
        return cls(path, defined, modules, digests, carried, path.parent == Path.cwd())

    def on_this_machine(self, names: Sequence[str]) -> "SelectionFile":
        """Return it as it is if its data files are in place. Otherwise run a copy among them."""
        positions = {self.path.parent / name: content for name, content in self.carried.items()}
        if all(
            position.is_file() and position.read_bytes() == x for position, x in positions.items()
        ):
            return self
        folder = Path(tempfile.mkdtemp(prefix="jetsieve-"))
        for name, content in self.carried.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        with _import_lock, chdir(folder) if self.works_in_folder else nullcontext():
            copy = self.run(str(folder / self.path.name), names)
        weakref.finalize(copy, shutil.rmtree, folder, ignore_errors=True)
        return copy

    def carries(self, path: str) -> bool:
        return any(Path(path) == self.path.parent / name for name in self.carried)

    @contextmanager
    def at_home(self) -> Iterator[None]:
        """Let a function import the file's neighbours, and find its files, while it runs."""
        has_moved = bool(self.carried) and self.works_in_folder and self.path.parent != Path.cwd()
        if not self.modules and not has_moved:
            yield
            return
        with _import_lock, chdir(self.path.parent) if has_moved else nullcontext():
            hidden = {name: sys.modules[name] for name in self.modules if name in sys.modules}
            sys.modules.update(self.modules)
            try:
                yield
            finally:
                for name in self.modules:
                    del sys.modules[name]
                sys.modules.update(hidden)


def _named_files(code: Sequence[Path], folder: Path) -> list[Path]:
    """Return the data files in or below the folder whose names the code spells out.

    A name may be one part of a path, and an f-string stands for every name that it could give.
    """
    patterns = set()
    for node in (node for path in code for node in ast.walk(ast.parse(path.read_bytes()))):
        if isinstance(node, ast.JoinedStr):
            parts = (
                glob.escape(str(x.value)) if isinstance(x, ast.Constant) else "*"
                for x in node.values
            )
            patterns.add("".join(parts))
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            patterns.add(glob.escape(node.value))
    patterns = {x for x in patterns if re.fullmatch(r"[^/\s\0][^\s\0]{0,200}", x) and ".." not in x}
    below = ["", *(x for x in patterns if "*" not in x and (folder / x).is_dir())]
    found = {
        folder / part / name
        for part in below
        for pattern in patterns
        if re.search(r"[^.]\.\w+$", pattern)
        for name in glob.glob(pattern, root_dir=folder / part)  # noqa: PTH207
    }
    return sorted(
        x for x in found - set(code) if x.is_file() and x.stat().st_size <= _LARGEST_CARRIED
    )


def _refuse_near_misses(path: Path, namespace: dict[str, Any], names: Sequence[str]) -> None:
    """Refuse a name like one of ours that nothing in the file uses, since it would be ignored."""
    nodes = ast.walk(ast.parse(path.read_bytes()))
    used = {x.id for x in nodes if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Load)}
    for own in sorted(namespace.keys() - used - set(names)):
        if close := difflib.get_close_matches(own.lower(), set(names) - namespace.keys(), 1, 0.9):
            raise InputError(f"{path} defines {own}, which is not used. Call it {close[0]}.")


def _is_neighbour(name: str, module: object, folder: Path) -> bool:
    top = folder / name.partition(".")[0]
    attributes = getattr(module, "__dict__", {})
    positions = [attributes.get("__file__"), *attributes.get("__path__", ())]
    return top.name not in ("jetsieve", "__main__") and any(
        Path(position) == top.with_suffix(".py") or Path(position).is_relative_to(top)
        for position in filter(None, positions)
    )


def _take_neighbours(folder: Path) -> dict[str, types.ModuleType]:
    beside = {path.stem for path in folder.iterdir()}
    names = [
        name
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] in beside and _is_neighbour(name, module, folder)
    ]
    return {name: sys.modules.pop(name) for name in names}


@contextmanager
def _importing_from(folder: Path) -> Iterator[dict[str, types.ModuleType]]:
    """Yield a dict that, at the end, holds the modules that were imported from `folder`."""
    modules: dict[str, types.ModuleType] = {}
    with _import_lock:
        hidden, no_bytecode = _take_neighbours(folder), sys.dont_write_bytecode
        # Python would trust its compiled copy of a file that was edited within the same second.
        sys.dont_write_bytecode = True
        sys.path.insert(0, str(folder))
        importlib.invalidate_caches()
        try:
            yield modules
        finally:
            modules.update(_take_neighbours(folder))
            sys.path.remove(str(folder))
            sys.dont_write_bytecode = no_bytecode
            sys.modules.update(hidden)


def _import_neighbours(path: Path, folder: Path, seen: set[Path]) -> None:
    """Also import those that only a function's body names, since a worker could not find them."""
    seen.add(path)
    for node in ast.walk(ast.parse(path.read_bytes())):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names = [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
        for name in names:
            stem = folder.joinpath(*name.split("."))
            for source in (stem.with_suffix(".py"), stem / "__init__.py"):
                if source.is_file() and source not in seen:
                    importlib.import_module(name)
                    _import_neighbours(source, folder, seen)
