"""The Python API."""

import asyncio
import os
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from functools import partial
from typing import Any, Literal, Required, Self, TypeVar, cast

from typing_extensions import TypedDict

from tallyboard.board.background import Background
from tallyboard.board.concurrency import to_the_end
from tallyboard.board.connect import connect
from tallyboard.board.dispatch.dispatcher import Dispatcher
from tallyboard.board.operations.entries.replies import EntriesReply, LinkReply, SearchReply, UpdateReply
from tallyboard.board.operations.mail.replies import MailReply, SayReply
from tallyboard.board.operations.replies import (
    ClaimPathsReply,
    EventRow,
    EventsReply,
    JoinReply,
    ReleasePathsReply,
    ReviewReply,
    StatusReply,
    WaitReply,
)
from tallyboard.board.operations.spend.replies import ReportUsageReply, Usage
from tallyboard.board.operations.tasks.replies import (
    AddTasksReply,
    ClaimTaskReply,
    ReleaseTaskReply,
    TaskStateReply,
)
from tallyboard.board.protocol.gateway import Gateway
from tallyboard.board.protocol.replies import BaseReply
from tallyboard.board.protocol.session import Session, local_session
from tallyboard.board.worker.claim import Claim
from tallyboard.board.worker.claims import TTL_S, Claims, Options, close_all
from tallyboard.board.worker.loop import HALT_AFTER, Loop, Returned
from tallyboard.board.workspace.locate import Place
from tallyboard.kernel import Refusal
from tallyboard.projections.entries.events import Relation

R = TypeVar("R", bound=BaseReply)


class NewTask(TypedDict, total=False):
    title: Required[str]
    id: str
    body: str
    topic: str
    priority: int
    after: list[str]
    parent: str
    assignee: str
    labels: list[str]
    paths: list[str]
    inputs: list[str]
    review: bool
    max_attempts: int
    delay_s: float
    gates: list[str]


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
        # A second hold on the board, so that claims are renewed while the caller's loop is blocked.
        self._background: Background[Gateway] | None = None
        self._at_work: dict[str, Claims] = {}

    async def __aenter__(self) -> Self:
        self._dispatcher = await self._stack.enter_async_context(self._opening())
        if isinstance(self._dispatcher, Dispatcher):
            self._dispatcher.kernel.writer.syncs_on_loop = True
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._dispatcher = None
        async with self._stack:
            if self._at_work or self._background:
                await to_the_end(self._stop_working())

    async def call(self, tool: str, arguments: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Any operation by name, a plug-in's too. A refusal is returned, as over HTTP."""
        return await (await self._open().call(self._session, tool, dict(arguments or {}))).data()

    async def join(
        self, *, budget_tokens: int | None = None, page: str | None = None, agent: str | None = None
    ) -> JoinReply:
        return await self._call("join", JoinReply, budget_tokens=budget_tokens, page=page, agent=agent)

    async def status(
        self,
        *,
        view: str | None = None,
        id: str | None = None,
        state: str | None = None,
        topic: str | None = None,
        labels: Sequence[str] | None = None,
        path: str | None = None,
        holder: str | None = None,
        since: str | None = None,
        budget_tokens: int | None = None,
        page: str | None = None,
        agent: str | None = None,
    ) -> StatusReply:
        return await self._call(
            "status",
            StatusReply,
            view=view,
            id=id,
            state=state,
            topic=topic,
            labels=labels,
            path=path,
            holder=holder,
            since=since,
            budget_tokens=budget_tokens,
            page=page,
            agent=agent,
        )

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
    ) -> WaitReply:
        return await self._call(
            "wait",
            WaitReply,
            until=until,
            ids=ids,
            topic=topic,
            cursor=cursor,
            timeout_s=timeout_s,
            budget_tokens=budget_tokens,
            page=page,
            agent=agent,
        )

    async def add_tasks(
        self, tasks: Sequence[NewTask], *, key: str | None = None, agent: str | None = None
    ) -> AddTasksReply:
        return await self._call("add_tasks", AddTasksReply, tasks=tasks, key=key, agent=agent)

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
        gates: Sequence[str] | None = None,
        parent: str | None = None,
        inputs: Sequence[str] | None = None,
        review: bool | None = None,
        max_attempts: int | None = None,
        delay_s: float | None = None,
        topic: str | None = None,
        note: str | None = None,
        state: Literal["cancelled", "open"] | None = None,
        if_state: str | None = None,
        unchanged_since: str | None = None,
        key: str | None = None,
        agent: str | None = None,
    ) -> TaskStateReply:
        return await self._call(
            "edit_task",
            TaskStateReply,
            id=id,
            title=title,
            body=body,
            priority=priority,
            after=after,
            assignee=assignee,
            labels=labels,
            paths=paths,
            gates=gates,
            parent=parent,
            inputs=inputs,
            review=review,
            max_attempts=max_attempts,
            delay_s=delay_s,
            topic=topic,
            note=note,
            state=state,
            if_state=if_state,
            unchanged_since=unchanged_since,
            key=key,
            agent=agent,
        )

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
    ) -> ClaimTaskReply:
        return await self._call(
            "claim_task",
            ClaimTaskReply,
            id=id,
            topic=topic,
            labels=labels,
            ttl_s=ttl_s,
            wait_s=wait_s,
            progress=progress,
            git=git,
            budget_tokens=budget_tokens,
            key=key,
            agent=agent,
        )

    async def release_task(
        self,
        id: str,
        fence: int,
        outcome: Literal["done", "failed", "returned", "blocked"],
        digest: str,
        *,
        results: Sequence[str] | None = None,
        body: str | Mapping[str, Any] | Sequence[Any] | None = None,
        next: bool | None = None,
        delay_s: float | None = None,
        interrupted: bool | None = None,
        git: Mapping[str, str] | None = None,
        budget_tokens: int | None = None,
        key: str | None = None,
        agent: str | None = None,
    ) -> ReleaseTaskReply:
        return await self._call(
            "release_task",
            ReleaseTaskReply,
            id=id,
            fence=fence,
            outcome=outcome,
            digest=digest,
            results=results,
            body=body,
            next=next,
            delay_s=delay_s,
            interrupted=interrupted,
            git=git,
            budget_tokens=budget_tokens,
            key=key,
            agent=agent,
        )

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
    ) -> UpdateReply:
        source_path = source_path and os.fspath(source_path)
        return await self._call(
            "update_state",
            UpdateReply,
            uri=uri,
            digest=digest,
            body=body,
            source_path=source_path,
            append=append,
            expect_version=expect_version,
            sources=sources,
            key=key,
            agent=agent,
        )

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
    ) -> EntriesReply:
        return await self._call(
            "get_state",
            EntriesReply,
            uris=uris,
            mode=mode,
            fields=fields,
            find=find,
            budget_tokens=budget_tokens,
            page=page,
            agent=agent,
        )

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
    ) -> EntriesReply:
        return await self._call(
            "list_keys",
            EntriesReply,
            topic=topic,
            kind=kind,
            mode=mode,
            hidden=hidden,
            budget_tokens=budget_tokens,
            page=page,
            agent=agent,
        )

    async def search_keys(
        self,
        q: str,
        *,
        topic: str | None = None,
        only: Literal["entries", "tasks"] | None = None,
        kind: str | None = None,
        hidden: bool | None = None,
        budget_tokens: int | None = None,
        page: str | None = None,
        agent: str | None = None,
    ) -> SearchReply:
        return await self._call(
            "search_keys",
            SearchReply,
            q=q,
            topic=topic,
            only=only,
            kind=kind,
            hidden=hidden,
            budget_tokens=budget_tokens,
            page=page,
            agent=agent,
        )

    async def link_state(
        self,
        src: str,
        rel: Relation,
        dst: str | Sequence[str],
        *,
        key: str | None = None,
        agent: str | None = None,
    ) -> LinkReply:
        return await self._call("link_state", LinkReply, src=src, rel=rel, dst=dst, key=key, agent=agent)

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
    ) -> ClaimPathsReply:
        return await self._call(
            "claim_paths",
            ClaimPathsReply,
            paths=paths,
            shared=shared,
            reason=reason,
            ttl_s=ttl_s,
            wait_s=wait_s,
            git=git,
            key=key,
            agent=agent,
        )

    async def release_paths(
        self, paths: str | Sequence[str] | None = None, *, key: str | None = None, agent: str | None = None
    ) -> ReleasePathsReply:
        return await self._call("release_paths", ReleasePathsReply, paths=paths, key=key, agent=agent)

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
        ack: str | Sequence[str] | None = None,
        key: str | None = None,
        agent: str | None = None,
    ) -> SayReply:
        return await self._call(
            "say",
            SayReply,
            body=body,
            to=to,
            cc=cc,
            bcc=bcc,
            subject=subject,
            thread=thread,
            reply_to=reply_to,
            need_ack=need_ack,
            charter=charter,
            turns=turns,
            off_topic=off_topic,
            close=close,
            ack=ack,
            key=key,
            agent=agent,
        )

    async def read_mail(
        self,
        thread: str | None = None,
        *,
        budget_tokens: int | None = None,
        page: str | None = None,
        agent: str | None = None,
    ) -> MailReply:
        return await self._call(
            "read_mail", MailReply, thread=thread, budget_tokens=budget_tokens, page=page, agent=agent
        )

    async def ack_mail(
        self,
        ids: str | Sequence[str],
        mark: Literal["acknowledged", "read"] | None = None,
        *,
        key: str | None = None,
        agent: str | None = None,
    ) -> BaseReply:
        return await self._call("ack_mail", BaseReply, ids=ids, mark=mark, key=key, agent=agent)

    async def review(
        self,
        target: str,
        verdict: Literal["endorse", "contest", "withdraw"],
        reason: str | None = None,
        *,
        evidence: Sequence[str] | None = None,
        fence: int | None = None,
        if_status: str | None = None,
        if_state: str | None = None,
        key: str | None = None,
        agent: str | None = None,
    ) -> ReviewReply:
        return await self._call(
            "review",
            ReviewReply,
            target=target,
            verdict=verdict,
            reason=reason,
            evidence=evidence,
            fence=fence,
            if_status=if_status,
            if_state=if_state,
            key=key,
            agent=agent,
        )

    async def report_usage(
        self,
        models: Sequence[Usage],
        *,
        source: str | None = None,
        task: str | None = None,
        fence: int | None = None,
        partial: bool | None = None,
        key: str | None = None,
        agent: str | None = None,
    ) -> ReportUsageReply:
        return await self._call(
            "report_usage",
            ReportUsageReply,
            models=models,
            source=source,
            task=task,
            fence=fence,
            partial=partial,
            key=key,
            agent=agent,
        )

    async def events(
        self,
        after: str | None = None,
        *,
        types: Sequence[str] | None = None,
        topic: str | None = None,
        limit: int | None = None,
        agent: str | None = None,
    ) -> EventsReply:
        """One page of the journal, as far as the caller may see it."""
        return await self._call(
            "events", EventsReply, after=after, types=types, topic=topic, limit=limit, agent=agent
        )

    def watch(
        self,
        after: str | None = None,
        *,
        types: Sequence[str] | None = None,
        topic: str | None = None,
        agent: str | None = None,
    ) -> AsyncGenerator[EventRow, None]:
        """Each event that would wake the caller, from `after` or from the first step of the iteration."""
        wanted = {"after": after, "types": types, "topic": topic, "agent": agent}
        return self._open().follow(self._session, wanted, waking=True)

    async def work(
        self,
        function: Callable[[Claim], Awaitable[Returned] | Returned],
        *,
        topic: str | None = None,
        labels: Sequence[str] | None = None,
        ttl_s: float = TTL_S,
        stay: bool = False,
        max_tasks: int | None = None,
        halt_after: int | None = HALT_AFTER,
        agent: str | None = None,
    ) -> dict[str, int]:
        """Calls `function` with one task after another, until no more can become ready. Counts the outcomes.

        A digest that it returns makes the task done, and a `Result` says more. If it returns neither, the
        task goes back and `TypeError` is raised. Its exception is logged and fails the attempt, and is raised
        once `halt_after` tasks in a row have failed. Cancellation and Ctrl-C return the task.

        Another thread renews the claim, so `ttl_s` is how soon a killed worker's task is free. If the claim
        is lost, `Claim.lost` says why, and an async function is cancelled.

        `stay` waits for new tasks instead of ending. Loops that run at the same time each need an `agent`.
        """
        self._open()
        background = self._background = self._background or Background(self._opening())
        try:
            gateway = await asyncio.wrap_future(background.opened)
        except Refusal:
            self._background = None
            raise
        options = Options(topic, labels, ttl_s, stay, max_tasks, agent)
        claims = Claims(gateway, self._session, options, self._at_work)
        return await Loop(background, claims, halt_after).run_async(function)

    async def _stop_working(self) -> None:
        await close_all(self._at_work.copy().values())
        background, self._background = self._background, None
        if background is not None:
            await asyncio.wrap_future(background.close())

    def _open(self) -> Gateway:
        if self._dispatcher is None:
            raise Refusal(
                "unavailable", "This board is not open. Use it inside `async with Board() as board:`."
            )
        return self._dispatcher

    async def _call(self, tool: str, shape: type[R], /, **given: object) -> R:
        arguments = {name: value for name, value in given.items() if value is not None}
        answer = await self._open().call(self._session, tool, arguments)
        reply = await answer.data()
        if answer.refusal is not None:
            details = {name: value for name, value in reply.items() if name not in ("ok", "error", "message")}
            raise answer.refusal.replace(details=details)
        return cast(R, reply)
