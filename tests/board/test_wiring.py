import pkgutil
from importlib import import_module

import pytest

from tallyboard.board import operations, wiring
from tallyboard.board.extension_points import BRIEF
from tallyboard.board.protocol.operation import OPERATIONS, find, named
from tallyboard.kernel.registry import load_rules


def test_each_row_lists_what_its_module_provides():
    provided = {}
    for found in pkgutil.walk_packages(operations.__path__, f"{operations.__name__}."):
        if provisions := getattr(import_module(found.name), "PROVIDES", None):
            provided[found.name.removeprefix(f"{operations.__name__}.")] = {
                value.name if point is OPERATIONS else point for point, value in provisions
            }
    for module in wiring._PAGE_OPERATIONS:
        del provided[module]

    assert {module: set(row) for module, row in wiring._OPERATIONS.items()} == provided


def test_an_operation_is_the_same_by_its_name_as_among_all():
    rules = load_rules(wiring.catalog())

    assert {name: find(rules, name) for name in named(rules)} == named(rules)
    assert find(rules, "nothing") is None


def test_an_operation_that_its_row_leaves_out_is_still_found(monkeypatch):
    monkeypatch.setitem(wiring._OPERATIONS, "why", [])

    assert find(load_rules(wiring.catalog()), "why").name == "why"


def test_a_module_that_provides_a_point_beyond_its_row_does_not_load(monkeypatch):
    monkeypatch.setitem(wiring._OPERATIONS, "brief", ["join", "brief"])
    wiring._provisions.cache_clear()

    with pytest.raises(ImportError, match=f"brief provides '{BRIEF.name}'. Add that to its row"):
        wiring.operations()
