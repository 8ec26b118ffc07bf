//! Assembling a route from its pieces.

use super::Snapshot;
use super::placement::{Piece, Placement};
use crate::routes::RouteQuery;

impl Snapshot {
    /// Appends a topic's route as JSON, or appends nothing and says that there is none.
    #[inline]
    pub fn write_route(&self, query: &RouteQuery, out: &mut Vec<u8>) -> bool {
        let Some(record) = self.record(query.topic) else { return false };
        let live = self.live_placements(record);
        if live.clone().next().is_none() {
            return false;
        }
        let shown = live.filter(|placement| placement.serves_zone(query));

        out.extend_from_slice(br#"{"brokerDatas":["#);
        let mut has_filter_servers = false;
        for placement in shown.clone() {
            let piece = placement.acting_broker_data(query).unwrap_or(&placement.group.broker_data);
            out.extend_from_slice(piece.bytes(query.form));
            has_filter_servers |= placement.group.has_filter_servers;
        }
        drop_last_comma(out);
        out.extend_from_slice(br#"],"filterServerTable":{"#);
        if has_filter_servers {
            write_filter_servers(shown.clone(), query, out);
        }
        if let Some(conf) = query.order_topic_conf {
            out.extend_from_slice(br#"},"orderTopicConf":"#);
            query.form.write(conf, out);
            out.extend_from_slice(br#","queueDatas":["#);
        } else {
            out.extend_from_slice(br#"},"queueDatas":["#);
        }
        for placement in shown {
            out.extend_from_slice(placement.queue_data.bytes(query.form));
        }
        drop_last_comma(out);
        out.push(b']');
        if let Some(mappings) = self.mappings.get(query.topic) {
            out.extend_from_slice(br#","topicQueueMappingByBroker":"#);
            out.extend_from_slice(mappings.bytes(query.form));
            drop_last_comma(out);
        }
        out.push(b'}');
        true
    }
}

impl Placement {
    #[inline]
    fn acting_broker_data(&self, query: &RouteQuery) -> Option<&Piece> {
        if query.acting_master && !self.queues.is_writable() {
            self.group.acting_broker_data.as_ref()
        } else {
            None
        }
    }

    #[inline]
    fn serves_zone(&self, query: &RouteQuery) -> bool {
        query
            .zone
            .is_none_or(|zone| self.group.group.serves_zone(zone, self.acting_broker_data(query).is_some()))
    }
}

#[inline]
fn drop_last_comma(out: &mut Vec<u8>) {
    out.pop_if(|byte| *byte == b',');
}

/// Only old 4.x brokers have filter servers, so they are encoded on demand.
#[cold]
fn write_filter_servers<'a>(
    shown: impl Iterator<Item = &'a Placement> + Clone,
    query: &RouteQuery,
    out: &mut Vec<u8>,
) {
    let tables = shown.map(|placement| &placement.group.group.filter_servers);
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
