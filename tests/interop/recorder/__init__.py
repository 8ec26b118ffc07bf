"""Records the corpus that `cargo test` replays: exchanges with the official NameServer."""

from pathlib import Path

from harness.sandbox import open_sandbox
from harness.toolchain import INTEROP, V5
from recorder import admin, bad_input, encodings, routing
from recorder.tape import Tape

_CHAPTERS = (
    admin.fresh_server,
    admin.kv_store,
    encodings.headers,
    encodings.registration_bodies,
    encodings.route_forms,
    encodings.odd_strings,
    routing.masters_and_slaves,
    routing.data_versions,
    routing.state_versions,
    routing.acting_master,
    routing.zones,
    routing.order_topics,
    routing.deletion_by_registration,
    routing.static_topics,
    admin.write_permission,
    admin.topics,
    admin.topic_lists,
    admin.settings,
    bad_input.fields_and_bodies,
    bad_input.upstream_faults,
)


def record_corpus() -> Path:
    with open_sandbox("record") as sandbox:
        tape = Tape(sandbox)
        for chapter in _CHAPTERS:
            chapter(tape)
    corpus = INTEROP.parent / "corpus" / f"java-{V5.version}.jsonl"
    corpus.parent.mkdir(exist_ok=True)
    corpus.write_text(tape.as_json_lines())
    return corpus
