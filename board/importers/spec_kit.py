"""Spec Kit's tasks.md: phases of tasks that run in order, except for neighbours that are marked [P]."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath

from tallyboard.board.importers import checklist, dependencies, order, vocabulary
from tallyboard.board.importers.checklist import Checklist
from tallyboard.board.importers.plan import Item, Plan

_TAGS = r"(?:[*_`]{0,2}\[[\w ,/+-]{1,24}\](?!\()[*_`]{0,2}\s{0,4}|\(P\)\s{0,4}){0,8}"
# The id may be bold, in code, in brackets, struck out, or behind its tags or a tick.
_TASK = re.compile(
    rf"(?P<tick>[✅✓✔]\ufe0f? ?)?(?P<early>{_TAGS}?)(?P<open>[*_`~]{{0,4}})[\[(]?(?:Task )?"
    rf"(?P<id>{dependencies.T_ID})(?![-–]T?[0-9])[\])]?(?P<close>[*_`~:.]{{0,5}})\s{{0,4}}(?:[-–—:]\s{{1,4}})?"
    rf"(?P<tags>{_TAGS})(?:[-–—:]\s{{1,4}})?(?P<title>.*)",
    re.I,
)
_TAG = re.compile(r"[\[(]([^\])]+)[\])]")
_HEADING = re.compile(r"(?m)^#{1,6}[ \xa0]+(?:(?:- )?\[.\] )?(.*)")
_PHASE = re.compile(r"\W{0,8}Phase\W{0,3}([0-9]{1,3}(?:\.[0-9]{1,3})?[a-z]?)?", re.I)
_STORY = r"\b(?:US-?|(?:User )?Stor(?:y|ies) )([0-9]{1,3})"
_STORIES = re.compile(rf"{_STORY}((?:(?:, | and | & |/|[-–])[0-9]{{1,3}}\b){{0,20}})", re.I)
_PHASES = re.compile(r"\bPhases? ([0-9]{1,3}(?:\.[0-9]{1,3})?)", re.I)
_ABOUT_STORY = re.compile(rf"[-*+ ]{{0,6}}(?:Phase [0-9]{{1,3}}\W{{1,4}})?{_STORY}[^:]{{0,120}}:(.*)", re.I)
_NO_NEED = re.compile(
    r"\b(?:independent(?:ly)? of|no dependenc|not? depend|may integrate|parallel)[^.;]*?(?=[.;]| - | but |$)",
    re.I,
)
_STARTS_EARLY = re.compile(r"foundation|phase|independent|no dependenc", re.I)
_WAITS_FOR_MORE = re.compile(r"\b(?:all|other|previous|prior|both) (?:\w+ ){0,2}stories", re.I)
_ALL_PARALLEL = re.compile(r"stories (?:can|may) [\w ]{1,30}in parallel", re.I)
_STATUS = re.compile(r"(?mi)^[-* ]{0,6}Status[*: ]{1,6}(.{1,40})")
_DONE_AT_END = re.compile(r"(?:✅|\[[xX]\])[ *]{0,3}(?:(?i:done|completed?)[ *]{0,3})?$")
_LINE_CHARS = 1000


def recognises(text: str, name: str) -> bool:
    boxes, headings = checklist.boxes(text), _HEADING.findall(text)
    tasks = [task for words in (*boxes, *headings) if (task := _TASK.fullmatch(words))]
    is_in_place = PurePath(name).name == "tasks.md" and "specs" in PurePath(name).parts[-4:]
    has_tags = any(re.search(r"\[(?:P|US[0-9]+)\]", task["early"] + task["tags"]) for task in tasks)
    has_phases = any(map(_PHASE.match, headings)) and len(tasks) > 1
    return bool(tasks) and (has_tags or is_in_place or has_phases)


def read(text: str) -> Plan:
    found = Checklist(
        Plan("spec-kit"),
        # A box with no id under a task is one of its acceptance criteria.
        is_task=lambda words, is_nested: not is_nested or bool(_TASK.fullmatch(words)),
        is_task_heading=lambda words: bool(_TASK.fullmatch(words)),
    )
    plan = found.read(text)
    parallel = {item for item in plan.items if _name(item)}
    _leave_out_checks(plan, found.headings_of)
    reader = dependencies.Reader(plan, {item: item.id for item in plan.items if item.id})
    parallel -= reader.read_tasks(plan.items, is_ordered=True)
    about_order = [
        line.text[:_LINE_CHARS]
        for line in found.prose
        if not line.is_code and re.search("(?i)dependenc|order", " ".join(line.headings[-2:]))
    ]
    for line in about_order:
        reader.read_statements(line)
    _link_in_order(plan, found.headings_of, parallel, about_order)
    return plan


def _name(item: Item) -> bool:
    """Takes the id and the tags off the title. Gives whether it may run beside its neighbours."""
    if not (task := _TASK.fullmatch(item.title)):
        return False
    item.id, item.title = f"T{task['id'][1:]}", task["title"]
    if task["open"] and task["open"] not in task["close"] + task["tags"]:
        item.title = item.title.replace(task["open"], "", 1)
    status = _STATUS.search(item.body)
    said = status and vocabulary.STATUSES.get(vocabulary.folded(status[1]))
    if item.status == "open":
        is_done = task["tick"] or said == "done" or _DONE_AT_END.search(item.title[-40:])
        is_done = is_done or (status and "[x]" in status[1].lower())
        item.status = "done" if is_done else "cancelled" if "~~" in task["open"] else "open"
    tags = _TAG.findall(task["early"] + task["tags"])
    item.labels = [tag for tag in tags if tag.upper() != "P"]
    return len(tags) > len(item.labels)


def _leave_out_checks(plan: Plan, headings_of: Mapping[Item, tuple[str, ...]]) -> None:
    """Under a heading with no ids, boxes check the plan itself, as in "All contracts have tests"."""
    with_ids = {headings_of[item] for item in plan.items if item.id}
    phases = {path for path in headings_of.values() if path and _PHASE.match(path[-1])}
    of_work = with_ids | phases
    checks = {item for item in plan.items if with_ids and headings_of[item] not in of_work}
    for item in (item for item in plan.items if item in checks):
        plan.leave_out("untitled", item, "no box under its heading has an id, so it is taken for a check")
    plan.items = [item for item in plan.items if item not in checks]


@dataclass(eq=False)
class _Phase:
    number: str | None
    story: str | None
    items: list[Item] = field(default_factory=list)
    needs: list["_Phase"] = field(default_factory=list)
    # The tasks that run together at its end so far, and what those come after.
    step: list[Item] = field(default_factory=list)
    earlier: list[Item] = field(default_factory=list)


def _phases(items: Sequence[Item], headings_of: Mapping[Item, tuple[str, ...]]) -> list[_Phase]:
    phases: dict[tuple[str, ...], _Phase] = {}
    for item in items:
        path = headings_of[item]
        # In another language no heading says "Phase", and the one under the file's title is meant.
        depth = next((n for n, name in enumerate(path, 1) if _PHASE.match(name)), min(2, len(path)))
        name = path[depth - 1] if depth else ""
        number, story = _PHASE.match(name), re.search(_STORY, name, re.I)
        phase = _Phase(number[1] if number else None, story[1] if story else None)
        phases.setdefault(path[:depth], phase).items.append(item)
    return [*phases.values()]


def _stories_needed(phases: Sequence[_Phase], about_order: Sequence[str]) -> dict[_Phase, list[_Phase]]:
    """For each story that the file lets start before its turn, the other stories that it does wait for."""
    said: dict[str | None, str] = defaultdict(str)
    for line in filter(None, map(_ABOUT_STORY.match, about_order)):
        said[line[1]] = f"{said[line[1]]}; {line[2]}"[:_LINE_CHARS]
    all_parallel = any(map(_ALL_PARALLEL.search, about_order))
    stories = [phase for phase in phases if phase.story]
    by_story, by_number = {one.story: one for one in stories}, {one.number: one for one in stories}
    found = {}
    for phase in stories:
        text = _NO_NEED.sub("", said[phase.story])
        named = [by_number.get(number) for number in _PHASES.findall(text)]
        for first, more in _STORIES.findall(text):
            numbers = [int(number) for number in re.findall("[0-9]+", f"{first} {more}")]
            is_range = "-" in more or "–" in more
            named += (
                by_story.get(str(n)) for n in (range(numbers[0], numbers[-1] + 1) if is_range else numbers)
            )
        needed = [one for one in named if one and one is not phase]
        is_free = (
            needed or _STARTS_EARLY.search(said[phase.story]) or (all_parallel and not said[phase.story])
        )
        if is_free and not _WAITS_FOR_MORE.search(text):
            found[phase] = needed
    return found


def _link_in_order(
    plan: Plan,
    headings_of: Mapping[Item, tuple[str, ...]],
    parallel: Collection[Item],
    about_order: Sequence[str],
) -> None:
    groups = order.siblings(plan)
    top = {*groups.pop(None, [])}
    phases = _phases([item for item in plan.items if item in top], headings_of)
    early = _stories_needed(phases, about_order)
    phases = order.postponed(phases, early)
    last_shared: list[_Phase] = []
    open_ended: list[_Phase] = []
    for phase in phases:
        phase.needs = [*last_shared, *early[phase]] if phase in early else open_ended
        open_ended = [*open_ended, phase] if phase in early else [phase]
        last_shared = last_shared if phase.story else [phase]
        plan.count_links(len(open_ended))
    phase_of = {item: phase for phase in phases for item in phase.items}
    needs = {item: [one for one in item.after if isinstance(one, Item) and one in top] for item in top}
    for item in order.postponed([*phase_of], needs):
        _append(plan, phase_of[item], item, parallel, headings_of)
    for children in groups.values():
        steps = _Phase(None, None)
        for item in children:
            _append(plan, steps, item, parallel, headings_of)


def _append(
    plan: Plan,
    phase: _Phase,
    item: Item,
    parallel: Collection[Item],
    headings_of: Mapping[Item, tuple[str, ...]],
) -> None:
    if not phase.step:
        phase.earlier = _ends(phase.needs)
    elif not (
        item in parallel and (last := phase.step[-1]) in parallel and headings_of[item] == headings_of[last]
    ):
        phase.earlier, phase.step = phase.step, []
    plan.link(item, phase.earlier)
    phase.step.append(item)


def _ends(phases: Sequence[_Phase]) -> list[Item]:
    """The last tasks of these phases. For one that is put off whole, those of the phases that it needs."""
    seen, unseen, ends = set(), [*reversed(phases)], []
    while unseen:
        if (phase := unseen.pop()) not in seen:
            seen.add(phase)
            ends += phase.step
            unseen += () if phase.step else phase.needs
    covered = {one for phase in seen if phase.step for one in phase.earlier}
    return [one for one in ends if one not in covered]
