import re
from importlib import import_module
from pathlib import Path

import pytest

from tests.compatibility import record_surface
from tests.compatibility.record_surface import REMEDY, current, losses, recorded
from tests.compatibility.surface import PUBLIC_MODULES
from tests.support.processes import ROOT


def test_the_public_surface_only_grows():
    then = recorded()
    kinds = {"tool", "route", "command", "setting", "refusal", "event", "python"}
    assert {name.split()[0] for name in then} == kinds
    lost = [*losses(then, current())]
    assert not lost, "\n".join((*lost, REMEDY))


@pytest.mark.parametrize("module", PUBLIC_MODULES)
def test_nothing_is_exported_that_the_manual_does_not_offer(module):
    manual = "".join(Path(ROOT, "docs", page).read_text("utf-8") for page in ("calls.md", "plugins.md"))
    assert [name for name in import_module(module).__all__ if not re.search(rf"\b{name}\b", manual)] == []


@pytest.mark.parametrize(
    ("narrow", "wide"),
    [
        (None, {}),
        ({"requires": ["a"]}, {}),
        ({"requires": ["a", "b"]}, {"requires": ["a"]}),
        ({"choices": ["a"]}, {"choices": ["a", "b"]}),
        ({"choices": ["a"]}, {}),
        ({"types": ["integer"]}, {"types": ["integer", "number"]}),
        ({"maxLength": 5}, {"maxLength": 6}),
        ({"maxItems": 5}, {}),
        ({"minimum": 1}, {"minimum": 0}),
        ({"sets": ["all"]}, {"sets": ["all", "worker"]}),
        ({}, {"repeats": True}),
        ({"positional": ["a"]}, {"positional": ["a", "b"]}),
    ],
)
def test_narrowing_is_a_loss_and_widening_is_none(narrow, wide):
    narrow, wide = {} if narrow is None else {"x": narrow}, {"x": wide}
    assert (len([*losses(wide, narrow)]), [*losses(narrow, wide)]) == (1, [])


@pytest.mark.parametrize(
    ("then", "now"),
    [({"positional": ["a", "b"]}, {"positional": ["b", "a"]}), ({"status": 404}, {"status": 400})],
)
def test_a_change_of_meaning_is_a_loss(then, now):
    assert len([*losses({"x": then}, {"x": now})]) == 1


def test_recording_adds_and_never_forgets(tmp_path, monkeypatch):
    monkeypatch.setattr(record_surface, "RECORD", tmp_path / "surface.jsonl")
    for now in ({"a": {}}, {"a": {}, "b": {}}):
        monkeypatch.setattr(record_surface, "current", now.copy)
        record_surface.main()
    monkeypatch.setattr(record_surface, "current", {"b": {}}.copy)
    with pytest.raises(SystemExit, match="a is gone"):
        record_surface.main()
    assert recorded() == {"a": {}, "b": {}}
