"""What agents and commands share, and what stays each one's own."""

import asyncio
import io
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest

from tallyboard.board import concurrency
from tallyboard.board.workspace.locate import Place
from tallyboard.fleet.admin.doctor.check import Subject
from tallyboard.kernel import limits
from tallyboard.transports.shared import findings, main
from tests.support import shared
from tests.support.shared import agent
from tests.support.world import World, eventually

pytestmark = pytest.mark.slow


@pytest.fixture
async def world(tmp_path):
    """On the real clock, where a process that is started here finds it."""
    async with World(str(tmp_path / ".tallyboard"), None) as world:
        yield world
        world.verify()


async def test_folder_token_name_and_tools_are_each_connections_own(world, tmp_path):
    for name in ("left", "right"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "f.txt").write_text(name)
    token = await world.token("bob", "worker")
    board = ("--board", world.location)
    async with (
        agent(*board, "--tools", "store", cwd="left", TALLYBOARD_TOKEN=token, MODEL_KEY="secret") as bob,
        agent(cwd="right", TALLYBOARD_AGENT="ann") as ann,
    ):
        (process,) = shared.running()
        assert not {token, "secret"} & set(process.environ().values())
        tools = [{tool["name"] for tool in (await one.request("tools/list"))["tools"]} for one in (bob, ann)]
        assert ["add_tasks" in offered for offered in tools] == [False, True]
        for name, one in (("left", bob), ("right", ann)):
            assert (await one.update_state(uri=f"ops/note/{name}", digest="d", source_path="f.txt"))["ok"]
        entries = (await world.lead.get_state(uris=["ops/note/left", "ops/note/right"], mode="full"))[
            "entries"
        ]
        assert [(entry["author"], entry["body"]) for entry in entries] == [("bob", "left"), ("ann", "right")]
        # They would be one party if they were helpers on one connection.
        async with agent() as third:
            vote = await third.review(target="ops/note/right@1", verdict="endorse")
        assert vote["ok"], vote
        assert "same_process" not in (await world.events("trust.voted"))[0].data
        code, _, said = shared.run("mcp", TALLYBOARD_TOKEN="wrong")
        assert (code, said.split()[1]) == (1, "forbidden:")


async def test_it_holds_nothing_of_its_starters_and_exits_after_its_last_client(world):
    async with agent(before=("sh", "-c", 'exec "$@" 7>held', "sh")) as first, agent() as last:
        (process,) = shared.running()
        assert (process.cwd(), os.getsid(process.pid)) == ("/", process.pid)
        assert psutil.Process(first.process.pid).children() == []
        assert not any(file.path.endswith("held") for file in process.open_files())
        assert await first.leave() == 0
        assert await first.process.stderr.read() == b""
        assert (await last.join())["ok"]
        assert await last.leave() == 0
    await eventually(lambda: shared.has_ended(process))
    assert os.listdir(os.environ["TALLYBOARD_SEATS"]) == []


async def test_another_environment_gets_another_process_and_they_agree(world):
    await world.add("a")
    async with agent() as here, agent(TZ="Asia/Tokyo") as there:
        assert len(shared.running()) == 2
        claims = await asyncio.gather(here.claim_task(id="a"), there.claim_task(id="a"))
        assert sorted(claim["ok"] for claim in claims) == [False, True]


@pytest.mark.parametrize("why", ["off", "no folder", "a sandbox's mark"])
async def test_without_sharing_an_agent_is_served_by_its_own_process(world, why):
    Path("file").touch()
    env = {
        "off": {"TALLYBOARD_SHARE": "off"},
        "no folder": {"TALLYBOARD_SEATS": os.path.abspath("file/sockets")},
        "a sandbox's mark": {"CODEX_SANDBOX": "seatbelt"},
    }[why]
    async with agent(**env) as one:
        assert (await one.add_tasks(tasks=[{"title": "Paint"}]))["ids"] == ["t1"]
        assert shared.running() == []
        assert await one.leave() == 0


async def test_a_caller_in_another_mount_namespace_neither_uses_nor_serves_those_outside(world):
    unshare = ("unshare", "--user", "--map-current-user", "--mount")
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("there are no user namespaces here")
    async with agent(before=unshare) as inside, agent() as outside:
        assert len(shared.running()) == 2
        assert [(await one.join())["ok"] for one in (inside, outside)] == [True, True]
        said = shared.run("doctor", "--json")[1]
        assert "another sandbox" in said
        assert "serves 1 MCP client." in said


async def test_a_board_that_has_been_replaced_gets_a_new_process(tmp_path):
    async with agent("--board", "board") as old:
        assert (await old.add_tasks(tasks=[{"title": "Old"}]))["ok"]
        (before,) = shared.running()
        shutil.move("board", "aside")
        async with agent("--board", "board") as new:
            assert (await new.add_tasks(tasks=[{"title": "New"}]))["ids"] == ["t1"]
            assert (await old.add_tasks(tasks=[{"title": "Lost"}]))["ok"] is False
            assert "replaced while in use" in (await old.status())["warning"]
            found = findings.examine(Subject("board", Place.here(), 0, None))
            assert sorted((one.status, f" {before.pid} " in str(one)) for one in found) == [
                ("ok", False),
                ("warn", True),
            ]
            before.terminate()
            assert (await old.add_tasks(tasks=[{"title": "Next"}], key="next"))["ids"] == ["t2"]
            await eventually(lambda: shared.has_ended(before))
            assert len(shared.running()) == 1


async def test_a_client_that_reads_nothing_or_sends_too_much_holds_up_no_other(world):
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    async with agent() as well:
        with subprocess.Popen([*shared.TALLYBOARD, "mcp"], **pipes) as deaf:
            # More than the pipes hold, in both directions.
            pings = (json.dumps({"jsonrpc": "2.0", "id": f"{n:0900}", "method": "ping"}) for n in range(300))
            print(*pings, sep="\n", file=(text := io.TextIOWrapper(deaf.stdin)), flush=True)
            refused = await well.request("ping", pad="x" * (2 * limits.REQUEST_BYTES))
            assert refused["error"]["data"]["error"] == "too_large"
            assert (await well.join())["ok"]
            assert len({deaf.stdout.readline() for _ in range(300)}) == 300
            text.flush()


SLOW_GIT = """#!/bin/sh
touch "$MARKS/began.$$"
until [ -e "$MARKS/go" ]; do sleep 0.05; done
echo "refs/heads/$BRANCH"
"""


async def test_git_is_each_callers_own_and_a_slow_one_holds_up_no_other(world, tmp_path):
    # A reftable repository, in which even a claim starts git.
    Path("repository/.git").mkdir(parents=True)
    Path("repository/.git/HEAD").write_text("ref: refs/heads/.invalid\n")
    Path("git").write_text(SLOW_GIT)
    Path("git").chmod(0o755)
    ids = [f"t{number}" for number in range(12)]
    await world.add(*ids, "last")
    own = {
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
        "MARKS": str(tmp_path),
        "TALLYBOARD_BOARD": world.location,
    }
    async with agent() as well, agent(cwd="repository", BRANCH="mine", **own) as slow:
        assert len(shared.running()) == 1
        claims = [asyncio.ensure_future(slow.claim_task(id=task, agent=task)) for task in ids]
        await eventually(lambda: len([*tmp_path.glob("began.*")]) >= len(ids))
        assert (await well.update_state(uri="ops/note/n", digest="d"))["ok"]
        assert (await well.get_state(uris=["ops/note/n"], mode="full"))["ok"]
        Path("go").touch()
        await asyncio.gather(*claims)
        words = ("call", "claim_task", '{"id":"last"}', "--agent", "ann")
        _, _, err = shared.run(*words, cwd="repository", BRANCH="shells", PYTHONPROFILEIMPORTTIME="1", **own)
        assert "tallyboard.kernel.kernel" not in err
    branches = [event.data["git"].get("branch") for event in await world.events("task.claimed")]
    assert branches == ["mine"] * len(ids) + ["shells"]


async def test_a_callers_large_files_hold_up_no_others():
    is_free = threading.Event()

    async def caller(*works):
        with concurrency.own_file_threads():
            return await asyncio.gather(*map(concurrency.in_file_thread, works))

    waited, _ = await asyncio.gather(caller(*[lambda: is_free.wait(20)] * 2), caller(is_free.set))
    assert waited == [True, True]


PLUG_IN = """
from tallyboard.kernel import Policy, Refusal

def guard(ctx, draft):
    if draft.type.name == "task.added":
        raise Refusal("invalid", "{}")

POLICY = Policy("edited", "Refuses tasks.", guard=guard)
"""


async def test_a_plug_in_that_is_edited_in_place_is_not_run_as_it_was(tmp_path, monkeypatch):
    Path("site/edited-1.dist-info").mkdir(parents=True)
    Path("site/edited-1.dist-info/METADATA").write_text("Name: edited\nVersion: 1\n")
    Path("site/edited-1.dist-info/entry_points.txt").write_text(
        "[tallyboard.policies]\nedited = edited:POLICY"
    )
    Path("site/edited.py").write_text(PLUG_IN.format("Old."))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    monkeypatch.setenv("TALLYBOARD_BOARD", "board")
    async with agent():
        assert shared.run("policy", "enable", "edited")[0] == 0
        assert "Old." in shared.run("task", "add", "Paint")[2]
        Path("site/edited.py").write_text(PLUG_IN.format("Newer."))
        assert "Newer." in shared.run("task", "add", "Paint")[2]


COMMANDS = [
    ("task", "add", "Paint \N{SNOWMAN}", "--id", "a", "--path", "./f.txt"),
    ("task", "add", "Again", "--id", "a"),
    ("task", "add", "Bad", "--topic", "No Such\udcff"),
    ("task", "list"),
    ("note", "put", "ops/note/n", "-d", "Read from below.", "--file", "f.txt"),
    ("note", "get", "ops/note/n"),
    ("call", "claim_task", "-"),
    ("brief", "--agent", "ann"),
    ("send", "--to", "ann", "Hello."),
    ("task", "show", "b"),
]


async def test_commands_say_the_same_with_it_and_without_and_never_start_one(tmp_path):
    def transcript(project, **env):
        said = []
        for words in COMMANDS:
            env["PYTHONPROFILEIMPORTTIME"] = "1"
            code, out, err = shared.run(*words, given='{"agent":"ann"}', cwd=project / "below", **env)
            complaints = [line for line in err.splitlines() if not line.startswith("import time")]
            # Hashes and times differ from board to board.
            out = re.sub(r"\b[0-9a-f]{8,}\b|\d[\d:-]{2,}|\d+ ?s\b", "", out.replace(str(project), ""))
            said.append((code, out, complaints))
            opened.append("tallyboard.kernel.kernel" in err)
        return said

    opened, projects = [], [tmp_path / way / "project" for way in ("alone", "shared")]
    for project in projects:
        (project / "below").mkdir(parents=True)
        (project / "below/f.txt").write_text("Text.")
        shared.run("init", cwd=project)
    alone = transcript(projects[0])
    assert shared.running() == []
    async with agent(cwd=projects[1]):
        assert transcript(projects[1]) == alone
    assert [code for code, _, _ in alone] == [0, 1, 1, 0, 0, 0, 0, 0, 0, 1]
    assert opened == [True] * len(COMMANDS) + [False] * len(COMMANDS)


async def test_a_further_agent_and_a_hook_without_a_server_import_nothing_of_the_board(world):
    ping = '{"jsonrpc":"2.0","id":1,"method":"ping"}\n'
    start = json.dumps({"hook_event_name": "SessionStart", "session_id": "c1"})
    # Under another client, which is not the hook's.
    async with agent(
        before=(sys.executable, "-c", "import subprocess, sys; subprocess.run(sys.argv[1:])")
    ) as one:
        for words, given, says in ((["mcp"], ping, ""), (["hook", "claude"], start, "your brief")):
            code, out, err = shared.run(*words, given=given, PYTHONPROFILEIMPORTTIME="1")
            imported = {line.split("|")[-1].strip() for line in err.splitlines()}
            assert (code, says in out, "tallyboard.transports.shared.wire" in imported) == (0, True, True)
            assert not imported & {"tallyboard.kernel", "asyncio", "click", "pydantic"}
        await one.leave()


async def test_an_agent_that_comes_just_as_it_exits_is_served(world):
    async with agent():
        (process,) = shared.running()
    # Stopped for longer than it lingers, so that it wakes to leave with a newcomer at its door.
    await eventually(lambda: "serves 0" in str(findings.examine(Subject(None, Place.here(), 0, None))))
    process.suspend()
    await asyncio.sleep(main.LINGER_S)
    async with agent(handshake=False) as late:
        await eventually(lambda: psutil.Process(late.process.pid).net_connections("unix"))
        process.resume()
        assert await late.request("ping") == {"jsonrpc": "2.0", "id": 0, "result": {}}
        assert len(shared.running()) == 1
