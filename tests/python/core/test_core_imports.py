"""The package's files and folders import each other in one direction, and by name."""

import ast
import graphlib
from pathlib import Path

import pytest


def module_name(path):
    return ".".join(path.with_suffix("").parts).removesuffix(".__init__")


def imported_names(tree, package):
    """Yields the dotted names that a file imports: at the top, in functions or for types alone."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = package[: len(package) + 1 - node.level] if node.level else ()
            origin = ".".join([*above, *filter(None, [node.module])])
            yield from (f"{origin}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Call) and "import" in ast.unparse(node.func):
            yield from (arg.value for arg in node.args[:1] if isinstance(arg, ast.Constant))


def faults(root):
    """Yields the star imports in a package, and a circle of its files and of its folders."""
    paths = {module_name(p.relative_to(root.parent)): p for p in root.rglob("*.py")}
    modules = {*paths, *(module_name(p.relative_to(root.parent)) for p in root.rglob("*.pyi"))}
    modules.add(f"{root.name}._calls")  # A generated stub.
    files, folders = {}, {}
    for importer, path in paths.items():
        package = path.relative_to(root.parent).parent.parts
        for name in imported_names(ast.parse(path.read_text()), package):
            if name.endswith("*"):
                yield f"{importer} imports {name}"
            while name and name not in modules:
                name = name.rpartition(".")[0]
            files.setdefault(importer, set()).add(name)
            ours, theirs = (".".join(module.split(".")[:2]) for module in (importer, name))
            folders.setdefault(ours, set()).update({theirs} - {ours})
    for graph in (files, folders):
        try:
            graphlib.TopologicalSorter(graph).prepare()
        except graphlib.CycleError as circle:
            yield " <- ".join(circle.args[1])


def test_the_package_has_no_circle_and_no_star_import(checkout):
    assert list(faults(checkout / "bindings/python/shardwise")) == []


@pytest.mark.parametrize(
    "line",
    [
        "from math import *",
        "import top.a.one",
        "def f():\n    from top.a import one",
        "if TYPE_CHECKING:\n    from ..a.one import Name",
        "importlib.import_module('top')",
        "from top.a.leaf import Name",
    ],
)
def test_each_kind_of_fault_is_found(tmp_path, line):
    sources = {"__init__": "import top.a.one", "a/one": "import top.b.two", "a/leaf": ""}
    for name, text in {**sources, "b/two": ""}.items():
        path = Path(tmp_path, "top", f"{name}.py")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    assert not list(faults(tmp_path / "top"))
    path.write_text(line)
    assert list(faults(tmp_path / "top"))
