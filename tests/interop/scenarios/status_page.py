"""The status page in Chromium. It leaves a screenshot, of which docs/status-page.png is a copy."""

from dataclasses import replace

from harness.checks import expect, expect_equal, wait_until
from harness.nameserver import Waypost
from harness.registration import Queues, Registration
from harness.requests import Code, request
from harness.sandbox import LOOPBACK
from harness.toolchain import BUILD
from harness.trial import Trial
from harness.web import Browser

_MARKUP = "<img src=x onerror=document.title=1></td><script>document.title=1</script>&amp;"


def status_page(trial: Trial) -> None:
    port = trial.sandbox.port()
    settings: dict[str, str | int] = {
        "httpListenAddress": f"{LOOPBACK}:{port}",
        "holdWipedWritePerm": True,
        "waitSecondsForService": 0,
        "scanNotActiveBrokerInterval": 50,
    }
    server = Waypost(trial.sandbox, settings)
    browser = Browser(trial.sandbox, width=1240, height=1210)
    browser.open(port)

    def await_text(selector: str, part: str) -> None:
        wait_until(lambda: any(part in text for text in browser.texts(selector)), f"{part} shows")

    with trial.check("an empty server says so, and brokers appear without a reload"):
        await_text("#brokers", "No broker has registered.")
        _stage_a_fleet(server)
        await_text("#brokers tr", "shop shop-a east in service master 0 192.0.2.11:10911")
        await_text("#brokers tr", "shop shop-b west drained, held master 0")
        await_text("#brokers tr", "logs logs-a east no master slave 1")
        await_text("#changes tr", 'left "logs-a": its lease expired')
        await_text("#changes tr", 'brought back the deleted topic "refunds"')

    with trial.check("a search finds topics, and a click shows the route"):
        browser.type("#search", "ORDER")
        await_text("#match-count", "4 topics")
        browser.click("#matches li:nth-child(2) button")
        await_text("#route h3", "orders")
        await_text("#route tr", "shop shop-b read 8 / 8 0: 192.0.2.21:10911")
        browser.screenshot(BUILD / "status-page.png")

    with trial.check("names from the network stay text, and a shared broker name is a warning"):
        topics = dict.fromkeys((_MARKUP, "__proto__"), Queues())
        odd = Registration(_MARKUP, _MARKUP, f"{_MARKUP}:1", topics=topics, zone=_MARKUP)
        for broker in (odd, replace(odd, cluster="other", id=1, address="192.0.2.99:10911")):
            server.connect().call(broker.register())
        browser.type("#search", "</script>&amp")
        for part in ("#brokers td", "#warnings li", "#changes td", "#matches li", "#route td"):
            await_text(part, _MARKUP)
        expect(not browser.texts("main img, main script"), "a name became an element")
        expect_equal(browser.evaluate("document.title"), "Waypost", "the title")
        expect_equal(browser.console(), [], "the console")

    with trial.check("the page tells when the server is gone, and recovers"):
        server.process.stop()
        await_text("#state", "no answer")
        server.start()
        await_text("#state", "ready")
        await_text("#brokers tr", "shop-b \N{EN DASH} drained, held")


def _stage_a_fleet(server: Waypost) -> None:
    names = ["orders", "order-events", "orders-archive", "%RETRY%order-service", "refunds"]
    shop = dict.fromkeys([*names, *(f"stock-{n}" for n in range(1200))], Queues(read=8, write=8))
    logs = dict.fromkeys(("access-log", "audit-log"), Queues())
    masters = [
        Registration("shop", "shop-a", "192.0.2.11:10911", topics=shop, zone="east"),
        Registration("shop", "shop-b", "192.0.2.21:10911", topics=shop, zone="west"),
        Registration("logs", "logs-a", "192.0.2.31:10911", topics=logs, zone="east"),
    ]
    connection = server.connect()
    for master in masters:
        slave = replace(master, id=1, address=master.address.replace("1:", "2:"))
        connection.call(master.register())
        connection.call(slave.register())
    server.call(request(Code.WIPE_WRITE_PERM, brokerName="shop-b"))
    server.call(request(Code.DELETE_TOPIC, topic="refunds"))
    connection.call(masters[0].register())
    connection.call(replace(masters[2], timeout_millis=100).register())
