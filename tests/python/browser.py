"""Debian's Chromium, headless, driven over WebDriver on loopback.

It is slow to start, so tests share one: they take the `browser` fixture, and are marked `needs_services`."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess

import requests

from service import PATIENCE_S, until

BACKSPACE, TAB, ENTER, ESCAPE, SPACE, DOWN = "\ue003", "\ue004", "\ue007", "\ue00c", "\ue00d", "\ue015"
SELECT_ALL = "\ue009a\ue000"  # Ctrl, A, and letting go.
ELEMENT = "element-6066-11e4-a52e-4f735466cecf"  # The key under which WebDriver passes an element.
SWITCHES = [
    "--headless",
    "--no-sandbox",  # Containers rarely allow one, and the only pages are our own.
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-extensions",
    "--hide-scrollbars",
    "--remote-debugging-pipe",
    # It reaches nothing but 127.0.0.1, whether for a page or for itself.
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


class Element:
    def __init__(self, browser, reference):
        self.browser = browser
        self.reference = reference

    def ask(self, method, what, **body):
        return self.browser.ask(method, f"/element/{self.reference[ELEMENT]}/{what}", **body)

    def __getitem__(self, name):
        """A DOM property."""
        return self.ask("GET", f"property/{name}")

    @property
    def text(self):
        return self.ask("GET", "text")

    @property
    def label(self):
        """The name that a screen reader gives it."""
        return self.ask("GET", "computedlabel")

    def centre(self):
        """Scrolls it clear of any bar at the window's edges, and says where it is then."""
        script = """arguments[0].scrollIntoView({block: 'center'});
            const box = arguments[0].getBoundingClientRect();
            return {x: box.x + box.width / 2, y: box.y + box.height / 2}"""
        return self.browser.run(script, self)

    def click(self):
        self.centre()
        self.ask("POST", "click")

    def type(self, text):
        """Replaces a field's text, as a user would: WebDriver's own way to clear it raises no input event."""
        self.ask("POST", "value", text=SELECT_ALL + BACKSPACE + text)

    def choose(self, *paths):
        """Gives files, or a folder, to a file input."""
        self.ask("POST", "value", text="\n".join(map(str, paths)))

    def drop(self, *paths):
        """Drags files and folders onto it."""
        centre = self.centre()
        data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
        for step in "dragEnter", "dragOver", "drop":
            self.browser.devtools("Input.dispatchDragEvent", type=step, data=data, **centre)


class Browser:
    def __init__(self, folder):
        self.downloads = folder / "downloads"
        self.downloads.mkdir()
        self.http = requests.Session()
        self.http.trust_env = False
        log = folder / "driver.log"
        with log.open("w") as output:
            self.driver = subprocess.Popen(
                ["chromedriver", "--port=0"], stdout=output, stderr=output, start_new_session=True
            )
        try:
            port = until(lambda: re.search(r"successfully on port (\d+)", log.read_text()))[1]
            self.url = f"http://127.0.0.1:{port}/session"
            self.url += "/" + self.ask("POST", "", capabilities=self.capabilities(folder))["sessionId"]
            self.home = self.ask("GET", "/window")
        except BaseException:
            self.kill()
            raise

    def capabilities(self, folder):
        options = {
            "binary": shutil.which("chromium"),
            "args": [*SWITCHES, f"--user-data-dir={folder / 'profile'}"],
            "prefs": {
                "download.default_directory": str(self.downloads),
                "profile.default_content_setting_values.automatic_downloads": 1,
            },
        }
        logs = {"browser": "WARNING", "performance": "ALL"}
        return {"alwaysMatch": {"goog:chromeOptions": options, "goog:loggingPrefs": logs}}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.ask("DELETE", "")
        finally:
            self.kill()

    def kill(self):
        os.killpg(self.driver.pid, signal.SIGKILL)
        self.driver.wait()
        self.http.close()

    def ask(self, method, path, **body):
        answer = self.http.request(method, self.url + path, json=body if method == "POST" else None, timeout=PATIENCE_S)
        assert answer.ok, f"{method} {path}: {answer.json()['value']['message']}"
        return answer.json()["value"]

    def devtools(self, command, **parameters):
        return self.ask("POST", "/goog/cdp/execute", cmd=command, params=parameters)

    def reset(self):
        """Leaves one blank tab, wide and light, with empty logs and no downloads."""
        for tab in self.tabs():
            if tab != self.home:
                self.switch_to(tab)
                self.ask("DELETE", "/window")
        self.switch_to(self.home)
        self.open("about:blank")
        self.emulate()
        self.complaints()
        self.requests()
        for file in self.downloads.iterdir():
            file.unlink()

    def emulate(self, width=1200, height=800, scheme="light"):
        self.devtools(
            "Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False
        )
        self.devtools("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])

    @contextlib.contextmanager
    def slow_uploads(self):
        conditions = {"latency": 0, "download_throughput": 1 << 30, "upload_throughput": 1 << 16}
        self.ask("POST", "/chromium/network_conditions", network_conditions=conditions)
        try:
            yield
        finally:
            self.ask("DELETE", "/chromium/network_conditions")

    def open(self, url):
        self.ask("POST", "/url", url=url)

    def reload(self):
        self.ask("POST", "/refresh")

    def back(self):
        self.ask("POST", "/back")

    def address(self):
        return self.ask("GET", "/url")

    def tabs(self):
        return self.ask("GET", "/window/handles")

    def new_tab(self):
        self.switch_to(self.ask("POST", "/window/new", type="tab")["handle"])

    def switch_to(self, tab):
        self.ask("POST", "/window", handle=tab)

    def run(self, script, *arguments):
        """What the body of a JavaScript function returns, or the value of the promise that it returns."""
        arguments = [item.reference if isinstance(item, Element) else item for item in arguments]
        return self.ask("POST", "/execute/sync", script=script, args=arguments)

    def element(self, script, *arguments):
        """The element that a script returns, or None."""
        found = self.run(script, *arguments)
        return Element(self, found) if found else None

    def find_all(self, selector):
        return [Element(self, found) for found in self.ask("POST", "/elements", using="css selector", value=selector)]

    def find(self, selector):
        """The first match, once there is one."""
        return until(lambda: self.find_all(selector))[0]

    def text(self):
        """All that the page shows."""
        return self.run("return document.body.innerText")

    def focused(self):
        return Element(self, self.ask("GET", "/element/active"))

    def press(self, keys):
        """Types on the keyboard, wherever the focus is."""
        strokes = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        self.ask("POST", "/actions", actions=[{"type": "key", "id": "keyboard", "actions": strokes}])

    def overflows(self):
        """Whether the page is wider than the window."""
        return self.run("return document.documentElement.scrollWidth > innerWidth")

    def downloaded(self, name):
        """The bytes of a download, once it is whole."""
        file = self.downloads / name
        until(lambda: file.exists() and file.stat().st_size and not list(self.downloads.glob("*.crdownload")))
        return file.read_bytes()

    def complaints(self):
        """The console's errors and warnings since the last call: exceptions, failed requests, breaches of policy."""
        return [entry["message"] for entry in self.ask("POST", "/se/log", type="browser")]

    def requests(self):
        """The URLs that pages have asked for since the last call."""
        entries = self.ask("POST", "/se/log", type="performance")
        events = [json.loads(entry["message"])["message"] for entry in entries]
        return [event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"]
