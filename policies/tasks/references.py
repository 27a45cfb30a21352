"""What a task names beyond itself, without that reaching anyone outside the topic it lies in."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count
from typing import Any, NamedTuple

from tallyboard.kernel import ERASED, Context, Decision, Draft, Event, ExtensionPoint, read_event
from tallyboard.projections.paths import keys as path_keys
from tallyboard.projections.tasks import events
from tallyboard.projections.tasks import references as stored
from tallyboard.projections.tasks.queries import Attempt

# What a caller is shown in place of a name that it may not see.
HIDDEN = "(outside your topics)"


class Reference(NamedTuple):
    """What an input or a result names on the board."""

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
    """The topic of each that is on the board.

    An input may be `unwritten` as yet. A result that names nothing on the board is a path or a URL.
    With a space in it, what names nothing is more likely a sentence that begins with a path.
    """
    found = {text: resolve(ctx, text) for text in texts}
    return {
        text: one.topic
        for text, one in found.items()
        if one and (one.exists or (unwritten and " " not in text))
    }


def shown(ctx: Context, attempt: Attempt) -> list[str]:
    results = stored.results(ctx.view, attempt)
    where = {} if ctx.caller.scope.topics.is_all else topics(ctx, results)
    return [text if ctx.caller.scope.allows(where.get(text)) else HIDDEN for text in results]


def has_results(ctx: Context, attempt: Attempt, results: Iterable[str]) -> bool:
    """Whether the attempt reported all of these. One that was erased may have been any."""
    known = stored.results(ctx.view, attempt)
    return len({*results} - {*known}) <= known.count(ERASED)


def same_inputs(first: Sequence[str], again: Sequence[str]) -> bool:
    """One that was erased may have been any."""
    return len(first) == len(again) and all(
        was in (given, ERASED) for was, given in zip(first, again, strict=True)
    )


def same_paths(ctx: Context, first: Sequence[str], again: Sequence[str]) -> bool:
    if first == again:
        return True
    rule = path_keys.rule(ctx.view)
    return rule.keys(first) == rule.keys(again)


def announce(event: Draft, **where: Mapping[str, str]) -> Decision[None]:
    """`where` gives, for some of the event's lists, the topic of each item that is on the board.

    An event is visible whole or not at all. So it keeps only the items of its own topic,
    and a second event, for those who may see them all, has the whole lists.
    """
    for field in stored.POSITIONS:
        if field in event.data:
            event = _move_to_text(event, field, where[field])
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


def _move_to_text(event: Draft, field: str, addresses: Mapping[str, str]) -> Draft:
    """No decision reads an item that is not an address, so it goes where it can be erased."""
    items = event.data[field]
    positions = [position for position, item in enumerate(items) if item not in addresses]
    if not positions:
        return event
    data = {**event.data, field: [item for item in items if item in addresses]}
    if not data[field]:
        del data[field]
    text = {**(event.text or {}), field: [items[position] for position in positions]}
    return event._replace(data=data | {stored.POSITIONS[field]: positions}, text=text)


def linked(ctx: Context, first: Event[Any]) -> Mapping[str, Any]:
    """The data of the second event that `announce` made, if any. Reactions may stand between the two."""
    for seq in count(first.seq + 1):
        event = read_event(ctx.view, seq)
        if event is None or event.cmd != first.cmd or (event.type, event.by) == (first.type, first.by):
            break
        if event.type == events.LINKED.name and event.about == first.about:
            data: Mapping[str, Any] = event.data
            return data
    return {}


def as_added(ctx: Context, added: Event[Any]) -> dict[str, Any]:
    """The data of `task.added`, with whole lists."""
    return stored.merged({**added.data, **linked(ctx, added)}, added.text)
