//! Whole routes, encoded beforehand for the lists that most topics share.
//!
//! Any change drops them all, and look-ups assemble their routes until the table is quiet again. So none is ever
//! stale, and a stream of changes pays nothing for them.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Snapshot;
use super::lists::shared_number;
use super::pieces::ByForm;
use super::placement::PlacementId;
use super::reply::FoundTopic;
use crate::routes::RouteQuery;
use crate::wire::JsonForm;

/// So much is encoded in a millisecond or two.
const MAX_BYTES: usize = 2 << 20;

/// A look-up searches a list's zones one by one.
const MAX_ZONES: usize = 8;

/// By the number of a list: its whole route, and then that of each zone.
pub(super) type ReadyRoutes = Arc<[Box<[ReadyRoute]>]>;

pub(super) struct ReadyRoute {
    zone: Option<Box<str>>,
    body: ByForm<Box<[u8]>>,
}

impl Snapshot {
    /// What [`Snapshot::write_found`] would write, if that is at hand.
    #[inline(always)]
    pub(in crate::routes) fn ready_route(&self, topic: FoundTopic, query: &RouteQuery) -> Option<&[u8]> {
        let routes = self.ready.get(shared_number(topic.stored)?)?;
        if topic.mappings.is_some()
            || query.order_topic_conf.is_some()
            || query.network(&self.address_map) != 0
        {
            return None;
        }
        Some(&routes.iter().find(|route| route.zone.as_deref() == query.zone)?.body[query.form as usize])
    }

    /// Encodes the routes of these lists, in this order, while there is room.
    pub(super) fn ready_routes(&self, numbers: &[usize]) -> ReadyRoutes {
        let (mut ready, mut room) = (Vec::<Box<[ReadyRoute]>>::new(), MAX_BYTES);
        for &number in numbers {
            ready.resize_with(ready.len().max(number + 1), Box::default);
            ready[number] = self.routes_of(self.lists.numbered(number), &mut room);
            if room == 0 {
                break;
            }
        }
        ready.into()
    }

    /// None if a group is hidden or has an acting master, since the route then depends on the topic's name.
    fn routes_of(&self, ids: &[PlacementId], room: &mut usize) -> Box<[ReadyRoute]> {
        let groups = || ids.iter().filter_map(|&id| Some((id, self.groups.of(id)?)));
        let varies =
            groups().any(|(id, one)| !one.group.hidden.is_empty() || one.with_acting_master(id).is_some());
        if varies || groups().next().is_none() {
            return Box::default();
        }
        let zones = BTreeSet::from_iter(groups().filter_map(|(_, one)| one.group.data.zone_name.as_deref()));
        let route = |zone: Option<&str>| {
            if *room == 0 {
                return None;
            }
            let body = JsonForm::BOTH.map(|form| {
                let (topic, mut body) = (FoundTopic { stored: ids, mappings: None }, Vec::new());
                self.write_found(topic, &RouteQuery { form, zone, ..RouteQuery::plain("") }, &mut body);
                *room = room.saturating_sub(body.len());
                body.as_slice().into()
            });
            Some(ReadyRoute { zone: zone.map(Box::from), body })
        };
        [None].into_iter().chain(zones.into_iter().take(MAX_ZONES).map(Some)).map_while(route).collect()
    }
}
