"""Dependencies that a Markdown plan states in words, such as "depends on T012-T014"."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise

from tallyboard.board.importers import ids
from tallyboard.board.importers.plan import Item, Plan
from tallyboard.kernel.refusal import quote
from tallyboard.policies.tasks.lookup import loose

T_ID = r"T-?[0-9]{1,6}[a-z]?(?:\.[0-9]{1,3}){0,3}(?![a-z0-9])"
NUMBER = r"[0-9]{1,4}(?:\.[0-9]{1,4}){0,5}[a-z]?(?![a-z0-9])"
_TO = r"[*`\]]{0,2} ?(?:[-–—~…]|\.\.\.?|to|through|thru) ?[*`\[]{0,2}"
_T_SPAN = re.compile(rf"(?<![a-z0-9])({T_ID})(?:{_TO}({T_ID})|[-–]([0-9]{{3,6}})\b)?", re.I)
_NUMBER_SPAN = re.compile(rf"({NUMBER})(?:{_TO}({NUMBER}))?()", re.I)
_FILLER = r"(?:[\s,&+/*`#\[\]]|and\b|tasks?\b|steps?\b)"
# A bare number is a task only in a list of nothing else: "depends on 2 services" names none.
_NUMBER_LIST = re.compile(
    rf"(?:{_FILLER}{{0,12}}+{_NUMBER_SPAN.pattern}(?:(?<=\.[0-9])|(?<=\.[0-9]{{2}})|(?!\s+(?!and\b)[a-z])))+"
    rf"|\s*tasks? {NUMBER}",
    re.I,
)
_LEADING = re.compile(rf"(?:\[P\] ?)?[*_`\[(]{{0,4}}(?:Task )?({T_ID}|{NUMBER})", re.I)

_SURE = r"depend(?:s|ing|ent)?[ _-]?(?:up)?on|blocked[ _-]?(?:by|on)|wait(?:s|ing)? (?:for|on)"
_LABEL = r"depends|deps?|dependenc(?:y|ies)|prerequisites?|prereqs?|依赖于?|依賴於?|依存"
_VAGUE = r"requires?|needs?|after"
_PHRASE = re.compile(
    r"(?P<no>(?:\bno|\bnot|n't|\bwithout) (?:[a-z]{1,12} )?)?"
    rf"(?<![a-z])(?:(?P<sure>{_SURE})|(?P<label>{_LABEL})|(?P<vague>{_VAGUE})"
    r"|(?P<blocks>(?:un)?blocks))(?![a-z])"
    r"[*_ ]{0,3}(?P<colon>[:：])?[*_ ]{0,4}",
    re.I,
)
_CLAUSE_CHARS = 1000
_CLAUSE_END = re.compile(
    r"[;)|]|\.\s"
    r"|\b(?:(?:un)?blocks|parallel|before|but|not|until|independent|enables|(?:needed|required) by)\b",
    re.I,
)
_ASIDE = re.compile(r"\(([^()]{0,200})\)")
_LIST_LINE = re.compile(r"\s*[-*+] +")
_NONE = re.compile(r"\W{0,8}(?:none|nothing|no|n/a|无|無|なし)\b|\W*$", re.I)
_STATEMENT_ENDS = re.compile(r";|\.\s")
_VERB = re.compile(rf"\b(?:(blocks?|before)|{_SURE}|{_VAGUE})\b|(→|-{{1,2}}>)", re.I)
_BETWEEN_IDS = re.compile(rf"{_FILLER}|[-.:]", re.I)
_TOGETHER_AFTER = re.compile(r"\bparallel,? (?=after\b)", re.I)


def leading_name(title: str) -> str | None:
    """The number or id by which other lines may name this one."""
    found = _LEADING.match(title)
    return found[1] if found else None


def _has_only_ids(text: str) -> bool:
    return not _BETWEEN_IDS.sub("", _T_SPAN.sub(" ", text))


def _key(name: str) -> str:
    return loose(name.replace("-", ""))


class Reader:
    def __init__(self, plan: Plan, names: Mapping[Item, str]) -> None:
        self._plan, self._items = plan, [*names]
        self._places: dict[str, list[int]] = {}
        for place, name in enumerate(names.values()):
            self._places.setdefault(_key(name), []).append(place)
        self._has_ids = any(name[0] in "Tt" for name in names.values())
        self._has_numbers = any(name[0].isdecimal() for name in names.values())

    def read_tasks(self, items: Iterable[Item], is_ordered: bool) -> set[Item]:
        """Gives the tasks that depend on something which they do not name. Only an order can hold those."""
        unclear = set()
        for item in items:
            text = f"{item.title}\n{item.body}"
            read_to = 0
            for phrase in _PHRASE.finditer(text):
                if phrase["no"] or phrase.end() < read_to:
                    continue
                clause, links = _clause(text, phrase.end()), len(item.after)
                if self._read_phrase(item, phrase, clause, is_ordered):
                    unclear.add(item)
                # Its ids are all taken, so a phrase within it would only find them again.
                read_to = phrase.end() + len(clause) if len(item.after) > links and self._has_ids else 0
        return unclear

    def _read_phrase(self, item: Item, phrase: re.Match[str], clause: str, is_ordered: bool) -> bool:
        lead = phrase.string[max(0, phrase.start() - 16) : phrase.start()].rstrip(" *_-+")
        is_field = bool(phrase["colon"]) and lead.endswith(("\n", "(", "["))
        is_sure = bool(phrase["sure"] or phrase["label"] or phrase["colon"])
        found = self._named(clause, is_sure)
        if phrase["blocks"]:
            item.before += found
        elif found:
            self._plan.link(item, found)
        elif (is_field or (phrase["sure"] and lead.endswith("("))) and not _NONE.match(clause):
            words = ids.one_line(clause).strip("*_`.] ")
            if phrase["sure"] and not is_ordered:
                # Perhaps a title. If not, the board parks the task.
                item.after.append(words)
            elif not phrase["vague"]:
                outcome = "comes after all before it" if is_ordered else "waits for nothing there"
                self._plan.remark("link", item, f"{quote(words)} names no task, so it {outcome}.")
                return True
        return False

    def _named(self, clause: str, is_sure: bool) -> list[Item | str]:
        first = _T_SPAN.search(clause) if self._has_ids else None
        if first and (is_sure or _has_only_ids(clause[: first.start()])):
            return self._spans(_T_SPAN, clause)
        is_meant = self._has_numbers and (is_sure or clause.lower().startswith("task"))
        listed = _NUMBER_LIST.match(clause) if is_meant else None
        return self._spans(_NUMBER_SPAN, listed[0]) if listed else []

    def _spans(self, pattern: re.Pattern[str], text: str) -> list[Item | str]:
        found: list[Item | str] = []
        for first, last, digits in pattern.findall(text):
            names = (first, last or (f"T{digits}" if digits else first))
            start, end = (self._places.get(_key(name), []) for name in names)
            if len(start) == len(end) == 1 and start <= end:
                self._plan.count_links(end[0] - start[0])
                span = self._items[start[0] : end[0] + 1]
                # A range means the work in it, and would wait for ever for what was struck out.
                found += (one for one in span if start == end or one.status != "cancelled")
            else:
                found += dict.fromkeys(names)
        return found

    def read_statements(self, line: str) -> None:
        """A line about several tasks: "T008 blocks T009", "Tests (T004-T007) before T008", "T1 → T2"."""
        for statement in _STATEMENT_ENDS.split(_TOGETHER_AFTER.sub("", line[:_CLAUSE_CHARS])):
            for later, earlier, is_plain in self._pairs(statement):
                for item in (one for one in later if isinstance(one, Item)):
                    # Looser wording may be misread, so it counts only where it agrees with the file's order.
                    meant = (one for one in earlier if is_plain or self._is_above(one, item))
                    self._plan.link(item, meant)

    def _pairs(self, statement: str) -> Iterator[tuple[list[Item | str], list[Item | str], bool]]:
        verbs = [*_VERB.finditer(statement)]
        if re.search(r"\b(?:not?|parallel)\b|n't", statement, re.I):
            return
        sides = _VERB.sub("\n", statement).split("\n")
        for verb, (left, right) in zip(verbs, pairwise(sides), strict=True):
            is_plain = len(verbs) == 1 and all(
                _has_only_ids(_ASIDE.sub("", side)) and not _T_SPAN.search("".join(_ASIDE.findall(side)))
                for side in (left, right)
            )
            first, second = self._spans(_T_SPAN, left), self._spans(_T_SPAN, right)
            yield (second, first, is_plain) if verb[1] or verb[2] else (first, second, is_plain)

    @staticmethod
    def _is_above(one: Item | str, item: Item) -> bool:
        return isinstance(one, Item) and (len(one.where), one.where) < (len(item.where), item.where)


def _clause(text: str, start: int) -> str:
    """What follows a phrase: the rest of its line, or the list under it."""
    clause, *below = text[start : start + _CLAUSE_CHARS].split("\n")
    for line in below:
        bullet = _LIST_LINE.match(line)
        is_listed = bullet and leading_name(line[bullet.end() :])
        # A list also goes on where a long line was wrapped.
        if not (is_listed or (not bullet and clause.rstrip().endswith((",", " and")))):
            break
        clause += f", {line[bullet.end() if bullet else 0 :]}"
    return _CLAUSE_END.split(_ASIDE.sub(r" \1 ", clause), maxsplit=1)[0]
