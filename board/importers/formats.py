"""From a file's bytes to a plan, in whichever format they are."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path, PurePath
from typing import Any

from tallyboard.board.content import decode, lines, text_stats
from tallyboard.board.importers import (
    backlog,
    beads,
    checklist,
    csv_table,
    exported,
    github,
    jira,
    json_yaml,
    kiro,
    linear,
    markdown,
    ralph,
    records,
    spec_kit,
    taskmaster,
    vocabulary,
)
from tallyboard.board.importers.plan import Item, Plan, Remark, require_few, require_few_values
from tallyboard.kernel import Refusal, limits
from tallyboard.kernel.refusal import listing, quote

FILE_BYTES = 64 * limits.MIB
_SYNTAX = {
    **dict.fromkeys(("markdown", "spec-kit", "kiro", "backlog"), "markdown"),
    **dict.fromkeys(("json", "beads", "taskmaster", "ralph", "github"), "json"),
    "yaml": "yaml",
    **dict.fromkeys(("csv", "jira", "linear"), "csv"),
}
FORMATS = tuple(_SYNTAX)

SUFFIXES = {
    **dict.fromkeys((".md", ".markdown", ".mdx"), "markdown"),
    **dict.fromkeys((".json", ".jsonc", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".yaml", ".yml"), "yaml"),
    **dict.fromkeys((".csv", ".tsv"), "csv"),
}
_TOOLS = {"beads": beads, "github": github, "taskmaster": taskmaster}
_HEADER_CHARS = 10_000
_LISTS = ("tasks", "issues", "items", "todos", "todo", "plan")
# Pasted from a chat.
_FENCED = re.compile(r"\s*```(\w*)[ \t]*\n(.*)\n```\s*", re.DOTALL)
_CONFLICT = re.compile(r"(?m)^<{7} ")
_JSON = re.compile(r'\s*(?:[{/]|\[\s*[{"/])')
_YAML = re.compile(r"(?:\s*+#.*\n)*+\s*+(?:---|%YAML|- |[\w-]+:\s)")


def read(data: bytes, name: str, kind: str | None = None, tag: str | None = None) -> Plan:
    """`name` is the file's path, since its place can tell its format."""
    text, encoding = _text(data)
    syntax = _SYNTAX[kind] if kind else SUFFIXES.get(PurePath(name).suffix.lower())
    fenced = _FENCED.fullmatch(text)
    if fenced and (syntax != "markdown" or "\n```" not in fenced[2]):
        text = f"\n{fenced[2]}\n"
    syntax = syntax or _guess(text)
    if syntax in ("markdown", "yaml"):
        _refuse_conflicts(text)
    if syntax == "markdown":
        plan = _markdown(text, name, kind)
    else:
        plan = _table(text, kind) if syntax == "csv" else _structured(text, syntax, kind, tag)
    if tag not in (None, taskmaster.DEFAULT_TAG) and plan.tag is None:
        raise _no_tags()
    if plan.format == "beads" and ".beads" in PurePath(name).parts:
        plan.remarks.append(Remark("text", beads.FRESH))
    plan.remarks += _about_encoding(text, encoding)
    return plan


def read_folder(folder: Path, kind: str | None = None, tag: str | None = None) -> Plan:
    paths, plan = backlog.files(folder), Plan("backlog")
    if tag is not None:
        raise _no_tags()
    require_few(len(paths))
    if sum(path.stat().st_size for path in paths) > FILE_BYTES:
        raise Refusal(
            "too_large", f"The folder's files come to over {FILE_BYTES // limits.MIB} MiB. Split it."
        )

    def texts() -> Iterator[tuple[str, str]]:
        for path in paths:
            where = path.relative_to(folder).as_posix()
            try:
                text, encoding = _text(path.read_bytes())
            except Refusal as refusal:
                plan.leave_out("unreadable", Item(where), refusal.message.rstrip("."))
                continue
            plan.remarks += (remark._replace(where=where) for remark in _about_encoding(text, encoding))
            yield where, text

    backlog.read(plan, texts())
    if not plan.items or kind not in (None, "backlog"):
        raise Refusal("invalid", "Only a folder of Backlog.md tasks can be imported whole. Name one file.")
    return plan


def _refuse_conflicts(text: str) -> None:
    """Both sides of an unfinished merge would pass for tasks."""
    found = _CONFLICT.search(text)
    if found and "\n>>>>>>> " in text and text.count("```", 0, found.start()) % 2 == 0:
        line = text.count("\n", 0, found.start()) + 1
        raise Refusal("invalid", f"The file has a merge conflict at line {line}. Resolve it.")


def _no_tags() -> Refusal:
    return Refusal("invalid", "The file has no tags, as a tagged Task Master file would. Leave out --tag.")


def _about_encoding(text: str, encoding: str) -> Iterator[Remark]:
    if not encoding.startswith("utf"):
        guessed = f"The file is not Unicode, and was read as {encoding}."
        yield Remark("text", f"{guessed} If letters look wrong, save it as UTF-8.")
    if "\ufffd" in text:
        yield Remark("text", "Some characters are damaged, and show as \ufffd. Save the file as UTF-8.")


def _markdown(text: str, name: str, kind: str | None) -> Plan:
    if kind in (None, "markdown") and exported.is_checklist(text):
        return exported.read_checklist(text)
    if kind == "backlog" or (kind is None and backlog.recognises(text)):
        backlog.read(plan := Plan("backlog"), [(PurePath(name).name, text)])
        return plan
    if kind == "spec-kit" or (kind is None and spec_kit.recognises(text, name)):
        plan = spec_kit.read(text)
    elif kind == "kiro" or (kind is None and kiro.recognises(text, name)):
        plan = kiro.read(text)
    else:
        plan = markdown.read(text)
    if not plan.items:
        raise Refusal("invalid", "The file has no checklist. Begin each task's line with `- [ ] `.")
    if plan.format != "markdown":
        plan.plain = markdown.without_links(text)
    return plan


def _table(text: str, kind: str | None) -> Plan:
    header, found = csv_table.read(plan := Plan("csv"), text)
    columns = {*map(vocabulary.folded, header)}
    if kind == "jira" or (kind != "linear" and jira.recognises(columns)):
        jira.read(plan, found)
    elif kind == "linear" or linear.recognises(columns):
        linear.read(plan, found)
    else:
        records.Reader(plan).read(found)
    return plan


def _text(data: bytes) -> tuple[str, str]:
    """With its encoding."""
    if len(data) > FILE_BYTES:
        raise Refusal("too_large", f"The file is over {FILE_BYTES // limits.MIB} MiB. Split it.")
    encoding = decode.detect(lambda: [data])
    if encoding is None:
        raise Refusal("invalid", "The file is not text. Save a workbook as CSV, and unpack an archive.")
    # DOS ends a file with Ctrl-Z, and files that were joined keep their byte-order marks.
    text = "".join(lines.pieces(decode.decoded([data], encoding))).rstrip("\x1a\0").replace("\ufeff", "")
    if text.count("\n") > limits.PLAN_LINES:
        raise Refusal("too_large", f"The file has over {limits.PLAN_LINES:,} lines. Split it.")
    if not text.strip():
        raise Refusal("invalid", "The file is empty. Check its name.")
    return text_stats.plain(text), encoding


def _guess(text: str) -> str:
    if _JSON.match(text):
        return "json"
    # The bodies in other formats hold checklists too.
    if exported.is_yaml(text):
        return "yaml"
    columns = {*map(vocabulary.folded, re.split("[,;\t]", text[:_HEADER_CHARS].partition("\n")[0]))}
    if {"title", "id"} <= {*map(vocabulary.FIELDS.get, columns)}:
        return "csv"
    if checklist.boxes(text) or backlog.recognises(text) or exported.is_checklist(text):
        return "markdown"
    return "yaml" if _YAML.match(text) else "csv"


def _structured(text: str, syntax: str, kind: str | None, tag: str | None) -> Plan:
    plan, tool = Plan(syntax), None if kind == syntax else kind
    parts = (
        _json(plan, text)
        if syntax == "json"
        else [*records.numbered(json_yaml.from_yaml(text, plan.remarks))]
    )
    whole = parts[0][1] if len(parts) == 1 else None
    if tool == "ralph" or (tool is None and ralph.recognises(whole)):
        ralph.read(plan, whole)
        return plan
    if isinstance(whole, dict) and exported.KEY in whole:
        exported.read(plan, whole)
        return plan
    found = _tasks(plan, parts[0][1], tag) if len(parts) == 1 and not plan.left_out else []
    for where, part in parts if len(parts) > 1 or plan.left_out else ():
        holds_tasks = isinstance(part, list) or (isinstance(part, dict) and [*part] == ["tasks"])
        found += _tasks(plan, part, tag, f"{where}.") if holds_tasks else [(where, part)]
    require_few(len(found))
    if plan.tag and tool is None:
        tool = "taskmaster"
    known = (name for name, module in _TOOLS.items() if module.recognises(record for _, record in found))
    if tool := tool or next(known, None):
        _TOOLS[tool].read(plan, found)
    else:
        records.Reader(plan).read(found)
    return plan


def _json(plan: Plan, text: str) -> list[tuple[str, Any]]:
    """One document, or one on each line."""
    # A list or an object costs several times what a plain value does.
    require_few_values(text.count(",") + 2 * (text.count("[") + text.count("{")))
    try:
        return [("line 1", json_yaml.from_json(text, plan.remarks))]
    except json.JSONDecodeError as error:
        broken = Refusal(
            "invalid",
            f"The JSON is broken at line {error.lineno}, column {error.colno}: {error.msg}. Fix it.",
        )
    numbered = ((number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip())
    filled = list(islice(numbered, limits.TASKS_PER_IMPORT + 1))
    # The inner lines of one broken document must not pass for records.
    if filled[0][1].strip()[-1] in "[{":
        raise broken
    require_few(len(filled))
    found = []
    for number, line in filled:
        try:
            found.append(
                (f"line {number}", json_yaml.from_json(line.strip().removesuffix(","), plan.remarks))
            )
        except json.JSONDecodeError as error:
            plan.leave_out("unreadable", Item(f"line {number}"), f"it is not JSON ({error.msg})")
    if 2 * sum(isinstance(record, dict) for _, record in found) < len(filled) - 3 or not found:
        raise broken
    return found


def _tasks(plan: Plan, document: Any, tag: str | None, prefix: str = "record ") -> list[tuple[str, Any]]:
    if isinstance(document, list):
        return [*records.numbered(document, prefix)]
    if not isinstance(document, dict):
        raise Refusal("invalid", "The file holds one value, and no tasks. Give a list of them.")
    if tagged := taskmaster.tags(document):
        return [*records.numbered(taskmaster.choose(plan, tagged, tag), prefix)]
    names = {vocabulary.folded(name): name for name in document}
    key = next((names[one] for one in _LISTS if isinstance(document.get(names.get(one)), list | dict)), None)
    if key is not None:
        plan.ignore(name for name in document if name != key)
        return [*records.numbered(document[key], prefix)]
    if any(vocabulary.FIELDS.get(name) == "title" for name in names):
        return [(f"{prefix}1", document)]
    if document and all(isinstance(value, dict) for value in document.values()):
        return [*records.numbered(document, prefix)]
    raise Refusal(
        "invalid",
        f"The file has no list of tasks: it holds {listing(map(quote, document)) or 'nothing'}. "
        "Give a list, at the top or under `tasks`.",
    )
