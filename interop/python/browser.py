"""The console in Chromium, and what its tests put into a broker."""

import json
import shutil
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import quote

from playwright.sync_api import Browser, Locator, expect, sync_playwright

from broker import PATIENCE_SECONDS, require

# Without these, Chromium calls its maker at every start.
OFFLINE_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
REPORT_VIOLATIONS = """addEventListener("securitypolicyviolation",
    (event) => console.error(`${event.violatedDirective} was violated`))"""
PATIENCE_MILLIS = 20_000


@contextmanager
def chromium() -> Iterator[Browser]:
    require("chromium")
    expect.set_options(timeout=PATIENCE_MILLIS)
    with sync_playwright() as playwright:
        path = shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=path, args=OFFLINE_FLAGS)
        yield browser
        browser.close()


class Console:
    """A tab that notes errors, violations of the policy, and requests to other origins."""

    def __init__(self, browser: Browser) -> None:
        self.page = browser.new_page()
        self.main = self.page.locator("main")
        self.origin = None
        self.faults = []
        self.page.set_default_timeout(PATIENCE_MILLIS)
        self.page.add_init_script(REPORT_VIOLATIONS)
        self.page.on("pageerror", lambda error: self.faults.append(error.stack))
        self.page.on("console", self._note_message)
        self.page.on("request", self._note_request)

    def _note_message(self, message) -> None:
        # Chromium logs each refusal and each lost connection, which the tests bring about.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self.faults.append(message.text)

    def _note_request(self, request) -> None:
        if not request.url.removeprefix("blob:").startswith(f"{self.origin}/"):
            self.faults.append(f"a request to {request.url}")

    def open(self, origin: str, place: str = "") -> None:
        self.origin = origin
        self.go(place)

    def go(self, place: str) -> None:
        self.page.goto(f"{self.origin}/#/{place}")

    def shows(self, *texts) -> None:
        for text in texts:
            expect(self.main).to_contain_text(text)

    def click(self, role: str, name: str) -> None:
        self.page.get_by_role(role, name=name, exact=True).first.click()

    def search(self, text: str, by: str | None = None) -> None:
        if by:
            self.page.get_by_label("Search by").select_option(by)
        self.page.get_by_role("searchbox").fill(text)
        self.page.keyboard.press("Enter")

    def sign_in(self, token: str) -> None:
        self.page.get_by_label("Token").fill(token)
        self.page.keyboard.press("Enter")

    def figure(self, name: str) -> Locator:
        return self.page.locator(f".figures dt:text-is('{name}') + dd")

    @property
    def values(self) -> Locator:
        """Those in the message browser, newest first."""
        return self.page.locator(".message > summary > :last-child")


class Feeder:
    """Calls a broker's HTTP routes."""

    def __init__(self, origin: str, token: str | None = None) -> None:
        self._origin = origin
        self._headers = {"Content-Type": "application/json"}
        if token:
            self._headers["Authorization"] = f"Bearer {token}"

    def call(self, method: str, path: str, *documents) -> None:
        body = "\n".join(map(json.dumps, documents)).encode()
        request = urllib.request.Request(self._origin + path, body, self._headers, method=method)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        opener.open(request, timeout=PATIENCE_SECONDS).close()

    def publish(self, topic: str, values, namespace="public/default", **fields) -> None:
        path = f"/api/v1/topics/{namespace}/{quote(topic, safe='')}/messages"
        self.call("POST", path, *({"value": str(value), **fields} for value in values))

    def export(self, *spans: dict) -> None:
        self.call("POST", "/v1/traces", {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]})


def span(trace: str, number: int, name: str, attributes: dict, **fields) -> dict:
    """Number 1 is the root, and the parent of all others."""
    start = time.time_ns() + number * 10**8
    return {
        "traceId": trace,
        "spanId": f"{number:016x}",
        "parentSpanId": "" if number == 1 else f"{1:016x}",
        "name": name,
        "startTimeUnixNano": start,
        "endTimeUnixNano": start + 10**8,
        "attributes": [
            {"key": key, "value": {"stringValue": str(value)}} for key, value in attributes.items()
        ],
        **fields,
    }
