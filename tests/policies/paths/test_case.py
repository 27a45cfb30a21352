from tallyboard.projections.paths import keys
from tests.policies.paths.test_claiming import holders
from tests.support.exports import restored
from tests.support.world import World


async def tell_case_apart(world, apart=True):
    assert (await world.operator.set_config(name="paths.ignore_case", value=not apart))["ok"]


async def test_spellings_that_differ_in_case_are_one_path_and_the_first_is_shown(world):
    ann, bob = world.agent("ann"), world.agent("bob")
    first = await ann.claim_paths(paths=["src/App.tsx", "Docs/Stra\u00dfe/"])
    for path in ("src/app.tsx", "SRC/", "docs/STRASSE/a.md"):
        assert (await bob.claim_paths(paths=path))["error"] == "held"
        assert len((await bob.status(view="paths", path=path))["paths"]) == 1
    (row,) = (await bob.path_holders(paths=["SRC/app.tsx"]))["holders"]
    assert (row["file"], row["path"]) == ("SRC/app.tsx", "src/App.tsx")
    assert (await bob.why(target="path:src/APP.tsx"))["story"][0]["type"] == "paths.claimed"
    assert (await ann.claim_paths(paths="src/app.tsx"))["fence"] == first["fence"]
    assert (await ann.claim_paths(paths=["src/app.tsx", "SRC/APP.TSX"], ttl_s=10))["fence"] > first["fence"]
    assert (await ann.release_paths(paths="docs"))["released"] == 1
    assert await holders(world) == {("src/App.tsx", "ann")}
    world.clock.advance(10)
    assert (await ann.status())["lost"] == ["src/App.tsx"]
    assert "lost" not in await ann.claim_paths(paths="src/app.tsx")


async def test_a_tasks_paths_follow_the_boards_rule_also_after_it_changes(world):
    ann, bob = world.agent("ann"), world.agent("bob")
    await world.add("a", paths=["SRC/App.tsx"])
    assert (await world.lead.add_tasks(tasks=[{"id": "a", "title": "do a", "paths": ["src/app.tsx"]}]))["ok"]
    await ann.claim_paths(paths="src/")
    for _ in range(2):
        assert (await bob.claim_task())["error"] == "none_ready"
        assert (await bob.claim_task(id="a"))["error"] == "held"
        await tell_case_apart(world)
        await tell_case_apart(world, False)
    await tell_case_apart(world)
    assert (await bob.take())["id"] == "a"
    assert await holders(world) == {("src/", "ann"), ("SRC/App.tsx", "bob")}


async def test_a_waiter_is_served_when_the_board_begins_to_tell_case_apart(world):
    ann, bob = world.agent("ann"), world.agent("bob")
    await ann.claim_paths(paths="Makefile")
    waiting = await world.start_waiting(bob.claim_paths(paths="makefile", wait_s=50))
    await tell_case_apart(world)
    assert (await waiting)["ok"]
    assert (await ann.release_paths(paths="makefile"))["not_held"] == ["makefile"]


async def test_claims_of_a_release_that_told_case_apart_can_be_renewed_and_released(
    local_world, monkeypatch, new_location
):
    with monkeypatch.context() as patch:
        patch.setattr(keys, "rule", lambda view: keys.AS_SPELLED)
        ann, bob = local_world.agent("ann"), local_world.agent("bob")
        await ann.claim_paths(paths=["A.h", "a.h", "src/app.tsx"])
        await ann.claim_paths(paths="SRC/app.tsx", ttl_s=10)
        await bob.claim_paths(paths="src/App.tsx")
        before, export = await holders(local_world), await local_world.export()
    await restored(export, location := new_location())
    async with World(location, local_world.clock) as world:
        ann, bob = world.agent("ann"), world.agent("bob")
        assert await holders(world) == before
        assert (await bob.claim_paths(paths="src/App.tsx"))["ok"]
        assert (await ann.claim_paths(paths="a.h", ttl_s=100))["expires_in_s"] == 100
        world.clock.advance(10)
        assert await holders(world) == before - {("SRC/app.tsx", "ann")}
        assert (await ann.release_paths(paths=["A.H", "src/App.tsx"]))["released"] == 3
        assert await holders(world) == {("src/App.tsx", "bob")}
