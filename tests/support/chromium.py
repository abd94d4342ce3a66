"""Headless Chromium from PATH, able to reach only loopback."""

import asyncio
import shutil
import subprocess
from contextlib import contextmanager

import aiohttp

from tests.support.shunt import eventually

OFFLINE = [
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def find_chromium():
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    assert program, "Chromium is not on PATH. Run scripts/install-browser."
    return program


@contextmanager
def playwright_chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium(), args=OFFLINE)


@contextmanager
def plain_chromium(profile, window_size):
    """Driven over the DevTools protocol, since Playwright makes every tab believe that it is visible and focused."""
    arguments = [find_chromium(), *OFFLINE, "--headless=new", "--no-sandbox", "--no-first-run"]
    arguments += ["--remote-debugging-port=0", f"--user-data-dir={profile}", f"--window-size={window_size}"]
    with subprocess.Popen([*arguments, "about:blank"], stderr=subprocess.DEVNULL) as process:
        try:
            announced = profile / "DevToolsActivePort"
            eventually(lambda: announced.exists() and len(announced.read_text().split()) == 2, 90)
            yield Browser(*announced.read_text().split())
        finally:
            process.terminate()


class Refused(Exception):
    pass


class Browser:
    def __init__(self, port, path):
        self.address, self._path = f"ws://127.0.0.1:{port}", path

    def send(self, method, **parameters):
        return _send(self.address + self._path, method, parameters)

    def open(self, url="about:blank"):
        tab = Tab(self, self.send("Target.createTarget", url=url)["targetId"])
        eventually(lambda: tab.has_loaded(url))
        return tab


class Tab:
    def __init__(self, browser, target):
        self.browser, self._target = browser, target

    def evaluate(self, expression):
        address = f"{self.browser.address}/devtools/page/{self._target}"
        result = _send(address, "Runtime.evaluate", {"expression": expression, "returnByValue": True})
        assert "exceptionDetails" not in result, result
        return result["result"].get("value")

    def has_loaded(self, url):
        try:
            return self.evaluate("[location.href, document.readyState]") == [url, "complete"]
        except Refused:
            # The tab is between two documents.
            return False

    def activate(self):
        self.browser.send("Target.activateTarget", targetId=self._target)

    def close(self):
        self.browser.send("Target.closeTarget", targetId=self._target)


def _send(address, method, parameters):
    async def exchange():
        async with aiohttp.ClientSession() as http, http.ws_connect(address) as socket:
            await socket.send_json({"id": 1, "method": method, "params": parameters})
            return await socket.receive_json(timeout=60)

    reply = asyncio.run(exchange())
    if "error" in reply:
        raise Refused(reply["error"])
    return reply["result"]
