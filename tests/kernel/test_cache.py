"""The writer's caches never outlive what they were read from."""

import pytest

from tallyboard.kernel import Cache, Refusal, journal
from tests.support.rig import Marking, Rig, installed, raising, tally, words

CACHE = Cache("tally")
asked = []


@CACHE
def marked(view):
    asked.append(1)
    return tuple(words(view))


@pytest.fixture
async def rig(new_location, clock):
    policy = tally()
    object.__setattr__(policy.projections[0], "cache", CACHE)
    async with Rig(new_location(), clock, installed(policy)) as rig:
        await rig.switch("tally", True)
        yield rig


async def seen(rig, *words):
    found = []
    await rig.kernel.write(Marking(words, then=lambda ctx: found.append(marked(ctx.view))))
    return found[0]


async def test_an_answer_is_kept_until_its_projection_applies_an_event(rig):
    def twice(ctx):
        asked.clear()
        assert marked(ctx.view) == marked(ctx.view) == ("a",)
        assert asked == []

    assert await seen(rig, "a") == ("a",)
    await rig.kernel.write(Marking([], then=twice))
    assert await seen(rig, "b") == ("a", "b")


async def test_nothing_is_kept_of_a_refused_command(rig):
    def refuse(ctx):
        assert marked(ctx.view) == ("a",)
        raising(Refusal("invalid", "No."))()

    assert await rig.kernel.write(Marking(["a"], then=refuse)) == "invalid"
    assert await seen(rig) == ()


async def test_nothing_is_kept_once_another_process_or_plain_sql_has_written(rig):
    assert await seen(rig) == ()
    await (await rig.process()).kernel.write(Marking(["a"]))
    assert await seen(rig) == ("a",)
    with rig.kernel.store.writing(10) as db:
        db.run("DELETE FROM tally")
    assert await seen(rig) == ()


async def test_an_erased_text_is_not_kept(rig):
    texts = []
    (seq,) = await rig.kernel.write(Marking(["a"]))
    for _ in range(2):
        await rig.kernel.write(Marking([], then=lambda ctx: texts.append(journal.text(ctx.view, seq))))
        await rig.operator.erase(seqs=[seq], reason="why")
    assert texts == [{"note": "a"}, None]
