import pytest


@pytest.fixture
async def ann(world):
    await world.add("a", "b", topic="api")
    ann = await world.granted("ann", topics=["api"])
    await ann.claim_task(id="a")
    return ann


@pytest.mark.parametrize(
    "change",
    [{"body": "Not in production."}, {"after": ["b"]}, {"paths": ["x"]}, {"title": "New", "after": ["b"]}],
)
async def test_a_holder_is_told_once_that_its_work_has_changed(world, ann, change):
    await world.lead.edit_task(id="a", **change)
    assert (await ann.claim_task(id="a", progress="going"))["mail"] == 1
    (body,) = await ann.unread_bodies()
    assert body.startswith("lead has changed it since you claimed it. Read it again: status with id a.")
    assert ("a now waits for b" in body) == ("after" in change)


async def test_no_message_for_what_does_not_concern_the_holder(world, ann):
    await world.lead.edit_task(id="a", priority=0, labels=["x"])
    await world.lead.edit_task(id="b", body="Nobody has begun.")
    await world.lead.claim_task(id="b")
    await world.lead.edit_task(id="b", body="My own.")
    await world.operator.edit_task(id="b", assignee="ann", state="open")
    await world.token("ann", topics=["docs"])
    await world.lead.edit_task(id="a", body="Now hidden from its holder.")
    assert len(await world.events("task.edited")) == 5
    assert await world.events("mail.sent") == []
