"""GitHub's issues, as `gh issue list --json` prints them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, takewhile
from typing import Any

from tallyboard.board.importers import records, vocabulary
from tallyboard.board.importers.plan import Item, Plan, Remark

_URL = re.compile(r"https?://([^/\s]+/[^/\s]+/[^/\s]+)/issues/([0-9]+)")
_LINKS = ("blockedby", "blocking", "parent", "subissues")
# `id` is GraphQL's, and people know an issue by its number.
_OWN = {
    "id",
    "url",
    "htmlurl",
    "closed",
    "statereason",
    "assignee",
    "assignees",
    "comments",
    "milestone",
    *_LINKS,
}
_PHRASE = re.compile(r"(?im)(?:^[-*># ]{0,8}|[.(] ?)(?:depends on|blocked by|dependencies)[*: ]{0,4}")
_REFERENCE = re.compile(
    r"(?:https?://[^/\s]{1,100}/)?([\w.-]{1,100}/[\w.-]{1,100})?(?:#|/issues/)([0-9]{1,9})\b", re.A
)
_REFERENCES = re.compile(rf"(?:\[?{_REFERENCE.pattern}(?:, and |, ?| and | )?){{1,50}}", re.A)
_BULLET = re.compile(r" *(?:[-*+]|[0-9]{1,3}\.) +(\[[ xX]\] )?\**")
_PHRASES = 50
_SAID_CHARS = 4000
_NEEDED = {"state": "state", "url": "url", "blockedby": "blockedBy", "parent": "parent"}


def _url(issue: dict[str, Any]) -> re.Match[str] | None:
    return _URL.fullmatch(records.text(issue.get("htmlurl") or issue.get("url")))


def recognises(found: Iterable[Any]) -> bool:
    return any(
        _url(issue) or ("number" in issue and issue.get("state") in ("OPEN", "CLOSED"))
        for issue in map(records.folded, found)
    )


def read(plan: Plan, found: Sequence[tuple[str, Any]]) -> None:
    plan.format, reader = "github", records.Reader(plan)
    plan.source = next((url[1] for _, given in found if (url := _url(records.folded(given)))), None)
    issues = {}
    for where, given in found:
        if item := reader.add(where, records.without(given, _OWN)):
            issues[item] = records.folded(given)
            item.id = _name(plan, issues[item]) or item.id
    reader.finish()
    by_id = {item.id: item for item in issues}
    for item, issue in issues.items():
        _link(plan, item, issue, by_id)
        _complete(item, issue)
    fields = {vocabulary.folded(name) for _, given in found if isinstance(given, dict) for name in given}
    if lacking := [name for key, name in _NEEDED.items() if key not in fields]:
        advice = f"The issues come without {', '.join(lacking)}. Add that to gh's --json, or it is lost."
        plan.remarks.append(Remark("field", advice))


def _name(plan: Plan, issue: dict[str, Any]) -> str:
    """Another repository has the same numbers."""
    if url := _url(issue):
        return url[2] if plan.source in (url[1], None) else f"{url[1].partition('/')[2]}#{url[2]}"
    return records.text(issue.get("number"))


def _nodes(issue: dict[str, Any], name: str) -> list[dict[str, Any]]:
    nodes = records.objects(issue.get(name), "nodes") or records.objects(issue, name)
    return [records.folded(node) for node in nodes]


def _said_in_body(plan: Plan, body: str) -> Iterator[str]:
    """As in "Depends on #7, #8", or in a list under such a heading."""
    for phrase in islice(_PHRASE.finditer(body), _PHRASES):
        rest, *below = body[phrase.end() : phrase.end() + _SAID_CHARS].split("\n")
        bullets = takewhile(bool, map(_BULLET.match, () if rest.strip() else filter(str.strip, below)))
        lines = (one.string[one.end() :] for one in bullets if one and one[1] in (None, "[ ] "))
        for said in filter(None, map(_REFERENCES.match, (rest, *lines))):
            for repository, number in _REFERENCE.findall(said[0]):
                is_here = not repository or (plan.source or "").lower().endswith(f"/{repository.lower()}")
                yield number if is_here else f"{repository}#{number}"


def _link(plan: Plan, item: Item, issue: dict[str, Any], by_id: dict[str | None, Item]) -> None:
    for node in _nodes(issue, "blockedby"):
        # A list of open issues lacks the closed blockers, and those hold nothing back.
        if _name(plan, node) in by_id or records.text(node.get("state")).lower() != "closed":
            item.after.append(_name(plan, node))
    plan.link(item, _said_in_body(plan, item.body))
    item.before += (name for node in _nodes(issue, "blocking") if (name := _name(plan, node)) in by_id)
    item.parent = _name(plan, records.folded(issue.get("parent"))) or item.parent
    for node in _nodes(issue, "subissues"):
        if child := by_id.get(_name(plan, node)):
            child.parent = child.parent or item


def _complete(item: Item, issue: dict[str, Any]) -> None:
    if vocabulary.truth(records.text(issue.get("closed"))):
        item.status = "closed"
    reason = vocabulary.folded(records.text(issue.get("statereason")))
    if vocabulary.is_finished(item.status) and reason in ("notplanned", "duplicate"):
        item.meaning = "cancelled"
    item.body = item.body.replace("\r\n", "\n")
    item.append("URL", records.text(issue.get("htmlurl") or issue.get("url")))
    item.append("Milestone", records.text(records.folded(issue.get("milestone")).get("title")))
    # They are people, and as the board's assignee one would keep every agent off the task.
    item.append("Assignees", ", ".join(records.text(one.get("login")) for one in _nodes(issue, "assignees")))
    for comment in _nodes(issue, "comments"):
        author = records.text(records.folded(comment.get("author")).get("login"))
        item.append(f"Comment by {author}" if author else "Comment", records.text(comment.get("body")))
