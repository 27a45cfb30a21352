"""Makes web.png: `python -m docs.screenshot`, with Chromium on the PATH."""

import asyncio
import tempfile
from pathlib import Path

from docs import sample_week
from tallyboard.board.connect import open_board
from tallyboard.board.workspace.locate import Place
from tallyboard.transports.http.server import bind, serving
from tests.support import browser
from tests.support.clock import ManualClock
from tests.support.world import World

PICTURE = Path(__file__).with_name("web.png")


async def main(folder: str) -> None:
    location, clock = f"{folder}/board", ManualClock()
    async with open_board(location, Place.here(), create="always", name="shop-checkout", clock=clock):
        pass
    async with World(location, clock) as world:
        await sample_week.play(world)
        async with serving(world.dispatcher, bind("127.0.0.1", 0)) as url, browser.running() as chromium:
            page = await chromium.new_page(viewport={"width": 1360, "height": 860}, device_scale_factor=1.5)
            await page.goto(await browser.link(url))
            await page.get_by_role("region", name="Disputed entries").wait_for()
            await page.screenshot(path=PICTURE)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(scratch))
