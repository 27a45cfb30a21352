"""Every limit, just within it and from just past it to far past it, by each way in, under a memory cap."""

import asyncio
import json
import re
import sys
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path

import pytest

from tallyboard.board.protocol.operation import OPERATIONS
from tallyboard.kernel import limits
from tests.limits.capped import MEBIBYTES
from tests.limits.cases import CASES, ENTRY, HELD, MIB, as_json, names
from tests.support.clients import http
from tests.support.clock import FileClock
from tests.support.processes import environment, next_line
from tests.support.world import World

HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
MCP_HEADERS = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}
# Units, defaults and timings, which no argument can go past.
NOT_REFUSED = {
    *("KIB", "MIB", "CLAIM_DEFAULT_S", "WAIT_DEFAULT_S", "BUDGET_DEFAULT_TOKENS", "BRIEF_TOKENS"),
    *("KEPT_CLAIM_S", "KEEP_ALIVE_S", "PARKED_CLAIM_S", "QUEUE_GRACE_S", "RESUMES"),
    *("SHORT_LOCK_WAIT_S", "LATE_S", "GROUP_COMMANDS", "REACTION_DEPTH"),
    "GIT_INSPECTION_S",
}
# In tests/transports/http.
OF_A_SERVER = {
    *("TOKEN_REQUESTS_A_SECOND", "TOKEN_CALLS", "TOKEN_STREAMS", "SERVER_STREAMS", "LOCAL_STREAMS"),
    *("BURST_S", "BAD_TOKENS", "BAD_TOKENS_A_SECOND", "HEADERS_BYTES"),
}
# In test_files.py and test_boards.py.
TESTED_BESIDE = {
    *("READERS_REMEMBERED", "READS_REMEMBERED", "TEXT_DEFAULT_BYTES", "TEXT_DEFAULT_LINES"),
    *("LANDING_DETAIL_CHARS", "COMMITS_COMPARED", "TASKS_COMPARED"),
    *("TASKS_PER_IMPORT", "CLIENT_LINE_BYTES", "OPTIONS_BYTES", "PLAN_LINES", "PLAN_VALUES"),
    *("SCHEDULES", "LANDED_FILES", "PEERS", "PEER_NAME_CHARS"),
    *("PEER_FOLDER_FILES", "PEER_FOLDER_BYTES", "ENVELOPE_BYTES", "ENVELOPES_AN_HOUR"),
}
TESTED_BELOW = {"WAIT_MAX_S", "LOCK_WAIT_S", "EXPORT_LINE_BYTES", "TEXT_BODY_BYTES", "INDEXED_BYTES"}


@pytest.fixture
def clock(tmp_path):
    return FileClock(tmp_path / "clock")


@pytest.fixture
async def world(tmp_path, clock):
    async with World(str(tmp_path / ".tallyboard"), clock) as world:
        await world.add(HELD)
        await world.agent("ann").take(id=HELD)
        await world.lead.update_state(uri=ENTRY, digest="d", body="b")
        yield world


@asynccontextmanager
async def capped(world, *arguments):
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "tests.limits.capped", world.clock.path, *arguments),
        env=environment(),
        limit=MIB,
        **dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE),
    )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        assert "Traceback" not in (await process.communicate())[1].decode()


async def exchange(process, line):
    process.stdin.write(line + b"\n")
    return json.loads(await next_line(process))


async def flood(process):
    """More than the process could hold, on one line."""
    for _ in range(MEBIBYTES + 50):
        process.stdin.write(b"x" * MIB)
        await process.stdin.drain()


def arguments_of(name, size):
    return as_json({"agent": "ann"} | CASES[name].arguments(size))


def tool_call(name, size, id_last=False):
    params = b'{"name":"%s","arguments":%s}' % (CASES[name].tool.encode(), arguments_of(name, size))
    call = b'"method":"tools/call","params":' + params
    return (b'{%s,"jsonrpc":"2.0","id":7}' if id_last else b'{"jsonrpc":"2.0","id":7,%s}') % call


def reply_in(message):
    if "error" in message:
        return message["error"].get("data") or {"ok": False, "message": str(message)}
    return json.loads(message["result"]["content"][0]["text"].partition("\n")[0])


@asynccontextmanager
async def by_python(world):
    async with capped(world, "python") as process:
        yield lambda name, size: exchange(process, json.dumps([name, size]).encode())


@asynccontextmanager
async def stdio_server(world):
    async with capped(world, "mcp") as process:
        hello = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HELLO}
        await exchange(process, json.dumps(hello).encode())
        process.stdin.write(b'{"jsonrpc":"2.0","method":"notifications/initialized"}\n')
        yield process


@asynccontextmanager
async def by_stdio(world):
    async def call(name, size):
        # Some clients write the id first, and some last.
        for id_last in (False, True) if size in CASES[name].beyond else (False,):
            message = await exchange(process, tool_call(name, size, id_last))
            assert message["id"] == 7
        return reply_in(message)

    async with stdio_server(world) as process:
        yield call


@asynccontextmanager
async def by_http(world, is_mcp):
    async def call(name, size):
        if is_mcp:
            return reply_in(
                (await web.post("/mcp", content=tool_call(name, size), headers=MCP_HEADERS)).json()
            )
        return (await web.post(f"/v1/tools/{CASES[name].tool}", content=arguments_of(name, size))).json()

    async with (
        capped(world, "serve", "--open", "--port", "0") as process,
        http(re.search(r"http://[\d.:]+", await next_line(process))[0]) as web,
    ):
        yield call


WAYS = {
    "python": by_python,
    "stdio": by_stdio,
    "http": partial(by_http, is_mcp=False),
    "mcp-http": partial(by_http, is_mcp=True),
}


async def stored(world):
    return await world.head(), sorted(Path(world.location).glob("artifacts/*"))


def names_the_limit(reply, case):
    named = re.search(rf"\b{case.named or case.within}\b", reply.get("message") or "")
    return reply.get("error") in ("too_large", "invalid") and named and len(reply["message"]) < 500


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize("way", WAYS)
async def test_a_call_within_a_limit_works_and_one_past_it_names_the_limit_and_writes_nothing(world, way):
    await world.operator.set_config(name="threads.max_turns", value=1000)
    # By a write, since a read does not wait long to journal its caller's name.
    await asyncio.gather(*(world.agent(name).release_paths() for name in names(256)))
    tools = {one.name for one in world.kernel.rules.extensions(OPERATIONS) if one.tool_sets}
    wrong = []
    async with WAYS[way](world) as call:
        for name, case in CASES.items():
            if case.tool not in tools and way in ("stdio", "mcp-http"):
                continue
            before = await stored(world)
            for size in case.beyond:
                if not names_the_limit(reply := await call(name, size), case):
                    wrong.append(f"{name}, {size}: {reply!s:.300}")
            if await stored(world) != before:
                wrong.append(f"{name}: something was written")
            # The largest file is copied the same way whoever asks, and once is slow enough.
            if (name != "file" or way == "python") and not (reply := await call(name, case.within))["ok"]:
                wrong.append(f"{name}, {case.within}: {reply!s:.300}")
    assert not wrong, "\n".join(wrong)


def test_every_limit_is_tried():
    tried = {case.limit for case in CASES.values()}
    wanted = (
        {name for name in vars(limits) if name.isupper()}
        - NOT_REFUSED
        - OF_A_SERVER
        - TESTED_BESIDE
        - TESTED_BELOW
    )
    assert wanted == tried, "Give a new limit a case in cases.py, or list it at the top of this file."


async def test_every_wait_is_cut_to_50_seconds(local_world):
    waits = [op for op in local_world.kernel.rules.extensions(OPERATIONS) if op.timeout_s]
    assert {"wait", "claim_task", "claim_paths"} <= {operation.name for operation in waits}
    for operation in waits:
        fields = operation.arguments.model_fields
        given = {name: "a" for name, field in fields.items() if field.is_required()}
        for asked, granted in ((49.9, 49.9), (50.1, 50), (1e300, 50)):
            parsed = operation.arguments.parse(
                given | {"wait_s" if "wait_s" in fields else "timeout_s": asked}
            )
            assert operation.timeout_s(parsed) == granted


@pytest.mark.slow
async def test_every_way_in_answers_busy_while_the_lock_is_held(world):
    async with AsyncExitStack() as stack:
        calls = [await stack.enter_async_context(way(world)) for way in WAYS.values()]
        for call in calls:
            assert (await call("title", 1))["ok"]
        before = await stored(world)
        with world.kernel.store.writing(limits.LOCK_WAIT_S, bulk=True):
            replies = await asyncio.gather(*(call("title", 1) for call in calls))
    assert [(reply["error"], "10 s" in reply["message"]) for reply in replies] == [("busy", True)] * len(WAYS)
    assert await stored(world) == before


@pytest.mark.slow
async def test_a_stdio_server_outlives_a_message_that_is_larger_than_its_memory(world):
    async with stdio_server(world) as process:
        process.stdin.write(b'{"method":"tools/call","params":{"name":"join","arguments":{"id":1,"agent":"')
        await flood(process)
        message = await exchange(process, b'","id":2}},"jsonrpc":"2.0","id":"mine"}')
        assert (message["id"], names_the_limit(reply_in(message), CASES["request"])) == ("mine", True)
        assert reply_in(await exchange(process, tool_call("title", 1)))["ok"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "named"),
    [
        (["call", "add_tasks", "-"], "4 MiB"),
        (["note", "put", "a/b/c", "-", "-d", "d"], "1 MiB"),
        (["import", "-"], "64 MiB"),
        (["verify", "--file", "-"], "16 MiB"),
        (["replay", "-", "--into", "copy"], "16 MiB"),
    ],
)
async def test_a_command_refuses_input_that_is_larger_than_its_memory(world, words, named):
    before = await stored(world)
    async with capped(world, *words) as process:
        with suppress(ConnectionError):
            await flood(process)
        said = b"".join(await process.communicate(b"\n")).decode()
    assert (process.returncode, named in said, "Traceback" in said) == (1, True, False), said[:500]
    assert (await stored(world), Path("copy").exists()) == (before, False)


@pytest.mark.slow
async def test_an_exports_line_may_have_16_mebibytes(world):
    first, rest = (await world.export()).split(b"\n", 1)
    for size, status in ((16 * MIB, 0), (16 * MIB + 1, 1)):
        async with capped(world, "verify", "--file", "-") as process:
            await process.communicate(first.ljust(size - 1) + b"\n" + rest)
        assert process.returncode == status


async def test_a_body_past_10_kibibytes_is_an_artifact(local_world):
    for size in (10 * 1024, 10 * 1024 + 1):
        await local_world.lead.update_state(uri="a/b/c", digest="d", body="x" * size)
    assert ["artifact" in event.data for event in await local_world.events("entry.written")] == [False, True]


@pytest.mark.slow
async def test_search_covers_16_mebibytes_of_a_text(local_world):
    for name, size in (("within", 16 * MIB), ("beyond", 17 * MIB)):
        Path("a.txt").write_text("needle".center(size))
        reply = await local_world.lead.update_state(uri=f"a/b/{name}", digest="d", source_path="a.txt")
        assert ("warning" in reply) == (name == "beyond")
    found = await local_world.lead.search_keys(q="needle")
    assert ([entry["uri"] for entry in found["entries"]], found["partly_searched"]) == (["a/b/within"], 1)
