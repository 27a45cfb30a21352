"""Prometheus metrics. Every label's value comes from the code, so their number is bounded."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import get_args

import prometheus_client as prometheus
from starlette.responses import Response

from tallyboard.board.dispatch.dispatcher import Dispatcher
from tallyboard.board.protocol.operation import Command, Operation
from tallyboard.board.protocol.session import Session
from tallyboard.kernel import Context, Refusal
from tallyboard.policies.access import BadToken
from tallyboard.projections.paths import queries as paths
from tallyboard.projections.tasks import queue
from tallyboard.projections.tasks.events import STATES, State
from tallyboard.transports.http.rate_limit import RateLimiter, Reason, TooMany

_COMMIT_BUCKETS_S = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class Metrics:
    def __init__(self, dispatcher: Dispatcher, limiter: RateLimiter) -> None:
        self._dispatcher = dispatcher
        self._registry = registry = prometheus.CollectorRegistry()
        prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]
        prometheus.ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> prometheus.Counter:
            return prometheus.Counter(name, meaning, labels, "tallyboard", registry=registry)

        def gauge(name: str, meaning: str, *labels: str) -> prometheus.Gauge:
            return prometheus.Gauge(name, meaning, labels, "tallyboard", registry=registry)

        self._commands = counter("commands", "Calls that may write, refused or not.", "operation")
        self._queries = counter("queries", "Calls that only read, refused or not.", "operation")
        self._refusals = counter("refusals", "Calls that were refused.", "operation", "code")
        self._turned_away = counter("turned_away", "Requests that never became a call.", "reason")
        for reason in (*get_args(Reason), "token", "forbidden", "unavailable"):
            self._turned_away.labels(reason)
        self._commits = prometheus.Histogram(
            "tallyboard_commit_seconds",
            "From taking the write lock until the commit is durable.",
            buckets=_COMMIT_BUCKETS_S,
            registry=registry,
        )
        self._tasks = gauge("tasks", "Tasks in the topics of the token that asks.", "state")
        self._claims = gauge("claims", "Claims held now.", "kind")
        self._events = gauge("journal_events", "Events in the journal.")
        gauge("streams", "Streams open on this server.").set_function(lambda: limiter.streams)
        gauge("open_calls", "Other requests open on this server.").set_function(lambda: limiter.calls)

    @contextmanager
    def observing(self) -> Iterator[None]:
        self._dispatcher.observers.append(self._called)
        self._dispatcher.kernel.lock.observers.append(self._committed)
        try:
            yield
        finally:
            self._dispatcher.observers.remove(self._called)
            self._dispatcher.kernel.lock.observers.remove(self._committed)

    def _committed(self, head: object, seconds: float) -> None:
        self._commits.observe(seconds)

    def turned_away(self, refusal: Refusal) -> None:
        if isinstance(refusal, TooMany):
            reason: str = refusal.reason
        elif refusal.code == "forbidden":
            reason = "token" if isinstance(refusal, BadToken) else "forbidden"
        else:
            reason = "unavailable"
        self._turned_away.labels(reason).inc()

    async def page(self, session: Session) -> Response:
        counts, held_paths, events = await self._dispatcher.kernel.read(
            _board, session.authenticate, catch_up=True
        )
        # No await from here on, or another token's counts could be shown.
        for state in STATES:
            self._tasks.labels(state).set(counts.get(state, 0))
        self._claims.labels("task").set(counts.get("claimed", 0))
        self._claims.labels("path").set(held_paths)
        self._events.set(events)
        text = prometheus.generate_latest(self._registry)
        return Response(text, 200, {"Cache-Control": "no-store"}, "text/plain; version=0.0.4")

    def _called(self, operation: Operation | None, code: str | None) -> None:
        if operation is not None:
            (self._commands if isinstance(operation, Command) else self._queries).labels(operation.name).inc()
        if code is not None:
            self._refusals.labels(operation.name if operation else "unknown", code).inc()


def _board(ctx: Context) -> tuple[dict[State, int], int, int]:
    return queue.counts(ctx.view, ctx.caller.scope.topics), paths.count(ctx.view), ctx.head.seq
