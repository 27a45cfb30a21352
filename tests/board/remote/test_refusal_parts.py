"""A refusal's parts reach those who word it themselves, and nobody else."""

import asyncio

import httpx2
import pytest

from tallyboard.board import Board, Refusal
from tallyboard.board.remote import wire
from tallyboard.kernel import Action
from tests.support.cli import bare_cli, clock, url, world  # noqa: F401


@pytest.fixture
async def token(world):
    await world.add("a")
    ann = world.agent("ann")
    await ann.end(await ann.take())
    return await world.token("boss", "operator")


async def test_a_program_gets_the_parts_from_a_server(url, token, clock):
    async with Board(url, token=token, clock=clock) as board:
        with pytest.raises(Refusal) as raised:
            await board.edit_task("a", state="cancelled")
        reply = await board.call("edit_task", {"id": "a", "state": "cancelled"})
    reopening = {"id": "a", "state": "open", "if_state": "done"}
    assert raised.value.remedy.action == Action("Reopen", "edit_task", reopening)
    assert (raised.value.reply(), wire.PARTS in reply) == (reply, False)


@pytest.mark.parametrize(
    ("words", "advice"),
    [("task cancel a", "Use `tallyboard task reopen` first."), ("brief --budget 10", "--budget must be")],
)
async def test_the_command_line_words_a_servers_refusal(url, token, bare_cli, monkeypatch, words, advice):
    monkeypatch.setenv("TALLYBOARD_TOKEN", token)
    result = await asyncio.to_thread(bare_cli.run, *words.split(), "--board", url)
    assert advice in " ".join(result.stderr.split())


async def test_a_reply_over_http_has_the_parts_only_if_asked(url, token):
    async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, trust_env=False) as client:
        route, given = f"{url}/v1/tools/brief", {"budget_tokens": 10}
        plain = (await client.post(route, json=given)).json()
        asked = (await client.post(route, json=given, headers={wire.PARTS_HEADER: "1"})).json()
    assert list(plain) == ["ok", "error", "message"]
    parts = {"cause": "must be at least 100, not 10.", "field": ["budget_tokens"]}
    assert asked == plain | {wire.PARTS: parts}
