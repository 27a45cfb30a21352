"""The entry that the `body` of a release is stored as."""

import re

from tallyboard.board.operations.entries.write import measure
from tallyboard.board.protocol.operation import Supplies
from tallyboard.kernel import Context, Decision, limits, read_text
from tallyboard.policies import entries
from tallyboard.policies.entries import Content, Write
from tallyboard.policies.tasks import lookup, releasing
from tallyboard.policies.tasks.releasing import Release, ReleaseOutcome
from tallyboard.projections.entries import queries as entry_queries
from tallyboard.projections.entries.address import Address
from tallyboard.projections.entries.queries import Version
from tallyboard.projections.tasks import queries, references
from tallyboard.projections.tasks.queries import Task


def _address(task: Task, suffix: str = "") -> Address:
    # An entry's name must not end like a version.
    name = re.sub(r"@(?=[0-9]+$)", "-", task.id[: limits.NAME_CHARS - len(suffix)] + suffix)
    return Address(task.topic, "result", name)


async def prepare(task_id: str, body: str, supplies: Supplies) -> Content:
    where = await supplies.look(lambda ctx: _address(lookup.visible(ctx, task_id)))
    return await measure(where, body, supplies)


def release_with(ctx: Context, report: Release, body: Content) -> Decision[ReleaseOutcome]:
    task = lookup.visible(ctx, report.id)
    if releasing.holds(ctx, task, report.fence):
        where = _address(task)
    elif releasing.is_late(ctx, task, report.fence):
        # Apart, so that it does not pass for the result of whoever has the task now.
        where = _address(task, f"-late-{report.fence}")
    else:
        first = _stored(ctx, task, report.fence)
        outcome = yield from releasing.release(ctx, report)
        return outcome if first and _has_body(ctx, first, body) else outcome | {"differs": True}
    latest = entry_queries.find(ctx.view, where.uri)
    write = Write(where, body, report.digest, expect_version=latest.version if latest else 0)
    wrote = yield from entries.write(ctx, write)
    results = [*report.results, f"{wrote['uri']}@{wrote['version']}"]
    return (yield from releasing.release(ctx, report._replace(results=results)))


def address_of(ctx: Context, report: Release) -> str | None:
    stored = _stored(ctx, lookup.visible(ctx, report.id), report.fence)
    return stored.address if stored else None


def _stored(ctx: Context, task: Task, fence: int) -> Version | None:
    attempt = queries.attempt(ctx.view, task.id, fence)
    results = references.results(ctx.view, attempt) if attempt else []
    where = entries.recognise(ctx, results[-1]) if results else None
    if where is None or where.uri != _address(task).uri:
        return None
    return entry_queries.find(ctx.view, where.uri, where.version)


def _has_body(ctx: Context, version: Version, body: Content) -> bool:
    """One that was erased may have been any."""
    text = read_text(ctx.view, version.seq)
    return text is None or body.text.items() <= text.items()
