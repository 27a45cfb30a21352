"""A real board on a clock that the test moves, and agents who call it."""

import asyncio
import io
from contextlib import AsyncExitStack

from tallyboard.board.connect import open_board
from tallyboard.board.protocol.session import Session, token_hash
from tallyboard.board.wiring import catalog
from tallyboard.board.workspace.locate import Place
from tallyboard.kernel import journal
from tallyboard.kernel.audit.export import export
from tallyboard.kernel.audit.state import state
from tallyboard.kernel.audit.verify import verify_board


class Caller:
    """`await caller.claim_task(id="a")` gives the structured reply, a refusal too."""

    def __init__(self, dispatcher, session, name=None):
        self.dispatcher = dispatcher
        self.session = session
        self.name = name

    def __getattr__(self, tool):
        async def call(**arguments):
            return await (await self._answer(tool, arguments)).data()

        return call

    async def text(self, tool, **arguments):
        """What a model would read."""
        return await (await self._answer(tool, arguments)).text()

    async def take(self, **arguments):
        reply = await self.claim_task(**arguments)
        assert reply["ok"], reply
        return reply["task"]

    async def end(self, task, outcome="done", digest="ok", **arguments):
        return await self.release_task(
            id=task["id"], fence=task["fence"], outcome=outcome, digest=digest, **arguments
        )

    async def do(self, task_id=None, outcome="done", digest="ok"):
        """Claim and release. Gives the task's id."""
        task = await self.take(id=task_id)
        reply = await self.end(task, outcome, digest)
        assert reply["ok"], reply
        return task["id"]

    async def unread_bodies(self):
        """The bodies of the mail that waits."""
        return [message["body"] for message in (await self.read_mail())["messages"]]

    async def _answer(self, tool, arguments):
        named = {} if self.name is None else {"agent": self.name}
        return await self.dispatcher.call(self.session, tool, named | arguments)


class World:
    def __init__(self, location, clock):
        self.location = location
        self.clock = clock
        self._stack = AsyncExitStack()

    async def __aenter__(self):
        self.dispatcher = await self.process(create="always")
        self.kernel = self.dispatcher.kernel
        self.operator = Caller(self.dispatcher, Session("test", operator=True))
        self.lead = self.agent("lead")
        return self

    async def __aexit__(self, *exception):
        await self._stack.aclose()

    async def restart(self):
        await self.__aexit__()
        await self.__aenter__()

    async def process(self, create="never"):
        """Another hold on the same board, sharing nothing with this one but the store."""
        opening = open_board(self.location, Place.here(), create=create, name="test", clock=self.clock)
        return await self._stack.enter_async_context(opening)

    def agent(self, name=None, token=None, process=None, **session):
        session = Session("test", token and token_hash(token), **session)
        return Caller(process or self.dispatcher, session, name)

    async def token(self, name, role="worker", topics=(), **more):
        return (await self.operator.grant(name=name, role=role, topics=topics, **more))["token"]

    async def granted(self, name, role="worker", topics=(), **more):
        return self.agent(name, await self.token(name, role, topics, **more))

    async def add(self, *ids, **fields):
        """Tasks titled after their ids."""
        reply = await self.lead.add_tasks(
            tasks=[{"id": name, "title": f"do {name}", **fields} for name in ids]
        )
        assert reply["ok"], reply

    async def task(self, task_id):
        return (await self.operator.status(id=task_id))["task"]

    async def states(self):
        return {
            task["id"]: task["state"] for task in (await self.operator.status(budget_tokens=20_000))["tasks"]
        }

    async def events(self, *types):
        """As the journal stands, without appending what is due."""
        found = await self.kernel.read(lambda ctx: list(journal.events(ctx.view)))
        return [event for event in found if not types or event.type in types]

    async def head(self):
        return (await self.operator.head())["cursor"]

    async def state(self):
        return await self.kernel.read(lambda ctx: b"".join(state(ctx.view, ctx.rules)))

    async def export(self):
        out = io.BytesIO()
        await export(self.kernel.store, out)
        return out.getvalue()

    def verify(self):
        return verify_board(self.kernel.store, deep=catalog())

    async def start_waiting(self, call, process=None):
        """Start a call, and return its future once it is waiting."""
        dispatcher = process or self.dispatcher
        before, future = dispatcher.waiting.count, asyncio.ensure_future(call)
        await eventually(lambda: future.done() or dispatcher.waiting.count > before)
        # A first probe that is still on its way would see what comes next, ahead of the others.
        await dispatcher.idle()
        assert not future.done(), future.result()
        return future


async def eventually(condition, seconds=30):
    """For what another task or process does in real time. The limit only ends a test that has failed."""
    async with asyncio.timeout(seconds):
        while True:
            result = condition()
            if result := (await result if asyncio.iscoroutine(result) else result):
                return result
            await asyncio.sleep(0.005)
