"""From a file's bytes to a plan, in whichever format they are."""

import json
import re
from itertools import islice
from pathlib import PurePath
from typing import Any

from tallyboard.board.content import decode, lines, text_stats
from tallyboard.board.importers import beads, csv_table, json_yaml, markdown, records, taskmaster, vocabulary
from tallyboard.board.importers.plan import Item, Plan, Remark, require_few
from tallyboard.kernel import Refusal, limits
from tallyboard.kernel.refusal import listing, quote

FILE_BYTES = 64 * limits.MIB
FORMATS = ("markdown", "json", "yaml", "csv")

_SUFFIXES = {
    **dict.fromkeys((".md", ".markdown", ".mdx"), "markdown"),
    **dict.fromkeys((".json", ".jsonc", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".yaml", ".yml"), "yaml"),
    **dict.fromkeys((".csv", ".tsv"), "csv"),
}
_LISTS = ("tasks", "issues", "items", "todos", "todo", "plan")
# Pasted from a chat.
_FENCED = re.compile(r"\s*```(\w*)[ \t]*\n(.*)\n```\s*", re.DOTALL)
_JSON = re.compile(r'\s*(?:[{/]|\[\s*[{"/])')
_YAML = re.compile(r"(?:\s*+#.*\n)*+\s*+(?:---|%YAML|- |[\w-]+:\s)")


def read(data: bytes, name: str, kind: str | None = None, tag: str | None = None) -> Plan:
    text, encoding = _text(data)
    kind = kind or _SUFFIXES.get(PurePath(name).suffix.lower())
    fenced = _FENCED.fullmatch(text)
    if fenced and (kind != "markdown" or "\n```" not in fenced[2]):
        text = f"\n{fenced[2]}\n"
    kind = kind or _guess(text)
    if kind in ("json", "yaml"):
        plan = _structured(text, kind, tag)
    else:
        plan = markdown.read(text) if kind == "markdown" else csv_table.read(text)
    if tag not in (None, taskmaster.DEFAULT_TAG) and plan.tag is None:
        raise Refusal("invalid", "The file has no tags, as a tagged Task Master file would. Leave out --tag.")
    if kind == "markdown" and not plan.items:
        raise Refusal("invalid", "The file has no checklist. Begin each task's line with `- [ ] `.")
    if not encoding.startswith("utf"):
        guessed = f"The file is not Unicode, and was read as {encoding}."
        plan.remarks.append(Remark("text", f"{guessed} If letters look wrong, save it as UTF-8."))
    if "\ufffd" in text:
        plan.remarks.append(
            Remark("text", "Some characters are damaged, and show as \ufffd. Save the file as UTF-8.")
        )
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
    if not text.strip():
        raise Refusal("invalid", "The file is empty. Check its name.")
    return text_stats.plain(text), encoding


def _guess(text: str) -> str:
    if _JSON.match(text):
        return "json"
    return "markdown" if markdown.recognises(text) else "yaml" if _YAML.match(text) else "csv"


def _structured(text: str, kind: str, tag: str | None) -> Plan:
    plan = Plan(kind)
    parts = (
        _json(plan, text) if kind == "json" else [*records.numbered(json_yaml.from_yaml(text, plan.remarks))]
    )
    found = _tasks(plan, parts[0][1], tag) if len(parts) == 1 and not plan.left_out else []
    for where, part in parts if len(parts) > 1 or plan.left_out else ():
        holds_tasks = isinstance(part, list) or (isinstance(part, dict) and [*part] == ["tasks"])
        found += _tasks(plan, part, tag, f"{where}.") if holds_tasks else [(where, part)]
    require_few(len(found))
    if beads.recognises(record for _, record in found):
        beads.read(plan, found)
    elif plan.tag or taskmaster.recognises(record for _, record in found):
        taskmaster.read(plan, found)
    else:
        records.Reader(plan).read(found)
    return plan


def _json(plan: Plan, text: str) -> list[tuple[str, Any]]:
    """One document, or one on each line."""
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
        if others := [quote(name) for name in document if name != key]:
            plan.remarks.append(Remark("field", f"Left out, as not among the tasks: {listing(others)}."))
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
