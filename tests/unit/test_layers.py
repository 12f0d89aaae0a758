"""Imports follow the layers of docs/architecture.md and form no cycle, lazy imports included."""

import ast
import graphlib
from collections import Counter
from pathlib import Path

import pytest

from helpers.paths import PROJECT

# A module may import from its own layer and from the earlier ones. Names are relative to
# `softcanopy`; a module that is not listed belongs to the layer of its nearest listed package.
LAYERS = [
    "errors",
    "version",
    "core",
    "mahout",
    "tables",
    "distances",
    "preprocessing",
    "algorithms",
    "tuning",
    "models",
    "pipeline",
    "report",
    "notebook",
    "clusterdump",
    "api",
    "estimators",
    "spark",
    "jobs.flags",
    "jobs.exit_status",
    "jobs.options",
    "jobs.storage",
    "jobs.tasks",
    "jobs.backends",
    "jobs.artifacts",
    "jobs",
    "jobs.cli",
]
# These modules only export the public names or start the command line.
ENTRY_MODULES = {"", "__main__", "jobs"}
MAX_MODULES_PER_DIRECTORY = 18


def find_modules():
    paths = {}
    for root, prefix in (PROJECT / "lib/softcanopy", ()), (PROJECT / "jobs", ("jobs",)):
        for path in root.rglob("*.py"):
            parts = (*prefix, *path.relative_to(root).with_suffix("").parts)
            paths[".".join(part for part in parts if part != "__init__")] = path
    return paths


def find_imports(path):
    """Yield the project's modules that the file imports anywhere in its body."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            continue
        for name in names:
            if name.startswith("softcanopy."):
                yield find_longest_prefix(name.removeprefix("softcanopy."), MODULES)


def find_longest_prefix(name, candidates):
    while name and name not in candidates:
        name = name.rpartition(".")[0]
    return name


def get_layer_index(module):
    return LAYERS.index(find_longest_prefix(module, LAYERS))


MODULES = find_modules()
IMPORTS = {module: set(find_imports(path)) - {module} for module, path in MODULES.items()}


def test_no_module_imports_from_a_later_layer():
    violations = [
        f"{module} imports {imported or 'softcanopy'}"
        for module in sorted(IMPORTS.keys() - ENTRY_MODULES)
        for imported in sorted(IMPORTS[module])
        if imported in ENTRY_MODULES or get_layer_index(imported) > get_layer_index(module)
    ]
    assert violations == []


def test_imports_form_no_cycle():
    try:
        order = list(graphlib.TopologicalSorter(IMPORTS).static_order())
    except graphlib.CycleError as error:
        pytest.fail(f"import cycle: {' <- '.join(error.args[1])}")
    assert sorted(order) == sorted(MODULES)


def test_directories_stay_small():
    counts = Counter(path.parent for path in MODULES.values() if path.name != "__init__.py")
    assert {path: n for path, n in counts.items() if n > MAX_MODULES_PER_DIRECTORY} == {}


def test_every_package_is_installed():
    packages = {
        f"softcanopy.{module}".rstrip(".")
        for module, path in MODULES.items()
        if path.name == "__init__.py"
    }
    assert packages - set(Path(PROJECT, "setup.cfg").read_text().split()) == set()
