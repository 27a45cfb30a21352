"""The files of `plan export`, written and read. Their text and ids are kept to the letter."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tallyboard.board.importers import checklist, dependencies, json_yaml, records
from tallyboard.board.importers.plan import Item, Plan, Remark
from tallyboard.kernel import Refusal
from tallyboard.kernel.refusal import quote

KEY, VERSION = "tallyboard_plan", "1"
_HEADER = f"<!-- {KEY}: {VERSION} -->"
_IS_YAML = re.compile(rf"(?m)^{KEY}:")
_IS_CHECKLIST = re.compile(rf"(?m)^<!-- {KEY}: ")
# Left bare, these would be something else than text to one version of YAML or another.
_NOT_TEXT = re.compile(r"(?i)y|n|yes|no|on|off|true|false|null")
_BARE = re.compile(r"[^\W\d_](?:[^:#]|:(?=\S)|(?<=\S)#)*+(?<! )")
_BARE_IN_LIST = re.compile(r"[^\W\d_][\w./-]*")
_MARKS = {"done": "x", "cancelled": "-"}
_WIDTH = 100

Task = Mapping[str, Any]


def _quoted(text: str) -> str:
    """In JSON, which YAML reads too. What cannot be seen is spelled out."""
    shown = json.dumps(text, ensure_ascii=False)
    return shown if shown.isprintable() else "".join(map(_visible, shown))


def _visible(character: str) -> str:
    # Beyond this range YAML and JSON have no escape in common, and nothing there breaks a line.
    return character if character.isprintable() or character > "\uffff" else f"\\u{ord(character):04x}"


def _scalar(value: Any, bare: re.Pattern[str] = _BARE) -> str:
    if not isinstance(value, str):
        return json.dumps(value)
    is_bare = value.isprintable() and bare.fullmatch(value) and not _NOT_TEXT.fullmatch(value)
    return value if is_bare else _quoted(value)


def _survives_editors(lines: Sequence[str]) -> bool:
    return all(line.replace("\t", " ").isprintable() and line == line.rstrip() for line in lines)


def _field(name: str, value: Any) -> Iterator[str]:
    if isinstance(value, list):
        if len(line := f"{name}: [{', '.join(_scalar(one, _BARE_IN_LIST) for one in value)}]") <= _WIDTH:
            yield line
        else:
            yield from (f"{name}:", *(f"  - {_scalar(one)}" for one in value))
        return
    lines = value.removesuffix("\n").split("\n") if isinstance(value, str) and "\n" in value else []
    if lines and lines[0] and lines[-1] and _survives_editors(lines):
        indent = "2" if lines[0][0] in " \t" else ""
        yield f"{name}: |{indent}" + ("" if value.endswith("\n") else "-")
        yield from (line and f"  {line}" for line in lines)
    else:
        yield f"{name}: {_scalar(value)}"


def as_yaml(tasks: Sequence[Task]) -> str:
    """Written here, since the bytes must not change with a library's version or its C part."""
    lines = [f"{KEY}: {VERSION}", "tasks:" if tasks else "tasks: []"]
    for number, task in enumerate(tasks):
        first, *rest = (line for name, value in task.items() for line in _field(name, value))
        lines += [""] * bool(number) + [f"  - {first}", *(line and f"    {line}" for line in rest)]
    return "\n".join(lines) + "\n"


def as_checklist(tasks: Sequence[Task]) -> str:
    """What a checklist cannot show is in a comment on the task's line."""
    children: dict[str | None, list[Task]] = {task["id"]: [] for task in tasks} | {None: []}
    for task in tasks:
        children.get(task.get("parent"), children[None]).append(task)
    lines, unwritten = [_HEADER, ""], [(task, "") for task in reversed(children[None])]
    while unwritten:
        task, indent = unwritten.pop()
        lines += (indent + line for line in _entry(task, is_nested=bool(indent)))
        unwritten += ((child, indent + "  ") for child in reversed(children[task["id"]]))
    return "\n".join(lines) + "\n"


def _entry(task: Task, is_nested: bool) -> Iterator[str]:
    rest = {name: value for name, value in task.items() if name != "parent" or not is_nested}
    mark = _MARKS.get(rest.get("state", ""), " ")
    title = _one_line(task["title"])
    body = task.get("body", "").split("\n")
    shown = {"state": mark != " ", "title": title == task["title"], "body": _survives_editors(body)}
    rest = {name: value for name, value in rest.items() if not shown.get(name)}
    comment = "".join(map(_visible, json.dumps(rest, ensure_ascii=False)))
    comment = comment.replace("<", "\\u003c").replace(">", "\\u003e")
    yield f"- [{mark}] {_escaped(title)} <!-- {comment} -->"
    if "body" in task and shown["body"]:
        yield from (f"  > {_escaped(line)}".rstrip() for line in body)


def _one_line(title: str) -> str:
    return " ".join("".join(one if one.isprintable() else " " for one in title).split())


def _escaped(text: str) -> str:
    """So that a task's text opens no tag or comment in the page."""
    return re.sub(r"&(?=lt;|amp;)", "&amp;", text).replace("<", "&lt;")


def _unescaped(text: str) -> str:
    return re.sub("&(lt|amp);", lambda found: "<" if found[1] == "lt" else "&", text)


def is_yaml(text: str) -> bool:
    return bool(_IS_YAML.search(text))


def is_checklist(text: str) -> bool:
    """Also where its first line has been deleted."""
    return bool(_IS_CHECKLIST.search(text)) or ' <!-- {"id": "' in text


def read(plan: Plan, document: Mapping[str, Any]) -> None:
    if records.text(document[KEY]).removesuffix(".0") != VERSION:
        version = quote(records.text(document[KEY]))
        raise Refusal(
            "invalid", f"The plan has {KEY} {version}, and this reads {VERSION}. Upgrade Tallyboard."
        )
    plan.ignore(name for name in document if name not in (KEY, "tasks"))
    plan.is_export, reader = True, records.Reader(plan)
    for where, task in records.numbered(document.get("tasks") or [], "task "):
        _add(reader, where, task)
    reader.finish()


def _add(reader: records.Reader, where: str, task: Any, parent: Item | None = None) -> Item | None:
    item = reader.add(where, task, parent)
    if item and isinstance(task, dict) and isinstance(body := task.get("body"), str):
        # The reader trims a body, and may have put other fields behind it.
        item.body = body + item.body.removeprefix(body.strip("\n").rstrip())
    return item


def read_checklist(text: str) -> Plan:
    plan = Plan("markdown", is_export=True)
    entries: list[tuple[int, int, re.Match[str], list[str]]] = []
    for number, line in enumerate(text.split("\n"), 1):
        words = line.strip()
        if box := checklist.BOX.fullmatch(words):
            entries.append((number, len(line.expandtabs(4)) - len(line.expandtabs(4).lstrip()), box, []))
        elif entries and words and line[0] in " \t>":
            entries[-1][3].append(_unescaped(re.sub("^> ?", "", words)))
        elif words and not _IS_CHECKLIST.match(words):
            plan.remarks.append(Remark("text", "Left out, as part of no checklist item.", f"line {number}"))
    reader = records.Reader(plan)
    above: list[tuple[int, Item | None]] = []
    for number, indent, box, body in entries:
        while above and indent < above[-1][0] + 2:
            above.pop()
        title, opened, comment = box[2].partition("<!--")
        comment, _, behind = comment.partition("-->")
        task = _comment(number, comment, plan) if opened else {}
        shown = {"title": _unescaped(f"{title.strip()} {behind.strip()}".strip()), "body": "\n".join(body)}
        if "title" in task and shown["title"] == _one_line(records.text(task["title"])):
            del shown["title"]
        task |= {name: value for name, value in shown.items() if value}
        item = _add(reader, f"line {number}", task, above[-1][1] if above else None)
        if item and (box[1].strip() or not item.status):
            checklist.tick(plan, item, box[1])
        above.append((indent, item))
    reader.finish()
    # A line that a person has added says what it depends on as in any checklist.
    names = {item: item.id for item in plan.items if item.id}
    dependencies.Reader(plan, names).read_tasks((one for one in plan.items if not one.id), is_ordered=False)
    return plan


def _comment(number: int, text: str, plan: Plan) -> dict[str, Any]:
    try:
        fields = json_yaml.from_json(text.strip(), plan.remarks)
    except json.JSONDecodeError:
        fields = None
    if not isinstance(fields, dict):
        raise Refusal("invalid", f"The comment that ends line {number} is not a JSON object. Fix it.")
    return fields
