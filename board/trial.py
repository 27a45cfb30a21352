"""Running one policy's guard, checks of bodies and objections to claims over the recorded history."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from tallyboard.board.files import decode
from tallyboard.kernel import (
    Caller,
    Context,
    Draft,
    Event,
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
from tallyboard.kernel.storage import Store, View
from tallyboard.policies import access
from tallyboard.policies.inspection import INSPECTORS
from tallyboard.policies.tasks.claiming import OBJECTIONS
from tallyboard.projections import grants
from tallyboard.projections.entries import events as entry_events
from tallyboard.projections.tasks import events as task_events
from tallyboard.projections.tasks import queries as tasks


def can_try(policy: Policy) -> bool:
    return policy.guard is not None or any(point in (INSPECTORS, OBJECTIONS) for point, _ in policy.provides)


def trial(store: Store, rules: Rules, policy: Policy) -> Iterator[dict[str, Any]]:
    """Each event meets the board as it then stood, but for the settings, which are those of `rules`.

    What would have been refused is left in, since later events depend on it.
    """
    with store.reading() as view, scratch(rules) as db:
        head = chain.NO_HEAD
        for record in journal.records(view):
            event = chain.unseal(record)
            if draft := _proposed(rules, event):
                ctx = Context(db, _caller(db, event), event.board_ms, event.at, head, rules, [])
                if (why := _objection(ctx, store, policy, draft)) is not None:
                    shown = {name: getattr(event, name) for name in ("seq", "type", "actor", "about")}
                    yield shown | {"why": why}
            journal.append(db, record)
            apply(db, rules, event)
            head = chain.Head(event.seq, event.hash, event.at, event.board_ms)


def _proposed(rules: Rules, event: Event[Any]) -> Draft | None:
    """The event as a guard would be shown it today, if it would be."""
    kind = rules.types.get(event.type)
    if kind is None or not kind.guarded or event.actor == BOARD.actor:
        return None
    data = kind.upcast(event.v, event.data) if kind.upcast and event.v < kind.version else event.data
    return Draft(kind, data, event.about, event.topic, event.audience, event.text, event.also)


def _caller(view: View, event: Event[Any]) -> Caller:
    grant = grants.named(view, event.grant) if event.grant else None
    role = grant.role if grant else "operator" if event.actor == access.OPERATOR else "planner"
    scope = Scope(grant.topics if grant else ALL_TOPICS, event.actor, audits="audit" in access.RIGHTS[role])
    return Caller(scope, role, event.grant, event.via)


def _objection(ctx: Context, store: Store, policy: Policy, draft: Draft) -> str | None:
    try:
        if policy.guard is not None:
            policy.guard(ctx, draft)
        for point, provided in policy.provides:
            if point is INSPECTORS and draft.text and "sha256" in draft.text:
                uri = draft.data["uri"] if draft.type is entry_events.WRITTEN else None
                if check := provided(ctx, uri):
                    check(partial(_body, store, draft))
            elif point is OBJECTIONS and draft.type is task_events.CLAIMED:
                task = tasks.get(ctx.view, draft.data["id"])
                if objection := provided(ctx, task):
                    raise objection
    except Refusal as refusal:
        return refusal.message
    except Exception as error:
        return f"The guard raised {type(error).__name__}: {error}"
    return None


def _body(store: Store, draft: Draft) -> Iterator[str]:
    artifact = artifacts.Artifact(draft.data["artifact"], (draft.text or {})["sha256"])
    encoding = draft.data.get("encoding", "utf-8")
    return decode.decoded(
        artifacts.load(store.artifacts, artifact), "latin-1" if encoding == entry_events.BINARY else encoding
    )
