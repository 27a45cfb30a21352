"""Making a plan one that the board accepts, with a remark on each change."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Any

from tallyboard.board.content import text_stats
from tallyboard.board.importers import ids, vocabulary
from tallyboard.board.importers.cycles import ancestors, untangle
from tallyboard.board.importers.plan import Item, Plan, Remark
from tallyboard.board.operations.tasks.planning import TaskFields
from tallyboard.board.protocol.arguments import Arguments
from tallyboard.board.workspace.locate import Place
from tallyboard.board.workspace.paths import Speller
from tallyboard.kernel import Refusal, limits
from tallyboard.kernel.refusal import listing, quote
from tallyboard.kernel.scope import parse_topic

_SURROGATE = re.compile("[\ud800-\udfff]")
_FINISHED = ("done", "cancelled")


class _Probe(Arguments):
    task: TaskFields


def to_tasks(
    plan: Plan, place: Place, statuses: Mapping[str, str] | None = None, prefix: str = ""
) -> list[dict[str, Any]]:
    """The `tasks` of import_tasks, one for each item that stays. `statuses` adds to the states it knows."""
    unnamed = _name(plan)
    ids.resolve_links(plan)
    for item in plan.items:
        item.id = f"{prefix}{item.id}"
    untangle(plan)
    for item in plan.items if not plan.is_export else ():
        # As in add_tasks. Else a worker that looks for the parent's label would never find its parts.
        item.labels = next((one.labels for one in (item, *ancestors(item)) if one.labels), [])
    states = _states(plan, {vocabulary.folded(word): state for word, state in (statuses or {}).items()})
    speller = Speller(place)
    tasks = [_task(plan, item, states[item], item in unnamed, speller) for item in plan.items]
    lines = _lines(plan.plain, prefix) if plan.plain else {}
    for item, task in zip(plan.items, tasks, strict=True):
        task |= {"plain": lines[item.where]} if item.where in lines else {}
    plan.remarks = [Remark(*map(_whole, note)) for note in plan.remarks]
    return tasks


def _name(plan: Plan) -> set[Item]:
    """Gives every item a title and an id. Gives those whose ids are made from their titles."""
    for item in plan.items:
        _fix_characters(plan, item)
        if not (plan.is_export and item.title.strip() and len(item.title) <= limits.TITLE_CHARS):
            _fix_title(plan, item)
        if not item.title:
            plan.leave_out("untitled", item, "it has no title or description")
    plan.items = [item for item in plan.items if item.title]
    return ids.give_ids(plan)


def _place(item: Item) -> str:
    return ids.fingerprint(item.section, *(one.title for one in (item, *ancestors(item))))


def _lines(plain: Plan, prefix: str) -> dict[str, dict[str, str]]:
    unnamed = _name(plain)
    return {
        item.where: {"id": f"{prefix}{item.id}", "title": item.title}
        | ({"place": _place(item)} if item in unnamed else {})
        for item in plain.items
    }


def _whole(value: Any) -> Any:
    """JSON can spell half of a character, which no other encoding can."""
    if isinstance(value, list):
        return [_whole(one) for one in value]
    return _SURROGATE.sub("\ufffd", value) if isinstance(value, str) and not value.isascii() else value


def _fix_characters(plan: Plan, item: Item) -> None:
    whole = {name: _whole(value) for name, value in vars(item).items()}
    if whole != vars(item):
        vars(item).update(whole)
        plan.remark("text", item, "A broken character is replaced by \ufffd.")


def _fix_title(plan: Plan, item: Item) -> None:
    given = text_stats.plain(item.title).strip()
    if not given and item.body.strip():
        given, _, rest = item.body.strip().partition("\n")
        item.body = rest.strip("\n")
        plan.remark("text", item, "It has no title, so the first line of its text is used.")
    item.title = ids.one_line(given)
    if "\n" in given:
        plan.remark("text", item, "The lines of its title are joined.")
    if len(item.title) > limits.TITLE_CHARS:
        item.title, item.body = item.title[: limits.TITLE_CHARS - 1] + "…", f"{given}\n\n{item.body}".strip()
        plan.remark(
            "text", item, f"Its title is cut to {limits.TITLE_CHARS} characters, and is whole in the body."
        )


def _state(plan: Plan, item: Item, known: Mapping[str, str]) -> str:
    word = vocabulary.folded(item.status)
    state = known.get(word) or item.meaning or (vocabulary.STATUSES.get(word) if item.status else "open")
    if state is None and (is_done := vocabulary.truth(item.status)) is not None:
        # Some tools number their states, and begin at 1.
        if is_done and item.status.isdecimal():
            plan.remark("state", item, "The state 1 is taken as done. --state 1=open says otherwise.")
        return "done" if is_done else "open"
    if state is None:
        item.append("State in the plan", item.status)
        remedy = "--state WORD=done, cancelled or parked says otherwise"
        plan.remark("state", item, f"The state {quote(item.status)} is unknown, so it is open. {remedy}.")
    elif state == "started":
        item.append("State in the plan", item.status)
        plan.remark("state", item, f"It was {quote(item.status)}. Nobody holds it here, so it is open.")
    elif state == "parked" and item.status != "parked":
        item.reason = f"Its plan has it as {quote(item.status)}."
        plan.remark("state", item, f"It was {quote(item.status)}, so it is parked until it is reopened.")
    return "open" if state in (None, "started") else str(state)


def _states(plan: Plan, known: Mapping[str, str]) -> dict[Item, str]:
    states = {item: _state(plan, item, known) for item in plan.items}
    waiting = {item.parent for item in plan.items if states[item] not in _FINISHED}
    for item in plan.items:
        if states[item] == "blocked":
            links = (other for member in (item, *ancestors(item)) for other in member.after)
            waits = item in waiting or any(isinstance(one, Item) and states[one] != "done" for one in links)
            states[item] = "open" if waits else "parked"
            if not waits:
                item.reason = "Its plan has it as blocked, but by no task."
                plan.remark("state", item, "It was blocked, but by no task in the file, so it is parked.")
    if plan.is_export:
        return states
    as_given = dict(states)
    for item in (item for item in plan.items if states[item] == "open"):
        if above := next((one for one in ancestors(item) if as_given[one] in ("parked", "cancelled")), None):
            states[item], item.reason = "parked", f"It is part of {above.id}, which is {as_given[above]}."
            plan.remark(
                "state", item, f"It is part of {above.id}, which is {as_given[above]}, so it is parked."
            )
        elif isinstance(item.parent, Item) and states[item.parent] == "done":
            plan.remark("state", item, f"It is open, though its parent {item.parent.id} is done.")
        if never := [
            str(one.id) for one in item.after if isinstance(one, Item) and states[one] == "cancelled"
        ]:
            plan.remark(
                "link", item, f"It stays blocked, since it comes after the cancelled {listing(never)}."
            )
    return states


def _task(plan: Plan, item: Item, state: str, is_generated: bool, speller: Speller) -> dict[str, Any]:
    def name(link: Item | str | None) -> str | None:
        return link.id if isinstance(link, Item) else link

    extras = _extras(plan, item, speller)
    if state == "open" and item.extras.get("gates") and "gates" not in extras:
        plan.park(item, "The board cannot take the names of its gates.")
        state = "parked"
    task = {
        "id": item.id,
        "title": item.title,
        "state": state,
        "reason": item.reason if state == "parked" else None,
        "priority": _priority(plan, item),
        "topic": _topic(plan, item),
        "labels": _labels(plan, item),
        "after": [name(link) for link in item.after],
        "parent": name(item.parent),
        **extras,
        "body": _body(plan, item),
    }
    if is_generated:
        task["place"] = _place(item)
    return {field: value for field, value in task.items() if value not in (None, "", [])}


def _priority(plan: Plan, item: Item) -> int | None:
    given = vocabulary.priority(item.priority) if item.priority else None
    kept = None if given is None else min(limits.LEAST_PRIORITY, max(0, given))
    if item.priority and (given is None or kept != given):
        instead = "the default" if kept is None else kept
        plan.remark(
            "priority", item, f"The priority {quote(item.priority)} is not 0 to 4, so it has {instead}."
        )
    return kept


def _topic(plan: Plan, item: Item) -> str | None:
    words = (re.sub(r"[^\w-]+", "-", word).strip("-") for word in item.topic.split("."))
    for topic in (item.topic, ".".join(filter(None, words))[: limits.NAME_CHARS].rstrip(".")):
        try:
            parse_topic(topic)
        except Refusal:
            continue
        if topic != item.topic:
            plan.remark("field", item, f"The topic {quote(item.topic)} is spelled {topic}.")
        return topic
    if item.topic:
        plan.remark("field", item, f"The topic {quote(item.topic)} has no letters, and is left out.")
    return None


def _labels(plan: Plan, item: Item) -> list[str]:
    labels = [*dict.fromkeys(filter(None, item.labels if plan.is_export else map(ids.one_line, item.labels)))]
    kept = [label for label in labels if len(label) <= limits.NAME_CHARS][: limits.LABELS]
    if rest := [label for label in labels if label not in kept]:
        item.append("More labels", ", ".join(rest))
        plan.remark(
            "field", item, f"{len(rest)} label(s) are too long or too many, and are named in the body."
        )
    return kept


def _extras(plan: Plan, item: Item, speller: Speller) -> dict[str, Any]:
    kept = {}
    for field, value in item.extras.items():
        if field == "delay_s" and isinstance(value, int) and value > limits.DELAY_MAX_S:
            value = limits.DELAY_MAX_S
            plan.remark("field", item, "It is deferred for over a year, and is delayed for one.")
        try:
            checked = getattr(_Probe.parse({"task": {"title": "-", field: value}}).task, field)
            kept[field] = speller.all(checked) if field == "paths" else checked
        except Refusal as refusal:
            item.append(field.replace("_", " ").capitalize(), _whole(str(value)))
            why = refusal.replace(field=refusal.field[1:], also=())
            plan.remark("field", item, f"Only named in the body: {why.message}")
    return kept


def _body(plan: Plan, item: Item) -> str:
    body = item.body if plan.is_export else unicodedata.normalize("NFC", text_stats.plain(item.body))
    encoded, ending = body.encode(), "\n[Cut here. The plan's file has the rest.]"
    if len(encoded) <= limits.BODY_BYTES:
        return body
    plan.remark("text", item, f"Its text has {len(encoded):,} bytes, and is cut to 1 MiB.")
    return encoded[: limits.BODY_BYTES - len(ending)].decode(errors="ignore") + ending
