"""What `why`, `trust` and the notice of a refutation say of landed code, from the journal alone."""

import pytest

from tests.support.landing import TARGET, Lander, commit, hand_in

SPEC, DERIVED = "api/spec/login", "api/fact/derived"
CHECK = {"command": "make test", "result": "flaky", "seconds": 1.5, "log": "api/log/check"}


@pytest.fixture
async def lander(world):
    await world.agent("sam").update_state(uri=SPEC, digest="One hour.", body="One hour.")
    await world.agent("sam").update_state(uri=DERIVED, digest="So.", body="So.", sources=[SPEC])
    return await Lander.start(world.agent("lander"))


async def land(world, lander, name, *files, topic="api", inputs=()):
    await world.add(name, topic=topic, inputs=inputs)
    assert (await lander.land(await hand_in(world.agent("ann"), name), to=name, files=files))["ok"]


def tasks_in(reply):
    return [row["task"] for row in reply.get("landed", ())]


async def refute(world):
    assert (await world.operator.verdict(target=SPEC, verdict="refute", reason="A day."))["ok"]


async def code_notices(caller):
    return [body for body in await caller.unread_bodies() if "Landed code" in body]


async def test_a_file_a_commit_and_a_task_give_the_same_account_of_a_landing(world, lander):
    await world.add("login", topic="api", inputs=[SPEC], paths=["src/"], review=True)
    for agent in ("ann", "bob"):
        task = await hand_in(world.agent(agent), "login")
        await world.agent(f"{agent}s-peer").review(target="login", verdict="endorse", fence=task["fence"])
        if agent == "ann":
            await lander.fail(task, files=["src/a.py"])
    await lander.land(task, files=["src/a.py", "README"], checks=[CHECK])
    (row,) = (await world.lead.why(target="src/a.py"))["landed"]
    assert {name: row[name] for name in row.keys() - {"seq", "at"}} == {
        "task": "login",
        "title": "do login",
        "agent": "bob",
        "target": TARGET,
        "merge_commit": commit("merge login"),
        "task_commit": task["commit"],
        "files": ["README", "src/a.py"],
        "file_count": 2,
        "outside_paths": ["README"],
        "attempts": [
            {
                "attempt": 1,
                "agent": "ann",
                "outcome": "rejected",
                "why": f"it conflicts with {TARGET} in src/a.py",
            },
            {"attempt": 2, "agent": "bob", "outcome": "done"},
        ],
        "handed": [{"uri": SPEC, "version": 1, "status": "unverified"}],
        "checks": [CHECK],
        "reviewer": "bobs-peer",
    }
    merge = row["merge_commit"]
    for target in ("login", "src", "src/", ".", merge, merge[:7].upper(), f"commit:{task['commit'][:4]}"):
        assert (await world.lead.why(target=target))["landed"] == [row], target
    assert "make test" in await world.lead.text("why", target=merge)
    assert "landed" not in await world.lead.why(target="src/a.py", at=row["seq"] - 1)
    await world.operator.erase(seqs=[row["seq"]], reason="test")
    assert (await world.lead.why(target=merge))["landed"][0]["checks"][0]["command"] == "[erased]"


async def test_a_path_has_only_its_own_landings_latest_first_and_in_pages(world, lander):
    for name, file in (("a", "src/a.py"), ("b", "src2/a.py"), ("c", "src/a.py"), ("d", "cafe\u0301/@x")):
        await land(world, lander, name, file)
    for target, expected in (("src", "ca"), ("src/a", ""), ("caf\u00e9/@x", "d"), ("@merge", "")):
        assert tasks_in(await world.lead.why(target=target)) == [*expected]
    found, page = [], None
    while (reply := await world.lead.why(target=".", budget_tokens=400, page=page)).get("landed"):
        found += tasks_in(reply)
        if not (page := reply.get("next_page")):
            break
    assert found == [*"dcba"]


async def test_an_abbreviation_of_two_commits_is_refused_and_an_unknown_one_is_not_found(world, lander):
    for name in "ab":
        await world.add(name)
        await lander.land(await hand_in(world.agent("ann"), name, at="abcd" + name * 36), to=name)
    assert "more digits" in (await world.lead.why(target="commit:abcd"))["message"]
    assert tasks_in(await world.lead.why(target="commit:abcdb")) == ["b"]
    for unknown in ("commit:abcdc", "commit:", "commit:%"):
        assert (await world.lead.why(target=unknown))["error"] == "not_found"


async def test_landings_entries_and_logs_outside_a_grant_stay_hidden(world, lander):
    await land(world, lander, "zebra", "a.py")
    await world.add("page", topic="web", inputs=[SPEC])
    await lander.land(await hand_in(world.agent("ann"), "page"), checks=[CHECK])
    narrow = await world.granted("wes", topics=["web"])
    assert tasks_in(await narrow.why(target="a.py")) == ["page"]
    for target in ("a.py", ".", commit("merge page"), commit("merge zebra")):
        text = await narrow.text("why", target=target)
        assert "zebra" not in text
        assert "api/" not in text
    assert (await narrow.why(target=f"commit:{commit('merge zebra')}"))["error"] == "not_found"


@pytest.mark.parametrize("contested_first", [False, True])
async def test_a_refutation_names_the_code_that_was_built_on_the_entry(world, lander, contested_first):
    await land(world, lander, "direct", "a.py", "b.py", inputs=[SPEC])
    await land(world, lander, "indirect", "c.py", inputs=[DERIVED])
    await land(world, lander, "unchanged", inputs=[SPEC])
    await land(world, lander, "apart", "d.py")
    if contested_first:
        await world.agent("cy").review(target=SPEC, verdict="contest", reason="A day?")
        assert await code_notices(world.operator) == []
    await refute(world)
    named = (
        f"Landed code was built on it: {commit('merge indirect')[:12]} of task indirect on {TARGET} (c.py); "
        f"{commit('merge direct')[:12]} of task direct on {TARGET} (a.py, b.py)."
    )
    for reader in (world.operator, world.lead, world.agent("ann"), world.agent("sam")):
        (notice,) = await code_notices(reader)
        assert notice.startswith(f"{SPEC}@1 is refuted.")
        assert notice.endswith(named)
    landed = (await world.operator.trust(of=SPEC))["landed"]
    assert [(row["merge_commit"], row["files"]) for row in landed] == [
        (commit("merge indirect"), ["c.py"]),
        (commit("merge direct"), ["a.py", "b.py"]),
    ]


async def test_code_that_lands_after_the_refutation_is_named_then_even_if_a_retry_landed_it(world, lander):
    await world.add("late", topic="api", inputs=[SPEC])
    await lander.fail(await hand_in(world.agent("ann"), "late"))
    await refute(world)
    await world.agent("sam").update_state(uri=SPEC, digest="A day.", body="A day.")
    assert await code_notices(world.operator) == []
    await lander.land(await hand_in(world.agent("bob"), "late"))
    (notice,) = await code_notices(world.operator)
    assert commit("merge late")[:12] in notice
    assert tasks_in(await world.operator.trust(of=f"{SPEC}@1")) == ["late"]


async def test_a_notice_is_bounded_and_keeps_to_its_readers_topics(world, lander):
    author = await world.granted("wes", topics=["api"])
    await author.update_state(uri="api/fact/own", digest="Own.", body="Own.")
    await land(world, lander, "zebra", "zebra.py", topic="web", inputs=["api/fact/own"])
    for number in range(11):
        await land(world, lander, f"t{number}", *(f"f{n}" for n in range(7)), inputs=["api/fact/own"])
    await world.operator.verdict(target="api/fact/own", verdict="refute", reason="No.")
    assert (await code_notices(world.operator))[0].endswith("f4 and 2 more); and 2 more.")
    assert (await code_notices(author))[0].endswith("f4 and 2 more); and 1 more.")
