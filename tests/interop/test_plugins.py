"""Pi's extension and OpenCode's plug-in, in two generations of each client."""

import hashlib
import json
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.interop.conftest import CACHE, TALLYBOARD
from tests.interop.test_clients import GOAL, MODEL, installed
from tests.interop.test_hooks import CLIENTS, SCRIPTED, use

pytestmark = pytest.mark.interop

# Each has a folder of its own, since their commands have the same names.
PACKAGES = {
    "pi 1": "@earendil-works/pi-coding-agent@1.11.0",
    "pi 0": "@mariozechner/pi-coding-agent@0.73.1",
    "opencode 2": "@opencode/cli@2.2.5",
}
PI_MODEL = {"baseUrl": MODEL, "api": "anthropic-messages", "apiKey": "none", "models": [{"id": "any"}]}
VARIABLES = CLIENTS["opencode"][1] | {"PI_OFFLINE": "1", "OPENCODE_SERVER_PASSWORD": "for this test"}


def program(box, client):
    name = client.split()[0]
    if client not in PACKAGES:
        return name
    folder = CACHE / hashlib.sha256(PACKAGES[client].encode()).hexdigest()[:12]
    if not (folder / "ready").exists():
        subprocess.run(
            ["npm", "install", "--prefix", folder, "--no-audit", "--no-fund", PACKAGES[client]],
            env=os.environ | {"PATH": f"{box.programs}/conda/bin:{os.environ['PATH']}"},
            check=True,
        )
        (folder / "ready").touch()
    return folder / "node_modules/.bin" / name


def prepare(box, client, scope="user"):
    folder = installed(box, client.split()[0], scope)
    (box.home / ".pi/agent").mkdir(parents=True, exist_ok=True)
    (box.home / ".pi/agent/models.json").write_text(json.dumps({"providers": {"local": PI_MODEL}}))
    # The answer that a user gives when Pi first asks about a folder.
    (box.home / ".pi/agent/trust.json").write_text(json.dumps({str(folder): True}))
    box.tallyboard("task", "add", "First")
    box.tallyboard("call", "claim_paths", '{"paths":["anns.txt"]}', "--agent", "ann")
    return folder


def board(client, tool, given):
    if client == "opencode 2":
        return use("execute", {"code": f"return await tools.tallyboard.{tool}({json.dumps(given)})"})
    return use(f"tallyboard_{tool}", given)


def shell(client, line):
    return use("shell" if client == "opencode 2" else "bash", {"command": line, "description": "Run"})


def ready(client):
    """OpenCode 2 does not wait for its servers."""
    return [shell(client, "sleep 15")] * (client == "opencode 2")


def play(box, folder, script, *line):
    """Gives the last request of each conversation."""
    (box.home / "script").write_text(json.dumps(script))
    print(
        box.run(
            sys.executable, SCRIPTED, box.home / "script", box.home / "said", *line, cwd=folder, **VARIABLES
        )
    )
    return {one["word"]: one["said"] for one in map(json.loads, (box.home / "said").read_text().splitlines())}


@pytest.mark.parametrize(
    ("client", "scope"), [("pi 1", "user"), ("pi 1", "project"), ("pi 0", "user"), ("opencode 2", "user")]
)
def test_a_turn_of_work(box, client, scope):
    folder, is_pi = prepare(box, client, scope), client.startswith("pi")
    mail = f"""{TALLYBOARD} call say '{{"to":["$NAME"],"body":"Lunch is served"}}' --agent ann"""
    anns, own = (use("write", {"path": name, "content": "x"}) for name in ("anns.txt", "own.txt"))
    delegation = [use("subagent", {"description": "Help", "prompt": "Assist me", "agent": "general"})]
    script = {
        "Hello": [
            *ready(client),
            board(client, "claim_task", {}),
            board(client, "claim_task", {"id": "nope"}),
            board(client, "claim_paths", {"paths": ["own.txt"]}),
            *(anns, own, shell(client, f"{mail}; {TALLYBOARD} task add Second")),
            *([use("write", {"path": "@anns.txt", "content": "x"})] if is_pi else delegation),
        ],
        "Assist me": [board(client, "claim_paths", {"paths": ["helper.txt"]}), anns],
    }
    words = ("--model", "local/any", "-p") if is_pi else ("run", "--standalone")
    said = play(box, folder, script, program(box, client), *words, "Hello")

    told = [GOAL, "blocked by an exclusive claim of ann", "Lunch is served", "not_found"]
    # The older Pi exits as soon as a run ends.
    told += ["before you stop"] * (client != "pi 0")
    assert [words for words in told if words not in said["Hello"]] == []
    assert said["Hello"].count("new mail for") == 1
    assert {"own.txt"} == {name for name in os.listdir(folder) if name.endswith(".txt")}
    name = re.search(r"you are (agent-\w+)", said["Hello"])[1]
    events = map(json.loads, box.tallyboard("events", "--json").splitlines())
    actors = {one["type"]: one["actor"] for one in events}
    assert (actors["task.claimed"], actors["task.added"]) == (name, name)
    assert "Lunch is served" in box.tallyboard("inbox", "--agent", name)
    if not is_pi:
        helper = re.search(r"your name is (helper-\w+)", said["Assist me"])[1]
        assert helper in box.tallyboard("paths", "helper.txt")


@pytest.mark.parametrize("client", ["pi 1", "pi 0", "opencode 1", "opencode 2"])
def test_mail_reaches_an_idle_session_once_and_in_order_and_stays_unread(box, client):
    folder, script = prepare(box, client), {"Hello": [*ready(client), board(client, "claim_task", {})]}
    sitting = (sys.executable, SCRIPTED.with_name("sittings.py"), client.split()[0], program(box, client))
    said = play(box, folder, script, *sitting)["Hello"]
    assert re.findall(r"(First|Second) letter", said) == ["First", "Second"]
    name = re.search(r"you are (agent-\w+)", said)[1]
    assert box.tallyboard("inbox", "--agent", name).count("letter") == 2
    if client == "opencode 1":
        # Two prompts, the reminder, two letters and the answers: none has left Plan.
        (database,) = box.home.glob(".local/share/opencode/*.db")
        with closing(sqlite3.connect(database)) as db:
            assert db.execute("SELECT DISTINCT data ->> 'agent' FROM message").fetchall() == [("plan",)]


def test_pi_has_no_tools_of_the_board_in_another_project(box):
    prepare(box, "pi 1")
    other = box.new_repository(box.repo.with_name("other"))
    line = (program(box, "pi 1"), "--model", "local/any", "-p", "Hello")
    said = play(box, other, {"Hello": [board("pi 1", "join", {})]}, *line)["Hello"]
    assert ("not found" in said, "you are" in said, (other / ".git/tallyboard").exists()) == (
        True,
        False,
        False,
    )


@pytest.mark.parametrize("client", ["pi 1", "pi 0"])
def test_escape_in_pi_ends_a_waiting_claim_and_a_new_conversation_has_the_tools(box, client):
    folder = prepare(box, client)
    box.tallyboard("call", "claim_task", "{}", "--agent", "ann")
    script = {"Hello": [board(client, "claim_task", {"wait_s": 50})], "Anew": [board(client, "status", {})]}
    said = play(
        box,
        folder,
        script,
        sys.executable,
        SCRIPTED.with_name("sittings.py"),
        "pi_interrupted",
        program(box, client),
    )
    assert [words for words in (GOAL, "tool_result", "Late") if words not in said["Anew"]] == []
    assert len(set(re.findall(r"you are (agent-\w+)", said["Hello"] + said["Anew"]))) == 1
    assert json.loads(box.tallyboard("task", "show", "t2", "--json"))["task"]["state"] == "ready"
