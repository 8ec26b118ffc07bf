"""Chapters on what an operator asks: the KV store, topic lists, permissions and settings."""

from dataclasses import replace

from harness.registration import DataVersion, Queues, register_topic
from harness.requests import Code, request, route, update_config
from harness.wire import ONEWAY_FLAG
from recorder.brokers import member
from recorder.tape import Tape

_TOPIC_LISTS = {
    "all_topics": request(Code.ALL_TOPICS),
    "cluster_topics": request(Code.CLUSTER_TOPICS, cluster="east"),
    "system_topics": request(Code.SYSTEM_TOPICS),
    "unit_topics": request(Code.UNIT_TOPICS),
    "unit_sub_topics": request(Code.UNIT_SUB_TOPICS),
    "unit_sub_only_topics": request(Code.UNIT_SUB_ONLY_TOPICS),
}


def fresh_server(tape: Tape) -> None:
    stranger = member("stranger", 1)
    queries = {
        "config": request(Code.GET_CONFIG),
        "cluster_info": request(Code.CLUSTER_INFO),
        "route": route("orders"),
        "member_group": request(Code.MEMBER_GROUP, clusterName="east", brokerName="stranger"),
        "data_version": stranger.query_data_version(),
        "heartbeat": stranger.heartbeat(),
        "unregister": stranger.unregister(),
        "wipe_write_perm": request(Code.WIPE_WRITE_PERM, brokerName="stranger"),
        "add_write_perm": request(Code.ADD_WRITE_PERM, brokerName="stranger"),
        "delete_topic": request(Code.DELETE_TOPIC, topic="orders"),
        **_TOPIC_LISTS,
    }
    for name, query in queries.items():
        tape.record(f"fresh_{name}", query, f"{query.code} on a server that knows no broker.")


def kv_store(tape: Tape) -> None:
    def put(key: str, value: str) -> None:
        frame = request(Code.PUT_KV, namespace="shop", key=key, value=value)
        tape.record(f"kv_put_{key}_{value or 'empty'}", frame, "100 stores or replaces a value.")

    def get(key: str, when: str, note: str) -> None:
        tape.record(f"kv_get_{when}", request(Code.GET_KV, namespace="shop", key=key), note)

    listing = request(Code.KV_LIST, namespace="shop")
    get("colour", "no_namespace", "22 names the namespace and the key.")
    tape.record("kv_list_no_namespace", listing, "22 names the namespace.")
    put("colour", "red")
    put("colour", "blue")
    put("motto", "")
    get("colour", "replaced", "The later value wins.")
    get("motto", "empty", "In a JSON header an empty value is a value.")
    get("size", "no_key", "22 although the namespace exists.")
    oneway = request(Code.PUT_KV, namespace="shop", key="size", value="9")
    tape.record("kv_put_oneway", replace(oneway, flag=ONEWAY_FLAG), "Carried out, not answered.")
    tape.record("kv_list", listing, "All three keys.")
    for key in ("colour", "motto", "size", "absent"):
        delete = request(Code.DELETE_KV, namespace="shop", key=key)
        tape.record(f"kv_delete_{key}", delete, "102 always succeeds.")
    tape.record("kv_list_emptied", listing, "An emptied namespace remains.")


def write_permission(tape: Tape) -> None:
    broker = member("perm", 60)
    wipe = request(Code.WIPE_WRITE_PERM, brokerName=broker.name)
    look = route("payments")
    tape.record("perm_register", broker.register(), "payments has perm 7.")
    tape.record("perm_wipe", wipe, "Counts both topics.")
    tape.record("perm_wipe_again", wipe, "Counts entries, changed or not.")
    tape.record("perm_periodic", broker.register(), "The same data version again.")
    tape.record("perm_route_wiped", look, "Perm 5: the wipe survives.")
    tape.record("perm_add", request(Code.ADD_WRITE_PERM, brokerName=broker.name), "Counts both.")
    tape.record("perm_route_added", look, "Exactly 6: the inherit bit is lost.")
    changed = replace(broker, data_version=DataVersion(2))
    tape.record("perm_new_version", changed.register(), "A new data version ends the edit.")
    tape.record("perm_route_restored", look, "Perm 7 again.")
    tape.retire(broker)


def topics(tape: Tape) -> None:
    east, west = member("topics-e", 61), member("topics-w", 62, cluster="west")
    tape.record("topics_register_east", east.register(), "One group in each of two clusters.")
    tape.record("topics_register_west", west.register(), "The same topics as in the east.")
    tape.record("topics_cluster_info", request(Code.CLUSTER_INFO), "Two clusters.")

    one = Queues(1, 1)
    partly_unknown = {east.name: Queues(2, 3), "x": Queues(), west.name: Queues()}
    edits = {
        "create": (register_topic("news", {east.name: one, west.name: one}), "On both groups."),
        "update_partly": (register_topic("news", partly_unknown), "Stops at the unknown name."),
        "create_partly": (register_topic("gossip", partly_unknown), "Creates nothing."),
        "create_nowhere": (register_topic("gossip", {}), "Creates nothing."),
        "delete_unknown_cluster": (
            request(Code.DELETE_TOPIC, topic="news", clusterName="north"),
            "Deletes nothing.",
        ),
        "delete_in_cluster": (
            request(Code.DELETE_TOPIC, topic="news", clusterName="west"),
            "Only the west loses it.",
        ),
        "delete_empty_cluster": (
            request(Code.DELETE_TOPIC, topic="news", clusterName=""),
            "An empty cluster name means everywhere.",
        ),
        "delete": (request(Code.DELETE_TOPIC, topic="orders"), "Both groups lose it."),
    }
    for name, (edit, note) in edits.items():
        tape.record(f"topics_{name}", edit, note)
        tape.record(f"topics_{name}_route", route(edit.fields["topic"]), "The effect.")
    tape.record("topics_periodic", east.register(), "Unchanged, but it still has orders.")
    tape.record("topics_route_returned", route("orders"), "So orders returns, in the east.")
    tape.retire(east, west)


def topic_lists(tape: Tape) -> None:
    flagged = {f"flag-{flag}": Queues(flag=flag) for flag in range(4)}
    broker = replace(member("lists", 63), topics=flagged)
    tape.record("lists_register", broker.register(), "A topic for each pair of unit flags.")
    for name, query in _TOPIC_LISTS.items():
        tape.record(f"lists_{name}", query, f"{query.code} with one broker.")
    for switch in ("enableAllTopicList", "enableTopicList"):
        tape.record(f"lists_{switch}_off", update_config(**{switch: False}), "Applies at once.")
        for name, query in _TOPIC_LISTS.items():
            tape.record(f"lists_{name}_without_{switch}", query, "Either served or `disable`.")
        tape.record(f"lists_{switch}_on", update_config(**{switch: True}), "Back to the default.")
    tape.retire(broker)


def settings(tape: Tape) -> None:
    tape.record("config_no_body", request(Code.UPDATE_CONFIG), "Succeeds and changes nothing.")
    tape.record("config_unknown_key", update_config(noSuchSetting=1), "Dropped without a word.")
    for key in ("configBlackList", "configStorePath", "kvConfigPath", "rocketmqHome"):
        refused = update_config(enableAllTopicList=False, **{key: "elsewhere"})
        tape.record(f"config_black_listed_{key}", refused, "16, for the whole request.")
    tape.record("config_refusal_changed_nothing", request(Code.ALL_TOPICS), "Still served.")

    loose = b"# comment\r\nneedWaitForService : TRUE\r\nwaitSecondsForService 36\\\r\n  00\r\n"
    tape.record("config_wait_on", request(Code.UPDATE_CONFIG, loose), "Properties syntax.")
    tape.record("config_wait_route", route("orders"), "Not ready for an hour after start.")
    tape.record("config_wait_cluster_info", request(Code.CLUSTER_INFO), "Only 105 waits.")
    tape.record("config_wait_over", update_config(waitSecondsForService=0), "Ends the wait.")
    tape.record("config_wait_over_route", route("orders"), "17 again.")
    defaults = update_config(needWaitForService=False, waitSecondsForService=45)
    tape.record("config_wait_off", defaults, "Back to the defaults.")
