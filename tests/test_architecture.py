"""Imports run one way: see docs/architecture.md."""

import ast
from pathlib import Path

import pytest

import jetsieve as js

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


def test_every_public_name_exists_and_is_in_the_reference():
    reference = (ROOT / "docs/reference.md").read_text()
    for module, prefix in ((js, "js."), (js.plot, ""), (js.taggers, "")):
        for name in module.__all__:
            assert getattr(module, name)
            assert f"`{prefix}{name}" in reference
