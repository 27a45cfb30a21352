"""Real boards that are each other's peers."""

from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from tallyboard.board.peers import envelopes, exchange
from tallyboard.board.peers.folder import Subfolder
from tallyboard.board.peers.settings import Route
from tallyboard.board.peers.sync import Syncer
from tests.support.world import World


class Side(World):
    async def __aenter__(self):
        await super().__aenter__()
        self.id = (await self.operator.peers())["board"]
        self.signer = exchange.signer(self.id, make=True)
        self.key = envelopes.public_key(self.signer)
        return self

    async def befriend(self, name, key, via, **more):
        reply = await self.operator.add_peer(name=name, public_key=key, **more)
        assert reply["ok"], reply
        await Syncer(self.kernel, self.id).reroute(name, Route(key, str(via)))

    async def sync(self):
        return await Syncer(self.kernel, self.id).sync()

    async def owed(self):
        return (await self.operator.outbox(budget_tokens=20_000))["outbox"]

    async def mail(self, agent):
        return (await self.operator.inbox(of=agent, budget_tokens=20_000))["messages"]

    async def bodies(self, agent):
        return [message["body"] for message in await self.mail(agent)]

    async def thread(self, thread_id):
        return await self.operator.read_mail(thread=thread_id, budget_tokens=20_000)


class Pair:
    """`home` has ann and amy, and calls the other board `away`. That has bob and bea."""

    def __init__(self, home, away, folder):
        self.home, self.away, self.folder = home, away, folder

    def __getattr__(self, name):
        if name[0] not in "ab":
            raise AttributeError(name)
        return {"a": self.home, "b": self.away}[name[0]].agent(name)

    async def settle(self):
        """Enough rounds for a message, its bounce, and the receipts for both."""
        for side in (self.home, self.away) * 3:
            for outcome in await side.sync():
                assert outcome.trouble is None

    def lane(self, sender, receiver):
        return Subfolder(str(self.folder), sender.key, receiver.key).path

    def in_folder(self):
        return b"".join(path.read_bytes() for path in self.folder.rglob("*") if path.is_file())


@asynccontextmanager
async def paired(new_location, clock, folder, other_folder=None):
    """With `other_folder`, each board has its own copy of the shared one."""
    async with AsyncExitStack() as stack:
        home, away = [await stack.enter_async_context(Side(new_location(), clock)) for _ in range(2)]
        for side, name, other, via in (
            (home, "away", away, folder),
            (away, "home", home, other_folder or folder),
        ):
            Path(via).mkdir(exist_ok=True)
            await side.befriend(name, other.key, via)
        pair = Pair(home, away, folder)
        for name in ("ann", "amy", "bob", "bea"):
            await getattr(pair, name).join()
        yield pair
        home.verify()
        away.verify()
