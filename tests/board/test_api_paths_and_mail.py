"""The typed methods for paths and mail."""

from typing import get_type_hints

import pytest
from pydantic import TypeAdapter

from tallyboard.board import Board, Refusal
from tests.support.cli import bare_cli, cli, clock, present, url, world  # noqa: F401


@pytest.fixture
async def call(tmp_path, clock):
    """Calls a method, and checks that its reply has exactly the declared type."""
    async with Board(tmp_path / "board", create=True, operator=True, clock=clock) as board:

        async def call(agent, tool, *arguments, **more):
            method = getattr(board, tool)
            reply = await method(*arguments, agent=agent, **more)
            assert TypeAdapter(get_type_hints(method)["return"]).validate_python(reply, strict=True) == reply
            return reply

        for agent in ("ann", "bob", "cy"):
            await call(agent, "join")
        yield call


async def test_replies_about_paths_have_the_declared_types(call, clock):
    await call("ann", "claim_paths", ["a", "b"], reason="why", shared=True, ttl_s=10)
    with pytest.raises(Refusal) as caught:
        await call("bob", "claim_paths", "a", reason="next", wait_s=0.001)
    assert (caught.value.code, caught.value.details["place"]) == ("held", 1)
    assert "queue" in await call("cy", "status", view="paths")
    await call("cy", "status", view="agents")
    assert "paths" in await call("ann", "join")
    clock.advance(10)
    assert (await call("ann", "claim_paths", "b"))["lost"] == ["a"]
    assert (await call("bob", "status"))["holding"] == ["a"]
    await call("cy", "add_tasks", [{"title": "t", "paths": ["c"]}])
    await call("cy", "claim_task")
    assert {"not_held", "held_with_task"} <= set(await call("cy", "release_paths", ["c", "d"]))


async def test_replies_about_mail_have_the_declared_types(call):
    opened = await call(
        "ann", "say", "x", to="bob", cc="cy", bcc="operator", subject="s", charter="c", turns=2, need_ack=True
    )
    assert "waiting_for" in await call("bob", "read_mail", opened["thread"])
    assert "unacknowledged" in await call("ann", "read_mail")
    assert "messages" in await call("bob", "join")
    await call("cy", "ack_mail", (await call("cy", "wait"))["ack_mail"]["ids"], mark="read")
    await call("bob", "say", "long " * 500, reply_to=opened["id"], off_topic="why")
    assert "turns_left" in await call("cy", "say", "y", reply_to=opened["id"])
    assert "next_page" in await call("ann", "read_mail", budget_tokens=200)
    assert (await call("ann", "say", "z", thread=opened["thread"], close=True))["state"] == "closed"
    await call("ann", "read_mail", opened["thread"])
