import inspect
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tallyboard.board import Board, Refusal, SyncBoard


def test_it_has_every_method_of_a_board_with_the_same_parameters():
    def parameters(method):
        return [(one.name, one.kind, one.default) for one in inspect.signature(method).parameters.values()]

    for name in ("__init__", *(name for name in vars(Board) if not name.startswith("_"))):
        assert name in vars(SyncBoard), f"add `{name} = _blocking(Board.{name})` to SyncBoard"
        assert parameters(getattr(SyncBoard, name)) == parameters(getattr(Board, name))
        assert not inspect.iscoroutinefunction(getattr(SyncBoard, name))


def test_threads_share_it_and_get_replies_refusals_and_events(new_location, clock):
    with SyncBoard(new_location(), agent="lead", create=True, clock=clock) as board:
        added = board.add_tasks([{"title": "x"}] * 4)
        with ThreadPoolExecutor(4) as pool:
            claimed = list(pool.map(lambda name: board.claim_task(agent=name)["task"]["id"], "abcd"))
        assert sorted(claimed) == added["ids"]
        with pytest.raises(Refusal) as caught:
            board.claim_task()
        assert board.call("claim_task") == caught.value.reply()
        events = board.watch(added["cursor"], types=["task.claimed"])
        assert {next(events)["actor"] for _ in range(4)} == set("abcd")
    with pytest.raises(Refusal, match="with SyncBoard"):
        next(events)


def test_a_missing_or_closed_board_says_so_and_leaves_no_thread(tmp_path):
    board = SyncBoard(tmp_path / "board")
    with pytest.raises(Refusal, match="tallyboard init"), board:
        pass
    with pytest.raises(Refusal, match="with SyncBoard"):
        board.status()
    for thread in threading.enumerate():
        if thread.name == "tallyboard":
            thread.join(60)
            assert not thread.is_alive()


FORKING = """
import multiprocessing, sys
from tallyboard.board import SyncBoard

with SyncBoard(sys.argv[1], create=True) as board:
    child = multiprocessing.get_context("fork").Process(target=board.status, daemon=True)
    child.start()
    child.join(30)
    assert board.status()["ok"]
"""


@pytest.mark.slow
def test_a_forked_process_is_told_to_open_its_own(tmp_path):
    command = [sys.executable, "-c", FORKING, tmp_path / "board"]
    ended = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
    assert "Open one in each process" in ended.stderr
