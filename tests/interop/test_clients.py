"""After `install` alone, real clients reach the board from a worktree that was made later."""

import json
import re

import pytest

from tallyboard.fleet.clients.hooks.events import EVENTS
from tests.interop.scenes import MODEL_PORT

pytestmark = pytest.mark.interop

GOAL = "Paint the zeppelin ochre"
MODEL = f"http://127.0.0.1:{MODEL_PORT}"
OPENCODE_MODEL = {
    "provider": {
        "local": {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": MODEL}, "models": {"any": {}}}
    },
    "model": "local/any",
}
# One prompt to a model of the user's choice, with keys that open nothing. Claude Code and Codex are told
# to wait for the server, whose tools would otherwise come with a later request.
PROMPTS = {
    "claude": (
        ["claude", "-p", "Hello"],
        {
            "ANTHROPIC_BASE_URL": MODEL,
            "ANTHROPIC_API_KEY": "none",
            "MCP_CONNECTION_NONBLOCKING": "0",
            "MCP_CONNECT_TIMEOUT_MS": "60000",
        },
    ),
    "codex": (
        [
            *("codex", "exec", "-m", "any", "-c", 'model_provider="local"'),
            *("-c", f'model_providers.local={{name="local",base_url="{MODEL}"}}'),
            *("-c", "mcp_servers.tallyboard.required=true", "Hello"),
        ],
        {},
    ),
    "opencode": (["opencode", "run", "Hello"], {"OPENCODE_CONFIG_CONTENT": json.dumps(OPENCODE_MODEL)}),
    # Unattended, it offers the model only tools that need no approval.
    "gemini": (
        ["gemini", "-m", "gemini-2.5-pro", "--allowed-tools", "mcp_tallyboard_link_state", "-p", "Hello"],
        {"GOOGLE_GEMINI_BASE_URL": MODEL, "GEMINI_API_KEY": "none"},
    ),
    "copilot": (["copilot", "-p", "Hello"], {"COPILOT_PROVIDER_BASE_URL": MODEL, "COPILOT_MODEL": "any"}),
}


def trust(box, *folders):
    """The answers that a user gives when each client first asks about a folder."""
    names = [str(folder) for folder in folders]
    claude = {
        name: {"hasTrustDialogAccepted": True, "enabledMcpjsonServers": ["tallyboard"]} for name in names
    }
    (box.home / ".claude.json").write_text(json.dumps({"projects": claude}))
    (box.home / ".gemini/trustedFolders.json").write_text(json.dumps(dict.fromkeys(names, "TRUST_FOLDER")))
    (box.home / ".copilot").mkdir()
    (box.home / ".copilot/config.json").write_text(json.dumps({"trustedFolders": names}))
    with (box.home / ".codex/config.toml").open("a") as file:
        file.writelines(f'\n[projects."{name}"]\ntrust_level = "trusted"\n' for name in names)


def installed(box, client, scope):
    later = box.repo.with_name("later")
    trust(box, box.repo, later, box.repo.with_name("other"))
    box.tallyboard("install", "--client", client, "--scope", scope)
    box.tallyboard(
        "call", "update_state", json.dumps({"uri": "run/state/current", "digest": GOAL, "body": GOAL})
    )
    if scope == "project":
        box.run("git", "add", ".")
        box.run("git", "commit", "-qm", "Add Tallyboard")
    box.run("git", "worktree", "add", "-q", later)
    return later


def ask_codex(box, folder, **variables):
    box.scene("codex", record := box.home / "replies.json", cwd=folder, **variables)
    return json.loads(record.read_text())


def trust_codex_hooks(box, folder):
    """As /hooks does."""
    hooks = ask_codex(box, folder)["hooks/list"]["data"][0]["hooks"]
    with (box.home / ".codex/config.toml").open("a") as file:
        file.writelines(
            f'\n[hooks.state."{one["key"]}"]\ntrusted_hash = "{one["currentHash"]}"\n' for one in hooks
        )


def sent_to_the_model(box, client, folder):
    line, variables = PROMPTS[client]
    record = box.home / f"sent-from-{folder.name}"
    printed = box.scene("model", record, *line, cwd=folder, **variables)
    assert "Hello" in record.read_text(), printed
    return record.read_text()


@pytest.mark.parametrize("scope", ["user", "project"])
@pytest.mark.parametrize("client", PROMPTS)
def test_the_model_is_sent_the_tools_the_skills_the_worker_and_the_brief(box, client, scope):
    later = installed(box, client, scope)
    if client == "codex":
        trust_codex_hooks(box, later)
    sent = sent_to_the_model(box, client, later)
    # No skill's description has that tool's name.
    assert [
        word for word in ("link_state", "tallyboard-fan-out", "tallyboard-worker", GOAL) if word not in sent
    ] == []


def test_copilot_gets_the_tools_of_a_server_that_is_slower_than_its_probe(box):
    later = installed(box, "copilot", "user")
    launcher = box.home / ".config/tallyboard/tallyboard-launch"
    # It waits ten seconds for the probe's answer.
    launcher.write_text(launcher.read_text().replace("\n", '\n[ "$3" != mcp ] || sleep 11\n', 1))
    assert "link_state" in sent_to_the_model(box, "copilot", later)


@pytest.mark.parametrize("client", ["claude", "opencode", "gemini"])
def test_it_is_listed_as_connected_here_and_in_other_projects(box, client):
    later, other = installed(box, client, "user"), box.new_repository(box.repo.with_name("other"))
    for folder in (later, other):
        printed = box.run(client, "mcp", "list", cwd=folder)
        assert re.search(r"tallyboard.*(\b|90m)connected", printed, re.IGNORECASE), printed
    assert not (other / ".git/tallyboard").exists()

    # They all exit 0 for a dead server.
    (box.home / ".config/tallyboard/tallyboard-launch").write_text("#!/bin/sh\nexit 1\n")
    assert re.search(r"failed|disconnected", box.run(client, "mcp", "list", cwd=later), re.IGNORECASE)


def test_codex_calls_a_tool_and_reads_every_hook(box):
    replies = ask_codex(box, installed(box, "codex", "user"))
    (server,) = replies["mcpServerStatus/list"]["data"]
    assert (server["runtimeStatus"], "claim_task" in server["tools"]) == ("connected", True)
    assert GOAL in replies["mcpServer/tool/call"]["content"][0]["text"]
    hooks = replies["hooks/list"]["data"][0]["hooks"]
    assert {one["eventName"].lower() for one in hooks} == {event.name.lower() for event in EVENTS["codex"]}

    (idle,) = ask_codex(box, box.new_repository(box.repo.with_name("other")))["mcpServerStatus/list"]["data"]
    assert (idle["runtimeStatus"], idle["tools"]) == ("connected", {})


def test_a_token_reaches_the_server_through_clients_that_withhold_variables(box):
    later = installed(box, "codex", "user")
    box.tallyboard("install", "--client", "gemini")
    token = box.tallyboard("grant", "night-shift", "--role", "worker").strip()
    joined = ask_codex(box, later, TALLYBOARD_TOKEN=token)["mcpServer/tool/call"]
    assert '"agent":"night-shift"' in joined["content"][0]["text"]
    for given, status in ((token, "- Connected"), (f"{token}x", "- Disconnected")):
        assert status in box.run("gemini", "mcp", "list", cwd=later, TALLYBOARD_TOKEN=given)
