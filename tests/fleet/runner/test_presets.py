"""What each preset asks of its client. tests/interop runs the clients themselves."""

import json
import os
import shlex
import tomllib
from typing import get_args

import pytest

from tallyboard.fleet import config
from tallyboard.fleet.runner.presets import PRESETS, preset
from tallyboard.kernel import Refusal
from tests.support.client_output import RUNS
from tests.support.processes import command_line, environment

BYPASSES = ("danger", "bypass", "yolo", "trust", "--auto", "skip", "--ignore")


def test_every_client_of_the_config_has_a_preset():
    assert set(get_args(config.Client)) == set(PRESETS)


@pytest.mark.parametrize("client", PRESETS)
def test_it_names_the_checks_and_puts_the_persons_words_last(client):
    program, _, prompt, *rest = preset(client, ["--model", "big"], ["make {test}"]).command
    assert (program, rest[-2:]) == (client, ["--model", "big"])
    assert "\n    make {test}" in prompt


@pytest.mark.parametrize("client", PRESETS)
def test_it_switches_no_check_of_the_client_off(client):
    made = preset(client, [], [])
    asked = " ".join([*made.command[3:], *made.environment]).lower()
    assert [word for word in BYPASSES if word in asked] == []


@pytest.mark.parametrize(
    ("client", "words", "usual"),
    [
        ("claude", ["--permission-mode", "plan"], "acceptEdits"),
        ("codex", ["-s", "read-only"], "workspace-write"),
        ("opencode", ["--agent=build"], "tallyboard-slot"),
        ("gemini", ["--approval-mode", "plan"], "auto_edit"),
        ("claude", ["--output-format", "text"], "stream-json"),
        ("codex", ["--experimental-json"], "--json"),
        ("opencode", ["--format=default"], "json"),
        ("gemini", ["-o", "json"], "stream-json"),
    ],
)
def test_the_persons_mode_replaces_ours(client, words, usual):
    assert usual in preset(client, [], []).command
    assert usual not in preset(client, words, []).command


def test_codex_can_read_a_program_with_any_name(monkeypatch):
    name = '/a "b"\\ é 😀/tallyboard'
    monkeypatch.setattr("tallyboard.fleet.clients.install.launcher.this_command", lambda: [name])
    lines = [
        word.partition("=")[2] for word in preset("codex", [], []).command if word.startswith("--config")
    ]
    assert tomllib.loads("\n".join(lines))["mcp_servers"]["tallyboard"]["command"] == name


def test_opencode_keeps_the_persons_own_settings(monkeypatch):
    theirs = '{"model": "m", // Mine.\n"agent": {"tallyboard-slot": {"permission": {"bash": "allow"}}}}'
    monkeypatch.setenv("OPENCODE_CONFIG_CONTENT", theirs)
    settings = json.loads(preset("opencode", [], []).environment["OPENCODE_CONFIG_CONTENT"])
    rules = settings["agent"]["tallyboard-slot"]["permission"]
    assert (settings["model"], rules["bash"], rules["webfetch"]) == ("m", "allow", "deny")

    monkeypatch.setenv("OPENCODE_CONFIG_CONTENT", "{")
    with pytest.raises(Refusal, match="OPENCODE_CONFIG_CONTENT is not"):
        preset("opencode", [], [])


def pretend(client, script, folder, monkeypatch):
    (folder / client).write_text(f"#!/bin/sh\n{script}\n")
    (folder / client).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")


def test_the_client_gets_the_task_its_settings_and_the_persons_words(cli, tmp_path, monkeypatch):
    script = 'for last; do :; done; echo "$1 $last $MCP_CONNECTION_NONBLOCKING $(grep -c Paint)"'
    pretend("claude", script, tmp_path, monkeypatch)
    monkeypatch.delenv("MCP_CONNECTION_NONBLOCKING", raising=False)
    cli("task", "add", "Paint")
    summary = json.loads(cli.run("work", "--json", "--with", "claude", "--", "--verbose").stdout)
    assert [one["digest"] for one in summary["attempts"]] == ["-p --verbose 0 1"]


@pytest.mark.slow
def test_a_clients_json_can_be_followed_as_text_while_it_runs(cli, tmp_path, monkeypatch):
    (tmp_path / "run").write_bytes(RUNS["codex"])
    follow = f'until find "{tmp_path}" "$XDG_STATE_HOME" -name stdout.txt | xargs -r cat | grep -q "^> make"'
    pretend("codex", f"cat {tmp_path}/run; {follow}; do sleep 0.1; done", tmp_path, monkeypatch)
    cli("task", "add", "Paint", "--max-attempts", 1)
    summary = json.loads(cli.run("work", "--json", "--with", "codex", "--timeout", "30").stdout)
    assert [(one["outcome"], one["digest"]) for one in summary["attempts"]] == [("done", "Painted it.")]


def test_a_client_that_cannot_work_here_halts_the_runner_at_no_cost(cli, tmp_path, monkeypatch):
    pretend("gemini", "exit 55", tmp_path, monkeypatch)
    cli("task", "add", "Paint", "--max-attempts", 1)
    summary = json.loads(cli.run("work", "--json", "--with", "gemini").stdout)
    assert (summary["counts"], "does not trust the folder /" in summary["message"]) == ({"ready": 1}, True)


@pytest.mark.slow
def test_an_agent_that_releases_its_task_as_done_has_not_lost_it(cli, clock, tmp_path, monkeypatch):
    release = """{"id": "t1", "outcome": "done", "digest": "No change.", "fence": '$TALLYBOARD_FENCE'}"""
    script = f"{shlex.join(map(str, command_line(clock)))} call release_task '{release}'"
    pretend("claude", script, tmp_path, monkeypatch)
    cli("task", "add", "Paint")
    summary = json.loads(cli("work", "--json", "--with", "claude", env=environment()))
    assert (summary["outcomes"], summary["counts"]) == ({"released": 1}, {"done": 1})


CLAUDE = 'with = "claude"\nwith_arguments = ["--verbose"]'


@pytest.mark.parametrize(
    ("file", "flags", "chosen"),
    [
        (CLAUDE, {}, ("claude", ("--verbose",), ())),
        (CLAUDE, {"command": ("--model", "x")}, ("claude", ("--verbose", "--model", "x"), ())),
        (CLAUDE, {"with_": "codex"}, ("codex", (), ())),
        (CLAUDE, {"command": ("./job", "-x")}, (None, (), ("./job", "-x"))),
        ('command = ["./job"]', {"with_": "codex"}, ("codex", (), ())),
        ('command = ["./job"]', {}, (None, (), ("./job",))),
    ],
)
def test_the_flags_choose_over_the_file(tmp_path, file, flags, chosen):
    (tmp_path / config.FILE).write_text(file)
    loaded = config.load(tmp_path, flags)
    assert (loaded.with_, loaded.with_arguments, loaded.command) == chosen


@pytest.mark.parametrize(
    ("file", "words"),
    [
        ('with = "cloud"', "'claude', 'codex'"),
        ('with = "claude"\ncommand = "true"', "both"),
        ('with_arguments = ["-x"]', "name their client"),
    ],
)
def test_a_file_that_is_unclear_is_refused(tmp_path, file, words):
    (tmp_path / config.FILE).write_text(file)
    with pytest.raises(Refusal, match=words):
        config.load(tmp_path, {})
