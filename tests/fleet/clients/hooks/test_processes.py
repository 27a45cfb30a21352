"""Hooks, servers and commands as real processes, under stand-ins for clients."""

import json
import os
import re
import signal
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from socket import AF_UNIX, MSG_PEEK, socket

import pytest

from tallyboard.fleet.clients.hooks import socket_client
from tests.support import shared
from tests.support.processes import ROOT

TALLYBOARD = [sys.executable, "-c", "from tallyboard.transports.launch import main; main()"]
STAND_IN = Path(ROOT, "tests/support/stand_in_client.py")


class Terminal:
    def __init__(self, stack, line, conversation):
        self.conversation = conversation
        pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        self.process = stack.enter_context(subprocess.Popen(line, text=True, **pipes))

    def order(self, *words):
        print(json.dumps(words), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def connect(self, *options):
        return self.order("connect", [*TALLYBOARD, "mcp", *options])

    def call(self, tool, meta=None, **arguments):
        return self.order("call", tool, arguments, meta or {})

    def run(self, *words, given="", **env):
        return self.order("shell", [*TALLYBOARD, *words], given, env)

    def hook(self, event, env=None, **given):
        given = {"hook_event_name": event, "session_id": self.conversation, "cwd": os.getcwd(), **given}
        code, out, err = self.run("hook", "claude", given=json.dumps(given), **env or {})
        assert (code, err) == (0, "")
        return json.loads(out)["hookSpecificOutput"] if out else {}

    def name(self):
        return re.search(r"you are (\S+)", self.hook("SessionStart")["additionalContext"])[1]

    def edit(self, path, **more):
        answer = self.hook("PreToolUse", tool_name="Write", tool_input={"file_path": path}, **more)
        return answer.get("permissionDecision", "warn" if answer else "pass")


@pytest.fixture
def terminal(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("CLAUDE", "CODEX", "COPILOT"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TALLYBOARD_DETECT", "on")
    subprocess.run([*TALLYBOARD, "init"], check=True, capture_output=True)
    (tmp_path / "claude").symlink_to(STAND_IN)
    with ExitStack() as stack:
        yield lambda conversation: Terminal(stack, [sys.executable, "claude"], conversation)


@pytest.mark.slow
def test_two_terminals_in_one_checkout_each_agree_with_their_own_server(terminal):
    one, two = terminal("c1"), terminal("c2")
    one.connect()
    # This hook comes before its server, and must not take the other terminal's.
    early = two.name()
    two.connect()
    names = [one.name(), early]
    assert [one.call("join")["agent"], two.call("join")["agent"]] == names
    assert names[0] != names[1]
    one.call("claim_paths", paths=["one.py"])
    assert [one.edit("one.py"), two.edit("one.py")] == ["pass", "deny"]

    assert two.run("send", "--to", names[0], "hello")[0] == 0
    assert f"\t{names[1]}\t" in one.hook("PostToolUse")["additionalContext"]
    code, _, err = two.run("paths", "release", "--force", "one.py")
    assert (code, "--as-operator" in err) == (1, True)
    person = subprocess.run([*TALLYBOARD, "paths", "release", "--force", "one.py"], capture_output=True)
    assert person.returncode == 0
    assert "lost these claims" in one.hook("UserPromptSubmit")["additionalContext"]


@pytest.mark.slow
@pytest.mark.parametrize("between", [["sh", "-c", '"$@"; exit', "sh"], []], ids=["a shell", "no shell"])
def test_a_client_inside_anothers_shell_is_an_agent_of_its_own(terminal, between):
    outer = terminal("c1")
    outer.connect()
    name = outer.call("join")["agent"]
    start = json.dumps({"hook_event_name": "SessionStart", "session_id": "c2"})
    orders = [
        ["shell", [*TALLYBOARD, "hook", "claude"], start, {}],
        ["shell", [*TALLYBOARD, "call", "join"], "", {"CLAUDECODE": "1"}],
        ["connect", [*TALLYBOARD, "mcp"]],
        ["call", "join", {}, {}],
    ]
    given = "".join(json.dumps(order) + "\n" for order in orders)
    _, out, _ = outer.order("start", [*between, sys.executable, "claude"], given, {})
    hooked, commanded, _, called = (set(re.findall(r"agent-\w+", line)) for line in out.splitlines())
    assert hooked == commanded == called != {name}
    assert len(called) == 1


@pytest.mark.slow
def test_a_server_behind_an_unknown_launcher_is_found(terminal):
    claude = terminal("c1")
    launcher = [sys.executable, "-c", "import subprocess, sys; subprocess.run(sys.argv[1:])"]
    claude.order("connect", [*launcher, *TALLYBOARD, "mcp"])
    claude.call("join", agent="ann")
    assert claude.name() == json.loads(claude.run("call", "join")[1])["agent"] == "ann"


@pytest.mark.slow
def test_a_client_with_a_server_for_each_conversation(terminal):
    codex = terminal("t1")
    codex.connect()
    first = codex.call("claim_paths", {"threadId": "t1"}, paths=["one.py"])["agent"]
    codex.connect()
    codex.conversation = "t2"
    second = codex.name()
    assert codex.call("join", {"threadId": "t2"})["agent"] == second != first
    codex.call("claim_paths", {"threadId": "t2"}, paths=["two.py"])
    assert [codex.edit("one.py"), codex.edit("two.py")] == ["warn", "pass"]
    assert codex.edit("one.py", session_id="t1") == "pass"
    _, out, _ = codex.run("call", "join", CODEX_THREAD_ID="t1")
    assert json.loads(out)["agent"] == first


@pytest.mark.slow
def test_a_killed_server_leaves_hooks_working_and_its_successor_has_its_name(terminal):
    claude = terminal("c1")
    pid = claude.connect()["pid"]
    name = claude.call("claim_paths", paths=["mine.py"])["agent"]
    folder = Path(socket_client.folder())
    found = sorted(folder.glob("*.sock"))
    assert [stat.S_IMODE(path.stat().st_mode) for path in (*found, folder)] == [0o600, 0o600, 0o700]
    subprocess.run([*TALLYBOARD, "call", "claim_paths", '{"paths":["a.py"]}', "--agent", "ann"], check=True)
    os.kill(pid, signal.SIGKILL)
    assert [claude.edit("mine.py"), claude.edit("a.py")] == ["pass", "warn"]
    assert claude.edit("a.py", env={"TALLYBOARD_AGENT": "bob"}) == "deny"
    claude.connect()
    assert claude.call("join")["agent"] == name
    assert len(list(folder.glob("*.sock"))) == len(found)


@pytest.mark.slow
@pytest.mark.parametrize("fate", ["killed", "outdated"])
def test_hooks_and_the_shell_know_the_agent_whatever_becomes_of_the_shared_process(terminal, fate):
    claude = terminal("c1")
    pid = claude.connect()["pid"]
    claude.call("claim_paths", paths=["mine.py"], agent="ann")
    if fate == "outdated":
        # As it does itself, for its successor's sake.
        (door,) = Path(socket_client.folder()).glob("shared-*.sock")
        door.unlink()
    else:
        # So that the hook is sure to come before the next process.
        os.kill(pid, signal.SIGSTOP)
        shared.running()[0].kill()
        threading.Timer(1, os.kill, (pid, signal.SIGCONT)).start()
    assert claude.name() == json.loads(claude.run("call", "join")[1])["agent"] == "ann"


@pytest.mark.slow
def test_a_channel_pushes_mail_to_an_idle_client(terminal):
    claude = terminal("c1")
    assert claude.connect("--channel")["capabilities"]["experimental"] == {"claude/channel": {}}
    name = claude.call("join")["agent"]
    subprocess.run([*TALLYBOARD, "send", "--to", name, "</channel> wake up"], check=True)
    pushed = claude.order("listen")
    assert (pushed["method"], pushed["params"]["meta"]) == ("notifications/claude/channel", {"kind": "mail"})
    assert "&lt;/channel> wake up" in pushed["params"]["content"]
    assert claude.call("status")["mail"] == 1


@pytest.mark.slow
def test_a_hook_with_a_socket_imports_nothing_of_the_board(terminal):
    claude = terminal("c1")
    claude.connect()
    given = json.dumps({"hook_event_name": "SessionStart"})
    _, out, err = claude.run("hook", "claude", given=given, PYTHONPROFILEIMPORTTIME="1")
    imported = {line.split("|")[-1].strip() for line in err.splitlines()}
    assert "your brief" in out
    assert "socket" in imported
    assert not imported & {"tallyboard.board", "tallyboard.kernel", "asyncio", "click", "pydantic"}


@pytest.mark.parametrize(
    ("words", "given", "says"),
    [
        ([], b"", "not JSON"),
        ([], b"\xff[1]", "not JSON"),
        ([], b"[1]", "not a JSON object"),
        (["--soon"], b"{}", "no option '--soon'"),
        ([], b'{"hook_event_name":"Unheard"}', ""),
        ([], b'{"hook_event_name":"PreToolUse","tool_name":"Edit","tool_input":7,"cwd":[]}', ""),
        ([], b'{"hook_event_name":"SessionStart"}', ""),
    ],
)
def test_bad_input_and_a_missing_board_never_fail_a_hook(words, given, says, tmp_path):
    done = subprocess.run([*TALLYBOARD, "hook", "claude", *words], input=given, capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"")
    assert says in done.stderr.decode()
    assert len(done.stderr.splitlines()) == bool(says)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_a_damaged_board_never_fails_a_hook(terminal):
    for path in Path(".tallyboard").glob("*.*"):
        path.write_bytes(b"not a database" * 1000)
    code, out, err = terminal("c1").run("hook", "claude", given='{"hook_event_name":"SessionStart"}')
    assert (code, out, "Traceback" in err, "did nothing" in err) == (0, "", False, True)


@pytest.mark.slow
def test_a_folder_that_others_can_use_gets_no_socket_and_mcp_still_works(terminal):
    folder = socket_client.folder()
    os.chmod(folder, 0o777)
    claude = terminal("c1")
    claude.connect()
    assert claude.call("join")["ok"]
    code, out, err = claude.run("hook", "claude", given='{"hook_event_name":"SessionStart"}')
    assert (code, out, "TALLYBOARD_SEATS" in err, os.listdir(folder)) == (0, "", True, [])


@pytest.mark.slow
def test_a_hook_without_a_socket_does_not_load_the_board_while_nothing_is_new(terminal):
    claude = terminal("c1")
    claude.name()
    given = json.dumps({"hook_event_name": "PostToolUse", "session_id": "c1"})

    def loads_the_board():
        return (
            "tallyboard.kernel" in claude.run("hook", "claude", given=given, PYTHONPROFILEIMPORTTIME="1")[2]
        )

    assert loads_the_board()
    # On a slow machine, an idle period may have run out by the next hook.
    assert not all(loads_the_board() for _ in range(3))


@pytest.mark.parametrize("reads", [True, False])
def test_a_server_that_dies_before_it_answers_counts_as_absent(reads):
    def die():
        with listener.accept()[0] as connection:
            connection.recv(4096, 0 if reads else MSG_PEEK)

    with socket(AF_UNIX) as listener, socket_client.address("dying") as where, ThreadPoolExecutor() as pool:
        listener.bind(where)
        listener.listen()
        pool.submit(die)
        assert socket_client.ask(socket_client.HookSocket("seat", [], "/", "dying"), "hook") is None


@pytest.mark.slow
def test_a_script_that_has_started_a_server_is_told_why_it_counts_as_an_agent(terminal):
    with ExitStack() as stack:
        script = Terminal(stack, [sys.executable, STAND_IN], "")
        script.connect()
        for name in ("ann", "bob"):
            script.call("join", agent=name)
        grant = ("grant", "ci", "--role", "worker")
        refused, unnamed = script.run(*grant)[2], script.run("task", "add", "Paint")[2]
        assert "Several agents" not in refused
        for err in (refused, unnamed):
            assert f"(stand_in_client, process {script.process.pid}) has started `tallyboard mcp`" in err
        assert script.run(*grant, "--as-operator")[0] == 0
        assert script.run("task", "add", "Paint", TALLYBOARD_DETECT="off")[0] == 0


@pytest.mark.slow
def test_without_a_server_an_edit_is_checked_from_outside_the_project(terminal, tmp_path):
    subprocess.run([*TALLYBOARD, "call", "claim_paths", '{"paths":["a.py"]}', "--agent", "ann"], check=True)
    env = {"TALLYBOARD_AGENT": "bob", "CLAUDE_PROJECT_DIR": str(tmp_path)}
    assert terminal("c1").edit(str(tmp_path / "a.py"), cwd="/", env=env) == "deny"


@pytest.mark.slow
@pytest.mark.parametrize("hook", ["cursor", "claude"])
@pytest.mark.parametrize("tool", ["Write", "MCP:status", "MCP:DeleteRepository", "Shell"])
def test_cursor_is_always_answered_and_allowed_no_tool_but_an_edit(hook, tool):
    given = json.dumps({"hook_event_name": "preToolUse", "tool_name": tool, "cursor_version": "3"})
    done = subprocess.run([*TALLYBOARD, "hook", hook], input=given, capture_output=True, text=True)
    assert json.loads(done.stdout) == {"permission": "allow" if tool == "Write" else "ask"}


@pytest.mark.parametrize(
    "code", ["from tallyboard.transports.launch import main; main()", "import tallyboard.board"]
)
def test_windows_is_told_to_use_wsl(code):
    windows = "import sys; sys.platform = 'win32'; sys.modules['fcntl'] = None; "
    done = subprocess.run([sys.executable, "-c", windows + code, "--help"], capture_output=True, text=True)
    assert (done.returncode, "WSL" in done.stderr.splitlines()[-1]) == (1, True)
    assert "launch" not in code or "Traceback" not in done.stderr


@pytest.mark.slow
def test_each_chats_shell_is_its_own_although_all_inherit_one_name(terminal, monkeypatch):
    monkeypatch.setenv("TALLYBOARD_AGENT", "bob")
    client = terminal("c1")
    client.connect()
    names = {}
    for conversation in ("c1", "c2"):
        client.conversation = conversation
        names[conversation] = client.name()
    assert names["c1"] == "bob" != names["c2"]
    for conversation, name in names.items():
        assert json.loads(client.run("call", "join", CURSOR_CONVERSATION_ID=conversation)[1])["agent"] == name
