"""From a running 0.1.0 to the last commit, by the changelog's steps. Only `make test-upgrade` runs it."""

import asyncio
import json
import re
import shutil
import subprocess
import time
import tomllib
from contextlib import AsyncExitStack
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.compatibility.installed import Installation, Project, edit_hook_in, run, server_in
from tests.compatibility.test_kept_boards import without_new_fields
from tests.support.clients import http
from tests.support.processes import ROOT, next_line

RELEASE = "1daa9ce17b972117c70cb0424d14de39a0ca50cc"
HELD = "src/api.py"
# Too long for an event, so it is an artifact.
LONG_BODY = "The login is slow.\n" * 600
WHY = "A newer Tallyboard has upgraded this board"
DONE = {"outcome": "done", "digest": "Done."}


class Client(NamedTuple):
    servers: str
    hooks: str
    event: str
    edit: dict


WRITE = {"tool_name": "Write", "tool_input": {"file_path": HELD}}
PATCH = {"tool_name": "apply_patch", "tool_input": {"command": f"*** Update File: {HELD}"}}
IN_HOME = {
    "claude": Client("~/.claude.json", "~/.claude/settings.json", "PreToolUse", WRITE),
    "codex": Client("~/.codex/config.toml", "~/.codex/hooks.json", "PreToolUse", PATCH),
    "cursor": Client("~/.cursor/mcp.json", "~/.cursor/hooks.json", "preToolUse", WRITE),
    "gemini": Client(*["~/.gemini/settings.json"] * 2, "BeforeTool", WRITE | {"tool_name": "write_file"}),
    "copilot": Client(
        "~/.copilot/mcp-config.json",
        "~/.copilot/hooks/tallyboard.json",
        "preToolUse",
        {"toolName": "edit", "toolArgs": {"path": HELD}},
    ),
    "opencode": Client(
        "~/.config/opencode/opencode.json",
        "~/.config/opencode/plugins/tallyboard.js",
        "tool.execute.before",
        {"tool": "edit", "sessionID": "s", "args": {"filePath": HELD}},
    ),
}
IN_PROJECT = {"claude": Client(".mcp.json", ".claude/settings.json", "PreToolUse", WRITE)}


class Team(Project):
    """A repository with a board, its clients, and the processes of 0.1.0 that nobody has stopped."""

    def __init__(self, installation, folder, clients, scope, board=None):
        super().__init__(installation, folder, board)
        self.clients, self.scope = clients, scope

    def settings(self):
        """For each client, the command lines that it would now read."""

        def path(name):
            return self.folder / name.replace("~", str(self.home))

        return {
            name: (server_in(path(one.servers)), edit_hook_in(path(one.hooks), one.event))
            for name, one in self.clients.items()
        }

    async def serve(self, stack):
        process = await stack.enter_async_context(self.started("tallyboard", "serve", "--port", "0"))
        return await stack.enter_async_context(
            http(re.search(r"http://[\d.:]+", await next_line(process))[0])
        )

    async def post(self, web, grant, tool, **arguments):
        headers = {"Authorization": f"Bearer {self.tokens[grant]}"}
        return (await web.post(f"/v1/tools/{tool}", json=arguments, headers=headers)).json()

    async def before_edit(self, name, hook):
        client = self.clients[name]
        event = {"hook_event_name": client.event, "session_id": name, "cwd": str(self.folder), **client.edit}
        # Its plug-in runs in a Node that has not started the server, and an unknown agent is only warned.
        named = {"TALLYBOARD_AGENT": "eve"} if name == "opencode" else {}
        return await self.run(*hook, given=json.dumps(event), **named)

    async def commit(self, status, **env):
        author = ("-c", "user.name=a", "-c", "user.email=a@example.com")
        return await self.run("git", *author, "commit", "--message=Change", status=status, **env)

    async def start_work(self, stack):
        await self.run("git", "init", "--quiet")
        clients = [f"--client={name}" for name in self.clients]
        await self.cli("install", *clients, "--scope", self.scope, "--guard")
        self.old_settings = self.settings()
        (self.folder / HELD).parent.mkdir()
        (self.folder / HELD).write_text("pass\n")
        await self.run("git", "add", HELD)

        grants = {"lead": ["planner"], "api": ["worker", "--topic", "api.**"], "gone": ["worker"]}
        self.tokens = {
            name: (await self.cli("grant", name, "--role", *role)).strip() for name, role in grants.items()
        }
        await self.cli("revoke", "gone")
        await self.cli("policy", "enable", "budgets")
        await self.cli("config", "budgets.cents", '{"api.**": 500}')

        self.old_server = await self.serve(stack)
        self.old_agent = await stack.enter_async_context(self.agent(self.old_settings["claude"][0]))

        async def call(grant, tool, **arguments):
            reply = await self.post(self.old_server, grant, tool, **arguments)
            assert reply["ok"], reply
            return reply

        tasks = [
            {"id": "api", "title": "Write the API", "topic": "api", "paths": [HELD]},
            {"id": "docs", "title": "Describe it", "after": ["api"]},
            {"id": "db", "title": "Make the tables", "topic": "db"},
        ]
        await call("lead", "add_tasks", tasks=tasks)
        await call("lead", "update_state", uri="api/finding/login", digest="It is slow.", body=LONG_BODY)
        claim = await call("api", "claim_task", agent="ann", id="api", ttl_s=3600, progress="Half done.")
        await call("api", "spend", agent="ann", id="api", cents=300)
        await call("lead", "say", to=["ann"], body="Mind the login.")
        self.fences = {
            "api": claim["task"]["fence"],
            "db": (await self.old_agent.claim_task(agent="bob", id="db", ttl_s=3600))["task"]["fence"],
        }

    async def look_with_the_old_version(self):
        self.state, self.export = json.loads(await self.cli("state")), await self.cli("export")

    async def opens_whole(self):
        # The old processes go on until a new one has opened the board, and hooks must not stop their agents.
        await self.before_edit("claude", self.old_settings["claude"][1])
        assert without_new_fields(json.loads(await self.cli("state")), self.state) == self.state
        assert await self.cli("export") == self.export
        await self.cli("verify", "--deep")

    async def old_processes_stop_writing(self):
        before, late = await self.cli("export"), [{"title": "Too late"}]
        for reply in (
            await self.post(self.old_server, "lead", "add_tasks", tasks=late),
            await self.old_agent.add_tasks(agent="bob", tasks=late),
            await self.old_agent.release_task(agent="bob", id="db", fence=self.fences["db"], **DONE),
        ):
            assert (reply["error"], WHY in reply["message"]) == ("unavailable", True), reply
            assert "restart this process" in reply["message"]
        assert await self.cli("export") == before

    async def clients_work(self, settings):
        for name, (server, hook) in settings.items():
            async with self.agent(server) as agent:
                assert (await agent.claim_task(agent=f"{name}-1", id="api"))["error"] == "held", name
                answer = await self.before_edit(name, hook)
                assert re.search(r"(?s)deny.*\bann\b", answer), f"{name}: {answer}"
        assert re.search(r"\bann\b", await self.commit(1, TALLYBOARD_AGENT="bob"))

    async def tokens_claims_and_plug_in_hold(self, stack):
        web = await self.serve(stack)

        async def ann(tool, **arguments):
            return await self.post(web, "api", tool, agent="ann", **arguments)

        assert (await self.post(web, "gone", "join"))["error"] == "forbidden"
        assert (await ann("claim_task", topic="db"))["error"] == "forbidden"
        read = await ann("get_state", uris=["api/finding/login"], mode="full", budget_tokens=20_000)
        assert read["entries"][0]["body"] == LONG_BODY
        assert "Mind the login." in json.dumps(await ann("read_mail"))

        assert (await ann("spend", id="api", cents=200))["spent_cents"] == 500
        more = await self.post(web, "lead", "add_tasks", tasks=[{"title": "More", "topic": "api"}])
        assert "has spent its budget" in more["message"]

        await self.commit(0, TALLYBOARD_AGENT="ann", TALLYBOARD_TOKEN=self.tokens["api"])
        assert (await ann("release_task", id="api", fence=self.fences["api"], **DONE))["state"] == "done"
        async with self.agent(self.settings()["claude"][0]) as agent:
            done = await agent.release_task(agent="bob", id="db", fence=self.fences["db"], **DONE)
            assert done["state"] == "done", done
            assert (await agent.claim_task(agent="bob"))["task"]["id"] == "docs"
        await self.cli("verify", "--deep")


@pytest.fixture
def history():
    if subprocess.run(["git", "cat-file", "-e", RELEASE], cwd=ROOT, capture_output=True).returncode:
        pytest.fail(
            f"This clone lacks the commit {RELEASE}, which is release 0.1.0. "
            "If it is shallow, run `git fetch --unshallow`.",
            pytrace=False,
        )


@pytest.mark.timeout(1200)
async def test_a_running_installation_of_the_first_release_is_upgraded_in_place(
    history, postgres_server, tmp_path
):
    user, began = Installation(tmp_path), time.monotonic()
    teams = (
        Team(user, tmp_path / "on-sqlite", IN_HOME, "user"),
        Team(user, tmp_path / "on-postgres", IN_PROJECT, "project", f"{postgres_server.url}?board=team"),
    )

    def tell(what):
        print(f"\n{time.monotonic() - began:4.0f} s  {what}", end="", flush=True)

    async def each(step):
        async with asyncio.TaskGroup() as group:
            for team in teams:
                group.create_task(step(team))

    async def version():
        return (await teams[0].cli("--version")).split()[-1]

    tell("Installing 0.1.0 and its example plug-in")
    await user.create()
    await user.install(RELEASE)
    examples = shutil.copytree(user.source / "examples", tmp_path / "examples")
    await user.pip(examples / "plugin")
    assert await version() == "0.1.0"

    async with AsyncExitStack() as old:
        tell("Setting up boards and clients, and claiming tasks")
        await each(lambda team: team.start_work(old))
        await each(Team.look_with_the_old_version)
        tell("Upgrading under the running processes")
        await user.install((await run("git", "rev-parse", "HEAD", cwd=ROOT)).strip(), "--upgrade")
        assert (
            await version() == tomllib.loads(Path(ROOT, "pyproject.toml").read_text())["project"]["version"]
        )
        tell("The boards open whole, and the old processes stop writing")
        await each(Team.opens_whole)
        await each(Team.old_processes_stop_writing)

    tell("The clients' old settings, hooks and guard work")
    await each(lambda team: team.clients_work(team.old_settings))
    assert "out of date" in await teams[0].cli("doctor")

    tell("So do those that `update --refresh` writes")
    await teams[0].cli("update", "--refresh")
    for team in teams:
        assert team.settings() != team.old_settings
        assert "out of date" not in await team.cli("doctor")
    await each(lambda team: team.clients_work(team.settings()))
    # A client that has not been restarted runs its old hook through the new launcher.
    await each(lambda team: team.clients_work({"claude": team.old_settings["claude"]}))

    tell("The tokens, the claims and the plug-in hold")
    async with AsyncExitStack() as new:
        await each(lambda team: team.tokens_claims_and_plug_in_hold(new))

    tell("The demo of 0.1.0 runs")
    assert "Every check passed" in await teams[0].run("python", examples / "demo/run.py", examples)
    tell("Done ")
