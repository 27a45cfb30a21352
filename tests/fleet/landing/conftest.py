"""A real repository and board, with tasks that are put in the queue as a runner would."""

import asyncio
import json
from contextlib import asynccontextmanager
from functools import partial

import pytest
from anyio.from_thread import start_blocking_portal

from tallyboard.board.connect import connect
from tallyboard.board.protocol.session import local_session
from tallyboard.board.workspace.git import find_checkout
from tallyboard.board.workspace.locate import Place
from tallyboard.fleet.commands import watchdog
from tallyboard.fleet.config import Config
from tallyboard.fleet.duty import Context
from tallyboard.fleet.landing import lander
from tallyboard.fleet.landing.target import DEFAULT, Target
from tests.support.projects import git, put, repository


class Project:
    def __init__(self, folder, cli=None, calling=None):
        self.folder, self.cli, self.calling = folder, cli, calling
        self.outside = folder.parent
        self.said = []

    def call(self, tool, agent="lead", **arguments):
        session = local_session("cli", Place(self.folder, find_checkout(self.folder)), None, agent=agent)
        return self.calling(session, tool, arguments)

    def git(self, *arguments):
        return git(*arguments, cwd=self.folder).stdout.strip()

    def commit(self, files, message="Mine"):
        """As the person, in their checkout. None deletes a file."""
        for name, text in files.items():
            put(self.folder / name, text) if text is not None else (self.folder / name).unlink()
        self.git("add", "--all", "--", *files)
        self.git("commit", "-q", "-m", message)
        return self.git("rev-parse", "HEAD")

    def target(self, **options):
        return Target(find_checkout(self.folder), Config(**options))

    def tip(self, **options):
        return asyncio.run(self.target(**options).tip())

    def submit(self, task_id, files, title=None, start=None, **options):
        """Gives the task's commit."""
        target, branch, tree = self.target(**options), f"tallyboard/task/{task_id}", self.outside / "agent"
        base = start or asyncio.run(target.tip())
        self.call("add_tasks", tasks=[{"id": task_id, "title": title or f"Do {task_id}"}])
        fence = self.call("claim_task", "ann", id=task_id)["task"]["fence"]
        self.call(
            "start_branch", "ann", id=task_id, fence=fence, target=target.name, branch=branch, base=base
        )
        self.git("worktree", "add", "-q", "-b", branch, tree, base)
        commit = Project(tree).commit(files, f"Work on {task_id}")
        self.git("worktree", "remove", tree)
        asyncio.run(target.publish(branch))
        where = {"commit": commit, "branch": branch}
        self.call("release_task", "ann", id=task_id, fence=fence, outcome="done", digest="ok", git=where)
        return commit

    def land(self, *options, exits=0):
        result = self.cli.run("land", "--json", *options)
        assert result.exit_code == exits, result.output
        return json.loads(result.stdout)

    def states(self):
        return {task["id"]: task["state"] for task in self.cli.json("task", "list")["tasks"]}

    def files(self, ref=DEFAULT):
        return {
            name: self.git("show", f"{ref}:{name}")
            for name in self.git("ls-tree", "-r", "--name-only", ref).split()
        }

    def landed(self, ref=DEFAULT):
        return self.git("log", "--reverse", "--format=%(trailers:key=Tallyboard-Task,valueonly)", ref).split()

    def counted(self, check):
        """The same check, which notes each commit that it runs on."""
        return f"git rev-parse HEAD >> {self.outside}/runs; {check}"

    def runs(self):
        return (self.outside / "runs").read_text().split()

    def say(self, text):
        self.said.append(text)

    @asynccontextmanager
    async def lander(self, now=lambda: 0, **options):
        place = Place(self.folder, find_checkout(self.folder))
        async with connect(None, place, clock=self.cli.clock) as board:
            session = local_session("work", place, None)
            context = Context(board, lambda: session, Config(**options), place, self, only_lands=True)
            with lander.opened(context, now) as opened, watchdog.running(1):
                yield opened


@pytest.fixture
def project(bare_cli, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.chdir(repository(tmp_path / "project"))
    bare_cli("init", "--name", "demo")
    place = Place.here()
    # Kept open, since opening it is most of what a call costs.
    opening = connect(None, place, clock=bare_cli.clock)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(opening) as board:

        async def call(session, tool, arguments):
            answer = await board.call(session, tool, arguments)
            assert answer.refusal is None
            return await answer.data()

        made = Project(place.folder, bare_cli, partial(portal.call, call))
        made.commit({"base": "one\n"})
        yield made


@pytest.fixture
def clones(project, monkeypatch):
    """The project and a second clone, which share a bare remote and the board."""
    project.git("clone", "-q", "--bare", ".", "../remote.git")
    project.git("remote", "add", "origin", project.outside / "remote.git")
    project.git("clone", "-q", "../remote.git", "../other")
    monkeypatch.setenv("TALLYBOARD_BOARD", str(project.folder / ".git" / "tallyboard"))
    return (
        project,
        Project(project.outside / "other", project.cli, project.calling),
        Project(project.outside / "remote.git"),
    )
