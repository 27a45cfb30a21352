"""Cutting the power of a recorded run, again and again. `make power-loss` sets how often."""

import os
import re

import pytest

from tests.crashes.power.disk import contents

CUTS = int(os.environ.get("TALLYBOARD_TEST_CUTS", "18"))
_MOST_TRIES = 200


def require_faithful(disk):
    """With nothing dropped, the replay is the real folder. SQLite writes `-shm` through memory, unseen."""
    replayed, real = {path: data for path, (_, data) in disk.whole().items()}, contents(disk.path)
    assert replayed.keys() == real.keys()
    assert [path for path in real if real[path] != replayed[path] and not path.name.endswith("-shm")] == []


def survive(disk, check):
    for seed in range(CUTS):
        disk.cut(moment := disk.moment(seed), seed)
        try:
            check(disk.said_by(moment), seed)
        except BaseException as error:
            error.add_note(
                f"After cut {seed}, at line {moment} of the trace. What it left is in {disk.path}."
            )
            raise
        if seed % 100 == 99:
            print(f"{seed + 1} cuts", flush=True)


def require_missed(disk, check, pattern, after=""):
    """Some cut fails the check without the syncs of these paths, and passes it with them.

    It cuts where a line that starts with `after` has just been said.
    """
    moments = [at + 1 for at, text in disk.said if re.match(after, text)]
    assert any(re.search(pattern, sync.path) for sync in disk.syncs), f"nothing syncs {pattern}"
    for seed in range(_MOST_TRIES):
        moment = moments[~(seed * 7 % len(moments))]
        disk.cut(moment, seed, without=lambda sync: re.search(pattern, sync.path))
        try:
            check(disk.said_by(moment))
        except Exception as error:
            print(f"Without syncs of {pattern}, cut {seed + 1} fails: {error!r:.100}")
            disk.cut(moment, seed)
            return check(disk.said_by(moment))
    pytest.fail(f"{_MOST_TRIES} cuts did not miss the syncs of {pattern}")
