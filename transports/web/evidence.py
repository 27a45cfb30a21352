"""The routes that show what is on the server's machine and not on the board: a diff, and running output."""

import asyncio
import shlex
from collections.abc import Callable
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import Field
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from tallyboard.board.dispatch.dispatcher import Dispatcher
from tallyboard.board.operations.page.review import own_commits
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import Arguments
from tallyboard.board.protocol.request import decode
from tallyboard.board.workspace.git import Checkout, find_checkout
from tallyboard.fleet.evidence import diff, output
from tallyboard.fleet.evidence.change import Work
from tallyboard.kernel import Context, Refusal
from tallyboard.policies import access
from tallyboard.policies.landing import files
from tallyboard.policies.tasks import lookup
from tallyboard.projections.landing import queries as landing
from tallyboard.projections.paths import keys
from tallyboard.projections.tasks import queries as tasks
from tallyboard.transports.http.middleware import SESSION
from tallyboard.transports.http.requests import body, while_connected
from tallyboard.transports.http.responses import respond

T = TypeVar("T")

_DIFFS_AT_ONCE = 2
_CLAIMS_OF_AN_ATTEMPT = 20
_SHARED = "This server is shared, so it reads no files of its machine."


class _OfTask(Arguments):
    id: values.Id


class _OfWork(_OfTask):
    claim: values.Position
    file: Annotated[str, Field(max_length=40_000)] | None = None


def _work(ctx: Context, asked: _OfWork) -> Work:
    task = lookup.visible(ctx, asked.id)
    one, attempt = (
        landing.branch(ctx.view, task.id, asked.claim),
        tasks.attempt(ctx.view, task.id, asked.claim),
    )
    if one and one.task_commit:
        return Work(one.task_commit, one.base, one.target, one.merge_commit)
    if commits := own_commits(ctx, attempt) if attempt and not one else None:
        return Work(commits[1], commits[0])
    raise Refusal("not_found", f"That attempt at {task.id} handed in no commit.")


def _outside(ctx: Context, task_id: str, found: diff.Diff) -> list[str]:
    changed = [one["path"] for one in found["files"]]
    return files.outside(keys.rule(ctx.view), lookup.visible(ctx, task_id).paths, changed)


def _running(ctx: Context, task_id: str) -> tuple[str, list[int]]:
    """A runner that takes up its expired claim goes on writing under the first fence."""
    access.require(ctx, "operate", "Following a task's output")
    task = lookup.visible(ctx, task_id)
    attempts = tasks.attempts(ctx.view, task.id, _CLAIMS_OF_AN_ATTEMPT) if task.state == "claimed" else []
    resumed = takewhile(
        lambda one: one.agent == task.holder and one.outcome in (None, "expired", "lapsed"), attempts
    )
    return task.holder or "", [one.fence for one in resumed]


def _absent(why: str, **more: Any) -> Response:
    """No fault of the caller's, so no refusal."""
    return respond({"ok": True, "absent": why, **more})


class Evidence:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._turns = asyncio.Semaphore(_DIFFS_AT_ONCE)
        self.routes = [
            Route("/page/diff", self._diff, methods=["POST"]),
            Route("/page/output", self._output, methods=["POST"]),
        ]

    async def _read(self, request: Request, query: Callable[[Context], T]) -> T:
        return await self._dispatcher.kernel.read(query, request.scope[SESSION].authenticate, catch_up=True)

    def _checkout(self) -> Checkout | None:
        """That which holds the board, wherever the server was started."""
        location = self._dispatcher.location
        own = None if "://" in location else find_checkout(Path(location))
        is_home = own and Path(location).parent == own.common_dir
        return own if is_home else self._dispatcher.place.checkout

    async def _diff(self, request: Request) -> Response:
        asked = _OfWork.parse(decode(await body(request)))
        return await while_connected(request, self._compare(request, asked))

    async def _compare(self, request: Request, asked: _OfWork) -> Response:
        work, operates = await self._read(
            request, lambda ctx: (_work(ctx, asked), access.may(ctx, "operate"))
        )
        span = f"{work.target or work.base}...{work.commit}"
        span = f"{work.merge_commit}~..{work.merge_commit}" if work.merge_commit else span
        command = shlex.join(["git", "diff", span])
        if self._dispatcher.place.is_remote:
            return _absent(_SHARED, command=command)
        # An agent can hand in any commit, so with a diff a grant could read all of the history.
        if not operates:
            return _absent("Only an operator may read the repository's history.", command=command)
        if (checkout := self._checkout()) is None:
            return _absent("The server was not started in a git repository.", command=command)
        try:
            async with self._turns:
                found = await diff.read(checkout, work, asked.file)
        except Refusal as refusal:
            return _absent(refusal.message, command=command)
        outside = await self._read(request, lambda ctx: _outside(ctx, asked.id, found))
        return respond({"ok": True, **found, "outside_paths": outside})

    async def _output(self, request: Request) -> Response:
        asked = _OfTask.parse(decode(await body(request)))
        agent, fences = await self._read(request, lambda ctx: _running(ctx, asked.id))
        if self._dispatcher.place.is_remote:
            return _absent(_SHARED)
        if not fences:
            return _absent("It is not running.")
        # A runner files its output under the name by which it knows the board.
        port = request.scope["server"][1]
        boards = [self._dispatcher.location, f"http://127.0.0.1:{port}", f"http://localhost:{port}"]
        if streams := await asyncio.to_thread(output.read, boards, agent, fences):
            return respond({"ok": True, "streams": streams})
        return _absent("No `tallyboard work` on the server's account has started a command for it.")
