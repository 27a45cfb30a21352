"""The primary of a real PostgreSQL is killed under two servers' load, and its standby is promoted.

One server's URL lists every host, and the other's has one address that follows the primary.
`make failover` runs it with 2,000 tasks.
"""

import asyncio
import sys
import time
from contextlib import ExitStack
from types import SimpleNamespace

import psycopg
import pytest

from tallyboard.board import Board
from tests.crashes import test_outages as outages
from tests.crashes.test_outages import PROCESSES, TALLYBOARD, TASKS, WORKERS_EACH, lines
from tests.support import postgres
from tests.support.cli import Cli
from tests.support.relay import Relay

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300 + TASKS // 2)]

PASSING = ("unavailable", "outcome_unknown", "busy")
HEAD = "SELECT max(seq) FROM tallyboard.journal"
COMMITS = "SELECT max(number) FROM tallyboard.commits"
WAITING = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep'"


def ask(server, sql):
    with psycopg.connect(server.url, autocommit=True) as db:
        found = db.execute(sql)
        return found.fetchone() if found.description else None


def until(condition):
    while not condition():
        time.sleep(0.02)


class Cluster:
    """Each server is in turn the standby and the primary. The log streams through a relay, which can fail."""

    def __init__(self, stack, size):
        self._stack = stack
        self.primary = stack.enter_context(postgres.running())
        self._spare = [stack.enter_context(postgres.reserved()) for _ in range(size - 1)]
        self._address = stack.enter_context(Relay(self.primary.port))
        # The primary is last, so that the standby has to be passed over.
        hosts = ",".join(f"127.0.0.1:{server.port}" for server in (*self._spare, self.primary))
        self.url = f"postgresql://tallyboard@{hosts}/postgres?target_session_attrs=read-write"
        self.one_address = f"postgresql://tallyboard@127.0.0.1:{self._address.port}/postgres"

    def add_standby(self, kind):
        self.standby, self.stream = self._spare.pop(), self._stack.enter_context(Relay(self.primary.port))
        self.standby.follow(self.stream.port)
        self.standby.start()
        if kind == "sync":
            ask(self.primary, "ALTER SYSTEM SET synchronous_standby_names = '*'")
            ask(self.primary, "SELECT pg_reload_conf()")
        streaming = f"SELECT 1 FROM pg_stat_replication WHERE state = 'streaming' AND sync_state = '{kind}'"
        until(lambda: ask(self.primary, streaming))

    def fail_over(self):
        self.primary.kill()
        self.primary = self.standby
        # As a proxy may, it leads to the standby before that takes writes.
        self._address.move_to(self.primary.port)
        self.primary.promote()


class Team(outages.Team):
    def serve(self, name, board):
        """Each has its own saved heads, as on two machines."""
        line = [TALLYBOARD, "serve", "--board", board, "--port", 0, "--json"]
        self.start(name, line, XDG_STATE_HOME=str(self.folder / f"{name}-state"))
        return self.until(f"{name} serves", lambda: lines(self.folder / f"{name}.out"))[0]["url"]


def start(stack, cluster, folder):
    team = Team(stack, cluster, folder)
    workers, eyes, cursor = asyncio.run(outages.prepare(cluster.url))
    urls = {"north": team.serve("north", cluster.url), "south": team.serve("south", cluster.one_address)}
    return team, urls, SimpleNamespace(workers=workers, eyes=eyes, cursor=cursor)


def test_with_a_synchronous_standby_nothing_is_lost_or_done_twice(postgres_programs, tmp_path):
    with ExitStack() as stack:
        cluster = Cluster(stack, 3)
        team, urls, given = start(stack, cluster, tmp_path)
        cluster.add_standby("sync")
        both = ",".join(urls.values())
        watch = ["watch", "--board", both, "--after", given.cursor, "--type", "task.done", "--json"]
        team.start("eye", [TALLYBOARD, *watch], TALLYBOARD_TOKEN=given.eyes)
        for number in range(PROCESSES):
            names = [f"w{number}-{worker}" for worker in range(WORKERS_EACH)]
            files = (tmp_path / f"acks{number}", tmp_path / f"allowed{number}", tmp_path / "finished")
            line = [sys.executable, "-m", "tests.support.working_process", both, *files, *names]
            team.start(f"workers{number}", line, TALLYBOARD_TOKEN=given.workers)

        team.until_done(0.2)
        cluster.stream.down = lambda data: b""
        team.until("a commit waits that the standby lacks", lambda: is_stuck(cluster), 0.02)
        assert ask(cluster.standby, COMMITS) <= ask(cluster.primary, COMMITS)
        cluster.fail_over()

        team.until_done(0.4)
        cluster.add_standby("sync")
        team.until_done(0.6)
        cluster.stream.up = lambda data: b""
        team.until(
            "a commit waits that the standby has",
            lambda: is_stuck(cluster) and ask(cluster.standby, COMMITS) > ask(cluster.primary, COMMITS),
            0.02,
        )
        assert len(team.acknowledged("done")) < TASKS, "the work was over before the kill"
        cluster.fail_over()

        team.until_done(1)
        team.until("the watcher has caught up", lambda: len(lines(tmp_path / "eye.out")) >= TASKS)
        (tmp_path / "finished").touch()
        assert [team.running[f"workers{number}"].wait() for number in range(PROCESSES)] == [0] * PROCESSES
        outages.check(team, ["eye"])


def is_stuck(cluster):
    """What was on its way before the stream failed may still end one wait."""
    before = ask(cluster.primary, COMMITS)
    time.sleep(0.2)
    return ask(cluster.primary, WAITING) and ask(cluster.primary, COMMITS) == before


async def write_until_refused(url, token, name, acknowledged):
    async with Board(url, agent=name, token=token) as board:
        while True:
            arguments = {"uri": f"work/note/{name}-{len(acknowledged)}", "digest": "A fact."}
            while (reply := await board.call("update_state", arguments)).get("error") in PASSING:
                arguments["key"] = reply.get("key")
            if not reply["ok"]:
                return reply
            acknowledged.append(int(reply["cursor"].partition(".")[0]))


async def call(url, token, tool, **arguments):
    async with Board(url, agent="late", token=token) as board:
        return await board.call(tool, arguments)


async def lose_writes(cluster, urls, token):
    """Gives the positions that each server acknowledged, and the refusal that each ended with."""
    acknowledged = {name: [] for name in urls}
    writers = asyncio.gather(
        *(write_until_refused(url, token, name, acknowledged[name]) for name, url in urls.items())
    )

    async def more():
        counts = {name: len(seqs) for name, seqs in acknowledged.items()}
        while any(len(acknowledged[name]) < counts[name] + 10 for name in urls):
            assert not writers.done(), writers.result()
            await asyncio.sleep(0.01)

    await more()
    cluster.stream.swallow()
    await more()
    await asyncio.to_thread(cluster.fail_over)
    return acknowledged, await writers


def test_with_a_standby_that_lags_the_loss_is_noticed_and_writes_stop(
    postgres_programs, tmp_path, monkeypatch
):
    with ExitStack() as stack:
        cluster = Cluster(stack, 2)
        _, urls, given = start(stack, cluster, tmp_path)
        cluster.add_standby("async")

        acknowledged, refusals = asyncio.run(lose_writes(cluster, urls, given.workers))

        (head,) = ask(cluster.primary, HEAD)
        for (name, url), refusal in zip(urls.items(), refusals, strict=True):
            # The new primary has acknowledged nothing, or it would have used a position again.
            assert acknowledged[name] == sorted(set(acknowledged[name]))
            assert acknowledged[name][-1] > head
            assert refusal["error"] == "damaged"
            assert f"has lost events, so it takes no writes: it ends at event {head}" in refusal["message"]
            assert "verify --accept" in refusal["message"]
            assert "lost events" in asyncio.run(call(url, given.workers, "status"))["warning"]

        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "north-state"))
        Cli(None)("verify", "--accept", "--board", cluster.url)
        for number in range(max(map(max, acknowledged.values())) - head):
            note = {"uri": f"work/note/after-{number}", "digest": "A fact."}
            assert asyncio.run(call(urls["north"], given.workers, "update_state", **note))["ok"]
        # The journal is as long as it was, and still not the one that this machine knew.
        assert asyncio.run(call(urls["south"], given.workers, "update_state", **note))["error"] == "damaged"
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "south-state"))
        Cli(None)("verify", "--deep", "--accept", "--board", cluster.one_address)
        assert asyncio.run(call(urls["south"], given.workers, "join"))["ok"]
