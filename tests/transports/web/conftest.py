import os

import pytest

from docs import sample_board
from tests.support import browser
from tests.support.person import PATIENCE_MS, Person


def pytest_itemcollected(item):
    if item.get_closest_marker("web"):
        item.add_marker(pytest.mark.timeout(600))


@pytest.fixture(scope="session", autouse=True)
def anyio_backend():
    """The browser outlasts a test, and so must its event loop."""
    return "asyncio"


@pytest.fixture(scope="session")
async def running_browser():
    if browser.program() is None:
        (pytest.fail if os.environ.get("TALLYBOARD_TEST_NO_SKIP") else pytest.skip)(
            f"{browser.NAME} is not installed"
        )
    async with browser.running() as running:
        yield running


@pytest.fixture
def zone():
    return "UTC"


@pytest.fixture
async def person(running_browser, url, zone):
    """No test may cause a script error, a breach of the content policy or a request to another host."""
    faults = []
    context = await running_browser.new_context(
        viewport={"width": 1360, "height": 780}, locale="en-GB", timezone_id=zone
    )
    context.set_default_timeout(PATIENCE_MS)
    page = await context.new_page()
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or faults.append(sent.url))
    page.on("console", lambda said: "Content Security" in said.text and faults.append(said.text))
    yield Person(page, url)
    await context.close()
    assert faults == []


@pytest.fixture
async def shop(world):
    await sample_board.play(world)
    (paused,) = (one["thread"] for one in (await world.operator.attention())["needs"] if "thread" in one)
    return {
        "tasks?open=task:webhooks": "Signatures are checked",
        "entries?open=entry:api/finding/webhook-retries": "ops/decision/replay-window@1",
        f"threads?open=thread:{paused['thread']}": "We still disagree",
        "paths?open=path:api/webhooks.py": "api-1 claimed api/webhooks.py",
    }
