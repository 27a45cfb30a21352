"""Mail for a conversation that is idle."""

from tests.fleet.clients.hooks.test_conversations import chats
from tests.fleet.clients.hooks.test_handler import Client


async def test_it_comes_once_and_in_order_to_its_own_conversation_and_stays_unread(world):
    one, two = await chats(Client(world, "opencode"), "c1", "c2")
    waiting = await world.start_waiting(one.hook("wait"))
    for body in ("FIRST", "SECOND"):
        await world.lead.say(to=[one.name], body=body)
    # A wait takes nothing, however often it is made.
    assert await waiting == await one.hook("wait") == {"context": "There is mail."}
    assert await two.hook("mail") is None
    text = (await one.hook("mail"))["context"]
    assert text.index("FIRST") < text.index("SECOND")
    assert [await one.hook("mail"), await one.hook("prompt")] == [None, None]
    assert (await world.agent(one.name).status())["mail"] == 2


async def test_waiting_for_mail_keeps_no_claim_alive(world):
    await world.add("a")
    (one,) = await chats(Client(world, "opencode"), "c1")
    await one.call("claim_task", ttl_s=60)
    await world.lead.say(to=[one.name], body="Hello")
    world.clock.advance(50)
    assert await one.hook("wait")
    assert await one.hook("mail")
    world.clock.advance(20)
    assert (await world.agent("bob").take())["id"] == "a"
