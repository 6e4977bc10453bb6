"""Headless Chromium, driven over a pipe, with every host name made unreachable."""

import base64
import json
import os
import select
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

_FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--use-angle=swiftshader",
    "--enable-unsafe-swiftshader",
    "--hide-scrollbars",
    "--window-size=1300,900",
]
_PATIENCE = 90  # seconds
_IDLE = "window.Bokeh?.documents?.length > 0 && Bokeh.documents.every(d => d.is_idle)"
# Bokeh draws inside shadow roots, which querySelectorAll does not enter.
EVERY_ELEMENT = """(function all(root) {
    const elements = [...root.querySelectorAll('*')]
    return elements.flatMap(e => [e, ...e.shadowRoot ? all(e.shadowRoot) : []])
})(document)"""


class Tab:
    def __init__(self, process):
        self._process, self._buffer, self._sent = process, b"", 0
        self._session, self.events = {}, []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Network", "Runtime", "Log", "Page"):
            self.call(f"{domain}.enable")

    def call(self, method, **params):
        self._sent += 1
        message = {"id": self._sent, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        self._process.stdin.flush()
        while (reply := self._receive()).get("id") != self._sent:
            self.events.append(reply)
        assert "error" not in reply, reply
        return reply["result"]

    def _receive(self):
        while b"\0" not in self._buffer:
            assert select.select([self._process.stdout], [], [], _PATIENCE)[0], "Chromium hangs"
            part = os.read(self._process.stdout.fileno(), 2**20)
            assert part, "Chromium has exited"
            self._buffer += part
        message, _, self._buffer = self._buffer.partition(b"\0")
        return json.loads(message)

    def value(self, expression):
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def open(self, path):
        """Load a page, and wait until Bokeh has drawn it."""
        self.events.clear()
        self.call("Page.navigate", url=Path(path).as_uri())
        deadline = time.monotonic() + _PATIENCE
        while not self.value(_IDLE) and not self.errors():
            assert time.monotonic() < deadline, "The page never finished drawing"
            time.sleep(0.1)

    def _params(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def requests(self):
        urls = [each["request"]["url"] for each in self._params("Network.requestWillBeSent")]
        return [url for url in urls if not url.startswith(("data:", "blob:"))]

    def errors(self):
        console = [c for c in self._params("Runtime.consoleAPICalled") if c["type"] == "error"]
        logged = [e for e in self._params("Log.entryAdded") if e["entry"]["level"] == "error"]
        return self._params("Runtime.exceptionThrown") + console + logged

    def screenshot(self):
        size = self.call("Page.getLayoutMetrics")["cssContentSize"]
        shot = self.call(
            "Page.captureScreenshot", captureBeyondViewport=True, clip=size | {"scale": 1}
        )
        return base64.b64decode(shot["data"])


@contextmanager
def chromium(program, profile):
    flags = [*_FLAGS, f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0)]
    # Chromium reads commands from descriptor 3 and answers on 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", program, *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield Tab(process)
        finally:
            process.terminate()
