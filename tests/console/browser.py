"""Headless Chromium, driven through chromedriver's WebDriver API."""

import asyncio
import os
import shutil
import signal
from base64 import b64decode
from contextlib import suppress
from pathlib import Path

import aiohttp

from tests.support.exchange import fetch
from tests.support.ports import free_port
from tests.support.service import Service
from tests.support.waiting import eventually

BACKSPACE, TAB, ENTER, ESCAPE, LEFT = "\ue003", "\ue004", "\ue007", "\ue00c", "\ue012"

_FLAGS = (
    *("--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--hide-scrollbars"),
    *("--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"),
    *("--lang=en-US", "--window-size=1280,1000", "--disable-background-networking"),
)


class Browser(Service):
    def __init__(self):
        self._port = free_port()
        self._url = f"http://127.0.0.1:{self._port}"
        self._driver = None

    async def start(self):
        assert shutil.which("chromedriver"), "install Chromium and chromedriver, as `make test-console` does"
        self._driver = await asyncio.create_subprocess_exec(
            "chromedriver", f"--port={self._port}", "--silent", start_new_session=True
        )
        await eventually(self._listens)
        wanted = {"goog:chromeOptions": {"args": _FLAGS}, "goog:loggingPrefs": {"browser": "WARNING"}}
        session = await self._ask("/session", capabilities={"alwaysMatch": wanted})
        self._url += f"/session/{session['sessionId']}"

    async def stop(self):
        if driver := self._driver:
            self._driver = None
            try:
                await fetch(self._url, "DELETE")
            finally:
                os.killpg(driver.pid, signal.SIGKILL)
                await driver.wait()

    async def open(self, url, *, width=1280, height=1000, scheme="light", zone="UTC"):
        await self._ask("/url", url="about:blank")
        await self.complaints()
        await self.resize(width, height, scheme)
        await self._devtools("Emulation.setTimezoneOverride", timezoneId=zone)
        await self._ask("/url", url=url)

    async def resize(self, width, height=1000, scheme="light"):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        await self._devtools("Emulation.setDeviceMetricsOverride", **size)
        await self._devtools(
            "Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}]
        )

    async def inject(self, script):
        """Runs a script before each page's own, as an extension does."""
        await self._devtools("Page.addScriptToEvaluateOnNewDocument", source=script)

    async def value(self, expression, *arguments):
        return await self._ask("/execute/sync", script=f"return {expression}", args=arguments)

    async def texts(self, selector):
        """What a reader sees in each match, with single spaces."""
        found = await self.value(
            "[...document.querySelectorAll(arguments[0])]"
            ".filter(node => node.checkVisibility()).map(node => node.innerText)",
            selector,
        )
        return [" ".join(text.split()) for text in found]

    async def shows(self, selector, *parts):
        """Waits until there is one match for each of `parts`, which holds it."""
        for _ in range(600):
            texts = await self.texts(selector)
            if len(texts) == len(parts) and all(map(str.__contains__, texts, parts)):
                return
            await asyncio.sleep(0.05)
        alerts = [*filter(None, await self.texts("[role=alert]")), *await self.complaints()]
        raise AssertionError(f"{selector} shows {texts}, and not {parts}. The page's alerts are {alerts}")

    async def click(self, selector):
        await eventually(lambda: self.texts(selector))
        await self.value("document.querySelector(arguments[0]).click()", selector)

    async def tap(self, selector, pointer="touch"):
        """Presses a real pointer on the middle of the first match, which `click` does not."""
        await eventually(lambda: self.texts(selector))
        await self.value("document.querySelector(arguments[0]).scrollIntoView({block: 'center'})", selector)
        origin = await self.value("document.querySelector(arguments[0])", selector)
        steps = [{"type": "pointerMove", "origin": origin, "x": 0, "y": 0}]
        steps += [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        device = {"type": "pointer", "id": pointer, "parameters": {"pointerType": pointer}}
        await self._ask("/actions", actions=[device | {"actions": steps}])

    async def clipboard(self):
        await self._ask("/permissions", descriptor={"name": "clipboard-read"}, state="granted")
        return await self.value("navigator.clipboard.readText()")

    async def press(self, keys, on=None):
        if on:
            await self.value("document.querySelector(arguments[0]).focus()", on)
        strokes = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        await self._ask("/actions", actions=[{"type": "key", "id": "keyboard", "actions": strokes}])

    async def complaints(self):
        """Script errors, breaches of the content policy and failed loads since the last call."""
        return [entry["message"] for entry in await self._ask("/se/log", type="browser")]

    async def screenshot(self, name):
        """Saves what the window shows, if SCREENSHOTS names a folder."""
        if folder := os.environ.get("SCREENSHOTS"):
            picture = await self._devtools("Page.captureScreenshot")
            Path(folder, f"{name}.png").write_bytes(b64decode(picture["data"]))

    async def _devtools(self, command, **params):
        return await self._ask("/goog/cdp/execute", cmd=command, params=params)

    async def _ask(self, path, **body):
        reply = await fetch(self._url + path, "POST", json=body)
        assert reply.status == 200, reply
        return reply.json["value"]

    async def _listens(self):
        with suppress(aiohttp.ClientError):
            return await fetch(f"{self._url}/status")
