"""Doubt flows from a disputed version to all that is derived from it. Credit does not."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from typing import Any

from tallyboard.kernel import (
    AUDITORS,
    POLICY_PREFIX,
    SETTING_CHANGED,
    Context,
    Decision,
    Draft,
    Event,
    Policy,
    listing,
)
from tallyboard.policies import mail
from tallyboard.policies.access import OPERATOR, agent_topics
from tallyboard.projections.entries import events as entry_events
from tallyboard.projections.entries import queries as entries
from tallyboard.projections.landing import events as landing_events
from tallyboard.projections.landing import queries as landings
from tallyboard.projections.landing.queries import Branch
from tallyboard.projections.tasks import queries as tasks
from tallyboard.projections.trust import events, queries
from tallyboard.projections.trust.events import Key, Step, by_topic, topic_of
from tallyboard.projections.trust.score import MOST_DOUBTS

# About how many versions are looked at in one hold of the write lock.
STEPS_PER_BATCH = 1000

_HEIRS_PER_STEP = 200
# What costs as much as a step.
_LINKS_PER_STEP = 20
_STEPS_PER_EVENT = 2
_COUNTED = {events.DOUBTED.name: ("versions",), events.DEFERRED.name: ("taken", "queued")}
_NO_HEIR = ("", 0)
_LANDINGS_NAMED = 10
_FILES_NAMED = 5
_ATTEMPTS_LOOKED_AT = 50


def _judged(ctx: Context, event: Event[Any]) -> Decision[None]:
    root = (event.data["uri"], event.data["version"])
    if queries.standing(ctx.view, root).is_disputed:
        if event.data.get("verdict") == "refuted":
            # Its doubt may have spread while it was only contested.
            users = queries.users_in_doubt(ctx.view, root)
            yield from _tell_of_code(ctx, root, landings.built_by(ctx.view, users))
        yield from _start(ctx, root, root)
    elif queries.is_reached(ctx.view, root, root):
        yield _restored(root)
    _continue_if_queued(ctx)


def _landed(ctx: Context, event: Event[landing_events.Merged]) -> Decision[None]:
    """It may have been built on an entry that was refuted before it landed."""
    task_id, roots = event.data["id"], set[Key]()
    for attempt in tasks.ended_attempts(ctx.view, task_id, _ATTEMPTS_LOOKED_AT):
        inputs = queries.doubted_inputs(ctx.view, task_id, attempt.fence)
        built = landings.built_by(ctx.view, [(task_id, attempt.fence)]) if inputs else []
        if built and built[0].landed_seq == event.seq:
            doubts = (doubt for version in inputs for doubt in queries.roots(ctx.view, version))
            roots.update((doubt.uri, doubt.version) for doubt in doubts if doubt.refuted_seq)
    for root in sorted(roots):
        yield from _tell_of_code(ctx, root, landings.built_by(ctx.view, [(task_id, event.data["fence"])]))


def _restored(root: Key) -> Draft:
    return events.RESTORED({"root": root}, about=entry_events.about(root[0]), topic=topic_of(root))


def _switched(ctx: Context, event: Event[Any]) -> Decision[None]:
    """While this policy was off, disputes began and ended, and more was built on them."""
    if event.data["name"] == POLICY_PREFIX + POLICY.name:
        yield from map(_restored, queries.spreading(ctx.view))
        for root in queries.disputed(ctx.view):
            yield from _start(ctx, root, root)


def _inherit(ctx: Context, source: Key, heir: Key) -> Decision[None]:
    for doubt in queries.roots(ctx.view, source):
        yield from _start(ctx, (doubt.uri, doubt.version), heir)


def _linked(ctx: Context, event: Event[entry_events.Linked]) -> Decision[None]:
    data = event.data
    if data["rel"] == "derived_from":
        yield from _inherit(ctx, (data["dst"], data["dst_version"]), (data["src"], data["src_version"]))


def _written(ctx: Context, event: Event[entry_events.Written]) -> Decision[None]:
    """An append still holds the disputed text, so it cannot be a way to shed the dispute."""
    uri, number = event.data["uri"], event.data["version"]
    if event.data["base"] < number:
        yield from _inherit(ctx, (uri, number - 1), (uri, number))


def _start(ctx: Context, root: Key, start: Key) -> Decision[None]:
    if queries.is_reached(ctx.view, root, start):
        return
    versions = [start]
    if start == root and (base := entries.get(ctx.view, *root).base) < root[1]:
        # The dispute is of the whole body, and may be about any of its earlier parts.
        versions.append((root[0], base))
    yield from _spread(ctx, root, [(*version, *_NO_HEIR) for version in versions], were_queued=False)


def _next_batch(ctx: Context) -> Decision[None]:
    while (room := _room(ctx)) > 0 and (root := queries.next_to_spread(ctx.view)):
        yield from _spread(ctx, root, queries.queued_steps(ctx.view, root, room), were_queued=True)
    _continue_if_queued(ctx)


def _continue_if_queued(ctx: Context) -> None:
    if queries.next_to_spread(ctx.view):
        ctx.continue_later()


def _room(ctx: Context) -> int:
    """What is left of the batch. One command may start many spreads."""
    room = STEPS_PER_BATCH - _STEPS_PER_EVENT * len(ctx.written)
    lists = (event.data.get(name, ()) for event in ctx.written for name in _COUNTED.get(event.type, ()))
    # Once the events alone have filled it, adding them up for each spread would take quadratic time.
    return room - sum(map(len, lists)) if room > 0 else 0


def _spread(ctx: Context, root: Key, steps: Sequence[Step], were_queued: bool) -> Decision[None]:
    # A refutation may unsettle a verdict anywhere below, so nothing stops it.
    is_refuted = queries.standing(ctx.view, root).verdict == "refuted"
    todo, seen = deque(steps), set(steps)
    reached: list[Key] = []
    parked: list[Step] = []
    room = max(_room(ctx), 1)
    # The queue is bounded too, since what is left of it goes into one event.
    while todo and room > 0 and len(seen) < len(steps) + STEPS_PER_BATCH:
        step, room = todo.popleft(), room - 1
        version = step[:2]
        if step[2:] == _NO_HEIR:
            if queries.is_reached(ctx.view, root, version):
                continue
            if not is_refuted and version != root and queries.count_doubts(ctx.view, version) >= MOST_DOUBTS:
                parked.append(step)
                continue
            reached.append(version)
        heirs = queries.heirs(ctx.view, step, _HEIRS_PER_STEP)
        following = [(*heir, *_NO_HEIR) for heir in heirs]
        following += [(*version, *heirs[-1])] if len(heirs) == _HEIRS_PER_STEP else []
        todo.extend(one for one in following if one not in seen)
        seen.update(following)
        room -= len(heirs) // _LINKS_PER_STEP
    for topic, versions in by_topic(reached):
        data = events.Doubted(root=root, versions=versions)
        yield events.DOUBTED(data, about=entry_events.about(root[0]), topic=topic, also=[topic_of(root)])
    old = set(steps) if were_queued else set()
    if old or todo or parked:
        taken, queued = sorted(old - set(todo)), [step for step in todo if step not in old]
        yield events.DEFERRED(
            {"root": root, "taken": taken, "queued": queued, "parked": parked}, audience=AUDITORS
        )
    if todo:
        ctx.continue_later()
    yield from _tell(ctx, root, reached, is_partial=bool(queries.queued_steps(ctx.view, root, 1)))


def _tell(ctx: Context, root: Key, reached: Iterable[Key], is_partial: bool) -> Decision[None]:
    """By address only, so that the mail holds no copy of anything that may be erased."""
    affected: dict[str, dict[str, str]] = defaultdict(dict)
    base, users = entries.get(ctx.view, *root).base, []
    for version in reached:
        uri, number = root if version[0] == root[0] and base <= version[1] < root[1] else version
        affected[entries.get(ctx.view, *version).author][f"{uri}@{number}"] = topic_of(version)
        for task_id, fence in queries.users(ctx.view, version):
            users.append((task_id, fence))
            task = tasks.get(ctx.view, task_id)
            if task.fence == fence and task.holder and task.state in ("claimed", "review", "landing", "done"):
                for agent in (task.holder, task.author):
                    affected[agent][f"task {task.id}"] = task.topic
    news = sorted(agent for agent in affected if not queries.was_told(ctx.view, root, agent))
    # Its author may have raised the dispute, and is then told only once more of their work is reached.
    if is_partial and set(affected.get(ctx.agent, ())) == {f"{root[0]}@{root[1]}"}:
        news = [agent for agent in news if agent != ctx.agent]
    if news:
        yield events.TOLD({"root": root, "agents": news}, audience=AUDITORS)
    rest = ", and perhaps more" if is_partial else ""
    verb = "refuted" if queries.standing(ctx.view, root).verdict == "refuted" else "contested"
    notices = {}
    for agent in news:
        topics = agent_topics(ctx, agent)
        names = [name for name, topic in affected[agent].items() if topics.covers(topic)]
        source = _source(ctx, root, agent)
        heirs = [name for name in names if name != source]
        # Whoever raises a dispute needs no message about it, unless it reaches more of their work.
        if heirs or (names and agent != ctx.agent):
            advice = (
                f"In doubt: {listing(heirs)}{rest}. Read it before building on these."
                if heirs
                else "You wrote it. Read it in full for the reasons, and write a new version if they hold."
            )
            notices[agent] = [advice]
    built = landings.built_by(ctx.view, users) if verb == "refuted" else []
    for agent, code in _code_notices(ctx, root, built).items():
        notices.setdefault(agent, []).append(code)
    for agent, parts in notices.items():
        yield from _notify(ctx, root, verb, agent, " ".join(parts))


def _tell_of_code(ctx: Context, root: Key, built: Sequence[Branch]) -> Decision[None]:
    for agent, code in _code_notices(ctx, root, built).items():
        yield from _notify(ctx, root, "refuted", agent, code)


def _code_notices(ctx: Context, root: Key, built: Sequence[Branch]) -> dict[str, str]:
    """Those who made or planned the code may be long gone, so the operator is told of all of it."""
    if not built:
        return {}
    concerned = {agent: list(built) for agent in (OPERATOR, entries.get(ctx.view, *root).author)}
    everything = set(concerned)
    for one in built:
        attempt = tasks.attempt(ctx.view, one.task, one.fence)
        for agent in {
            tasks.get(ctx.view, one.task).author,
            attempt.agent if attempt else OPERATOR,
        } - everything:
            concerned.setdefault(agent, []).append(one)
    notices = {}
    for agent, own in sorted(concerned.items()):
        topics = agent_topics(ctx, agent)
        if seen := [one for one in own if topics.covers(one.topic)]:
            named = "; ".join(_name(ctx, one) for one in seen[:_LANDINGS_NAMED])
            rest = f"; and {len(seen) - _LANDINGS_NAMED} more" if len(seen) > _LANDINGS_NAMED else ""
            notices[agent] = f"Landed code was built on it: {named}{rest}."
    return notices


def _name(ctx: Context, one: Branch) -> str:
    data = landings.merge(ctx.view, one).data
    commit, files = data["merge_commit"][: landing_events.COMMIT_CHARS], listing(data["files"], _FILES_NAMED)
    return f"{commit} of task {one.task} on {one.target} ({files})"


def _source(ctx: Context, root: Key, agent: str) -> str:
    is_seen = agent_topics(ctx, agent).covers(topic_of(root))
    return f"{root[0]}@{root[1]}" if is_seen else "An entry outside your topics"


def _notify(ctx: Context, root: Key, verb: str, agent: str, advice: str) -> Decision[None]:
    subject = f"{_source(ctx, root, agent)} is {verb}"
    return mail.notify(ctx, agent, subject, f"{subject}. {advice}")


POLICY = Policy(
    "doubt",
    "Marks what rests on a disputed entry, and tells those who depend on it.",
    react={
        events.VOTED: _judged,
        events.SETTLED: _judged,
        entry_events.LINKED: _linked,
        entry_events.WRITTEN: _written,
        landing_events.LANDED: _landed,
        SETTING_CHANGED: _switched,
    },
    next_deadline=lambda view: 0 if queries.next_to_spread(view) else None,
    due=_next_batch,
)
