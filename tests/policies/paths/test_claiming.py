import random
import subprocess

import pytest

from tallyboard.board.dispatch import keepalive
from tallyboard.board.workspace.locate import Place
from tallyboard.board.workspace.paths import Speller
from tallyboard.kernel import Refusal


async def holders(world):
    return {(claim["path"], claim["agent"]) for claim in (await world.operator.status(view="paths"))["paths"]}


@pytest.fixture
def team(world):
    return [world.agent(name) for name in ("ann", "bob", "cy", "dee")]


async def test_a_refusal_grants_nothing_and_says_who_why_how_long_and_what_next(world, team):
    ann, bob, *_ = team
    await ann.claim_paths(paths="src/", reason="renaming", ttl_s=600)
    refusal = await bob.claim_paths(paths=["src/a.py", "docs/"])
    assert refusal["error"] == "held"
    assert refusal["blocked_by"] == [
        {"agent": "ann", "path": "src/", "reason": "renaming", "expires_in_s": 600}
    ]
    assert "wait_s" in refusal["options"][0]
    assert (await bob.claim_paths(paths="src2/"))["expires_in_s"] == 1800
    assert await holders(world) == {("src/", "ann"), ("src2/", "bob")}


async def test_claims_collide_exactly_when_one_lies_within_the_other_and_one_is_exclusive(world, team):
    ann, bob, *_ = team
    for mine, theirs, collide in [
        ("src", "src/deep/a.py", True),
        ("src/deep/a.py", "src/**", True),
        (".", "a.py", True),
        ("a.py", ".", True),
        ("app/[id]/page.tsx", "app/[id]/page.tsx", True),
        ("app/[id]/page.tsx", "app/i/page.tsx", False),
        ("src", "src.py", False),
        ("a_b/", "axb/c", False),
        ("@merge", "@Merge", True),
        ("@merge", ".", False),
        ("@merge", "./@merge", False),
        ("@types/node", "./@types", True),
    ]:
        for shared in ((False, False), (True, False), (False, True), (True, True)):
            assert (await ann.claim_paths(paths=mine, shared=shared[0]))["ok"]
            reply = await bob.claim_paths(paths=theirs, shared=shared[1])
            assert reply["ok"] == (not collide or all(shared)), (mine, theirs, shared)
            await ann.release_paths()
            await bob.release_paths()


async def test_a_folder_is_refused_for_the_few_claims_of_others_among_many_of_the_callers_own(world, team):
    ann, bob, other, *_ = team
    await ann.claim_paths(paths=[f"src/a{number}.py" for number in range(40)])
    await bob.claim_paths(paths="docs/")
    await other.claim_paths(paths="src/y.py", shared=True)
    assert (await ann.claim_paths(paths="src/", shared=True))["ok"]
    await ann.release_paths()
    await ann.claim_paths(paths=[f"src/a{number}.py" for number in range(40)])
    await bob.claim_paths(paths="src/z.py")
    for shared, in_the_way in ((True, ["src/z.py"]), (False, ["src/z.py", "src/y.py"])):
        refusal = await ann.claim_paths(paths="src/", shared=shared)
        assert [claim["path"] for claim in refusal["blocked_by"]] == in_the_way


def test_all_spellings_of_a_path_are_one(tmp_path, monkeypatch):
    def git(*arguments):
        subprocess.run(
            ["git", "-c", "user.name=t", "-c", "user.email=t@t", *arguments], check=True, capture_output=True
        )

    git("init", "repo")
    monkeypatch.chdir(repo := tmp_path / "repo")
    git("commit", "--allow-empty", "-m", "start")
    git("config", "core.ignorecase", "false")
    for folder in ("../sibling", "trees/nested"):
        git("worktree", "add", "--detach", folder)
    (repo / "src").mkdir()
    (repo / "link").symlink_to("src")
    (repo / "vendor").symlink_to(tmp_path)
    (tmp_path / "alias").symlink_to(repo)
    monkeypatch.chdir(repo / "src")
    spell = Speller(Place.here()).one
    name = "src/caf\u00e9.py"
    spellings = [
        "./src//caf\u00e9.py",
        "src\\cafe\u0301.py",
        "docs/../link/caf\u00e9.py",
        f"../sibling/{name}",
    ]
    spellings += [
        f"{root}/{name}" for root in (repo, tmp_path / "sibling", repo / "trees/nested", tmp_path / "alias")
    ]
    assert set(map(spell, spellings)) == {name}
    assert [spell(path) for path in ("src/**", "**", str(repo), "SRC", "vendor/x")] == [
        "src/",
        ".",
        ".",
        "SRC",
        "vendor/x",
    ]
    for path, hint in [
        ("../other", "outside"),
        ("/etc/passwd", "outside"),
        ("/", "outside"),
        ("C:\\x", "outside"),
        ("src/*.py", "'src/'"),
        ("a?", "wildcard"),
        ("{a,b}.py", "wildcard"),
    ]:
        with pytest.raises(Refusal, match=f"invalid.*{hint}"):
            spell(path)
    git("config", "core.ignorecase", "true")
    for given in ("SRC/CAF\u00c9.py", f"{str(repo).upper()}/SRC/CAF\u00c9.py"):
        assert Speller(Place.here()).one(given) == "SRC/CAF\u00c9.py"


async def test_claiming_again_renews_and_leaves_the_other_paths_as_they_were(world, team):
    ann = team[0]
    first = await ann.claim_paths(paths=["a", "b"], ttl_s=100, reason="why")
    world.clock.advance(10)
    again = await ann.claim_paths(paths=["./b", "a/"])
    assert (again["fence"], again["expires_in_s"]) == (first["fence"], 100)
    assert (await ann.claim_paths(paths="a", ttl_s=5))["expires_in_s"] == 5
    assert [claim["reason"] for claim in (await ann.join())["paths"]] == ["why", "why"]
    world.clock.advance(5)
    assert await holders(world) == {("b", "ann")}


async def test_a_claim_expires_and_its_holder_is_told_until_it_has_acted_on_that(world, team):
    ann, bob, *_ = team
    first = await ann.claim_paths(paths=["a", "b"], ttl_s=10)
    world.clock.advance(10)
    assert (await bob.claim_paths(paths="a"))["fence"] > first["fence"]
    assert (await ann.claim_paths(paths="b"))["lost"] == ["a"]
    assert "lost" not in await ann.release_paths()


async def test_calls_and_the_agents_process_keep_path_claims_alive_as_they_do_tasks(world):
    ann = world.agent("ann", keeps_alive=True)
    assert (await ann.claim_paths(paths="kept"))["expires_in_s"] == 300
    await ann.claim_paths(paths="timed", ttl_s=400)
    world.clock.advance(200)
    await ann.status()
    for expected in ({"kept", "timed"}, {"kept"}, {"kept"}):
        world.clock.advance(250)
        await keepalive.renew(world.kernel, ann.session)
        assert {path for path, _ in await holders(world)} == expected


async def test_releasing_frees_only_ones_own_at_or_below_the_path(world, team):
    ann, bob, *_ = team
    await ann.claim_paths(paths=["src/a", "src/b", "docs/"])
    await bob.claim_paths(paths="src/c")
    reply = await ann.release_paths(paths=["src", "docs/x"])
    assert (reply["released"], reply["not_held"]) == (2, ["docs/x"])
    assert await holders(world) == {("docs/", "ann"), ("src/c", "bob")}
    assert [claim["path"] for claim in (await ann.status(path="./docs/x"))["paths"]] == ["docs/"]
    assert [agent.get("paths") for agent in (await ann.status(view="agents"))["agents"]] == [
        ["docs/"],
        ["src/c"],
    ]


async def test_waiters_get_a_hot_file_in_order_and_no_newcomer_gets_in_between(world, team):
    ann, *waiters = team
    await ann.claim_paths(paths="hot.py")
    calls = [
        await world.start_waiting(one.claim_paths(paths="hot.py", wait_s=50, reason=one.name))
        for one in waiters
    ]
    assert [one["agent"] for one in (await ann.status(view="paths"))["queue"]] == ["bob", "cy", "dee"]
    for holder, heir, call in zip(team, waiters, calls, strict=False):
        await holder.release_paths()
        assert (await holder.claim_paths(paths="hot.py"))["blocked_by"][0] == {
            "agent": heir.name,
            "path": "hot.py",
            "reason": heir.name,
            "expires_in_s": 60,
        }
        assert "confirm" in await call
        assert (await heir.claim_paths(paths="hot.py"))["expires_in_s"] == 1800


async def test_a_waiter_keeps_its_place_across_waits_and_loses_it_soon_after_it_stops_asking(world, team):
    ann, bob, cy, dee = team
    await ann.claim_paths(paths="f")
    assert [(await one.claim_paths(paths="f", wait_s=0.001))["place"] for one in (bob, cy, dee)] == [1, 2, 3]
    world.clock.advance(20)
    assert [(await one.claim_paths(paths="./f", wait_s=0.001))["place"] for one in (dee, cy)] == [3, 2]
    world.clock.advance(20)
    await ann.release_paths()
    assert await holders(world) == {("f", "cy")}
    assert (await dee.claim_paths(paths="f", wait_s=0.001))["place"] == 1
    world.clock.advance(20)
    await dee.claim_paths(paths="f", wait_s=0.001)
    await world.operator.take_back_paths(paths="f")
    assert ((await cy.status())["lost"], (await dee.status())["holding"]) == (["f"], ["f"])


async def test_a_hand_over_to_a_waiter_that_has_gone_lapses_to_the_next(world, team):
    ann, bob, cy, _ = team
    await ann.claim_paths(paths="f", ttl_s=10)
    await bob.claim_paths(paths="f", wait_s=0.001)
    waiting = await world.start_waiting(cy.claim_paths(paths="f", wait_s=50))
    world.clock.advance(10)
    assert await holders(world) == {("f", "bob")}
    world.clock.advance(60)
    assert (await waiting)["ok"]


async def test_readers_do_not_starve_a_writer_and_are_then_served_together(world, team):
    ann, bob, cy, dee = team
    await ann.claim_paths(paths="f", shared=True)
    await bob.claim_paths(paths="f", wait_s=0.001)
    for reader in (cy, dee):
        assert (await reader.claim_paths(paths="f", shared=True, wait_s=0.001))["blocked_by"][0][
            "agent"
        ] == "bob"
    await ann.release_paths()
    await bob.release_paths()
    assert await holders(world) == {("f", "cy"), ("f", "dee")}


async def test_a_wait_that_would_deadlock_is_refused_at_once_with_the_cycle(world, team):
    ann, bob, cy, _ = team
    for agent in (ann, bob, cy):
        await agent.claim_paths(paths=agent.name)
    await ann.claim_paths(paths="bob", wait_s=0.001)
    await bob.claim_paths(paths="cy", wait_s=0.001)
    refusal = await cy.claim_paths(paths="ann/file", wait_s=50)
    assert (refusal["error"], refusal["cycle"]) == ("held", ["cy", "ann", "bob", "cy"])
    assert len((await ann.status(view="paths"))["queue"]) == 2
    await world.add("a", paths=["ann"])
    assert (await cy.claim_task(id="a", wait_s=50))["cycle"] == refusal["cycle"]


async def test_a_holder_passes_a_waiter_that_is_waiting_for_it(world, team):
    ann, bob, cy, _ = team
    await ann.claim_paths(paths="a")
    await bob.claim_paths(paths=["a", "b"], wait_s=0.001)
    assert (await cy.claim_paths(paths="b"))["error"] == "held"
    assert (await ann.claim_paths(paths="b"))["ok"]


async def test_a_tasks_paths_come_and_go_with_it_and_parallel_work_does_not_collide(world, team):
    ann, bob, cy, _ = team
    await world.add("api", paths=["./src/api/**"])
    await world.add("auth", paths=["src/api/auth.py", "docs/auth.md"])
    await world.add("all", paths=["src"])
    await world.add("web", paths=["src/api2"], labels=["l"])
    first = await ann.take(ttl_s=10)
    assert (await bob.take())["id"] == "web"
    assert "another agent's path" in (await cy.claim_task())["message"]
    assert (await cy.claim_task(id="auth"))["blocked_by"][0]["reason"] == "task api: do api"
    assert (await ann.release_paths())["held_with_task"] == ["src/api/"]
    waiting = await world.start_waiting(cy.claim_task(wait_s=50))
    await ann.end(first)
    assert (await waiting)["task"]["id"] == "auth"
    world.clock.advance(60)
    assert await holders(world) == {("src/api2", "bob")}


async def test_ones_own_claim_does_not_keep_a_task_away_but_a_waiter_does(world, team):
    ann, bob, cy, _ = team
    await world.add("a", paths=["a"])
    await world.add("b", paths=["b"])
    await ann.claim_paths(paths="a")
    await bob.claim_paths(paths=["a", "b"], wait_s=0.001)
    assert (await cy.claim_task())["error"] == "none_ready"
    assert await ann.do() == "a"
    assert await holders(world) == {("a", "ann")}


async def test_editing_a_claimed_tasks_paths_moves_its_claims_or_is_refused(world, team):
    ann, bob, *_ = team
    await world.add("a", paths=["old"], topic="secret")
    await ann.take()
    await bob.claim_paths(paths="taken")
    assert (await world.lead.edit_task(id="a", paths=["taken"]))["error"] == "held"
    await world.lead.edit_task(id="a", paths=["new"])
    assert await holders(world) == {("new", "ann"), ("taken", "bob")}
    outsider = await world.granted("eve", topics=["web"])
    assert (await outsider.claim_paths(paths="new"))["blocked_by"][0]["reason"] == "a task"
    await world.lead.edit_task(id="a", state="cancelled")
    assert await holders(world) == {("taken", "bob")}


@pytest.mark.parametrize("seed", range(4))
async def test_no_exclusive_claims_ever_overlap_and_the_queue_never_stalls(local_world, seed):
    world, chance = local_world, random.Random(seed)
    team, places = [world.agent(f"w{n}") for n in range(5)], ["a", "a/x", "a/y", "b", "b/x", "c"]
    await world.operator.set_config(name="paths.passes", value=seed)
    for _ in range(120):
        agent, some = chance.choice(team), chance.sample(places, chance.randint(1, 2))
        if chance.random() < 0.7:
            await agent.claim_paths(
                paths=some, shared=chance.random() < 0.3, wait_s=chance.choice([0, 0.001])
            )
        else:
            await agent.release_paths(paths=chance.choice([some, None]))
        board = await world.operator.status(view="paths")
        for one in board["paths"]:
            for other in board["paths"]:
                within = f"{one['path']}/".startswith(f"{other['path']}/")
                assert not within or one["agent"] == other["agent"] or ("shared" in one and "shared" in other)
    # If those who wait for nothing finish, everyone is served in the end.
    for _ in team:
        waiting = {one["agent"] for one in (await world.operator.status(view="paths")).get("queue", ())}
        for agent in team:
            if agent.name not in waiting:
                await agent.release_paths()
    assert "queue" not in await world.operator.status(view="paths")
    world.verify()


async def test_the_way_out_of_a_deadlock_over_a_tasks_paths_works(world, team):
    ann, bob, *_ = team
    await world.add("a", paths=["a.py"], review=True)
    await world.add("b", paths=["b.py"])
    first, second = await ann.take(id="a"), await bob.take(id="b")
    waiting = await world.start_waiting(ann.claim_paths(paths="b.py", wait_s=50))
    assert (await bob.claim_paths(paths="a.py", wait_s=50))["options"][0].startswith(
        "release_task as returned"
    )
    # A review frees it without ann, so the wait is no longer a circle.
    await ann.end(first)
    assert "cycle" not in await bob.claim_paths(paths="a.py", wait_s=0.01)
    await bob.end(second, "returned")
    assert (await waiting)["ok"]
    await bob.claim_paths(paths="c.py")
    await bob.claim_paths(paths=["a.py", "b.py"], wait_s=0.01)
    assert (await ann.claim_paths(paths="c.py", wait_s=50))["options"][0].startswith("release_paths")


async def test_going_to_review_does_not_take_back_a_path_that_was_forced_from_the_task(world, team):
    ann, bob, *_ = team
    await world.add("a", review=True, paths=["src/", "docs/"])
    task = await ann.take()
    await world.operator.take_back_paths(paths="src/")
    assert (await bob.claim_paths(paths="src/"))["ok"]
    assert (await ann.end(task))["state"] == "review"
    assert await holders(world) == {("docs/", "ann"), ("src/", "bob")}
