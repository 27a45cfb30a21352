"""How the launcher finds the project, and what hooks answer once it, or the program behind it, is gone."""

import json
import os
import shlex
import shutil
import subprocess
from functools import partial

import pytest

from tallyboard.fleet.clients.hooks.dialects import PROJECT_VARIABLES
from tallyboard.fleet.clients.hooks.events import EVENTS, GONE
from tallyboard.fleet.clients.install import launcher
from tests.support.projects import put, repository

SHOWN = {"systemMessage": GONE}
TOLD = f"Tell the user this: {GONE}"
ALLOW, ASK = {"permission": "allow"}, {"permission": "ask"}
VERDICTS = {"edit": ALLOW, "helper_start": ALLOW, "call": ASK}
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
        always = VERDICTS if client == "cursor" else {}
        assert found == always | ({} if gone == "nothing" else wanted)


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


def printed(line, folder, **variables):
    done = subprocess.run(
        line, shell=True, cwd=folder, env=os.environ | variables, input="{}", capture_output=True, text=True
    )
    return done.stdout.strip()


@pytest.mark.parametrize("scope", ["user", "project"])
@pytest.mark.parametrize("client", PROJECT_VARIABLES)
def test_a_hook_runs_for_its_project_wherever_the_agent_has_gone(cli, repo, home, program, client, scope):
    cli("install", "--client", client, "--scope", scope)
    put(program, "#!/bin/sh\npwd -P\n")
    line = launcher.hook_line(scope, client, EVENTS[client][0])
    for folder in (repository(repo / "vendor"), home):
        assert printed(line, folder, **{PROJECT_VARIABLES[client]: str(repo)}) == str(repo)


def test_cursors_server_finds_the_project_whatever_became_of_its_workspace_folder(cli, repo, home, program):
    cli("install", "--client", "cursor")
    put(program, "#!/bin/sh\npwd -P\n")
    line = shlex.join(launcher.words("user", "cursor", "mcp"))
    for meant in ("${workspaceFolder}", "", str(home), f"{home}/.cursor/"):
        for start, paths in ((home, str(repo)), (home, f"{repo},{home}"), (repo, "")):
            assert printed(line, start, CURSOR_PROJECT_DIR=meant, WORKSPACE_FOLDER_PATHS=paths) == str(repo)


def test_cursor_always_gets_a_verdict_and_a_refusal_stands(cli, repo, home, program, monkeypatch):
    cli("install", "--client", "cursor")
    monkeypatch.setenv("CURSOR_PROJECT_DIR", str(repository(home / "other")))
    assert answers("cursor", partial(launcher.hook_line, "user", "cursor")) == VERDICTS
    monkeypatch.setenv("CURSOR_PROJECT_DIR", str(repo))
    put(program, """#!/bin/sh\nprintf %s '{"permission": "deny", "agent_message": "a\\nb"}'\n""")
    found = answers("cursor", partial(launcher.hook_line, "user", "cursor"))
    assert found["edit"] == {"permission": "deny", "agent_message": "a\nb"}


def test_cursor_is_allowed_no_tool_but_an_edit_when_it_runs_claude_codes_hooks(
    cli, repo, program, monkeypatch
):
    def answer(event, **given):
        line = launcher.words("user", "claude", "hook", "claude")
        text = json.dumps(given | {"hook_event_name": event}, separators=(",", ":"))
        return json.loads(subprocess.check_output(line, input=text, text=True) or "null")

    cli("install", "--client", "claude")
    monkeypatch.setenv("CURSOR_PROJECT_DIR", str(repo))
    cursors = partial(answer, cursor_version="3")
    assert cursors("preToolUse", tool_name="Write", tool_input={"text": '"tool_name": "a"'}) == ALLOW
    assert cursors("subagentStart") == ALLOW
    for tool in ("Shell", "MCP:WriteQuery", "MCP:status"):
        for arguments in ({}, {"tool_name": "Write"}, {"hook_event_name": "subagentStart"}):
            assert cursors("preToolUse", tool_input=arguments, tool_name=tool) == ASK
    assert cursors("postToolUse", tool_name="Write") is None
    # Claude Code itself, with a variable that it has inherited.
    assert answer("PreToolUse", tool_name="Write") is None
