"""The status page in Chromium. It leaves a screenshot, of which docs/status-page.png is a copy."""

from contextlib import closing
from dataclasses import replace

from harness.broker import BROKER_NAME, address_list
from harness.checks import expect, expect_equal, wait_until
from harness.controller import Controllers
from harness.nameserver import Waypost
from harness.registration import Queues, Registration
from harness.replica_pair import TOPIC, ReplicaPair
from harness.requests import Code, request
from harness.sandbox import LOOPBACK
from harness.toolchain import BUILD, waypost_binary
from harness.trial import Trial
from harness.web import Browser
from harness.wire import compact_json

_MARKUP = "<img src=x onerror=document.title=1></td><script>document.title=1</script>&amp;"
_LONG_HOST = (
    "rocketmq-broker-a-master-0.rocketmq-broker-headless.messaging-production.svc.cluster.local"
)
_OVERFLOWING = """[...document.querySelectorAll('html, .scrolls')]
    .filter((node) => node.scrollWidth > node.clientWidth).length"""


def status_page(trial: Trial) -> None:
    port = trial.sandbox.port()
    settings: dict[str, str | int] = {
        "httpListenAddress": f"{LOOPBACK}:{port}",
        "holdWipedWritePerm": True,
        "waitSecondsForService": 0,
        "scanNotActiveBrokerInterval": 50,
    }
    server = Waypost(trial.sandbox, settings)
    browser = Browser(trial.sandbox, width=1280, height=1250)
    browser.open(port)
    await_text = browser.await_text

    with trial.check(
        "an empty server says so, and brokers appear without a reload, problems first"
    ):
        await_text("#brokers", "No broker has registered.")
        _stage_a_fleet(server)
        await_text("#brokers tr:nth-child(1)", "logs-a no master logs, zone east slave 1")
        await_text("#brokers tr:nth-child(2)", "shop-b drained, held by 127.0.0.1")
        await_text(
            "#brokers tr:nth-child(3)",
            "shop-a in service shop, zone east master 0 192.0.2.11:10911",
        )
        await_text("#state", "no master: 1 group drained, held: 1 group")
        await_text("#changes tr", 'left "logs-a": its lease expired')
        await_text("#changes tr", 'brought back the deleted topic "refunds"')

    with trial.check("a search finds topics, a click shows the route, and the address keeps it"):
        browser.type("#search", "ORDER")
        await_text("#match-count", "4 topics")
        browser.click("#matches li:nth-child(2) a")
        await_text("#route h3", "orders")
        await_text("#route tr", "shop-b read 8 / 8 0: 192.0.2.21:10911")
        browser.screenshot(BUILD / "status-page.png")
        browser.open(port, browser.evaluate("location.hash"))
        await_text("#route h3", "orders")

    with trial.check("the choice and the focus stay while the list follows a swap of topics"):
        await_text("#matches li", "order-events")
        browser.evaluate("document.querySelector('#matches a[href$=order-events]').focus()")
        server.call(request(Code.DELETE_TOPIC, topic="orders"))
        queues = {"queueDatas": [{"brokerName": "shop-a", **Queues().as_json()}]}
        server.call(request(Code.REGISTER_TOPIC, compact_json(queues), topic="a-first"))
        await_text("#matches li", "a-first")
        await_text("#route", "orders It has no route.")
        expect_equal(
            browser.evaluate("document.activeElement.textContent"), "order-events", "the focus"
        )

    with trial.check("among 400 groups the troubled ones lead, and a search finds an address"):
        connection, topics = server.connect(), dict.fromkeys(("x", "y"), Queues())
        for number in range(400):
            connection.call(
                Registration(
                    f"c{number}", f"g{number}", f"{_LONG_HOST}:{number + 1}", topics=topics
                ).register()
            )
        server.call(request(Code.WIPE_WRITE_PERM, brokerName="logs-a"))
        with closing(server.connect()) as crashing:
            crashing.call(Registration("c", "zz", "192.0.2.9:1", topics=topics).register())
        await_text("#brokers tr:nth-child(1)", "zz lost")
        await_text("#warnings", '"zz" has no broker left')
        await_text("#brokers tr:nth-child(2)", "logs-a no master drained, held")
        expect_equal(
            browser.texts("#brokers td:first-child")[3:15],
            [f"g{n}" for n in range(12)],
            "the order",
        )
        await_text("#changes", "its lease expired")
        for width in (390, 1280):
            browser.resize(width, 1250)
            expect_equal(browser.evaluate(_OVERFLOWING), 0, f"parts that are wider than {width} px")
            browser.screenshot(BUILD / f"status-page-{width}.png")
        browser.type("#filter", "LOCAL:399")
        await_text("#group-count", "1 group")
        await_text("#brokers", "g398")
        browser.type("#filter", " ")

    with trial.check("names from the network stay text, and a shared broker name is a warning"):
        topics = dict.fromkeys((_MARKUP, "__proto__"), Queues())
        odd = Registration(_MARKUP, _MARKUP, f"{_MARKUP}:1", topics=topics, zone=_MARKUP)
        for broker in (odd, replace(odd, cluster="other", id=1, address="192.0.2.99:10911")):
            server.connect().call(broker.register())
        server.route(f"{_MARKUP}?")
        browser.type("#search", "</script>&amp")
        wait_until(lambda: browser.texts("#matches li") == [_MARKUP], "only that topic is listed")
        browser.click("#matches a")
        for part in ("#brokers td", "#warnings li", "#changes td", "#route td", "#clients td"):
            await_text(part, _MARKUP)
        expect(not browser.texts("main img, main script"), "a name became an element")
        expect_equal(browser.evaluate("document.title"), "Waypost", "the title")
        expect_equal([line for line in browser.console() if "404" not in line], [], "the console")

    with trial.check("the page tells when the server is frozen, and recovers with the same topic"):
        server.process.freeze()
        await_text("#silence", "This is its last answer, of")
        heard = browser.texts("#brokers .member")
        wait_until(lambda: browser.texts("#brokers .member") != heard, "the heartbeats age")
        server.process.kill()
        server.start()
        await_text("#brokers tr", "shop-b drained, held by 127.0.0.1")
        await_text("#route", f"{_MARKUP} It has no route.")
        wait_until(lambda: browser.texts("#silence") == [""], "the notice is gone")


def status_page_failover(trial: Trial) -> None:
    sandbox, controllers = trial.sandbox, Controllers(trial.sandbox, 3)
    ports = {node_id: sandbox.port() for node_id in controllers.ids}
    for node_id, port in ports.items():
        controllers.start(
            node_id, Waypost, {"httpListenAddress": f":{port}", "waitSecondsForService": 0}
        )
    pair, browser = ReplicaPair(sandbox, controllers), Browser(sandbox, width=1280, height=1500)
    (master, slave), follower = pair.master_and_slave(), controllers.followers()[0]
    browser.open(ports[follower.id], f"#topic={TOPIC}")

    with trial.check("a follower's page is green, and shows the master and the sync-state set"):
        browser.await_text("#state .good", "ready")
        browser.await_text("#controller tr", f"{BROKER_NAME} {master.address} 1")
        browser.await_text("#controller td[data-title='In sync']", slave.address)

    with trial.check("a fail-over shows among the changes and as a warning, and so does a drain"):
        master.process.kill()
        browser.await_text("#changes tr", f'elected "{slave.address}" master')
        browser.await_text("#warnings", "the master alone is in sync")
        pair.await_master(slave)
        drain = [
            str(waypost_binary()),
            "drain",
            BROKER_NAME,
            "-n",
            address_list(controllers.servers),
        ]
        sandbox.start(drain, sandbox.folder("drain")).finish()
        browser.await_text("#state", "drained: 1 group")

    with trial.check("the loss of the majority is a warning at the top"):
        for node in controllers.nodes:
            if node is not follower:
                node.server.process.kill()
        browser.await_text("#warnings", "no leader with a majority")
        expect_equal(browser.texts("#state .good"), [], "green badges")
        browser.screenshot(BUILD / "status-page-controller.png")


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
