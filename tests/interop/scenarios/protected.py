"""A stock server and a host with a public address, which becomes a neighbour for a while."""

import subprocess

from harness.checks import expect_in, wait_until
from harness.far_host import NEAR, FarHost, ip
from harness.nameserver import Waypost
from harness.toolchain import waypost_binary
from harness.trial import Trial

# From a range that is set aside for documentation. Only the two namespaces know them.
_PUBLIC, _IN_ITS_SUBNET = "203.0.113.7", "203.0.113.1/24"


def protected(trial: Trial) -> None:
    far_host = FarHost(trial.sandbox)
    ip(far_host.launcher, f"address add {_PUBLIC}/32 dev far")
    ip(far_host.launcher, f"route add {NEAR}/32 dev far src {_PUBLIC}")
    ip([], f"route add {_PUBLIC}/32 dev near")
    server = Waypost(trial.sandbox, {"bindAddress": "0.0.0.0"})

    def kv(words: str) -> str:
        command = [str(waypost_binary()), "kv", *words.split(), "-n", f"{NEAR}:{server.port}"]
        return subprocess.run([*far_host.launcher, *command], capture_output=True, text=True).stdout

    with trial.check("it may read, and is told the setting that would let it write"):
        expect_in("No config item", kv("get space key"))
        expect_in("list it in adminAllowList", kv("put space key value"))

    with trial.check("it may write for as long as the server has an address in its subnet"):
        ip([], f"address add {_IN_ITS_SUBNET} dev near")
        wait_until(lambda: kv("put space key value").endswith(" set\n"), "it is let in")
        ip([], f"address del {_IN_ITS_SUBNET} dev near")
        wait_until(lambda: "code 16" in kv("put space key value"), "it is refused again")
