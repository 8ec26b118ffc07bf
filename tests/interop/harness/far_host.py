"""A second host, in a network namespace of its own, whose cable a scenario can pull."""

import subprocess

from harness.checks import expect
from harness.isolation import is_isolated
from harness.sandbox import Sandbox

# From the range that is set aside for tests. Only the two namespaces know these addresses.
NEAR = "198.18.0.1"
FAR = "198.18.0.2"


class FarHost:
    def __init__(self, sandbox: Sandbox) -> None:
        expect(is_isolated(), "this scenario needs network namespaces")
        script = "echo $$ is ready && exec sleep infinity"
        holder = sandbox.start(["unshare", "--net", "sh", "-c", script], sandbox.folder("far"))
        holder.wait_for_output("is ready")
        pid = holder.output.split()[0]
        self.launcher = ["nsenter", "--target", pid, "--net"]
        ip([], f"link add near type veth peer name far netns {pid}")
        sandbox.cleanup.callback(ip, [], "link delete near")
        for launcher, device, address in (([], "near", NEAR), (self.launcher, "far", FAR)):
            ip(launcher, f"address add {address}/30 dev {device}")
            ip(launcher, f"link set {device} up")
        ip(self.launcher, "link set lo up")

    def set_link(self, is_up: bool) -> None:
        """While it is down, what is sent to the host vanishes."""
        ip(self.launcher, f"link set far {'up' if is_up else 'down'}")

    def reject(self, port: int) -> None:
        """Its firewall refuses connections to this port from now on."""
        rule = f"type filter hook input priority 0; tcp dport {port} reject;"
        table = f"table inet wall {{ chain input {{ {rule} }}; }}\n"
        subprocess.run([*self.launcher, "nft", "-f", "-"], input=table, text=True, check=True)


def ip(launcher: list[str], command: str) -> None:
    subprocess.run([*launcher, "ip", *command.split()], check=True)
