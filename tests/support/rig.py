"""A world that runs other code than what is installed, and a small plug-in to run in it."""

from dataclasses import dataclass, replace
from typing import Any
from unittest import mock

from tallyboard.board.dispatch.dispatcher import Dispatcher
from tallyboard.board.plugin import OPERATIONS, Command, Reply, WriteArguments
from tallyboard.board.protocol.session import Session
from tallyboard.board.wiring import catalog
from tallyboard.board.workspace.locate import Place
from tallyboard.kernel import EventType, Policy, Projection, Table
from tallyboard.kernel.audit.verify import verify_board
from tallyboard.kernel.kernel import Kernel
from tallyboard.kernel.scope import BOARD
from tallyboard.kernel.stores import open_store
from tallyboard.projections.tasks.events import ADDED
from tests.support.world import Caller, World


class Rig(World):
    """`code` is the catalog that its processes run. Change it and restart to upgrade."""

    def __init__(self, location, clock, code=None):
        super().__init__(location, clock)
        self.code = code or catalog()

    async def process(self, create="never", code=None, progress=None):
        store = open_store(self.location, create=create != "never", clock=self.clock)
        dispatcher = Dispatcher(Kernel(store, code or self.code, self.clock), Place.here())
        self._stack.push_async_callback(dispatcher.close)
        await dispatcher.kernel.open(None if create == "never" else "test", progress=progress)
        return dispatcher

    async def switch(self, name, on):
        reply = await self.operator.set_config(name=f"policy.{name}", value=on)
        assert reply["ok"], reply

    def verify(self):
        return verify_board(self.kernel.store, deep=self.code)


def operator_of(process):
    return Caller(process, Session("test", operator=True))


def installed(*policies):
    return replace(
        catalog(),
        optional=catalog().optional | {policy.name: lambda policy=policy: policy for policy in policies},
    )


def built_in(*policies):
    return replace(catalog(), required=(*catalog().required, *policies))


MARKED = EventType("tally.marked")


class MarkArguments(WriteArguments):
    word: str


def tally(version=1, marked=MARKED, counts_tasks=True, decided_by="tally", **parts):
    """Lists the id of every task that was added, and every word given to its tool `mark`."""

    def listing(field):
        return lambda db, event: db.run("INSERT INTO tally VALUES (?, ?)", event.seq, event.data[field])

    def mark(ctx, arguments):
        yield marked({"word": arguments.word})

    projection = Projection(
        name="tally",
        version=version,
        tables=[Table("tally", "seq INTEGER, word TEXT NOT NULL", "seq", ("(word)",))],
        apply={marked: listing("word")} | ({ADDED: listing("id")} if counts_tasks else {}),
        dump=lambda view: ({"word": word} for word in words(view)),
    )
    tool = Command(
        name="mark",
        description="List a word.",
        arguments=MarkArguments,
        right="work",
        policy=decided_by,
        decide=mark,
        answer=lambda ctx, arguments, outcome: Reply({}),
    )
    return Policy("tally", projections=[projection], provides=[OPERATIONS.provide(tool)], **parts)


# For an entry point to name.
TALLY = tally()


def words(view):
    return [word for (word,) in view.all("SELECT word FROM tally ORDER BY seq")]


async def tallied(world):
    return await world.kernel.read(lambda ctx: words(ctx.view))


@dataclass
class Marking:
    """A command for the kernel itself: it marks its words, and then calls `then`."""

    words: Any
    then: Any = None
    policy: str = "tally"
    is_small: bool = False
    follow_up = None

    def admit(self, ctx):
        return BOARD

    def decide(self, ctx):
        for word in self.words:
            yield MARKED({"word": word}, text={"note": word})
        if self.then:
            self.then(ctx)

    def answer(self, ctx, outcome):
        return [event.seq for event in ctx.written]

    def refused(self, ctx, refusal):
        return refusal.code


async def stall(kernel, seconds):
    """A write that keeps the lock for this long."""
    with mock.patch.object(kernel.lock.stalls, "stopwatch", kernel.clock):
        await kernel.write(Marking([], then=lambda ctx: kernel.clock.advance(seconds)))


def raising(error):
    def fail(*arguments):
        raise error

    return fail
