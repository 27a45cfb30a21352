"""Someone who uses the web board."""

import re

from playwright.async_api import expect

from tests.support import browser

VIEWS = ("home", "tasks", "graph", "agents", "timeline", "paths", "entries", "threads", "journal")
ACTIONS = re.compile(
    "^(New task|Send.*|Write to .*|Reply|Mark handled|Resume|End|Reopen|Cancel task|Approve|Verify|Refute"
    "|Force release)$"
)
GO = """hash => new Promise(done => {
    addEventListener("hashchange", () => done());
    const before = location.href;
    location.hash = hash;
    if (location.href === before) done();
})"""
NO_POLLING = "{const set = setTimeout; setTimeout = (run, ms) => ms > 6000 ? 0 : set(run, ms)}"
LASTING_NOTICES = """{const set = setTimeout;
    setTimeout = (run, ms) => [4000, 12000].includes(ms) ? 0 : set(run, ms)}"""
MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>'

# It only ends a test that has failed.
PATIENCE_MS = 60_000
expect.set_options(timeout=PATIENCE_MS)


class Person:
    def __init__(self, page, url):
        self.page = page
        self.url = url
        self.main = page.locator("main")
        self.detail = page.get_by_role("complementary")
        self.dialog = page.get_by_role("dialog")

    async def sign_in(self, token=None):
        await self.page.goto(await browser.link(self.url, token))
        await self.loaded()

    async def sign_in_and_stop_time(self):
        await self.page.clock.install()
        await self.sign_in()
        # The page's clock runs on until it is paused, and cannot go back.
        await self.page.clock.pause_at(await self.page.evaluate("Date.now() / 1000") + 60)

    async def sign_out(self):
        """The page reloads, which would abort a navigation. The old page may show the form too."""
        async with self.page.expect_event("load"):
            await self.press("Sign out")
        await expect(self.page.get_by_label("Token")).to_be_visible()

    async def visit(self, route):
        await self.page.evaluate(GO, f"#/{route}")
        await self.loaded()

    async def loaded(self):
        await expect(self.page.locator(".stage")).to_have_attribute("aria-busy", "false")

    async def press(self, name, within=None):
        await (within or self.page).get_by_role("button", name=name, exact=True).click()

    async def send(self, verb, **fields):
        for label, value in fields.items():
            boxes = (
                self.dialog.get_by_role(role, name=label, exact=True) for role in ("textbox", "combobox")
            )
            await next(boxes).or_(next(boxes)).fill(value)
        await self.press(verb, self.dialog)
        await expect(self.dialog).to_have_count(0)

    async def views(self):
        links = await self.page.locator(".views a").evaluate_all("all => all.map(one => one.hash)")
        return [link.removeprefix("#/") for link in links]

    def region(self, name):
        return self.page.get_by_role("region", name=name, exact=True)

    async def stop_polling(self):
        """What changes after this has come through the wake stream."""
        await self.page.add_init_script(NO_POLLING)

    async def keep_notices(self):
        """They last a few seconds, which a test on a loaded machine can miss."""
        await self.page.add_init_script(LASTING_NOTICES)


async def by_web(world):
    return [(event.actor, event.type) for event in await world.events() if event.via == "web"]
