"""Tasks as objects with named fields, which is what JSON, YAML and a table's rows come to."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Any

from tallyboard.board.importers import vocabulary
from tallyboard.board.importers.plan import Item, Plan, Remark, require_few
from tallyboard.kernel import Refusal, limits
from tallyboard.kernel.refusal import listing, quote

_RANKS = {name: rank for rank, name in enumerate(vocabulary.FIELDS)}
_SINGLE = ("id", "title", "status", "done", "priority", "topic", "parent")
_FIELDS_NAMED = 40
_SEPARATORS = re.compile(r"[,;|\n]")


def text(value: Any, depth: int = 0) -> str:
    if isinstance(value, str):
        return value
    if depth > limits.JSON_DEPTH:
        raise Refusal("too_large", f"A field nests more than {limits.JSON_DEPTH} deep. Flatten it.")
    if isinstance(value, list):
        return "\n".join(f"- {text(one, depth + 1)}" for one in value)
    if isinstance(value, dict):
        return ", ".join(f"{key}: {text(one, depth + 1)}" for key, one in value.items())
    return "" if value is None else str(value).lower()


def pieces(cell: str) -> list[str]:
    """A list that was typed into one cell, perhaps as a program prints it."""
    cell = cell.strip()
    is_printed = cell.startswith("[") and cell.endswith("]")
    parts = _SEPARATORS.split(cell[1:-1] if is_printed else cell)
    return [word for part in parts if (word := part.strip().strip("'\"" if is_printed else ""))]


def _name(value: Any) -> str:
    """Exports often give a label or a link as an object."""
    if isinstance(value, dict):
        value = next((value[key] for key in ("name", "id", "title", "login") if value.get(key)), value)
    return text(value).strip()


def names(value: Any) -> list[str]:
    return (
        [name for one in value if (name := _name(one))] if isinstance(value, list) else pieces(_name(value))
    )


def objects(record: Any, name: str) -> list[dict[str, Any]]:
    given = record.get(name) if isinstance(record, dict) else None
    return [one for one in given if isinstance(one, dict)] if isinstance(given, list) else []


def without(record: Any, names: Container[str]) -> Any:
    """The record less the fields, in their folded names, that a format reads by itself."""
    if not isinstance(record, dict):
        return record
    return {name: value for name, value in record.items() if vocabulary.folded(name) not in names}


def folded(record: Any) -> dict[str, Any]:
    fields = record.items() if isinstance(record, dict) else ()
    return {vocabulary.folded(name): value for name, value in fields if value not in (None, "")}


def numbered(value: Any, prefix: str = "record ") -> Iterator[tuple[str, Any]]:
    """A list of records, or an object of them by id, each with where it stands."""
    require_few(len(value) if isinstance(value, list | dict) else 1)
    if isinstance(value, dict):
        value = [
            {"id": key, **(one if isinstance(one, dict) else {"title": one})} for key, one in value.items()
        ]
    for number, record in enumerate(value if isinstance(value, list) else [value], 1):
        yield f"{prefix}{number}", record


class Reader:
    """Adds records to a plan, and remembers the fields that it had no use for."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._unused: Counter[str] = Counter()

    def read(self, records: Iterable[tuple[str, Any]]) -> None:
        for where, record in records:
            self.add(where, record)
        self.finish()

    def finish(self) -> None:
        if self._unused:
            shown = listing((f"{quote(name)} ({n})" for name, n in self._unused.items()), _FIELDS_NAMED)
            self._plan.remarks.append(Remark("field", f"Left out, since a task has no such field: {shown}."))

    def add(self, where: str, record: Any, parent: Item | None = None, depth: int = 0) -> Item | None:
        item = Item(where, parent=parent)
        if isinstance(record, str):
            record = {"title": record}
        if not isinstance(record, dict):
            self._plan.leave_out("unreadable", item, "it is neither an object nor a title")
            return None
        if depth > 2 * limits.PARENT_DEPTH:
            raise Refusal("too_large", f"Tasks nest at most {limits.PARENT_DEPTH} deep. Flatten the plan.")
        fields = self._sort(record)
        self._fill(item, fields)
        if vocabulary.folded(item.status) in vocabulary.DELETED:
            self._plan.leave_out("deleted", item, "it is marked as deleted")
        else:
            self._plan.add(item)
        for _, children in fields.get("children", ()):
            for inner, child in numbered(children, f"{where}."):
                self.add(inner, child, item, depth + 1)
        return item

    def _sort(self, record: Mapping[str, Any]) -> dict[str, list[tuple[str, Any]]]:
        """By meaning, then from the likeliest name to the least."""
        fields: dict[str, list[tuple[str, Any]]] = {}
        for name, value in record.items():
            if value is None or value in ([], {}) or (isinstance(value, str) and not value.strip()):
                continue
            meaning = vocabulary.FIELDS.get(vocabulary.folded(name))
            if meaning is None or (meaning == "children" and not isinstance(value, list | dict)):
                self._unused[name] += 1
            else:
                fields.setdefault(meaning, []).append((name, value))
        for meaning, found in fields.items():
            if len(found) > 1:
                found.sort(key=lambda pair: _RANKS[vocabulary.folded(pair[0])])
                self._unused.update(
                    name for name, _ in found[1:] if meaning in _SINGLE and meaning != "title"
                )
        return fields

    def _fill(self, item: Item, fields: Mapping[str, list[tuple[str, Any]]]) -> None:
        one = {meaning: _name(fields[meaning][0][1]) for meaning in _SINGLE if meaning in fields}
        item.id, item.status = one.get("id"), one.get("status", "")
        item.priority, item.topic = one.get("priority", ""), one.get("topic", "")
        item.parent = item.parent or one.get("parent")
        if "done" in one:
            # Some tools give the time at which it was finished.
            is_done = vocabulary.truth(one["done"]) or re.match(r"\d{4}-\d\d-\d\d", one["done"])
            item.status = "done" if is_done else item.status or one["done"]
        titles, bodies = fields.get("title", []), fields.get("body", [])
        item.title = text(titles[0][1]) if titles else ""
        item.body = text(bodies[0][1]).strip("\n").rstrip() if bodies else ""
        for name, value in (*titles[1:], *bodies[1:], *fields.get("more", ())):
            words = re.sub(r"(?<=[a-z])(?=[A-Z])|[-_]", " ", name.strip())
            item.append(words.capitalize(), text(value))
        item.labels = [label for _, value in fields.get("labels", ()) for label in names(value)]
        for meaning, links in (("after", item.after), ("before", item.before)):
            for _, value in fields.get(meaning, ()):
                # Normalizing splits a cell, since only it can tell a list from a title with a comma.
                links.extend(names(value) if isinstance(value, list) else [_name(value)])
        for meaning in ("paths", "inputs", "gates"):
            if meaning in fields:
                item.extras[meaning] = names(fields[meaning][0][1])
        for meaning in ("assignee", "review", "max_attempts", "delay_s"):
            if meaning in fields:
                item.extras[meaning] = _name(fields[meaning][0][1])
