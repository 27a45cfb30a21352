"""The command line inside an agent's shell, and telling such a shell from a person's."""

import json
import os

import pytest

from tallyboard.board import Board
from tallyboard.fleet.clients import identity, processes
from tallyboard.fleet.clients.processes import Process


def chain(*lines):
    return [Process(number, number + 1, "0", tuple(line.split())) for number, line in enumerate(lines, 2)]


@pytest.fixture
def under(monkeypatch):
    """Puts the test under these processes, with these variables and no client's others."""

    def put(*lines, **variables):
        for name in list(os.environ):
            if name.startswith(("CLAUDE", "CODEX", "CURSOR", "GEMINI", "OPENCODE", "COPILOT")):
                monkeypatch.delenv(name)
        for name, value in {"TALLYBOARD_DETECT": "on", **variables}.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(processes, "ancestors", lambda: iter(chain(*lines)))

    return put


@pytest.mark.parametrize(
    ("lines", "client"),
    [
        (["sh -c tallyboard", "claude", "-zsh", "tmux: server"], "claude"),
        (["uv tool uvx tallyboard", "/opt/codex exec", "node /bin/codex.js"], "codex"),
        (["/bin/bash run.sh", "node --no-warnings /usr/bin/gemini"], "gemini"),
        (["claude -p", "bash -c claude", "codex"], "claude"),
        (["-bash", "sshd: me"], None),
        (["bash --init-file /opt/integration.sh", "code --type=ptyHost"], None),
        (["sh -c tallyboard", "tmux: server"], None),
    ],
)
def test_the_client_is_the_first_ancestor_that_is_no_shell_launcher_or_terminal(lines, client):
    family = processes.family(iter(chain(*lines)))
    assert (family[0].program if family else None) == client


def test_ps_and_proc_see_the_same_parent():
    listed = processes.from_ps()
    if not listed:
        pytest.skip("there is no ps")
    assert listed[os.getpid()].parent == next(processes.ancestors()).pid == os.getppid()
    assert listed[os.getpid()].key == processes.from_ps()[os.getpid()].key


@pytest.mark.parametrize(
    ("lines", "variables", "is_agents"),
    [
        (["-zsh", "tmux"], {}, False),
        (["-zsh", "code"], {"CLAUDECODE": "1"}, False),
        (["bash -c x", "claude", "-zsh"], {"CLAUDECODE": "1"}, True),
        (["zsh -i", "cursor"], {"CURSOR_AGENT": "1"}, True),
        (["bash -lc x", "codex"], {"CODEX_THREAD_ID": "t"}, True),
        (["bash -lc x", "codex"], {"CODEX_THREAD_ID": "t", "TALLYBOARD_DETECT": "off"}, False),
    ],
)
def test_without_a_socket_a_clients_variable_shows_an_agents_shell_but_not_whose(
    under, lines, variables, is_agents
):
    under(*lines, **variables)
    assert (identity.current_shell() is not None, identity.current_agent()) == (is_agents, None)


def test_in_an_agents_shell_writes_are_its_own_reads_work_and_operator_commands_need_a_flag(cli, under):
    under("bash -c x", "claude", CLAUDECODE="1", TALLYBOARD_AGENT="ann")
    cli("task", "add", "Write it")
    for words in (["grant", "ci", "--role", "worker"], ["config", "claims.ttl_s", "60"], ["rebuild"]):
        result = cli.run(*words)
        assert (result.exit_code, "--as-operator" in result.stderr) == (1, True)
        cli(*words, "--as-operator")
    for words in ("status", "agents", "config", "state", "verify", "export", "thread list", "policy list"):
        cli(*words.split())
    actors = {one["type"]: one["actor"] for one in map(json.loads, cli("events", "--json").splitlines())}
    assert (actors["task.added"], actors["grant.issued"]) == ("ann", "operator")


def test_an_unnamed_agents_commands_all_act_under_one_name(cli, under):
    under("bash -c x", "claude", CLAUDECODE="1")
    names = {cli.json("call", "join")["agent"] for _ in range(2)}
    assert len(names) == 1
    assert names.pop().startswith("agent-")


@pytest.mark.parametrize("words", [["init"], ["install", "--client", "cursor"]])
@pytest.mark.parametrize(("flags", "actor"), [([], "ann"), (["--as-operator"], "operator")])
def test_a_board_that_an_agent_makes_is_not_put_down_to_the_person(
    bare_cli, under, monkeypatch, tmp_path, words, flags, actor
):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    under("bash -c x", "claude", CLAUDECODE="1", TALLYBOARD_AGENT="ann")
    bare_cli(*words, *flags)
    assert bare_cli.json("events")["actor"] == actor


async def test_nor_is_one_that_a_program_makes():
    for number, (who, actor) in enumerate(
        (({"agent": "ann"}, "ann"), ({}, "board"), ({"operator": True}, "operator"))
    ):
        async with Board(f"b{number}", create=True, **who):
            pass
        async with Board(f"b{number}", operator=True) as board:
            assert (await board.call("events"))["events"][0]["actor"] == actor


def test_an_agents_inbox_is_its_own(cli, under):
    cli.call("say", "ann", to=["operator"], body="For the person")
    cli("send", "For ann", "--to", "ann")
    under("bash -c x", "claude", CLAUDECODE="1", TALLYBOARD_AGENT="ann")
    (message,) = cli.json("inbox")["messages"]
    assert message["body"] == "For ann"
    cli("inbox", "--ack", message["id"])
    assert cli("inbox") == "No mail is waiting."


def test_an_agent_gets_no_link_that_signs_in_as_the_person(cli, under):
    under("bash -c x", "claude", CLAUDECODE="1")
    result = cli.run("web", "--no-browser")
    assert (result.exit_code, "--as-operator" in result.stderr) == (1, True)
