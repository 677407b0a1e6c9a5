"""The console and the demo, in Chromium. Every test also fails on any fault that its tab notes."""

import json
import os
import re
import secrets
import subprocess
from pathlib import Path
from urllib.parse import quote

import pulsar
import pytest
from playwright.sync_api import expect

from broker import DOORS, PATIENCE_SECONDS, BrokerProcess, running_broker
from browser import Console, Feeder, chromium, span

TOPICS = "topics/public/default"
TRACES = "traces/public/default"
MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
NOT_ZERO = re.compile("[1-9]")


@pytest.fixture(scope="module")
def only_tab():
    """A new window for each test would take longer than most of them."""
    if running_broker():
        pytest.skip("the console's tests start their own brokers")
    with chromium() as browser:
        yield Console(browser)


@pytest.fixture
def tab(only_tab):
    only_tab.faults.clear()
    only_tab.page.set_viewport_size({"width": 1200, "height": 700})
    yield only_tab
    only_tab.page.goto("about:blank")
    assert only_tab.faults == []


@pytest.fixture
def console(tab, broker):
    tab.origin = broker.http
    return tab


@pytest.fixture
def feeder(broker):
    return Feeder(broker.http)


def newest_first(numbers):
    return [str(number) for number in reversed(numbers)]


def test_empty_pages_say_what_to_do(own_broker, console, feeder):
    addresses = own_broker.addresses
    console.go("")
    console.shows("Nothing has arrived yet", addresses.otlp_http, addresses.pulsar)
    console.click("link", "Traces")
    console.shows("No traces yet", f"OTEL_EXPORTER_OTLP_ENDPOINT={addresses.otlp_http}")
    console.search("a" * 32)
    console.shows("No such trace")
    console.click("link", "Brokers")
    console.shows("1 broker", addresses.http.removeprefix("http://"))
    console.go("nowhere")
    console.shows("No such page")
    console.go(f"{TOPICS}/orders")
    console.shows("Not found")
    console.go("topics")
    console.shows("No topics yet", f"{addresses.http}/api/v1/{TOPICS}/hello/messages")

    feeder.call("PUT", "/admin/v2/persistent/public/default/orders")
    console.go(f"{TOPICS}/orders")
    console.shows("No subscriptions yet", f"--url {addresses.pulsar}")
    console.click("link", "Messages")
    console.shows("No messages yet")
    feeder.publish("orders", ["first"])
    expect(console.values).to_have_text(["first"])
    expect(console.main).not_to_contain_text("No messages yet")


def test_a_topic_names_who_holds_the_oldest_message(console, feeder, client, topic):
    shared = pulsar.ConsumerType.Shared
    consumer = client.subscribe(topic, "billing", shared, consumer_name="stuck-worker")
    for number in range(3):
        feeder.publish(topic, [number])
    first, *others = (consumer.receive(PATIENCE_SECONDS * 1000) for _ in range(3))
    consumer.acknowledge(first)
    console.go(f"{TOPICS}/{topic}")
    console.shows("billing", "at offset 1", "held by stuck-worker")
    expect(console.figure("Backlog")).to_have_text("2")
    for message in others:
        consumer.acknowledge(message)
    console.shows("Every message is acknowledged")


def test_the_tail_and_an_event_source_resume_across_a_restart(own_broker, console, feeder):
    feeder.publish("tokens", range(60))
    console.go(f"{TOPICS}/tokens/messages")
    console.shows("50 messages")
    # The browser's own client notes what it hears where `expect` can wait for it.
    console.page.evaluate(
        """(url) => {
            const heard = document.body.appendChild(document.createElement("output"));
            const source = new EventSource(url);
            source.onmessage = ({ data }) => heard.append(`${JSON.parse(data).value} `);
        }""",
        f"/api/v1/{TOPICS}/tokens/messages",
    )
    heard = console.page.locator("output")
    expect(heard).to_contain_text("59")

    outage = console.page.locator("#outage")
    own_broker.kill()
    expect(outage).to_contain_text("The broker does not answer")
    console.shows("Reconnecting")
    own_broker.crash_and_restart()
    # More than a fresh tail would show.
    feeder.publish("tokens", range(60, 160))
    console.shows("150 messages")
    assert console.values.all_text_contents() == newest_first(range(10, 160))
    expect(heard).to_have_text(" ".join(map(str, range(160))))
    expect(outage).to_be_hidden()


def test_the_browser_searches_pauses_and_stays_bounded(console, feeder, topic):
    feeder.publish(topic, ["a", "b"], key="run 1/&?", properties={"session.id": "chat"})
    feeder.publish(topic, ["c"], key="run 2", properties={"session.id": "chat"})
    console.go(f"{TOPICS}/{topic}/messages")
    expect(console.values).to_have_text(["c", "b", "a"])
    console.click("button", "Pause")
    feeder.publish(topic, range(2000))
    console.click("button", "Resume")
    console.shows("The latest 300 of 2,003 messages")
    assert console.values.all_text_contents() == newest_first(range(1700, 2000))

    console.search("run 1/&?")
    expect(console.values).to_have_text(["b", "a"])
    feeder.publish(topic, ["other"], key="run 2")
    feeder.publish(topic, ["d"], key="run 1/&?")
    expect(console.values).to_have_text(["d", "b", "a"])
    expect(console.page.locator(".joined .prose")).to_have_text("abd")
    console.search("chat", by="session")
    expect(console.values).to_have_text(["c", "b", "a"])
    console.search("absent")
    console.shows("No message matches")

    console.go(f"{TOPICS}/{topic}/messages?since=2020-01-01T00:00:00Z")
    console.shows("Paused")
    expect(console.values.first).to_have_text("296")
    console.click("button", "Resume")
    expect(console.values.first).to_have_text("596")


def test_a_trace_shows_both_conventions_and_follows_the_keyboard(console, feeder):
    trace, session = secrets.token_hex(16), secrets.token_hex(4)
    call = "llm.output_messages.0.message.tool_calls.0.tool_call.function"
    open_inference = {
        "openinference.span.kind": "LLM",
        "llm.model_name": "model-a",
        "llm.token_count.prompt": 1200,
        "llm.token_count.completion": 34,
        **{f"llm.input_messages.{at}.message.content": f"turn {at}" for at in range(12)},
        f"{call}.name": "look_up",
        f"{call}.arguments": '{"order": 7}',
    }
    asked = [{"role": "user", "parts": [{"type": "text", "content": "Is it raining?"}]}]
    gen_ai = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "model-b",
        "gen_ai.usage.input_tokens": 5,
        "gen_ai.input.messages": json.dumps(asked),
        "gen_ai.output.messages": '[{"role": "assistant", "parts": [{"type": "te',
    }
    tool = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.call.arguments": '{"id":12345678901234567890}',
        "gen_ai.tool.call.result": "x" * 300_000,
    }
    failure = {"status": {"code": 2, "message": "no answer"}, "events": [{"name": "gave up"}]}
    root = span(trace, 1, "planner", {"openinference.span.kind": "AGENT", "session.id": session})
    feeder.export(
        span(trace, 2, "first", open_inference),
        span(trace, 3, "second", gen_ai),
        span(trace, 4, "look_up", tool, **failure),
    )
    console.go("traces")
    console.search(trace)
    console.shows("No root yet")
    feeder.export(root)
    rows = console.page.get_by_role("listbox").get_by_role("option")
    expect(rows).to_contain_text(["planner", "first", "second", "look_up (failed)"])
    tokens = ["planner model-a 1 1,200 34", "planner model-b 1 5 0"]
    expect(console.page.locator("tbody tr")).to_have_text(tokens, use_inner_text=True)

    pane = console.page.get_by_label("Chosen span")
    rows.nth(1).click()
    turns = [*(f"turn {at}" for at in range(12)), 'look_up{"order": 7}']
    expect(pane.locator(".turn > :last-child")).to_have_text(turns)
    console.page.keyboard.press("ArrowDown")
    expect(pane.locator(".turn")).to_contain_text(["Is it raining?", '"type": "te'])
    console.page.keyboard.press("ArrowDown")
    console.page.reload()
    for text in ("no answer", "gave up", '"id": 12345678901234567890', "Show more"):
        expect(pane).to_contain_text(text)
    assert len(pane.text_content()) < 10_000

    with console.page.expect_download() as saving:
        console.click("button", "Save as OTLP")
    assert Path(saving.value.path()).read_text().count(trace) == 4
    console.go("traces")
    console.search(session)
    console.shows(f"Of session {session}", "1 trace", "planner")


def test_markup_shows_as_text(console, feeder):
    trace, topic = secrets.token_hex(16), "<img src=x onerror=alert(1)>"
    feeder.publish(topic, [MARKUP], key=MARKUP, properties={MARKUP: MARKUP})
    names = ["session.id", "agent.name", "llm.model_name", "llm.input_messages.0.message.content"]
    feeder.export(span(trace, 1, MARKUP, dict.fromkeys([*names, MARKUP], MARKUP)))

    def check(selector, text=MARKUP):
        expect(console.main.locator(selector).filter(has_text=text).first).to_be_attached()
        expect(console.main.locator("img, b")).to_have_count(0)

    console.go(TOPICS)
    check("td", topic)
    console.go(f"{TOPICS}/{quote(topic)}/messages?key={quote(MARKUP, safe='')}")
    console.values.click()
    for selector in ("summary", "pre.value", "dt", "dd a", "dd pre"):
        check(selector)
    console.go(TRACES)
    check("td")
    console.go(f"{TRACES}/{trace}")
    for selector in ("h1", ".span", ".turn", "dt", "td"):
        check(selector)


@pytest.fixture
def guarded(tmp_path):
    """A broker that wants logins, and a maker of its tokens."""
    secret = tmp_path / "secret"
    secret.write_bytes(secrets.token_bytes(32))
    settings = ["authenticationEnabled=true", "authorizationEnabled=true", "superUserRoles=root"]
    process = BrokerProcess(tmp_path / "data", *settings, f"tokenSecretKey={secret}")
    create = [os.environ["SWARMLOG_BIN"], "tokens", "create", "--secret-key", secret, "--subject"]
    yield (
        process.addresses.http,
        lambda role: subprocess.check_output([*create, role], text=True).strip(),
    )
    process.stop()


def test_each_tenant_sees_only_its_own(guarded, tab):
    origin, token = guarded
    root = Feeder(origin, token("root"))
    for tenant in ("red", "blue"):
        about = {"adminRoles": [f"{tenant}-admin"], "allowedClusters": ["standalone"]}
        root.call("PUT", f"/admin/v2/tenants/{tenant}", about)
        root.call("PUT", f"/admin/v2/namespaces/{tenant}/app")
        root.publish(f"{tenant}-jobs", [f"{tenant} secret"], f"{tenant}/app")
    root.publish("shared", ["for guests"], "blue/app")
    root.call("POST", "/admin/v2/persistent/blue/app/shared/permissions/guest", ["consume"])

    tab.open(origin, "topics/red/app/red-jobs/messages")
    tab.sign_in("wrong")
    tab.shows("The token was refused")
    tab.sign_in(token("red-admin"))
    expect(tab.values).to_have_text(["red secret"])
    tab.page.reload()
    tab.click("link", "Overview")
    expect(tab.page.locator("tbody td:first-child")).to_have_text(["red/app"])
    expect(tab.page.get_by_role("link", name="Brokers")).to_have_count(0)
    for place in ("topics/blue/app", "topics/blue/app/blue-jobs/messages", "traces/blue/app"):
        tab.go("brokers")
        tab.shows("for super-users")
        tab.go(place)
        tab.shows("This login may not see that")

    tab.click("button", "Sign out")
    assert tab.page.evaluate("sessionStorage.length") == 0
    tab.sign_in(token("blue-admin"))
    expect(tab.page.locator("tbody td:first-child")).to_have_text(["blue/app"])
    tab.click("button", "Sign out")
    tab.sign_in(token("guest"))
    tab.shows("Topics granted to you")
    tab.click("link", "Topics")
    tab.shows("1 topic")
    tab.click("link", "Browse")
    expect(tab.values).to_have_text(["for guests"])
    tab.click("button", "Sign out")
    tab.sign_in(token("stranger"))
    tab.shows("Nothing is granted")


@pytest.fixture
def demo(tmp_path):
    """The console's address. Afterwards the demo must have removed its directory."""
    ports = [word for setting in DOORS.values() for word in ("--set", f"{setting}=0")]
    command = [os.environ["SWARMLOG_BIN"], "demo", *ports]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            welcome = ""
            while "Ctrl-C" not in welcome and (line := process.stdout.readline()):
                welcome += line
            assert "simulated" in welcome
            assert list(tmp_path.iterdir())
            yield re.search(r"Console +(\S+)/", welcome)[1]
        finally:
            process.terminate()
    assert process.returncode == 0
    assert not list(tmp_path.iterdir())


def test_the_demo_fills_every_page(demo, tab):
    def fits_a_phone():
        assert tab.page.evaluate("document.documentElement.scrollWidth") <= 380

    tab.page.set_viewport_size({"width": 380, "height": 800})
    tab.open(demo)
    for chart in ("Messages in", "Messages out", "Commit latency"):
        expect(tab.page.get_by_label(chart).locator("strong").last).to_have_text(NOT_ZERO)
    fits_a_phone()
    tab.click("link", "Traces")
    tab.shows("simulated-agents", "1 error")
    fits_a_phone()
    tab.click("link", "investigate slow checkout")
    tab.shows("Tokens by agent and model", "simulated-large", "query_metrics")
    fits_a_phone()
    trace = tab.page.url.rsplit("/", 1)[1]
    tab.go(f"{TOPICS}/tokens/messages?key={trace}")
    tab.shows("Inventory 4.12.0, deployed at 13:58")
    fits_a_phone()
    tab.click("link", "Topics")
    tab.shows("3 topics")
    tab.click("link", "tool-calls")
    tab.shows("simulated-slow-audit", "is held by")
    for name in ("Backlog", "Archived"):
        expect(tab.figure(name)).to_have_text(NOT_ZERO)
    fits_a_phone()
    tab.click("link", "Brokers")
    tab.shows("Standalone", "public/default")
