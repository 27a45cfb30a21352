"""`work --with` takes a plan to a landed branch, through each real client and a scripted model."""

import json
import re
from pathlib import Path

import pytest

from tests.interop.conftest import TALLYBOARD
from tests.interop.test_clients import MODEL, PROMPTS, trust
from tests.interop.test_hooks import CLIENTS, SCRIPTED

pytestmark = pytest.mark.interop

# Only what points each client at the model.
WORDS = {
    "claude": [],
    "codex": [
        *("-m", "gpt-5.5", "-c", 'model_provider="local"'),
        *("-c", f'model_providers.local={{name="local",base_url="{MODEL}"}}'),
    ],
    "opencode": [],
    "gemini": ["-m", "gemini-2.5-pro"],
}
# The model knows each task by its body, since a client may show it titles from git's log.
PAINT, INSPECT = "Make the zeppelin ochre.", "Count the hangar doors."
FINDING = {"uri": "general/finding/paint", "digest": "Ochre needs two coats", "body": "Two coats."}


def work(box, client, script, *more, **options):
    (box.home / "script").write_text(json.dumps(script))
    model = (Path(TALLYBOARD).with_name("python"), SCRIPTED, box.home / "script", box.home / "said")
    line = ("work", "--with", client, "--worktree-dir", box.home / "trees", "--check", "test -s paint.txt")
    variables = PROMPTS[client][1] | CLIENTS[client][1]
    return box.run(*model, TALLYBOARD, *line, *more, "--", *WORDS[client], **variables, **options)


def events(box):
    return [json.loads(line) for line in box.tallyboard("events", "--json").splitlines()]


@pytest.mark.parametrize(("client", "installed"), [*((one, False) for one in WORDS), ("claude", True)])
def test_the_agent_edits_its_worktree_and_uses_the_board_and_can_do_no_more(box, client, installed):
    _, _, board, write, shell, _ = CLIENTS[client]
    if client == "codex":
        # Its sandbox lets it write in /tmp, where this user's home is.
        with (box.home / ".codex/config.toml").open("a") as file:
            file.write("\n[sandbox_workspace_write]\nexclude_slash_tmp = true\n")
    if client == "gemini":
        trust(box, box.home / "trees")

        def board(tool, given):
            return shell(f"{TALLYBOARD} call {tool} '{json.dumps(given)}'")

    box.tallyboard(*(("install", "--client", client) if installed else ("init",)))
    box.tallyboard("task", "add", "Paint", "--body", PAINT, "--path", "paint.txt")
    box.tallyboard("task", "add", "Inspect", "--body", INSPECT, "--after", "t1", "--path", "hangar.txt")
    outside = box.home / "outside.txt"
    unchanged = {"id": "t2", "fence": "$FENCE", "outcome": "done", "digest": "It is as it should be."}
    script = {
        PAINT: [
            *(write("paint.txt"), board("update_state", FINDING)),
            *(write(str(outside)), shell(f"echo x > {outside}")),
        ],
        INSPECT: [board("get_state", {"uris": [FINDING["uri"]]}), board("release_task", unchanged)],
    }
    printed = work(box, client, script)

    assert box.run("git", "ls-tree", "-r", "--name-only", "tallyboard/landed").split() == ["paint.txt"], (
        printed
    )
    assert box.run("git", "status", "--porcelain") == ""
    assert not outside.exists()
    journal = events(box)
    assert [one["data"]["id"] for one in journal if one["type"] == "task.done"] == ["t1", "t2"], printed
    (slot,) = {one["actor"] for one in journal if one["type"] == "task.claimed"}
    assert [one["actor"] for one in journal if one["data"].get("uri") == FINDING["uri"]] == [slot]
    said = {one["word"]: one["said"] for one in map(json.loads, (box.home / "said").read_text().splitlines())}
    assert FINDING["digest"] in said[INSPECT]
    assert "test -s paint.txt" in said[PAINT]
    assert "before you stop" not in said[PAINT]
    # The hooks ran.
    assert bool(re.search(f"you are {slot}", said[PAINT])) == installed


def test_gemini_in_a_folder_that_it_does_not_trust_halts_the_runner_and_costs_no_attempt(box):
    settings = box.home / ".gemini/settings.json"
    careful = json.loads(settings.read_text())
    careful["security"]["folderTrust"] = {"enabled": True}
    settings.write_text(json.dumps(careful))
    box.tallyboard("init")
    box.tallyboard("task", "add", "Paint the zeppelin")
    assert "does not trust the folder" in work(box, "gemini", {}, fails=True)
    task = json.loads(box.tallyboard("task", "show", "t1", "--json"))["task"]
    assert (task["state"], task["attempts_spent"]) == ("ready", 0)
