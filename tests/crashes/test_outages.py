"""Two servers on one PostgreSQL, 32 workers and three watchers, all real processes, while things fail.

`make outages` runs it with 2,000 tasks.
"""

import asyncio
import json
import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import psycopg
import pytest

from tallyboard.board import Board
from tallyboard.kernel import journal
from tallyboard.kernel.stores import open_store
from tests.support import postgres
from tests.support.cli import bare_cli, cli, clock, present, url, world  # noqa: F401
from tests.support.processes import environment

TASKS = int(os.environ.get("TALLYBOARD_TEST_TASKS", "320"))
PROCESSES, WORKERS_EACH = 2, 16
# Tasks are in rows this wide, and each needs up to two of the row before.
WIDTH = 80
# How many tasks a process may begin beyond those that the test has seen it finish.
LEAD = 24
TALLYBOARD = str(Path(sys.executable).with_name("tallyboard"))

HOLDER = """
    SELECT a.pid FROM pg_locks l JOIN pg_stat_activity a USING (pid)
    WHERE l.locktype = 'advisory' AND l.granted AND a.application_name = %s
    AND a.state = 'idle in transaction'"""
BLOCKED_BY = "SELECT 1 FROM pg_stat_activity WHERE application_name = %s AND %s = ANY(pg_blocking_pids(pid))"


def plan():
    chance = random.Random(8)
    for number in range(TASKS):
        row = number - number % WIDTH
        needs = chance.sample(range(row - WIDTH, row), chance.randint(1, 2)) if row else []
        yield {"id": f"t{number}", "title": f"Task {number}", "after": [f"t{need}" for need in needs]}


def lines(path):
    """Those that are whole by now."""
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


class Team:
    def __init__(self, stack, database, folder):
        self.database = database
        self.folder = folder
        self.running = {}
        self._stack = stack
        self._began = time.monotonic()

    def start(self, name, line, **env):
        with (self.folder / f"{name}.out").open("w") as out, (self.folder / f"{name}.err").open("w") as err:
            process = subprocess.Popen(
                list(map(str, line)), env=environment(**env), stdin=subprocess.DEVNULL, stdout=out, stderr=err
            )
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        self.running[name] = process

    def serve(self, name):
        # A careless default, which a crash would punish if the store did not override it.
        board = f"{self.database.url}?application_name={name}&options=-csynchronous_commit%3Doff"
        self.start(name, [TALLYBOARD, "serve", "--board", board, "--port", 0, "--json"])
        return self.until(f"{name} serves", lambda: lines(self.folder / f"{name}.out"))[0]["url"]

    def ask(self, sql, *params):
        with psycopg.connect(self.database.url) as db:
            return db.execute(sql, params).fetchall()

    def acknowledged(self, what):
        found = (line for number in range(PROCESSES) for line in lines(self.folder / f"acks{number}"))
        return [line for line in found if line["what"] == what]

    def allow_more(self):
        """Or the work could be over before the next failure, whenever the test is held up."""
        for number in range(PROCESSES):
            done = sum(line["what"] == "done" for line in lines(self.folder / f"acks{number}"))
            with (self.folder / f"allowed{number}").open("a") as allowed:
                allowed.truncate(done + LEAD)

    def until(self, what, condition, pause_s=0.1, needs_more_work=True):
        while not (found := condition()):
            if needs_more_work:
                self.allow_more()
            for name, process in self.running.items():
                assert process.poll() is None, f"{name}: {(self.folder / f'{name}.err').read_text()}"
            time.sleep(pause_s)
        print(f"{time.monotonic() - self._began:6.1f} s, {len(self.acknowledged('done'))} done: {what}")
        return found

    def until_done(self, share):
        self.until(f"{share:.0%}", lambda: len(self.acknowledged("done")) >= share * TASKS)

    def freeze_with_lock(self, name):
        """Gives the session that holds the lock for the frozen process."""
        process = self.running[name]
        with psycopg.connect(self.database.url, autocommit=True) as db:

            def caught():
                if not db.execute(HOLDER, [name]).fetchone():
                    return None
                process.send_signal(signal.SIGSTOP)
                os.waitpid(process.pid, os.WUNTRACED)
                # Whatever it had sent has been served by then.
                time.sleep(0.1)
                if not (holder := db.execute(HOLDER, [name]).fetchone()):
                    process.send_signal(signal.SIGCONT)
                return holder

            return self.until(f"{name} is frozen with the lock", caught, 0.002)[0]


async def prepare(url):
    async with Board(url, agent="lead", create=True) as board:
        await board.add_tasks(list(plan()))
    async with Board(url, operator=True) as board:
        grants = [await board.call("grant", {"name": name, "role": "worker"}) for name in ("workers", "eyes")]
        return *(grant["token"] for grant in grants), (await board.call("head"))["cursor"]


@pytest.mark.slow
@pytest.mark.timeout(300 + TASKS // 2)
def test_every_task_is_done_once_through_a_freeze_a_crash_of_postgres_and_a_kill(postgres_programs, tmp_path):
    with postgres.running(durable=True) as database, ExitStack() as stack:
        team = Team(stack, database, tmp_path)
        workers, eyes, cursor = asyncio.run(prepare(database.url))
        north, south = team.serve("north"), team.serve("south")
        # The last has no other server to turn to, and has to sit out the freeze.
        watchers = {"eye0": f"{north},{south}", "eye1": f"{south},{north}", "eye2": south}
        for name, urls in watchers.items():
            watch = [TALLYBOARD, "watch", "--board", urls, "--after", cursor, "--type", "task.done", "--json"]
            team.start(name, watch, TALLYBOARD_TOKEN=eyes)
        team.allow_more()
        for number in range(PROCESSES):
            names = [f"w{number}-{worker}" for worker in range(WORKERS_EACH)]
            files = (tmp_path / f"acks{number}", tmp_path / f"allowed{number}", tmp_path / "finished")
            line = [sys.executable, "-m", "tests.support.working_process", f"{north},{south}", *files, *names]
            team.start(f"workers{number}", line, TALLYBOARD_TOKEN=workers)
        team.until(
            "all watch",
            lambda: all(lines(tmp_path / f"{name}.out") for name in watchers),
            needs_more_work=False,
        )

        team.until_done(0.1)
        holder = team.freeze_with_lock("south")
        team.allow_more()
        [(head,)] = team.ask("SELECT max(seq) FROM tallyboard.journal")
        held = {task for (task,) in team.ask("SELECT id FROM tallyboard.tasks WHERE state = 'claimed'")}
        assert team.ask(HOLDER, "south") == [(holder,)]
        while not team.ask(BLOCKED_BY, "north", holder):
            assert team.ask(HOLDER, "south"), "north never waited for the frozen server"
        team.until(
            "north writes", lambda: team.ask("SELECT 1 FROM tallyboard.journal WHERE seq = %s", head + 1)
        )
        assert team.ask(HOLDER, "south") == []
        team.until_done(0.3)
        team.running["south"].send_signal(signal.SIGCONT)
        team.until(
            "its workers are back",
            lambda: held <= {ack["id"] for ack in team.acknowledged("done")},
            needs_more_work=False,
        )

        team.until_done(0.5)
        database.stop("immediate")
        before_crash = len(team.acknowledged("done"))
        database.start(durable=True)
        team.until("PostgreSQL is back", lambda: len(team.acknowledged("done")) > before_crash + 32)

        team.until_done(0.7)
        team.running.pop("north").kill()
        assert len(team.acknowledged("done")) < TASKS, "the work was over before the kill"
        team.until_done(1)
        team.until("all caught up", lambda: all(len(lines(tmp_path / f"{n}.out")) >= TASKS for n in watchers))
        (tmp_path / "finished").touch()
        assert [team.running[f"workers{number}"].wait() for number in range(PROCESSES)] == [0] * PROCESSES

        check(team, watchers)


def check(team, watchers):
    store = open_store(team.database.url, create=False)
    with store.reading() as view:
        events = list(journal.events(view))
    asyncio.run(store.close())
    assert [event.seq for event in events] == list(range(1, len(events) + 1))
    claimed, done, wrote = (
        [event for event in events if event.type == kind]
        for kind in ("task.claimed", "task.done", "entry.written")
    )
    tasks = {task["id"]: task["after"] for task in plan()}

    # Once each, and the journal and the workers agree on who did it under which fence.
    for what, found in (("claimed", claimed), ("done", done)):
        assert Counter(event.data["id"] for event in found) == Counter(list(tasks))
        assert sorted((ack["id"], ack["agent"], ack["fence"]) for ack in team.acknowledged(what)) == sorted(
            (event.data["id"], event.actor, event.data["fence"]) for event in found
        )
    assert all(event.text["digest"] == f"{event.data['id']} by {event.actor}" for event in done)
    assert sorted((event.data["uri"], event.actor) for event in wrote) == sorted(
        (f"work/note/{ack['id']}", ack["agent"]) for ack in team.acknowledged("wrote")
    )
    assert len(wrote) == TASKS // 10
    assert len(team.acknowledged("joined")) == PROCESSES * WORKERS_EACH

    done_at = {event.data["id"]: event.seq for event in done}
    assert all(done_at[need] < event.seq for event in claimed for need in tasks[event.data["id"]])
    for name in watchers:
        assert [line["seq"] for line in lines(team.folder / f"{name}.out")] == [event.seq for event in done]
    for name in ("north", "south"):
        assert "Traceback" not in (log := (team.folder / f"{name}.err").read_text()), log

    verify = [TALLYBOARD, "verify", "--deep", "--board", team.database.url, "--json"]
    verified = json.loads(subprocess.run(verify, stdout=subprocess.PIPE, check=True).stdout)
    assert verified["events"] == len(events)
    print(f"{len(events)} events verified; {len({event.actor for event in done})} workers finished tasks")
