"""The hooks report what a conversation used, once, for the task that its agent held."""

from pathlib import Path

import pytest

from tallyboard.fleet.clients.hooks import socket_client
from tallyboard.projections.spend import queries
from tests.fleet.clients.hooks.test_handler import Client
from tests.support.client_output import append, claude_answer


class Talk(Client):
    def __init__(self, world, path):
        super().__init__(world)
        self.world, self.path = world, path

    async def hook(self, moment, **given):
        return await super().hook(moment, transcript_path=str(self.path), **given)

    def answers(self, *names, helper=None):
        path = self.path.with_suffix("") / f"subagents/agent-{helper}.jsonl" if helper else self.path
        append(path, *(claude_answer(name, at_ms=self.world.clock()) for name in names))

    async def counted(self, by="task"):
        """In answers."""
        found = await self.world.kernel.read(lambda ctx: queries.by(ctx.view, by, queries.Filter()))
        return {key: total.input // 1000 for key, total in found.items()}


@pytest.fixture
async def talk(world, tmp_path):
    await world.add("a")
    await world.add("b")
    talk = Talk(world, tmp_path / "c1.jsonl")
    talk.answers("from before")
    world.clock.advance(1)
    await talk.hook("start")
    return talk


async def test_tokens_go_to_the_task_that_was_held_while_they_were_used(talk):
    talk.answers("m1")
    await talk.hook("stop")
    for task, names in (("a", ["m2", "m3"]), ("b", ["m4"])):
        await talk.call("claim_task", id=task)
        talk.answers(*names)
        await talk.call(
            "release_task", id=task, outcome="done", digest="Done.", fence=await fence(talk, task)
        )
    assert await talk.counted() == {"": 1, "a": 2, "b": 1}
    assert await talk.counted("agent") == {talk.session.generated_name: 4}
    assert not any(b"Painted" in path.read_bytes() for path in Path(socket_client.folder()).iterdir())


async def fence(talk, task):
    return next(one["fence"] for one in (await talk.model.news())["tasks"] if one["id"] == task)


async def test_within_a_turn_it_reports_once_a_minute_and_at_every_stop(world, talk):
    await talk.call("claim_task", id="a")
    talk.answers("m1")
    await talk.hook("tool")
    assert await talk.counted() == {}
    world.clock.advance(60)
    await talk.hook("tool")
    assert await talk.counted() == {"a": 1}
    talk.answers("m2")
    assert await talk.hook("stop", stop_hook_active=True) is None
    assert await talk.counted() == {"a": 2}


async def test_a_helper_counts_for_its_own_task_or_else_for_its_parents(talk):
    await talk.call("claim_task", id="a")
    await talk.start_helper("h1")
    await talk.call("claim_task", helper="h2", id="b", agent=await talk.start_helper("h2"))
    talk.answers("m1", helper="h1")
    talk.answers("m2", "m3", helper="h2")
    await talk.hook("helper_stop", agent_id="h2")
    assert await talk.counted() == {"a": 1, "b": 2}


async def test_a_restart_or_lost_marks_count_nothing_twice(world, talk):
    talk.answers("m1")
    await talk.hook("stop")
    talk.answers("m2")
    await Talk(world, talk.path).hook("start")
    assert await talk.counted() == {"": 2}
    for path in Path(socket_client.folder()).glob("*.marks"):
        path.write_text("{")
    world.clock.advance(1)
    await talk.hook("prompt")
    talk.answers("m3")
    await talk.hook("stop")
    assert await talk.counted() == {"": 3}


async def test_what_the_runner_counts_is_left_out_also_after_a_resume(world, talk, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TALLYBOARD_FENCE", "1")
        talk.answers("m1")
        await talk.hook("stop")
    world.clock.advance(1)
    await talk.hook("start")
    talk.answers("m2")
    await talk.hook("stop")
    assert await talk.counted() == {"": 1}


async def test_a_report_that_is_refused_keeps_no_news_back(world, talk):
    row = claude_answer("m1", at_ms=world.clock(), output=10**11)
    append(talk.path, *(row | {"message": row["message"] | {"id": str(n)}} for n in range(200)))
    await world.lead.say(to=[talk.session.generated_name], body="Lunch is served")
    assert "Lunch is served" in await talk.told("prompt")
    assert await talk.counted() == {}
