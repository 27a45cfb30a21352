"""A board behind a server, used by processes that have only its URL and a token."""

import asyncio
import json
import subprocess
from contextlib import AsyncExitStack, aclosing
from types import SimpleNamespace

import httpx2
import pytest
from mcp import MCPError

from tallyboard.board import Board, Refusal
from tallyboard.board.remote import http
from tallyboard.board.workspace import remote_config
from tallyboard.transports.http.server import bind, serving
from tests.support.cli import bare_cli, cli, clock, present, url, world  # noqa: F401
from tests.support.clients import over_stdio
from tests.support.network import proxy_to
from tests.support.postgres import free_port
from tests.support.world import World, eventually


@pytest.fixture
async def machine(url, tmp_path, monkeypatch, clock):
    """Opens the board from a checkout of its own, as on another host."""
    async with AsyncExitStack() as stack:

        async def machine(host, token, branch="main", at=None, **options):
            folder = tmp_path / host
            if not folder.exists():
                subprocess.run(["git", "init", "-q", "-b", branch, folder], check=True)
            monkeypatch.chdir(folder)
            monkeypatch.setenv("TALLYBOARD_HOST", host)
            return await stack.enter_async_context(Board(at or url, token=token, clock=clock, **options))

        yield machine


async def test_the_goal_is_handed_over_once_through_a_server(world, machine):
    await world.add("a", "b")
    await world.lead.update_state(uri="run/state/current", digest="Ship it.", body="No new dependencies.")
    ann = await machine("oslo", await world.token("team"), agent="ann")
    assert (await ann.claim_task(id="a"))["goal"] == "No new dependencies."
    assert "goal" not in await ann.claim_task(id="b")
    assert "goal" not in await ann.status(id="b")


async def test_agents_on_two_hosts_share_tasks_mail_and_paths(world, machine, tmp_path):
    token = await world.token("team", "planner")
    ann = await machine("oslo", token, "feature/login", agent="ann")
    await ann.add_tasks([{"id": "a", "title": "A", "paths": [str(tmp_path / "oslo/src/auth")]}])
    task = (await ann.claim_task())["task"]
    await ann.claim_paths("./docs//", reason="writing")
    bob = await machine("lima", token, agent="bob")
    for path, held in ((str(tmp_path / "lima/docs/a.md"), "docs/"), ("src/auth/x.py", "src/auth")):
        (blocker,) = (await bob.call("claim_paths", {"paths": path}))["blocked_by"]
        assert {
            "agent": "ann",
            "path": held,
            "host": "oslo",
            "branch": "feature/login",
        }.items() <= blocker.items()
    waiting = await world.start_waiting(bob.wait(["mail"]))
    await ann.say("yours", to="bob")
    assert (await waiting)["reason"] == "mail_arrived"
    await ann.release_task("a", task["fence"], "done", "ok")
    hosts = {row["agent"]: row["host"] for row in (await bob.status(view="agents"))["agents"]}
    assert hosts == {"ann": "oslo", "bob": "lima"}
    assert {(e.grant, e.via) for e in await world.events("task.claimed")} == {("team", "remote-python")}


async def test_each_process_has_its_own_names_in_use_as_it_would_locally(world, machine):
    token = await world.token("team")
    one, other = await machine("oslo", token), await machine("lima", token)
    await one.join(agent="ann")
    await other.join(agent="bob")
    await one.claim_paths("a")
    await other.claim_paths("b")
    assert [event.actor for event in await world.events("paths.claimed")] == ["ann", "bob"]
    await one.join(agent="helper")
    assert (await one.call("release_paths"))["agents"] == ["ann", "helper"]


async def test_what_a_process_says_of_itself_widens_no_grant(world, machine):
    await world.agent("victim", keeps_alive=True).claim_paths(paths="a")
    board = await machine("oslo", await world.token("w", topics=["web"]), operator=True)
    assert (await board.call("grant", {"name": "x", "role": "operator"}))["error"] == "forbidden"
    assert (await board.call("release_paths", {"agent": "victim"}))["error"] == "forbidden"
    world.clock.advance(200)
    board._session.touch("victim", world.clock())
    await board._open().renew(board._session)
    assert await world.events("lease.renewed") == []
    with pytest.raises(Refusal, match="not one of this board's"):
        await (await machine("oslo", "tb_wrong")).status()


async def test_an_open_server_makes_no_remote_caller_the_operator(world):
    with bind("127.0.0.1", 0) as listener:
        async with (
            serving(world.dispatcher, listener, is_open=True) as url,
            Board(url, operator=True) as board,
        ):
            assert (await board.add_tasks([{"title": "A"}]))["ids"] == ["t1"]
            assert (await board.call("grants"))["error"] == "forbidden"


async def test_a_file_is_read_where_the_agent_is_and_never_on_the_server(world, machine, url, tmp_path):
    (tmp_path / "server-only.txt").write_text("the server's")
    token = await world.token("w")
    board = await machine("oslo", token)
    content = "".join(f"line {n} é\n" for n in range(150_000))
    (tmp_path / "oslo/run.log").write_text(content)
    assert "150000 lines" in (await board.update_state("a/log/run", source_path="run.log"))["digest"]
    (entry,) = (await board.get_state("a/log/run", find="line 149999"))["entries"]
    assert (entry["lines"][0]["text"], "file_is" in entry) == ("line 149999 é", False)
    for path, error in (("server-only.txt", "not_found"), ("../server-only.txt", "forbidden")):
        assert (await board.call("update_state", {"uri": "a/b/c", "source_path": path}))["error"] == error
    by_hand = {
        "session": {"via": "x", "made_up": "x"},
        "tool": "update_state",
        "arguments": {"uri": "a/b/c", "source_path": "server-only.txt"},
    }
    async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}) as client:
        reply = (await client.post(f"{url}/v1/relay/call", json=by_hand)).json()
        assert "reads no file for a remote caller" in reply["data"]["message"]
        assert (await client.post(f"{url}/v1/relay/call", content=b"{")).status_code == 400


async def test_a_retry_gets_its_first_outcome_although_the_file_has_gone(world, machine, tmp_path):
    board = await machine("oslo", await world.token("w"))
    (tmp_path / "oslo/run.log").write_text("words")
    write = {"uri": "a/log/run", "source_path": "run.log", "key": "k"}
    assert (await board.call("update_state", write))["version"] == 1
    (tmp_path / "oslo/run.log").unlink()
    assert (await board.call("update_state", write))["version"] == 1
    assert (await board.call("update_state", write | {"key": "new"}))["error"] == "not_found"


async def test_a_write_whose_reply_is_lost_happens_once(world, machine, url, tmp_path):
    async with proxy_to(url) as proxy:
        board = await machine("oslo", await world.token("w"), at=proxy.url)
        (tmp_path / "oslo/part.txt").write_text("file")
        await board.update_state("a/log/l", "d", "0")
        for write in (
            lambda: board.add_tasks([{"title": "A"}, {"title": "B"}]),
            lambda: board.update_state("a/log/l", body="1", append=True),
            lambda: board.update_state("a/log/l", source_path="part.txt", append=True),
            lambda: board.say("hello", to="operator"),
            lambda: board.claim_task(),
        ):
            proxy.replies_to_lose = 2
            reply = await write()
        proxy.replies_to_lose = 2
        assert (await board.release_task("t1", reply["task"]["fence"], "done", "ok"))["state"] == "done"
        assert proxy.lost == 12
        assert (await board.get_state("a/log/l", "full"))["entries"][0]["body"] == "01file"
    assert await world.states() == {"t1": "done", "t2": "ready"}
    assert len(await world.events("mail.sent")) == 1


async def test_giving_up_says_whether_the_write_may_have_happened(world, machine, url, monkeypatch):
    monkeypatch.setattr(http, "TIMEOUT_S", 0)
    monkeypatch.setattr(http, "FIRST_TIMEOUT_S", 0)
    token, tasks = await world.token("w"), {"tasks": [{"title": "A"}]}
    nobody = await machine("oslo", token, at=f"http://127.0.0.1:{free_port()}")
    assert (await nobody.call("add_tasks", tasks))["error"] == "unavailable"
    async with proxy_to(url) as proxy:
        board = await machine("oslo", token, at=proxy.url)
        proxy.replies_to_lose = 1
        unknown = await board.call("add_tasks", tasks)
        assert unknown["error"] == "outcome_unknown"
        assert (await board.call("add_tasks", tasks | {"key": unknown["key"]}))["ids"] == ["t1"]


async def test_each_server_is_tried_however_long_the_others_took_to_fail(world, url, monkeypatch):
    monkeypatch.setattr(http, "FIRST_TIMEOUT_S", 0)
    down = f"http://127.0.0.1:{free_port()}"
    async with Board(f"{down}/a,{down}/b,{url}", token=await world.token("w")) as board:
        assert (await board.status())["ok"]


async def test_waits_and_watchers_outlast_a_server_and_go_on_with_the_next(world, machine, url):
    token, process = await world.token("w"), await world.process()
    with bind("127.0.0.1", 0) as listener:
        async with serving(process, listener) as first, proxy_to(first) as proxy:
            board = await machine("oslo", token, at=f"{proxy.url},{url}")
            watching = board.watch(await world.head(), types=["task.added"])
            seen = asyncio.ensure_future(anext(watching))
            claim = await world.start_waiting(board.claim_task(wait_s=50), process)
            proxy.cut()
    await world.add("a", "b")
    assert (await claim)["task"]["id"] == "a"
    async with aclosing(watching):
        assert [(await event)["about"] for event in (seen, anext(watching))] == ["task:a", "task:b"]


@pytest.mark.slow
async def test_the_command_line_gives_the_same_through_a_server(world, url, bare_cli, tmp_path, monkeypatch):
    await world.add("a", paths=["src"])
    await world.agent("ann").do()
    (tmp_path / "big.csv").write_text("n\n" + "".join(f"{n}\n" for n in range(20_000)), encoding="utf-16")
    monkeypatch.setenv("TALLYBOARD_TOKEN", await world.token("boss", "operator"))

    def run(board, *words):
        return asyncio.to_thread(bare_cli.run, *words, "--board", board)

    assert (await run(url, "note", "put", "a/table/t", "--file", "big.csv")).exit_code == 0
    assert (await world.events("entry.written"))[0].actor == "operator"
    for words in (
        ("status",),
        ("why", "src/a.py", "--at", "9"),
        ("report", "--json"),
        ("note", "get", "a/table/t"),
        ("note", "get", "a/table/t", "--out", "-"),
        ("events", "--agent", "ann"),
        ("state", "--at", "5"),
        ("export",),
        ("prove", "3", "--json"),
        ("checkpoint",),
    ):
        here, there = await run(world.location, *words), await run(url, *words)
        assert (here.exit_code, there.stdout_bytes) == (0, here.stdout_bytes), (words, there.output)
    assert "saved head" in (await run(url, "verify")).stdout
    assert (await run(url, "backup", "copy")).exit_code == 0
    for words in (("rebuild",), ("verify", "--deep"), ("serve", "--port", "0"), ("init",)):
        assert "Run it where the server runs" in (await run(url, *words)).stderr


async def test_a_marked_repository_finds_its_board_or_says_what_is_missing(world, url, machine, tmp_path):
    token, board_id = await world.token("w"), (await world.operator.head())["board"]
    await machine("oslo", token)
    (tmp_path / "oslo" / remote_config.MARKER).write_text(remote_config.marker_text(board_id, "test"))
    with pytest.raises(Refusal, match="you have no setting for it"):
        async with Board(create=True):
            pass
    assert not (tmp_path / "oslo/.git/tallyboard").exists()
    path = remote_config.save(remote_config.Saved(board_id, url, token))
    assert path.stat().st_mode & 0o777 == 0o600
    async with Board() as board:
        assert (await board.join())["agent"] == "w"
    async with Board(url.replace("127.0.0.1", "localhost")) as elsewhere:
        assert (await elsewhere.call("join"))["error"] == "forbidden"
    remote_config.save(remote_config.Saved("0" * 32, url, token))
    async with Board(url) as board:
        assert "another board" in (await board.call("join"))["message"]


@pytest.mark.parametrize("given", ["https://", "http://a:b", "https://tb_secret@host", "http://a,ftp://b"])
def test_a_bad_address_is_refused_without_repeating_it(bare_cli, given):
    reply = json.loads(bare_cli.run("status", "--json", "--board", given).stdout)
    assert reply["error"] == "invalid"
    assert "tb_secret" not in reply["message"]


async def test_a_token_in_the_clear_goes_to_no_proxy_and_a_bad_proxy_is_named(world, url, monkeypatch):
    monkeypatch.setenv("TALLYBOARD_TOKEN", await world.token("ann"))
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("all_proxy", "ftp://me:secret@127.0.0.1")
    async with Board(url) as board:
        assert (await board.status())["ok"]
    with pytest.raises(Refusal, match="ALL_PROXY") as caught:
        async with Board(url.replace("http:", "https:")):
            pass
    assert "secret" not in caught.value.message


@pytest.mark.slow
async def test_the_stdio_bridge_offers_the_same_tools_and_keeps_claims_alive(world, url):
    await world.add("a")
    token = await world.token("team")
    far = SimpleNamespace(clock=world.clock, location=url)
    async with over_stdio(far, "--tools", "worker", TALLYBOARD_TOKEN=token, TALLYBOARD_AGENT="ann") as model:
        local = await world.dispatcher.tools(world.lead.session, "worker")
        assert {name: t.input_schema for name, t in (await model.tools()).items()} == {
            tool.name: tool.input_schema for tool in local
        }
        with pytest.raises(MCPError, match="There is no tool"):
            await model.add_tasks(tasks=[{"title": "B"}])
        assert (await model.claim_task())["task"]["expires_in_s"] == 300
        world.clock.advance(200)
        (renewed,) = await eventually(lambda: world.events("lease.renewed"))
    assert (renewed.actor, renewed.via) == ("ann", "remote-mcp-stdio")


async def test_a_number_that_json_would_lose_is_refused_here_and_there(world, machine):
    board, body = await machine("oslo", await world.token("w")), {"x": [1, float("nan")]}
    for reply in (
        await board.call("wait", {"timeout_s": float("inf")}),
        await board.call("update_state", {"uri": "a/b/c", "digest": "d", "body": body}),
        await world.lead.update_state(uri="a/b/c", digest="d", body=body),
    ):
        assert "must be a finite number" in reply["message"]


@pytest.mark.parametrize("is_open", [True, False])
async def test_failover_passes_over_another_board_in_this_process_and_the_next(
    world, clock, tmp_path, monkeypatch, is_open
):
    token, tasks = None if is_open else await world.token("w"), {"tasks": [{"title": "A"}]}
    async with AsyncExitStack() as stack:
        other = await stack.enter_async_context(World(str(tmp_path / "other"), clock))
        head = await other.head()
        ours, theirs = [
            await stack.enter_async_context(serving(one.dispatcher, bind("127.0.0.1", 0), is_open=is_open))
            for one in (world, other)
        ]
        first, last = [await stack.enter_async_context(proxy_to(ours)) for _ in range(2)]
        urls = f"{first.url},{theirs},{last.url}"
        board = await stack.enter_async_context(Board(urls, token=token))
        await board.status()
        first.replies_to_lose = 1000
        assert (await board.call("add_tasks", tasks))["ids"] == ["t1"]
        async with Board(urls, token=token) as later:
            assert (await later.call("add_tasks", tasks))["ids"] == ["t2"]

        monkeypatch.setattr(http, "TIMEOUT_S", 0.5)
        last.replies_to_lose = 1000
        assert (await board.call("add_tasks", tasks))["error"] == "outcome_unknown"
        assert await other.head() == head


async def test_a_token_that_every_server_refuses_is_called_bad(world, url):
    async with proxy_to(url) as proxy, Board(f"{url},{proxy.url}", token="tbk_wrong") as board:
        assert (await board.call("join"))["error"] == "forbidden"
