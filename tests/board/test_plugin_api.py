"""Built-in features use nothing that an outside package lacks."""

import ast
import inspect
import tomllib
from graphlib import TopologicalSorter
from importlib import import_module
from pathlib import Path

import grimp
import pytest

from tallyboard import kernel
from tallyboard.board import plugin

ROOT = Path(__file__).parents[2]
LINTER = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["importlinter"]
FEATURES = ("tallyboard.policies", "tallyboard.projections")


def exceptions(contract):
    """The importers and modules that a contract lets through."""
    found = next(one for one in LINTER["contracts"] if one.get("id") == contract)
    return [line.split(" -> ") for line in found["ignored_imports"]]


def uses(path):
    """Each module and name that a file takes from Tallyboard, also as `module.name`."""
    nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module.startswith("tallyboard."):
            for alias in node.names:
                module = f"{node.module}.{alias.name}"
                if not ROOT.joinpath(*module.split(".")[1:]).with_suffix(".py").exists():
                    yield node.module, alias.name
                    continue
                yield module, None
                for one in nodes:
                    match one:
                        case ast.Attribute(ast.Name(name), attr) if name == (alias.asname or alias.name):
                            yield module, attr


def sources(*folders):
    return [path for folder in folders for path in (ROOT / folder).rglob("*.py")]


def test_the_contract_allows_the_modules_that_are_exported_and_no_others():
    allowed = {module for importer, module in exceptions("plugin-api") if importer == "tallyboard.**"}
    exported = {module for module, _ in uses(ROOT / "board/plugin.py") if module.startswith(FEATURES)}
    assert allowed == exported


def test_what_one_feature_uses_of_another_is_exported():
    exports = [getattr(plugin, name) for name in plugin.__all__]
    whole = {one.__name__ for one in exports if inspect.ismodule(one)}
    private = [
        f"{path.relative_to(ROOT)}: {module}.{name}"
        for path in sources("policies", "projections")
        for module, name in uses(path)
        if name and module.startswith(FEATURES)
        if module.split(".")[2] != path.relative_to(ROOT).with_suffix("").parts[1]
        if name.startswith("_")
        or not (module in whole or any(getattr(import_module(module), name) is one for one in exports))
    ]
    assert private == []


@pytest.mark.parametrize("feature", ["landing", "gates", "schedule", "spend", "peers"])
def test_the_operations_of_an_added_feature_use_only_what_is_exported(feature):
    exports = [getattr(module, name) for module in (kernel, plugin) for name in module.__all__]
    whole = {one.__name__ for one in exports if inspect.ismodule(one)}
    # Their own columns stand there, so that the command line need not load the feature.
    whole.add("tallyboard.board.protocol.columns")
    own = [path for path in sources("board/operations") if feature in str(path.relative_to(ROOT))]
    private = [
        f"{path.relative_to(ROOT)}: {module}.{name}"
        for path in own
        if path.parent.name != "page"
        for module, name in uses(path)
        if name and feature not in module and module not in whole
        if not any(getattr(import_module(module), name) is one for one in exports)
    ]
    assert own
    assert private == []


def test_what_a_feature_uses_of_the_kernel_is_exported():
    allowed = {module for importer, module in exceptions("kernel-api") if importer == "tallyboard.**"}
    exports = (getattr(kernel, name) for name in kernel.__all__)
    assert allowed == {one.__name__ for one in exports if inspect.ismodule(one)}
    used = {one for path in sources("policies", "projections") for one in uses(path)}
    assert {name for module, name in used if module == kernel.__name__} <= {*kernel.__all__}


def test_no_modules_import_each_other_in_a_circle():
    graph = grimp.build_graph(*LINTER["root_packages"], cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    # A CycleError names the circle.
    assert len([*TopologicalSorter(imports).static_order()]) == len(imports) > 300
