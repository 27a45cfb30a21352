"""The Python API."""

import os
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from functools import partial
from typing import Any, Literal, Self, TypeVar, cast

from tallyboard.board.connect import connect
from tallyboard.board.protocol import replies
from tallyboard.board.protocol.gateway import Gateway
from tallyboard.board.protocol.session import Session, local_session
from tallyboard.board.workspace.locate import Place
from tallyboard.kernel import Refusal
from tallyboard.projections.entries.events import Relation

R = TypeVar("R", bound=replies.Reply)


class Board:
    """A board, opened with `async with`. Any number of tasks may share one, and their writes commit together.

    The tools are its methods. Each returns its reply, or raises `Refusal`, also for the ordinary
    results such as `none_ready` and `stale_claim`.

    `location` is a folder, a PostgreSQL URL or a server's URL.
    It, `agent` and `token` default to TALLYBOARD_BOARD, TALLYBOARD_AGENT and TALLYBOARD_TOKEN.
    `operator` gives the rights of the command line. `clock` gives Unix milliseconds, for tests.
    """

    def __init__(
        self,
        location: str | os.PathLike[str] | None = None,
        *,
        agent: str | None = None,
        token: str | None = None,
        create: bool = False,
        operator: bool = False,
        clock: Callable[[], int] | None = None,
    ) -> None:
        place = Place.here()
        self._session: Session = local_session(
            "python", place, location, agent=agent, token=token, operator=operator
        )
        self._opening = partial(
            connect,
            location,
            place,
            create="always" if create else "never",
            founder=self._session.founder(),
            clock=clock,
        )
        self._stack = AsyncExitStack()
        self._dispatcher: Gateway | None = None

    async def __aenter__(self) -> Self:
        self._dispatcher = await self._stack.enter_async_context(self._opening())
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._dispatcher = None
        await self._stack.aclose()

    async def call(self, tool: str, arguments: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Any operation by name, a plug-in's too. A refusal is returned, as over HTTP."""
        return await (await self._open().call(self._session, tool, dict(arguments or {}))).data()

    async def join(
        self, *, budget_tokens: int | None = None, page: str | None = None, agent: str | None = None
    ) -> replies.Joined:
        return await self._ask("join", replies.Joined, locals())

    async def status(
        self,
        *,
        view: str | None = None,
        id: str | None = None,
        state: str | None = None,
        topic: str | None = None,
        path: str | None = None,
        since: str | None = None,
        budget_tokens: int | None = None,
        page: str | None = None,
        agent: str | None = None,
    ) -> replies.Status:
        return await self._ask("status", replies.Status, locals())

    async def wait(
        self,
        until: Sequence[str] | None = None,
        *,
        ids: Sequence[str] | None = None,
        topic: str | None = None,
        cursor: str | None = None,
        timeout_s: float | None = None,
        budget_tokens: int | None = None,
        page: str | None = None,
        agent: str | None = None,
    ) -> replies.Waited:
        return await self._ask("wait", replies.Waited, locals())

    async def add_tasks(
        self, tasks: Sequence[replies.NewTask], *, key: str | None = None, agent: str | None = None
    ) -> replies.Added:
        return await self._ask("add_tasks", replies.Added, locals())

    async def edit_task(
        self,
        id: str,
        *,
        title: str | None = None,
        body: str | None = None,
        priority: int | None = None,
        after: Sequence[str] | None = None,
        assignee: str | None = None,
        labels: Sequence[str] | None = None,
        paths: Sequence[str] | None = None,
        state: Literal["cancelled", "open"] | None = None,
        key: str | None = None,
        agent: str | None = None,
    ) -> replies.Changed:
        return await self._ask("edit_task", replies.Changed, locals())

    async def claim_task(
        self,
        id: str | None = None,
        *,
        topic: str | None = None,
        labels: Sequence[str] | None = None,
        ttl_s: float | None = None,
        wait_s: float | None = None,
        progress: str | None = None,
        git: Mapping[str, str] | None = None,
        budget_tokens: int | None = None,
        key: str | None = None,
        agent: str | None = None,
    ) -> replies.Claimed:
        return await self._ask("claim_task", replies.Claimed, locals())

    async def release_task(
        self,
        id: str,
        fence: int,
        outcome: Literal["done", "failed", "returned", "blocked"],
        digest: str,
        *,
        results: Sequence[str] | None = None,
        git: Mapping[str, str] | None = None,
        key: str | None = None,
        agent: str | None = None,
    ) -> replies.Changed:
        return await self._ask("release_task", replies.Changed, locals())

    async def update_state(
        self,
        uri: str,
        digest: str | None = None,
        body: str | Mapping[str, Any] | Sequence[Any] | None = None,
        *,
        source_path: str | os.PathLike[str] | None = None,
        append: bool | None = None,
        expect_version: int | None = None,
        sources: Sequence[str] | None = None,
        key: str | None = None,
        agent: str | None = None,
    ) -> replies.Written:
        source_path = source_path and os.fspath(source_path)
        return await self._ask("update_state", replies.Written, locals())

    async def get_state(
        self,
        uris: str | Sequence[str],
        mode: Literal["ref", "digest", "fields", "table", "full"] | None = None,
        *,
        fields: Sequence[str] | None = None,
        find: str | None = None,
        budget_tokens: int | None = None,
        page: str | None = None,
        agent: str | None = None,
    ) -> replies.Entries:
        return await self._ask("get_state", replies.Entries, locals())

    async def list_keys(
        self,
        topic: str | None = None,
        kind: str | None = None,
        *,
        mode: Literal["ref", "digest", "table"] | None = None,
        hidden: bool | None = None,
        budget_tokens: int | None = None,
        page: str | None = None,
        agent: str | None = None,
    ) -> replies.Entries:
        return await self._ask("list_keys", replies.Entries, locals())

    async def search_keys(
        self,
        q: str,
        *,
        topic: str | None = None,
        budget_tokens: int | None = None,
        page: str | None = None,
        agent: str | None = None,
    ) -> replies.Found:
        return await self._ask("search_keys", replies.Found, locals())

    async def link_state(
        self,
        src: str,
        rel: Relation,
        dst: str | Sequence[str],
        *,
        key: str | None = None,
        agent: str | None = None,
    ) -> replies.Linked:
        return await self._ask("link_state", replies.Linked, locals())

    async def claim_paths(
        self,
        paths: str | Sequence[str],
        *,
        shared: bool | None = None,
        reason: str | None = None,
        ttl_s: float | None = None,
        wait_s: float | None = None,
        git: Mapping[str, str] | None = None,
        key: str | None = None,
        agent: str | None = None,
    ) -> replies.PathsClaimed:
        return await self._ask("claim_paths", replies.PathsClaimed, locals())

    async def release_paths(
        self, paths: str | Sequence[str] | None = None, *, key: str | None = None, agent: str | None = None
    ) -> replies.PathsReleased:
        return await self._ask("release_paths", replies.PathsReleased, locals())

    async def say(
        self,
        body: str,
        *,
        to: str | Sequence[str] | None = None,
        cc: str | Sequence[str] | None = None,
        bcc: str | Sequence[str] | None = None,
        subject: str | None = None,
        thread: str | None = None,
        reply_to: str | None = None,
        need_ack: bool | None = None,
        charter: str | None = None,
        turns: int | None = None,
        off_topic: str | None = None,
        close: bool | None = None,
        key: str | None = None,
        agent: str | None = None,
    ) -> replies.Said:
        return await self._ask("say", replies.Said, locals())

    async def read_mail(
        self,
        thread: str | None = None,
        *,
        budget_tokens: int | None = None,
        page: str | None = None,
        agent: str | None = None,
    ) -> replies.Mail:
        return await self._ask("read_mail", replies.Mail, locals())

    async def ack_mail(
        self,
        ids: str | Sequence[str],
        mark: Literal["acknowledged", "read"] | None = None,
        *,
        key: str | None = None,
        agent: str | None = None,
    ) -> replies.Reply:
        return await self._ask("ack_mail", replies.Reply, locals())

    async def review(
        self,
        target: str,
        verdict: Literal["endorse", "contest", "withdraw"],
        reason: str | None = None,
        *,
        evidence: Sequence[str] | None = None,
        fence: int | None = None,
        key: str | None = None,
        agent: str | None = None,
    ) -> replies.Reviewed:
        return await self._ask("review", replies.Reviewed, locals())

    async def events(
        self,
        after: str | None = None,
        *,
        types: Sequence[str] | None = None,
        topic: str | None = None,
        limit: int | None = None,
        agent: str | None = None,
    ) -> replies.Events:
        """One page of the journal, as far as the caller may see it."""
        return await self._ask("events", replies.Events, locals())

    def watch(
        self,
        after: str | None = None,
        *,
        types: Sequence[str] | None = None,
        topic: str | None = None,
        agent: str | None = None,
    ) -> AsyncGenerator[replies.Event, None]:
        """Each event that would wake the caller, from `after` or from the first step of the iteration."""
        wanted = {"after": after, "types": types, "topic": topic, "agent": agent}
        return self._open().follow(self._session, wanted, waking=True)

    def _open(self) -> Gateway:
        if self._dispatcher is None:
            raise Refusal(
                "unavailable", "This board is not open. Use it inside `async with Board() as board:`."
            )
        return self._dispatcher

    async def _ask(self, tool: str, shape: type[R], given: dict[str, Any]) -> R:
        arguments = {name: value for name, value in given.items() if value is not None and name != "self"}
        answer = await self._open().call(self._session, tool, arguments)
        reply = await answer.data()
        if answer.refusal is not None:
            details = {name: value for name, value in reply.items() if name not in ("ok", "error", "message")}
            raise answer.refusal.replace(details=details)
        return cast(R, reply)
