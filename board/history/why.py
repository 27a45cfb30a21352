"""The events that concern one task, entry or path, and the entry versions that it rests on."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from tallyboard.board.history import terms
from tallyboard.kernel import Context, Event, View, journal
from tallyboard.kernel.canonical import canonical
from tallyboard.policies import entries as entry_rules
from tallyboard.policies import gates as gate_rules
from tallyboard.projections import gates, leases
from tallyboard.projections.entries import events as entry_events
from tallyboard.projections.entries import queries as entries
from tallyboard.projections.entries.queries import Version
from tallyboard.projections.paths import events as path_events
from tallyboard.projections.paths import keys
from tallyboard.projections.spend import events as spend_events
from tallyboard.projections.tasks import queries as tasks
from tallyboard.projections.tasks.queries import Task
from tallyboard.projections.trust import events as trust_events

# Bookkeeping, which `events` shows.
_UNTOLD = frozenset(kind.name for kind in (leases.RENEWED, trust_events.SCORED, trust_events.TOLD))
_RESTS_ON = ("derived_from", "depends_on", "cites", "refines")
_MOST_FOUNDATIONS = 200
_COMMAND_START = 8


class Subject(NamedTuple):
    """Its events lie after `after`, have one of the `terms`, hold one of the `needles`, and pass `concerns`.

    That may note in the set what is under way, for events that end it without naming the subject.
    Subjects of the same `name` must have the same events.
    """

    name: str
    after: int
    terms: list[str]
    needles: list[bytes]
    concerns: Callable[[Event[Any], set[Any]], bool]

    def tells(self, event: Event[Any], under_way: set[Any]) -> bool:
        # A running client reports every few seconds.
        is_interim = event.type == spend_events.REPORTED.name and event.data.get("partial")
        return event.type not in _UNTOLD and not is_interim and self.concerns(event, under_way)


class Foundation(NamedTuple):
    version: Version
    how: str


def of_task(view: View, task: Task) -> Subject:
    """With what happened to its gates until it was done."""
    about, its_gates = tasks.resource(task.id), [*map(gates.resource, gate_rules.of_task(view, task))]
    end = task.done_seq if its_gates else None

    def concerns(event: Event[Any], _: set[Any]) -> bool:
        return event.about == about or (event.about in its_gates and (end is None or event.seq < end))

    named = [about, *its_gates]
    return Subject(repr((named, end)), task.added_seq - 1, named, [*map(canonical, named)], concerns)


def of_name(kind: str, name: str) -> Subject:
    """A gate or a schedule, which its events name in the field `kind`."""

    def concerns(event: Event[Any], _: set[Any]) -> bool:
        return event.type.startswith("task.") and event.data.get(kind) == name

    term = f"{kind}:{name}"
    return Subject(term, 0, [term], [canonical(kind) + b":" + canonical(name)], concerns)


def of_mail(kind: str, name: str) -> Subject:
    """A thread or a peer, which its events name in the field `kind` or are about."""
    about = f"{kind}:{name}"

    def concerns(event: Event[Any], _: set[Any]) -> bool:
        is_mail = event.type.startswith(("mail.", "thread."))
        return is_mail and (event.about == about or event.data.get(kind) == name)

    return Subject(about, 0, [about], [canonical(about), canonical(kind) + b":" + canonical(name)], concerns)


def of_entry(view: View, uri: str) -> Subject:
    about = entry_events.about(uri)

    def names(value: Any) -> bool:
        if isinstance(value, str):
            return value == uri or value.rpartition("@")[0] == uri
        return isinstance(value, list) and any(map(names, value))

    def concerns(event: Event[Any], doubts: set[Any]) -> bool:
        is_named = event.about == about or any(map(names, event.data.values()))
        if event.type == trust_events.RESTORED.name and (root := (*event.data["root"],)) in doubts:
            doubts.remove(root)
            return True
        if is_named and event.type == trust_events.DOUBTED.name:
            doubts.add((*event.data["root"],))
        return is_named

    needles = [canonical(uri)[1:-1], b'"type":"trust.restored"']
    return Subject(about, entries.get(view, uri, 1).seq - 1, terms.of_entry(about, uri), needles, concerns)


def of_path(rule: keys.Rule, path: str) -> Subject:
    key = rule.key(path)

    def concerns(event: Event[Any], waiters: set[Any]) -> bool:
        if event.type == path_events.LEFT_QUEUE.name:
            waited = event.data["agent"] in waiters
            waiters.discard(event.data["agent"])
            return waited
        is_named = any(keys.overlap(key, rule.key(one)) for one in terms.paths_in(event))
        if event.type == path_events.QUEUED.name:
            (waiters.add if is_named else waiters.discard)(event.actor)
        return is_named

    needles = [b'"type":"paths.', b'"about":"path:']
    return Subject(repr((path, rule)), 0, terms.of_path(path), needles, concerns)


def cause(view: View, event: Event[Any], visible: Callable[[Event[Any]], bool]) -> Event[Any] | None:
    """What set a rule off, if the command began with something else."""
    if event.cmd == event.seq or event.actor == "board":
        return None
    earlier = journal.without_text(view, event.cmd - 1, min(event.seq - 1, event.cmd + _COMMAND_START))
    first = next((one for one in earlier if one.by not in ("access", "leases")), None)
    is_other = first is not None and first.by != event.by and first.about != event.about
    return first if first is not None and is_other and visible(first) else None


def under_task(ctx: Context, task: Task, fence: int | None = None) -> list[Foundation]:
    """What that or its latest attempt was handed, what it gave as results, and all that those rest on."""
    attempt = tasks.attempt(ctx.view, task.id, fence) if fence else tasks.last_attempt(ctx.view, task)
    if attempt is None:
        return []
    handed = [entries.get(ctx.view, *key) for key in entries.handed_over(ctx.view, task.id, attempt.fence)]
    results = (entry_rules.recognise(ctx, text) for text in attempt.results)
    ended = attempt.digest_seq or 0
    found = (entries.as_of(ctx.view, where.uri, where.version, ended) for where in results if where)
    return _down_from(
        ctx,
        [
            *(Foundation(version, f"handed to attempt {attempt.number}") for version in handed),
            *(Foundation(version, "its result") for version in found if version),
        ],
    )


def under_entry(ctx: Context, version: Version) -> list[Foundation]:
    return _down_from(ctx, [Foundation(version, "")])[1:]


def _down_from(ctx: Context, tops: Iterable[Foundation]) -> list[Foundation]:
    """Nearest first. What the caller may not see ends its branch."""
    found: dict[str, Foundation] = {}
    line = deque(one for one in tops if ctx.caller.scope.allows(one.version.topic))
    while line and len(found) < _MOST_FOUNDATIONS:
        one = line.popleft()
        if found.setdefault(one.version.address, one) is one:
            line.extend(_sources(ctx, one.version))
    return list(found.values())


def _sources(ctx: Context, version: Version) -> Iterator[Foundation]:
    links, _ = entries.links(ctx.view, version, "src", ctx.caller.scope.topics, _MOST_FOUNDATIONS)
    for link in reversed(links):
        if link.rel in _RESTS_ON:
            yield Foundation(
                entries.get(ctx.view, link.dst, link.dst_version), f"{version.address} {link.rel}"
            )
