"""The shape of the package, which docs/architecture.md describes."""

import ast
import re
from collections import Counter
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

import leastloss
from leastloss.models.registry import MODELS, STATED

ROOT = Path(leastloss.__file__).parent
LAYERS = (
    *("utils", "jit", "theory", "tables", "io", "models", "formulas", "problem", "policy", "explain", "batch"),
    *("datasets", "evaluation", "monitoring", "training", "storage", "backends", "api", "report", "export"),
    *("estimator", "server", "web", "cli", "__main__"),
)
PRINTING = ("leastloss.utils.summary", "leastloss.report.registry")
"""The one upward import: a summary loads its renderer when it is first printed, even one that was unpickled."""


def module_name(path):
    return ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__")


PATHS = {module_name(path): path for path in ROOT.rglob("*.py")}
TREES = {name: ast.parse(path.read_text("utf-8")) for name, path in PATHS.items()}


def named_in_imports(tree):
    """Every dotted name that is imported anywhere in a module, by any means."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "Import by the full name."
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("import_module", "__import__")):
            assert isinstance(node.args[0], ast.Constant), "Name the module in a literal, so that it can be checked."
            yield node.args[0].value


def import_graph(trees):
    def module_of(name):
        return name if name in trees else name.rpartition(".")[0]

    return {
        name: {each for each in map(module_of, named_in_imports(tree)) if each in trees and (name, each) != PRINTING}
        for name, tree in trees.items()
    }


def test_there_is_no_import_cycle():
    TopologicalSorter(import_graph(TREES)).prepare()


@pytest.mark.parametrize(
    "source",
    [
        "import p.a",
        "from p import a",
        "def f():\n    from p.a import g",
        "if TYPE_CHECKING:\n    from p.a import G",
        "importlib.import_module('p.a')",
    ],
)
def test_a_cycle_is_seen_however_it_is_written(source):
    with pytest.raises(CycleError):
        TopologicalSorter(import_graph({"p.a": ast.parse("import p.b"), "p.b": ast.parse(source)})).prepare()


def test_each_package_imports_only_from_those_before_it():
    def layer(name):
        return LAYERS.index(name.split(".")[1])

    graph = import_graph(TREES)
    assert not [(name, each) for name in graph for each in graph[name] if layer(each) > layer(name)]


def test_no_folder_holds_more_than_20_modules():
    assert max(Counter(path.parent for path in PATHS.values()).values()) <= 20


def test_a_class_name_means_one_thing():
    """The schema of a file format keeps the names that it was released with."""
    trees = [tree for name, tree in TREES.items() if not re.search(r"\.format\d+$", name)]
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_no_code_compares_a_model_by_name():
    names = {*MODELS, STATED.name}
    comparisons = [
        (module, ast.unparse(node))
        for module, tree in TREES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Compare | ast.MatchValue)
        and any(isinstance(each, ast.Constant) and each.value in names for each in ast.walk(node))
    ]
    assert comparisons == []


def test_the_architecture_page_names_every_package_and_only_files_that_exist():
    page = (Path(__file__).parents[1] / "docs" / "architecture.md").read_text("utf-8")
    assert re.findall(r"^\| `([a-z]+)(?:/|\.py)` ", page, re.M) == list(LAYERS[:-1])
    assert all(any(ROOT.glob(f"**/{name}")) for name in re.findall(r"`((?!tests/)[\w/]+\.py)`", page))
