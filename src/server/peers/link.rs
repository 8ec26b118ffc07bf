//! Asking one peer which brokers it has. While nothing changes, its reply is one digest.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::time::Instant;

use super::stock::StockPeer;
use super::{Failure, Peer};
use crate::client::{CALL_TIME, LIST_TIME};
use crate::net::remoting::Request;
use crate::routes::{Offers, PeerWord};
use crate::server::name_server::NameServer;
use crate::server::peer_state::{DIGEST_FIELD, GROUPS, OfferChanges, PeerSummary, RUN_FIELD};
use crate::server::pool::Work;
use crate::wire::code::{request, response};

pub struct Link {
    pub peer: Peer,
    known: Option<Known>,
    stock: Option<StockPeer>,
}

/// What the peer said last.
#[derive(Clone, Default)]
struct Known {
    run: u64,
    digest: u64,
    groups: Arc<Offers>,
    summary: PeerSummary,
}

pub enum Reply {
    Offers(PeerSummary),
    /// It knows only upstream's requests.
    Stock,
    Itself,
}

impl Link {
    pub fn new(peer: Peer) -> Self {
        Self { peer, known: None, stock: None }
    }

    /// Returns once the members are in line with what it said.
    pub async fn ask(&mut self, server: &Arc<NameServer>) -> Result<Reply, Failure> {
        // Java logs an error for each request that it does not know, so it is not asked again on one connection.
        if let Some(stock) = &mut self.stock
            && stock.follow(server).await?
        {
            return Ok(Reply::Stock);
        }
        let (Peer { remoting, address }, at) = (&self.peer, server.lifecycle.uptime());
        let reply = remoting.call(address, Request::new(request::GET_OFFERS), CALL_TIME).await?;
        if reply.code == response::REQUEST_CODE_NOT_SUPPORTED {
            server.peers.forget(address);
            (self.stock, self.known) = (Some(StockPeer::new(&self.peer, reply.connection)), None);
            return Ok(Reply::Stock);
        }
        let reply = reply.success()?;
        let (run, digest): (u64, u64) = (reply.field(RUN_FIELD)?, reply.field(DIGEST_FIELD)?);
        if run == server.peers.run {
            return Ok(Reply::Itself);
        }
        let before = self.known.as_ref().filter(|known| known.run == run);
        let (is_first, has_news) = (before.is_none(), before.is_none_or(|known| known.digest != digest));
        if has_news {
            let known = before.cloned().unwrap_or(Known { run, ..Known::default() });
            (self.known, self.stock) = (Some(self.read_changes(known, server).await?), None);
        }
        let Known { groups, summary, .. } = self.known.as_ref().expect("it has been read");
        hear(address, PeerWord { run, groups: Arc::clone(groups), at }, server).await;
        if has_news {
            server.peers.update(address, |report| report.settings.clone_from(&summary.settings));
            let routes = server.routes.view();
            for (name, loss) in summary.lost_groups.iter().filter(|(name, _)| routes.group(name).is_none()) {
                server.history.adopt_loss(name, loss, is_first);
            }
        }
        Ok(Reply::Offers(PeerSummary { lost_groups: [].into(), ..summary.clone() }))
    }

    /// Says whether all its routes were read.
    pub async fn copy_stock(&mut self, server: &Arc<NameServer>, deadline: Instant) -> bool {
        self.stock.as_mut().expect("it has answered as such").copy(server, deadline).await
    }

    async fn read_changes(&self, mut known: Known, server: &Arc<NameServer>) -> Result<Known, Failure> {
        let (Peer { remoting, address }, began) = (&self.peer, Instant::now());
        loop {
            let digests = BTreeSet::from_iter(known.groups.values().map(|group| group.digest));
            let request = Request::new(request::GET_OFFERS).body(serde_json::to_vec(&digests)?);
            let reply = remoting
                .call(address, request, LIST_TIME.saturating_sub(began.elapsed()))
                .await?
                .success()?;
            if reply.field::<u64>(RUN_FIELD)? != known.run {
                return Err("it has just restarted".into());
            }
            known.digest = reply.field(DIGEST_FIELD)?;
            let OfferChanges { summary, mut new, outdated, has_more } =
                server.blocking(Work::Query, move |_| reply.json()).await?;
            // A broker that came over the peer's loopback is on the peer's host, and must not be dialled on ours.
            let senders = new
                .iter_mut()
                .flat_map(|group| &mut group.members)
                .filter_map(|member| member.sender.as_mut());
            let local = Vec::from_iter(senders.filter(|sender| sender.host.is_loopback()));
            if !local.is_empty()
                && let Some(host) = server.prober.other_host(address).await
            {
                local.into_iter().for_each(|sender| sender.host = host);
            }
            let groups = Arc::make_mut(&mut known.groups);
            groups.retain(|_, group| !outdated.contains(&group.digest));
            groups.extend(new.into_iter().map(|group| (group.name.clone(), Arc::new(group))));
            if groups.len() > usize::from(u16::MAX) {
                return Err("it has more groups than maxBrokers can allow".into());
            } else if !has_more {
                return Ok(Known { summary, ..known });
            }
        }
    }
}

pub async fn hear(peer: &str, word: PeerWord, server: &NameServer) {
    server.peers.update(peer, |report| report.word = Some(word.clone()));
    let address = peer.to_owned();
    let heard = server.write(move |registry, server| {
        registry.hear(&address, word, server.lifecycle.uptime(), &server.config.current())
    });
    let refused = heard.await.map(|(name, refusal)| format!("{name:?} was refused: {refusal}"));
    server.peers.note(peer, GROUPS, refused);
}
