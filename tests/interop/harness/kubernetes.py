"""A real Kubernetes API server. Pods are only namespaces: no kubelet or container engine runs."""

import base64
import json
import shutil
import socket
import subprocess
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from harness.checks import PATIENCE_SECONDS, expect, wait_until
from harness.far_host import ip
from harness.isolation import is_isolated
from harness.sandbox import LOOPBACK, Process, Sandbox
from harness.toolchain import waypost_binary

NAMESPACE = "mq"
# From the range that is set aside for tests. The harness is the node.
NODE = "198.18.1.1"

_TOOLS = "helm, kubectl, kube-apiserver and etcd must be on PATH; see README.md"

# The pod's own /etc and /home, with its volumes in them. It starts once it has an address.
_POD = """set -e
mount -t tmpfs none /etc && mount -t tmpfs none /home
ln -s "$HOSTS" /etc/hosts && echo 'hosts: files' >/etc/nsswitch.conf
while [ "$1" != -- ]; do mkdir -p "$2" && mount -o "bind,$3" "$1" "$2" && shift 3; done
shift && echo $$ waits && read -r _ && HOME=/home/rocketmq exec "$@"
"""


class Cluster:
    def __init__(self, sandbox: Sandbox) -> None:
        expect(is_isolated(), "this scenario needs network namespaces")
        expect(all(map(shutil.which, ("helm", "kubectl", "kube-apiserver", "etcd"))), _TOOLS)
        self._sandbox, self._folder = sandbox, sandbox.folder("kubernetes")
        for command in (
            "link add pods type bridge",
            f"address add {NODE}/24 dev pods",
            "link set pods up",
        ):
            ip([], command)
        sandbox.cleanup.callback(ip, [], "link delete pods")
        self.hosts = self._folder / "hosts"
        self.addresses: dict[str, str] = {}
        self._last_host = 1
        self._processes: dict[str, Process] = {}
        shutil.copy(waypost_binary(), self._folder / "waypost")
        self._start_api_server()

    def _start_api_server(self) -> None:
        sandbox, folder = self._sandbox, self._folder
        etcd, port = f"http://{LOOPBACK}:{sandbox.port()}", sandbox.port()
        urls = [f"--{kind}-client-urls={etcd}" for kind in ("listen", "advertise")]
        sandbox.start(["etcd", *urls], sandbox.folder("etcd"))
        subprocess.run(
            ["openssl", "genrsa", "-out", folder / "key"], check=True, capture_output=True
        )
        (folder / "tokens").write_text("test,admin,1,system:masters\n")
        flags = {
            "etcd-servers": etcd,
            "bind-address": LOOPBACK,
            "advertise-address": NODE,
            "secure-port": port,
            "cert-dir": ".",
            "token-auth-file": folder / "tokens",
            "service-cluster-ip-range": "198.18.2.0/24",
            "service-account-issuer": "https://localhost",
            "service-account-key-file": folder / "key",
            "service-account-signing-key-file": folder / "key",
        }
        sandbox.start(
            ["kube-apiserver", *(f"--{k}={v}" for k, v in flags.items())], sandbox.folder("api")
        )
        server = {"server": f"https://{LOOPBACK}:{port}", "insecure-skip-tls-verify": True}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": "test"}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (folder / "config").write_text(json.dumps(config))
        (folder / "config").chmod(0o600)
        wait_until(
            lambda: self._attempt("kubectl", "get", "--raw=/readyz").returncode == 0,
            "the API answers",
        )

    def _attempt(self, *command: str | Path) -> subprocess.CompletedProcess[str]:
        whole = [*command, f"--kubeconfig={self._folder / 'config'}", f"--namespace={NAMESPACE}"]
        return subprocess.run(
            ["env", f"HOME={self._folder}", *whole],
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )

    def run(self, *command: str | Path) -> str:
        """`kubectl` or `helm`, which must succeed."""
        outcome = self._attempt(*command)
        expect(outcome.returncode == 0, f"{command}:\n{outcome.stdout}{outcome.stderr}")
        return outcome.stdout

    def get(self, kind: str, name: str) -> Any:
        return json.loads(self.run("kubectl", "get", kind, name, "--output=json"))

    def start_pod(self, stateful_set: str, index: int) -> None:
        """Runs the container's command as the API server has it. The pod gets a new address."""
        name, spec = (
            f"{stateful_set}-{index}",
            self.get("statefulset", stateful_set)["spec"]["template"]["spec"],
        )
        if name in self._processes:
            self._processes[name].stop()
        container, volumes = (
            spec["containers"][0],
            {volume["name"]: volume for volume in spec["volumes"]},
        )
        mounts: list[str | Path] = []
        for mount in container["volumeMounts"]:
            source = self._folder / f"{name}-{mount['name']}"
            source.mkdir(exist_ok=True)
            for file, content in self._files(volumes.get(mount["name"], {})).items():
                (source / file).write_bytes(content)
            mounts += [source, mount["mountPath"], "ro" if mount.get("readOnly") else "rw"]
        command = [word.replace("$(POD_NAME)", name) for word in container["command"]]
        environment = ["env", f"HOSTS={self.hosts}", f"PATH={self._folder}:/usr/bin:/bin"]
        launcher = ["unshare", "--net", "--mount", *environment, "sh", "-c", _POD, "sh"]
        process = self._sandbox.start(
            [*launcher, *mounts, "--", *command], self._sandbox.folder(name)
        )
        process.wait_for_output("waits")
        self._processes[name] = process
        self._connect(name, process.output.split()[0])
        process.type("\n")

    def _files(self, volume: Any) -> dict[str, bytes]:
        if "configMap" in volume:
            return {
                k: v.encode()
                for k, v in self.get("configmap", volume["configMap"]["name"])["data"].items()
            }
        if "secret" in volume:
            data = self.get("secret", volume["secret"]["secretName"])["data"]
            return {k: base64.b64decode(v) for k, v in data.items()}
        return {}

    def _connect(self, name: str, pid: str) -> None:
        self._last_host += 1
        device, self.addresses[name] = f"pod{self._last_host}", f"198.18.1.{self._last_host}"
        ip([], f"link add {device} master pods up type veth peer name eth0 netns {pid}")
        for command in (
            f"address add {self.addresses[name]}/24 dev eth0",
            "link set eth0 up",
            "link set lo up",
        ):
            ip(["nsenter", "--target", pid, "--net"], command)
        names = {pod: f"{pod}.{pod.rsplit('-', 1)[0]}" for pod in self.addresses}
        lines = [
            f"{self.addresses[pod]} {short} {short}.{NAMESPACE}.svc" for pod, short in names.items()
        ]
        self.hosts.with_suffix(".new").write_text(
            "\n".join([f"{LOOPBACK} localhost {socket.gethostname()}", *lines, ""])
        )
        self.hosts.with_suffix(".new").replace(self.hosts)

    def http(self, pod: str, path: str) -> str | None:
        """The body, if the status is 200."""
        with (
            suppress(ConnectionError),
            closing(HTTPConnection(self.addresses[pod], 8080, timeout=10)) as connection,
        ):
            connection.request("GET", path)
            response = connection.getresponse()
            return response.read().decode() if response.status == 200 else None
        return None
