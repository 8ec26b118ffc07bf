"""Waypost's HTTP port, and Chromium to look at it."""

import base64
import json
import os
import shutil
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from harness.checks import PATIENCE_SECONDS, CheckError, expect_equal, wait_until
from harness.sandbox import LOOPBACK, Sandbox

_ELEMENT_ID = "element-6066-11e4-a52e-4f735466cecf"

_CHROMIUM_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {LOOPBACK}",
)


def installed(program: str, debian_package: str) -> str:
    path = shutil.which(program)
    if path is None:
        raise CheckError(f"{program} is not on PATH; Debian has it in {debian_package}")
    return path


def fetch(port: int, path: str, method: str = "GET", body: str | None = None) -> tuple[int, str]:
    with closing(HTTPConnection(LOOPBACK, port, timeout=PATIENCE_SECONDS)) as connection:
        connection.request(method, path, body)
        response = connection.getresponse()
        return response.status, response.read().decode()


class Browser:
    """Headless Chromium, driven over WebDriver."""

    def __init__(self, sandbox: Sandbox, width: int, height: int) -> None:
        self._port = sandbox.port()
        folder = sandbox.folder("chromium")
        driver = [installed("chromedriver", "chromium-driver"), f"--port={self._port}"]
        sandbox.start(driver, folder).wait_for_output("started successfully")

        flags = [*_CHROMIUM_FLAGS, f"--window-size={width},{height}", f"--user-data-dir={folder}/p"]
        # Chromium does not start as root with its sandbox, and the suite's namespace makes it root.
        flags += ["--no-sandbox"] if os.geteuid() == 0 else []
        wanted = {
            "goog:chromeOptions": {"binary": installed("chromium", "chromium"), "args": flags},
            "goog:loggingPrefs": {"browser": "ALL"},
        }
        self._session = "/session"
        session = self._command("", {"capabilities": {"alwaysMatch": wanted}})
        self._session += f"/{session['sessionId']}"
        sandbox.cleanup.callback(fetch, self._port, self._session, "DELETE")

    def open(self, port: int, fragment: str = "") -> None:
        self._command("/url", {"url": "about:blank"})
        self._command("/url", {"url": f"http://{LOOPBACK}:{port}/{fragment}"})

    def resize(self, width: int, height: int) -> None:
        """As a phone would, since a window cannot be that narrow."""
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self._command(
            "/goog/cdp/execute", {"cmd": "Emulation.setDeviceMetricsOverride", "params": metrics}
        )

    def await_text(self, selector: str, part: str) -> None:
        wait_until(
            lambda: any(part in text for text in self.texts(selector)), f"{selector} shows {part}"
        )

    def evaluate(self, expression: str, *arguments: str) -> Any:
        return self._command("/execute/sync", {"script": f"return {expression}", "args": arguments})

    def texts(self, selector: str) -> list[str]:
        """What each matching element shows, with its cells joined by spaces."""
        script = "[...document.querySelectorAll(arguments[0])].map((node) => node.innerText)"
        return [" ".join(text.split()) for text in self.evaluate(script, selector)]

    def click(self, selector: str) -> None:
        self._command(f"{self._element(selector)}/click", {})

    def type(self, selector: str, text: str) -> None:
        self._command(f"{self._element(selector)}/clear", {})
        self._command(f"{self._element(selector)}/value", {"text": text})

    def console(self) -> list[str]:
        """What pages have logged, without the browser's own start page."""
        entries = self._command("/se/log", {"type": "browser"})
        return [e["message"] for e in entries if not e["message"].startswith("chrome://")]

    def screenshot(self, path: Path) -> None:
        path.write_bytes(base64.b64decode(self._command("/screenshot")))

    def _element(self, selector: str) -> str:
        found = self._command("/element", {"using": "css selector", "value": selector})
        return f"/element/{found[_ELEMENT_ID]}"

    def _command(self, path: str, body: object = None) -> Any:
        request = ("GET", None) if body is None else ("POST", json.dumps(body))
        status, reply = fetch(self._port, self._session + path, *request)
        expect_equal(status, 200, f"WebDriver {path}: {reply[:500]}")
        return json.loads(reply)["value"]
