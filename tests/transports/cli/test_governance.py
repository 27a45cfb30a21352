import json
from pathlib import Path
from typing import get_type_hints

import httpx2
import pytest
from pydantic import TypeAdapter

from tallyboard.board import Board
from tallyboard.board.connect import connect
from tallyboard.board.operations import policies
from tallyboard.board.protocol.session import local_session
from tallyboard.board.workspace.locate import Place

A, B = "api/fact/limit", "api/decision/batch"
SCHEMA = {"type": "object", "properties": {"p95": {"type": "number"}}}


def refusal(cli, *arguments, code=1, **options):
    result = cli.run(*arguments, **options)
    assert (result.exit_code, result.stdout) == (code, ""), result.output
    return result.stderr


def table(text):
    return [" ".join(line.split()) for line in text.splitlines()]


@pytest.fixture
def disputed(cli):
    cli.call("update_state", "ann", uri=A, digest="100 a second")
    cli.call("update_state", "bob", uri=B, digest="Batch", sources=[A])
    cli.call("review", "cy", target=A, verdict="contest", reason="It is \x1b[2J10", evidence=["docs/limits"])
    return cli


def test_a_policy_is_switched_by_name_and_keeps_its_summary_while_off(cli):
    before = {row["policy"]: row for row in cli.json("policy", "list")["policies"]}
    assert cli("policy", "disable", "secrets") == "secrets is off."
    assert f"secrets false built in {before['secrets']['summary']}" in table(cli("policy", "list"))
    cli("policy", "enable", "secrets")
    assert cli.json("policy", "list")["policies"] == list(before.values())
    for verb in ("enable", "disable", "try"):
        assert "Did you mean 'secrets'?" in refusal(cli, "policy", verb, "secret")
        assert "always on" in refusal(cli, "policy", verb, "access")


def test_a_guard_is_tried_under_supposed_settings_and_nothing_changes(cli, monkeypatch):
    for name in "abc":
        cli("task", "add", name, "--id", name)
        cli.call("claim_task", "ann", id=name)
    before, trial = cli("state"), ("policy", "try", "quotas")
    assert cli(*trial) == "It would have refused nothing."
    assert [one["about"] for one in cli.json(*trial, "--set", "quotas.tasks=1")["refused"]] == [
        "task:b",
        "task:c",
    ]
    monkeypatch.setattr(policies, "_LISTED_REFUSALS", 1)
    _, first, rest = table(cli(*trial, "--set", "quotas.tasks=1"))
    assert ("task.claimed ann task:b" in first, rest, cli("state")) == (True, "And 1 more.", before)
    assert "'quotas.tasks'?" in refusal(cli, *trial, "--set", "quotas.task=1")
    assert "whole number" in refusal(cli, *trial, "--set", "quotas.tasks=many")
    assert "quotas.tasks=1" in refusal(cli, *trial, "--set", "quotas.tasks", code=2)


def test_trust_lists_what_needs_attention_and_explains_a_score_as_text(disputed):
    cli = disputed
    assert table(cli("trust"))[1:] == [f"contested {A} 44 ann 100 a second", f"doubtful {B} 44 bob Batch"]
    assert cli("trust", "--topic", "web") == "No entry needs attention."
    assert table(cli("trust", A))[-1].endswith(r"-10 contest cy It is \x1b[2J10 docs/limits")
    assert table(cli("trust", B))[-1].endswith(f"-10 source {A}@1 is contested")
    assert "Did you mean 'ann'?" in refusal(cli, "trust", "an")


def test_a_verdict_settles_moves_records_and_can_be_withdrawn(disputed):
    cli = disputed
    assert "required to refute" in refusal(cli, "verdict", A, "refute")
    assert cli("verdict", A, "refute", "--reason", "Measured 10") == f"{A}@1 is refuted, trust 5."
    assert table(cli("trust", "ann"))[-1].endswith(f"-1 entry:{A}@1")
    assert cli("verdict", A, "withdraw") == f"{A}@1 is contested, trust 44."
    assert cli("verdict", A, "verify") == f"{A}@1 is verified, trust 95."
    assert cli("trust") == "No entry needs attention."
    cli("note", "put", "api/fact/mine", "--digest", "d")
    assert "own work" in refusal(cli, "verdict", "api/fact/mine", "verify")
    assert "counts as a vote" in cli("verdict", "api/fact/mine", "refute", "--reason", "r")
    cli("task", "add", "Build", "--id", "build", "--review")
    cli.do("build")
    fence = cli.json("task", "show", "build")["task"]["fence"]
    assert cli("verdict", "build", "verify") == f"build (fence {fence}) is done."


def test_a_workers_token_gives_no_verdict_and_runs_no_operators_command(disputed):
    cli = disputed
    worker, reviewer = ({"TALLYBOARD_TOKEN": cli("grant", r, "--role", r)} for r in ("worker", "reviewer"))
    for words in (f"verdict {A} verify", "policy try secrets", "policy disable doubt", "curate", f"pin {A}"):
        assert "forbidden" in refusal(cli, *words.split(), env=worker)
    assert "verified" in cli("verdict", A, "verify", env=reviewer)


def test_a_schema_is_registered_shown_enforced_and_removed(cli):
    Path("s.json").write_text(json.dumps(SCHEMA), encoding="utf-16")
    assert "no schemas" in cli("schema")
    cli("schema", "api.**", "result", "s.json")
    assert (table(cli("schema", "list"))[1:], json.loads(cli("schema", "api.**", "result"))) == (
        ["api.** result"],
        SCHEMA,
    )
    write = ("note", "put", "api/result/a", '{"p95":"slow"}', "--digest", "d")
    assert "$.p95" in refusal(cli, *write)
    for text, why in (
        ("null", "not a schema"),
        ("", "not JSON"),
        ('{\n"a":', "line 2"),
        (" " * 2**20 + "{}", "1 MiB"),
    ):
        assert why in refusal(cli, "schema", "api.**", "result", "-", input=text)
    cli("schema", "api.**", "result", "--remove")
    cli(*write)
    assert "no schema" in refusal(cli, "schema", "api.**", "result")
    cli("policy", "disable", "schemas")
    assert "not enforced" in cli("schema", "api", "result", "s.json")


def test_curate_archives_what_is_stale_and_pin_brings_it_back(cli, clock):
    for uri in ("ci/log/old", "ci/note/a", "ci/note/b"):
        cli("note", "put", uri, "--digest", "d")
    assert "Nothing to archive" in cli("curate")
    cli("config", "curation.lifetimes_s", '{"log":60}')
    cli("config", "curation.crowded", 2)
    clock.advance(60)
    assert table(cli("curate", "--dry-run"))[:2] == ["Would archive 1:", "ci/log/old"]
    assert table(cli("curate", "--file-tasks")) == ["Archived 1:", "ci/log/old", "Crowded: ci.", "Added t1."]
    assert "ci/log/old" not in cli("note", "list")
    assert cli("pin", "ci/log/old") == "ci/log/old is pinned."
    assert "ci/log/old" in cli("note", "list")
    assert cli("pin", "ci/log/old", "--remove") == "ci/log/old is no longer pinned."
    cli("policy", "disable", "curation")
    assert all("switched off" in refusal(cli, "curate", *more) for more in ((), ("--dry-run",)))


def test_erase_takes_an_address_and_reminds_of_backups_and_rotation(cli):
    def files():
        return b"".join(file.read_bytes() for file in Path(".tallyboard").rglob("*") if file.is_file())

    for body in ("zqxfirst", "zqxsecond " * 2000):
        cli("note", "put", A, body, "--digest", "d")
    cli("erase", f"{A}@2", "--reason", "A leak.")
    assert (b"zqxfirst" in files(), b"zqxsecond" in files()) == (True, False)
    said = cli("erase", A, "--reason", "A leak.")
    assert ("Backups" in said, "rotate" in said, b"zqxfirst" in files()) == (True, True, False)
    assert "equal to a replay" in cli("verify", "--deep")
    assert f"Did you mean '{A}'?" in refusal(cli, "erase", f"{A}s", "--reason", "r")


def test_commands_remember_what_their_agent_has_read_for_a_while(cli, clock):
    cli.call("update_state", "ann", uri=A, digest="one")
    cli("note", "get", A)
    cli.call("get_state", "bob", uris=[A])
    cli.call("update_state", "ann", uri=A, digest="two")
    cli("note", "list")
    assert "you read version 1" in refusal(cli, "verdict", A, "verify")
    assert cli.call("update_state", "bob", uri=B, digest="d", sources=[A])["sources"] == [f"{A}@1"]
    cli("note", "get", A)
    assert cli("verdict", A, "verify") == f"{A}@2 is verified, trust 95."
    clock.advance(3 * 3600)
    assert f"{A}@2" in refusal(cli, "verdict", A, "withdraw")


async def test_a_remote_caller_is_held_to_what_it_has_read(world, url, clock):
    async with Board(url, token=await world.token("bob"), clock=clock) as bob:
        await world.lead.update_state(uri=A, digest="one")
        await bob.get_state([A])
        await world.lead.update_state(uri=A, digest="two")
        assert (await bob.call("review", {"target": A, "verdict": "endorse"}))["error"] == "conflict"
        first = await bob.update_state(B, digest="d", sources=[f"bb://board/{A}"], key="k")
        await bob.get_state([A])
        again = await bob.update_state(B, digest="d", sources=[f"bb://board/{A}"], key="k")
        assert first["sources"] == again["sources"] == [f"{A}@1"]
        assert (await bob.review(A, "endorse"))["version"] == 2


async def test_an_input_that_was_cut_from_a_remote_claims_text_was_not_read(world, url, clock):
    await world.lead.update_state(uri=A, digest="one")
    await world.lead.update_state(uri=A, digest="two")
    await world.add("a", inputs=[A], body="\N{SNOWMAN}" * 2900)
    session = local_session("mcp", Place.here(), url, token=await world.token("bob"))
    async with connect(url, Place.here(), clock=clock) as board:
        claim, vote = await board.call(session, "claim_task", {}), {"target": A, "verdict": "endorse"}
        assert A not in await claim.text()
        assert (await board.call(session, "review", vote)).refusal.code == "conflict"
        assert (await claim.data())["inputs"]
        assert (await board.call(session, "review", vote)).refusal is None


async def test_http_remembers_what_a_tokens_agent_has_read(world, url):
    headers = {"Authorization": f"Bearer {await world.token('bob')}"}
    for digest in ("one", "two"):
        await world.lead.update_state(uri=A, digest=digest)
    async with httpx2.AsyncClient(base_url=f"{url}/v1/tools/", headers=headers, trust_env=False) as http:
        vote = {"target": A, "verdict": "endorse"}
        assert (await http.post("review", json=vote)).json()["error"] == "conflict"
        await http.post("get_state", json={"uris": [A]})
        assert (await http.post("review", json=vote)).json()["version"] == 2


async def test_two_boards_of_one_program_are_one_process(world, clock):
    async with Board(world.location, agent="ann", clock=clock) as ann:
        await ann.update_state(A, digest="d")
    async with Board(world.location, agent="bob", clock=clock) as bob:
        await bob.review(A, "endorse")
    assert "same process" in await world.operator.text("why", target=A)


async def test_replies_that_governance_adds_to_have_exactly_the_declared_types(tmp_path, clock):
    async def call(tool, *arguments, **more):
        method = getattr(board, tool)
        reply = await method(*arguments, **more)
        assert TypeAdapter(get_type_hints(method)["return"]).validate_python(reply, strict=True) == reply
        return reply

    async with Board(tmp_path / "board", create=True, clock=clock) as board:
        await call("update_state", A, digest="d", agent="ann")
        await call("update_state", B, digest="d", sources=[A], agent="ann")
        await call("link_state", B, "contradicts", [A], agent="ann")
        await call("add_tasks", [{"id": "a", "title": "a", "review": True, "inputs": [B]}], agent="ann")
        assert "note" in await call("review", A, "endorse", agent="ann")
        assert (await call("review", A, "contest", "wrong", evidence=[B, "a/b/c.py"], agent="bob"))[
            "trust"
        ] == 44
        for verdict, state in (("contest", "ready"), ("endorse", "done")):
            claim = await call("claim_task", agent="ann")
            await call("release_task", "a", claim["task"]["fence"], "done", "built", agent="ann")
            assert (await call("join", agent="bob"))["to_review"]
            assert (await call("wait", until=["review"], timeout_s=0, agent="bob"))["tasks"]
            assert (await call("review", "a", verdict, "why", agent="bob"))["status"] == state
        assert claim["reviews"]
        assert (await call("get_state", [A, B], mode="full", agent="bob"))["entries"][0]["disputes"]
        assert (await call("status", agent="bob"))["tasks"][0]["doubted_inputs"]


def test_curate_archives_a_backlog_in_steps_so_that_no_call_holds_the_lock_for_long(cli, clock, monkeypatch):
    monkeypatch.setattr("tallyboard.policies.governance.curation.PER_CALL", 2)
    logs = [f"t/log/{name}" for name in "abcde"]
    for uri in (*logs, "u/note/a", "u/note/b"):
        cli.call("update_state", "ann", uri=uri, digest="d")
    cli("config", "curation.crowded", "2")
    cli("config", "curation.lifetimes_s", '{"log":1}')
    clock.advance(1)
    for _ in range(3):
        cli("status")
    planned, done = cli.json("curate", "--dry-run"), cli.json("curate", "--file-tasks")
    assert [(one["archived"], one["crowded"]) for one in (planned, done)] == [(logs, ["u"])] * 2
    assert (done["tasks"], "more" in done) == (["t1"], False)
    steps = [
        line for line in map(json.loads, cli("export").splitlines()) if "versions" in line["event"]["data"]
    ]
    assert len({line["event"]["cmd"] for line in steps if line["event"]["type"] == "entry.archived"}) == 3
