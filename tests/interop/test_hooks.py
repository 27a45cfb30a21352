"""A turn of work in each real client, by a scripted model: what the hooks block, and what it is told."""

import json
import os
import re
from pathlib import Path

import pytest

from tests.interop.conftest import TALLYBOARD
from tests.interop.test_clients import GOAL, MODEL, PROMPTS, installed, trust_codex_hooks

pytestmark = pytest.mark.interop

SCRIPTED = Path(__file__).with_name("scripted_model.py")
ANTHROPIC = {"anthropic": {"options": {"baseURL": f"{MODEL}/v1"}, "models": {"any": {}}}}
SHELL = (
    f"""{TALLYBOARD} call say '{{"to":["$NAME"],"body":"Lunch is served"}}' --agent ann; """
    f"{TALLYBOARD} grant ci --role worker; {TALLYBOARD} task add Second"
)
BOARD_TOOLS = ("claim_task", "release_task", "add_tasks", "claim_paths", "say", "wait")


def use(name, given, **more):
    return {"name": name, "input": given, **more}


def patch(path):
    return use("apply_patch", f"*** Begin Patch\n*** Add File: {path}\n+x\n*** End Patch")


def command(line):
    return use("exec_command", {"cmd": line, "login": False, "yield_time_ms": 30_000})


# Flags, variables, and how each calls the board, writes a file, runs a command and starts a helper.
CLIENTS = {
    "claude": (
        ["--permission-mode", "acceptEdits", "--allowedTools", "Bash,Agent,mcp__tallyboard"],
        {"ENABLE_TOOL_SEARCH": "false"},
        lambda tool, given: use(f"mcp__tallyboard__{tool}", given),
        lambda path: use("Write", {"file_path": path, "content": "x"}),
        lambda line: use("Bash", {"command": line}),
        [use("Agent", {"description": "Help", "prompt": "Assist me", "run_in_background": False})],
    ),
    "codex": (
        [
            *("-s", "workspace-write"),
            *("-c", 'mcp_servers.tallyboard.default_tools_approval_mode="approve"'),
        ],
        {},
        lambda tool, given: use(tool, given, namespace="mcp__tallyboard"),
        patch,
        command,
        [
            use("spawn_agent", {"message": "Assist me"}, namespace="multi_agent_v1"),
            *[command("for n in $(seq 25); do test -e helper.txt || sleep 1; done")] * 3,
        ],
    ),
    "opencode": (
        [],
        {
            "ANTHROPIC_API_KEY": "none",
            "OPENCODE_CONFIG_CONTENT": json.dumps({"provider": ANTHROPIC, "model": "anthropic/any"}),
        },
        lambda tool, given: use(f"tallyboard_{tool}", given),
        lambda path: use("write", {"filePath": path, "content": "x"}),
        lambda line: use("bash", {"command": line, "description": "Run"}),
        [use("task", {"description": "Help", "prompt": "Assist me", "subagent_type": "general"})],
    ),
    "gemini": (
        [
            *("--approval-mode", "auto_edit", f"--allowed-tools=run_shell_command({TALLYBOARD})"),
            *(f"--allowed-tools=mcp_tallyboard_{tool}" for tool in BOARD_TOOLS),
        ],
        {},
        lambda tool, given: use(f"mcp_tallyboard_{tool}", given),
        lambda path: use("write_file", {"file_path": path, "content": "x"}),
        lambda line: use("run_shell_command", {"command": line}),
        [],
    ),
    "copilot": (
        [
            *("--allow-tool=tallyboard", "--allow-tool=write", f"--allow-tool=shell({TALLYBOARD}:*)"),
            f"--add-dir={Path(TALLYBOARD).parent}",
        ],
        {"COPILOT_PROVIDER_TYPE": "anthropic", "COPILOT_PROVIDER_API_KEY": "none"},
        lambda tool, given: use(f"tallyboard-{tool}", given),
        lambda path: use("create", {"path": path, "file_text": "x"}),
        lambda line: use("bash", {"command": line, "description": "Run", "initial_wait": 60}),
        [
            use(
                "task",
                {"description": "Help", "prompt": "Assist me", "agent_type": "general-purpose", "name": "a"},
            )
        ],
    ),
}


def talk(box, client, folder, script, *words):
    """One prompt to a client that has the hooks. Gives what it printed."""
    (line, usual), (flags, variables, *_) = PROMPTS[client], CLIENTS[client]
    if client == "codex":
        # It offers apply_patch only to models that it knows.
        line = ["gpt-5.5" if word == "any" else word for word in line]
    (box.home / "script").write_text(json.dumps(script))
    program = (Path(TALLYBOARD).with_name("python"), SCRIPTED, box.home / "script", box.home / "said")
    return box.run(*program, *line, *flags, *words, cwd=folder, **usual | variables)


def with_hooks(box, client):
    folder = installed(box, client, "user")
    if client == "codex":
        trust_codex_hooks(box, folder)
    return folder


@pytest.mark.parametrize("client", CLIENTS)
def test_a_turn_of_work(box, client):
    _, _, board, write, shell, delegation = CLIENTS[client]
    folder = with_hooks(box, client)
    box.tallyboard("task", "add", "First")
    box.tallyboard("call", "claim_paths", '{"paths":["anns.txt"]}', "--agent", "ann")
    anns, own, helpers = (write(str(folder / name)) for name in ("anns.txt", "own.txt", "helper.txt"))
    # Codex does not wait for its servers.
    ready = [shell("sleep 15")] * (client == "codex")
    script = {
        "Hello": [
            *ready,
            board("claim_task", {}),
            board("claim_paths", {"paths": ["own.txt"]}),
            *(anns, own, shell(SHELL)),
            board("claim_paths", {"paths": ["brief.txt"], "ttl_s": 1}),
            board("wait", {"until": ["finished"], "ids": ["t1"], "timeout_s": 2}),
            *delegation,
        ],
        "Assist me": [
            *ready,
            board("claim_paths", {"paths": ["helper.txt"]}),
            *(anns, helpers),
        ],
    }
    printed = talk(box, client, folder, script)

    said = {one["word"]: one["said"] for one in map(json.loads, (box.home / "said").read_text().splitlines())}
    told = [GOAL, "blocked by an exclusive claim of ann", "new mail for", "has lost these", "--as-operator"]
    # `opencode run` exits as soon as the session is idle.
    told += ["before you stop"] * (client != "opencode")
    assert [words for words in told if words not in said["Hello"]] == [], printed
    assert said["Hello"].count("new mail for") == 1
    assert sorted(os.listdir(folder)) == [".git", *["helper.txt"] * bool(delegation), "own.txt"]
    assert not delegation or "your name is helper-" in said["Assist me"]

    name = re.search(r"you are (agent-\w+)", said["Hello"])[1]
    actors = {
        one["type"]: one["actor"] for one in map(json.loads, box.tallyboard("events", "--json").splitlines())
    }
    assert not delegation or f"your name is {actors['paths.claimed']}," in said["Assist me"]
    assert (actors["task.claimed"], actors["task.added"], actors.get("grant.issued")) == (name, name, None)


@pytest.mark.parametrize("client", CLIENTS)
def test_an_argument_that_the_schema_does_not_list_reaches_the_board(box, client):
    board, folder = CLIENTS[client][2], with_hooks(box, client)
    box.tallyboard("call", "join", "{}", "--agent", "ann")
    box.tallyboard("call", "join", "{}", "--agent", "bob")
    turns = [
        board("say", {"to": ["ann"], "bcc": ["bob"], "body": "Lunch is served"}),
        board("add_tasks", {"tasks": [{"title": "Paint", "max_attempts": 7}]}),
    ]
    printed = talk(box, client, folder, {"Hello": turns})
    assert "Lunch is served" in box.tallyboard("call", "read_mail", "{}", "--agent", "bob"), printed
    assert json.loads(box.tallyboard("task", "show", "t1", "--json"))["task"]["max_attempts"] == 7
