"""Chromium or Firefox, signed in to a board's page."""

import os
import shutil
from contextlib import asynccontextmanager

from playwright.async_api import async_playwright

from tallyboard.fleet.admin import server_file
from tests.support.clients import http

_FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)
NAME = os.environ.get("TALLYBOARD_TEST_BROWSER", "chromium")


def program():
    names = {
        "chromium": (os.environ.get("TALLYBOARD_TEST_CHROMIUM", "chromium"), "chromium-browser"),
        "firefox": ("firefox-esr", "firefox"),
    }
    return next(filter(None, map(shutil.which, names[NAME])), None)


@asynccontextmanager
async def running():
    async with async_playwright() as playwright:
        if NAME == "firefox":
            # This channel speaks WebDriver BiDi, which a stock Firefox understands.
            browser = await playwright.firefox.launch(executable_path=program(), channel="moz-firefox")
        else:
            browser = await playwright.chromium.launch(executable_path=program(), args=_FLAGS)
        try:
            yield browser
        finally:
            await browser.close()


async def link(url, token=None):
    """For a server in this process. With no token, the operator's."""
    async with http(url, token) as web:
        reply = await web.post(
            "/web/links", headers={} if token else {server_file.KEY_HEADER: server_file.own_key()}
        )
    return url + reply.json()["path"]
