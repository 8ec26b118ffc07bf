"""One broker registers with a Java NameServer and with Waypost, as during a migration."""

from differential.view import view
from harness.broker import Broker
from harness.checks import expect, expect_equal, wait_until
from harness.clients import JavaClient
from harness.mqadmin import MqAdmin
from harness.nameserver import JavaNameServer
from harness.requests import Code, request, route
from harness.toolchain import V4, Release
from harness.trial import Trial


def mixed_fleet(trial: Trial, release: Release) -> None:
    java, subject = fleet = [JavaNameServer(trial.sandbox), trial.start_subject()]
    # Only 4.9 can compress for a Java server: 5.x forgets to say that it did.
    settings = {"compressedRegister": release is V4}
    Broker(trial.sandbox, release, fleet, settings).await_registration()

    with trial.check(f"both servers give the same account of a {release.version} broker"):
        wait_until(lambda: all(server.route("TBW102") for server in fleet), "topics are known")
        listings = [request(Code.CLUSTER_INFO), request(Code.ALL_TOPICS)]
        topics = java.call(request(Code.ALL_TOPICS)).json()["topicList"]
        expect(len(topics) > 1, "the broker has no system topics")
        for query in [*listings, *map(route, topics)]:
            expect_equal(view(subject.call(query)), view(java.call(query)), str(query))

    client = JavaClient(release)
    for topic, source, sink in (("forth", java, subject), ("back", subject, java)):
        names = [type(server).__name__ for server in (source, sink)]
        with trial.check("what is sent through {} is consumed through {}".format(*names)):
            sent = client.produce(trial.sandbox, source, topic, 100)
            client.expect_to_consume(trial.sandbox, sink, topic, sent)

    with trial.check("one mqadmin command reaches both"):
        MqAdmin(trial.sandbox, release, fleet).run("updateKvConfig -s fleet -k colour -v red")
        query = request(Code.GET_KV, namespace="fleet", key="colour")
        expect_equal([s.call(query).fields.get("value") for s in fleet], ["red"] * 2, "the values")
