"""What a task names beyond itself, without that reaching anyone outside the topic it lies in."""

from collections.abc import Callable, Iterable, Mapping
from itertools import count
from typing import Any, NamedTuple

from tallyboard.kernel import Context, Decision, Draft, Event, ExtensionPoint, journal
from tallyboard.projections.tasks import events

HIDDEN = "(outside your topics)"


class Reference(NamedTuple):
    spelling: str
    topic: str
    exists: bool


# Recognises an input or a result as something on the board.
REFERENCES = ExtensionPoint[Callable[[Context, str], Reference | None]]("what tasks refer to")


def resolve(ctx: Context, text: str) -> Reference | None:
    return next(filter(None, (recognise(ctx, text) for recognise in ctx.extensions(REFERENCES))), None)


def spelled(ctx: Context, texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(found.spelling if (found := resolve(ctx, text)) else text for text in texts))


def topics(ctx: Context, texts: Iterable[str], unwritten: bool = False) -> dict[str, str]:
    """An input may be `unwritten` as yet. A result that names nothing on the board is a path or a URL."""
    found = {text: resolve(ctx, text) for text in texts}
    return {text: one.topic for text, one in found.items() if one and (one.exists or unwritten)}


def shown(ctx: Context, results: list[str]) -> list[str]:
    where = {} if ctx.caller.scope.topics.is_all else topics(ctx, results)
    return [text if ctx.caller.scope.allows(where.get(text)) else HIDDEN for text in results]


def announce(event: Draft, **where: Mapping[str, str]) -> Decision[None]:
    """`where` gives, for some of the event's lists, the topic of each item.

    An event is visible whole or not at all. So it keeps only the items of its own topic,
    and a second event, for those who may see them all, has the whole lists.
    """
    if not any(where.values()):
        yield event
        return
    own, whole, also = dict(event.data), {}, set[str]()
    for field, topic_of in where.items():
        items = event.data.get(field, ())
        if foreign := {topic_of[item] for item in items if topic_of.get(item, event.topic) != event.topic}:
            own[field] = [item for item in items if topic_of.get(item) not in foreign]
            whole[field] = items
            also |= foreign
    yield event._replace(data=own)
    if whole:
        about = {name: value for name, value in own.items() if name in ("id", "fence")}
        yield Draft(events.LINKED, about | whole, event.about, event.topic, None, None, sorted(also))


def as_added(ctx: Context, added: Event[Any]) -> dict[str, Any]:
    """The data of `task.added`, with whole lists. Reactions may stand between it and the second event."""
    for seq in count(added.seq + 1):
        event = journal.event(ctx.view, seq)
        if event is None or event.cmd != added.cmd or (event.type, event.by) == (added.type, added.by):
            break
        if event.type == events.LINKED.name and event.about == added.about:
            return {**added.data, **event.data}
    return dict(added.data)
