"""What other tools and people call a task's fields, states and priorities."""

import re
import unicodedata
from functools import lru_cache


def _table(**meanings: str) -> dict[str, str]:
    return {word: meaning for meaning, words in meanings.items() for word in words.split()}


# Of several that mean the title, the id or the state, the first listed wins.
FIELDS = _table(
    id="id taskid issuekey key issueid identifier number no nr #",
    title="title summary taskname tasktitle task name subject todo item content",
    body="body description desc taskdescription text",
    more="details design acceptancecriteria steps teststrategy notes note comments comment closereason",
    status="state status",
    done="passes done completed complete finished checked isdone",
    priority="priority prio pri",
    topic="topic",
    labels="labels label tags tag",
    after="after dependencies dependency dependson depends deps blockedby needs requires prerequisites "
    "predecessors isblockedby blockers",
    before="blocks blocking successors",
    parent="parent parentid parentkey parentissue parenttask parenttaskid epic",
    children="subtasks children tasks",
    assignee="assignee",
    paths="paths",
    inputs="inputs",
    gates="gates gate",
    review="review",
    max_attempts="maxattempts",
    delay_s="delays",
)
# Normalizing settles `started` and `blocked`. The board is sent the other four.
STATUSES = _table(
    open="open todo pending new ready backlog notstarted planned unstarted reopened queued",
    started="inprogress doing started active wip claimed hooked review inreview failed",
    blocked="blocked waiting",
    parked="parked deferred onhold hold paused postponed someday icebox draft pinned",
    done="done closed complete completed finished resolved fixed merged shipped",
    cancelled="cancelled canceled wontfix wontdo dropped rejected abandoned obsolete duplicate skipped "
    "notplanned",
)
DELETED = ("deleted", "tombstone")
_PRIORITIES = _table(
    p0="critical urgent highest blocker",
    p1="high major",
    p2="medium normal med default",
    p3="low minor",
    p4="lowest trivial backlog",
)
_TRUTHS = _table(
    yes="true yes y x on 1 ✓ ✔ ☑ ✅ wahr vrai ja oui", no="false no n off 0 ☐ falsch faux nein non"
)


@lru_cache(maxsize=4096)
def folded(name: str) -> str:
    """`Depends on`, `depends_on` and `dependsOn` are one word."""
    name = unicodedata.normalize("NFKC", name).casefold().strip()
    return re.sub(r"[\W_]+", "", name) or name.rstrip("\ufe0f")


def is_finished(status: str) -> bool:
    return STATUSES.get(folded(status)) in ("done", "cancelled")


def truth(text: str) -> bool | None:
    meaning = _TRUTHS.get(folded(text))
    return None if meaning is None else meaning == "yes"


def priority(text: str) -> int | None:
    """It may lie outside the board's range."""
    text = unicodedata.normalize("NFKC", text).strip()
    number = re.fullmatch(r"[pP]?([-+]?[0-9]{1,9})(?:[.,]0+)?(?:[eE]\+?0+)?(?:\s*[-:(]\s*[^\W\d].*)?", text)
    if number:
        return int(number[1])
    named = _PRIORITIES.get(folded(text))
    return None if named is None else int(named[1])
