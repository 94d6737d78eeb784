"""Imports run one way: see docs/architecture.md."""

import ast
import graphlib
from pathlib import Path

import pytest

from tools.reference import PAGES

ROOT = Path(__file__).parents[1]
SHARED = {"errors", "settings", "atomic", "progress"}
MAY_IMPORT = {
    "kernels": set(),
    "inputs": {"kernels"},
    "models": {"kernels"},
    "simulation": {"inputs", "kernels"},
    "processors": {"inputs", "models", "kernels"},
    "execution": {"processors", "inputs", "models", "kernels"},
    "analysis": {"execution", "processors", "inputs", "models", "kernels"},
    "condor": {"execution", "processors", "inputs", "models", "kernels", "simulation"},
}


def ours_imported_by(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = (f"{prefix}{alias.name}".split(".") for alias in node.names)
            yield from (parts[1] for parts in names if parts[0] == "jetsieve")


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_a_folder_imports_only_those_below_it(folder):
    found = {name for path in (ROOT / folder).rglob("*.py") for name in ours_imported_by(path)}
    assert found
    assert found <= MAY_IMPORT[folder] | SHARED | {folder}


@pytest.mark.parametrize("name", sorted(SHARED))
def test_what_all_may_import_imports_only_the_errors(name):
    assert set(ours_imported_by(ROOT / f"src/jetsieve/{name}.py")) <= {"errors"} - {name}


def our_modules():
    """Each module's path, by its name."""
    homes = {f"jetsieve.{folder}": ROOT / folder for folder in MAY_IMPORT}
    homes["jetsieve.cli"] = ROOT / "src/jetsieve/cli"
    modules = {f"jetsieve.{path.stem}": path for path in (ROOT / "src/jetsieve").glob("*.py")}
    for package, home in homes.items():
        for path in home.rglob("*.py"):
            modules[".".join([package, *path.relative_to(home).with_suffix("").parts])] = path
    return {name.removesuffix(".__init__"): path for name, path in modules.items()}


def modules_imported_by(path, modules):
    """Also within functions, where a circle could hide from Python."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                yield submodule if submodule in modules else node.module


def test_no_modules_import_each_other_in_a_circle():
    modules = our_modules()
    imports = {
        name: set(modules_imported_by(path, modules)) & modules.keys()
        for name, path in modules.items()
    }
    assert "jetsieve.kernels.gpu.deep_sets" in imports["jetsieve.kernels.deep_sets"]
    # The error lists the circle.
    graphlib.TopologicalSorter(imports).prepare()


@pytest.mark.parametrize("name", PAGES)
def test_the_reference_is_that_of_the_docstrings_and_explains_everything(name):
    text = PAGES[name]()
    assert (ROOT / "docs" / name).read_text() == text, "Run `make docs`."
    assert [line for line in text.splitlines() if line.endswith("|  |")] == []
