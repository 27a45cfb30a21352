"""What one policy would have refused in the recorded history."""

from collections.abc import Callable, Container, Iterator, Mapping
from functools import partial
from itertools import takewhile
from typing import Any

from tallyboard.board.content import decode
from tallyboard.kernel import (
    Caller,
    Context,
    Db,
    Draft,
    Event,
    EventType,
    Policy,
    Refusal,
    Scope,
    artifacts,
    chain,
    journal,
)
from tallyboard.kernel.audit.verify import scratch
from tallyboard.kernel.replay import apply
from tallyboard.kernel.rules import Rules
from tallyboard.kernel.scope import ALL_TOPICS, BOARD
from tallyboard.kernel.storage import Connection, Store, View
from tallyboard.policies import access
from tallyboard.policies.inspection import INSPECTORS
from tallyboard.policies.tasks.claiming import OBJECTIONS
from tallyboard.policies.tasks.releasing import COMPLETION, Release
from tallyboard.projections import grants
from tallyboard.projections.entries import events as entry_events
from tallyboard.projections.tasks import events as task_events
from tallyboard.projections.tasks import queries as tasks
from tallyboard.projections.tasks.references import merged

_DRAFTED = ("data", "about", "topic", "audience", "text", "also")
# A body that cannot be read says nothing about the policy.
_OF_A_STORE = ("unavailable", "damaged", "busy")


def can_try(policy: Policy) -> bool:
    objects = any(point in (INSPECTORS, OBJECTIONS, COMPLETION) for point, _ in policy.provides)
    return bool(policy.guard or policy.react or objects)


def trial(store: Store, rules: Rules, policy: Policy) -> Iterator[dict[str, Any]]:
    """Each event meets the board as it then stood, but for the settings, which are those of `rules`.

    What would have been refused is left in, since later events depend on it.
    """
    shared = {kind for one in rules.projections if one not in policy.projections for kind in one.apply}
    own = {kind for one in policy.projections for kind in one.apply} - shared
    with store.reading() as view, scratch(rules) as db:
        ctx = Context(db, BOARD, 0, 0, chain.NO_HEAD, rules, [])
        # What the policy's reactions have made in this command, which the journal may hold as well.
        made: list[str] = []
        for record in journal.records(view):
            event = _as_of_today(rules, chain.unseal(record))
            if event.cmd == event.seq:
                ctx.caller, ctx.written, made = BOARD, [], []
            if event.actor != BOARD.actor:
                ctx.caller = _caller(db, event)
            ctx.now_ms, ctx.wall_ms = event.board_ms, event.at
            why = _fault(db, "guard", partial(_object, ctx, store, policy, event))
            journal.append(db, record)
            ctx.head = chain.Head(event.seq, event.hash, event.at, event.board_ms)
            if event.by == policy.name and event.type in made:
                made.remove(event.type)
            else:
                apply(db, rules, event)
                ctx.written.append(event)
                why = why or _fault(db, "reaction", partial(_react, ctx, db, policy, event, own, made))
            if why is not None:
                shown = {name: getattr(event, name) for name in ("seq", "type", "actor", "about")}
                yield shown | {"why": why}


def _as_of_today(rules: Rules, event: Event[Any]) -> Event[Any]:
    kind = rules.types.get(event.type)
    if kind and kind.upcast and event.v < kind.version:
        return event._replace(v=kind.version, data=kind.upcast(event.v, event.data))
    return event


def _caller(view: View, event: Event[Any]) -> Caller:
    grant = grants.named(view, event.grant) if event.grant else None
    role = grant.role if grant else "operator" if event.actor == access.OPERATOR else "planner"
    scope = Scope(grant.topics if grant else ALL_TOPICS, event.actor, audits="audit" in access.RIGHTS[role])
    return Caller(scope, role, event.grant, event.via)


def _fault(db: Connection, part: str, run: Callable[[], None]) -> str | None:
    try:
        run()
    except Refusal as refusal:
        if refusal.code in _OF_A_STORE:
            raise
        return refusal.message
    except Exception as error:
        if db.is_failure(error):
            raise
        return f"The {part} raised {type(error).__name__}: {error}"
    return None


def _object(ctx: Context, store: Store, policy: Policy, event: Event[Any]) -> None:
    kind = ctx.rules.types.get(event.type)
    if kind is None or not kind.guarded or event.actor == BOARD.actor:
        return
    draft = Draft(kind, event.data, event.about, event.topic, event.audience, event.text, event.also)
    if policy.guard is not None:
        policy.guard(ctx, draft)
    for point, provided in policy.provides:
        if point is INSPECTORS and draft.text and "sha256" in draft.text:
            if check := provided(ctx, draft.data["uri"] if kind is entry_events.WRITTEN else None):
                check(partial(_body, store, draft))
        elif point is OBJECTIONS and kind is task_events.CLAIMED:
            task = tasks.get(ctx.view, draft.data["id"])
            if objection := provided(ctx, task):
                raise objection
        elif point is COMPLETION and kind in (task_events.DONE, task_events.SUBMITTED, task_events.QUEUED):
            task = tasks.get(ctx.view, draft.data["id"])
            # A reviewer's approval is no release, and an erased digest cannot be judged.
            if task.state == "claimed" and draft.text:
                provided(ctx, task, _release(draft.data, draft.text))


def _release(data: Mapping[str, Any], text: Mapping[str, Any]) -> Release:
    return Release(
        data["id"],
        data["fence"],
        "done",
        text["digest"],
        merged(data, text).get("results", ()),
        data.get("git"),
    )


def _react(
    ctx: Context, db: Db, policy: Policy, event: Event[Any], own: Container[EventType[Any]], made: list[str]
) -> None:
    """It may keep its own tables. It ends at any other event, which would change the recorded past."""
    kind = ctx.rules.types.get(event.type)
    if kind is None or kind not in policy.react:
        return
    for draft in takewhile(lambda draft: draft.type in own, policy.react[kind](ctx, event)):
        given = {name: getattr(draft, name) for name in _DRAFTED}
        supposed = event._replace(type=draft.type.name, v=draft.type.version, by=policy.name, **given)
        apply(db, ctx.rules, supposed)
        ctx.written.append(supposed)
        made.append(draft.type.name)


def _body(store: Store, draft: Draft) -> Iterator[str]:
    artifact = artifacts.Artifact(draft.data["artifact"], (draft.text or {})["sha256"])
    encoding = draft.data.get("encoding", "utf-8")
    return decode.decoded(
        artifacts.load(store.artifacts, artifact), "latin-1" if encoding == entry_events.BINARY else encoding
    )
