"""Every operation, on a board that has some of everything, with arguments that are nearly right."""

import json
import random as randomness
from typing import get_args, get_origin

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallyboard.board.protocol.arguments import Fields, bare
from tallyboard.board.protocol.operation import Command
from tallyboard.board.protocol.request import nests_deeper
from tallyboard.board.protocol.session import Session
from tallyboard.board.render import tokens
from tallyboard.kernel import limits
from tallyboard.projections.search import terms
from tests.compatibility.record_board import BOARDS
from tests.fuzz.effort import examples, seeds
from tests.fuzz.inputs import AWKWARD, NUMBERS, json_values, made_of
from tests.support.exports import parsed, restored
from tests.support.world import World

KEPT = BOARDS / "0.1.0"
FACTS = json.loads((KEPT / "facts.json").read_bytes())
SENT = [
    line["event"]["data"]
    for line in parsed((KEPT / "export.jsonl").read_bytes())
    if line.get("event", {}).get("type") == "mail.sent"
]
THREADS, MESSAGES = ([message[field] for message in SENT[:4]] for field in ("thread", "id"))

IDS = ["api", "epic", "later", "flaky", "dropped", "schema", "new"]
URIS = [
    "api/finding/slow",
    "api/finding/slow@1",
    "db/table/people",
    "api/log/build",
    "api/note/oops",
    "a/b/c",
]
AGENTS = ["ann", "bob", "lead", "ci", "operator", "*"]
PATHS = ["docs/", "src/a.py", "@deploy", ".", "~"]
MOMENTS = ["1", "60", FACTS["cursor"], "0.000000000000", "1m ago", "0001-01-02", "9999-12-30", "999999w ago"]
# What an argument of each name would rightly be given.
LIKELY = {
    name: values
    for names, values in {
        "id ids after parent": [*IDS, *MESSAGES[1:3]],
        "uri uris src dst sources inputs results evidence": URIS,
        "target of": URIS + IDS + AGENTS,
        "agent to cc bcc assignee holder by": AGENTS,
        "path paths source_path plan": PATHS,
        "topic topics": ["api", "general", "api.**", "*", "**"],
        "since until cursor at": [*MOMENTS, "change", "finished"],
        "thread reply_to": [*THREADS, *MESSAGES],
        "name": [
            "ci",
            "quotas",
            "doubt",
            "secrets",
            "review.topics",
            "curation.lifetimes_s",
            "quotas.topic_claims",
        ],
        "view": ["tasks", "agents", "paths"],
        "types": ["task.*", "mail.sent", "*"],
        "fields find q": ["name", "login", "build", "*"],
        "budget_tokens": [100, 300, 2000],
        "value settings json_schema": [["api"], {"log": 5}, {"type": "object"}, {"quotas.tasks": 1}, 5, True],
    }.items()
    for name in names.split()
}
BY_TYPE = {int: [0, 1, 2, 60, 2**31, 2**53 - 1], float: [1, 1.5, 600], bool: [True, False]}
WRONG = [
    None,
    "",
    True,
    -1,
    0.5,
    1e308,
    2**63,
    2**64,
    [],
    [[]],
    [None],
    {},
    {"é": 1.5},
    "[",
    '["a"]',
    "\ud800",
]


class Guesser:
    def __init__(self, seed):
        self.random = randomness.Random(seed)
        self.pages = ["tasks.1", "body.1", "1", "entries.1"]

    def arguments(self, model):
        wanted = (
            name for name, field in model.model_fields.items() if field.is_required() or self._chance(0.25)
        )
        return {name: self.value(name, model.model_fields[name].annotation) for name in wanted}

    def value(self, name, annotation):
        choose, kind = self.random.choice, bare(annotation)
        if self._chance(0.03):
            return choose(WRONG + NUMBERS)
        if get_origin(kind) is list:
            return [self.value(name, get_args(kind)[0]) for _ in range(choose([1, 1, 2]))]
        if isinstance(kind, type) and issubclass(kind, Fields):
            return self.arguments(kind)
        likely = self.pages if name == "page" else LIKELY.get(name)
        if kind in BY_TYPE and name != "budget_tokens":
            likely = BY_TYPE[kind]
        value = choose(get_args(kind) or likely or ["word", "two words"])
        return self.damage(value) if isinstance(value, str) and self._chance(0.2) else value

    def damage(self, text):
        at = self.random.choice([len(text), self.random.randint(0, len(text))])
        new = self.random.choice([*AWKWARD, *NUMBERS[:-1], "9" * 100, ".", "/", "@", "</bb:body>"])
        return text[:at] + new + text[at + self.random.randrange(2) :]

    def _chance(self, share):
        return self.random.random() < share


async def answers_cleanly(world, session, operation, arguments):
    before = await world.head()
    answer = await world.dispatcher.call(session, operation.name, arguments)
    reply, text = await answer.data(), await answer.text()
    json.dumps(reply, ensure_ascii=False, allow_nan=False).encode()
    assert json.loads(text.partition("\n")[0])["ok"] == reply["ok"]
    assert reply.get("error") not in ("internal", "damaged", "unavailable", "busy", "outcome_unknown")
    if reply.get("error") in ("invalid", "too_large", "not_found"):
        assert len(reply["message"]) < 2000
        written = (await world.operator.events(after=before))["events"]
        # What came due is appended even so, and a new name joins before its first read is looked at.
        # Any call renews its caller's claims.
        allowed = {"lease.renewed"} | (set() if isinstance(operation, Command) else {"agent.joined"})
        assert {event["type"] for event in written if event["actor"] != "board"} <= allowed
    if reply["ok"] and "page" in operation.arguments.model_fields:
        budget = operation.arguments.parse({k: v for k, v in arguments.items() if k != "at"}).budget_tokens
        assert tokens.fits(text, budget)
    return reply


@pytest.mark.slow
@seeds(1)
async def test_every_operation_answers_or_refuses_cleanly_and_the_board_still_replays(
    new_location, clock, seed
):
    await restored((KEPT / "export.jsonl").read_bytes(), location := new_location())
    clock.now_ms, guesser = FACTS["now_ms"], Guesser(seed)
    accepted = 0
    async with World(location, clock) as world:
        # No call parks.
        world.dispatcher.waiting.end()
        operations = [*(await world.dispatcher.operations()).values()] * 5
        guesser.random.shuffle(operations)
        for operation in operations:
            arguments = guesser.arguments(operation.arguments)
            if not isinstance(operation, Command) and guesser.random.random() < 0.05:
                arguments["at"] = guesser.value("at", str)
            is_operator = not operation.tool_sets or guesser.random.random() < 0.2
            session = Session("test", operator=is_operator, default_name=None if is_operator else "ann")
            try:
                reply = await answers_cleanly(world, session, operation, arguments)
            except BaseException as error:
                error.add_note(f"{operation.name} {arguments!r:.1000}")
                raise
            accepted += reply["ok"]
            guesser.pages += filter(None, [reply.get("next_page")])
        assert accepted > len(operations) / 4, "most calls are stopped before they reach anything"
        world.verify()


@pytest.mark.slow
@examples(30)
@given(
    made_of("login", "a-b", "NEAR(", " OR ", "*", '"', ":", "^", "&", "|", "!", "<->", ")", "权限", "x" * 70)
)
async def test_a_query_has_no_syntax_and_finds_the_entry_that_it_is_the_digest_of(world, query):
    query = f"{query.encode(errors='replace').decode()} "
    written = await world.lead.update_state(uri="a/note/n", digest=f". {query}")
    assert written["ok"] or written["error"] == "too_large"
    found = await world.lead.search_keys(q=query[: limits.QUERY_CHARS])
    if written["ok"] and terms.of_query(query).required:
        assert [entry["uri"].partition("@")[0] for entry in found["entries"]] == ["a/note/n"]
    else:
        assert found["ok"] or found["error"] == "invalid"


@examples(40)
@given(json_values(made_of("[", "]", "{", '"', "\\", most=4)), st.booleans())
def test_the_depth_of_json_is_told_from_its_text(value, is_ascii):
    def depth(value):
        inner = value.values() if isinstance(value, dict) else value
        return 1 + max(map(depth, inner), default=0) if isinstance(value, dict | list) else 0

    text = json.dumps([value], ensure_ascii=is_ascii).encode(errors="replace")
    assert (nests_deeper(text, depth(value)), nests_deeper(text, depth(value) + 1)) == (True, False)


PAGED = [
    ("status", {}),
    ("status", {"view": "agents"}),
    ("status", {"view": "paths"}),
    ("status", {"id": "api"}),
    ("join", {}),
    ("list_keys", {}),
    ("search_keys", {"q": "api"}),
    ("get_state", {"uris": URIS}),
    ("get_state", {"uris": ["api/log/build"], "mode": "full"}),
    ("get_state", {"uris": ["api/log/build"], "find": "line"}),
    ("get_state", {"uris": ["db/table/people"], "mode": "table"}),
    ("history", {"uri": "api/finding/slow"}),
    ("read_mail", {"thread": THREADS[2]}),
    ("threads", {}),
    ("why", {"target": "part"}),
]


@pytest.mark.slow
@seeds(1)
async def test_a_changed_page_token_gives_a_page_or_is_refused(new_location, clock, seed):
    await restored((KEPT / "export.jsonl").read_bytes(), location := new_location())
    clock.now_ms, guesser = FACTS["now_ms"], Guesser(seed)
    async with World(location, clock) as world:
        for tool, arguments in PAGED:
            call = getattr(world.operator, tool)
            first = await call(**arguments, budget_tokens=100)
            assert first["ok"], (tool, first)
            for _ in range(8):
                page = guesser.damage(first.get("next_page", "1"))
                reply = await call(**arguments, budget_tokens=100, page=page)
                # A page of a body names its version, and the changed one may not exist.
                assert reply.get("error") in (None, "invalid", "not_found"), (tool, page)
                assert reply.get("error") != "invalid" or "page" in reply["message"], (tool, page)
