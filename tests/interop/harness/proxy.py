"""The official Proxy, in cluster mode."""

import json
from collections.abc import Sequence

from harness.agent import with_agent
from harness.broker import CLUSTER, address_list
from harness.jvm import Settings, java_command
from harness.nameserver import NameServer
from harness.sandbox import LOOPBACK, Sandbox
from harness.toolchain import PROXY


class Proxy:
    """It creates a topic as it boots, and exits if that gets no route."""

    def __init__(
        self,
        sandbox: Sandbox,
        servers: Sequence[NameServer],
        settings: Settings | None = None,
        has_agent: bool = False,
        properties: Settings | None = None,
    ) -> None:
        folder, grpc, remoting = sandbox.folder("proxy"), sandbox.port(), sandbox.port()
        self.grpc_address, self.remoting_address = f"{LOOPBACK}:{grpc}", f"{LOOPBACK}:{remoting}"
        self.remoting_port = remoting
        own: Settings = {
            "rocketMQClusterName": CLUSTER,
            "namesrvAddr": address_list(servers),
            "proxyMode": "cluster",
            "grpcServerPort": grpc,
            "remotingListenPort": remoting,
            "remotingAccessAddr": LOOPBACK,
            "localServeAddr": LOOPBACK,
        }
        (folder / "proxy.json").write_text(json.dumps({**own, **(settings or {})}))
        main = "org.apache.rocketmq.proxy.ProxyStartup"
        program = java_command(PROXY, folder, main, properties or {})
        program = with_agent(program) if has_agent else program
        self.process = sandbox.start([*program, "-pc", "proxy.json"], folder)
        self.process.wait_for_output("startup successfully")
