"""Agents outside the runner, in a real repository, on a local board and through a server."""

import json
import subprocess
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from tallyboard.board.protocol.session import Session
from tallyboard.board.remote.client import open_remote
from tallyboard.board.workspace import commits
from tallyboard.board.workspace.git import find_checkout
from tallyboard.board.workspace.locate import Place
from tests.support.cli import clock, url, world  # noqa: F401
from tests.support.landing import TARGET, Lander
from tests.support.world import Caller


def git(folder, *arguments):
    identity = ("-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "commit.gpgsign=false")
    done = subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)
    return done.stdout.decode().strip()


def commit(folder, name, text="x\n"):
    Path(folder, name).write_text(text)
    git(folder, "add", name)
    git(folder, "commit", "-qm", name)
    return git(folder, "rev-parse", "HEAD")


def worktree(main, name, start="main"):
    git(main, "worktree", "add", "-qb", name, main.parent / name, start)
    return main.parent / name


@pytest.fixture
def main(tmp_path):
    folder = tmp_path.resolve() / "project"
    git(tmp_path, "init", "-qb", "main", folder)
    commit(folder, "README")
    git(folder, "branch", TARGET)
    return folder


@pytest.fixture
async def agent(world, url, clock, request):
    """An agent whose server runs in a folder."""
    is_remote = getattr(request, "param", "local") == "remote"
    token = await world.token("team") if is_remote else None
    async with AsyncExitStack() as stack:
        remote = await stack.enter_async_context(open_remote(url, Place.here(), clock))

        def agent(name, folder, via="mcp"):
            session = Session(via, place=Place(folder, find_checkout(folder)), host="here", token=token)
            return Caller(remote if is_remote else world.dispatcher, session, name)

        yield agent


both_ways = pytest.mark.parametrize(
    "agent", ["local", pytest.param("remote", marks=pytest.mark.slow)], indirect=True
)


@pytest.fixture
async def landing(world):
    assert (await world.operator.set_config(name="tasks.land_into", value=TARGET))["ok"]
    await world.add("a", "b")


@pytest.fixture
def git_runs(monkeypatch):
    runs, real = [], commits.git
    monkeypatch.setattr(commits, "git", lambda *given, **more: runs.append(given) or real(*given, **more))
    return runs


async def queued(world):
    waiting = (await world.operator.landing_queue())["waiting"]
    return [(row["id"], row.get("branch"), row["commit"]) for row in waiting]


@both_ways
async def test_committed_work_joins_the_queue_and_uncommitted_work_is_refused(world, landing, main, agent):
    ann = agent("ann", tree := worktree(main, "login"))
    claim = await ann.claim_task(id="a")
    assert claim["branch_from"] == TARGET
    commit(tree, "login.py")
    (tree / "forgotten.py").write_text("")
    refused = await ann.end(claim["task"])
    assert (refused["error"], "inspect" in refused) == ("conflict", False)
    assert "forgotten.py. You still hold the task. Commit or remove" in refused["message"]
    head = commit(tree, "forgotten.py")
    assert (await ann.end(claim["task"]))["state"] == "landing"
    commit(tree, "later.py")
    assert (await ann.end(claim["task"]))["state"] == "landing"
    assert await queued(world) == [("a", "login", head)]


async def test_a_review_comes_first_and_approves_the_released_commit(world, landing, main, agent):
    await world.add("c", "d", review=True)
    ann = agent("ann", tree := worktree(main, "login"))
    idle = await ann.take(id="d")
    assert (await ann.end(idle))["state"] == "review"
    task, head = await ann.take(id="c"), commit(tree, "login.py")
    assert (await ann.end(task))["state"] == "review"
    commit(tree, "later.py")
    for one in (idle, task):
        await world.lead.review(target=one["id"], verdict="endorse", fence=one["fence"])
    assert await queued(world) == [("c", "login", head)]
    assert {"state": "done", "unchanged": True}.items() <= (await world.task("d")).items()


@pytest.mark.parametrize("has_target", [True, False])
async def test_a_release_with_no_new_commit_is_done_and_unchanged(world, landing, main, agent, has_target):
    if not has_target:
        git(main, "branch", "-D", TARGET)
    await agent("ann", main).do("a")
    assert {"state": "done", "unchanged": True}.items() <= (await world.task("a")).items()


@pytest.mark.parametrize("has_target", [True, False])
async def test_work_that_was_committed_before_the_claim_is_new(world, landing, main, agent, has_target):
    if not has_target:
        git(main, "branch", "-D", TARGET)
    head = commit(tree := worktree(main, "login"), "login.py")
    await agent("ann", tree).do("a")
    assert await queued(world) == [("a", "login", head)]


@both_ways
@pytest.mark.parametrize("name", [{"worktree": "../login"}, {"branch": "login"}, {"commit": "login"}])
async def test_an_agent_whose_server_is_elsewhere_must_name_its_work(world, landing, main, agent, name):
    ann = agent("ann", main)
    task, tree = await ann.take(id="a"), worktree(main, "login")
    (tree / "login.py").write_text("")
    assert f"unlanded work in the worktree {tree}" in (await ann.end(task))["message"]
    assert "uncommitted changes: login.py" in (await ann.end(task, git={"branch": "login"}))["message"]
    head = commit(tree, "login.py")
    # The person's commit is not the agent's work.
    commit(main, "NOTES")
    assert f"unlanded work in the worktree {tree}" in (await ann.end(task))["message"]
    assert (await ann.end(task, git=name))["state"] == "landing"
    assert await queued(world) == [("a", "login", head)]


async def test_a_branch_that_is_checked_out_nowhere_counts_too(world, landing, main, agent):
    ann = agent("ann", main)
    task = await ann.take(id="a")
    git(main, "switch", "-qc", "login")
    head = commit(main, "login.py")
    git(main, "switch", "-q", "main")
    assert "the branch login" in (await ann.end(task))["message"]
    await ann.end(task, git={"branch": "login"})
    assert await queued(world) == [("a", "login", head)]


async def test_the_runner_is_not_asked_where_its_command_worked(world, landing, main, agent):
    commit(worktree(main, "other"), "other.py")
    slot = agent("slot", main, "work")
    claim = await slot.claim_task(id="a")
    (main / "a.py").write_text("")
    assert "--worktree" in (await slot.end(claim["task"]))["message"]
    commit(main, "a.py")
    assert ("branch_from" in claim, (await slot.end(claim["task"]))["state"]) == (False, "landing")


async def test_a_retry_is_told_to_go_on_and_may_hand_in_the_same_commit(world, landing, main, agent):
    ann = agent("ann", tree := worktree(main, "login"))
    task, head = await ann.take(id="a"), commit(tree, "login.py")
    await ann.end(task)
    await (await Lander.start(world.lead)).fail(task, "check")
    claim = await ann.claim_task(id="a")
    assert claim["landing"].startswith("Go on from")
    await ann.end(claim["task"])
    assert await queued(world) == [("a", "login", head)]


async def test_the_work_of_others_is_no_reason_to_ask(world, landing, main, agent):
    await world.add("c")
    bob = agent("bob", busy := worktree(main, "busy"))
    await bob.take(id="b")
    commit(busy, "busy.py")
    cy = agent("cy", finished := worktree(main, "finished"))
    task = await cy.take(id="c")
    commit(finished, "finished.py")
    await cy.end(task)
    await agent("ann", main).do("a")
    assert await world.states() == {"a": "done", "b": "claimed", "c": "landing"}


@pytest.mark.parametrize(
    "name", [{"worktree": "../nowhere"}, {"worktree": ".."}, {"branch": "--all"}, {"commit": "f" * 40}]
)
async def test_a_wrong_name_is_refused_and_the_claim_stays(world, landing, main, agent, name):
    ann = agent("ann", main)
    assert (await ann.end(await ann.take(id="a"), git=name))["error"] == "invalid"
    assert (await world.task("a"))["state"] == "claimed"


async def test_a_caller_without_a_checkout_must_say_what_lands(world, landing):
    ann = world.agent("ann")
    task = await ann.take(id="a")
    refused = await ann.end(task)
    assert ("names no commit" in refused["message"], "inspect" in refused) == (True, False)
    assert (await ann.end(task, git={"unchanged": True}))["state"] == "done"
    assert (await world.task("a"))["unchanged"]
    assert (await ann.end(await ann.take(id="b"), git={"commit": "c" * 40}))["state"] == "landing"


async def test_unlanded_work_does_not_land_under_a_later_task(world, landing, main, agent):
    ann = agent("ann", tree := worktree(main, "work"))
    task, first = await ann.take(id="a"), commit(tree, "a.py")
    await ann.end(task)
    await world.lead.edit_task(id="a", state="cancelled")
    task = await ann.take(id="b")
    commit(tree, "b.py")
    remedy = (await ann.end(task))["message"].split("`")[1]
    assert remedy == f"git rebase --onto {TARGET} {first[:12]}"
    git(tree, *remedy.split()[1:])
    assert (await ann.end(task))["state"] == "landing"


async def test_work_for_a_remote_target_must_be_pushed(world, landing, main, agent, tmp_path):
    git(tmp_path, "init", "-q", "--bare", "hub")
    git(main, "remote", "add", "origin", tmp_path / "hub")
    git(main, "push", "-q", "origin", TARGET)
    await world.operator.set_config(name="tasks.land_into", value=f"origin/{TARGET}")
    ann = agent("ann", tree := worktree(main, "login"))
    task, head = await ann.take(id="a"), commit(tree, "login.py")
    git(tree, *(await ann.end(task))["message"].split("`")[1].split()[1:])
    await ann.end(task)
    assert await queued(world) == [("a", "login", head)]
    assert git(tmp_path / "hub", "rev-parse", "login") == head


@both_ways
async def test_a_command_of_the_runner_is_judged_by_the_worktree_of_its_branch(world, main, agent):
    await world.add("a")
    ann, tree = agent("ann", main), worktree(main, "started")
    task, base = await ann.take(id="a"), git(main, "rev-parse", "HEAD")
    await ann.start_branch(id="a", fence=task["fence"], target=TARGET, branch="started", base=base)
    (tree / "a.py").write_text("")
    for given in (None, {"unchanged": True}):
        assert "the runner commits and releases for you" in (await ann.end(task, git=given))["message"]
    head = commit(tree, "a.py")
    await ann.end(task)
    assert await queued(world) == [("a", "started", head)]


@both_ways
async def test_a_board_without_landing_runs_no_git(world, main, agent, git_runs):
    await world.add("a")
    await world.add("b", after=["a"])
    (main / "dirty").write_text("")
    ann = agent("ann", main)
    assert [await ann.do("a"), await ann.do("b")] == ["a", "b"]
    assert (git_runs, set((await world.states()).values())) == ([], {"done"})


@both_ways
@pytest.mark.parametrize("taken", [None, "merge", "cherry-pick", "squash"])
async def test_a_claim_says_when_a_prerequisite_is_missing(world, main, agent, taken):
    await world.add("a")
    await world.add("b", "c", after=["a"])
    ann = agent("ann", tree := worktree(main, "login"))
    task = await ann.take(id="a")
    commit(tree, "login.py", "one\n")
    head = commit(tree, "login.py", "one\ntwo\n")
    await ann.end(task)
    commit(main, "NOTES")
    if taken == "squash":
        git(main, "merge", "-q", "--squash", "login")
        git(main, "commit", "-qm", "squashed")
    elif taken:
        git(main, taken, "main..login" if taken == "cherry-pick" else "login")
    commit(main, "login.py", "rewritten\n")
    data = await agent("bob", main).claim_task(id="b")
    first_line = json.loads((await agent("cy", main).text("claim_task", id="c")).partition("\n")[0])
    assert data.get("missing_commits") == first_line.get("missing_commits")
    assert (f"a ({head[:12]})" in data.get("missing_commits", "")) == (taken is None)


async def test_a_prerequisite_from_another_clone_is_missing(world, main, agent):
    await world.add("a", "odd")
    await world.add("b", after=["a", "odd"])
    for task_id, given in (("a", "c" * 40), ("odd", "--output=x")):
        await world.lead.end(await world.lead.take(id=task_id), git={"commit": given})
    assert "a (cccccccccccc)" in (await agent("bob", main).claim_task(id="b"))["missing_commits"]
    assert git(main, "status", "--porcelain") == ""
