"""Fixtures for the tests that come in through a transport."""

import json
import logging
import time

import pytest
from click.testing import CliRunner

from tallyboard.transports.cli import tallyboard
from tallyboard.transports.http.server import bind, serving
from tests.support.clock import FileClock


@pytest.fixture
def clock(tmp_path):
    return FileClock(tmp_path / "clock")


@pytest.fixture
def present(clock):
    """For a claim that a process on the real clock must find alive. It comes before the board is made."""
    clock.advance(time.time() - clock() / 1000)


@pytest.fixture
def world(local_world):
    """No store affects a transport, but for waking, whose test asks for both."""
    return local_world


@pytest.fixture
async def url(world, caplog):
    """The real server. Whatever its clients do, it has nothing to put in its log."""
    with bind("127.0.0.1", 0) as listener:
        async with serving(world.dispatcher, listener) as url:
            yield url
    assert [r.getMessage() for r in caplog.get_records("call") if r.levelno >= logging.ERROR] == []


class Cli:
    """The command, without the cost of a process. A traceback fails the test."""

    def __init__(self, clock):
        self.clock = clock

    def run(self, *arguments, **options):
        words = [str(word) for word in arguments]
        return CliRunner().invoke(tallyboard, words, obj=self.clock, catch_exceptions=False, **options)

    def __call__(self, *arguments, **options):
        result = self.run(*arguments, **options)
        assert result.exit_code == 0, result.output
        return result.stdout.removesuffix("\n")

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options))

    def call(self, tool, agent="lead", **arguments):
        return json.loads(self("call", tool, json.dumps(arguments), "--agent", agent))

    def do(self, task_id, agent="ann", outcome="done", digest="ok", **more):
        fence = self.call("claim_task", agent, id=task_id)["task"]["fence"]
        self.call("release_task", agent, id=task_id, fence=fence, outcome=outcome, digest=digest, **more)


@pytest.fixture
def bare_cli(clock):
    return Cli(clock)


@pytest.fixture
def cli(bare_cli):
    """With a board in the current folder."""
    bare_cli("init", "--name", "demo")
    return bare_cli
