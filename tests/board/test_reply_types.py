import inspect

import pytest

from tallyboard.board import Board
from tallyboard.board.dispatch.dispatcher import Dispatcher
from tallyboard.board.operations.tasks.replies import ClaimTaskReply, TaskRow
from tallyboard.board.protocol.operation import named
from tallyboard.board.render.answer import Answer
from tallyboard.board.render.reply import Reply, compact, maybe
from tallyboard.board.wiring import catalog
from tallyboard.kernel.registry import load_rules
from tests.support.reply_types import adapter, mismatches

RULES = load_rules(catalog())
METHODS = sorted({name for name in vars(Board) if not name.startswith("_")} - {"call", "watch", "work"})
TASK = {"id": "a", "title": "A", "fence": 3, "attempt": 1, "expires_in_s": 60}


def test_every_built_in_operation_declares_a_reply_that_has_a_json_schema():
    for name, operation in named(RULES).items():
        assert operation.reply is not None, name
        assert "ok" in adapter(operation.reply).json_schema()["properties"], name


async def test_each_method_passes_every_argument_on_under_its_own_name(tmp_path, monkeypatch):
    async def echo(self, session, name, given):
        return Answer(Reply({"tool": name, "given": given}))

    async with Board(tmp_path / "board", create=True) as board:
        monkeypatch.setattr(Dispatcher, "call", echo)
        for name in METHODS:
            method = getattr(board, name)
            given = {parameter: f"my {parameter}" for parameter in inspect.signature(method).parameters}
            assert given.keys() <= named(RULES)[name].arguments.model_fields.keys()
            assert await method(**given) == {"tool": name, "given": given}


def test_only_the_empty_cells_that_are_marked_are_left_out():
    cells = TaskRow(id="", priority=maybe(0), holder=maybe(None), why=maybe(""), labels=maybe([]))
    assert compact(cells) == {"id": "", "priority": 0}


@pytest.mark.parametrize(
    ("reply", "places"),
    [
        ({"task": TASK}, []),
        ({"task": TASK, "atempts": []}, ["atempts"]),
        ({"task": TASK | {"fence": "3"}}, ["task.fence"]),
        ({"task": TASK, "attempts": [{"attempt": 1}]}, ["attempts.0.outcome"]),
        ({"task": {"id": "a", "fence": 3}, "shortened": True}, []),
        ({"task": TASK | {"titel": "A"}, "shortened": True}, ["task.titel"]),
    ],
)
def test_the_check_of_replies_finds_what_a_type_does_not_declare(reply, places):
    assert [one.partition(":")[0] for one in mismatches(ClaimTaskReply, reply, RULES)] == places
