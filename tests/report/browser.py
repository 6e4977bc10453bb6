"""Headless Chromium, driven over a pipe, with every host name made unreachable."""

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
    "--disable-gpu",
    "--hide-scrollbars",
    "--window-size=1300,900",
]
_PATIENCE = 90  # seconds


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
        options = {"returnByValue": True, "awaitPromise": True}
        reply = self.call("Runtime.evaluate", expression=expression, **options)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def open(self, path, ready, width=1300):
        """Load a page, and wait for the expression `ready`. A narrow window is a phone's."""
        screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": width < 500}
        self.call("Emulation.setDeviceMetricsOverride", **screen)
        self.call("Emulation.setTouchEmulationEnabled", enabled=screen["mobile"])
        self.value("window.isOld = true")
        self.events.clear()
        self.call("Page.navigate", url=Path(path).as_uri())
        self.wait(f"!window.isOld && ({ready})")

    def wait(self, expression):
        deadline = time.monotonic() + _PATIENCE
        while not self.value(f"!!({expression})") and not self.errors():
            assert time.monotonic() < deadline, f"The page never came to {expression}"
            time.sleep(0.02)

    def each(self, selector, attribute="textContent"):
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.value(f"{found}.map(element => element.{attribute})")

    def click(self, selector, offset=None, touch=False):
        """Press with the mouse or a finger, by default in an element's middle."""
        left, top, width, height = self.value(
            f"""(element => {{
                element.scrollIntoView({{block: "center"}})
                const box = element.getBoundingClientRect()
                return [box.x, box.y, box.width, box.height]
            }})(document.querySelector({json.dumps(selector)}))"""
        )
        x, y = offset or (width / 2, height / 2)
        at = {"x": left + x, "y": top + y}
        if touch:
            self.call("Input.dispatchTouchEvent", type="touchStart", touchPoints=[at])
            self.call("Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])
            return
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **at)

    def press(self, key):
        code = {"Tab": 9, "Enter": 13, "Escape": 27, "ArrowRight": 39, "ArrowDown": 40}.get(key, 0)
        text = {"text": "\r"} if key == "Enter" else {}
        self.call(
            "Input.dispatchKeyEvent", type="keyDown", key=key, windowsVirtualKeyCode=code, **text
        )
        self.call("Input.dispatchKeyEvent", type="keyUp", key=key, windowsVirtualKeyCode=code)

    def _params(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def requests(self):
        urls = [each["request"]["url"] for each in self._params("Network.requestWillBeSent")]
        return [url for url in urls if not url.startswith(("data:", "blob:"))]

    def errors(self):
        console = [c for c in self._params("Runtime.consoleAPICalled") if c["type"] == "error"]
        logged = [e for e in self._params("Log.entryAdded") if e["entry"]["level"] == "error"]
        return self._params("Runtime.exceptionThrown") + console + logged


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
