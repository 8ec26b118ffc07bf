"""The static-topic mappings that Waypost must show, where Java's are stale (MAPPINGS)."""

import json
from dataclasses import replace
from typing import Any

from differential.survey import Survey
from differential.view import View
from harness.registration import Registration
from harness.wire import compact_json

_FIELD = "topicQueueMappingByBroker"


class MappingCorrections:
    def __init__(self) -> None:
        # By topic and broker name: what stands in for Java's mapping. None is no mapping.
        self._corrections: dict[tuple[str, str], Any] = {}
        self._placements: set[tuple[str, str]] = set()
        self._mapped: set[tuple[str, str]] = set()

    def note_registration(self, broker: Registration, before: Survey) -> None:
        """Call for each registration that is accepted."""
        members = before.members(broker.name)
        rivals = [rival for rival, address in members.items() if address != broker.address]
        is_prime = broker.acting_master is not None and all(broker.id <= r for r in rivals)
        if broker.id != 0 and not is_prime:
            return
        is_changed = before.lease(broker.address) != broker.data_version.as_json()
        java_stores = is_changed or broker.id not in members
        for topic, mapping in broker.mappings.items():
            place = (topic, broker.name)
            if java_stores:
                self._corrections.pop(place, None)
            elif place not in self._mapped:
                # Waypost may have dropped it, so it takes a missing one from any registration.
                self._corrections[place] = json.loads(compact_json(mapping.as_json(*place)))
            self._mapped.add(place)

    def note_survey(self, java: Survey) -> None:
        placements = java.placements()
        if placements is None:
            return
        for place in self._placements - placements:
            self._corrections[place] = None
            self._mapped.discard(place)
        self._placements = placements

    def applied_to(self, topic: str, route: View) -> View:
        corrections = {name: m for (t, name), m in self._corrections.items() if t == topic}
        mappings = {**route.body.get(_FIELD, {}), **corrections}
        body = {key: value for key, value in route.body.items() if key != _FIELD}
        if kept := {name: mapping for name, mapping in mappings.items() if mapping is not None}:
            body[_FIELD] = kept
        return route if body == route.body else replace(route, body=body)
