"""What the forked processes do, and their parent's hold on them."""

import asyncio
import itertools
import os
import random
import signal
import subprocess
import time
from contextlib import suppress
from unittest import mock

import tallyboard.kernel.stores.postgres.store
import tallyboard.kernel.stores.sqlite.store  # noqa: F401
from tallyboard.board.connect import open_board
from tallyboard.board.protocol.session import Session
from tallyboard.board.render import tokens
from tallyboard.board.wiring import catalog, operations
from tallyboard.board.workspace.locate import Place
from tallyboard.kernel import journal
from tallyboard.kernel.registry import load_rules

# Loaded once, before any fork.
load_rules(catalog())
operations()
tokens.count("warm")

_TIMEOUT_S = 60
_LANES = 2


def _main(environment, function, *arguments):
    os.environ.update(environment)
    asyncio.run(function(*arguments))


class Child:
    def __init__(self, context, ours, theirs, function, arguments):
        folders = {name: value for name, value in os.environ.items() if name.startswith("XDG_")}
        self._process = context.Process(target=_main, args=(folders, function, theirs, *arguments))
        self._process.start()
        theirs.close()
        self._pipe = ours
        self.said = []

    def receive(self):
        assert self._pipe.poll(_TIMEOUT_S), "the child says nothing"
        self.said.append(self._pipe.recv())
        return self.said[-1]

    def is_stopped(self):
        line = ["ps", "-o", "stat=", "-p", str(self._process.pid)]
        return subprocess.run(line, capture_output=True, check=True).stdout.strip().startswith(b"T")

    def signal(self, number):
        os.kill(self._process.pid, number)

    def end(self):
        """`kill -9`, and then all that it had still said. Gives its exit code."""
        if not self._pipe.closed:
            self._process.kill()
            self._process.join()
            with self._pipe, suppress(EOFError, OSError):
                while True:
                    self.said.append(self._pipe.recv())
            self._code = self._process.exitcode
            self._process.close()
        return self._code


async def ask(dispatcher, agent, tool, arguments):
    named = {} if agent == "operator" else {"agent": agent}
    answer = await dispatcher.call(Session("test", operator=not named), tool, named | arguments)
    return await answer.data()


def body_of(word, size):
    """Over 10 KiB, it is an artifact."""
    return f"{word} " * size


async def write_without_end(pipe, location, name):
    """Tells of each write before it tries it, and again when it is answered."""

    async def lane(dispatcher, agent):
        chance, words = random.Random(agent), (f"zq{agent}n{number}x" for number in itertools.count())

        async def write(who, tool, **arguments):
            arguments["key"] = f"{agent}-{next(keys)}"
            pipe.send(("trying", who, tool, arguments, None))
            reply = await ask(dispatcher, who, tool, arguments)
            pipe.send(("answered", who, tool, arguments, reply))
            return reply

        keys = itertools.count()
        for word in words:
            kind, size = chance.random(), chance.choice((1, 1, 1000))
            if kind < 0.3:
                await write(agent, "add_tasks", tasks=[{"id": word, "title": "x", "paths": [word]}])
                fence = (await write(agent, "claim_task", id=word))["task"]["fence"]
                await write(agent, "release_task", id=word, fence=fence, outcome="done", digest="ok")
            elif kind < 0.45:
                await write(agent, "say", to=["operator"], body=body_of(word, size))
            else:
                # The address does not hold the word, since addresses are not erased.
                uri = f"crash/note/{word[2:]}"
                await write(agent, "update_state", uri=uri, digest="d", body=body_of(word, size))
                if kind > 0.85:
                    await write("operator", "erase", uris=[uri], reason="a test")

    async with open_board(location, Place.here()) as dispatcher:
        await asyncio.gather(*(lane(dispatcher, f"{name}l{number}") for number in range(_LANES)))


async def freeze_in_a_write(pipe, location):
    """Stops itself with the lock held and an event appended, as Ctrl-Z or a debugger might."""
    append = journal.append

    def append_and_stop(db, record):
        append(db, record)
        if b'"task.added"' in record.body:
            pipe.send("holding")
            os.kill(os.getpid(), signal.SIGSTOP)
            # Its other threads may be the ones to take the signal.
            time.sleep(0.5)

    async with open_board(location, Place.here()) as dispatcher:
        with mock.patch.object(journal, "append", append_and_stop):
            tasks = [{"id": "frozen", "title": "x"}]
            pipe.send(await ask(dispatcher, "sleeper", "add_tasks", {"tasks": tasks, "key": "once"}))


async def write_and_stay(pipe, location, calls):
    """Killed after this, it leaves its commits in the write-ahead log."""
    async with open_board(location, Place.here()) as dispatcher:
        pipe.send([await ask(dispatcher, *call) for call in calls])
        await asyncio.Event().wait()
