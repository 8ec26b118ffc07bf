"""The random walk: makes a move, compares all visible state, and goes on."""

from dataclasses import replace
from random import Random

from differential import inventions, universe
from differential.allowed import Difference
from differential.pair import LINES, Pair
from harness.checks import expect_equal, expect_in
from harness.registration import FIRST_VERSION_WITH_OUTER_BODY, Registration, register_topic
from harness.requests import Code, Status, update_config
from harness.toolchain import V4
from harness.wire import ONEWAY_FLAG, Frame

_PRUNING = "deleteTopicWithBrokerRegistration"
_WAITING = "needWaitForService"

# KV writes are left out: Waypost orders them among themselves, not with the route table.
_KV_WRITES = (Code.PUT_KV, Code.DELETE_KV)


class Walk:
    def __init__(self, pair: Pair, rng: Random) -> None:
        self._pair = pair
        self._rng = rng
        self._state = pair.compare_state()
        self._switches = pair.compare_switches()
        # By address: the last accepted registration, and the line that it came on.
        self._registered: dict[str, tuple[Registration, int]] = {}
        self.switches_seen = set(self._switches.items())

    def step(self) -> None:
        weights = {
            self._register_anew: 26,
            self._register_again: 16,
            self._unregister: 8,
            self._close: 4,
            self._register_topic: 6,
            self._edit: 18,
            self._query: 8,
            self._send_bad_input: 4,
            self._flip_a_switch: 10,
        }
        if self._switches[_WAITING]:
            # It hides every route, so it is never left on.
            self._flip(_WAITING)
        else:
            self._rng.choices(list(weights), list(weights.values()))[0]()
        self._state = self._pair.compare_state()

    def _register_anew(self) -> None:
        self._register(inventions.broker(self._rng), self._any_line())

    def _register_again(self) -> None:
        """A periodic registration: the same bytes, mostly on the same connection."""
        if not self._registered:
            return self._register_anew()
        broker, line = self._rng.choice(list(self._registered.values()))
        return self._register(broker, line if self._rng.random() < 0.8 else self._any_line())

    def _register(self, broker: Registration, line: int) -> None:
        refusal = self._refusal(broker)
        if refusal is not None and self._refusal_leaves_traces(broker):
            reply = self._pair.send_to_waypost(Difference.REFUSAL, broker.register(), line)
            expect_equal((reply.code, reply.fields), (refusal, {}), "the refusal")
            # Both servers drop the lease of an outranked broker that is in no group.
            if refusal == Status.SUCCESS and not self._is_member(broker):
                self._drop_lease_in_java(Difference.REFUSAL, broker)
            return

        is_increment = self._switches[_PRUNING] and len(broker.topics) == 1
        if is_increment:
            self._pair.send_to_java(Difference.INCREMENT, update_config(**{_PRUNING: False}))
        self._send_registration(broker, line)
        if is_increment:
            self._pair.send_to_java(Difference.INCREMENT, update_config(**{_PRUNING: True}))

        if refusal is None:
            self._pair.mappings.note_registration(broker, self._state)
            self._registered[broker.address] = (broker, line)

    def _send_registration(self, broker: Registration, line: int) -> None:
        is_old = broker.wire_version < FIRST_VERSION_WITH_OUTER_BODY
        previous, _ = self._registered.get(broker.address, (broker, line))
        chance = self._rng.random()
        if is_old and previous.filter_servers:
            with_empty_list = replace(broker, wire_version=V4.wire_version).register()
            self._pair.send_unalike(Difference.OLD_BODY, with_empty_list, broker.register(), line)
        elif is_old or chance < 0.75:
            self._send(broker.register(), line)
        else:
            flagged = broker.register(broker.compressed_body(), compressed=True)
            if chance < 0.9:
                self._send(flagged, line)
            else:
                unflagged = flagged.with_field("compressed", "false")
                self._pair.send_unalike(Difference.UNFLAGGED_ZLIB, flagged, unflagged, line)

    def _refusal(self, broker: Registration) -> Status | None:
        """The code with which this registration will be refused, if it will be."""
        holder = self._state.members(broker.name).get(broker.id)
        if holder is None:
            return Status.SYSTEM_ERROR if len(broker.topics) == 1 else None
        lease = self._state.lease(holder)
        if holder != broker.address and lease and lease["stateVersion"] > broker.data_version.state:
            return Status.SUCCESS
        return None

    def _refusal_leaves_traces(self, broker: Registration) -> bool:
        """Whether Java would change something before it refuses."""
        group = self._state.group(broker.name)
        return (
            group is None
            or group.get("zoneName") != broker.zone
            or group["enableActingMaster"] != bool(broker.acting_master)
            or self._is_member(broker)
        )

    def _is_member(self, broker: Registration) -> bool:
        return broker.address in self._state.members(broker.name).values()

    def _drop_lease_in_java(self, difference: Difference, broker: Registration) -> None:
        """A 104 that names no known group touches only the lease."""
        self._pair.send_to_java(difference, replace(broker, name=universe.UNKNOWN).unregister())

    def _unregister(self) -> None:
        self._send(inventions.broker(self._rng).unregister(), self._any_line())

    def _close(self) -> None:
        line = self._any_line()
        leaving = [
            broker
            for broker, its_line in self._registered.values()
            if its_line == line and self._state.lease(broker.address)
        ]
        # Java removes one lease of a closed connection, and only if a group has its address.
        for broker in leaving:
            if not self._is_member(broker):
                self._drop_lease_in_java(Difference.CLOSE, broker)
            elif len(leaving) > 1:
                self._pair.send_to_java(Difference.CLOSE, broker.unregister())
        self._pair.reconnect(line, leaving)

    def _register_topic(self) -> None:
        topic = self._rng.choice(universe.TOPICS)
        names = self._rng.sample(universe.NAMES, self._rng.randint(0, 3))
        frame = register_topic(topic, {name: inventions.queues(self._rng) for name in names})
        self._send(frame, self._any_line())

    def _edit(self) -> None:
        self._send(inventions.edit(self._rng), self._any_line())

    def _query(self) -> None:
        self._send(inventions.query(self._rng), self._any_line())

    def _send_bad_input(self) -> None:
        frame, culprit = inventions.bad_input(self._rng)
        reply = self._pair.send_to_waypost(Difference.BAD_INPUT, frame, self._any_line())
        expect_equal(reply.code, Status.SYSTEM_ERROR, "the reply")
        expect_in(culprit.lower(), reply.remark.lower())

    def _flip_a_switch(self) -> None:
        self._flip(self._rng.choice(universe.SWITCHES))

    def _flip(self, switch: str) -> None:
        self._pair.send(update_config(**{switch: not self._switches[switch]}), self._any_line())
        self._switches = self._pair.compare_switches()
        self.switches_seen.update(self._switches.items())

    def _send(self, frame: Frame, line: int) -> None:
        """Sends to both, with either form of header, and now and then oneway."""
        oneway = self._rng.random() < 0.1 and frame.code not in _KV_WRITES
        binary = self._rng.random() < 0.3
        self._pair.send(replace(frame, flag=ONEWAY_FLAG if oneway else 0, binary=binary), line)

    def _any_line(self) -> int:
        return self._rng.choice(LINES)
