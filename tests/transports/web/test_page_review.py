"""Review and landing, in a browser."""

import pytest

from tallyboard.fleet.runner import slot_names
from tests.support import repository
from tests.support.landing import BASE, TARGET, Lander, hand_in
from tests.support.person import MARKUP, expect
from tests.support.processes import started
from tests.support.repository import COMMIT, on, sh, submit
from tests.support.world import World
from tests.transports.web.test_page_accessible import CHECK, axe  # noqa: F401

pytestmark = pytest.mark.web

AGENT = r"""
printf '\033[32mworking\033[0m on <b>%s</b>\n' $TALLYBOARD_TASK_ID
until test -e $OUT/go; do sleep 0.05; done
case $TALLYBOARD_TASK_ID in
fix-*) rm RED;;
*) seq 200; test -e code && n=2; echo "try ${n:-1}" > code; until test -e $OUT/end; do sleep 0.05; done;;
esac
"""


@pytest.fixture
async def world(tmp_path, monkeypatch, clock):
    repository.start(tmp_path, monkeypatch)
    async with World(str(tmp_path / "repo/.git/tallyboard"), clock) as world:
        yield world


def runner(clock):
    check = "echo 14 tests ran; test ! -e RED"
    return started(clock, "work", "--worktree", "--stay", "--check", check, "--", "sh", "-c", AGENT)


def lines(person, kind):
    return person.main.locator(f".diff-line.{kind}")


async def test_landing_shows_in_every_view_and_a_stopped_queue_needs_the_person(world, person):
    await world.add("idle", "rejected", "waiting")
    await world.add("next", after=["idle", "waiting"])
    ann, lander = world.agent("ann"), await Lander.start(world.agent("lander"))
    await hand_in(ann, "idle", at=BASE)
    await lander.fail(await hand_in(ann, "rejected"), "check", detail=MARKUP)
    await hand_in(ann, "waiting")
    await lander.agent.stop_landing(**lander.lease, why="target_red", detail=MARKUP)
    await person.sign_in()
    await expect(person.page).to_have_title("(1) test · Tallyboard")
    await expect(person.region("Landing")).to_contain_text("A check fails on the target alone")
    await person.main.get_by_role("link", name="See why").click()
    await expect(person.region(TARGET)).to_contain_text(MARKUP)
    await expect(person.main.get_by_role("row").last).to_contain_text("do waiting")
    await person.visit("tasks?open=task:rejected")
    await expect(person.region("Landing")).to_contain_text("do waiting")
    await expect(person.region("Done")).to_contain_text("changed nothing")
    await expect(person.detail).to_contain_text(MARKUP)
    await person.visit("graph")
    await expect(person.main.locator('.node[data-tone="landing"]')).to_contain_text("do waiting")
    await expect(person.main.locator('.node[data-tone="done"]')).to_contain_text("unchanged")
    await person.visit("timeline")
    await expect(person.main.locator('.bar[data-tone="landing"]')).to_have_count(1)
    await person.visit("graph?open=task:waiting")
    await person.press("Reopen", person.detail)
    await person.send("Reopen")
    assert (await world.task("waiting"))["state"] == "ready"


async def test_a_run_is_followed_sent_back_approved_and_seen_to_land(world, person, clock, tmp_path):
    await world.add("tax", review=True)
    await person.sign_in()
    async with runner(clock):
        await person.visit("tasks?open=task:tax")
        output = person.page.get_by_role("group", name="Standard output")
        await expect(output).to_have_text("working on <b>tax</b>")
        await person.detail.get_by_role("link", name="Follow it in a wider view").click()
        await expect(person.detail).to_have_count(0)
        (tmp_path / "go").touch()
        await expect(output).to_contain_text("199\n200")
        await output.evaluate("node => node.scrollBy(0, -200)")
        await expect(person.main).to_contain_text("Paused while you read")
        (tmp_path / "end").touch()
        await expect(lines(person, "added")).to_have_text(["+try 1"])
        await expect(person.main).to_contain_text("Not checked yet. The checks run")
        await person.press("Send back")
        await person.send("Send back", Reason="Once more.")
        await expect(lines(person, "added")).to_have_text(["+try 2"])
        await expect(person.main.locator(".commit")).to_have_count(2)
        await expect(person.main).to_contain_text("operator sent back earlier workOnce more.")
        await person.press("Approve")
        await person.send("Approve")
        await expect(person.main).to_contain_text(f"What {TARGET} gained")
    assert sh(f"git show {TARGET}:code") == "try 2"
    await person.visit("home")
    await expect(person.region("Lately")).to_contain_text("claimed tax")
    for bookkeeping in ("/output/", "fence"):
        await expect(person.region("Lately")).not_to_contain_text(bookkeeping)
    await person.visit("landing?of=landed")
    await expect(person.main.get_by_role("row").last).to_contain_text(sh(f"git rev-parse {TARGET}")[:12])
    await person.main.get_by_role("link", name="do tax").click()
    await expect(lines(person, "added")).to_have_text(["+try 2"])
    await person.main.get_by_role("link", name="Log", exact=True).click()
    await expect(person.detail).to_contain_text("14 tests ran")


async def test_an_operators_token_sees_what_strays_and_reopens_failed_work_beside_its_diff(world, person):
    await submit(world, "tax", on(TARGET, f"touch tax stray; {COMMIT}"), paths=["tax"], max_attempts=1)
    await person.sign_in(await world.token("olga", "operator"))
    await person.visit("review?task=tax")
    await expect(person.main.locator("summary", has_text="outside its paths")).to_contain_text("stray")
    await person.press("Approve")
    await person.send("Approve")
    await expect(person.main).to_contain_text("approved this work")
    claim = (await world.events("task.claimed"))[-1].seq
    await (await Lander.start(world.agent("lander"))).fail({"id": "tax", "fence": claim})
    await expect(person.main).to_contain_text("did not land")
    await person.press("Reopen")
    await expect(person.main.locator(".review-title")).to_contain_text("ready")


async def test_a_red_target_is_mended_from_the_page(world, person, clock, tmp_path):
    sh(f"touch RED $OUT/end; {COMMIT}")
    await submit(world, "tax", on(TARGET, f"touch code; {COMMIT}"), review=False)
    await person.sign_in()
    await person.visit("landing")
    target = person.region(TARGET)
    await expect(target).to_contain_text("nobody is landing")
    async with runner(clock):
        await expect(target).to_contain_text("A check fails on the target alone")
        await target.get_by_role("link", name="Read the check's log").click()
        await expect(person.detail).to_contain_text("14 tests ran")
        await person.press("Add a task to fix it")
        await person.send("Add task")
        await expect(target).to_contain_text("fix-landing-1 is to fix it")
        await expect(target.get_by_role("button", name="Add a task to fix it")).to_have_count(0)
        (tmp_path / "go").touch()
        await expect(person.main.get_by_role("link", name="Landed 2")).to_be_visible()
        await expect(target).to_contain_text("nothing waits")
    assert sh(f"git ls-tree --name-only {TARGET}").split() == ["code", "f"]


async def test_a_diff_is_text_says_what_it_cut_and_approval_is_of_the_work_shown(world, person):
    script = f"echo '{MARKUP}' > '<i>.html'; seq 600 > lock; sed -i s/^9$/nine/ f; {COMMIT}"
    task = await submit(world, "t", on(TARGET, script))
    used = [{"model": "m", "output_tokens": 1200, "cost_usd": 0.42}]
    await world.agent("ann").report_usage(task="t", fence=task["fence"], source="s", models=used)
    await person.sign_in()
    await person.visit("review")
    await person.main.get_by_role("link", name="Review t").click()
    for text in (MARKUP, "<i>.html", "$0.42", "1 file is not shown whole", "Not shown: 101 changed lines"):
        await expect(person.main).to_contain_text(text)
    await expect(lines(person, "removed")).to_have_attribute("data-before", "9")
    await person.press("Show more")
    await expect(lines(person, "added").last).to_have_text("+600")
    await expect(person.main).not_to_contain_text("not shown whole")
    await person.page.set_viewport_size({"width": 390, "height": 780})
    assert await person.main.locator(".content").evaluate("node => node.scrollWidth <= node.clientWidth")

    await person.press("Approve")
    await expect(person.dialog).to_contain_text(f"joins the queue for {TARGET}")
    await world.agent("bob").review(target="t", fence=task["fence"], verdict="contest", reason="No.")
    await submit(world, "t", on(TARGET, f"echo other > f; {COMMIT}"))
    await expect(lines(person, "added")).to_have_text(["+other"])
    await person.press("Approve", person.dialog)
    await expect(person.dialog).to_contain_text("not the work that you checked")
    assert (await world.task("t"))["state"] == "review"


async def test_others_see_their_own_topics_without_files_and_the_past_has_no_actions(world, person):
    lander = await Lander.start(world.agent("lander"))
    failed = await submit(world, "bad", on(TARGET, f"touch x; {COMMIT}"), review=False, topic="api")
    checks = [{"command": "make test", "result": "failed", "log": "ops/output/hidden"}]
    await lander.fail(failed, "check", checks=checks, detail="3 failed")
    await submit(world, "secret", on(TARGET, f"touch y; {COMMIT}"), topic="ops")
    await submit(world, "open", on(TARGET, f"echo code > z; {COMMIT}"), topic="api")
    await world.add("run", topic="api")
    await world.agent("bob").claim_task(id="run")
    then = (await world.events())[-1].seq
    await person.sign_in(await world.token("rita", "reviewer", ["api"]))
    await person.visit("review")
    await expect(person.main.get_by_role("listitem")).to_have_count(1)
    await person.visit("review?task=open")
    await expect(person.main).to_contain_text("Only an operator may read the repository's history")
    assert "+code" in sh(await person.main.locator("code.command").inner_text())
    await person.press("Approve")
    await person.send("Approve")
    await person.visit("landing?of=failed")
    await person.main.get_by_role("link", name="do bad").click()
    await expect(person.main).to_contain_text("3 failed")
    await expect(person.main.get_by_role("link", name="Log", exact=True)).to_have_count(0)
    await person.visit("review?task=run")
    await expect(person.main).to_contain_text("It has handed nothing in yet")
    await person.visit(f"review?task=open&at={then}")
    await expect(person.main.locator(".review-title .badge")).to_have_text("review")
    await expect(person.main.get_by_role("button", name="Approve")).to_have_count(0)
    await person.visit(f"landing?at={then}")
    await expect(person.main).to_contain_text("Nothing waits to land")


async def test_ones_own_work_has_no_verdict_to_press(world, person):
    await world.add("own", review=True)
    token = await world.token("rita", "reviewer")
    await hand_in(world.agent("rita", token), "own")
    await person.sign_in(token)
    await person.visit("review?task=own&open=task:own")
    for place in (person.main, person.detail):
        await expect(place).to_contain_text("Your own work needs another's review")
        await expect(place.get_by_role("button", name="Approve")).to_have_count(0)


async def test_a_diff_output_and_a_stopped_queue_break_no_rule_of_axe(world, person, axe):
    lander = await Lander.start(world.agent("lander"))
    checks = [{"command": "make test", "result": "failed", "log": "general/output/log"}]
    work = on(TARGET, f"sed -i s/^9$/nine/ f; printf '\\0' > logo; {COMMIT}")
    await lander.fail(await submit(world, "bad", work, review=False), "check", checks=checks, detail="No.")
    await submit(world, "waits", work, review=False)
    await submit(world, "t", work, body="Do it.")
    await lander.agent.stop_landing(**lander.lease, why="target_red", detail="`make test` exited with 1.")
    await world.add("run")
    fence = (await world.agent("bob").claim_task(id="run"))["task"]["fence"]
    (logs := slot_names.folder_of(world.dispatcher.location) / "bob" / str(fence)).mkdir(parents=True)
    (logs / "stdout").write_text("going\n" * 200)
    await person.page.add_init_script(axe)
    await person.sign_in()
    shown = {
        "review": "do t",
        "review?task=t": "+nine",
        "review?task=bad": "make test",
        "review?task=run&open=task:run": "going",
        "landing": "Add a task to fix it",
        "landing?of=failed": "do bad",
    }
    for route, text in shown.items():
        await person.visit(route)
        await expect(person.main).to_contain_text(text)
        assert await person.page.evaluate(CHECK) == [], route
