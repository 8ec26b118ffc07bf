"""The status page in Chromium. It leaves a screenshot, of which docs/status-page.png is a copy."""

import socket
from contextlib import closing
from dataclasses import replace

from harness.broker import BROKER_NAME, address_list
from harness.checks import expect, expect_equal, wait_until
from harness.connection import Connection
from harness.controller import Ask, Controllers
from harness.jvm import Settings
from harness.nameserver import Waypost, WaypostMqController
from harness.registration import Queues, Registration
from harness.replica_pair import TOPIC, ReplicaPair
from harness.requests import Code, request, route, update_config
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
_CRAMPED = """[...document.querySelectorAll('td')].filter((cell) => {
    const value = document.createRange();
    value.selectNodeContents(cell);
    const indent = value.getBoundingClientRect().left - cell.getBoundingClientRect().left;
    return cell.innerText && indent - parseFloat(getComputedStyle(cell, '::before').width) < 8;
}).map((cell) => cell.dataset.title)"""
_ROUTE_IS_IN_VIEW = """[document.querySelector('#route').getBoundingClientRect()]
    .every(({top, bottom}) => top >= 0 && bottom <= innerHeight)"""
_ENTER = "\ue007"


def status_page(trial: Trial) -> None:
    port = trial.sandbox.port()
    settings: dict[str, str | int] = {
        "httpListenAddress": f"{LOOPBACK}:{port}",
        "holdWipedWritePerm": True,
        "waitSecondsForService": 0,
        "scanNotActiveBrokerInterval": 50,
    }
    server = Waypost(trial.sandbox, settings)
    browser = Browser(trial.sandbox, width=1280, height=1400)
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
        await_text("#state", "ready 1 problem no master: 1 group drained, held: 1 group")
        expect_equal(browser.texts("#state .good"), [], "green badges")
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
        await_text("#route", "orders no route")
        await_text("#route", 'deleted the topic "orders"')
        expect_equal(
            browser.evaluate("document.activeElement.textContent"), "order-events", "the focus"
        )

    _check_topics_in_trouble(trial, server, browser)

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
        await_text("#warnings", '"zz" has been down since')
        await_text("#brokers tr:nth-child(2)", "logs-a no master drained, held")
        expect_equal(
            browser.texts("#brokers td:first-child")[3:15],
            [f"g{n}" for n in range(12)],
            "the order",
        )
        await_text("#changes", "its lease expired")
        browser.resize(390, 1250)
        expect_equal(browser.evaluate(_CRAMPED), [], "labels that run into their values")
        for width in (390, 1280):
            browser.resize(width, 1250)
            expect_equal(browser.evaluate(_OVERFLOWING), 0, f"parts that are wider than {width} px")
            browser.screenshot(BUILD / f"status-page-{width}.png")
        browser.type("#brokers-filter", "LOCAL:399")
        await_text("#brokers-count", "1 group")
        await_text("#brokers", "g398")
        browser.type("#brokers-filter", " ")

    _check_a_large_fleet(trial, server, browser, port)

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
        expect_equal(browser.evaluate("document.title"), f"{_MARKUP} - Waypost", "the title")
        expect_equal(browser.console(), [], "the console")

    with trial.check(
        "the page tells of a frozen server, shows no other topic's route, and recovers"
    ):
        server.process.freeze()
        await_text("#silence", "This is its last answer, of")
        heard = browser.texts("#brokers .member")
        wait_until(lambda: browser.texts("#brokers .member") != heard, "the heartbeats age")
        server.process.kill()
        browser.evaluate("location.hash = 'topic=x'")
        await_text("#route", "x Its route is not known")
        expect_equal(browser.texts("#route td"), [], "the route while the server is down")
        server.start()
        await_text("#brokers tr", "shop-b drained, held by 127.0.0.1")
        await_text("#route", "x no route")
        wait_until(lambda: browser.texts("#silence") == [""], "the notice is gone")


def _check_topics_in_trouble(trial: Trial, server: Waypost, browser: Browser) -> None:
    await_text = browser.await_text
    with trial.check("a topic whose only group has no master says that nobody can send"):
        browser.type("#search", f"audit-log{_ENTER}")
        await_text("#route h3", "audit-log nobody can send")
        await_text("#route tr", "logs-a read: no master")

    with trial.check("a topic without a route says what became of it, or what may have been meant"):
        topics = dict.fromkeys(("ledger", "invoices"), Queues())
        billing = Registration("c", "billing", "192.0.2.8:1", topics=topics)
        with closing(server.connect()) as crashing:
            crashing.call(billing.register())
        browser.type("#search", "ledger")
        await_text("#match-count", "0 topics. Why has it no route?")
        browser.click("#match-count a")
        await_text("#route", '"billing" served it, until its last broker')
        server.connect().call(billing.register())
        await_text("#route tr", "billing read, write")
        browser.type("#search", f"legder{_ENTER}")
        await_text("#route", 'did you mean "ledger"?')
        browser.click("#route a")
        await_text("#route h3", "ledger")
        server.call(billing.unregister())
        await_text("#route", "it unregistered")
        server.connect().call(replace(billing, cluster="later").register())


def _check_a_large_fleet(trial: Trial, server: Waypost, browser: Browser, port: int) -> None:
    await_text, topics = browser.await_text, dict.fromkeys(("x", "y"), Queues())
    with trial.check("a clash, a taken address and a dead slave mark their groups, which lead"):
        slave = Registration("c397", "g397", "192.0.2.7:1", id=1, topics=topics)
        connection = server.connect()
        connection.call(replace(slave, cluster="other", name="g399").register())
        connection.call(Registration("c398", "new", f"{_LONG_HOST}:399", topics=topics).register())
        with closing(server.connect()) as crashing:
            crashing.call(replace(slave, address="192.0.2.6:1").register())
        for row in ("g398 name clash", "g399 name clash", "g397 replica lost"):
            await_text("#brokers tr:nth-child(-n+5)", row)
        await_text("#brokers tr:nth-child(6)", "shop-b drained")
        await_text("#changes tr:has(.bad)", 'lost broker "192.0.2.6:1"')
        await_text("#changes tr:has(.quiet)", 'stopped broker "192.0.2.8:1"')

    with trial.check("a topic's link shows its route and names it in the title, on a phone too"):
        for width in (390, 1280):
            browser.resize(width, 700)
            browser.open(port, "#topic=audit-log")
            await_text("#route td", "logs-a")
            wait_until(lambda: browser.evaluate(_ROUTE_IS_IN_VIEW), "the route is in view")
            expect_equal(browser.evaluate("document.title"), "audit-log - Waypost", "the title")
            browser.screenshot(BUILD / f"status-page-link-{width}.png")

    with trial.check("a host that floods a misspelt topic, or is slowed, is named at the top"):
        stream = socket.create_connection((LOOPBACK, server.port), source_address=("127.0.0.2", 0))
        with closing(Connection(stream)) as flood:
            for _ in range(3000):
                flood.call(route("ordres"))
            server.route("ordres")
            await_text("#warnings li", "127.0.0.2 asks about")
            await_text("#clients tr", "ordres 3,001 127.0.0.2")
            server.call(update_config(maxLookupsPerSecondPerAddress=2))
            flood.write(route("x").encode() * 100)
            await_text("#warnings li", "127.0.0.2 is being slowed")
            server.call(update_config(maxLookupsPerSecondPerAddress=""))

    with trial.check("a problem links to its place in the runbooks, which the server has"):
        browser.click("#warnings a[href$=group_lost]")
        wait_until(lambda: browser.evaluate("document.querySelector(':target')?.id"), "it is there")
        browser.resize(390, 700)
        expect_equal(browser.evaluate(_OVERFLOWING), 0, "parts that are wider than a phone")
        browser.screenshot(BUILD / "status-page-runbooks.png")
        browser.resize(1280, 1250)
        browser.open(port)


def status_page_controller(trial: Trial) -> None:
    """More masters die than one call between nodes tells of."""
    sandbox, controllers = trial.sandbox, Controllers(trial.sandbox, 3)
    ports = {node_id: sandbox.port() for node_id in controllers.ids}
    # A busy machine must not change the leader while the groups are founded.
    held: Settings = {"electMasterMaxRetryCount": 0, "jRaftElectionTimeoutMs": 5000}
    for node_id, port in ports.items():
        controllers.start(node_id, WaypostMqController, {**held, "httpListenAddress": f":{port}"})
    controllers.await_voters()
    # Any program that answers will do for the port of a master that lives.
    answering, dead = Waypost(sandbox).address, f"{LOOPBACK}:1"
    leader, browser = controllers.leader(), Browser(sandbox, width=1280, height=1250)
    with closing(Connection.to_port(leader.port)) as living:
        with closing(Connection.to_port(leader.port)) as dying:
            for number in range(300):
                master = (living, answering) if number < 40 else (dying, dead)
                _found_a_pair(f"g{number}", master, (living, f"{LOOPBACK}:2"))

        for node in (leader, controllers.followers()[0]):
            with trial.check(f"{node.id} shows dead masters first, and not as in sync"):
                browser.open(ports[node.id])
                browser.await_text("#state", "no master: 260 groups")
                browser.await_text("#replicas-count", "First 200 of 300 groups")
                row = f"g40 no master {dead} shows no sign of life 1 {LOOPBACK}:2"
                browser.await_text("#replicas tr:nth-child(1)", row)
        browser.screenshot(BUILD / "status-page-held.png")

        with trial.check("a search finds a group beyond the rows shown"):
            browser.type("#replicas-filter", "G39")
            browser.await_text("#replicas-count", "1 group")
            browser.await_text("#replicas tr", f"g39 has a master {answering}")


def _found_a_pair(name: str, *brokers: tuple[Connection, str]) -> None:
    """The first is the master, and both are in sync."""

    def ask(connection: Connection, code: Ask, body: bytes = b"", **fields: str | int) -> None:
        reply = connection.call(request(code, body, clusterName="c", brokerName=name, **fields))
        expect_equal(reply.code, 0, f"{code.name} of {name}")

    for number, (connection, address) in enumerate(brokers, 1):
        ask(connection, Ask.APPLY_ID, appliedBrokerId=number, registerCheckCode=f"{address};0")
        ask(connection, Ask.HEARTBEAT, brokerId=number, heartbeatTimeoutMills=3_600_000)
    master, both = brokers[0][0], {"syncStateSet": [1, 2], "syncStateSetEpoch": 1}
    ask(master, Ask.ELECT, brokerId=1, designateElect=False)
    ask(master, Ask.ALTER_SET, compact_json(both), masterBrokerId=1, masterEpoch=1)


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
        browser.await_text("#controller tr", f"{BROKER_NAME} has a master {master.address} 1")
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
