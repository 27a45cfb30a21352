"""Doubt flows from a disputed version to all that is derived from it. Credit does not."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from tallyboard.kernel import Context, Decision, Draft, Event, Policy, settings
from tallyboard.kernel.event import AUDITORS
from tallyboard.kernel.refusal import listing
from tallyboard.policies import mail
from tallyboard.policies.access import agent_topics
from tallyboard.policies.governance.batches import by_topic, topic_of
from tallyboard.projections.entries import events as entry_events
from tallyboard.projections.entries import queries as entries
from tallyboard.projections.tasks import queries as tasks
from tallyboard.projections.trust import events, queries
from tallyboard.projections.trust.events import Key


def _judged(ctx: Context, event: Event[Any]) -> Decision[None]:
    root = (event.data["uri"], event.data["version"])
    if queries.standing(ctx.view, root).is_disputed:
        yield from _spread(ctx, root, root)
    elif queries.is_reached(ctx.view, root, root):
        yield _restored(root)


def _restored(root: Key) -> Draft:
    return events.RESTORED({"root": root}, about=entry_events.about(root[0]), topic=topic_of(root))


def _switched(ctx: Context, event: Event[Any]) -> Decision[None]:
    """While this policy was off, disputes began and ended, and more was built on them."""
    if event.data["name"] == settings.SWITCH + POLICY.name:
        yield from map(_restored, queries.spreading(ctx.view))
        for root in queries.disputed(ctx.view):
            yield from _spread(ctx, root, root)


def _inherit(ctx: Context, source: Key, heir: Key) -> Decision[None]:
    for doubt in queries.roots(ctx.view, source):
        yield from _spread(ctx, (doubt.uri, doubt.version), heir)


def _linked(ctx: Context, event: Event[entry_events.Linked]) -> Decision[None]:
    data = event.data
    if data["rel"] == "derived_from":
        yield from _inherit(ctx, (data["dst"], data["dst_version"]), (data["src"], data["src_version"]))


def _written(ctx: Context, event: Event[entry_events.Written]) -> Decision[None]:
    """An append still holds the disputed text, so it cannot be a way to shed the dispute."""
    uri, number = event.data["uri"], event.data["version"]
    if event.data["base"] < number:
        yield from _inherit(ctx, (uri, number - 1), (uri, number))


def _spread(ctx: Context, root: Key, start: Key) -> Decision[None]:
    # A root's first doubt is its own, so from there nothing can have been reached before.
    def is_new(version: Key) -> bool:
        return start == root or not queries.is_reached(ctx.view, root, version)

    if queries.is_reached(ctx.view, root, start):
        return
    reached = [start]
    if start == root:
        # The dispute is of the whole body, and may be about any of its earlier parts.
        reached += ((root[0], number) for number in range(entries.get(ctx.view, *root).base, root[1]))
    seen = set(reached)
    for version in reached:
        for heir in sorted(set(queries.derived_from(ctx.view, version)) - seen):
            seen.add(heir)
            if is_new(heir):
                reached.append(heir)
    for topic, versions in by_topic(reached):
        data = events.Doubted(root=root, versions=versions)
        yield events.DOUBTED(data, about=entry_events.about(root[0]), topic=topic, also=[topic_of(root)])
    yield from _tell(ctx, root, reached)


def _tell(ctx: Context, root: Key, reached: Iterable[Key]) -> Decision[None]:
    """By address only, so that the mail holds no copy of anything that may be erased."""
    affected: dict[str, dict[str, str]] = defaultdict(dict)
    base = entries.get(ctx.view, *root).base
    for version in reached:
        uri, number = root if version[0] == root[0] and base <= version[1] < root[1] else version
        affected[entries.get(ctx.view, *version).author][f"{uri}@{number}"] = topic_of(version)
        for task_id, fence in queries.users(ctx.view, version):
            task = tasks.get(ctx.view, task_id)
            if task.fence == fence and task.holder and task.state in ("claimed", "review", "done"):
                for agent in (task.holder, task.author):
                    affected[agent][f"task {task.id}"] = task.topic
    news = sorted(agent for agent in affected if not queries.was_told(ctx.view, root, agent))
    if not news:
        return
    yield events.TOLD({"root": root, "agents": news}, audience=AUDITORS)
    verb = "refuted" if queries.standing(ctx.view, root).verdict == "refuted" else "contested"
    for agent in news:
        topics = agent_topics(ctx, agent)
        names = [name for name, topic in affected[agent].items() if topics.covers(topic)]
        source = f"{root[0]}@{root[1]}" if topics.covers(topic_of(root)) else "An entry outside your topics"
        heirs = [name for name in names if name != source]
        # Whoever raises a dispute needs no letter about it, unless it reaches more of their work.
        if heirs or (names and agent != ctx.agent):
            advice = (
                f"In doubt: {listing(heirs)}. Read it before building on these."
                if heirs
                else "You wrote it. Read it in full for the reasons, and write a new version if they hold."
            )
            body = f"{source} is {verb}. {advice}"
            yield from mail.notify(ctx, agent, f"{source} is {verb}", body)


POLICY = Policy(
    "doubt",
    "Marks what rests on a disputed entry, and tells those who depend on it.",
    react={
        events.VOTED: _judged,
        events.SETTLED: _judged,
        entry_events.LINKED: _linked,
        entry_events.WRITTEN: _written,
        settings.CHANGED: _switched,
    },
)
