from hypothesis import given
from hypothesis import strategies as st

from tallyboard.kernel import ALL_TOPICS, Topics
from tallyboard.policies.landing.files import fold
from tallyboard.projections.landing import queries
from tests.support.landing import Lander, commit, hand_in

PATHS = st.lists(st.sampled_from("abc"), min_size=1, max_size=4).map("/".join)


@given(st.sets(PATHS, max_size=40), st.integers(1, 12))
def test_a_folded_list_is_bounded_and_covers_every_file(files, most):
    names = fold(files, most)
    assert len(names) <= most
    folders = tuple(name.removeprefix("./") for name in names if name.endswith("/"))
    assert all(file in names or file.startswith(folders) for file in files)
    assert len(files) > most or names == sorted(files)


async def test_a_landing_records_its_commits_files_and_checks(world):
    await world.add("a", paths=["src/", "@deploy"], topic="api")
    a, lander = await hand_in(world.agent("ann"), "a"), await Lander.start(world.agent("lee"))
    start = await world.head()
    checks = [{"command": "make test", "result": "flaky", "seconds": 1.5, "log": "api/log/a"}]
    assert (await lander.begin(a, checks=[checks[0] | {"result": "failed"}]))["error"] == "invalid"
    await lander.land(a, files=["SRC/a.py", "src.py", "@deploy", "new\nline"], checks=checks)
    (event,) = await world.events("task.landed")
    assert event.data["outside_paths"] == ["@deploy", "new\nline", "src.py"]
    assert queries.checks(event) == [("make test", "flaky", 1.5, "api/log/a")]
    assert (await lander.agent.landing_queue(since=start))["landed"][0]["flaky"] is True

    async def found(query, key, topics=ALL_TOPICS):
        return len(await world.kernel.read(lambda ctx: query(ctx.view, key, topics)))

    for query, key in [
        (queries.with_file, "src.py"),
        (queries.with_commit, a["commit"][:7]),
        (queries.with_commit, commit("merge a")),
    ]:
        assert (await found(query, key), await found(query, key, Topics.parse(["db"]))) == (1, 0)
    assert (await found(queries.with_file, "src"), await found(queries.with_commit, commit("base"))) == (0, 0)


async def test_a_huge_change_is_recorded_in_bounds_and_each_file_is_still_found(world):
    await world.add("a")
    own = ["src/deep/er/a.py", "src/deep/er/b.py"]
    files = [*own, *(f"vendor/lib/{number}.c" for number in range(2500))]
    await (await Lander.start(world.agent("lee"))).land(await hand_in(world.agent("ann"), "a"), files=files)
    (event,) = await world.events("task.landed")
    assert (event.data["files"], event.data["file_count"]) == ([*own, "vendor/lib/"], 2502)
    ((one, name),) = await world.kernel.read(lambda ctx: queries.with_file(ctx.view, files[-1], ALL_TOPICS))
    assert (one.task, name) == ("a", "vendor/lib/")
