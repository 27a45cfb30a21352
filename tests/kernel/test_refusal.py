"""A refusal's parts, and the texts that are made from them."""

import pickle
from contextlib import contextmanager

import pytest

from tallyboard.kernel import Refusal, Remedy
from tallyboard.kernel.stores import errors
from tallyboard.policies.tasks.imports import adding
from tallyboard.transports.http.rate_limit import TooMany


def test_a_whole_text_is_the_message_for_every_reader():
    refusal = Refusal("invalid", "no paths. Name some.")
    assert refusal.message == refusal.for_shell() == refusal.cause == "no paths. Name some."


def test_each_reader_gets_its_own_remedy_and_name_for_the_field():
    refusal = Refusal(
        "invalid",
        "is empty.",
        field=("tasks", 0, "topic"),
        remedy=Remedy("Call status.", shell="Run it."),
        also=[Refusal("invalid", "It is blank.", field=("title",), remedy="Write something.")],
    )
    assert refusal.message == "tasks[0].topic is empty. Call status. title: It is blank. Write something."
    assert refusal.for_shell(lambda field: f"--{field[-1]}") == (
        "--topic is empty. Run it. --title: It is blank. Write something."
    )
    assert pickle.loads(pickle.dumps(refusal)).message == refusal.message


def test_a_copy_keeps_its_class_and_leaves_the_original_alone():
    refusal = TooMany("streams", "Too many.", 3)
    copy = refusal.replace(where="there")
    copy.details["more"] = True
    assert (type(copy), copy.after_s, copy.message) == (TooMany, 3, f"there: {refusal.message}")
    assert refusal.details == {"retry_after_s": 3}


def test_a_failure_after_a_commit_says_what_was_done():
    full = errors.disk_full("/b")
    assert "written" not in full.message
    errors.note_unwritten(full)
    assert (
        full.message
        == "The disk that holds /b is full. Nothing was written. Free some space, then try again."
    )
    with pytest.raises(Refusal) as raised, errors.after("The board was made."):
        raise full
    assert raised.value.message == full.message.replace("Nothing was written.", "The board was made.")


async def test_a_full_disk_at_an_imports_last_step_says_that_a_part_was_written(local_world, monkeypatch):
    store = local_world.kernel.store
    writing, end, ended = store.writing, adding.end, []

    @contextmanager
    def full_at_the_end(*arguments, **options):
        with writing(*arguments, **options) as db:
            yield db
            if ended:
                ended.clear()
                raise errors.disk_full("the board")

    monkeypatch.setattr(adding, "TASKS_PER_BATCH", 3)
    monkeypatch.setattr(adding, "end", lambda *arguments: ended.append(True) or end(*arguments))
    monkeypatch.setattr(store, "writing", full_at_the_end)
    tasks = [{"id": f"n{n}", "title": "N"} for n in range(7)]
    reply = await local_world.lead.import_tasks(plan="p", tasks=tasks)
    assert "is full. Only a part was written." in reply["message"]
