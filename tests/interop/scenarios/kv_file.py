"""Each server opens the kvConfig.json that the other wrote."""

import shutil

from harness.checks import expect_equal
from harness.nameserver import JavaNameServer, NameServer
from harness.requests import ORDER_NAMESPACE, Code, Status, request
from harness.trial import Trial

_TABLES: dict[str, dict[str, str]] = {
    ORDER_NAMESPACE: {"orders": "broker-a:4;broker-b:4"},
    'odd "names"': {"é订单😀": "\\ / \t\n\x01\x7f\u2028", "7": '{0:"a"}', "empty": ""},
    "emptied": {},
}


def kv_file(trial: Trial) -> None:
    for writer, reader in ((trial.subject, JavaNameServer), (JavaNameServer, trial.subject)):
        with trial.check(f"{reader.__name__} opens the file that {writer.__name__} wrote"):
            source = writer(trial.sandbox)
            _fill(source)
            source.process.kill()
            copy = shutil.copy(source.kv_file, trial.sandbox.folder("copy"))
            sink = reader(trial.sandbox, {"kvConfigPath": str(copy)})
            for namespace, table in _TABLES.items():
                listed = sink.call(request(Code.KV_LIST, namespace=namespace)).json()
                expect_equal(listed, {"table": table}, namespace)


def _fill(server: NameServer) -> None:
    for namespace, table in _TABLES.items():
        puts = {**table, "deleted": "soon"}.items()
        edits = [request(Code.PUT_KV, namespace=namespace, key=k, value=v) for k, v in puts]
        for edit in [*edits, request(Code.DELETE_KV, namespace=namespace, key="deleted")]:
            expect_equal(server.call(edit).code, Status.SUCCESS, str(edit))
