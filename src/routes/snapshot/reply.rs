//! Assembling a route from its pieces.

use super::Snapshot;
use super::shard::{PlacementId, Record};
use crate::routes::RouteQuery;

impl Snapshot {
    /// Appends a topic's route as JSON, or appends nothing and says that there is none.
    #[inline]
    pub fn write_route(&self, query: &RouteQuery, out: &mut Vec<u8>) -> bool {
        let positions = &self.encoded[query.form as usize].positions;
        let is_live = |record: &Record| record.ids().any(|id| positions[id as usize].is_live());
        let Some(record) = self.record(query.topic).filter(is_live) else { return false };
        match query.zone {
            None => self.assemble(record.ids(), query, out),
            Some(zone) => {
                self.assemble(record.ids().filter(|&id| self.serves_zone(id, zone, query)), query, out)
            }
        }
        true
    }

    fn serves_zone(&self, id: PlacementId, zone: &str, query: &RouteQuery) -> bool {
        self.placements[id as usize].as_ref().is_some_and(|placement| {
            placement.group.group.serves_zone(zone, query.acting_master && placement.has_acting_master())
        })
    }

    #[inline]
    fn assemble(
        &self,
        ids: impl Iterator<Item = PlacementId> + Clone,
        query: &RouteQuery,
        out: &mut Vec<u8>,
    ) {
        let encoded = &self.encoded[query.form as usize];
        let shown = ids.clone().map(|id| &encoded.positions[id as usize]);

        out.extend_from_slice(br#"{"brokerDatas":["#);
        let acting = query.acting_master;
        encoded.copy(
            shown
                .clone()
                .map(|positions| if acting { positions.acting_broker_data } else { positions.broker_data }),
            out,
        );
        out.extend_from_slice(br#"],"filterServerTable":{"#);
        if encoded.has_filter_servers {
            self.write_filter_servers(ids, query, out);
        }
        if let Some(conf) = query.order_topic_conf {
            out.extend_from_slice(br#"},"orderTopicConf":"#);
            query.form.write(conf, out);
            out.extend_from_slice(br#","queueDatas":["#);
        } else {
            out.extend_from_slice(br#"},"queueDatas":["#);
        }
        encoded.copy(shown.map(|positions| positions.queue_data), out);
        out.push(b']');
        if let Some(mappings) = self.mappings.get(query.topic) {
            out.extend_from_slice(br#","topicQueueMappingByBroker":"#);
            out.extend_from_slice(mappings.bytes(query.form));
            drop_last_comma(out);
        }
        out.push(b'}');
    }

    /// Only old 4.x brokers have filter servers, so they are encoded on demand.
    #[cold]
    fn write_filter_servers(
        &self,
        ids: impl Iterator<Item = PlacementId> + Clone,
        query: &RouteQuery,
        out: &mut Vec<u8>,
    ) {
        let tables =
            ids.filter_map(|id| Some(&self.placements[id as usize].as_ref()?.group.group.filter_servers));
        for (position, table) in tables.clone().enumerate() {
            for (address, servers) in table {
                // An address may be in two groups, but a key may not stand twice.
                if !tables.clone().take(position).any(|earlier| earlier.contains_key(address)) {
                    query.form.write(address, out);
                    out.push(b':');
                    query.form.write(servers, out);
                    out.push(b',');
                }
            }
        }
        drop_last_comma(out);
    }
}

fn drop_last_comma(out: &mut Vec<u8>) {
    out.pop_if(|byte| *byte == b',');
}
