import re
from pathlib import Path

import pytest

from docs.reference import built_in_rules, leaves, meaning, plug_in_api
from tallyboard import board, kernel
from tallyboard.board import plugin
from tallyboard.transports.cli import tallyboard
from tests.compatibility import record_surface
from tests.compatibility.record_surface import REMEDY, breaks, current, losses, recorded
from tests.support.processes import ROOT


def test_the_public_surface_only_grows():
    then = recorded()
    kinds = {"tool", "route", "command", "setting", "refusal", "event", "python"}
    kinds |= {"view", "wait", "limit", "variable", "plug-ins", "reply"}
    assert {name.split()[0] for name in then} == kinds
    lost = breaks(then, current())
    assert not lost, "\n".join((*lost, REMEDY))


def test_the_reply_of_every_command_is_recorded():
    then = recorded()
    commands = {ctx.command_path.removeprefix("tallyboard ") for ctx in leaves(tallyboard)}
    unseen = {name for name in commands - {"call"} if f"reply {name}" not in then}
    # These run on, need a repository or a model, answer another program, or need a stand-in for the system.
    assert unseen == {
        *("completion", "guard", "hook", "land", "logs", "mcp", "serve", "state", "supervise", "web", "work"),
        # Its fields are those of the OpenAPI standard.
        "openapi",
        "semantic on",
        *(f"service {name}" for name in ("install", "status", "uninstall")),
    }


def test_the_manual_offers_all_that_the_client_exports():
    manual = "".join(page.read_text("utf-8") for page in Path(ROOT, "docs").glob("*.md"))
    assert [name for name in board.__all__ if not re.search(rf"\b{name}\b", manual)] == []


@pytest.mark.parametrize("module", [kernel, plugin])
def test_the_reference_explains_all_that_a_plug_in_may_import(module):
    section = "\n".join(plug_in_api(built_in_rules()))
    assert [name for name in module.__all__ if not re.search(rf"^\| `{name}\b", section, re.M)] == []
    assert [name for name in module.__all__ if not meaning(module, name)] == []


# Every other first word is left to plug-ins, so this list never grows.
OUR_WORDS = """
    access ageing agent agents artifacts board call claims clock content curation deliveries doubt doubts
    entries entry files grant grants lease leases lost mail messages operations outcomes path paths pins
    policy presence quota quotas readiness receipt receipts records refusals review reviews schemas search
    secrets setting settings standings task tasks thread threads told trust verdicts votes"""


def test_built_in_names_keep_out_of_the_way_of_plug_ins():
    rules = built_in_rules()
    names = [*rules.types, *rules.known_settings(), *(policy.name for policy in rules.policies)]
    for one in rules.projections:
        names += [one.name, *one.full_text, *(table.name for table in (*one.tables, *one.side_tables))]
    assert [name for name in names if re.split("[-_.]", name)[0] not in OUR_WORDS.split()] == []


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


@pytest.mark.parametrize(
    ("changelog", "unannounced"),
    [
        ("### Upgrading\n`say.to` `old`", ["command"]),
        ("### Upgrading\n`tool say.to` `tool old` `export\n  --out`", []),
        ("### Upgrading\n```sh\nx\n```\n`tallyboard export --out` `old`", ["tool say.to"]),
        ("### Upgrading\n`say` `to` `export` say.to `tool` `old`", ["command", "tool say.to"]),
        ("### Upgrading\n`old`\n### Fixed\n`say.to`", ["command", "tool say.to"]),
        ("## 0.2.0\n### Upgrading\n`old` `say.to`", ["command", "tool say.to", "tool old ", "tool old.x"]),
    ],
)
def test_a_break_passes_only_if_the_upgrade_steps_name_it(tmp_path, monkeypatch, changelog, unannounced):
    monkeypatch.setattr(record_surface, "CHANGELOG", tmp_path / "CHANGELOG.md")
    record_surface.CHANGELOG.write_text(f"# Changelog\n## Unreleased\n{changelog}\n")
    now = {"command tallyboard export": {}, "tool say": {}, "tool say.to": {"maxLength": 5}}
    then = (
        {"command tallyboard export --out": {}} | now | {"tool say.to": {}, "tool old": {}, "tool old.x": {}}
    )
    found = breaks(then, now)
    assert [line[: len(start)] for line, start in zip(found, unannounced, strict=True)] == unannounced
