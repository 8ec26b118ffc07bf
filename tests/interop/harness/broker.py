"""A real broker, made small enough to share two cores with everything else."""

import json
from collections.abc import Sequence
from pathlib import Path

from harness.checks import wait_until
from harness.connection import call_once
from harness.far_host import FAR, NEAR, FarHost
from harness.jvm import NO_TLS, Settings, java_command, properties_text, property_flags
from harness.nameserver import NameServer
from harness.registration import Queues, topic_config_table
from harness.requests import Status, request
from harness.sandbox import LOOPBACK, Sandbox
from harness.toolchain import Release
from harness.wire import compact_json

CLUSTER = "interop"
BROKER_NAME = "broker-a"

_GET_RUNTIME_INFO = 28
_GET_MAX_OFFSET = 30
_NEW_TOPIC = Queues(read=4, write=4)
_ACCOUNTS = "accounts:\n- accessKey: tester-key\n  secretKey: tester-secret\n"

_SMALL_AND_PATIENT: Settings = {
    "mappedFileSizeCommitLog": 8 << 20,
    "mappedFileSizeConsumeQueue": 200_000,
    "maxHashSlotNum": 1000,
    "maxIndexNum": 10_000,
    "mappedFileSizeTimerLog": 1 << 20,
    # Each would keep a core busy: a 5.x broker scans its whole timer wheel at every flush, and
    # spins through the first interval of its transaction metrics.
    "timerFlushIntervalMs": 3_600_000,
    "transactionMetricFlushInterval": 500,
    # The shortest period that a broker accepts.
    "registerNameServerPeriod": 10_000,
    # Otherwise a busy machine makes the broker refuse messages.
    "brokerFastFailureEnable": False,
    "osPageCacheBusyTimeOutMills": 60_000,
}

# Nor should a disk that is merely well filled.
_FULL_DISK: Settings = {"rocketmq.broker.diskSpaceWarningLevelRatio": "0.99"}


def signing(secret: str) -> Settings:
    """Makes a 5.x broker sign with the key `fleet`. Without the provider it would not start."""
    provider = (
        "org.apache.rocketmq.auth.authentication.provider.LocalAuthenticationMetadataProvider"
    )
    key = json.dumps({"accessKey": "fleet", "secretKey": secret})
    return {"innerClientAuthenticationCredentials": key, "authenticationMetadataProvider": provider}


class Broker:
    """A member of the one group. Starts at once; `await_registration` waits for it."""

    def __init__(
        self,
        sandbox: Sandbox,
        release: Release,
        servers: Sequence[NameServer],
        settings: Settings | None = None,
        broker_id: int = 0,
        topics: Sequence[str] = (),
        properties: Settings | None = None,
        host: FarHost | None = None,
    ) -> None:
        self._servers = servers
        self.port = sandbox.port()
        self.id = broker_id
        own, near = (FAR, NEAR) if host else (LOOPBACK, LOOPBACK)
        self.address = f"{own}:{self.port}"
        folder = self._folder = sandbox.folder(f"broker-{release.version}")
        identity: Settings = {
            "brokerClusterName": CLUSTER,
            "brokerName": BROKER_NAME,
            "brokerId": broker_id,
            "brokerRole": "SLAVE" if broker_id else "ASYNC_MASTER",
            "brokerIP1": own,
            "brokerIP2": own,
            "bindAddress": own,
            "listenPort": self.port,
            "haListenPort": self.port + 1,
            "namesrvAddr": address_list(servers).replace(LOOPBACK, near),
        }
        config = self._config = folder / "broker.conf"
        config.write_text(properties_text({**identity, **_SMALL_AND_PATIENT, **(settings or {})}))
        _store_topics(folder, topics)
        main = "org.apache.rocketmq.broker.BrokerStartup"
        properties = {**NO_TLS, **_FULL_DISK, **(properties or {})}
        command = [
            *(host.launcher if host else []),
            *java_command(release, folder, main, properties),
        ]
        # With `aclEnable`, a 4.x broker does not check anything without it.
        self.acl_file = folder / "conf" / "plain_acl.yml"
        self.acl_file.write_text(_ACCOUNTS)
        self._sandbox, self._command = sandbox, [*command, "-c", str(config)]
        self.start()

    def start(self) -> None:
        self.process = self._sandbox.start(self._command, self._folder)

    def restart(self, settings: Settings, properties: Settings) -> None:
        """Stops the broker, and boots it with these added."""
        self.process.stop()
        self._config.write_text(self._config.read_text() + properties_text(settings))
        at = self._command.index("-cp")
        self._command[at:at] = property_flags(properties)
        self.start()
        self.process.wait_for_output("boot success")

    def await_registration(self) -> None:
        self.process.wait_for_output("boot success")
        wait_until(
            lambda: all(s.members(BROKER_NAME).get(self.id) == self.address for s in self._servers),
            f"broker {self.id} has registered",
        )

    @property
    def log(self) -> str:
        """Warnings, or what the property `log.level` says."""
        return (self._folder / "warnings.log").read_text(errors="replace")

    def complaints(self, start: int) -> list[str]:
        """The lines from that place in the log on that could be about a stranger's request."""
        signs = (" WARN ", " ERROR ", " RocketmqRemoting ", "Audit", "22100")
        # In each second that had any request, a 5.x broker lists their codes there.
        lines = (line for line in self.log[start:].splitlines() if " RocketmqTraffic " not in line)
        return [line for line in lines if any(sign in line for sign in signs)]

    def has_statistics(self) -> bool:
        """A 4.9 broker fails this request until it has taken its first sample."""
        return call_once(self.port, request(_GET_RUNTIME_INFO)).code == Status.SUCCESS

    def message_count(self, topic: str) -> int:
        queues = range(_NEW_TOPIC.write)
        queries = (request(_GET_MAX_OFFSET, topic=topic, queueId=queue) for queue in queues)
        return sum(int(call_once(self.port, query).fields["offset"]) for query in queries)


def address_list(servers: Sequence[NameServer]) -> str:
    return ";".join(server.address for server in servers)


def _store_topics(home: Path, topics: Sequence[str]) -> None:
    config = home / "store" / "config"
    config.mkdir(parents=True)
    table = topic_config_table(dict.fromkeys(topics, _NEW_TOPIC))
    (config / "topics.json").write_bytes(compact_json({"topicConfigTable": table}))
