//! A peer that knows only upstream's requests. It lends its brokers once, at the start, and may then drop them.

use std::sync::Arc;

use hashbrown::HashMap;
use tokio::time::{Instant, timeout_at};
use tracing::warn;

use super::link::hear;
use super::{Failure, Peer, entries, topics};
use crate::client::ServerDump;
use crate::config::Settings;
use crate::kv::Entry;
use crate::routes::{GroupOffer, MemberOffer, Offers, PeerWord};
use crate::server::held_drains;
use crate::server::name_server::NameServer;
use crate::server::peer_state::Table;
use crate::wire::body::ORDER_TOPIC_NAMESPACE;
use crate::wire::packed_routes::PackedRoutes;

pub struct StockPeer {
    dump: ServerDump,
    /// On another one it may have restarted, and then has dropped nobody.
    connection: u64,
    /// What it gave at the start and still has.
    lent: Offers,
}

impl StockPeer {
    pub fn new(peer: &Peer, connection: u64) -> Self {
        Self { dump: ServerDump::new(&peer.remoting, &peer.address), connection, lent: Offers::new() }
    }

    /// Says whether all its routes were read. After a failure, what was read by then is used.
    pub async fn copy(&mut self, server: &Arc<NameServer>, deadline: Instant) -> bool {
        let (settings, address) = (Arc::clone(&server.config.current()), self.dump.address.clone());
        let read = timeout_at(deadline, read(&mut self.dump, &settings)).await;
        let read = read.unwrap_or_else(|_| Err("warmStartTimeoutSeconds is over".into()));
        let route_count = self.dump.routes.len();
        let order_topics = std::mem::take(&mut self.dump.order_topics).into_iter().map(|(key, value)| {
            Entry { namespace: ORDER_TOPIC_NAMESPACE.to_owned(), key, value: Some(value), ..Entry::default() }
        });
        match entries::take(&address, Table::Kv, order_topics.collect(), server).await {
            Ok(disputed) if disputed.is_empty() => {}
            Ok(disputed) => {
                warn!("{address} has other values of {ORDER_TOPIC_NAMESPACE}, as for {:?}", disputed[0].key)
            }
            Err(error) => warn!("cannot keep the {ORDER_TOPIC_NAMESPACE} of {address}: {error}"),
        }
        // Its state has its held drains, if it tells one.
        if let Some(state) = self.dump.state.as_ref().filter(|_| server.ledger(Table::Drains).is_some()) {
            let drains = state.drain_changes.iter().map(held_drains::to_entry).collect();
            if let Err(error) = entries::take(&address, Table::Drains, drains, server).await {
                warn!("cannot keep the held drains of {address}: {error}");
            }
        }
        if route_count > 0 {
            self.lent = offers(&self.dump);
            self.tell(server).await;
        }
        let outcome = read.and(topics::borrow_all(&address, [pack(&mut self.dump)].into(), server).await);
        if let Err(error) = &outcome {
            warn!("copied only in part from {address} (routes: {route_count}): {error}");
        }
        outcome.is_ok() && route_count > 0 && !self.dump.state.as_ref().is_some_and(|state| state.is_filling)
    }

    /// Drops the brokers that it has dropped. Says whether it is surely still the same server.
    pub async fn follow(&mut self, server: &NameServer) -> Result<bool, Failure> {
        self.dump.read_brokers().await?;
        if self.dump.connection != Some(self.connection) {
            return Ok(false);
        }
        for (name, group) in &mut self.lent {
            let now = self.dump.clusters.broker_addr_table.get(name);
            let is_there = |member: &MemberOffer| {
                now.is_some_and(|now| now.broker_addrs.values().any(|address| *address == member.address))
            };
            if !group.members.iter().all(is_there) {
                Arc::make_mut(group).members.retain(is_there);
            }
        }
        self.tell(server).await;
        Ok(true)
    }

    async fn tell(&self, server: &NameServer) {
        let word = PeerWord {
            run: self.connection,
            groups: Arc::new(self.lent.clone()),
            at: server.lifecycle.uptime(),
        };
        hear(&self.dump.address, word, server).await;
    }
}

async fn read(dump: &mut ServerDump, settings: &Settings) -> Result<(), Failure> {
    dump.read_tables().await?;
    let mut topics = dump.list_topics().await?;
    if topics.len() > settings.max_topics {
        return Err("it has more than maxTopics allows".into());
    }
    topics.retain(|topic| topic.len() <= settings.max_name_length);
    Ok(dump.read_routes(topics, || ()).await?)
}

fn offers(dump: &ServerDump) -> Offers {
    let (mut filter_servers, mut topic_counts) = (HashMap::new(), HashMap::<_, usize>::new());
    for route in dump.routes.values() {
        filter_servers.extend(&route.filter_server_table);
        route.queue_datas.iter().for_each(|data| *topic_counts.entry(&data.broker_name).or_default() += 1);
    }
    let groups = dump.clusters.broker_addr_table.iter().map(|(name, data)| {
        let members = data.broker_addrs.iter().map(|(&id, address)| MemberOffer {
            id,
            cluster: data.cluster.clone(),
            address: address.clone(),
            filter_servers: filter_servers.get(address).map(|servers| servers.to_vec()).unwrap_or_default(),
            ..MemberOffer::default()
        });
        let offer = GroupOffer {
            name: name.clone(),
            zone: data.zone_name.clone(),
            enable_acting_master: data.enable_acting_master,
            edition: fastrand::u64(1..),
            topic_count: topic_counts.get(name).copied().unwrap_or_default(),
            members: members.collect(),
            ..GroupOffer::default()
        };
        (name.clone(), Arc::new(offer))
    });
    groups.collect()
}

fn pack(dump: &mut ServerDump) -> PackedRoutes {
    let (routes, mut packed, mut indexes) =
        (std::mem::take(&mut dump.routes), PackedRoutes::default(), HashMap::new());
    for (topic, route) in &routes {
        // Topics with equal routes share one.
        let own = indexes.entry(Arc::as_ptr(route)).or_insert_with(|| {
            Vec::from_iter(
                route.queue_datas.iter().map(|data| packed.add_placement(&data.broker_name, data.into())),
            )
        });
        packed.push(topic, own);
        packed.add_mappings(topic.clone(), route.topic_queue_mapping_by_broker.clone());
    }
    packed
}
