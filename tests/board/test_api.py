import asyncio
import inspect
from contextlib import aclosing
from typing import get_type_hints

import pytest
from pydantic import TypeAdapter

from tallyboard.board import Board, Refusal
from tallyboard.board.protocol.operation import OPERATIONS
from tallyboard.board.wiring import catalog
from tallyboard.kernel.registry import load_rules


@pytest.fixture
async def board(new_location, clock):
    async with Board(new_location(), agent="lead", create=True, clock=clock) as board:
        yield board


def test_every_tool_is_a_method_with_all_its_arguments():
    for operation in load_rules(catalog()).extensions(OPERATIONS):
        if operation.tool_sets:
            parameters = set(inspect.signature(getattr(Board, operation.name)).parameters) - {"self"}
            fields = set(operation.arguments.model_fields)
            assert get_type_hints(getattr(Board, operation.name))["return"] is operation.reply
            assert fields - {"budget_tokens"} <= parameters <= fields, operation.name


async def test_replies_have_exactly_the_declared_types(board, clock):
    async def call(tool, *arguments, **more):
        method = getattr(board, tool)
        reply = await method(*arguments, **more)
        assert TypeAdapter(get_type_hints(method)["return"]).validate_python(reply, strict=True) == reply
        return reply

    tasks = [
        {"id": "a", "title": "a", "body": "b", "labels": ["l"], "paths": ["p"]},
        {"title": "b", "after": ["a"]},
    ]
    added = await call("add_tasks", tasks, key="plan")
    await call("edit_task", "a", priority=0)
    await call("claim_task", ttl_s=1, agent="ann", git={"branch": "b"})
    clock.advance(1)
    task = (await call("claim_task", "a", progress="begun"))["task"]
    await call("join")
    for arguments in ({}, {"id": "a"}, {"view": "agents"}, {"agent": "ann", "budget_tokens": 100}):
        await call("status", **arguments)
    await call("release_task", task["id"], task["fence"], "done", "built", results=["r"])
    for arguments in ({}, {"ids": ["a"]}, {"until": ["change"], "cursor": added["cursor"]}):
        await call("wait", timeout_s=0, **arguments)
    assert (await call("claim_task"))["prerequisites"][0]["digest"] == "built"
    await call("events")


async def test_a_refusal_is_raised_by_a_method_and_returned_by_call(board):
    with pytest.raises(Refusal) as caught:
        await board.claim_task()
    assert (caught.value.code, caught.value.details["drained"]) == ("none_ready", True)
    assert await board.call("claim_task") == caught.value.reply()


async def test_64_callers_share_one_board_and_do_each_task_once(board):
    ids = (await board.add_tasks([{"title": "x"}] * 200))["ids"]

    async def work(name):
        done = []
        while (claim := await board.call("claim_task", {"agent": name}))["ok"]:
            await board.release_task(claim["task"]["id"], claim["task"]["fence"], "done", "ok", agent=name)
            done.append(claim["task"]["id"])
        return done

    shares = await asyncio.gather(*(work(f"w{n}") for n in range(64)))
    assert sorted(task for share in shares for task in share) == sorted(ids)


async def test_watch_gives_other_agents_events(board):
    cursor = (await board.add_tasks([{"id": "a", "title": "a"}]))["cursor"]
    async with aclosing(board.watch(cursor, types=["task.*"])) as events:
        waiting = asyncio.ensure_future(anext(events))
        await board.edit_task("a", priority=0)
        await board.claim_task(agent="ann")
        assert ((await waiting)["type"], waiting.result()["actor"]) == ("task.claimed", "ann")


async def test_a_missing_or_closed_board_says_so(new_location, tmp_path):
    board = Board(new_location())
    with pytest.raises(Refusal, match="tallyboard init"):
        await board.__aenter__()
    with pytest.raises(Refusal, match="async with"):
        await board.status()
    assert list(tmp_path.iterdir()) == []
