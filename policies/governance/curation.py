"""Entries go stale with age, and the operator archives them. Nothing is deleted."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NotRequired, TypedDict

from tallyboard.kernel import (
    SETTING_CHANGED,
    Context,
    Decision,
    Event,
    EventType,
    Policy,
    Refusal,
    Setting,
    Topics,
    View,
    quote,
    setting_value,
)
from tallyboard.policies.tasks import planning
from tallyboard.projections.entries import address
from tallyboard.projections.entries import events as entry_events
from tallyboard.projections.entries import queries as entries
from tallyboard.projections.entries.queries import Version
from tallyboard.projections.tasks import queue
from tallyboard.projections.trust import events, queries
from tallyboard.projections.trust.events import Key, by_topic, topic_of

# A new lifetime can make a whole board due at once, and the write lock is held for each batch.
PER_BATCH = 1000
PER_CALL = 5000
_ROLL_UP = "roll-up"


def _lifetimes(value: Any) -> dict[str, int]:
    if not isinstance(value, dict) or not all(type(s) is int and 1 <= s <= 10**10 for s in value.values()):
        raise Refusal(
            "invalid",
            f'curation.lifetimes_s takes seconds for each kind, such as {{"log":86400}}, not {quote(value)}.',
        )
    if not all(kind.isascii() for kind in value):
        raise Refusal("invalid", "A lifetime can be set only for a kind that is written in ASCII.")
    return {address.parse_kind(kind): seconds for kind, seconds in value.items()}


LIFETIMES = Setting[dict[str, int]](
    "curation.lifetimes_s",
    {},
    "For each kind, the seconds after its last write at which an entry is stale.",
    _lifetimes,
)
CROWDED = Setting.integer(
    "curation.crowded", 100, 2, 10**9, "From how many entries `curate` offers a topic for rolling up."
)


class Curated(TypedDict):
    archived: list[str]
    crowded: list[str]
    tasks: list[str]
    # More can be archived, so what is crowded is not known yet.
    more: NotRequired[bool]


def pin(ctx: Context, version: Version, pinned: bool) -> Decision[None]:
    """Pinning also brings back an entry that is stale or archived."""
    if queries.is_pinned(ctx.view, version.uri) != pinned:
        data = events.Pinned(uri=version.uri, pinned=pinned)
        yield events.PINNED(data, about=entry_events.about(version.uri), topic=version.topic)


def survey(ctx: Context, topics: Topics) -> Curated:
    """What `curate` would come to, once it has no more to do."""
    spent = list(_spent(ctx, topics))
    return Curated(archived=[uri for uri, _ in spent], crowded=_crowded(ctx, topics, spent), tasks=[])


def to_archive(ctx: Context, topics: Topics) -> tuple[list[Key], bool]:
    """As many as one call takes, and whether there are more. Finding them is too slow for the write lock."""
    left = _spent(ctx, topics)
    return list(islice(left, PER_CALL)), any(left)


def archive(ctx: Context, versions: Sequence[Key]) -> Decision[list[str]]:
    """Leaves out any that has been written, pinned or depended on since it was found."""
    spent = [
        one
        for one in versions
        if queries.is_stale(ctx.view, one) and not queries.is_depended_on(ctx.view, one[0])
    ]
    yield from _announce(events.ARCHIVED, spent)
    return [uri for uri, _ in spent]


def conclude(
    ctx: Context, topics: Topics, archived: list[str], more: bool, file_tasks: bool
) -> Decision[Curated]:
    if more:
        return Curated(archived=archived, crowded=[], tasks=[], more=True)
    crowded, ids = _crowded(ctx, topics), []
    for topic in crowded if file_tasks else ():
        if not _is_being_rolled_up(ctx, topic):
            ids.append((yield from _roll_up(ctx, topic)))
    return Curated(archived=archived, crowded=crowded, tasks=ids)


def _spent(ctx: Context, topics: Topics) -> Iterator[Key]:
    return (one for one in queries.stale(ctx.view, topics) if not queries.is_depended_on(ctx.view, one[0]))


def _crowded(ctx: Context, topics: Topics, leaving: Sequence[Key] = ()) -> list[str]:
    fewer = Counter(topic_of(one) for one in leaving if not queries.standing(ctx.view, one).is_hidden)
    least = ctx.setting(CROWDED)
    return [topic for topic, n in queries.crowded(ctx.view, topics, least) if n - fewer[topic] >= least]


def _is_being_rolled_up(ctx: Context, topic: str) -> bool:
    selection = queue.Selection(Topics.parse([topic]), [_ROLL_UP])
    return any(
        any(queue.select(ctx.view, state, selection))
        for state in ("ready", "blocked", "claimed", "review", "landing")
    )


def _roll_up(ctx: Context, topic: str) -> Decision[str]:
    body = (
        f"Topic {topic} has too many entries to read. List them with list_keys. For each subject, read the "
        "bodies and write one summary with them as its sources; then link_state it to them with supersedes. "
        "Keep every decision's reason. Where two disagree, link them with contradicts instead."
    )
    title = f"Roll up the entries of {topic}"
    return planning.add_one(ctx, title, body=body, topic=topic, priority=4, labels=[_ROLL_UP])


def _announce(kind: EventType[events.Versions], versions: Iterable[Key]) -> Decision[None]:
    for topic, some in by_topic(versions):
        yield kind({"versions": some}, topic=topic)


def _next_deadline(view: View) -> int | None:
    lifetimes = setting_value(view, LIFETIMES)
    starts = ((queries.oldest_ms(view, kind), seconds) for kind, seconds in lifetimes.items())
    return min((from_ms + seconds * 1000 for from_ms, seconds in starts if from_ms is not None), default=None)


def is_due(ctx: Context) -> bool:
    at_ms = _next_deadline(ctx.view) if ctx.rules.switches["curation"] and not ctx.rules.missing else None
    return at_ms is not None and at_ms <= ctx.now_ms


def _reconfigured(ctx: Context, event: Event[Any]) -> Decision[None]:
    if is_due(ctx):
        ctx.continue_later()
    yield from ()


def _age(ctx: Context) -> Decision[None]:
    room = PER_BATCH
    for kind, seconds in ctx.setting(LIFETIMES).items():
        if uris := queries.aged(ctx.view, kind, ctx.now_ms - seconds * 1000, room):
            room -= len(uris)
            needed = {
                queries.key(entries.get(ctx.view, uri)): queries.is_depended_on(ctx.view, uri) for uri in uris
            }
            yield from _announce(events.SPARED, (version for version, spared in needed.items() if spared))
            yield from _announce(
                events.WENT_STALE, (version for version, spared in needed.items() if not spared)
            )
    if not room:
        ctx.continue_later()


POLICY = Policy(
    "curation",
    "Marks old entries stale, unless they are pinned or depended on.",
    react={SETTING_CHANGED: _reconfigured},
    next_deadline=_next_deadline,
    due=_age,
    settings=(LIFETIMES, CROWDED),
)
