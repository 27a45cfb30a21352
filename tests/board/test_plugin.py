"""The example plug-in, installed by pip, and a plug-in that raises."""

import ast
import json
import shutil
import subprocess
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace

import pytest

from tallyboard.board import plugin
from tallyboard.board.wiring import catalog
from tallyboard.kernel import EventType, ExtensionPoint, Refusal
from tests.support.cli import bare_cli, cli, clock, present, url, world  # noqa: F401
from tests.support.clients import over_stdio
from tests.support.processes import ROOT, command_line, environment

EXAMPLE = Path(ROOT, "examples", "plugin")

FAULTY = """
from tallyboard.board.plugin import SETTING_CHANGED
from tallyboard.kernel import Policy

def guard(ctx, draft):
    if draft.topic == "odd":
        raise ZeroDivisionError("a bug")

def changed(ctx, event):
    if event.data["name"] != "policy.faulty":
        raise ZeroDivisionError("another")
    yield from ()

POLICY = Policy("faulty", guard=guard, react={SETTING_CHANGED: changed})
"""


# What the governance policies do: a deadline by a setting, roles, quotas, trust, and catching up.
STEWARD = """
from tallyboard.board import plugin as p
from tallyboard.kernel import Policy, Refusal, Setting, Topics

AT_MS = Setting.integer("steward.at_ms", 0, 0, 2**52, "When to ask for a check.")

def deadline(view):
    return None if p.task_counts(view, Topics.parse(["checks"])) else p.setting_value(view, AT_MS) or None

def due(ctx):
    score, status = p.entry_trust(ctx.view, p.find_entry(ctx.view, "t/note/a"))
    added = yield from p.add_task(ctx, f"Check it: {score}, {status}", topic="checks")
    yield from p.notify(ctx, "operator", p.task_title(ctx.view, p.find_task(ctx.view, added)), "Filed.")

def objection(ctx, task):
    held = p.held_tasks(ctx.view, ctx.agent) + p.held_paths(ctx.view, ctx.agent)
    if held and not p.may(ctx, "settle"):
        return Refusal("paused", f"{p.voter(ctx, ctx.agent)} holds {held}.")

def switched(ctx, event):
    if event.data["name"] == "policy.steward":
        yield from p.notify(ctx, "operator", "On duty", "Hello.")

POLICY = Policy(
    "steward", next_deadline=deadline, due=due, settings=[AT_MS], react={p.SETTING_CHANGED: switched},
    provides=[p.OBJECTIONS.provide(objection)],
)
"""


def test_the_example_imports_only_the_public_modules():
    nodes = [node for file in EXAMPLE.glob("*/*.py") for node in ast.walk(ast.parse(file.read_text()))]
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    ours = {module for module in modules if module.partition(".")[0] == "tallyboard"}
    assert ours == {"tallyboard.kernel", "tallyboard.board.plugin"}


def test_every_hook_and_event_that_a_governance_policy_uses_is_public():
    exported = [getattr(plugin, name) for name in plugin.__all__]
    exported += [value for one in exported if isinstance(one, ModuleType) for value in vars(one).values()]
    public = {one for one in exported if isinstance(one, EventType | ExtensionPoint)}
    for name in catalog().on_by_default:
        policy = catalog().optional[name]()
        module = sys.modules[f"tallyboard.policies.governance.{name}"]
        source = Path(module.__file__).read_text()
        named = [
            getattr(vars(module).get(node.value.id), node.attr, None)
            for node in ast.walk(ast.parse(source))
            if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name)
        ]
        own = {kind for projection in policy.projections for kind in projection.apply}
        used = {*policy.react, *(point for point, _ in policy.provides)}
        used |= {one for one in named if isinstance(one, EventType)}
        assert used
        assert [one.name for one in used - own - public] == [], name


@pytest.fixture
def installed(tmp_path, monkeypatch):
    info = tmp_path / "site" / "faulty-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: faulty\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[tallyboard.policies]\nfaulty = faulty:POLICY\nbroken = absent:POLICY\nsteward = steward:POLICY\n"
    )
    (info.parent / "faulty.py").write_text(FAULTY)
    (info.parent / "steward.py").write_text(STEWARD)
    monkeypatch.syspath_prepend(info.parent)
    catalog.cache_clear()
    yield
    catalog.cache_clear()
    for name in ("faulty", "steward"):
        sys.modules.pop(name, None)


async def test_the_public_names_are_enough_for_a_governance_policy(installed, world):
    ann, operator = world.agent("ann"), world.operator
    await ann.update_state(uri="t/note/a", digest="d")
    await world.add("a", "b")
    await ann.claim_paths(paths="src/")
    await ann.take(id="a")
    (tried,) = (await operator.try_policy(name="steward"))["refused"]
    assert tried["why"] == "agent:ann holds ['src/']."
    await operator.set_policy(name="steward", on=True)
    assert (await ann.claim_task(id="b"))["message"] == "agent:ann holds ['a', 'src/']."
    await operator.set_config(name="steward.at_ms", value=1000)
    world.clock.advance(1)
    subjects = [message["subject"] for message in (await operator.inbox(of="operator"))["messages"]]
    assert subjects == ["On duty", "Check it: 50, unverified"]


def test_a_policy_that_raises_shows_in_a_trial_fails_that_command_alone_and_can_be_switched_off(
    installed, cli
):
    cli("task", "add", "first", "--topic", "odd")
    cli("policy", "list")
    assert "faulty" not in sys.modules
    (found,) = cli.json("policy", "try", "faulty")["refused"]
    assert (found["about"], found["why"]) == ("task:t1", "The guard raised ZeroDivisionError: a bug")
    cli("policy", "enable", "faulty")
    before = cli("state")
    failed = cli.run("call", "add_tasks", '{"tasks":[{"title":"a"},{"title":"b","topic":"odd"}]}')
    assert (json.loads(failed.stdout)["error"], cli("state")) == ("internal", before)
    assert cli("task", "add", "second") == "t2"
    cli("policy", "disable", "faulty")
    assert cli("task", "add", "third", "--topic", "odd") == "t3"


async def test_no_plug_in_can_keep_another_from_being_switched_off(installed, world):
    for name in ("steward", "faulty"):
        assert (await world.operator.set_policy(name=name, on=True))["ok"]
    assert (await world.operator.set_config(name="steward.at_ms", value=1))["error"] == "internal"
    assert (await world.operator.set_policy(name="steward", on=False))["ok"]


@pytest.mark.parametrize(
    "asked",
    [{"title": " "}, {"title": "x" * 501}, {"body": "é" * 6000}, {"labels": ["x" * 129]}, {"priority": 5}],
    ids=lambda asked: next(iter(asked)),
)
def test_a_task_that_a_policy_files_keeps_to_the_limits(asked):
    with pytest.raises(Refusal, match=next(iter(asked))[:5]):
        next(plugin.add_task(None, **{"title": "Check"} | asked))


def test_a_plug_in_that_cannot_be_imported_is_neither_tried_nor_switched_on(installed, cli):
    head = cli("head")
    for verb in ("try", "enable"):
        assert "No module named 'absent'" in cli.run("policy", verb, "broken").stderr
    assert cli("head") == head


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """From a copy, since a build leaves files beside its source."""
    folder = tmp_path_factory.mktemp("plugin")
    source = shutil.copytree(EXAMPLE, folder / "source")
    install = ["install", "--quiet", "--no-deps", "--target", folder / "site", source]
    done = subprocess.run([sys.executable, "-m", "pip", *install], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder / "site"


@pytest.mark.slow
async def test_the_example_is_installed_and_used_from_the_command_and_by_an_mcp_client(
    site, new_location, clock
):
    path, board = f"{ROOT}:{site}", new_location()

    def run(*words, with_it=True):
        line = command_line(clock, *words, "--board", board, "--json")
        env = environment(PYTHONPATH=path if with_it else ROOT)
        done = subprocess.run(line, env=env, capture_output=True, text=True)
        assert done.stderr == ""
        return json.loads(done.stdout)

    run("init")
    async with over_stdio(
        SimpleNamespace(location=board, clock=clock), PYTHONPATH=path, TALLYBOARD_AGENT="ann"
    ) as ann:
        assert "spend" not in await ann.tools()
        assert run("policy", "enable", "budgets")["on"]
        assert (await ann.tools())["spend"].input_schema["required"] == ["id", "cents"]
        await ann.add_tasks(tasks=[{"id": "a", "title": "a", "topic": "api.auth"}])
        reports = [await ann.spend(id="a", cents="300", note="a model", key="k") for _ in range(2)]
        assert [report["spent_cents"] for report in reports] == [300, 300]
        await ann.add_tasks(tasks=[{"id": "b", "title": "b", "topic": "api"}, {"id": "c", "title": "c"}])
        tried = run("policy", "try", "budgets", "--set", 'budgets.cents={"api.**":300}')
        assert [one["about"] for one in tried["refused"]] == ["task:b"]
        run("config", "budgets.cents", '{"api.**":500}')
        for cents in (200, 1):
            await ann.spend(id="b", cents=cents)
        assert (await ann.add_tasks(tasks=[{"title": "d", "topic": "api"}]))["error"] == "paused"
        assert (await ann.claim_task())["task"]["id"] == "c"
        assert "api.auth\t300\napi\t201" in await ann.text("status", view="spending")
        assert (await ann.status(id="a"))["task"]["spent_cents"] == 300
        assert (await ann.spend(id="absent", cents=1))["error"] == "not_found"
    assert [message["subject"] for message in run("inbox")["messages"]] == ["The budget of api.** is spent"]
    assert "spent 300 cents on a" in [line["what"] for line in run("why", "a")["story"]]
    assert run("verify", "--deep")["ok"]

    assert run("task", "add", "e", with_it=False)["error"] == "unavailable"
    assert "Cannot be loaded" in run("policy", "list", with_it=False)["policies"][0]["summary"]
    run("policy", "disable", "budgets", with_it=False)
    assert run("task", "add", "e", "--topic", "api", with_it=False)["ok"]
    run("policy", "enable", "budgets")
    assert run("call", "status", '{"view":"spending"}')["cents"] == 501
