"""Each way in which a client's figures could be counted twice, or missed."""

import json
import os

import pytest

from tallyboard.fleet.clients.usage import counts
from tallyboard.fleet.clients.usage.output import STREAMS, OutputReader
from tests.support import client_output as made
from tests.support.client_output import (
    CLAUDE,
    GEMINI,
    GPT,
    NOW_MS,
    answers,
    append,
    claude_answer,
    claude_result,
    codex_total,
    gemini_message,
    lines,
    opencode_step,
    rollout,
)

EARLIER_MS = NOW_MS - 1
TRANSCRIPT = ".claude/projects/p/c1.jsonl"
ROLLOUT = ".codex/sessions/2023/11/14/rollout-2023-11-14T22-13-20-{}.jsonl"
CHAT = ".gemini/tmp/p/chats/session-2023-11-14T22-13-c1.jsonl"
DATABASE = ".local/share/opencode/opencode.db"
CODEX_START = (rollout("session_meta", id="c1"), rollout("turn_context", model=GPT, turn_id="c2"))


@pytest.fixture
def used(tmp_path):
    """Prints more rows, and gives the totals so far."""
    reader = OutputReader({"HOME": str(tmp_path)}, NOW_MS)

    def used(*rows):
        reader.feed(lines(*rows))
        return counts.summed(reader.totals.values())

    used.reader = reader
    return used


def test_claude_an_answer_counts_once_whatever_its_blocks_and_by_its_largest_output(used):
    assert used(claude_answer("m1", 1))[CLAUDE].output == 1
    assert used(claude_answer("m2"), claude_answer("m1"), claude_answer("m1", 1)) == {CLAUDE: answers(2)}


def test_claude_the_stream_the_transcript_and_the_result_are_the_same_tokens(tmp_path, used):
    append(tmp_path / TRANSCRIPT, claude_answer("m1"), claude_answer("m1"))
    assert used(claude_answer("m1", 1)) == {CLAUDE: answers(1)}
    assert used(claude_result(1)) == {CLAUDE: answers(1, 0.25)}


def test_claude_a_later_result_includes_the_earlier_ones(used):
    assert used(claude_result(1), claude_result(3)) == {CLAUDE: answers(3, 0.75)}


def test_claude_a_result_that_says_what_is_new_is_added_and_its_carried_total_is_not(used):
    results = [claude_result(total, model_usage_since_last_result=made.claude_summary(1)) for total in (8, 9)]
    assert used(*results) == {CLAUDE: answers(2, 0.5)}


@pytest.mark.parametrize("total", [1, 2], ids=["starts again", "is carried over"])
def test_claude_history_from_before_a_resume_or_a_fork_does_not_count(tmp_path, used, total):
    append(tmp_path / TRANSCRIPT, claude_answer("old", at_ms=EARLIER_MS), claude_answer("m1"))
    assert used(claude_answer("m1"), claude_result(total)) == {CLAUDE: answers(1)}


def test_claude_helpers_count_but_not_what_they_copy_nor_the_summary_in_their_parent(tmp_path, used):
    summary = {"type": "user", "toolUseResult": {"usage": claude_answer("h1")["message"]["usage"]}}
    append(tmp_path / TRANSCRIPT, claude_answer("m1"), summary)
    append(
        tmp_path / ".claude/projects/p/c1/subagents/agent-a.jsonl", claude_answer("m1"), claude_answer("h1")
    )
    assert used(claude_answer("m1")) == {CLAUDE: answers(2)}


def test_claude_made_up_messages_do_not_count(used):
    assert used(claude_answer("m1", model="<synthetic>")) == {}


@pytest.mark.parametrize("alias", [f"{CLAUDE}[1m]", "us.anthropic.sonnet-v1:0"])
def test_claude_a_model_keeps_its_name_and_side_calls_are_added(used, alias):
    summary = made.claude_summary(1, "small") | made.claude_summary(2, alias)
    assert used(claude_answer("m1"), claude_answer("m2"), claude_result(3, modelUsage=summary)) == {
        CLAUDE: answers(2, 0.5),
        "small": answers(1, 0.25),
    }


def test_claude_a_cost_is_given_only_while_it_covers_the_tokens(used):
    assert used(claude_answer("m1"), claude_result(1), claude_answer("m2")) == {CLAUDE: answers(2)}


def test_codex_a_turn_gives_the_threads_total_and_its_input_includes_the_cache(used):
    assert used(*made.codex_run(1), *made.codex_run(3)[1:]) == {"unknown": answers(3)}


def test_codex_without_a_rollout_at_first_does_not_count_again_under_the_models_name(tmp_path, used):
    used(*made.codex_run(1))
    append(tmp_path / ROLLOUT.format("c1"), *CODEX_START, codex_total(1))
    assert used() == {"unknown": answers(1)}


def test_codex_a_rollout_in_a_new_format_leaves_the_outputs_total(tmp_path, used):
    append(tmp_path / ROLLOUT.format("c1"), {"kind": "new"})
    used(*made.codex_run(2))
    used.reader.close()
    assert used() == {"unknown": answers(2)}


def test_codex_totals_count_by_their_differences_even_if_the_turn_fails(tmp_path, used):
    nothing = rollout("event_msg", type="token_count", info=None)
    path = append(tmp_path / ROLLOUT.format("c1"), *CODEX_START, nothing, codex_total(1), codex_total(1))
    assert used(made.codex_run(0)[0]) == {GPT: answers(1)}
    append(path, codex_total(3), rollout("turn_context", model="mini"), codex_total(4))
    assert used({"type": "turn.failed", "error": {"message": "No."}}) == {GPT: answers(3), "mini": answers(1)}


def test_codex_an_answers_record_and_its_event_count_once(tmp_path, used):
    record = rollout("token_usage_record", response_id="r1", usage=made.codex_usage(1))
    append(tmp_path / ROLLOUT.format("c1"), *CODEX_START, record, codex_total(1))
    assert used(*made.codex_run(1)) == {GPT: answers(1)}


@pytest.mark.parametrize("history", [[codex_total(5, EARLIER_MS)], []], ids=["resumed", "forked"])
def test_codex_an_inherited_total_does_not_count(tmp_path, used, history):
    append(tmp_path / ROLLOUT.format("c1"), *CODEX_START, *history, codex_total(6))
    assert used(*made.codex_run(6)) == {GPT: answers(1)}


def test_codex_helpers_count_but_not_their_copy_of_the_parent_nor_other_conversations(tmp_path, used):
    parent = (*CODEX_START, codex_total(1), codex_total(2))
    append(tmp_path / ROLLOUT.format("c1"), *parent)
    own = (rollout("turn_context", model="mini", turn_id="c9"), codex_total(3))
    for thread, of in (("c3", "c1"), ("c4", "c3"), ("c5", "another")):
        append(
            tmp_path / ROLLOUT.format(thread),
            rollout("session_meta", id=thread, parent_thread_id=of),
            *parent,
            *own,
        )
    assert used(*made.codex_run(2)) == {GPT: answers(2), "mini": answers(2)}


def test_opencode_steps_add_up_and_reasoning_counts_once_in_either_version(used):
    newer, older = opencode_step("p1"), opencode_step("p2", output=50)
    assert used(*made.opencode_run(newer, newer, older)) == {"unknown": answers(2, 0.5)}


def test_opencode_a_cost_of_nothing_is_unknown(used):
    assert used(*made.opencode_run(opencode_step("p1"), opencode_step("p2", 0))) == {"unknown": answers(2)}


def test_opencode_every_step_of_a_message_and_of_its_children_counts_but_no_copy(tmp_path, used):
    path, steps = tmp_path / DATABASE, [opencode_step("p1"), opencode_step("p2")]
    made.opencode_message(path, "c1", None, [opencode_step("copy")], created_ms=EARLIER_MS)
    made.opencode_message(path, "c1", None, steps)
    made.opencode_message(path, "another", None, [opencode_step("p3")])
    assert used(*made.opencode_run(*steps)) == {CLAUDE: answers(2, 0.5)}
    made.opencode_message(path, "child", "c1", [opencode_step("p4")])
    made.opencode_message(path, "grandchild", "child", [opencode_step("p5")])
    assert used() == used() == {CLAUDE: answers(4, 1.0)}


def test_gemini_a_message_counts_once_however_it_is_rewritten_or_rewound(tmp_path, used):
    first, second, old = gemini_message("m1"), gemini_message("m2"), gemini_message("old", EARLIER_MS)
    again = {"$set": {"messages": [old, first, second]}}
    append(tmp_path / CHAT, old, first | {"tokens": None}, first, first, second, {"$rewindTo": "m2"}, again)
    append(tmp_path / ".gemini/tmp/p/chats/c1/helper.jsonl", gemini_message("h1"))
    start, *rest = made.gemini_run(3)
    assert used(start) == used(*rest) == {GEMINI: answers(3, cache_write=0)}


def test_gemini_runs_of_one_conversation_add_up(used):
    assert used(*made.gemini_run(1), *made.gemini_run(2)) == {GEMINI: answers(3, cache_write=0)}


def test_a_record_is_read_on_from_its_last_whole_line_and_keeps_no_text(tmp_path):
    path, saved = append(tmp_path / TRANSCRIPT), {}

    def read():
        record = STREAMS["claude"].RECORD("c1", NOW_MS, path)
        record.restore(saved)
        record.read()
        saved.update(json.loads(json.dumps(record.saved())))
        return record.parts

    first, second = lines(claude_answer("m1")), lines(claude_answer("m2"))
    path.write_bytes(first + second[:90])
    assert read() == {"": {CLAUDE: answers(1)}}
    # Reading the first line again would find another answer.
    path.write_bytes(first.replace(b"m1", b"m9") + second)
    assert read() == {"": {CLAUDE: answers(2)}}
    path.write_bytes(second)
    assert read() == {"": {CLAUDE: answers(2)}}
    assert "Painted" not in json.dumps(saved)


@pytest.mark.parametrize("client", STREAMS)
@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: path.write_bytes(b"\xff" * 99), id])
def test_a_record_that_cannot_be_read_counts_nothing(tmp_path, client, make):
    make(path := append(tmp_path / "a/b/c/d/other").with_name("record.jsonl"))
    record = STREAMS[client].RECORD("c1", NOW_MS, path)
    record.read()
    assert record.parts == {}
