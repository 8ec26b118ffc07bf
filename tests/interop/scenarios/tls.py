"""Mutual TLS from certificate files, with the official admin tool as the client.

The self-signed mode of a stock server is covered by the messaging scenarios.
"""

import subprocess
from pathlib import Path

from harness.checks import expect, expect_in
from harness.jvm import Settings
from harness.mqadmin import MqAdmin
from harness.requests import Code, request
from harness.sandbox import LOOPBACK
from harness.toolchain import RELEASES, V5
from harness.trial import Trial


def tls(trial: Trial) -> None:
    folder = trial.sandbox.folder("certificates")
    for name in ("server", "stranger"):
        make_certificate(folder, name)
    # With the defaults of `req -x509`, the client's has CA:TRUE too.
    for name, key in (
        ("ca", "ec -pkeyopt ec_paramgen_curve:P-521"),
        ("client", "rsa:2048 -sha512 -CA ca.pem -CAkey ca.key"),
    ):
        command = f"openssl req -x509 -nodes -keyout {name}.key -out {name}.pem -subj /CN={name}"
        command += f" -newkey {key}"
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)

    def identity(side: str, name: str, trusted: str) -> Settings:
        return {
            "tls.test.mode.enable": False,
            f"tls.{side}.certPath": f"{folder}/{name}.pem",
            f"tls.{side}.keyPath": f"{folder}/{name}.key",
            f"tls.{side}.trustCertPath": f"{folder}/{trusted}.pem",
        }

    def client(name: str) -> Settings:
        verifying = {"tls.enable": True, "tls.client.authServer": True}
        return {**verifying, **identity("client", name, trusted="server")}

    strict: Settings = {
        "tls.server.mode": "enforcing",
        "tls.server.need.client.auth": "require",
        "tls.server.authClient": True,
    }
    server = trial.start_subject({}, {**strict, **identity("server", "server", trusted="ca")})

    for release in RELEASES:
        with trial.check(f"mqadmin {release.version} is served with a trusted certificate"):
            admin = MqAdmin(trial.sandbox, release, [server], client("client"))
            admin.run(f"updateKvConfig -s tls -k trusted -v {release.version}")
            expect_in(release.version, server.kv_file.read_text())

    with trial.check("and refused with any other"):
        admin = MqAdmin(trial.sandbox, V5, [server], client("stranger"))
        expect_in("Remoting", admin.attempt("updateKvConfig -s tls -k stranger -v 1").errors)
        expect("stranger" not in server.kv_file.read_text(), "the write was carried out")

    with trial.check("plain text is refused"):
        line = server.connect()
        line.write(request(Code.CLUSTER_INFO).encode())
        expect(line.is_closed_by_peer(), "the server answered")

    with trial.check("the stock certificate serves ciphers that were narrowed to RSA"):
        narrowed = {
            "tls.protocols": "TLSv1.2",
            "tls.ciphers": "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
        }
        stock = trial.start_subject({}, {"tls.server.mode": "enforcing", **narrowed})
        admin = MqAdmin(trial.sandbox, V5, [stock], {"tls.enable": True, **narrowed})
        expect_in("success", admin.run("updateKvConfig -s tls -k narrowed -v 1"))


def make_certificate(folder: Path, name: str) -> None:
    command = (
        f"openssl req -x509 -newkey rsa:2048 -nodes -days 2 -keyout {name}.key -out {name}.pem"
        f" -subj /CN={name} -addext subjectAltName=IP:{LOOPBACK}"
        " -addext basicConstraints=critical,CA:FALSE"
    )
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
