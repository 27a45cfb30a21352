"""The board shows exactly the tokens that the scripted model billed, through `work` and through the hooks."""

import json
from collections import Counter

import pytest

from tests.interop.scripted_model import CACHE_READ, CACHE_WRITE, INPUT, OUTPUT
from tests.interop.test_clients import trust, trust_codex_hooks
from tests.interop.test_hooks import CLIENTS, talk, use, with_hooks
from tests.interop.test_work import PAINT, WORDS, events, work

pytestmark = pytest.mark.interop

KINDS = ("input", "cache_read", "cache_write", "output")
HELPERS = {client: CLIENTS[client][5] for client in WORDS} | {
    "gemini": [use("invoke_agent", {"agent_name": "generalist", "prompt": "Assist me"})]
}
ANTHROPIC_ERRORS = (
    {"status": 401, "error": {"type": "authentication_error", "message": "invalid x-api-key"}},
    {"status": 400, "error": {"type": "invalid_request_error", "message": "Your credit balance is too low."}},
)
DAILY = {
    "@type": "type.googleapis.com/google.rpc.QuotaFailure",
    "violations": [{"quotaId": "RequestsPerDay"}],
}
ERRORS = {
    "claude": ANTHROPIC_ERRORS,
    "opencode": ANTHROPIC_ERRORS,
    "codex": (
        {"status": 401, "error": {"code": "invalid_api_key", "message": "Incorrect API key provided"}},
        {"status": 429, "error": {"type": "usage_limit_reached", "message": "The limit has been reached"}},
    ),
    "gemini": (
        {"status": 400, "error": {"code": 400, "message": "API key not valid."}},
        {"status": 429, "error": {"code": 429, "message": "Too many", "details": [DAILY]}},
    ),
}


def billed(box, client):
    answers = [json.loads(line) for line in (box.home / "said.billed").read_text().splitlines()]
    each = (INPUT, CACHE_READ, CACHE_WRITE * (client in ("claude", "opencode")), OUTPUT)
    total = Counter()
    for answer in answers:
        # OpenCode keeps no count of the call that makes a conversation's title.
        if answer["has_tools"] or client != "opencode":
            total += Counter(
                {(answer["model"], kind): count for kind, count in zip(KINDS, each, strict=True)}
            )
    assert total
    return total


def reports(box):
    return [one["data"] for one in events(box) if one["type"] == "agent.usage_reported"]


def shown(found):
    total = Counter()
    for used in (used for report in found for used in report["models"]):
        total += Counter({(used["model"], kind): used.get(kind, 0) for kind in KINDS})
    return total


@pytest.mark.parametrize("has_hooks", [False, True])
@pytest.mark.parametrize("client", WORDS)
def test_work_counts_each_token_once_and_files_text(box, client, has_hooks):
    write = CLIENTS[client][3]
    trust(box, box.repo, box.home / "trees")
    box.tallyboard(*(("install", "--client", client, "--scope", "user") if has_hooks else ("init",)))
    if has_hooks and client == "codex":
        trust_codex_hooks(box, box.repo)
    box.tallyboard("task", "add", "Paint", "--body", PAINT)
    # OpenCode's preset allows no helpers.
    script = {PAINT: [write("paint.txt"), *HELPERS[client] * (client != "opencode")]}
    printed = work(box, client, script | {"Assist me": [write("helper.txt")]})

    found = reports(box)
    assert shown(found) == billed(box, client), printed
    assert {one["task"] for one in found} == {"t1"}
    assert not found[-1].get("partial")
    assert ": Finished.\n" in printed
    uri = next(uri for one in events(box) if "/output/" in (uri := one["data"].get("uri", "")))
    reply = box.tallyboard("call", "get_state", json.dumps({"uris": [uri], "mode": "full"}))
    log = json.loads(reply)["entries"][0]["body"]
    assert "paint.txt\n" in log
    assert '{"type"' not in log


@pytest.mark.parametrize("client", WORDS)
def test_a_cap_stops_a_client_that_is_running_and_its_tokens_are_kept(box, client):
    trust(box, box.home / "trees")
    box.tallyboard("init")
    box.tallyboard("task", "add", "Paint", "--body", PAINT)
    script = {PAINT: [CLIENTS[client][3]("paint.txt"), {"hangs": True}]}
    printed = work(box, client, script, "--max-tokens", INPUT, fails=True)
    assert "--max-tokens" in printed
    assert shown(reports(box)) == billed(box, client), printed


@pytest.mark.parametrize("client", WORDS)
def test_the_hooks_count_each_token_once_for_the_task_that_was_held(box, client):
    _, _, board, write, _, _ = CLIENTS[client]
    folder = with_hooks(box, client)
    box.tallyboard("task", "add", "First")
    done = {"id": "t1", "fence": "$FENCE", "outcome": "done", "digest": "Painted."}
    script = {
        "Hello": [board("claim_task", {}), *HELPERS[client], board("release_task", done)],
        "Assist me": [write(str(folder / "helper.txt"))],
    }
    printed = talk(box, client, folder, script)

    found = reports(box)
    assert shown(found) == billed(box, client), printed
    # Only its last words come after the release, and OpenCode counts a step once its tools have run.
    after = shown(one for one in found if one.get("task") != "t1")
    assert sum(count for (_, kind), count in after.items() if kind == "input") == INPUT * (
        1 + (client == "opencode")
    )


@pytest.mark.parametrize(
    ("client", "words"),
    [
        ("claude", ["--continue"]),
        ("claude", ["--continue", "--fork-session"]),
        ("opencode", ["--continue"]),
        ("opencode", ["--continue", "--fork"]),
        ("gemini", ["--resume", "latest"]),
    ],
)
def test_a_resumed_or_forked_conversation_does_not_count_its_history_again(box, client, words):
    folder = with_hooks(box, client)
    talk(box, client, folder, {"Hello": [CLIENTS[client][3](str(folder / "own.txt"))]})
    printed = talk(box, client, folder, {}, *words)
    assert shown(reports(box)) == billed(box, client), printed


@pytest.mark.parametrize(("which", "message"), [(0, "is not signed in"), (1, "is out of quota")])
@pytest.mark.parametrize("client", WORDS)
def test_a_client_that_is_refused_halts_the_runner_and_costs_no_attempt(box, client, which, message):
    trust(box, box.home / "trees")
    box.environment["CLAUDE_CODE_MAX_RETRIES"] = "1"
    box.tallyboard("init")
    box.tallyboard("task", "add", "Paint", "--body", PAINT)
    assert message in work(box, client, {PAINT: [ERRORS[client][which]]}, fails=True)
    task = json.loads(box.tallyboard("task", "show", "t1", "--json"))["task"]
    assert (task["state"], task["attempts_spent"]) == ("ready", 0)
