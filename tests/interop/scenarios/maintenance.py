"""One of two groups is drained, restarted and undrained, under clients with the agent."""

import time

from harness.agent import NO_POLL, client_report, start_java, waypost
from harness.broker import Broker
from harness.checks import expect, expect_equal, expect_in, wait_until
from harness.clients import messages
from harness.connection import call_once
from harness.jvm import Settings
from harness.nameserver import Waypost
from harness.replica_pair import TOPIC, await_first
from harness.requests import request
from harness.toolchain import Release
from harness.trial import Trial

_NAME = "broker-b"
_CREATE_TOPIC = 17
_READ_ONLY = 4


def maintenance(trial: Trial, release: Release) -> None:
    sandbox, server = trial.sandbox, Waypost(trial.sandbox, {"holdWipedWritePerm": True})
    Broker(sandbox, release, [server], topics=[TOPIC])
    broker = Broker(sandbox, release, [server], {"brokerName": _NAME}, topics=[TOPIC])

    def perms(topic: str) -> list[int]:
        return [data["perm"] for data in (server.route(topic) or {"queueDatas": []})["queueDatas"]]

    wait_until(lambda: perms(TOPIC) == [6, 6], "both have registered")
    broker.process.wait_for_output("boot success")
    queues: Settings = {"readQueueNums": 1, "writeQueueNums": 1, "topicFilterType": "SINGLE_TAG"}
    archive: Settings = {"topic": "archive", "defaultTopic": "TBW102", "order": False, **queues}
    call_once(broker.port, request(_CREATE_TOPIC, perm=_READ_ONLY, **archive))
    # The producer repeats no send, so each failure shows.
    pace = {**NO_POLL, "pause.millis": 50}
    producer = start_java(sandbox, release, ["Survivor", server.address, TOPIC], pace)
    consumer = start_java(sandbox, release, ["Survivor", server.address, TOPIC, "readers"], pace)
    await_first(producer, "sent", time.time())
    failures = producer.errors.count(TOPIC)

    def drain(*flags: str) -> tuple[int, str]:
        done = waypost("drain", _NAME, "-n", server.address, "--wait", "--quiet-for", "2", *flags)
        return done.returncode, done.stderr.splitlines()[-1]

    def await_consumption() -> None:
        sent = messages(producer.output, "sent")
        wait_until(lambda: sent <= messages(consumer.output, "received"), "all are received")

    def await_more_messages() -> None:
        stored = broker.message_count(TOPIC)
        wait_until(lambda: broker.message_count(TOPIC) >= stored + 20, "it takes messages")

    with trial.check("with a consumer that is stuck, the wait times out and names it"):
        wait_until(lambda: client_report(server)["watches"] >= 2, "both watch")
        await_more_messages()
        await_consumption()
        consumer.freeze()
        await_more_messages()
        status, last_line = drain("--timeout", "3")
        consumer.thaw()
        expect_equal(status, 1, last_line)
        expect_in('behind: "readers" with', last_line)

    with trial.check("the wait ends once it has caught up"):
        status, last_line = drain("--timeout", "60")
        expect_equal(status, 0, last_line)
        expect("readers" not in last_line, last_line)

    with trial.check("after a restart and an undrain it takes messages, and they are consumed"):
        broker.process.stop()
        broker.start()
        wait_until(lambda: perms(TOPIC) == [6, _READ_ONLY], "it is back, and still drained")
        broker.process.wait_for_output("boot success")
        expect_equal(waypost("undrain", _NAME, "-n", server.address).returncode, 0, "undrain")
        await_more_messages()
        await_consumption()

    with trial.check("no send has failed, and the read-only topic is still read-only"):
        expect(producer.errors.count(TOPIC) == failures, producer.errors)
        expect_equal(perms("archive"), [_READ_ONLY], "its permission")
