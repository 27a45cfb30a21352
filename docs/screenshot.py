"""Makes the manual's pictures: `python -m docs.screenshot`, with Chromium on the PATH."""

import asyncio
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path

from docs import sample_night, sample_week
from tallyboard.board.connect import open_board
from tallyboard.board.workspace.locate import Place
from tallyboard.transports.http.server import bind, serving
from tests.support import browser
from tests.support.clock import ManualClock
from tests.support.person import Person
from tests.support.world import World


async def take(picture: str, play: Callable[[World], Awaitable[None]], route: str, height: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        location, clock = f"{folder}/board", ManualClock()
        async with open_board(location, Place.here(), create="always", name="shop-checkout", clock=clock):
            pass
        async with World(location, clock) as world:
            await play(world)
            async with serving(world.dispatcher, bind("127.0.0.1", 0)) as url, browser.running() as chromium:
                size = {"width": 1360, "height": height}
                person = Person(await chromium.new_page(viewport=size, device_scale_factor=1.5), url)
                await person.sign_in()
                await person.visit(route)
                await person.page.screenshot(path=Path(__file__).with_name(picture))


if __name__ == "__main__":
    asyncio.run(take("landed.png", sample_night.play, "landing?of=landed", 720))
    asyncio.run(take("web.png", sample_week.play, "home", 860))
