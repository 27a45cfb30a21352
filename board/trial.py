"""Running one policy's guard over the recorded history, under today's settings, changing nothing."""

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
    settings,
)
from tallyboard.kernel.audit.verify import scratch
from tallyboard.kernel.refusal import quote, suggest
from tallyboard.kernel.replay import apply
from tallyboard.kernel.rules import Rules
from tallyboard.kernel.scope import ALL_TOPICS, BOARD
from tallyboard.kernel.storage import Store, View
from tallyboard.policies import access
from tallyboard.policies.inspection import INSPECTORS
from tallyboard.projections import grants
from tallyboard.projections.entries import events as entry_events


def trial(live: Context, store: Store, name: str) -> Iterator[dict[str, Any]]:
    """Each event meets the board as it then stood, with what would have been refused left in."""
    switch = settings.SWITCH + name
    rows = [row for row in live.rules.setting_rows if row[0] != switch]
    rules = Rules(live.rules.catalog, [*rows, (switch, "true")] if name in live.rules.switches else rows)
    policy = _find(rules, name)
    with scratch(rules) as db:
        head = chain.NO_HEAD
        for record in journal.records(live.view):
            event = chain.unseal(record)
            kind = rules.types.get(event.type)
            if kind is not None and kind.guarded and event.actor != BOARD.actor:
                ctx = Context(db, _caller(db, event), event.board_ms, event.at, head, rules, [])
                draft = Draft(
                    kind, event.data, event.about, event.topic, event.audience, event.text, event.also
                )
                if (why := _objection(ctx, store, policy, draft)) is not None:
                    yield {
                        "seq": event.seq,
                        "type": event.type,
                        "actor": event.actor,
                        "about": event.about,
                        "why": why,
                    }
            journal.append(db, record)
            apply(db, rules, event)
            head = chain.Head(event.seq, event.hash, event.at, event.board_ms)


def _find(rules: Rules, name: str) -> Policy:
    rules.require_complete()
    known = {policy.name: policy for policy in rules.policies}
    if name not in known:
        hint = suggest(name, rules.switches)
        raise Refusal(
            "not_found", f"There is no policy {quote(name)}.{hint} `tallyboard policy list` shows them."
        )
    if known[name].guard is None:
        raise Refusal("invalid", f"The policy {name} has no guard, so there is nothing to try.")
    return known[name]


def _caller(view: View, event: Event[Any]) -> Caller:
    grant = grants.named(view, event.grant) if event.grant else None
    role = grant.role if grant else "operator" if event.actor == access.OPERATOR else "planner"
    scope = Scope(grant.topics if grant else ALL_TOPICS, event.actor, audits="audit" in access.RIGHTS[role])
    return Caller(scope, role, event.grant, event.via)


def _objection(ctx: Context, store: Store, policy: Policy, draft: Draft) -> str | None:
    try:
        if policy.guard is not None:
            policy.guard(ctx, draft)
        if draft.text and "sha256" in draft.text:
            uri = draft.data["uri"] if draft.type is entry_events.WRITTEN else None
            for point, inspect in policy.provides:
                if point is INSPECTORS and (check := inspect(ctx, uri)):
                    check(partial(_body, store, draft))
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
