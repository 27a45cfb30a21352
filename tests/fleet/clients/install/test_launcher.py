"""What hooks answer once the launcher, or the program behind it, is gone."""

import json
import shlex
import shutil
import subprocess

import pytest

from tallyboard.fleet.clients.hooks.events import EVENTS, GONE
from tallyboard.fleet.clients.install import launcher
from tests.support.projects import put

SHOWN = {"systemMessage": GONE}
TOLD = f"Tell the user this: {GONE}"
WARNINGS = {
    "claude": {"start": SHOWN, "edit": SHOWN},
    "codex": {"start": SHOWN, "edit": SHOWN},
    "gemini": {"start": SHOWN, "edit": SHOWN},
    "cursor": {"start": {"additional_context": TOLD}},
    "copilot": {"start": {"additionalContext": TOLD}},
}


def answers(client, line_of):
    found = {}
    for event in EVENTS[client]:
        given = json.dumps({"hook_event_name": event.name, "prompt": 'about "PreToolUse"'})
        done = subprocess.run(
            line_of(event), shell=True, input=given, capture_output=True, text=True, check=True
        )
        if done.stdout:
            found[event.moment] = json.loads(done.stdout)
    return found


@pytest.fixture
def program(tmp_path, monkeypatch):
    program = put(tmp_path / "venv/tallyboard", "#!/bin/sh\n", 0o755)
    monkeypatch.setattr(launcher, "this_command", lambda: [str(program)])
    return program


@pytest.mark.parametrize("scope", ["user", "project"])
@pytest.mark.parametrize("gone", ["nothing", "launcher", "program"])
def test_the_person_is_warned_and_no_hook_fails(cli, program, scope, gone):
    cli("install", "--scope", scope, *(word for name in WARNINGS for word in ("--client", name)))
    assert not shutil.which("tallyboard")
    if gone != "nothing":
        (program if gone == "program" else launcher.path()).unlink()
    for client, wanted in WARNINGS.items():
        found = answers(client, lambda event, client=client: launcher.hook_line(scope, client, event))
        assert found == ({} if gone == "nothing" else wanted)


def test_opencode_is_given_the_warning_when_the_program_is_gone(cli, program):
    cli("install", "--client", "opencode")
    program.unlink()
    line = shlex.join(launcher.words("user", "opencode", "hook", "opencode"))
    assert answers("opencode", lambda event: line) == {"edit": {"warning": GONE}}


def test_cursor_gets_no_answer_that_is_meant_for_claude_code(cli, repo, program, monkeypatch):
    cli("install", "--client", "claude")
    launcher.path().unlink()
    monkeypatch.setenv("CURSOR_PROJECT_DIR", str(repo))
    assert answers("claude", lambda event: launcher.hook_line("user", "claude", event)) == {}
