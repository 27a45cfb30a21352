"""What coding agents print, and what they record."""

import json
import tempfile
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from tallyboard.board.operations.spend.reporting import UsageFields
from tallyboard.fleet.clients.usage import counts
from tallyboard.fleet.clients.usage.output import STREAMS, OutputReader
from tests.fuzz.effort import examples
from tests.fuzz.inputs import damaged, mistyped
from tests.support import client_output as made

WORDS = [*'{}[]",:', "null", "\\ud800", "\n{\n", "\n}\n", "[" * 2000]
RECORDS = {
    "claude": made.lines(made.claude_answer("m1", 1), made.claude_answer("m1"), made.claude_answer("m2")),
    "codex": made.lines(
        *(made.rollout("session_meta", id="c1"), made.rollout("turn_context", model="m", turn_id="c2")),
        *(made.codex_total(1), made.codex_total(2)),
        made.rollout("token_usage_record", response_id="r", model="m", usage=made.codex_usage(1)),
    ),
    "gemini": made.lines(made.gemini_message("m1"), {"$set": {"messages": [made.gemini_message("m2")]}}),
}


@st.composite
def with_other_types(draw, samples):
    sample = draw(samples)
    rows = [sample] if b"\n " in sample else sample.splitlines()
    return made.lines(*(draw(mistyped(st.just(json.loads(row)))) for row in rows))


def spoiled(samples):
    return damaged(st.sampled_from(samples), WORDS) | with_other_types(st.sampled_from(samples))


def accepted(parts):
    models = counts.summed(parts)
    for one in counts.reported(models):
        UsageFields(**one)
    return models


@examples(100)
@given(spoiled(list(made.RUNS.values())), st.integers(20, 400))
def test_any_output_reads_the_same_in_pieces_and_gives_what_the_board_accepts(data, step):
    def read(step):
        shown = []
        reader = OutputReader({"HOME": "/nowhere"}, made.NOW_MS, shown.append)
        for at in range(0, len(data), step):
            reader.feed(data[at : at + step])
        reader.close()
        said = "".join([*shown, reader.result or "", reader.error or "", reader.problem or ""]).encode()
        return said, accepted(reader.totals.values())

    assert read(step) == read(len(data) + 1)


@examples(60)
@given(st.sampled_from(list(RECORDS)), st.data(), st.integers(0, 1000))
def test_any_record_reads_the_same_in_two_goes(client, data, cut):
    written = data.draw(spoiled([RECORDS[client]]))
    with tempfile.TemporaryDirectory() as folder:
        path = made.append(Path(folder, "a/b/c/d/c1.jsonl"))
        first, second, whole = (STREAMS[client].RECORD("c1", made.NOW_MS, path) for _ in range(3))
        path.write_bytes(written[:cut])
        first.read()
        second.restore(json.loads(json.dumps(first.saved())))
        path.write_bytes(written)
        second.read()
        whole.read()
    assert accepted(second.parts.values()) == accepted(whole.parts.values())
